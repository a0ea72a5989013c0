"""Takes back what a run did to its workspace.

A file is moved only to a free name, and never through a link. On Linux that holds even while other programs change
the workspace. Elsewhere links are checked just before each move. A FUSE disk, or one with neither an exclusive rename
nor hard links, is refused unless the config allows it. Undos that share a home take turns. Every stored content is
checked against its digest and written out before the workspace is touched.

If the home is on another disk, files are set aside in the workspace's `.surehand/undo`, which sandboxed code cannot
reach and `git clean -xfd` skips. Copies then go to the home, so that a redo outlives that folder; they take at most
half of its free space. A redo is refused while the workspace is off the disk that it shared with the home.

Where runs overlap, a file counts as this run's if only its tools were running when the file last changed. If something
cannot be put back, a file that may be the same one under another name stays, even when forced.
"""

from ._announcements import Announcement, is_an_undo_under_way, undos_since
from ._checkpoints import Checkpoints
from ._live_work import LiveWork, Programs, has_live_work
from ._moves import has_had_an_undo, has_unlogged_undo, logs_of, refuse_if_half_undone, undo_folder, unfinished_log
from ._obstacles import EDITED
from ._prepare import plan_redo, plan_undo
from ._recovery import recover
from ._report import Change, UndoReport
from ._return_point import points_between_steps
from ._undo import Undo
