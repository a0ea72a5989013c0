"""An e-mail as a row, so that a folder of them can be measured as a table is."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from email.parser import BytesHeaderParser
from email.utils import format_datetime, parsedate_to_datetime

from ._files import Cell

MAIL_KINDS, MAIL_HEADER = (".eml", ".txt"), ["Date", "Message"]
_DATE_LINE = re.compile(r"(?im)^(Date: *)([^\r\n]+)")


def mail_row(data: bytes) -> list[Cell] | None:
    """Its day, and a digest that is the same if it was delivered twice. None if it is no e-mail."""
    mail = BytesHeaderParser().parsebytes(data.removeprefix(b"\xef\xbb\xbf").lstrip())
    if not mail["From"] and not mail["Subject"]:
        return None
    said = re.sub(r"(?m)^--\S+", "", f"{mail['From']} {mail['Subject']} {mail.get_payload()}")  # boundaries differ
    return [_day_of(str(mail["Date"] or "")), hashlib.sha256(ascii(said.split()).encode()).hexdigest()]


def _day_of(text: str) -> date | None:
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(text).date()
    with suppress(ValueError):
        return date.fromisoformat(text.strip()[:10])
    return None


def with_mail_dates_moved(text: str, moved: Callable[[date], date]) -> str:
    def new_line(line: re.Match[str]) -> str:
        with suppress(ValueError, OverflowError):
            sent = parsedate_to_datetime(line[2])
            return line[1] + format_datetime(datetime.combine(moved(sent.date()), sent.timetz()))
        return line[0]

    return _DATE_LINE.sub(new_line, text)
