"""A script: hides paths in a sandbox that is already open. It takes the id of a process in there, and the paths."""

import ctypes
import os
import sys

_NS_GET_USERNS, _MS_RDONLY, _MS_BIND = 0xB701, 1, 4096


def main(pid: str, paths: list[bytes]) -> None:
    if sys.platform != "linux":
        return
    import fcntl

    libc = ctypes.CDLL(None, use_errno=True)

    def check(failed: int) -> None:
        if failed:
            sys.exit(os.strerror(ctypes.get_errno()))

    mounts = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    owner = fcntl.ioctl(mounts, _NS_GET_USERNS)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):  # noqa: PTH116
        check(libc.setns(owner, 0))
    check(libc.setns(mounts, 0))
    for path in filter(os.path.exists, paths):
        if os.path.isdir(path):  # noqa: PTH112
            check(libc.mount(b"tmpfs", path, b"tmpfs", ctypes.c_ulong(_MS_RDONLY), None))
        else:
            check(libc.mount(b"/dev/null", path, None, ctypes.c_ulong(_MS_BIND), None))


if __name__ == "__main__":
    main(sys.argv[1], [*map(os.fsencode, sys.argv[2:])])
