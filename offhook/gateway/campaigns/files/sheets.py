"""Reads the header and the rows of a CSV file or a workbook, as text. An unusable file raises ValueError."""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from offhook.tables import MAX_TITLE_ROWS, Header, find_header

_PHONE_WORDS = ("phone", "phone number", "telephone", "telephone number", "mobile", "mobile phone", "mobile number")
PHONE_COLUMN = [name.replace(" ", joiner) for name in (*_PHONE_WORDS, "cell phone") for joiner in (" ", "_", "-", "")]
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls and encrypted xlsx.
_NO_HEADER = f"none of its first {MAX_TITLE_ROWS} rows is a header with a column named phone"
_NOT_UTF_8 = "it is not UTF-8. Save it as CSV UTF-8, or as xlsx"


class SheetRow(NamedTuple):
    number: int
    cells: list[str]
    error: str = ""


class Sheet(NamedTuple):
    columns: list[str]
    phone_index: int
    rows: Iterator[SheetRow]


def open_sheet(file: BinaryIO) -> Sheet:
    is_workbook = file.read(4) in _WORKBOOK_SIGNATURES
    file.seek(0)
    return _open_workbook(file) if is_workbook else _open_csv(file)


def _open_csv(file: BinaryIO) -> Sheet:
    lines = _iter_lines(io.TextIOWrapper(file, "utf-8-sig"))
    first_lines = list(islice(lines, MAX_TITLE_ROWS))
    if not (header := find_header("".join(first_lines), PHONE_COLUMN)):
        raise ValueError(_NO_HEADER)
    return _create_sheet(header, _parse_lines(deque(first_lines[header.row :]), lines, header))


def _iter_lines(text: Iterable[str]) -> Iterator[str]:
    try:
        for line in text:
            if "\0" in line:
                raise ValueError(_NOT_UTF_8)
            yield line
    except UnicodeError:
        raise ValueError(_NOT_UTF_8) from None


def _parse_lines(unread_lines: deque[str], lines: Iterator[str], header: Header) -> Iterator[SheetRow]:
    """Parse `unread_lines` and then `lines`. A row with an unclosed quote is one line, so the next rows survive it."""
    row_lines: list[str] = []

    def read_line() -> str:
        row_lines.append(unread_lines.popleft() if unread_lines else next(lines, ""))
        return row_lines[-1]

    row_number = header.row
    while True:
        try:
            for cells in csv.reader(
                iter(read_line, ""), delimiter=header.delimiter, skipinitialspace=True, strict=True
            ):
                row_number += 1
                row_lines.clear()
                yield SheetRow(row_number, cells)
            return
        except csv.Error:
            row_number += 1
            first_line, *later_lines = filter(None, row_lines)
            row_lines.clear()
            unread_lines.extendleft(reversed(later_lines))
            error = "The row has a misplaced or unclosed quote, or an oversized cell."
            yield SheetRow(row_number, first_line.rstrip("\n").split(header.delimiter), error)


def _open_workbook(file: BinaryIO) -> Sheet:
    sheets = {}
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        for metadata in workbook.sheets_metadata:
            if metadata.visible == SheetVisibleEnum.Visible and (sheet := _open_worksheet(workbook, metadata.name)):
                sheets[metadata.name] = sheet
    except CalamineError as error:
        raise ValueError(f"it is a damaged or encrypted workbook ({error})") from error
    if len(sheets) > 1:
        raise ValueError(f"several sheets have a phone column ({', '.join(sheets)}). Hide or delete all but one")
    if not sheets:
        raise ValueError(_NO_HEADER)
    return sheets.popitem()[1]


def _open_worksheet(workbook: CalamineWorkbook, name: str) -> Sheet | None:
    if not (worksheet := workbook.get_sheet_by_name(name, load_merged_cells=False)).start:
        return None
    rows = (SheetRow(number, list(map(_format_cell, cells))) for number, cells in enumerate(worksheet.iter_rows(), 1))
    first_rows = list(islice(rows, MAX_TITLE_ROWS))
    csv.writer(text := io.StringIO()).writerows([" ".join(cell.split()) for cell in row.cells] for row in first_rows)
    header = find_header(text.getvalue(), PHONE_COLUMN)
    return header and _create_sheet(header, chain(first_rows[header.row :], rows))


def _create_sheet(header: Header, rows: Iterator[SheetRow]) -> Sheet:
    if (header_row := next(rows)).error:
        raise ValueError(f"its header, row {header_row.number}, has a misplaced or unclosed quote")
    return Sheet([cell.strip() for cell in header_row.cells], header.column_indexes[0], rows)


def _format_cell(value: object) -> str:
    match value:
        case str():
            return value
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.15g}"  # A spreadsheet's precision, which also writes a phone number without ".0".
        case datetime() | time():
            return value.isoformat(timespec="seconds" if value.second else "minutes").replace("T", " ")
    return str(value)
