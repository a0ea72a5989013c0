"""`surehand` and `surehand flow`: takes prompts from the flags, a pipe or the keyboard to a conversation."""

import sys
import threading
from argparse import Namespace
from collections.abc import Iterable, Iterator
from importlib import import_module

from .._disk import expanded
from ..config import config
from ..exceptions import ConfigError
from ..run import RunStatus
from ..sandbox import sandbox_status
from ..session import StoredRun, without_files
from ._conversation import Conversation, Resumption
from ._inputs import is_exit, piped_lines, prepare_workspace
from ._report import EXIT_CODES
from ._settings import load_settings
from ._slash_commands import COMMANDS, SlashCommands
from ._streams import can_draw, has_a_person, keyboard_is_free, tell


def converse(flags: Namespace) -> int:
    resumed = _resumption(flags) if flags.resume else None
    load_settings(flags, needs_a_model=resumed.needs_a_model if resumed else not flags.workflow)
    prepare_workspace(str(resumed.workspace) if resumed else flags.workspace)
    at_a_prompt = has_a_person() and not (flags.prompt or flags.workflow or (resumed and resumed.is_a_flow))
    with Conversation(flags, resumed, at_a_prompt) as conversation:
        tell(sandbox_status())
        conversation.open_tools()
        commands = SlashCommands(conversation)
        if at_a_prompt or (has_a_person() and can_draw(sys.stdout) and not flags.json and keyboard_is_free()):
            from ._line import Line

            conversation.listen(Line(COMMANDS), commands.run_during_work)
        given = resumed.message if resumed else (flags.prompt or "").strip()
        if not (resumed or flags.workflow or flags.prompt):
            return _at_the_prompt(conversation, commands) if at_a_prompt else _in_turn(conversation, _piped())
        if at_a_prompt:
            conversation.take(given)
            return _at_the_prompt(conversation, commands)
        return _in_turn(conversation, [given])


def _at_the_prompt(conversation: Conversation, commands: SlashCommands) -> int:
    """A person has seen each failure and gone on, so none decides the exit code."""
    threading.Thread(target=import_module, args=("openai",), daemon=True).start()  # while the person types
    tell(f"Surehand, with {config.llm['default'].model}, in {config.workspace_root}")
    tell('/help lists the commands, @ attaches a file, and "exit" leaves.')
    while not conversation.is_told_to_end:
        try:
            if is_exit(typed := conversation.next_line()):
                return 0
            if typed.strip() and not commands.run(typed):
                conversation.take_typed(typed)
        except ConfigError as error:
            tell(str(error))
        except KeyboardInterrupt:
            tell('To leave, type "exit" or press Ctrl-D.')
        except EOFError:
            return 0
    return EXIT_CODES[RunStatus.INTERRUPTED]


def _in_turn(conversation: Conversation, prompts: Iterable[str]) -> int:
    """The exit code is that of the last prompt that did not succeed."""
    code = 0
    for prompt in prompts:
        if (status := conversation.take(prompt)) is RunStatus.INTERRUPTED:
            return EXIT_CODES[status]
        code = _worse(code, EXIT_CODES[status])
    return code


def _piped() -> Iterator[str]:
    is_empty = True
    for prompt in filter(None, map(str.strip, piped_lines())):
        if is_exit(prompt):
            return
        is_empty = False
        yield prompt
    if is_empty:
        raise ConfigError('There is no task. Give one with -p "...", or on standard input.')


def _worse(earlier: int, latest: int) -> int:
    """Of the exit codes of several requests. That a result needs a review must not hide a failure."""
    return (earlier or latest) if latest == EXIT_CODES[RunStatus.NEEDS_REVIEW] else (latest or earlier)


def _resumption(flags: Namespace) -> Resumption:
    past = (run := StoredRun.find(flags.resume)).read()
    if not (main := past.main):
        raise ConfigError(f"The run {past.id} ended before it took up its task. Start the task again.")
    past.refuse_if_a_programs()
    run.refuse_if_half_undone()  # before --file takes a name that the undo needs
    workspace = past.workspace_to_go_on_in(expanded(flags.workspace).resolve() if flags.workspace else None)
    # The command that started the run, with --resume added, must simply go on with it.
    prompt = (flags.prompt or "").strip()
    message = "" if prompt == without_files(main.request or "") else prompt
    inputs = main.progress.get("inputs") or {}
    for name, value in getattr(flags, "set", ()):
        if name not in inputs or (not flags.file and inputs[name] != value):
            raise ConfigError(
                f"A resumed run keeps its inputs, so {name} cannot be changed. Leave --resume out to start anew."
            )
    is_for_the_model = message and past.status != RunStatus.NEEDS_INPUT
    needs_a_model = bool(is_for_the_model) or not (main.is_over or past.kind == "workflow")
    return Resumption(run, workspace, past.kind != "agent", needs_a_model, message)
