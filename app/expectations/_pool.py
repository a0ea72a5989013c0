"""The tables of one run that have the same columns, looked at as one."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from statistics import median, pstdev
from typing import TypeVar

from ..datasets import Cell, Column, Table, columns_of

T = TypeVar("T")
Span = tuple[date, date]

_MIN_ROWS_TO_SUM = 4


@dataclass
class Pool:
    header: list[str]
    tables: dict[str, Table] = field(default_factory=dict)
    """By their files' names, with the sheet's where a workbook has several alike."""

    @cached_property
    def rows(self) -> list[list[Cell]]:
        orders = [(table, [table.header.index(name) for name in self.header]) for table in self.tables.values()]
        return [[row[at] for at in order] for table, order in orders for row in table.rows]

    @cached_property
    def sources(self) -> list[str]:
        """For each row."""
        return [name for name, table in self.tables.items() for _ in table.rows]

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {column.name: column for column in columns_of(self.header, self.rows)}

    def grouped(self, values: Sequence[T], by: str) -> dict[str, list[T]]:
        """One value for each row, by the row's "file", or by what it has in the column `by`."""
        groups = defaultdict(list)
        for key, value in zip(self.sources if by == "file" else self.columns[by].cells, values, strict=True):
            groups[str(key)].append(value)
        return groups

    def sizes(self, column: Column, by: str) -> dict[str, list[float]]:
        """Those of its figures that are not zero."""
        groups = {key: [abs(n) for n in numbers if n] for key, numbers in self.grouped(column.numbers, by).items()}
        return {key: sizes for key, sizes in groups.items() if sizes}

    def spread(self, column: Column) -> float:
        """How far its figures scatter within a file, as a standard deviation of logarithms."""
        logs = [[*map(math.log, sizes[:2_000])] for sizes in self.sizes(column, "file").values() if len(sizes) > 2]
        return median(map(pstdev, logs)) if logs else 1

    @cached_property
    def _rows_without_ids(self) -> dict[str, list[str]]:
        kinds = [column.kind for column in self.columns.values()]
        is_telling = {"date", "amount"} <= set(kinds) and len(kinds) > 3
        ids = [is_telling and is_a_key(column) for column in self.columns.values()]
        rows = [repr([cell for cell, is_id in zip(row, ids, strict=True) if not is_id]) for row in self.rows]
        return self.grouped(rows, "file")

    def repeated(self) -> dict[str, float]:
        """For each table, the share of its rows that repeat another, also under a new number."""
        return {name: 1 - len(set(own)) / len(own) for name, own in self._rows_without_ids.items()}

    def repeats(self, name: str) -> list[list[Cell]]:
        first: dict[str, int] = {}
        places = [at for at, key in enumerate(self._rows_without_ids[name]) if first.setdefault(key, at) != at]
        return [self.tables[name].rows[at] for at in places]

    def has_a_total(self, name: str) -> bool:
        table = self.tables[name]
        if any(any(re.search(r"\d", str(cell)) for cell in row[1:]) for row in table.footer):
            return True
        amounts = [table.header.index(c.name) for c in self.columns.values() if c.kind == "amount"]
        reading = {at: self.columns[table.header[at]] for at in amounts}
        numbers = [[column.number(row[at]) or 0 for row in table.rows] for at, column in reading.items()]
        return len(table.rows) >= _MIN_ROWS_TO_SUM and any(map(_holds_a_sum, numbers))

    def outside(self, column: Column, by: str, span: Span | None = None) -> dict[str, Span]:
        """The groups that have most of their dates outside `span`, or else outside the time that the others cover."""
        groups = {key: [day for day in days if day] for key, days in self.grouped(column.days, by).items()}
        spans = {key: (min(days), max(days)) for key, days in groups.items() if days}
        found = {}
        for key, own in spans.items():
            others = [day for other, ends in spans.items() if other != key for day in ends]
            if span or (others and len(groups[key]) > 2):
                first, last = span or (min(others), max(others))
                if sum(first <= day <= last for day in groups[key]) * 3 < len(groups[key]):
                    found[key] = own
        return found

    def currencies(self, column: Column) -> Iterator[tuple[str, str]]:
        """Each that a workbook shows in this column, with the table's name."""
        return ((sign, name) for name, table in self.tables.items() for sign in table.currencies.get(column.name, ()))


def strays_of(column: Column, span: Span) -> list[bool]:
    return [bool(day and not span[0] <= day <= span[1]) for day in column.days]


def is_a_key(column: Column) -> bool:
    cells = [*map(str, column.filled)]
    is_numbered = all(re.search(r"\d", cell) for cell in cells)
    return column.kind not in ("date", "amount") and is_numbered and len(set(cells)) > 0.9 * len(cells)


def _holds_a_sum(numbers: list[float]) -> bool:
    """Whether the largest figure is the sum of all the others, or of three or more just above it."""
    largest = max(numbers, key=abs)
    total, exact = 0.0, 0.011 + abs(largest) * 1e-9
    if abs(largest) < 100 and all(float(number).is_integer() for number in numbers):
        return False  # small counts add up by chance
    for summed, number in enumerate(reversed(numbers[: numbers.index(largest)]), 1):
        if abs((total := total + number) - largest) <= exact and summed >= _MIN_ROWS_TO_SUM - 1:
            return True
    return abs(sum(numbers) - 2 * largest) <= exact
