"""`surehand learn`."""

import asyncio
from argparse import Namespace
from pathlib import Path

from .._disk import expanded
from .._encoding import NotTextError, decode
from ..approval import diff
from ..exceptions import ConfigError
from ..learning import LearnResult, SecondPeriod, learn
from ..session import Past, StoredRun
from ..workflow import Input, files_at, parse
from ._display import Display
from ._keyboard import show_question
from ._report import usage_line
from ._settings import load_settings, setup_from
from ._streams import agrees, has_a_person, safe, tell

MAX_ALSO_BYTES = 500_000_000


def learn_from_run(flags: Namespace) -> int:
    load_settings(flags, needs_a_model=False)
    past, path = StoredRun.find(flags.run).read(), expanded(flags.output)
    old = text_at(path)
    learned = asyncio.run(_learn(past, flags))
    if learned.usage:
        tell(usage_line(learned.usage))
    if learned.earlier_text is not None:
        print(safe(diff(_steps_of(learned.earlier_text), _steps_of(learned.text)) or "The workflow is unchanged."))
    print(safe(learned.summary), flush=True)
    if not learned.passed:
        hint = " If those guards may go, add --drop-guards." if learned.dropped_guards and not flags.drop_guards else ""
        tell(f"It failed its test, so nothing was saved.{hint}")
        return 1
    ours = (_steps_of(learned.text), _steps_of(learned.earlier_text or ""))
    is_someones_work = old is not None and _steps_of(old) not in ours
    if is_someones_work and not flags.yes and not (has_a_person() and agrees(f"Replace {path}?")):
        tell(f"{path} exists, and was left as it is. Add --yes to replace it, or name another file.")
        return 1 if has_a_person() else 4
    store, inputs = learned.save(path, old), parse(learned.text, str(path)).inputs
    if learned.cases:
        tell(f"Its data is kept as a case in {store.folder}. To erase that: surehand workflow delete {path} --cases")
    flags_to_give = "".join(_flags_for(name, each) for name, each in inputs.items())
    tell(f"Saved. Read it, then run: surehand flow --workflow {path}{flags_to_give}")
    return 0


def _flags_for(name: str, declared: Input) -> str:
    if declared.type in ("file", "folder"):
        return f" --file {name.upper()} --set {name}={name.upper()}"
    return "" if declared.default or declared.type == "secret" else f" --set {name}={declared.type.upper()}"


async def _learn(past: Past, flags: Namespace) -> LearnResult:
    second = SecondPeriod(_files_of(flags.also), _with_plain_names(flags)) if flags.also or flags.set else None
    setup, ask = setup_from(flags), Approver(flags.yes)
    return await learn(
        past, setup, ask, not flags.no_model, tell, Display().show, second, flags.drop_guards, expanded(flags.output)
    )


class Approver:
    def __init__(self, assume_yes: bool) -> None:
        self._assume_yes = assume_yes

    async def __call__(self, heading: str, detail: str) -> bool:
        if self._assume_yes or not has_a_person():
            return bool(self._assume_yes)
        show_question("approval", heading, detail)
        return agrees("Go ahead?")


def _names_of(paths: list[str]) -> dict[str, str]:
    """Each path's name in the scratch folder."""
    names: dict[str, str] = {}
    for path in paths:
        name = expanded(path).resolve().name
        names[path] = f"{len(names) + 1}-{name}" if name in names.values() else name
    return names


def _files_of(paths: list[str]) -> dict[str, bytes]:
    files: dict[str, Path] = {}
    for path, name in _names_of(paths).items():
        source = expanded(path).resolve()
        if not source.exists():
            raise ConfigError(f"--also {path}: there is no such file.")
        files |= {Path(name, file.relative_to(source)).as_posix(): file for file in files_at(source, ".")}
    if sum(file.stat().st_size for file in files.values()) > MAX_ALSO_BYTES:
        raise ConfigError(f"--also takes up to {MAX_ALSO_BYTES // 10**6} MB.")
    return {name: file.read_bytes() for name, file in files.items()}


def _with_plain_names(flags: Namespace) -> dict[str, str]:
    names = _names_of(flags.also)
    return {name: names.get(value, value) for name, value in flags.set}


def _steps_of(text: str) -> str:
    """Without what tests and accepted runs have added at its end."""
    return "\n".join(text.splitlines()).partition("\n[tested]")[0].partition("\n[expect.")[0].strip()


def text_at(path: Path) -> str | None:
    try:
        return decode(path.read_bytes()).text if path.exists() else None
    except (OSError, NotTextError) as error:
        raise ConfigError(f"Cannot use {path} for the workflow: {getattr(error, 'strerror', error)}.") from None
