"""One bubblewrap sandbox for each workspace.

Python, the shell and background jobs all start inside it, so they share /tmp, loopback and process ids as they
would on the host. It ends when the last of them does, unless `keep_sandboxes` holds it.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from .._disk import SCRATCH_FOLDER
from ..config import config, package_folders
from ..events import Notice
from ..exceptions import ToolError
from ..run import emit
from ._backend import Child, Host, helper_environment
from ._limits import ResourceLimits, find_inside
from ._mounts import (
    HOME,
    PYTHON,
    identity_of,
    isolation,
    mounts,
    ownership_advice,
    private_in,
    sandbox_can_access,
    system_mounts,
)
from ._programs import find_program, importable_workspaces

_POLL_SECONDS = 0.1
_NOT_INSTALLED = "bubblewrap is not installed. Install it, as with: sudo apt install bubblewrap"
_IMPORTABLE = (
    "This program imports modules from {}, which is in a workspace. A module that the agent writes there could run "
    "outside the sandbox. Use a workspace that does not hold the program."
)


@cache
def obstacle() -> str | None:
    """Why there can be no sandbox here, with the mend; None if there can."""
    if sys.platform != "linux":
        return "the sandbox needs Linux (on Windows, WSL 2 will do)."
    if not (bwrap := find_program("bwrap")):
        return _NOT_INSTALLED
    trial = [bwrap, *isolation(False), *system_mounts(), "true"]
    tried = subprocess.run(trial, env=helper_environment(), capture_output=True, timeout=30)
    if tried.returncode:
        said = tried.stderr.decode(errors="replace").strip()
        return f"bubblewrap cannot start ({said}). It needs user namespaces, which AppArmor or a container may forbid."
    return None


class Bubblewrap:
    def __init__(self, workspace: Path, offline: bool) -> None:
        self._workspace, self._offline = workspace, offline
        self._sandbox: _Sandbox | None = None
        self.python = str(PYTHON / "bin" / "python")

    def environment(self) -> dict[str, str]:
        outside = {name: value for name, value in Host().environment().items() if not name.startswith("XDG_")}
        path = os.pathsep.join([str(PYTHON / "bin"), outside["PATH"]])
        caches = {"MPLCONFIGDIR": str(PYTHON / "matplotlib"), "PIP_NO_CACHE_DIR": "1"}
        return outside | caches | {"PATH": path, "HOME": HOME, "TMPDIR": "/tmp", "VIRTUAL_ENV": str(PYTHON)}

    def hide_what_is_new(self) -> None:
        with _lock:
            if self._sandbox and self._sandbox.is_open:
                self._sandbox.hide_what_is_new()

    def spawn(self, command: list[str], folder: Path, environment: Mapping[str, str], stdin: int, out: int) -> Child:
        key = self._workspace, f"{self._offline} {config.sandbox.model_dump_json()}"
        with _lock:
            sandbox = next((each for each in (self._sandbox, _sandboxes.get(key)) if each and each.is_open), None)
            if sandbox:
                sandbox.hide_what_is_new()
            else:
                sandbox = _sandboxes[key] = _Sandbox(self._workspace, self._offline)
            self._sandbox = sandbox
            sandbox.users += 1
            for ended in [other for other in _sandboxes if not _sandboxes[other].is_open]:
                del _sandboxes[ended]
        order: dict[str, object] = {"command": command, "folder": str(folder), "environment": dict(environment)}
        return _Child(sandbox, order, stdin, out)


def keep_sandboxes(workspace: Path) -> ExitStack:
    """Until the result is closed, the workspace's open sandboxes outlast their processes, and so keep their /tmp."""
    kept = ExitStack()
    with _lock:
        for (folder, _), sandbox in _sandboxes.items():
            if folder == workspace and sandbox.is_open:
                sandbox.users += 1
                kept.callback(sandbox.release)
    return kept


class _Sandbox:
    def __init__(self, workspace: Path, offline: bool) -> None:
        if not (bwrap := find_program("bwrap")):
            raise ToolError(f"The sandbox did not start: {_NOT_INSTALLED}")
        if not sandbox_can_access(os.R_OK | os.X_OK, workspace):
            raise ToolError(f"The sandbox cannot open the workspace. {ownership_advice(workspace)}")
        if importable := importable_workspaces():
            emit(Notice(_IMPORTABLE.format(Path(importable[0]).absolute())))
        self.users, self.is_open, self._reason = 0, True, ""
        self.pid: int | None = None
        self.orders, theirs = socket.socketpair()
        self._limits = ResourceLimits(config.sandbox)
        own_python = workspace / SCRATCH_FOLDER / f"python{sys.version_info.major}.{sys.version_info.minor}"
        spawner = [sys.executable, "-I", str(Path(__file__).with_name("_spawner.py"))]
        spawner += [str(own_python), str(PYTHON), str(self._limits.processes), *package_folders()]
        network = config.sandbox.has_network and not offline
        command = [bwrap, *isolation(network), *mounts(workspace), "--chdir", "/", *spawner]
        self._hidden = {place: identity_of(place) for place in private_in(workspace)}
        self._ended = threading.Event()
        threading.Thread(target=self._watch, args=(command, theirs), daemon=True).start()

    def _watch(self, command: list[str], theirs: socket.socket) -> None:
        """Started here, since --die-with-parent goes by the thread that started it."""
        try:
            with os.fdopen(os.memfd_create("bwrap"), "w+b") as complaints:  # in memory, since the disk may be full
                with theirs:
                    process = subprocess.Popen(
                        command,
                        stdin=theirs.fileno(),
                        stdout=complaints,
                        stderr=complaints,
                        env={},
                        start_new_session=True,
                    )
                self.pid = process.pid
                self._enforce_limits(process)
                complaints.seek(0)
                self._reason = self._reason or complaints.read(2_000).decode(errors="replace").strip()
        except OSError as error:
            self._reason = str(error)
        finally:
            self.is_open = False
            self._ended.set()

    def _enforce_limits(self, process: "subprocess.Popen[bytes]") -> None:
        while process.poll() is None:
            if excess := self._limits.excess(process.pid):
                self._reason = f"The sandbox was stopped, with all that ran in it: {excess}"
            if excess or not self.is_open:
                process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)

    def hide_what_is_new(self) -> None:
        """Such as a config that an editor has saved by renaming, or the folder that an undo has just made."""
        now = {place: identity_of(place) for place in self._hidden}
        new = [str(place) for place, identity in now.items() if identity and identity != self._hidden[place]]
        if new and self.pid and (inside := find_inside(self.pid, 1)):
            command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_hider.py")), str(inside), *new]
            if (done := subprocess.run(command, env=helper_environment(), capture_output=True)).returncode:
                cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise ToolError(f"Not run: the open sandbox cannot hide {new[0]} ({cause}). A new conversation can.")
            self._hidden = now

    def exit_reason(self) -> str:
        self._ended.wait(2)
        return self._reason

    def release(self) -> None:
        with _lock:
            self.users -= 1
            if not self.users:
                self.is_open = False
                self.orders.close()


class _Child:
    def __init__(self, sandbox: _Sandbox, order: dict[str, object], stdin: int, out: int) -> None:
        self._sandbox, self.pid = sandbox, 0
        ours, theirs = socket.socketpair()
        with ours, suppress(OSError):
            self._reports = ours.makefile("rb")
            with theirs:
                socket.send_fds(sandbox.orders, [b"."], [theirs.fileno(), stdin, out])
            ours.sendall(json.dumps(order).encode() + b"\n")
            ours.settimeout(30)
            line = self._reports.readline().strip()
            self.pid = int(line) if line.isdigit() else 0
            ours.settimeout(None)
        if not self.pid:
            self._close()
            raise ToolError(f"The sandbox did not start. {sandbox.exit_reason()}")

    def host_pid(self) -> int | None:
        return find_inside(self._sandbox.pid, self.pid) if self._sandbox.pid and not self._reports.closed else None

    def wait(self) -> tuple[int, str]:
        try:
            return int(self._reports.readline()), ""
        except (OSError, ValueError):
            return 137, self._sandbox.exit_reason()
        finally:
            self._close()

    def _close(self) -> None:
        self._reports.close()
        self._sandbox.release()


_sandboxes: dict[tuple[Path, str], _Sandbox] = {}
_lock = threading.Lock()
