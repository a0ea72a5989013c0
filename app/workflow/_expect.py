"""The [expect] tables of a workflow: what its data was like in the runs that were accepted."""

from typing import Annotated

from pydantic import Field

from ..config import Section

Range = Annotated[list[float], Field(min_length=2, max_length=2)]
"""The lowest and the highest that were seen."""
Counts = Annotated[list[int], Field(min_length=2, max_length=2)]


class ExpectedColumn(Section):
    holds: list[str]
    """The kinds of cell, such as "text", "number", "number in €" or "date like 9999-9-9"."""
    optional: bool = False
    """Some accepted run lacked it, as when an export has two formats."""
    blank: float = 0
    """The highest share of its cells that was blank. `zero` and `negative` are shares too."""
    zero: float = 0
    negative: float = 0
    typical: Range | None = None
    """The usual size of its figures: their geometric mean."""
    largest: float | None = None
    by: dict[str, dict[str, Range]] = Field(default_factory=dict)
    """The usual size for each "file", and for each value of a column of categories."""
    values: list[str] = Field(default_factory=list)
    """The categories that every run had."""
    within: list[str] = Field(default_factory=list)
    """The period inputs that its dates lay in."""
    outside: float = 0
    """The highest share of its dates that lay outside those."""
    same_days_by: list[str] = Field(default_factory=list)
    """Each "file", or each value of these columns, had dates from the same stretch of time."""


class ExpectedTable(Section):
    sheet: str = ""
    optional: bool = False
    """Some accepted run lacked it."""
    rows: Counts
    rows_by_file: dict[str, Counts] = Field(default_factory=dict)
    repeated: float = 0
    """The highest share of rows that repeated another."""
    total_row: list[bool] = Field(default_factory=lambda: [False])
    columns: dict[str, ExpectedColumn] = Field(default_factory=dict)


class Expected(Section):
    """Of one input, or of the files that a pattern names."""

    files: Counts
    kinds: list[str]
    names: list[str] = Field(default_factory=list)
    """The tables that every run had, with # for the figures and dates in their names."""
    allowed: list[str] = Field(default_factory=list)
    """Oddities that were accepted, such as "empty file" and "same file twice"."""
    tables: list[ExpectedTable] = Field(default_factory=list)
