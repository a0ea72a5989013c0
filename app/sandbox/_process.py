"""A child process that cannot outlive us, and that belongs to no event loop."""

import asyncio
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._backend import Backend, Child

if TYPE_CHECKING:
    import psutil

GUARD = [sys.executable, "-P", str(Path(__file__).with_name("_guard.py"))]
REDIRECT_STDIN = [sys.executable, "-I", str(Path(__file__).with_name("_redirect_stdin.py"))]


class Process:
    """Standard output and error arrive together at `on_output`, on a thread of their own."""

    def __init__(
        self,
        backend: Backend,
        command: list[str],
        folder: Path,
        environment: Mapping[str, str],
        on_output: Callable[[bytes], None],
    ) -> None:
        self.depth = 2 if command[: len(REDIRECT_STDIN)] == REDIRECT_STDIN else 1
        """How many processes the command itself is, each a child of the one before."""
        (its_input, writing), (reading, its_output) = os.pipe(), os.pipe()
        self._input, output = FileIO(writing, "w"), FileIO(reading)
        self._close_input = weakref.finalize(self, self._input.close)
        with FileIO(its_input), FileIO(its_output, "w"):
            self._guard = backend.spawn([*GUARD, *command], folder, environment, its_input, its_output)
        self.exit_code: Future[int] = Future()
        self.exit_code.set_running_or_notify_cancel()
        threading.Thread(target=_read, args=(self._guard, output, on_output, self.exit_code), daemon=True).start()

    @property
    def pid(self) -> int:
        return self._guard.pid

    def host_pid(self) -> int | None:
        return self._guard.host_pid()

    def has_children(self) -> bool:
        import psutil

        alive = 0
        for process in self._process_tree():
            with suppress(psutil.Error):
                alive += process.status() != psutil.STATUS_ZOMBIE
        return alive > self.depth

    def send(self, data: bytes) -> None:
        """Does not block for long: the guard reads at once, whatever the command is doing."""
        with suppress(OSError, ValueError):
            while data:
                data = data[self._input.write(data) :]

    def interrupt(self) -> bool:
        """Sends Ctrl-C to the command and ends all that it started. False where that cannot be done."""
        if sys.platform == "win32" or not (tree := self._process_tree()):
            return False
        with suppress(OSError):
            os.kill(tree[0].pid, signal.SIGINT)
        self.end_children()
        return True

    def end_children(self) -> None:
        import psutil

        ended: list[psutil.Process] = []
        for _ in range(20):
            if not (found := [process for process in self._process_tree()[1:] if process not in ended]):
                break
            for process in found:
                with suppress(psutil.Error):
                    process.suspend()  # a shell that outlived its child for a moment would run its next line
            ended += found
        for process in reversed(ended):  # children first, as the guard does
            with suppress(psutil.Error):
                process.kill()

    async def stop(self) -> None:
        self._close_input()
        if await wait_for_any([self.exit_code], 0.3):
            return
        # A fork of our own program may hold a copy of the pipe.
        if sys.platform != "win32" and (pid := self._guard.host_pid()):
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)
        await wait_for_any([self.exit_code], 5)

    def _process_tree(self) -> "list[psutil.Process]":
        """The command first, then all else that runs under the guard."""
        import psutil

        if (pid := self._guard.host_pid()) is None:
            return []
        try:
            guard = psutil.Process(pid)
            command = min(guard.children(), key=lambda process: (process.create_time(), process.pid))
            return [command, *(process for process in guard.children(recursive=True) if process != command)]
        except (psutil.Error, ValueError):
            return []


def _read(guard: Child, output: FileIO, on_output: Callable[[bytes], None], exit_code: Future[int]) -> None:
    with output:
        while data := output.read(1 << 20):
            on_output(data)
    code, reason = guard.wait()
    if reason:
        on_output(f"\n[{reason}]\n".encode())
    exit_code.set_result(code)


async def wait_for_any(futures: list[Future[Any]], seconds: float) -> bool:
    """Whether one of them finished in time."""
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed since
            loop.call_soon_threadsafe(woken.set)

    for future in futures:
        future.add_done_callback(wake)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await woken.wait()
    return any(future.done() for future in futures)
