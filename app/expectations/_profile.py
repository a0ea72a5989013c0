"""Widens what is expected, so that it covers one more run."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import geometric_mean
from typing import TypeVar

from ..datasets import Column
from ..workflow import Expected, ExpectedColumn, ExpectedTable
from ._pool import Pool, strays_of
from ._survey import Survey, kind_of

N = TypeVar("N", bound=float)

_MAX_NAMED_FILES, _MAX_GROUPINGS, _MAX_COLUMNS = 50, 3, 40
_USUAL_ROWS = 5
"""A category with fewer rows may well be absent next time."""


def widened(old: Expected | None, survey: Survey) -> Expected:
    names = [name for pool in survey.pools for name in pool.tables if name]
    names = list(dict.fromkeys(names)) if len(names) <= _MAX_NAMED_FILES else []
    known = old.tables if old else []
    matches = [expected_for(pool, known) for pool in survey.pools]
    tables = [_table(match, pool, survey) for match, pool in zip(matches, survey.pools, strict=True)]
    for table, match in zip(tables, matches, strict=True):
        table.optional = match.optional if match else bool(old)
    tables += [table.model_copy(update={"optional": True}) for table in known if table not in matches]
    return Expected(
        files=_span(old.files if old else (), [len(survey.files)]),
        kinds=sorted({*(old.kinds if old else ()), *map(kind_of, survey.files)}),
        names=[name for name in old.names if name in names] if old else names,
        allowed=sorted({*(old.allowed if old else ()), *survey.oddities}),
        tables=tables,
    )


def expected_for(pool: Pool, tables: list[ExpectedTable]) -> ExpectedTable | None:
    """The one with most of the same columns."""

    def likeness(table: ExpectedTable) -> float:
        both = {*table.columns, *pool.header[:_MAX_COLUMNS]}
        return len(table.columns.keys() & set(pool.header)) / len(both) if both else 1

    best = max(tables, key=likeness, default=None)
    return best if best and likeness(best) >= 0.3 else None


def _table(old: ExpectedTable | None, pool: Pool, survey: Survey) -> ExpectedTable:
    counts = {name: len(table.rows) + table.unread for name, table in pool.tables.items()}
    by_file = dict(old.rows_by_file) if old else {}
    if 1 < len(counts) <= _MAX_NAMED_FILES:
        by_file = {name: _span(by_file.get(name, ()), [count]) for name, count in counts.items()}
    columns = {
        name: _column(old.columns.get(name) if old else None, column, pool, survey)
        for name, column in list(pool.columns.items())[:_MAX_COLUMNS]
        if not old or name in old.columns or old.columns.keys() - pool.columns.keys()  # an added one need not stay
    }
    if old and (lost := {name: column for name, column in old.columns.items() if name not in columns}):
        columns |= {name: column.model_copy() for name, column in lost.items()}
        for name in lost.keys() | (columns.keys() - old.columns.keys()):
            columns[name].optional = True
    return ExpectedTable(
        rows=_span(old.rows if old else (), counts.values()),
        rows_by_file=by_file,
        repeated=_share(max([old.repeated if old else 0, *pool.repeated().values()])),
        total_row=sorted({*(old.total_row if old else ()), *map(pool.has_a_total, pool.tables)}),
        columns=columns,
    )


def _column(old: ExpectedColumn | None, column: Column, pool: Pool, survey: Survey) -> ExpectedColumn:
    new = old.model_copy(deep=True) if old else ExpectedColumn(holds=[])
    new.holds = sorted({*new.holds, *shapes_in(column), *(f"number in {s}" for s, _ in pool.currencies(column))})
    if not column.cells:
        return new
    new.blank = max(new.blank, _share(1 - len(column.filled) / len(column.cells)))
    if column.kind == "amount":
        _widen_amounts(new, column, pool)
    counts = Counter(map(str, column.filled))
    if old:
        new.values = [value for value in old.values if value in counts]
    elif column.kind == "category":
        new.values = [value for value, count in counts.items() if count >= _USUAL_ROWS]
    if column.kind == "date":
        periods = [name for name, span in survey.periods.items() if not pool.outside(column, "file", span)]
        groupings = [by for by in _groupings(pool) if not pool.outside(column, by)]
        new.within = [name for name in periods if not old or name in old.within]
        strays = (strays_of(column, survey.periods[name]) for name in new.within)
        new.outside = max([new.outside, *(_share(sum(marks) / len(marks)) for marks in strays)])
        new.same_days_by = [by for by in groupings if not old or by in old.same_days_by]
    return new


def _widen_amounts(new: ExpectedColumn, column: Column, pool: Pool) -> None:
    numbers = [number for number in column.numbers if number is not None]
    new.zero = max(new.zero, _share(numbers.count(0) / len(numbers)))
    new.negative = max(new.negative, _share(sum(number < 0 for number in numbers) / len(numbers)))
    if not (by_file := pool.sizes(column, "file")):
        return
    new.typical = _span(new.typical or (), [rounded(geometric_mean(sizes)) for sizes in by_file.values()])
    new.largest = max(new.largest or 0, rounded(max(map(abs, numbers))))
    for by in _groupings(pool):
        known = new.by.setdefault(by, {})
        for key, sizes in pool.sizes(column, by).items():
            known[key] = _span(known.get(key, ()), [rounded(geometric_mean(sizes))])


def _groupings(pool: Pool) -> list[str]:
    """ "file", and the columns of categories that say more than a row's file does."""
    categories = [
        name
        for name, column in pool.columns.items()
        if column.kind == "category" and len(set(zip(pool.sources, column.cells, strict=True))) > len(pool.tables)
    ]
    return (["file"] if 1 < len(pool.tables) <= _MAX_NAMED_FILES else []) + categories[:_MAX_GROUPINGS]


def shapes_in(column: Column) -> dict[str, object]:
    """Each with an example."""
    if column.kind in ("category", "text"):
        return {column.shape_of(cell): cell for cell in column.filled[:100]}
    if column.kind == "date":
        odd = [cell for cell in column.filled if len(str(cell)) != len(str(column.filled[0]))]
    else:
        odd = [cell for cell, number in zip(column.cells, column.numbers, strict=True) if number is None and cell]
    sample = column.filled[:: max(len(column.filled) // 2_000, 1)]
    return {column.shape_of(cell): cell for cell in [*sample, *odd[:2_000]] if str(cell).strip()}


def _span(old: Sequence[N], new: Iterable[N]) -> list[N]:
    values = [*old, *new]
    return [min(values), max(values)]


def rounded(size: float) -> float:
    return float(f"{size:.3g}")


def _share(share: float) -> float:
    return math.ceil(round(share * 100, 6)) / 100
