"""Tells a model of each undo and redo in its workspace, and holds back the calls that it wrote before it knew."""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ..exceptions import ToolError
from ..run import run_context

if TYPE_CHECKING:
    from ..agent import BaseAgent

_PROGRAM_BEGAN = time.time()
_DETAILED = 5
_UNDONE = "The user has undone or redone work in this workspace ({} UTC). Nothing outside it was put back."
_CAUTION = "A file may not be what you last saw, and may be an only copy, so look before you delete or overwrite any."


class UndoWatch:
    """A model knows of an undo if its history has that undo's time. That holds through a rewind or a fork."""

    def __init__(self, has_earlier_talk: bool) -> None:
        """Such talk is from before this run, and of unknown age."""
        run = run_context()
        assert run and run.journal
        past = run.journal.past
        self._workspaces = {run.run.workspace, *(past.workspaces if past else ())}
        began = min(past.began, _PROGRAM_BEGAN) if past else _PROGRAM_BEGAN
        self._since = 0 if has_earlier_talk else began
        self._known: set[str] = set()
        self._held_back_step: int | None = None

    def news(self, agent: "BaseAgent") -> str:
        from ..undo import undos_since

        undos = {_written(each.time): each for each in undos_since(self._since, self._workspaces)}
        unknown = (at for at in undos if at not in self._known)
        times = [at for at in unknown if not any(at in (message.content or "") for message in agent.messages)]
        self._known.update(undos)
        if not times:
            return ""
        changed = [f"It changed {undos[at].changed}." for at in times if undos[at].changed]
        left = [f"These could not go back to how they were: {undos[at].left}." for at in times if undos[at].left]
        told = [_UNDONE.format(", ".join(times)), *changed[-_DETAILED:], *left[-_DETAILED:], _CAUTION]
        return " ".join(dict.fromkeys(told))

    def check(self, agent: "BaseAgent") -> None:
        if news := self.news(agent):
            self._held_back_step = agent.current_step
            raise ToolError(f"Not run. {news}")
        if self._held_back_step == agent.current_step:
            raise ToolError("Not run, since an earlier call of this reply was not.")


def _written(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S.%f}"
