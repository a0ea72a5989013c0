"""Decides on an access by the user's rules, such as `read:~/data/*`, and asks where they are silent."""

import glob
import hashlib
import os
import re
import sys
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch, fnmatchcase
from itertools import islice, pairwise
from pathlib import Path

from .._disk import SCRATCH_FOLDER, expanded
from .._threads import LoopSafeLock, in_thread
from ..config import checked_rule, config, own_files_in, private_places, shared_places
from ..exceptions import ToolError
from ..run import ask_person, current_scope, is_yes, run_context
from ._permission import Access

_TITLES = {
    "shell": "Run this command on your computer, with no sandbox?",
    "python": "Run this Python on your computer, with no sandbox?",
    "read": "Read {}, outside the workspace?",
    "write": "Change {}, outside the workspace?",
    "address": "Connect to {}, which is on this computer or a private network?",
    "tool": "Use the tool {}?",
    "secret": "Let the code read the secret {}?",
}
_NO = re.compile(r"^no?(?:[,:;，。：]\s*|[.!]*(?:\s+|$))", re.IGNORECASE)
_NO_WAY_ROUND = "Do not try to reach the same end another way. Go on without it, or say that it blocks you."
_DIGEST = "sha256:"
_JOINS_COMMANDS = re.compile(r"[;&|<>`$(){}\n\r]")


class ApprovalGate:
    """`allow` and `deny` add to the config's rules. `conversation` is the person's own words."""

    def __init__(
        self,
        workspace: Path,
        allow: Sequence[str] = (),
        deny: Sequence[str] = (),
        assume_yes: bool = False,
        conversation: Sequence[list[str]] = (),
    ) -> None:
        self._workspace, self._assume_yes, self._conversation = workspace, assume_yes, conversation
        self._allow = [Rule.read(rule, workspace) for rule in (*config.approvals.allow, *allow)]
        self._deny = [Rule.read(rule, workspace) for rule in (*config.approvals.deny, *deny)]
        self._private, self._shared, self._own = private_places(), shared_places(), own_files_in(workspace)
        self._run = run_context()
        self._turn = self._run.one_approval if self._run else LoopSafeLock()

    def admits(self, access: Access) -> bool:
        return not self._objection(access) and self._needs_no_question(access)

    async def admit(self, access: Access) -> None:
        if objection := self._objection(access):
            raise ToolError(f"Not allowed: {objection}. {_NO_WAY_ROUND}")
        if self._needs_no_question(access):
            return
        recheck = current_scope().recheck_call or (lambda: None)
        async with self._turn:
            recheck()
            if not self._is_granted(access):  # it may have been while this call waited
                await self._ask(access)
                recheck()

    async def _ask(self, access: Access) -> None:
        title = _TITLES[access.kind].format(access.subject)
        answer = await ask_person("approval", title, await in_thread(access.detail))
        if answer.lower() in ("a", "always") and self._run:
            self._run.grant(*_grant_for(access))
        elif not is_yes(answer):
            reason = _NO.sub("", answer)
            raise ToolError(f"The user said no{f': {reason}' if reason else ''}.\n{_NO_WAY_ROUND}")

    def _is_granted(self, access: Access) -> bool:
        return bool(self._run and _grant_for(access) in self._run.grants)

    def _objection(self, access: Access) -> str | None:
        if rule := next((rule for rule in self._deny if rule.denies(access)), None):
            return f'the user\'s rule "{rule.text}" denies it'
        if access.kind in ("read", "write") and self._is_private(access):
            return f"{access.subject} is among the user's private settings and data"
        if access.kind == "write" and any(_is_inside(Path(access.subject), place) for place in self._own):
            return f"{access.subject} is part of the Surehand or the Python that is running"
        if access.kind == "write" and (SCRATCH_FOLDER, "undo") in pairwise(Path(access.subject.lower()).parts):
            return f"{access.subject} was set aside by an undo, and may be an only copy"
        return None

    def _is_private(self, access: Access) -> bool:
        path = Path(access.subject)
        opened = [self._workspace, *(self._shared if access.kind == "read" else [])]
        opened += [Path(rule.pattern.partition("*")[0]) for rule in self._allow if rule.allows(access)]
        # A folder that was opened inside a private one stays open; one that merely holds it does not open it.
        return any(
            _is_inside(path, place) and not any(_is_inside(path, o) and _is_inside(o, place) for o in opened)
            for place in (*self._private, *_dotfile_at_home(path))
        )

    def _needs_no_question(self, access: Access) -> bool:
        return (
            access.routine
            or self._assume_yes
            or self._is_granted(access)
            or any(rule.allows(access) for rule in self._allow)
            or (access.kind == "read" and any(Path(access.subject).is_relative_to(place) for place in self._shared))
            or any(_names(text, access) for words in self._conversation for text in words)
        )


def default_gate() -> ApprovalGate:
    """For a tool that needs approval, in a run that has no `Approval` hook."""
    return ApprovalGate(run.run.workspace if (run := run_context()) else config.workspace_root)


def rule_for(access: Access) -> str:
    """One that allows this and nothing else. Code goes by its digest, since a rule is one line, with wildcards."""
    is_code = access.kind in ("shell", "python")
    return f"{access.kind}:{_digest(access.subject) if is_code else glob.escape(access.subject)}"


def _digest(code: str) -> str:
    return _DIGEST + hashlib.sha256(code.strip().encode(errors="backslashreplace")).hexdigest()[:32]


def _grant_for(access: Access) -> tuple[str, str]:
    return ("code", "") if access.kind in ("shell", "python") else (access.kind, access.subject)


def _is_inside(path: Path, folder: Path) -> bool:
    """Without regard to case, as macOS and Windows read names."""
    return f"{path}{os.sep}".lower().startswith(f"{folder}{os.sep}".lower())


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _ignores_case(access: Access) -> bool:
    """Whether another spelling reaches the same file or program. Linux has such disks too: FAT, and WSL's /mnt/c."""
    if sys.platform in ("darwin", "win32"):
        return access.kind in ("read", "write", "shell")
    if access.kind not in ("read", "write"):
        return False
    path = Path(access.subject)
    neighbours = islice(path.parent.glob("*"), 5)  # these tell for a file that does not exist yet
    for known in (path, *path.parents, *neighbours):
        with suppress(OSError, ValueError):
            if known.name != known.name.swapcase() and known.samefile(known.with_name(known.name.swapcase())):
                return True
    return False


def _dotfile_at_home(path: Path) -> list[Path]:
    """One that does not exist yet counts too: a new ~/.bashrc would run at the next login."""
    with suppress(ValueError, IndexError, RuntimeError):
        home = Path.home().resolve()
        if (name := path.relative_to(home).parts[0]).startswith("."):
            return [home / name]
    return []


def _names(text: str, access: Access) -> bool:
    if access.kind == "address":
        host, _, port = access.subject.rpartition(":")
        spelling = re.escape(host) + (rf"(:{port})?" if port in ("80", "443") else f":{port}")
        return bool(re.search(rf"(?<![\w.-]){spelling}(?![\w-]|[.:]\w)", text, re.IGNORECASE | re.ASCII))
    is_a_file_address = access.spelled.startswith("file:")
    return is_a_file_address and bool(re.search(rf"{re.escape(access.spelled)}(?![\w/-]|\.\w)", text, re.ASCII))


@dataclass(frozen=True)
class Rule:
    text: str
    kind: str
    pattern: str

    @classmethod
    def read(cls, text: str, workspace: Path) -> "Rule":
        kind, _, pattern = (part.strip() for part in checked_rule(text).partition(":"))
        if kind in ("read", "write") and not pattern.startswith("*"):
            pattern = os.path.realpath(workspace / expanded(pattern))
        return cls(text, kind, pattern.lower() if kind == "secret" else pattern)

    def allows(self, access: Access) -> bool:
        if self.kind == access.kind and self.pattern.startswith(_DIGEST):
            return self.pattern == _digest(access.subject)
        if (
            self.kind == "shell"
            and self.pattern not in ("*", access.subject)
            and _JOINS_COMMANDS.search(access.subject)
        ):
            return False  # `git *` must not let `git status; rm -r ~` through
        return (self.kind, access.kind) in ((access.kind, access.kind), ("write", "read")) and self._matches(access)

    def denies(self, access: Access) -> bool:
        # An edit shows the file, so what may not be read may not be written.
        if (self.kind, access.kind) not in ((access.kind, access.kind), ("read", "write")):
            return False
        if self._matches(access):
            return True
        folded = replace(self, pattern=_folded(self.pattern))
        return folded._matches(replace(access, subject=_folded(access.subject))) and _ignores_case(access)

    def _matches(self, access: Access) -> bool:
        subject = access.subject.strip()
        if self.kind in ("read", "write"):
            return any(fnmatch(str(path), self.pattern) for path in (Path(subject), *Path(subject).parents))
        if self.kind == "address":
            return any(fnmatchcase(form, self.pattern.lower()) for form in (subject, subject.rpartition(":")[0]))
        return subject == self.pattern or fnmatchcase(subject, self.pattern)
