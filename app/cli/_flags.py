"""The command line. `--help` imports this, so it imports nothing heavy."""

import math
import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from datetime import date

_EPILOG = """\
Without --prompt, each line of a piped standard input is a prompt, until "exit".
Progress goes to stderr, and the answer to stdout.

exit codes: 0 success; 1 failure, limit or stuck; 2 wrong flag, config or file;
3 the model's endpoint failed; 4 a question and nobody to ask; 5 needs a review; 130 interrupted"""
_EVAL_EPILOG = """\
The same command again does only what is left, and tries runs again whose endpoint failed.

exit codes: 0 every run was scored, whatever the pass rate; 1 some were not, or --self-test
found a fault; 2 wrong flag, config or suite; 3 an endpoint failed; 130 interrupted"""
LISTED_FACTS = 50
_LEASE = "a worker that is silent so long loses its jobs (default: 20)"
_RUN = 'a run\'s id, part of one, or "last"'


def _settings(parser: ArgumentParser, workspace: bool = True) -> None:
    add = parser.add_argument
    if workspace:
        add("--workspace", type=_nonempty, metavar="DIR", help="the folder to work in (default: ./workspace)")
    add("--config", type=_nonempty, metavar="FILE", help="the settings (default: ./config/config.toml, or your own)")
    add("--model", type=_nonempty, metavar="NAME", help='a profile [llm.NAME], "local", or a model\'s name')


def _agent(parser: ArgumentParser) -> None:
    add, parser.epilog = parser.add_argument, _EPILOG
    add("-p", "--prompt", type=_nonempty, metavar="TEXT", help="do this one task, then exit")
    add(
        "--file",
        action="append",
        default=[],
        metavar="PATH",
        help="copy a file or folder into the workspace",
    )
    add("--resume", type=_nonempty, metavar="RUN", help=f"go on with {_RUN}; -p answers its question, or follows up")
    add("--max-steps", type=_count, metavar="N", help="model turns allowed for each task or plan step")
    add("--yes", action="store_true", help="approve whatever would be asked")
    add("--json", action="store_true", help="print one line of JSON for each prompt")
    _settings(parser)


def _flow(parser: ArgumentParser) -> None:
    _agent(parser)
    add = parser.add_argument
    add("--parallel", type=_count, metavar="N", help="steps that may run at once (default: 4)")
    add("--workflow", type=_nonempty, metavar="FILE", help="run a saved plan, with no planner")
    add("--set", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help="an input of the workflow")
    add("--no-repair", action="store_true", help="fail where a saved call or its check fails, and ask no model")


def _runs(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--all", action="store_true", help="list every run, not only the newest 20")
    add("--json", action="store_true", help="print one line of JSON for each run")
    add("--prune", type=_whole_number, metavar="DAYS", help="delete the runs that have lain idle for longer")
    add("--delete", type=_nonempty, metavar="RUN", help="delete one run")


def _show(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=_nonempty, metavar="RUN", help=_RUN)
    parser.add_argument("--full", action="store_true", help="do not shorten calls and results")
    parser.add_argument("--html", type=_nonempty, metavar="FILE", help="write a page that replays the run, to share")


def _review(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", type=_nonempty, metavar="RUN", help=_RUN)
    one_of = parser.add_mutually_exclusive_group().add_argument
    one_of("--accept", action="store_true", help="it is right: its status becomes success")
    one_of("--reject", action="store_true", help="it is wrong: its status becomes failure")


def _cache(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="forget them all")


def _undo(parser: ArgumentParser) -> None:
    add, one_of = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("run", type=_nonempty, metavar="RUN", help=_RUN)
    one_of("--to-step", type=_whole_number, metavar="N", help="keep the plan's first N steps, and undo the rest")
    one_of("--follow-up", action="store_true", help="undo only the latest follow-up")
    one_of("--redo", action="store_true", help="take back the last undo")
    one_of("--recover", type=_nonempty, metavar="DIR", help="copy out the workspace as each undo and redo found it")
    add("--yes", action="store_true", help="do not ask; files that were edited since are kept")
    add("--force", action="store_true", help="also set aside files that were edited since")
    add("--workspace", type=_nonempty, metavar="DIR", help="where the run's workspace is now, if it has moved")


def _kill(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=_nonempty, metavar="RUN", help=_RUN)
    parser.add_argument("--yes", action="store_true", help="do not ask")


def _trust(parser: ArgumentParser) -> None:
    about = "a file, or a whole workspace (default: the config and mcp.json that a start here would read)"
    parser.add_argument("paths", nargs="*", type=_nonempty, metavar="PATH", help=about)


def _learn(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=_nonempty, metavar="RUN", help=_RUN)
    add("-o", "--output", type=_nonempty, required=True, metavar="FILE", help="the workflow to write or update")
    add("--also", nargs="+", default=[], metavar="FILE", help="another period's real files or folders, to test it on")
    add("--set", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help="that period's other inputs")
    add("--no-model", action="store_true", help="ask no model: a step that fails its test is left to the agent")
    add("--drop-guards", action="store_true", help="let a learned repair remove checks that the workflow had")
    add("--yes", action="store_true", help="approve whatever would be asked")
    _settings(parser, workspace=False)


def _workflow(parser: ArgumentParser) -> None:
    parser.set_defaults(action="list")
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="every workflow that was learned or saved")

    def action(name: str, about: str) -> ArgumentParser:
        own = actions.add_parser(name, help=about)
        own.add_argument("name", type=_nonempty, metavar="WORKFLOW", help="its file, or its name in the list")
        return own

    action("show", "its inputs, steps, what was tested, and its cases")
    _settings(testing := action("test", "run it on each kept case"), workspace=False)
    testing.add_argument("--yes", action="store_true", help="run its code even where there is no sandbox")
    action("history", "its versions").add_argument("--diff", type=_count, metavar="N", help="what version N changed")
    rolling = action("rollback", "go back to an earlier version")
    rolling.add_argument("version", nargs="?", type=_count, metavar="N", help="default: the one before")
    add = action("delete", "erase its file, versions and cases").add_argument
    add("--case", action="append", default=[], metavar="NAME", help="erase only this case")
    add("--cases", action="store_true", help="erase only its cases, which hold your data")
    add("--yes", action="store_true", help="do not ask")


def _migrate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", default=".", metavar="FOLDER", help="the one that holds app/ (default: this one)")
    about = "the OpenManus that you forked, as a git revision or a folder (default: upstream/main)"
    add("--base", type=_nonempty, metavar="REV", help=about)
    add("--keep", action="append", default=[], metavar="FILE", help="keep your version of a preset, tool or prompt")
    add("--apply", action="store_true", help="make the changes; without it, they are only listed")


def _serve(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="approve whatever would be asked")
    parser.add_argument("--name", default="surehand", help="the server's name, as clients show it")
    parser.set_defaults(json=True)  # standard input is no person's
    _settings(parser)


def _batch(parser: ArgumentParser) -> None:
    add, one_of = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("tasks", type=_nonempty, metavar="TASKS", help="JSON Lines, CSV or xlsx, with an id and a prompt in each row")
    add("--out", type=_nonempty, required=True, metavar="FILE", help="gets one line of JSON for each job")
    one_of("--flow", action="store_true", help="plan each job first")
    one_of("--workflow", type=_nonempty, metavar="FILE", help="run this for each row, whose columns are its inputs")
    add("--files", type=_nonempty, metavar="PATH", help="a file, or a folder's contents, for every job's workspace")
    _batch_options(parser)
    _database(parser)
    _settings(parser, workspace=False)
    parser.set_defaults(prompt=None)


def _worker(parser: ArgumentParser) -> None:
    _database(parser)
    parser.add_argument("--lease", type=_above(1), metavar="SECONDS", help=_LEASE)
    _settings(parser, workspace=False)


def _batch_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--workers", type=_within(0, 256), default=1, metavar="N", help="processes to start here (default: 1)")
    add("--concurrency", type=_within(1, 1000), default=8, metavar="N", help="jobs at once in each worker (default: 8)")
    add("--yes", action="store_true", help="approve whatever would be asked")
    add("--max-steps", type=_within(1, 10**6), metavar="N", help="model turns allowed for each job or plan step")
    add("--retries", type=_within(0, 100), default=2, metavar="N", help="for a job whose endpoint failed (default: 2)")
    add("--requests-per-minute", type=_above(0), metavar="N", help="the most that all workers send together")
    add("--max-total-tokens", type=_within(1, 10**15), metavar="N", help="stop the batch when it has used so many")
    add("--max-cost", type=_above(0), metavar="SUM", help="stop the batch when it has cost so much")
    add("--lease", type=_above(1), metavar="SECONDS", help=_LEASE)


def _database(parser: ArgumentParser) -> None:
    about = "PostgreSQL, to share the work (or SUREHAND_DATABASE)"
    parser.add_argument("--database", default=os.environ.get("SUREHAND_DATABASE") or None, metavar="URL", help=about)


def _eval(parser: ArgumentParser) -> None:
    add, one_of = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    parser.epilog = _EVAL_EPILOG
    add("suite", metavar="SUITE", help='"basics", "everyday", a folder of tasks, one task, or a GAIA folder')
    add("--model", dest="models", action="append", default=[], metavar="NAME", help="give it once for each to compare")
    add("--mode", choices=("direct", "flow", "both"), default="direct", help="flow plans first (default: direct)")
    add("--repeat", type=_within(1, 1000), default=1, metavar="N", help="runs of each task (default: 1)")
    add("--task", action="append", default=[], metavar="PATTERN", help="only the tasks with this name or tag")
    add("--skip", action="append", default=[], metavar="PATTERN", help="not the tasks with this name or tag")
    add("--out", metavar="DIR", help="for the runs and the report (default: eval-results/SUITE)")
    add("--json", action="store_true", help="print JSON")
    one_of("--list", action="store_true", help="list the tasks, and run nothing")
    one_of("--self-test", action="store_true", help="try each check on its solution and its mistakes, with no model")
    add("--config", metavar="FILE", help="the settings (default: ./config/config.toml, or your own)")
    add("--database", help=SUPPRESS)  # it is refused, with the reason
    _batch_options(parser)


def _memory(parser: ArgumentParser) -> None:
    parser.set_defaults(action="list", words=[])
    actions = parser.add_subparsers(dest="action")
    listing = actions.add_parser("list", help=f"the newest {LISTED_FACTS} facts, or those that best match some words")
    listing.add_argument("words", nargs="*", metavar="WORD")
    actions.add_parser("export", help="print every fact as a line of JSON")
    deleting = actions.add_parser("delete", help="erase facts for good")
    deleting.add_argument("ids", nargs="*", type=int, metavar="ID")
    deleting.add_argument("--all", action="store_true", help="erase every fact")


def _mcp(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    for action, purpose in {"login": "sign in with your browser", "logout": "erase the stored tokens"}.items():
        add = actions.add_parser(action, help=purpose, description=purpose).add_argument
        add("name", metavar="NAME", help="the server's name in mcp.json")
        add("--config", type=_nonempty, metavar="FILE", help="the settings that mcp.json lies beside")
        if action == "login":
            add("--scope", default="", metavar="WORDS", help="rights to ask for, beside those that you have")
            add("--no-browser", action="store_true", help="only print the address to open")


def _secret(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    about = {
        "set": "store a value, which is asked for or read from standard input",
        "list": "show the names and hosts",
        "delete": "erase a value",
    }
    for action, purpose in about.items():
        command = actions.add_parser(action, help=purpose, description=purpose)
        if action != "list":
            command.add_argument("name", metavar="NAME")
        command.add_argument("--config", type=_nonempty, metavar="FILE", help="the settings that name the hosts")


def _schedule(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    about = {
        "add": "check a workflow or a prompt, and have it run by itself",
        "list": "show each one's next and last run, or one's latest runs",
        "run": "run it now, in this terminal",
        "pause": "start no more runs",
        "resume": "go on after a pause",
        "remove": "delete it, and keep its outputs",
        "token": "make a token with which other programs can start it",
        "serve": "run the schedules until Ctrl-C; `surehand web` does so too",
        "service": "print what makes the system start the server at login",
    }
    commands = {name: actions.add_parser(name, help=text, description=text) for name, text in about.items()}
    for name, command in commands.items():
        command.allow_abbrev = False
        if name not in ("serve", "service"):
            command.add_argument("name", metavar="NAME", nargs="?" if name == "list" else None)
        if name in ("add", "run", "serve", "service"):
            command.add_argument("--config", type=_nonempty, metavar="FILE", help="the settings")
        if name != "service":
            _database(command)
    _schedule_add(commands["add"])
    commands["list"].add_argument("--json", action="store_true", help="print one line of JSON for each")
    add = commands["run"].add_argument
    add("--for", dest="day", type=_day, metavar="DATE", help="count periods such as last-month from this day")
    add("--file", type=_nonempty, metavar="FILE", help="as if this had come to the watched folder")
    add = commands["serve"].add_argument
    add("--lease", type=_above(1), default=20, metavar="SECONDS", help=_LEASE)
    add("--page", type=_nonempty, metavar="URL", help="the web page's address, for links in alerts")
    add("--until-input-ends", action="store_true", help=SUPPRESS)
    add = commands["service"].add_argument
    add("--system", choices=("systemd", "launchd", "windows"), help="default: this computer's")
    add("--web", action="store_true", help="serve the page and the trigger too")


def _schedule_add(parser: ArgumentParser) -> None:
    add, what = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    when = parser.add_mutually_exclusive_group().add_argument
    what("--workflow", type=_nonempty, metavar="FILE", help="the workflow to run")
    what("-p", "--prompt", type=_nonempty, metavar="TEXT", help="a task for the agent, in its place")
    when("--cron", type=_nonempty, metavar="LINE", help='minute, hour, day, month and weekday, as in "0 7 1 * *"')
    when("--watch", type=_nonempty, metavar="DIR", help="run once for each file that comes here")
    add("--zone", type=_nonempty, metavar="NAME", help="such as Europe/Berlin (default: this computer's)")
    add("--as", dest="watch_as", type=_nonempty, metavar="INPUT", help="the input that gets the watched file")
    about = "a watched file must be unchanged so long (default: 5)"
    add("--settle", dest="settle_seconds", type=_above(0), metavar="SECONDS", help=about)
    add("--set", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help="an input of the workflow")
    add("--file", action="append", default=[], metavar="PATH", help="a file or folder to copy afresh for each run")
    add("--out", type=_nonempty, metavar="DIR", help="gets a dated folder for each run (default: results/NAME)")
    add("--notify", action="append", default=[], metavar="URL", help="an apprise address, or {{secret:NAME}}")
    add("--notify-success", action="store_true", help="also send each result, with its files")
    add("--test-alert", action="store_true", help="send an alert now, and add nothing if that fails")
    add("--allow", action="append", default=[], metavar="RULE", help="one more thing that runs may do without asking")
    add("--model", type=_nonempty, metavar="NAME", help="a profile [llm.NAME], or a model's name")
    add("--max-total-tokens", type=_within(1, 10**15), metavar="N", help="for each run (default: 200,000)")
    add("--max-cost", type=_above(0), metavar="SUM", help="for each run, in place of that default")
    add("--max-seconds", type=_above(0), metavar="N", help="for each run (default: 3600)")
    add("--max-failures", type=_count, metavar="N", help="pause after so many in a row (default: 3)")
    add("--repeatable", action="store_true", help="a saved call that a crash cut off may run again, unasked")
    add("--replace", action="store_true", help="change the schedule of this name")


def _web(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=_whole_number, metavar="N", help="default: 8420, or any free one if that is taken")
    add("--host", type=_nonempty, default="127.0.0.1", metavar="ADDRESS", help="listen here (default: 127.0.0.1)")
    add("--allow-host", action="append", default=[], metavar="NAME", help="another name that the page is opened by")
    add("--yes", action="store_true", help="approve whatever would be asked, except in scheduled runs")
    _database(parser)
    _settings(parser, workspace=False)


_COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "": ("Give the agent a task, or talk to it at a prompt.", _agent),
    "flow": ("Plan first, then work step by step; or run a workflow.", _flow),
    "web": ("Watch and steer runs in your browser.", _web),
    "learn": ("Turn a run that succeeded into a workflow.", _learn),
    "workflow": ("List, show, test, roll back or delete workflows.", _workflow),
    "schedule": ("Have a workflow run by itself, deliver its result, and say when it needs you.", _schedule),
    "runs": ("List or delete stored runs.", _runs),
    "show": ("Print a stored run.", _show),
    "review": ("List the runs that need a review, or settle one.", _review),
    "undo": ("Take back what a run did to its workspace.", _undo),
    "kill": ("End the programs that a run has left running.", _kill),
    "trust": ("Vouch for settings that are new or changed in a workspace.", _trust),
    "eval": ("Measure how well models do a suite of tasks.", _eval),
    "memory": ("List, export or delete what is remembered.", _memory),
    "cache": ("Count or clear the cached answers of llm and llm.each.", _cache),
    "secret": ("Store, list or delete passwords and keys that the model never sees.", _secret),
    "mcp": ("Sign in to an MCP server, or out of it.", _mcp),
    "mcp-serve": ("Take tasks from an editor or another agent, as an MCP server.", _serve),
    "batch": ("Run a job for each row of a list.", _batch),
    "worker": ("Do the jobs of batches that share a PostgreSQL database.", _worker),
    "migrate": ("List what an OpenManus fork needs, and move it onto Surehand.", _migrate),
    "doctor": ("Try the config, the model and the tools, and say how to mend what fails.", _settings),
}
_ABSENT = dict.fromkeys(("workspace", "config", "model", "max_steps", "parallel", "workflow", "resume", "json", "yes"))


def parse(argv: Sequence[str]) -> Namespace:
    command = argv[0] if argv and argv[0] in _COMMANDS else ""
    purpose, add_flags = _COMMANDS[command]
    others = "".join(f"\n  {name:11}{about}" for name, (about, _) in _COMMANDS.items() if name)
    parser = ArgumentParser(
        prog=f"surehand {command}".strip(),
        description=purpose + ("" if command else f"\n\nother commands:{others}"),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_flags(parser)
    given, unknown = parser.parse_known_args(argv[1:] if command else argv)
    flags = Namespace(command=command, **_ABSENT | vars(given))
    if command == "secret" and unknown:  # it may be the value, so it is not quoted
        parser.error("too many arguments. A value is asked for, or read from standard input")
    if problem := _unknown(unknown[0]) if unknown else _conflict(flags):
        from .._secrets import mask_anything_like_a_key

        parser.error(mask_anything_like_a_key(problem))
    return flags


def _unknown(argument: str) -> str:
    if argument in ("--workflow", "--set", "--parallel", "--no-repair"):
        return f"{argument} is a flag of run_flow.py, or surehand flow"
    hint = "" if argument.startswith("-") else '. A task goes in quotes after -p: -p "Sum sales.csv"'
    return f"unknown argument {argument}{hint}"


def _conflict(flags: Namespace) -> str | None:
    if flags.workflow and flags.prompt:
        return "a workflow takes no --prompt: give its inputs with --set"
    if flags.command == "schedule" and flags.action == "add":
        if flags.prompt and (flags.set or flags.watch_as):
            return "--set and --as need --workflow"
        if not flags.watch and (flags.watch_as or flags.settle_seconds):
            return "--as and --settle need --watch"
    if flags.command == "flow" and not flags.workflow and (flags.set or flags.no_repair):
        return "--set and --no-repair need --workflow"
    return None


def _nonempty(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("is empty")
    return text


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"needs a whole number, not {text!r}")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"needs a whole number above 0, not {text!r}")
    return int(text)


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"needs a day such as 2026-03-01, not {text!r}") from None


def _assignment(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not sign or not name.strip():
        raise ArgumentTypeError("needs NAME=VALUE")
    return name.strip(), value


def _within(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise ArgumentTypeError(f"needs a whole number from {least} to {most:,}, not {text!r}")
        return int(text)

    return number


def _above(least: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least < float(text) < math.inf:
            raise ArgumentTypeError(f"needs a number above {least}, not {text!r}")
        return float(text)

    return number
