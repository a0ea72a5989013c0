"""A run's data as lines of a bounded size: figures for each table, and then the text, its rarest lines first."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from itertools import islice, product
from pathlib import Path

from .._encoding import NotTextError, decode
from .._text import counted, cut, some_of
from .._threads import in_thread
from ..datasets import Column, columns_of
from ..documents import is_document, read_document
from ..exceptions import ToolError
from ._pool import Pool, Span
from ._survey import Survey

MAX_FILES, MAX_FILE_BYTES, MAX_LINES = 300, 20_000_000, 200_000
_LINE_CHARACTERS, _HEAD_LINES, _MAX_COLUMNS, _MAX_VALUES, _MAX_DAYS = 400, 3, 20, 12, 32
_DIGIT, _WORD = re.compile(r"\d"), re.compile(r"\w+|[^\w\s]")

Texts = dict[str, list[str]]
"""The lines of each file."""


def figures_of(surveys: Iterable[Survey], room: int) -> list[str]:
    """A line for each table. They cover all its rows, so they show what is missing."""
    lines = []
    for survey in surveys:
        lines.append(f"{survey.name} has {counted(len(survey.files), 'file')}: {some_of(list(survey.files), 20)}")
        for pool in survey.pools:
            repeated = pool.repeated()
            for name, table in pool.tables.items():
                repeats = round(repeated.get(name, 0) * len(table.rows))
                rows = (
                    f"{counted(len(table.rows) + table.unread, 'row')}, of which {repeats:,} repeat another, IDs aside"
                )
                columns = columns_of(table.header, table.rows)[:_MAX_COLUMNS]
                about = (text for column in columns for text in _about(column, survey.periods.values()))
                lines.append("; ".join([f"{survey.real_names[name]}: {rows}", *about]))
            lines += _sums(pool)
    kept = _first_that_fit(lines, room)
    return lines if kept == len(lines) else [*lines[:kept], f"[{len(lines) - kept:,} more such lines are left out]"]


def _sums(pool: Pool) -> Iterator[str]:
    """To hold a "best seller" against."""
    amounts = [column for column in pool.columns.values() if column.kind == "amount"][-2:]
    for by, column in product([each for each in pool.columns.values() if each.kind == "category"][:3], amounts):
        sums = {key: sum(filter(None, numbers)) for key, numbers in pool.grouped(column.numbers, by.name).items()}
        listed = [f"{key} {total:.10g}" for key, total in sorted(sums.items(), key=lambda pair: -pair[1])]
        yield f"In all, {column.name} by {by.name}: {some_of(listed, _MAX_VALUES)}"


def _about(column: Column, periods: Iterable[Span]) -> Iterator[str]:
    if column.kind == "date" and (days := Counter(filter(None, column.days))):
        first, last = min(days), max(days)
        start, end = next(((start, end) for start, end in periods if start <= first and last <= end), (first, last))
        yield f"{column.name} {first} to {last}"
        if (end - start).days < _MAX_DAYS:
            each_day = (start + timedelta(number) for number in range((end - start).days + 1))
            yield f"rows by day ({', '.join(f'{day:%a} {day.day}: {days[day]}' for day in each_day)})"
    elif column.kind == "amount" and (numbers := [number for number in column.numbers if number is not None]):
        others = len(column.cells) - len(numbers)
        without = f" without {counted(others, 'cell')} with no number" if others else ""
        yield f"{column.name} {min(numbers):.10g} to {max(numbers):.10g}, sum {sum(numbers):.10g}{without}"
    elif column.kind == "category":
        counts = [f"{value} {count}" for value, count in reversed(Counter(column.filled).most_common())]
        yield f"{column.name} ({some_of(counts, _MAX_VALUES)})"


async def texts_of(files: Mapping[str, Path]) -> Texts:
    """As `view` gives them, with comments, hidden rows and other sheets."""
    texts, left = Texts(), MAX_LINES
    for number, (name, path) in enumerate(files.items()):
        lines = await _lines_of(path) if number < MAX_FILES and left > 0 else ["[not read: there is too much data]"]
        texts[name] = lines if len(lines) <= max(left, 1) else [*lines[:left], "[the rest is not read]"]
        left -= len(lines)
    return texts


async def _lines_of(path: Path) -> list[str]:
    try:
        if (await in_thread(path.stat)).st_size > MAX_FILE_BYTES:
            return ["[not read: it is too large]"]
        data = await in_thread(path.read_bytes)
        text = await read_document(data, path.name) if is_document(data, path.name) else decode(data).text
    except (OSError, ToolError, NotTextError):
        return ["[it has no text that can be read]"]
    return [cut(line.strip(), _LINE_CHARACTERS) for line in text.splitlines() if line.strip()]


def excerpt(texts: Texts, room: int, known: Texts | None = None) -> list[str]:
    """All lines, if they fit. Otherwise those with the words that are rarest, here and in the `known` texts."""
    words = {name: [*map(_words, lines)] for name, lines in texts.items()}
    counts = Counter(word for lines in words.values() for line in lines for word in line)
    counts.update(word for lines in (known or {}).values() for line in lines for word in _words(line))
    ranked = sorted(
        (0 if at < _HEAD_LINES and number == 0 else min(counts[word] for word in line), at, name)
        for number, (name, lines) in enumerate(words.items())
        for at, line in enumerate(lines)
    )
    chosen: dict[str, list[int]] = {}
    for _, at, name in ranked:
        room -= len(texts[name][at]) + 8 + (0 if name in chosen else len(name) + 60)
        if room < 0:
            break
        chosen.setdefault(name, []).append(at)
    shown = []
    for name in filter(chosen.__contains__, texts):
        own, total = sorted(chosen[name]), len(texts[name])
        part = f" (a sample: {len(own):,} of its {total:,} lines)" if len(own) < total else ""
        shown += [f"== {name}{part}", *(texts[name][at] for at in own)]
    if unshown := sum(bool(lines) and name not in chosen for name, lines in texts.items()):
        shown.append(f"[{counted(unshown, 'more file')} left out]")
    return shown


def beginnings(texts: Texts, room: int) -> list[str]:
    """Of the first two files, to show what such data is like."""
    shown = []
    for name, lines in islice(texts.items(), 2):
        shown += [f"== {name} begins", *lines[: _first_that_fit(lines, room // 2)]]
    return shown


def _words(line: str) -> set[str]:
    """Figures and dates of one shape count as one word."""
    return set(_WORD.findall(_DIGIT.sub("9", line))) or {""}


def _first_that_fit(lines: list[str], room: int) -> int:
    for count, line in enumerate(lines):
        if (room := room - len(line)) < 0:
            return count
    return len(lines)
