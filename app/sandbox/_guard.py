"""Runs a command, and ends all that it started once it exits or our standard input closes.

This file is run as a script. Surehand holds the other end of the pipe, which the system closes
however Surehand dies, so nothing outlives it even after `kill -9`. With `--grace=SECONDS`
before the command, that is first told by the end of its own input, and has so long to exit.
"""

import graphlib
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_JOB_EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000


def adopt_descendants() -> None:
    """So that a process that detaches itself, or whose parent exits, can still be found."""
    try:
        import ctypes
    except ImportError:
        return
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    elif sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.GetCurrentProcess.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION as 32-bit words; the fifth is LimitFlags.
        limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))()
        limits[4] = _KILL_ON_JOB_CLOSE
        kernel.SetInformationJobObject(job, _JOB_EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(kernel.GetCurrentProcess()))


def end_descendants(group: int) -> None:
    import psutil

    ended: list[psutil.Process] = []
    while found := [process for process in psutil.Process().children(recursive=True) if process not in ended]:
        for process in found:
            with suppress(psutil.Error):
                process.suspend()  # a shell that outlived its child for a moment would run its next line
        ended += found
    if sys.platform != "win32":
        parents = {}
        for process in ended:
            with suppress(psutil.Error):
                parents[process.pid] = process.ppid()
        for each in (*groups_from_the_bottom(parents), group):
            with suppress(OSError):
                os.killpg(each, signal.SIGKILL)
    for process in reversed(ended):
        with suppress(psutil.Error):
            process.kill()


def groups_from_the_bottom(parents: dict[int, int]) -> list[int]:
    """Each goes whole, and before those of its parents. An orphaned group is woken by SIGHUP, and runs its traps."""
    groups = {}
    for pid in parents:
        with suppress(OSError):
            groups[pid] = os.getpgid(pid)
    order: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter(dict.fromkeys(groups.values(), ()))
    for pid, own in groups.items():
        if (above := groups.get(parents[pid], own)) != own:
            order.add(above, own)
    try:
        return list(order.static_order())
    except graphlib.CycleError:
        return list(groups.values())[::-1]


def main(command: list[str]) -> None:
    grace = float(command.pop(0).partition("=")[2]) if command[0].startswith("--grace=") else 0
    adopt_descendants()
    # An ignored signal is inherited, and the command could then never be interrupted.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    child = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    for_child: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    exit_codes: queue.SimpleQueue[int] = queue.SimpleQueue()

    def listen() -> None:
        while data := os.read(0, 65536):
            for_child.put(data)
        if grace:
            for_child.put(b"")
            time.sleep(grace)
        exit_codes.put(137)

    def forward() -> None:
        assert child.stdin
        with suppress(OSError):
            while data := for_child.get():
                child.stdin.write(data)
                child.stdin.flush()
            child.stdin.close()

    def reap() -> None:
        if sys.platform == "win32":
            exit_codes.put(child.wait())
            return
        with suppress(ChildProcessError):
            while (ended := os.wait())[0] != child.pid:
                pass
            code = os.waitstatus_to_exitcode(ended[1])
            exit_codes.put(code if code >= 0 else 128 - code)

    for job in (listen, forward, reap):
        threading.Thread(target=job, daemon=True).start()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, frame: exit_codes.put(128 + number))
    code = exit_codes.get()
    end_descendants(child.pid)
    os._exit(code)


if __name__ == "__main__":
    main(sys.argv[1:])
