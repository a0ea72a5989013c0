"""The commands that a person types at the prompt, such as /undo."""

import os
import re
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from itertools import count
from pathlib import Path

from .._text import cut, some_of
from ..config import config, home_folder
from ..exceptions import ConfigError
from ..plan import MARKS
from ..schema import Message
from ..session import Past, without_files
from ._conversation import Conversation
from ._display import first_line
from ._flags import parse
from ._kill import kill_programs
from ._report import usage_line
from ._settings import prepare_model
from ._streams import tell
from ._undo import change_lines

COMMANDS = {
    "/help": "list these",
    "/new": "start a new conversation",
    "/plan": "plan before working: /plan TASK. If there is a plan, show it",
    "/model": "list the models, or change: /model NAME",
    "/files": "list the workspace's files",
    "/undo": "take back the last request",
    "/redo": "take back an /undo",
    "/kill": "end the programs that the agent has left running",
    "/resume": "go on after a stop",
    "/learn": "keep this job as a workflow: /learn NAME",
    "/cost": "show the tokens and money spent",
    "/exit": "leave, as Ctrl-D does",
}
_KEYS = """\
@ completes a file's name, and attaches the file.
While the agent works, type to correct it. Ctrl-C stops it.
Esc and then Enter starts a new line. Up and Ctrl-R find earlier ones."""
_ALIASES = {"": "help", "?": "help", "？": "help", "quit": "exit", "clear": "new"}
_TAKE_AN_ARGUMENT = ("plan", "model", "undo", "redo", "learn")
# A Chinese keyboard types a wide slash, and no space after the name. A path has a dot or a second slash.
_COMMAND = re.compile(r"[/／]([A-Za-z]+(?![!-~])|[^\s/.]*(?!\S))(.*)", re.DOTALL)
_LISTED_FILES = 40
_RECALLED_REQUESTS, _RECALLED_CHARACTERS = 10, 4000


class SlashCommands:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._is_working = False

    def run(self, typed: str, is_working: bool = False) -> bool:
        """False if the line is no command. One that cannot be carried out says why."""
        if not (found := _COMMAND.fullmatch(typed)):
            return False
        name, argument = _ALIASES.get(found[1].lower(), found[1].lower()), found[2].strip()
        if f"/{name}" not in COMMANDS and os.path.exists(f"/{found[1]}"):  # noqa: PTH110 (it never raises)
            return False
        self._is_working = is_working
        try:
            self._command(name, argument)(argument)
        except ConfigError as error:
            tell(str(error))
        except EOFError:
            raise
        except Exception as error:  # leaving would take the open Python and the sandbox's /tmp along
            tell(f"/{name} failed: {type(error).__name__}: {error}")
        return True

    def run_during_work(self, typed: str) -> bool:
        return self.run(typed, is_working=True)

    def _command(self, name: str, argument: str) -> Callable[[str], None]:
        if f"/{name}" not in COMMANDS:
            near = "".join(f" Did you mean {match}?" for match in get_close_matches(f"/{name}", COMMANDS, 1, 0.7))
            raise ConfigError(
                f"There is no command /{cut(name, 40)}.{near} /help lists them. "
                "To send such a line to the model, start it with a space."
            )
        if argument and name not in (*_TAKE_AN_ARGUMENT, "help"):
            raise ConfigError(f"/{name} takes nothing after it.")
        only_shows = name in ("help", "files", "cost") or (name in ("plan", "model") and not argument)
        if self._is_working and not only_shows:
            raise ConfigError(f"The agent is at work. Wait, or stop it with Ctrl-C, and then use /{name}.")
        command: Callable[[str], None] = getattr(self, f"_{name}")
        return command

    def _help(self, _: str) -> None:
        tell("\n".join([*(f"{command:8} {about}" for command, about in COMMANDS.items()), _KEYS]))

    def _exit(self, _: str) -> None:
        raise EOFError

    def _new(self, _: str) -> None:
        earlier = self._conversation.stored
        self._conversation.start_anew(planned=self._conversation.flags.command == "flow")
        tell("This is a new conversation, in the same workspace.")
        if earlier:
            tell(f"To go back to the last one: surehand --resume {earlier.id}")

    def _plan(self, task: str) -> None:
        conversation = self._conversation
        if not task and (plan := conversation.plan):
            steps = (f"{MARKS[step.status]} {at}. {first_line(step.text)}" for at, step in enumerate(plan.steps, 1))
            tell("\n".join([f"Plan: {plan.title}", *steps]))
        elif self._is_working:
            tell("This work has no plan.")
        else:
            if not conversation.is_planned:
                conversation.start_anew(planned=True, earlier_talk=_said_so_far(self._past()))
            if task:
                conversation.take_typed(task)
            else:
                until = "" if conversation.flags.command == "flow" else ", until /new"
                tell(f"Each task is planned first{until}. What is the task?")

    def _model(self, name: str) -> None:
        if not name:
            profiles = [f"  {each}: {profile.model}" for each, profile in config.llm.items() if each != "default"]
            way = 'To change it: /model NAME, with a profile, a model\'s name or "local".'
            tell("\n".join([f"The model is {config.llm['default'].model}.", *profiles, way]))
            return
        if len(name.split()) > 1 and name not in config.llm and not name.startswith("local:"):
            raise ConfigError("A model's name is one word. /model lists the profiles.")
        flags = self._conversation.flags
        try:
            for warning in _reload_settings(name):
                tell(f"Warning: {warning}")
            prepare_model(config.llm["default"])
        except BaseException:
            with suppress(ConfigError):
                _reload_settings(flags.model)
            raise
        flags.model = name
        self._conversation.close_tools()
        tell(f"The model is now {config.llm['default'].model}.")
        if name not in config.llm and not name.startswith("local"):
            tell("No profile has that name, so the default endpoint is asked for it.")

    def _files(self, _: str) -> None:
        workspace, past = config.workspace_root, self._past()
        endings = (record for record in past.records if record["type"] == "ended") if past else ()
        made = sorted({name for ending in endings for name in ending["files"] if os.path.lexists(workspace / name)})
        try:
            entries = sorted(entry for entry in workspace.iterdir() if not entry.name.startswith("."))
        except OSError as error:
            raise ConfigError(f"Cannot list {workspace}: {error.strerror}.") from None
        others = [f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries if entry.name not in made]
        tell(f"In {workspace}:" if made or others else f"{workspace} is empty. @ attaches a file.")
        if made:
            tell(f"  Made or changed here: {some_of(made, _LISTED_FILES)}")
        if others:
            tell(f"  {'Others: ' if made else ''}{some_of(others, _LISTED_FILES)}")

    def _undo(self, argument: str) -> None:
        past = self._past()
        if (
            not past
            or not past.main
            or (past.status == "undone" and not argument and not self._conversation.undo_was_cut_short)
        ):
            raise ConfigError("There is nothing to undo in this conversation.")
        self._take_back(argument, f'Undid "{cut(first_line(past.main.request or ""), 60)}"', redo=False)

    def _redo(self, argument: str) -> None:
        self._take_back(argument, "Took the undo back", redo=True)

    def _take_back(self, argument: str, done: str, redo: bool) -> None:
        if argument not in ("", "--force"):
            raise ConfigError("Only --force may follow. It also sets aside edited files.")
        try:
            report = self._conversation.undo(redo, force=bool(argument))
        except KeyboardInterrupt:
            raise ConfigError("Stopped midway, and nothing is lost. The same command again finishes it.") from None
        tell("\n  ".join([f"{done}:", *change_lines(report, force=False), *report.notes]))
        if report.kept:
            tell(f"To set the kept files aside too: {'/redo --force' if redo else '/redo, and then /undo --force'}")
        elif report.changes and not redo:
            tell("/redo takes this back.")

    def _kill(self, _: str) -> None:
        if not (stored := self._conversation.stored):
            raise ConfigError("Nothing has been started yet.")
        kill_programs(stored, is_agreed=False)

    def _resume(self, _: str) -> None:
        if not (past := self._past()) or not past.main or past.main.is_over:
            raise ConfigError("Nothing is left to go on with.")
        self._conversation.take("")

    def _learn(self, argument: str) -> None:
        """`surehand learn` on this conversation, with its flags. A bare name goes among the saved workflows."""
        from ._learn import learn_from_run

        if not (past := self._past()) or past.status == "undone":
            raise ConfigError("Do a job first. /learn then keeps it as a workflow.")
        name, *options = re.split(r"(?:^|\s+)(?=--)", argument)
        path = _workflow_path(name.strip("\"'"), past)
        try:
            flags = parse(["learn", past.id, f"--output={path}", *" ".join(options).split()])
        except SystemExit:  # it has said why
            return
        own = self._conversation.flags
        defaults = {"config": config.path and str(config.path), "model": own.model, "yes": own.yes}
        workspace = config.workspace_root
        try:
            learn_from_run(Namespace(**vars(flags) | {key: getattr(flags, key) or defaults[key] for key in defaults}))
        finally:
            config.workspace_root = workspace

    def _cost(self, _: str) -> None:
        usage, earlier = self._conversation.usage, self._conversation.earlier_usage
        tell(f"This conversation: {usage_line(usage)}")
        if earlier.requests:
            tell(f"Before it: {usage_line(earlier)}")
        if usage.requests and usage.cost is None:
            tell("The model's prices are not known. Set input_price and output_price under [llm].")

    def _past(self) -> Past | None:
        stored = self._conversation.stored
        return stored.read() if stored and stored.exists else None


def _reload_settings(model: str | None) -> list[str]:
    workspace = config.workspace_root
    warnings = config.load(config.path, model)
    config.workspace_root = workspace
    return warnings


def _said_so_far(past: Past | None) -> list[Message]:
    """The latest requests and their answers, without the calls between them."""
    talk = []
    for work in past.requests[-_RECALLED_REQUESTS:] if past else ():
        if work.request and work.outcome and work.outcome.answer:
            talk.append(Message.user_message(cut(work.request, _RECALLED_CHARACTERS)))
            talk.append(Message.assistant_message(cut(work.outcome.answer, _RECALLED_CHARACTERS)))
    return talk


def _workflow_path(name: str, past: Past) -> Path:
    if name.endswith(".toml") or Path(name).name != name:
        return Path(name)
    folder = home_folder() / "workflows"
    if name:
        return folder / f"{name}.toml"
    request = without_files(past.requests[0].request or "")
    stem = "-".join(re.findall(r"\w+", request.lower())[:5])[:40] or "job"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(path for each in names if not (path := folder / f"{each}.toml").exists())
