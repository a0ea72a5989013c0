"""Changes to the data whose effect on a sound workflow is known. Each gives None where it does not apply."""

import random
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import date, timedelta

from ..datasets import Column, Table, with_mail_dates_moved
from ..workflow import Period, Workflow, months_later, periods_in, read_period
from ._data import Data, Item, columns
from ._outputs import WORD
from ._replay import Sample

NEW_NAME = "Zelby"
_SCALE = 1.7
_A_LONE_FIGURE = re.compile(r"(?<![\w:./-])\d+(?:\.\d+)?(?![\d:/-]|\.\d)")
_AN_ISO_DAY = re.compile(r"(?<!\d)20\d\d-[01]\d-[0-3]\d(?!\d)")


def replacer(words: Mapping[str, str]) -> Callable[[str], str]:
    """Replaces whole words in any letter case, and keeps the case."""
    folded = {old.casefold(): new for old, new in words.items()}
    spellings = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"(?<![A-Za-z0-9])({spellings})(?![A-Za-z])", re.IGNORECASE)

    def new_word(found: re.Match[str]) -> str:
        old, new = found[0], folded.get(found[0].casefold(), found[0])
        if len(old) > 1 and old.isupper():
            return new.upper()
        return "".join(b.upper() if a.isupper() else b.lower() for a, b in zip(old.ljust(len(new)), new, strict=False))

    return lambda text: pattern.sub(new_word, text)


def renamed(data: Data, words: Collection[str], taken: str) -> Sample | None:
    """Each word gets another last letter, so that the order and the lengths stay. `taken` has words to avoid."""
    known = set(WORD.findall(taken.casefold())) | {word.casefold() for word in words}
    fresh: dict[str, str] = {}
    for word in words:
        last = word[-1].lower()
        endings = [chr(ord(last) + step) for step in (1, 2, 3, -1)] if len(word) > 3 or not last.isascii() else []
        options = [*(word[:-1] + ending for ending in endings if ending.isalpha()), f"{word}q", f"{word}qq"]
        fresh[word] = next((each for each in options if each.casefold() not in known), options[-1])
        known.add(fresh[word].casefold())
    if not fresh:
        return None
    rename, items = replacer(fresh), data.copies()
    in_text = replacer({old: new for old, new in fresh.items() if len(old) > 2 or not old.isascii()})
    for item in items:
        if item.name not in data.places and not item.is_a_stand_in:
            item.name = str(item.path.with_stem(rename(item.path.stem)))
        item.text = item.text and in_text(item.text)
        for table in item.tables:
            table.sheet = rename(table.sheet) if table.sheet in data.names else table.sheet
            for column in (column for column in columns(table) if column.kind in ("category", "text")):
                _change(table, column, lambda cell: rename(cell) if isinstance(cell, str) and cell else cell)
    try:
        return replace(data.sample_of(items), restore=replacer({new: old for old, new in fresh.items()}))
    except UnicodeError:  # a file's encoding lacks a new letter
        return None


def grown(data: Data, kept: Callable[[str], bool]) -> list[Item] | None:
    """More rows, a new category with the largest figures, and a new file. Categories that are `kept` get no new one."""
    items = data.copies()
    folders = data.folders(items)
    for folder in folders:
        first = folder[0]
        items.append(new := first.copy())
        stems = [item.path.stem for item in folder]
        stem = str(max(map(int, stems)) + 1).zfill(len(stems[0])) if all(map(str.isdecimal, stems)) else None
        word = next((w for w in WORD.findall(first.path.stem) if not all(w in other for other in stems)), None)
        if any(periods_in(first.path.stem, date.today(), any_case=True)) and not (
            word and first.path.stem in data.names
        ):
            word = None
        stem = stem or (first.path.stem.replace(word, NEW_NAME) if word else _next_number(max(stems)))
        new.name = str(first.path.with_stem(stem))
        for table in new.tables:
            table.rows = [
                [NEW_NAME if str(cell).casefold() == str(word).casefold() else cell for cell in row]
                for row in table.rows
            ]
            _scale(table, _SCALE)
    in_folders = {id(item) for folder in folders for item in folder}
    for item in items[: len(data.items)]:
        for table in item.tables:
            _add_rows(table, kept if id(item) not in in_folders else lambda name: True)
        if item.text and id(item) not in in_folders and not item.name.endswith((".eml", ".json", ".html", ".xml")):
            item.text = item.text.rstrip("\n") + "\n" + "".join(item.text.splitlines(keepends=True)[-3:])
    return items if items != data.items else None


def _next_number(text: str) -> str:
    """The same with its last number raised by one."""
    raised, count = re.subn(r"\d+(?=\D*$)", lambda found: str(int(found[0]) + 1).zfill(len(found[0])), text)
    return raised if count else f"{text}2"


def _add_rows(table: Table, kept: Callable[[str], bool]) -> None:
    own = columns(table)
    if not table.rows or is_a_series(table):
        return
    groups = (c for c in own if c.kind == "category" or (c.kind == "text" and c.index == 0))
    group = next((c for c in groups if not any(kept(str(cell)) for cell in set(map(str, c.filled)))), None)
    new = Table(table.header, [list(row) for row in table.rows[-3:]])
    for column in own:
        largest = max(filter(None, column.numbers), default=0)
        for step, row in enumerate(new.rows, 1):
            cell = row[column.index]
            if column.kind == "identifier" and len(set(column.numbers)) == len(table.rows):
                row[column.index] = column.with_number(cell, largest + step)
            elif column is group and column.kind == "category":
                row[column.index] = NEW_NAME
            elif (
                column.kind == "text" and isinstance(cell, str) and len(set(map(str, column.cells))) == len(table.rows)
            ):
                row[column.index] = _numbered_anew(cell, len(table.rows))
    table.rows += new.rows


def _numbered_anew(cell: str, rows: int) -> str:
    if re.search(r"\d$", cell):
        return re.sub(r"\d+$", lambda found: str(int(found[0]) + rows).zfill(len(found[0])), cell)
    return f"{NEW_NAME} {cell}" if len(cell) < 40 else cell


def shrunk(data: Data, kept: Callable[[str], bool]) -> Sample | None:
    """Without one file of each folder, or else without the last rows and one category."""
    items = data.copies()
    gone = [folder[-1] for folder in data.folders(items) if len(folder) > 2 and not kept(folder[-1].path.stem)]
    for table in (table for item in items if not gone for table in item.tables if len(table.rows) > 3):
        group = next((c for c in columns(table) if c.kind == "category" and len(set(c.filled)) > 2), None)
        name = next((cell for cell in reversed(group.filled) if not kept(str(cell))), None) if group else None
        table.rows = [row for row in table.rows[:-1] if not group or not name or row[group.index] != name]
    items = [item for item in items if not any(item is each for each in gone)]
    return data.sample_of(items) if items != data.items else None


def shuffled(data: Data, base: list[Item], named: str) -> Sample | None:
    """Rows in another order, and a folder's contents under each other's names.

    A series keeps its order, and a sorted table its two ends. `named` is text that may mention the files.
    """
    items, draw, old_names = [item.copy() for item in base], random.Random(0), dict[str, str]()
    for table in (table for item in items for table in item.tables if not is_a_series(table)):
        ends = int(any(_is_sorted(column) for column in columns(table)) and len(table.rows) > 5)
        middle = table.rows[ends : len(table.rows) - ends]
        draw.shuffle(middle)
        table.rows[ends : len(table.rows) - ends] = middle
    for folder in data.folders(items):
        stems = [item.path.stem for item in folder]
        has_own_name = any(
            item.path.stem.casefold() in f"{item.text}{item.tables}".casefold()
            for item in folder
            if not item.path.stem.isdecimal()
        )
        is_dated = any(any(periods_in(stem, date.today(), any_case=True)) for stem in stems)
        by_number = all(map(str.isdecimal, stems)) and not any(item.path.name in named for item in folder)
        if has_own_name or is_dated or by_number:
            continue
        for item, stem in zip(folder, [*stems[1:], stems[0]], strict=True):
            new = item.path.with_stem(stem)
            old_names |= {new.name: item.path.name} | ({} if stem.isdecimal() else {stem: item.path.stem})
            item.name = str(new)
    swap = replacer({old: new for new, old in old_names.items()})
    return replace(data.sample_of(items), restore=replacer(old_names), swap=swap) if items != base else None


def is_a_series(table: Table) -> bool:
    """One row for each day, month or year, where a row's place has a meaning."""
    own = columns(table)
    if any(column.kind == "text" and any(len(str(cell).split()) > 3 for cell in column.filled[:20]) for column in own):
        return False

    def tells_the_time(column: Column) -> bool:
        is_named = re.search(r"(?i)month|week|year|day|quarter|period|[月年周]", column.name)
        are_periods = all(read_period(str(cell), date.today()) for cell in column.filled[:20])
        return column.kind == "date" or (
            column.kind != "category" and bool(column.filled) and bool(is_named or are_periods)
        )

    return any(len(set(map(str, column.cells))) == len(table.rows) and tells_the_time(column) for column in own[:3])


def _is_sorted(column: Column) -> bool:
    days = [day for day in column.days if day] if column.kind == "date" else []
    return len(set(days)) > 1 and days in (sorted(days), sorted(days, reverse=True))


def mirrored(data: Data) -> Sample | None:
    """The largest figures become the smallest, and all grow."""
    items, ends = data.copies(), dict[str, list[float]]()
    for column in (column for column in data.columns if column.kind == "amount"):
        ends.setdefault(column.name, []).extend(abs(number) for number in column.numbers if number)
    for item in items:
        for table in item.tables:
            _scale(table, _SCALE, {name: min(sizes) + max(sizes) for name, sizes in ends.items() if sizes})
        if item.text and not item.name.endswith((".eml", ".html", ".htm", ".xml")):
            item.text = _A_LONE_FIGURE.sub(lambda found: _scaled_text(found[0]), item.text)
    return data.sample_of(items) if items != data.items else None


def _scaled_text(figure: str) -> str:
    return f"{float(figure) * _SCALE + 1:.{len(figure.partition('.')[2])}f}"


def _scale(table: Table, factor: float, mirrors: Mapping[str, float] | None = None) -> None:
    for column in (column for column in columns(table) if column.kind == "amount"):
        # Shares and marks out of five have a top that guards may know of.
        top = max(map(abs, filter(None, column.numbers)), default=0)
        for row, number in zip(table.rows, column.numbers, strict=True):
            if number:
                size = mirrors[column.name] - abs(number) if mirrors and column.name in mirrors else abs(number)
                size *= factor if top > 10 else 1
                row[column.index] = column.with_number(row[column.index], size if number > 0 else -size)


def earlier(data: Data, workflow: Workflow, today: date) -> Sample | None:
    """The same data, over a year earlier: its dates, the periods in its files' names, and the inputs."""
    values, times = dict(data.sample.values), {name: each for name, each in workflow.inputs.items() if each.is_a_time}
    periods = {name: read_period(values[name], today, each.written) for name, each in times.items()}
    units = {period.unit for period in periods.values() if period}

    def moved(day: date) -> date:
        if "week" in units:
            return day - timedelta(weeks=57)
        return months_later(day, -12 if "year" in units else -15 if "quarter" in units else -13)

    def in_name(text: str) -> str:
        for mention in list(periods_in(text, today, any_case=True)):
            new = Period.around(moved(mention.period.start), mention.period.unit).written(mention.spelling)
            text = text.replace(mention.text, new.lower() if mention.text.islower() else new)
        return text

    for name, period in periods.items():
        assert period
        values |= times[name].values(name, Period.around(moved(period.start), period.unit).written(), today)
    values |= {name: in_name(values[name]) for name, each in workflow.inputs.items() if each.is_a_path}
    items = data.copies()
    for item in items:
        if item.is_a_stand_in or any(
            item.name.startswith(data.sample.values[name]) or each.type == "glob"
            for name, each in workflow.inputs.items()
            if each.is_a_path
        ):
            item.name = in_name(item.name)
        item.text = item.text and _AN_ISO_DAY.sub(lambda found: _moved_text(found[0], moved), item.text)
        item.text = item.text and with_mail_dates_moved(item.text, moved)
        for table in item.tables:
            for column in columns(table):
                _move_dates(table, column, moved, in_name)
    return replace(data.sample_of(items), values=values) if items != data.items or times else None


def _move_dates(table: Table, column: Column, moved: Callable[[date], date], in_name: Callable[[str], str]) -> None:
    if column.kind == "date":
        _change(table, column, lambda cell: column.with_day(cell, moved(day)) if (day := column.day(cell)) else cell)
    elif column.kind != "amount" and all(isinstance(c, str) and read_period(c, date.today()) for c in column.filled):
        _change(table, column, lambda cell: cell and in_name(str(cell)))


def _moved_text(day: str, moved: Callable[[date], date]) -> str:
    try:
        return str(moved(date.fromisoformat(day)))
    except ValueError:
        return day


def _change(table: Table, column: Column, change: Callable[[object], object]) -> None:
    for row in table.rows:
        row[column.index] = change(row[column.index])
