"""Tells a model of each undo and redo in its workspace, and holds back the calls that it wrote before it knew."""

import asyncio
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ..exceptions import ToolError
from ..run import run_context

if TYPE_CHECKING:
    from ..agent import BaseAgent
    from ..undo import Announcement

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
        self._since = 0 if has_earlier_talk else min(run.journal.began, _PROGRAM_BEGAN)
        self._run_id, self._has_history_since = run.run.id, 0 if has_earlier_talk else run.journal.began
        self._began = run.journal.began
        self._told: set[str] = set()

    async def tell(self, agent: "BaseAgent") -> str:
        """For a note to the model. It is given once, though a summary may later drop it."""
        from ..undo import is_an_undo_under_way, undos_since

        # Or the model would look at files that are still moving, and its next call be held back for the same undo.
        while undos_since(self._since, self._workspaces) and is_an_undo_under_way():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        undos = self._unknown_to(agent)
        self._told.update(undos)
        return _news_of(undos) if undos else ""

    def check(self, agent: "BaseAgent") -> None:
        """A reply's results join the history together, so all of its later calls are held back too."""
        if undos := self._unknown_to(agent):
            raise ToolError(f"Not run. {_news_of(undos)}")

    def check_saved_call(self) -> None:
        """It cannot look first, and the steps before it never met what another run's undo has brought since."""
        from ..undo import undos_since

        for undo in undos_since(self._began, self._workspaces):
            if undo.only_copies and undo.run_id != self._run_id:
                raise ToolError(
                    f"Not run: since this workflow began, an undo or redo of the run {undo.run_id} has brought "
                    f"{undo.only_copies}, of which there is no other copy. Start the workflow anew."
                )

    def _unknown_to(self, agent: "BaseAgent") -> dict[str, "Announcement"]:
        from ..undo import undos_since

        undos = {_written(each.time): each for each in undos_since(self._since, self._workspaces)}
        untold = [at for at in undos if at not in self._told]
        self._told.update(at for at in untold if any(at in (message.content or "") for message in agent.messages))
        return {at: self._what_matters(undos[at]) for at in untold if at not in self._told}

    def _what_matters(self, undo: "Announcement") -> "Announcement":
        """Where the history is in step with the files, the names would only bring back what the person took back."""
        is_in_step = undo.run_id == self._run_id or undo.time < self._has_history_since
        return undo._replace(changed="") if is_in_step else undo


def _news_of(undos: dict[str, "Announcement"]) -> str:
    changed = [f"It changed {each.changed}." for each in undos.values() if each.changed]
    left = [f"These could not go back to how they were: {each.left}." for each in undos.values() if each.left]
    told = [_UNDONE.format(", ".join(undos)), *changed[-_DETAILED:], *left[-_DETAILED:], _CAUTION]
    return " ".join(dict.fromkeys(told))


def _written(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S.%f}"
