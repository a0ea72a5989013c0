"""The agent's shell: it keeps its folder and environment, even across a restart.

It can also gather the failures that a command's exit code hides: an earlier line, or the head of a pipe.
A watched shell (see `Shell.watched`) marks each in its output as: U+001F, kind, line, detail, newline.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from .._text import some_of
from ..run import current_scope
from ._backend import Backend, backend_for
from ._output import KEPT_BYTES
from ._persistent import JobResult, PersistentProcess
from ._process import Process
from ._shells import Shell, native_shell

_SET_BY_THE_SHELL = ("PWD", "SHLVL", "_")
_MARK = re.compile("\x1fswallowed (exit|pipe|error) (\\d+) (.*)\n")
_VARIABLE = re.compile(r"\$\{?[#!]?(\w+)")
_BROKEN_PIPE = re.compile("Broken pipe|EPIPE")
_BROKEN_PIPE_CODES = ("141", "120")
"""Killed by SIGPIPE, and Python unable to flush. The reader had seen enough, as `head` does."""
_SHOWN_CHARACTERS = 120
_KEPT = "An undo does not reset this shell: it still has the variables, functions and options from undone work."
_DISARMED = " Its traps have been turned off, and their text is in $traps_before_undo."

_hidden_failures: ContextVar[list[str] | None] = ContextVar("surehand_hidden_failures", default=None)
_is_strict = ContextVar("surehand_strict_shell", default=False)


class PersistentShell(PersistentProcess):
    def __init__(self, shell: Shell | None = None) -> None:
        super().__init__()
        self.shell = shell or native_shell()
        self._environment: dict[str, str] | None = None
        self._jobs: list[Process] = []
        self._unexported: set[str] = set()
        self._lost: set[str] = set()
        """The names of variables that an earlier shell had, and this one lacks."""
        self._may_lack_any_variable = False

    def saved_state(self) -> dict[str, Any]:
        """The folder, the variables that commands have exported, and the names of the others."""
        if not (self._workspace and self._environment):
            return {}
        state = {"folder": ".", **super().saved_state(), "variables": self._exported()}
        return state | {"unexported": sorted(names)} if (names := self._unexported | self._lost) else state

    def _exported(self) -> dict[str, str]:
        if not (self._workspace and self._environment):
            return {}
        given = backend_for(self._workspace).environment()
        return {
            name: value
            for name, value in self._environment.items()
            if given.get(name) != value and name not in _SET_BY_THE_SHELL
        }

    def _take_on(self, state: dict[str, Any], workspace: Path) -> None:
        super()._take_on(state, workspace)
        if self._environment is None:
            self._environment = backend_for(workspace).environment() | state.get("variables", {})
        elif {name for name, _ in self._exported().items() ^ state.get("variables", {}).items()} - {"OLDPWD"}:
            self._undo_news = self._what_it_keeps()
        self._lost, self._may_lack_any_variable = set(state.get("unexported", ())) - self._unexported, True

    def _start(self, backend: Backend, workspace: Path) -> Process:
        return Process(backend, self.shell.persistent(), workspace, self._variables(backend), self._output.feed)

    async def _enter(self, process: Process, folder: Path) -> bool:
        report = await self._prepare(process, self.shell.enter(str(folder), or_exit=False))
        self._output.take()
        return bool(report and Path(os.fsdecode(report.split(b"\0")[1])) == folder)

    async def _start_over(self, process: Process, workspace: Path) -> str:
        """It keeps them: a shell can hold content in more ways than it can write out, such as in a pipe.

        But its traps are turned off first. One that was set to clear a scratch folder would clear the workspace.
        """
        await self._prepare(process, self.shell.disarm())
        had_traps = "disarmed" in self._output.take()
        await self._enter(process, workspace)
        return "" if process.exit_code.done() else self._what_it_keeps() + (_DISARMED if had_traps else "")

    def _what_it_keeps(self) -> str:
        names = sorted({*self._unexported, *self._exported()} - {"OLDPWD"})
        return f"{_KEPT} Its variables: {some_of(names, 30)}." if names else _KEPT

    def _is_to_be_strict(self, command: str, lost: set[str]) -> bool:
        """With an empty variable, `rm -r ./$OLD` would delete other files than were meant."""
        if unset := sorted(_read_by(command, lost)):
            self._refuse(f"Not run: it would run in a new shell, which lacks {', '.join(unset)}. Set that again.")
        return not lost.isdisjoint(_VARIABLE.findall(command)) or self._may_lack_any_variable

    def _message(self, job: str) -> bytes:
        return self.shell.message(job, self._output.marker)

    def _assignment(self, inputs: Mapping[str, str]) -> str:
        return "\n".join(self.shell.export(name, value) for name, value in _as_variables(inputs).items())

    async def run(self, job: str, workspace: Path, timeout: float) -> JobResult:
        hidden = _hidden_failures.get()
        script = job if hidden is None else self._watched(job)
        if not self._process or self._process.exit_code.done():
            self._lost, self._unexported = self._lost | self._unexported, set()
        if self._is_to_be_strict(job, self._lost):
            script = self.shell.strictly(script)
        finished = await super().run(script, workspace, timeout)
        self._may_lack_any_variable = False
        if hidden is not None:
            finished.output, failures = take_marks(job, finished.output)
            hidden += failures
        if finished.report:
            finished.report, folder, *variables = finished.report.split(b"\0")
            self._folder = Path(os.fsdecode(folder))
            self._environment = dict(os.fsdecode(pair).split("=", 1) for pair in variables if pair.find(b"=") > 0)
            self._unexported = {os.fsdecode(name) for name in variables if name and b"=" not in name}
            self._unexported -= self._environment.keys()
            self._lost -= {*self._unexported, *self._environment}
        return finished

    def _watched(self, job: str) -> str:
        return self.shell.watched(job, _is_strict.get())

    async def start_job(self, command: str, workspace: Path, log: BinaryIO) -> Process:
        """Runs beside the shell, so that it survives the shell's timeouts."""
        if workspace != self._workspace:
            await self.close()
            self._workspace = workspace
        backend = backend_for(workspace)
        self._check_the_turn()
        await self._refuse_once_after_an_undo()
        if self._is_to_be_strict(command, self._lost | self._unexported):
            command = self.shell.strictly(command)
        if self._folder and self._folder != workspace:
            command = f"{self.shell.enter(str(self._folder))}; {command}"
        job = Process(backend, self.shell.once(command), workspace, self._variables(backend), partial(_append, log))
        job.exit_code.add_done_callback(lambda code: _close(log, code.result()))
        self._watch(job, lambda: not job.exit_code.done(), is_job=True)
        self._keep_the_sandbox(workspace)
        self._jobs.append(job)
        await self._forget_ended_jobs()
        return job

    async def reset_for_an_undo(self) -> None:
        await super().reset_for_an_undo()
        await self._forget_ended_jobs()

    async def _forget_ended_jobs(self) -> None:
        for ended in [job for job in self._jobs if job.exit_code.done()]:
            self._jobs.remove(ended)
            await self._end(ended)

    async def close(self) -> None:
        jobs, self._jobs, self._environment, self._lost, self._unexported = self._jobs, [], None, set(), set()
        await super().close()
        for job in jobs:
            await self._end(job)

    def _variables(self, backend: Backend) -> dict[str, str]:
        return (self._environment or backend.environment()) | _as_variables(current_scope().inputs or {})


class CheckShell(PersistentShell):
    """A shell for one check, to be run inside `watching_shells`."""

    def __init__(self, strict: bool, offline: bool = False) -> None:
        """`offline` turns a sandbox's network off. The host's cannot be."""
        super().__init__()
        self.strict, self._offline = strict, offline

    def _watched(self, job: str) -> str:
        return self.shell.as_check(job, self.strict)


def exit_code_of(finished: JobResult) -> int | None:
    """The command's, or the shell's if the command ended it."""
    return finished.exit_code if finished.report is None else int(finished.report)


def _read_by(command: str, names: set[str]) -> set[str]:
    """One that the command names without a $ is left out, since it may be set there."""
    return names.intersection(_VARIABLE.findall(command)).difference(re.findall(r"\w+", _VARIABLE.sub("", command)))


def _as_variables(inputs: Mapping[str, str]) -> dict[str, str]:
    return {f"INPUT_{name.upper()}": value for name, value in inputs.items()}


def _append(log: BinaryIO, data: bytes) -> None:
    with suppress(OSError):
        if log.seek(0, os.SEEK_END) > KEPT_BYTES:
            log.seek(-KEPT_BYTES // 4, os.SEEK_END)
            data = b"[earlier output was too much to keep]\n" + log.read() + data
            log.truncate(log.seek(0))
        log.write(data)


def _close(log: BinaryIO, exit_code: int) -> None:
    _append(log, f"\n[exit code {exit_code}]\n".encode())
    log.close()


@contextmanager
def watching_shells(strict: bool = False) -> Iterator[list[str]]:
    """The list gets a phrase for each failure within the shell commands inside. If `strict`, bash stops at one."""
    failures: list[str] = []
    token, strictness = _hidden_failures.set(failures), _is_strict.set(strict)
    try:
        yield failures
    finally:
        _hidden_failures.reset(token)
        _is_strict.reset(strictness)


def take_marks(command: str, output: str) -> tuple[str, list[str]]:
    """The output without its marks, and the first failure on each line of the command."""
    lines, failures = command.split("\n"), dict[str, str]()
    for kind, number, detail in _MARK.findall(output):
        if kind != "error" and detail in _BROKEN_PIPE_CODES:
            continue
        # A program that ignores SIGPIPE, as Python does, says so and ends with a code of its own.
        if kind == "pipe" and _BROKEN_PIPE.search(output):
            continue
        line = lines[int(number) - 1] if 0 < int(number) <= len(lines) else command
        line = " ".join(line.split())[:_SHOWN_CHARACTERS]
        if kind == "error":
            failures.setdefault(line, f"`{line}` failed ({detail[:_SHOWN_CHARACTERS].rstrip('.')})")
        else:
            part = "a command before the pipe in" if kind == "pipe" else "a command in"
            failures.setdefault(line, f"{part} `{line}` failed with exit code {detail}")
    return _MARK.sub("", output), list(failures.values())
