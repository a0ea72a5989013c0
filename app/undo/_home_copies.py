"""Copies to the home what is set aside inside the workspace, since that folder is easily deleted."""

import secrets
import shutil
from contextlib import suppress
from os.path import lexists
from pathlib import Path

from .._safe_disk import copy, rename, sync, total_size
from ._moves import MoveLog


def make_home_copies(log: MoveLog) -> list[str]:
    """Uses at most half of the room in the home, the smallest first. Returns the names that got no copy."""
    reserve, uncopied = shutil.disk_usage(log.folder).free // 2, []
    copies = [(move, target) for move in log.moves if (target := log.home_copy_of(move)) and log.is_in_slot(move)]
    for move, target in sorted(copies, key=lambda pair: total_size(log.slot_of(pair[0]))):
        size = total_size(slot := log.slot_of(move))
        with suppress(OSError, RecursionError):
            if lexists(target):
                if target.parent.samefile(slot.parent) or _is_up_to_date(target, slot):  # one folder, mounted twice
                    continue
                rename(target, target.with_name(f"earlier-{secrets.token_hex(3)}{target.suffix}"))
            if size <= shutil.disk_usage(log.folder).free - reserve:  # asked anew, since a small file takes a block
                copy(slot, target)
                continue
        if not move.is_folder:
            uncopied.append(move.name)
    if copies:
        sync(log.folder, whole_disk=True)
    return sorted(uncopied)


def _is_up_to_date(target: Path, slot: Path) -> bool:
    """Each move into a slot sets the change time, so an older copy may lack an edit."""
    copied, own = target.lstat(), slot.lstat()
    is_alike = (total_size(target), copied.st_mtime_ns) == (total_size(slot), own.st_mtime_ns)
    return is_alike and copied.st_ctime_ns > own.st_ctime_ns
