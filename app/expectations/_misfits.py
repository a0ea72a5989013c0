"""Finds the tables and rows that do not fit with the others of the same run."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from datetime import date, timedelta
from itertools import pairwise, product

from .._text import cut
from ._pool import Pool, Span, is_a_key

_MIN_ROWS_TO_MATCH, _QUIET_DAYS, _BY_CHANCE, _MOST = 5, 5, 0.002, 0.8
_DAY = timedelta(days=1)


def misfits(pools: list[Pool], periods: Iterable[Span], known: Container[str]) -> Iterator[tuple[str, str, str]]:
    """Each oddity, with its table and a detail. A table that is not `known` may be of a new and small branch."""
    for pool in pools:
        yield from (("same figures twice", name, "") for name in _copies(pool))
        yield from (("gap in the dates", name, detail) for name, detail in _gaps(pool, periods, known))
        yield from (("lacking category", name, detail) for name, detail in _lacking(pool) if name in known)
        yield from (("odd numbering", name, key) for name, key in _odd_keys(pool))
        yield from (("extra column", name, column) for column in _extra_columns(pool, pools) for name in pool.tables)


def _copies(pool: Pool) -> list[str]:
    """The tables that repeat another under other dates or numbers. Two branches may well have one budget."""
    amounts = [column.numbers for column in pool.columns.values() if column.kind == "amount"]
    categories = [column.cells for column in pool.columns.values() if column.kind == "category"]
    by_figures = defaultdict(list)
    for name, rows in pool.grouped(list(zip(*amounts, *categories, strict=True)), "file").items() if amounts else ():
        if len(set(rows)) >= _MIN_ROWS_TO_MATCH:
            by_figures[tuple(sorted(map(repr, rows)))].append(name)
    return [name for names in by_figures.values() if len(names) > 1 for name in names]


def _gaps(pool: Pool, periods: Iterable[Span], known: Container[str]) -> Iterator[tuple[str, str]]:
    """A table's longest stretch with no rows, within its period or the others' dates, if chance is no cause."""
    if not (column := next((each for each in pool.columns.values() if each.kind == "date"), None)):
        return
    days = {name: sorted({*filter(None, own)}) for name, own in pool.grouped(column.days, "file").items()}
    for (start, end), name in product(periods, days):  # a stray date is no reason to expect all the days between
        inside = [day for day in days[name] if start <= day <= end]
        days[name] = inside if len(inside) > _MOST * len(days[name]) else days[name]
    spans = {name: (own[0], own[-1]) for name, own in days.items() if own}
    around = [*spans.values(), *((start, min(end, date.today())) for start, end in periods)]
    for name, (first, last) in spans.items():
        alike = [(start, end) for start, end in around if (min(end, last) - max(start, first)) * 2 >= last - first]
        start, end = min(alike)[0] if name in known else first, max(end for _, end in alike)
        before, after = max(pairwise([start - _DAY, *days[name], end + _DAY]), key=lambda two: two[1] - two[0])
        quiet, whole = (after - before).days - 1, (end - start).days + 1
        if quiet > _QUIET_DAYS and _chance_of_a_gap(quiet, whole, len(days[name])) < _BY_CHANCE:
            yield name, f"{before + _DAY} to {after - _DAY}"


def _chance_of_a_gap(quiet: int, whole: int, busy: int) -> float:
    """That `busy` days, drawn at random from `whole`, leave `quiet` in a row empty."""
    return (busy + 1) * math.prod(max(whole - quiet - at, 0) / (whole - at) for at in range(busy))


def _lacking(pool: Pool) -> Iterator[tuple[str, str]]:
    """A category that is common in every other table, as after an export with a filter left on."""
    for column in (each for each in pool.columns.values() if each.kind == "category"):
        by_table = pool.grouped(column.cells, "file")
        for value, count in Counter(column.filled).items() if len(by_table) > 2 else ():
            without = [name for name, cells in by_table.items() if value not in cells]
            rows = len(by_table[without[0]]) if len(without) == 1 else 0
            if rows and (1 - count / (len(column.cells) - rows)) ** rows < _BY_CHANCE:
                yield without[0], f"{column.name} {value}"


def _odd_keys(pool: Pool) -> Iterator[tuple[str, str]]:
    """Such as "TEST-1" or "SO-1042 VOID" among order numbers."""
    for column in filter(is_a_key, pool.columns.values()):
        for name, cells in pool.grouped(column.cells, "file").items():
            shapes = {str(cell): re.sub(r"\d+", "9", str(cell)) for cell in cells if cell}
            for usual, count in Counter(shapes.values()).most_common(1):
                if _MOST * len(shapes) <= count < len(shapes):
                    yield name, cut(next(key for key, shape in shapes.items() if shape != usual), 40)


def _extra_columns(pool: Pool, pools: list[Pool]) -> Iterator[str]:
    """Those of categories that otherwise equal tables lack."""
    for other in (other for other in pools if other.header and set(other.header) < set(pool.header)):
        added = (column for name, column in pool.columns.items() if name not in other.header)
        yield from (column.name for column in added if column.kind == "category" and len(set(column.filled)) > 1)
