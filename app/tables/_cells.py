"""A workbook's sheets and cells, whichever format they came from."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

_FORMAT_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|.', re.IGNORECASE)


class Cell(NamedTuple):
    kind: Literal["text", "number", "date", "boolean", "error", "formula"]
    """A cell is a `formula` only if its result was not stored."""
    value: str
    formatted: str = ""
    """A number with its format's signs, such as 7.5% or €12.5, if it has any. It is never rounded."""
    is_struck_out: bool = False


Row = tuple[int, dict[int, Cell]]
"""A row's number and its filled cells by column, both from 1."""


@dataclass
class Sheet:
    name: str
    rows: Callable[[], Iterator[Row]]
    is_hidden: bool = False
    stated_rows: int = 0
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    merged: list[tuple[int, int, int, int]] = field(default_factory=list)
    """The first row and column of each range, then the last."""
    comments: dict[tuple[int, int], str] = field(default_factory=dict)
    links: dict[tuple[int, int], str] = field(default_factory=dict)


def column_letters(column: int) -> str:
    before, last = divmod(column - 1, 26)
    return (column_letters(before) if before else "") + chr(ord("A") + last)


def cell_of(value: object, number_format: str = "") -> Cell:
    if isinstance(value, bool):
        return Cell("boolean", str(value))
    if isinstance(value, int | float):
        return _number(value, number_format)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return Cell("date", f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}")
    if isinstance(value, datetime) and value.time() == time():
        return Cell("date", str(value.date()))
    return Cell("text" if isinstance(value, str) else "date", str(value))


def digits_of(number: float) -> str:
    return str(number) if isinstance(number, int) else f"{number:.15g}"


def with_signs(number: float, before: str, after: str) -> str:
    size = abs(number) * 100 if "%" in before + after else abs(number)
    return f"{'-' if number < 0 else ''}{before}{digits_of(size)}{after}" if before or after else ""


def _number(number: float, number_format: str) -> Cell:
    before, mask, after, is_percent = _parts_of(number_format)
    if re.fullmatch("0[-0 /]*0", mask) and number >= 0 and number % 1 == 0 and not is_percent:
        # A code, such as 00501 or 012-345.
        digits = list(str(int(number)).zfill(mask.count("0")))
        ending = [digits.pop() if place == "0" else place for place in reversed(mask)]
        code = "".join([*digits, *reversed(ending)])
        return Cell("number", digits_of(number) if mask.strip("0") else code, before + code + after)
    if number < 0 and ";" in number_format:  # a negative number may have other signs, as with CR and DR
        others = "".join(map(_literal, _FORMAT_TOKEN.findall(number_format.split(";")[1])))
        before, after = (signs if signs.strip() in others or "%" in signs else "" for signs in (before, after))
    if mask.endswith(",") or ",." in mask:  # it shows thousands or millions, so its unit does not fit the full number
        after = ""
    if not is_percent and "%" in before + after:  # a sign in quotes does not scale the number
        return Cell("number", digits_of(number), before + digits_of(number) + after)
    return Cell("number", digits_of(number), with_signs(number, before, after))


@lru_cache(maxsize=1_000)
def _parts_of(number_format: str) -> tuple[str, str, str, bool]:
    """What a format puts before a positive number, in its place and after it, and whether it multiplies by 100."""
    tokens = _FORMAT_TOKEN.findall(number_format)
    tokens = tokens[: tokens.index(";")] if ";" in tokens else tokens
    places = [at for at, token in enumerate(tokens) if token.lower() in ("0", "#", "?", "general")]
    # With a condition, as in [>999999]0.0,,"M", the first section need not be the one that applies.
    if not places or any(token.startswith(("[<", "[>", "[=")) for token in tokens):
        return "", "", "", False
    start, end = places[0], places[-1] + 1
    while tokens[end : end + 1] in ([","], ["."]):
        end += 1
    before, mask, after = ("".join(map(_literal, part)) for part in (tokens[:start], tokens[start:end], tokens[end:]))
    return before.lstrip(" +").rstrip("."), mask, after.rstrip(), "%" in tokens


def _literal(token: str) -> str:
    if token.startswith("["):
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    if len(token) == 2 and token[0] in "\\_*":
        return token[1] if token[0] == "\\" else ""
    return token.strip('"')
