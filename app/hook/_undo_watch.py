"""Tells a model of each undo and redo in its workspace, and holds back the calls that it wrote before it knew."""

import time
from typing import TYPE_CHECKING

from ..exceptions import ToolError
from ..run import run_context

if TYPE_CHECKING:
    from ..agent import BaseAgent
    from ..journal import TrackWriter

_TOLD = 5
_UNDONE = "The user has undone or redone work in this workspace. Nothing outside it, such as /tmp, was put back."
_CAUTION = "A file may not be what you last saw, and may be an only copy, so look before you delete or overwrite any."


class UndoWatch:
    def __init__(self, track: "TrackWriter") -> None:
        run = run_context()
        assert run and run.journal
        self._track, self._workspace = track, run.run.workspace
        self._held_back_step: int | None = None
        if track.informed_at is None:
            track.informed_at = run.journal.past.last_sign_of_life if run.journal.past else time.time()

    def news(self) -> str:
        """Given once."""
        from ..undo import undos_since

        if not (undos := undos_since(self._track.informed_at or 0, self._workspace)):
            return ""
        self._track.informed_at = undos[-1].time
        changed = [f"It changed {each.changed}." for each in undos if each.changed][-_TOLD:]
        left = [f"These could not go back to how they were: {each.left}." for each in undos if each.left][-_TOLD:]
        return " ".join(dict.fromkeys([_UNDONE, *changed, *left, _CAUTION]))

    def check(self, agent: "BaseAgent") -> None:
        if news := self.news():
            self._held_back_step = agent.current_step
            raise ToolError(f"Not run. {news}")
        if self._held_back_step == agent.current_step:
            raise ToolError("Not run, since an earlier call of this reply was not.")
