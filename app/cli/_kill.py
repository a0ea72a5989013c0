"""`surehand kill` and /kill."""

from argparse import Namespace

from .._text import some_of
from ..session import StoredRun
from ._streams import agrees, has_a_person, tell


def kill_run(flags: Namespace) -> int:
    return kill_programs(StoredRun.find(flags.run), flags.yes)


def kill_programs(run: StoredRun, is_agreed: bool) -> int:
    if not (programs := run.programs()).names:
        tell("No program of that run is at work on this machine.")
        return 0
    tell(
        f"Still running: {some_of(programs.names)}. The Python or shell that they run in would end too, and all that "
        "is only in memory would be lost, even an only copy."
    )
    if not is_agreed and not has_a_person():
        tell("Nothing was ended. Add --yes to go ahead.")
        return 4
    if not is_agreed and not agrees("End them midway?"):
        return 1
    programs.kill()
    tell("Ended.")
    return 0
