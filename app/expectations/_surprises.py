"""What is so unlike the accepted runs that a person should look.

Growth, and a new file, column or category, are ordinary. Where figures scatter or rows are few, more is allowed.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from statistics import geometric_mean

from .._text import counted, cut, some_of
from ..datasets import Column, is_blank
from ..workflow import Expected, ExpectedColumn, ExpectedTable
from ._pool import Pool, strays_of
from ._profile import expected_for, rounded, shapes_in
from ._survey import Survey, kind_of

MAX_SURPRISES = 12
_FEWER, _MORE = 3, 6
"""Files and rows may shrink or grow by up to these factors."""
_SIZE_FACTOR, _MAX_SIZE_FACTOR, _NEWCOMER_FACTOR = 4, 40, 2.5
_SHARE_MARGIN, _MAX_NEW_VALUES = 0.25, 200
_ODDITIES = {
    "empty file": "{files}: the file is empty.",
    "same file twice": "{files}: these have the very same content.",
    "same figures twice": "{files}: these have the very same figures.",
    "sheets alike": "{files}: several sheets have the same columns, so some may go unread.",
    "extra column": "{files}: the other files lack this column, which may say how a row counts.",
    "gap in the dates": "{files}: these days have no rows, so some may be missing.",
    "lacking category": "{files}: no row has this, unlike in every other file, so rows may have been filtered out.",
    "odd numbering": "{files}: this is not numbered as the other rows are.",
    "no table": "{files}: no table can be read in it.",
    "unreadable file": "{files}: it cannot be read.",
}


def surprises(expected: Expected, survey: Survey) -> list[str]:
    found = list(dict.fromkeys(_of_files(expected, survey)))
    more = [f"And {counted(len(found) - MAX_SURPRISES, 'more surprise')} in {survey.name}."]
    return found[:MAX_SURPRISES] + more if len(found) > MAX_SURPRISES else found


def _of_files(expected: Expected, survey: Survey) -> Iterator[str]:
    if _is_far(len(survey.files), expected.files):
        yield f"{survey.name} has {counted(len(survey.files), 'file')}. {_before(expected.files)}"
    if strangers := [name for name in survey.files if kind_of(name) not in expected.kinds]:
        yield f"{some_of(strangers)}: earlier runs had only {' and '.join(expected.kinds)} files, so it may go unread."
    for oddity in sorted(survey.oddities.keys() - set(expected.allowed)):
        yield _ODDITIES[oddity].format(files=some_of(list(dict.fromkeys(survey.oddities[oddity]))))
    if missing := _missing(expected.names, survey.labels):
        yield f"{survey.name} lacks {some_of(missing)}, which every earlier run had."
    matches = [(pool, expected_for(pool, expected.tables)) for pool in survey.pools]
    known_files = {survey.real_names[name] for pool, table in matches if table for name in pool.tables}
    for pool, table in matches:
        if table:
            yield from _TableCheck(table, pool, survey).surprises()
        elif files := sorted({survey.real_names[name] for name in pool.tables} - known_files):
            yield f"{some_of(files)} has the columns {some_of(pool.header)}, unlike any table of earlier runs."
    for table in expected.tables:
        if known_files and not table.optional and all(table is not match for _, match in matches):
            yield f"{survey.name} has no table with the columns {some_of(list(table.columns))}."


class _TableCheck:
    def __init__(self, expected: ExpectedTable, pool: Pool, survey: Survey) -> None:
        self._expected, self._pool, self._survey = expected, pool, survey

    def surprises(self) -> Iterator[str]:
        expected, pool = self._expected, self._pool
        if lost := [name for name, each in expected.columns.items() if name not in pool.header and not each.optional]:
            yield f"{self._where()} lacks the column {some_of(lost)}. Its columns are {some_of(pool.header, 12)}."
        repeated = pool.repeated()
        for name, table in pool.tables.items():
            where, count = self._where(name), len(table.rows) + table.unread
            usual = expected.rows_by_file.get(name)
            is_new = bool(expected.rows_by_file) and not usual and count > 0
            if _is_far(count, usual or expected.rows, _NEWCOMER_FACTOR**2 if is_new else 1):
                yield f"{where} has {counted(count, 'row')}. {_before(usual or expected.rows)}"
            if (share := repeated.get(name, 0)) > self._repeats_allowed(count):
                examples = some_of([cut(", ".join(map(str, row)), 80) for row in pool.repeats(name)], 2)
                found = f"In {where}, {share:.0%} of the rows repeat another"
                yield f"{found}. Earlier runs had {expected.repeated:.0%}. The repeats, IDs aside: {examples}."
            if (has_a_total := pool.has_a_total(name)) not in expected.total_row and table.rows:
                news = "has a total row, which earlier runs lacked" if has_a_total else "lacks its usual total row"
                yield f"{where} {news}."
        for name, column in pool.columns.items():
            if name in expected.columns and column.cells:
                yield from self._of_column(expected.columns[name], column)

    def _repeats_allowed(self, rows: int) -> float:
        """Rows that repeat by chance get likelier as a table grows."""
        known = self._expected
        if not known.repeated:
            return max(0.05, 1.5 / max(rows, 1))
        return known.repeated * max(rows / max(known.rows[1], 1), 1) + _SHARE_MARGIN

    def _of_column(self, expected: ExpectedColumn, column: Column) -> Iterator[str]:
        name = column.name
        for shape, cell in shapes_in(column).items():
            if shape not in expected.holds and expected.holds not in ([], ["text"]):
                where = self._where(self._pool.sources[column.cells.index(cell)])
                yield f'In {where}, {name} holds "{cut(str(cell), 40)}". Earlier runs had: {", ".join(expected.holds)}.'
        for sign, source in self._pool.currencies(column):
            if f"number in {sign}" not in expected.holds:
                usual = ", ".join(expected.holds)
                yield f"In {self._where(source)}, {name} is shown in {sign}. Earlier runs had: {usual}."
        is_needed = bool(expected.typical or expected.values or column.kind == "date")
        yield from self._of_shares(column, "blank", [*map(is_blank, column.cells)], expected.blank, ["file"], is_needed)
        if expected.typical:
            zeros, negatives = [n == 0 for n in column.numbers], [(n or 0) < 0 for n in column.numbers]
            yield from self._of_shares(column, "zero", zeros, expected.zero, self._groupings(expected.by))
            yield from self._of_shares(column, "negative", negatives, expected.negative, self._groupings(expected.by))
            yield from self._of_sizes(expected, column)
        if expected.values:
            yield from self._of_categories(expected, column)
        if column.kind == "date":
            yield from self._of_dates(expected, column)

    def _groupings(self, known: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(["file", *(by for by in known if by in self._pool.columns)]))

    def _of_dates(self, expected: ExpectedColumn, column: Column) -> Iterator[str]:
        periods = self._survey.periods
        tests = [("file", periods[name], f"outside the input {name}") for name in expected.within if name in periods]
        groupings = [by for by in self._groupings(expected.same_days_by) if by in expected.same_days_by]
        for by, span, how in [*tests, *((by, None, "unlike the rest") for by in groupings)]:
            for key, (first, last) in self._pool.outside(column, by, span).items():
                yield f"In {self._group(by, key)}, {column.name} runs from {first} to {last}, {how}."
        for _, span, how in tests:
            if not self._pool.outside(column, "file", span):
                yield from self._of_shares(column, how, strays_of(column, span), expected.outside, ["file"], True)

    def _of_shares(
        self, column: Column, what: str, marks: list[bool], usual: float, groupings: list[str], is_strict: bool = False
    ) -> Iterator[str]:
        """If `is_strict`, one row is enough where there was none before."""
        for by in groupings if any(marks) else ():
            for key, own in self._pool.grouped(marks, by).items():
                margin = 0 if is_strict and not usual else _SHARE_MARGIN + 0.9 / math.sqrt(len(own))
                if sum(own) / len(own) > usual + margin:
                    found = f"{column.name} is {what} in {sum(own):,} of {counted(len(own), 'row')}"
                    yield f"In {self._group(by, key)}, {found}. Earlier runs had at most {usual:.0%}."
                    return

    def _of_sizes(self, expected: ExpectedColumn, column: Column) -> Iterator[str]:
        assert expected.typical
        pool, spread, found = self._pool, self._pool.spread(column), []
        for by in self._groupings(expected.by):
            known = expected.by.get(by, {})
            overall = [*expected.typical, *(size for span in known.values() for size in span)]
            for key, sizes in pool.sizes(column, by).items():
                low, high = known.get(key) or (min(overall), max(overall))
                by_chance = math.exp(6 * spread / math.sqrt(min(len(sizes), 4 * self._expected.rows[1] or 1)))
                factor = max(_SIZE_FACTOR, by_chance) * (_NEWCOMER_FACTOR if known and key not in known else 1)
                size, factor = geometric_mean(sizes), min(factor, _MAX_SIZE_FACTOR)
                if not low / factor <= size <= high * factor:
                    where = self._group(by, key)
                    found.append(
                        f"In {where}, {column.name} is typically {rounded(size):,.10g}. {_before([low, high])}"
                    )
            if found:
                break
        yield from found
        size, source = max(zip((abs(number or 0) for number in column.numbers), pool.sources, strict=True))
        if not found and expected.largest and size > expected.largest * max(8, math.exp(2.2 * spread)):
            largest = f"The largest in earlier runs was {expected.largest:,.6g}."
            yield f"In {self._where(source)}, {column.name} has a figure of {size:,.10g}. {largest}"

    def _of_categories(self, expected: ExpectedColumn, column: Column) -> Iterator[str]:
        present = dict.fromkeys(map(str, column.filled))
        fresh = [value for value in present if value not in expected.values][:_MAX_NEW_VALUES]
        respelled = {new: old for new in fresh for old in expected.values if _is_respelled(new, old)}
        for new, old in respelled.items():
            yield f'In {self._where()}, {column.name} has "{new}", where earlier runs had "{old}".'
        is_enough = len(column.filled) >= 4 * len(expected.values)
        others = (pool.columns[column.name] for pool in self._survey.pools if column.name in pool.header)
        anywhere = {*(str(cell) for other in others for cell in other.filled), *respelled.values()}
        if is_enough and (missing := _missing(expected.values, anywhere)):
            yield f"In {self._where()}, no row has the {column.name} {some_of(missing)}, which every earlier run had."

    def _group(self, by: str, key: str) -> str:
        return self._where(key) if by == "file" else f"{self._where()}, for {by} {key}"

    def _where(self, source: str | None = None) -> str:
        if source is None and len(self._pool.tables) > 1:
            return self._survey.name
        return self._survey.real_names[next(iter(self._pool.tables)) if source is None else source]


def _missing(usual: list[str], present: set[str]) -> list[str]:
    """Where most are gone, they were not meant to stay."""
    missing = [name for name in usual if name not in present]
    return missing if len(missing) * 2 <= len(usual) else []


def _is_far(count: int, usual: list[int], leeway: float = 1) -> bool:
    low, high = usual
    is_too_few = (count + 2) * _FEWER * leeway < low or (count == 0 < low)
    return is_too_few or count > (high + 2) * _MORE * leeway


def _before(usual: Sequence[float]) -> str:
    return f"Earlier runs had {' to '.join(dict.fromkeys(f'{each:,.10g}' for each in usual))}."


def _is_respelled(new: str, old: str) -> bool:
    """In case or punctuation, or by a letter of one word, as Desks is. Store B is not Store A."""
    if _folded(new) == _folded(old):
        return True
    words = [(a, b) for a, b in zip_longest(new.casefold().split(), old.casefold().split(), fillvalue="") if a != b]
    return len(words) == 1 and "".join(words[0]).isalpha() and SequenceMatcher(None, *words[0]).ratio() > 0.87


def _folded(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text)).casefold()
