"""Keeps every program, of any account, from opening a file for writing while it is moved.

A look at the open files is out of date at once, and what a program commits to a database that has just left its place
is lost. Linux's file leases close that gap. Elsewhere, on network disks and for another owner's file there is none.
"""

import signal
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .._safe_disk import kind_of_disk
from .._safe_reading import opened

_LEASES_NEED_A_SERVER = ("nfs", "cifs", "smb")


@contextmanager
def writers_kept_waiting(path: Path) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether a program has the file open for writing, or is waiting to."""
    with ExitStack() as stack:
        yield _lease(path, stack)


def _lease(path: Path, stack: ExitStack) -> Callable[[], bool]:
    if sys.platform != "linux":
        return lambda: False
    import fcntl

    def release() -> None:
        with suppress(OSError):  # the system takes it back if a program has waited 45 s
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)

    with suppress(OSError):
        if stat.S_ISREG((found := path.lstat()).st_mode):
            file = stack.enter_context(opened(str(path)))
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the usual signal would end this process
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return lambda: not kind_of_disk(found.st_dev).startswith(_LEASES_NEED_A_SERVER)
            stack.callback(release)
            return lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_RDLCK
    return lambda: False
