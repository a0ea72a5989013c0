"""Reads the sheets of an Excel workbook. Each package is imported only when needed, since it is slow to load."""

import re
from collections.abc import Iterator
from functools import partial
from io import BytesIO, StringIO
from typing import Any
from zipfile import ZipFile

from ._cells import Cell, Row, Sheet, cell_of
from ._ods import ods_sheets

OLD_OFFICE_START = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


def read_sheets(data: bytes) -> list[Sheet]:
    """Reads xlsx, xlsb, xls and ods, told apart by content. A damaged file may raise any error."""
    if data.startswith(OLD_OFFICE_START):
        return _xls_sheets(data)
    archive = ZipFile(BytesIO(data))
    if "content.xml" in archive.namelist():
        return ods_sheets(archive)
    return _xlsb_sheets(data) if "xl/workbook.bin" in archive.namelist() else _xlsx_sheets(data, archive)


def _xlsx_sheets(data: bytes, archive: ZipFile) -> list[Sheet]:
    from openpyxl import load_workbook  # type: ignore[import-untyped]

    # A formula has no value until a spreadsheet program has saved the file, so both are read.
    values, formulas = (load_workbook(BytesIO(data), read_only=True, data_only=only) for only in (True, False))
    # XlsxWriter, which pandas prefers, stores 0 for each formula and leaves the rest to the spreadsheet.
    settings = archive.read("xl/workbook.xml") if "xl/workbook.xml" in archive.namelist() else b""
    never_calculated = bool(re.search(rb'fullCalcOnLoad="(1|true)"', settings))
    return [
        Sheet(
            sheet.title,
            partial(_xlsx_rows, sheet, with_formulas, never_calculated),
            is_hidden=sheet.sheet_state != "visible",
            stated_rows=sheet.max_row or 0,
        )
        for sheet, with_formulas in zip(values.worksheets, formulas.worksheets, strict=True)
    ]


def _xlsx_rows(sheet: Any, with_formulas: Any, never_calculated: bool) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape  # type: ignore[import-untyped]

    for one in (sheet, with_formulas):
        one.reset_dimensions()  # some programs state a size of one cell, and the rest would be passed over
    for number, (stored, sources) in enumerate(zip(sheet.rows, with_formulas.values, strict=True), 1):
        cells = {}
        for column, (cell, source) in enumerate(zip(stored, sources, strict=True), 1):
            value, formula = cell.value, getattr(source, "text", source)
            is_missing = value is None and cell.data_type != "str"  # "str" is a result that is an empty text
            if formula != value and (is_missing or (never_calculated and value == 0 and value is not False)):
                cells[column] = Cell("formula", str(formula))
            elif isinstance(value, str):
                cells[column] = Cell("error" if cell.data_type == "e" else "text", unescape(value))
            elif value is not None:
                cells[column] = cell_of(value, _number_format(cell))
            if column in cells and _is_struck_out(cell):
                cells[column] = cells[column]._replace(is_struck_out=True)
        if cells:
            yield number, cells


def _is_struck_out(cell: Any) -> bool:
    try:
        return bool(cell.font and cell.font.strike)
    except IndexError:
        return False


def _number_format(cell: Any) -> str:
    try:
        return cell.number_format or ""
    except IndexError:  # some programs refer to styles that they did not write
        return ""


def _xls_sheets(data: bytes) -> list[Sheet]:
    import xlrd

    book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=StringIO())
    return [
        Sheet(
            sheet.name,
            partial(_xls_rows, book, sheet),
            is_hidden=bool(sheet.visibility),
            stated_rows=sheet.nrows,
            hidden_rows={at + 1 for at, row in sheet.rowinfo_map.items() if row.hidden},
            hidden_columns={at + 1 for at, column in sheet.colinfo_map.items() if column.hidden},
            merged=[(top + 1, left + 1, bottom, right) for top, bottom, left, right in sheet.merged_cells],
            comments={(row + 1, column + 1): note.text for (row, column), note in sheet.cell_note_map.items()},
            links={
                (link.frowx + 1, link.fcolx + 1): link.url_or_path
                for link in sheet.hyperlink_list
                if isinstance(link.url_or_path, str)
            },
        )
        for sheet in book.sheets()
    ]


def _xls_rows(book: Any, sheet: Any) -> Iterator[Row]:
    for number, row in enumerate(sheet.get_rows(), 1):
        if cells := {column: _xls_cell(book, cell) for column, cell in enumerate(row, 1) if cell.value != ""}:
            yield number, cells


def _xls_cell(book: Any, cell: Any) -> Cell:
    import xlrd
    from openpyxl.styles.numbers import is_timedelta_format  # type: ignore[import-untyped]
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel  # type: ignore[import-untyped]

    if cell.ctype == xlrd.XL_CELL_ERROR:
        return Cell("error", xlrd.error_text_from_code.get(cell.value, "#ERROR!"))
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return cell_of(bool(cell.value))
    found = book.format_map.get(book.xf_list[cell.xf_index].format_key)
    number_format = (found and found.format_str) or ""
    if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value < 2_958_466:  # the year 9999
        epoch = MAC_EPOCH if book.datemode else WINDOWS_EPOCH
        return cell_of(from_excel(cell.value, epoch, timedelta=is_timedelta_format(number_format)))
    return cell_of(cell.value, number_format)


def _xlsb_sheets(data: bytes) -> list[Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(BytesIO(data))

    def rows(name: str) -> Iterator[Row]:
        for number, row in enumerate(book.get_sheet_by_name(name).to_python(skip_empty_area=False), 1):
            if cells := {column: cell_of(value) for column, value in enumerate(row, 1) if value != ""}:
                yield number, cells

    return [
        Sheet(sheet.name, partial(rows, sheet.name), is_hidden=sheet.visible != SheetVisibleEnum.Visible)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
    ]
