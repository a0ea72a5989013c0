"""A workbook's sheets as tables, with the row numbers and column letters that code needs."""

import re
from collections.abc import Iterable, Iterator
from html import unescape
from itertools import groupby

from .._text import some_of
from ..tables import Cell, Sheet, column_letters, read_sheets
from ._limits import MAX_SHEET_COLUMNS, MAX_SHEET_ROWS
from ._markdown import link, table
from ._office import Package, attribute, paragraphs_of
from ._source import Source

_MAX_SHEET_CELLS, _MAX_LISTED = 100_000, 20
_READ_ON = "Read the rest with pandas."
_DETAIL = re.compile(rb"""<(?:\w+:)?(?:(row|col)(?=[^>]*hidden=["'][1t])|(mergeCell|hyperlink))\s([^>]*)>""")
_Row = tuple[int, dict[int, str]]


def workbook_sections(source: Source, package: Package | None = None) -> Iterator[str]:
    sheets = {sheet.name: sheet for sheet in read_sheets(source.data)}
    parts = _sheet_parts(package) if package else {}
    names = list(dict.fromkeys([*parts, *sheets]))  # a sheet that is only a chart has a part, but no cells
    yield f"Workbook with the sheets {', '.join(map(repr, names))}."
    if package and not parts:
        yield "[From an xlsb file, only values are read: not formats, errors, comments, charts, or what is hidden.]"
    for name in names:
        sheet = sheets.get(name) or Sheet(name, lambda: iter(()))
        drawn = list(_read_details(package, parts[name], sheet)) if package and name in parts else []
        rows, remarks = _read(sheet, source)
        yield "\n\n".join(
            [
                f"## Sheet {name!r} (hidden)" if sheet.is_hidden else f"## Sheet {name!r}",
                *remarks,
                *_structure(sheet, rows),
                *(_laid_out(rows) if rows else [] if drawn else ["[Empty.]"]),
                *(f"[Comment on {_address(*at)}: {' '.join(text.split())}]" for at, text in sheet.comments.items()),
                *filter(None, drawn),
            ]
        )


def _sheet_parts(package: Package) -> dict[str, str]:
    main = "xl/workbook.xml"
    listed = package.xml(main).iterfind("{*}sheets/{*}sheet") if main in package.names else ()
    parts = {sheet.get("name", ""): package.target(main, attribute(sheet, "id")) for sheet in listed}
    return {name: path for name, path in parts.items() if path in package.names}


def _read_details(package: Package, path: str, sheet: Sheet) -> Iterator[str]:
    """Adds to the sheet what openpyxl has only after a load too slow for large files. Yields what is drawn on it."""
    for found in _DETAIL.finditer(package.archive.read(path)):
        tag = found[1] or found[2]
        given = {key: unescape(text) for key, _, text in re.findall(r"""(\w+)=(["'])(.*?)\2""", found[3].decode())}
        if tag == b"row" and "r" in given:
            sheet.hidden_rows.add(int(given["r"]))
        elif tag == b"col":
            sheet.hidden_columns.update(range(int(given["min"]), min(int(given["max"]), MAX_SHEET_COLUMNS) + 1))
        elif tag == b"mergeCell":
            sheet.merged.append((*_place(given["ref"]), *_place(given["ref"].rpartition(":")[2])))
        elif tag == b"hyperlink" and "id" in given:
            sheet.links[_place(given["ref"])] = package.target(path, given["id"])
    for part in package.parts(path, "comments"):
        for comment in package.xml(part).iterfind(".//{*}comment"):
            text = "".join(piece.text or "" for piece in comment.iterfind(".//{*}t"))
            # A threaded comment is stored here too, after a notice for old versions of Excel.
            sheet.comments[_place(comment.attrib["ref"])] = re.sub(r"(?s)^\[.*?linkid=870924\.?", "", text)
    for part in package.parts(path, "drawing"):
        drawing = package.xml(part)
        yield from package.graphics(part, drawing)
        boxes = (" ".join(paragraphs_of(box)) for box in drawing.iterfind(".//{*}txBody"))
        yield from (f"[Text box: {text}]" for text in dict.fromkeys(boxes) if text)
    for key, (kind, _) in package.related(path).items():
        if kind in ("oleObject", "package"):
            yield package.named("Embedded file", path, key)


def _place(address: str) -> tuple[int, int]:
    letters, digits = re.findall(r"([A-Z]*)\$?(\d*)", address.upper().lstrip("$"))[0]
    return int(digits or 1), sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(letters))) or 1


def _address(row: int, column: int) -> str:
    return f"{column_letters(column)}{row}"


def _read(sheet: Sheet, source: Source) -> tuple[list[_Row], list[str]]:
    rows: list[_Row] = []
    remarks: dict[str, None] = {}
    errors, cells_read = [], 0
    for number, cells in sheet.rows():
        if len(rows) == MAX_SHEET_ROWS or cells_read >= _MAX_SHEET_CELLS:
            total = f" of {sheet.stated_rows:,}" if sheet.stated_rows >= number else ""
            remarks[source.budget.left_out(f"Only rows 1 to {number - 1:,}{total} are shown. {_READ_ON}")] = None
            break
        texts = {}
        for column, cell in cells.items():
            if column > MAX_SHEET_COLUMNS:
                remarks[source.budget.left_out(f"Only {MAX_SHEET_COLUMNS} columns are shown. {_READ_ON}")] = None
                break
            if text := (cell.formatted or cell.value).strip():
                text = link(text, sheet.links.get((number, column), ""))
                texts[column] = f"<s>{text}</s>" if cell.is_struck_out else text
            if cell.kind == "error":
                errors.append(f"{_address(number, column)} ({cell.value})")
            remarks[_remark_on(cell)] = None
        if texts:
            rows.append((number, texts))
            cells_read += len(texts)
    if errors:
        remarks[f"Check: formulas failed in {some_of(errors)}. pandas reads these as missing."] = None
    return rows, list(filter(None, remarks))


def _remark_on(cell: Cell) -> str:
    if cell.kind == "formula":
        return "[A formula with no stored result is shown as written; pandas reads it as empty or 0.]"
    if cell.is_struck_out:
        return "[Cells in <s> are struck out. pandas reads them as any other.]"
    if cell.formatted:
        return "[Numbers are shown unrounded, with their format's signs. pandas reads 7.5% as 0.075, and 007 as 7.]"
    return ""


def _structure(sheet: Sheet, rows: list[_Row]) -> Iterator[str]:
    if hidden := _ranges(number for number, _ in rows if number in sheet.hidden_rows):
        listed = some_of([f"{first}-{last}" if last > first else str(first) for first, last in hidden], _MAX_LISTED)
        yield f"[Rows that are hidden or filtered out in the sheet, but shown here: {listed}]"
    if columns := sorted(sheet.hidden_columns & {column for _, cells in rows for column in cells}):
        yield f"[Columns that are hidden, but shown here: {some_of(list(map(column_letters, columns)), _MAX_LISTED)}]"
    if merged := [f"{_address(*one[:2])}:{_address(*one[2:])}" for one in sorted(sheet.merged)]:
        yield f"[Merged cells, each with its value in the first: {some_of(merged, _MAX_LISTED)}]"


def _ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    runs = (list(run) for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [(run[0][1], run[-1][1]) for run in runs]


def _laid_out(rows: list[_Row]) -> Iterator[str]:
    """Titles stay above the table, so that the line repeated in each part is the one that names the columns."""
    widest = max(len(cells) for _, cells in rows[:20])
    start = next(at for at, (_, cells) in enumerate(rows) if len(cells) * 2 > widest)
    for number, cells in rows[:start]:
        yield "; ".join(f"{column_letters(column)}{number}: {text}" for column, text in cells.items())
    (first, names), *body = rows[start:]
    columns = sorted({column for _, cells in rows[start:] for column in cells})
    header = [f"Row {first}", *(f"{column_letters(column)}: {names.get(column, '')}" for column in columns)]
    yield table([header, *([str(number), *(cells.get(column, "") for column in columns)] for number, cells in body)])
