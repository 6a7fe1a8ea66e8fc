"""Reads users' text files and delimited tables, whether typed or exported from a spreadsheet, and writes CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from offhook.errors import OffhookError

MAX_BYTES = 64 * 2**20
MAX_TITLE_ROWS = 20
MAX_PAIR_CHARS = 200
DELIMITERS = ",;\t|"
# A signed number, such as an E.164 number, is no formula.
_FORMULA = re.compile(r"(?![+-][0-9]+(?:\.[0-9]+)?\Z)(?:[\t\r\n]|\s*[-=+@＝＋－＠])")

type Column = Sequence[str]
"""The accepted names of a column, in lowercase and in order of preference."""


class Header(NamedTuple):
    delimiter: str
    row: int
    column_indexes: list[int]
    width: int


class Row(NamedTuple):
    line: int
    cells: list[str]


@contextmanager
def open_text(path: Path) -> Iterator[str]:
    """Yield the text of `path`. A ValueError raised in the block becomes an OffhookError that names the file."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        content = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
        if "\0" in content:
            raise UnicodeError
        yield content
    except UnicodeError:
        raise OffhookError(f"Cannot read {path}: it is not UTF-8. Save it as UTF-8 text or CSV.") from None
    except OSError as error:
        raise OffhookError(f"Cannot read {path}: {error.strerror}.") from error
    except RecursionError as error:
        raise OffhookError(f"Cannot read {path}: its nesting depth exceeds the recursion limit.") from error
    except (ValueError, csv.Error, RuntimeError) as error:
        raise OffhookError(f"Cannot read {path}: {error}.") from error


def read_pairs(path: Path, key: str, value: str) -> dict[str, str]:
    """Return the column `value` keyed by the column `key`, with whitespace collapsed. Raise if there are no rows."""
    pairs: dict[str, str] = {}
    with open_text(path) as content:
        for line, cells in read_rows(content, [key], [value]):
            name, cell_value = (" ".join(cell.split()) for cell in cells)
            if max(len(name), len(cell_value)) > MAX_PAIR_CHARS:
                raise ValueError(f"line {line} has a cell of more than {MAX_PAIR_CHARS} characters")
            if bool(name) != bool(cell_value):
                raise ValueError(f"line {line} has {name or cell_value!r}, but its {value if name else key} is empty")
            if name and pairs.setdefault(name, cell_value) != cell_value:
                raise ValueError(
                    f"line {line} gives {name!r} as {cell_value!r}, but an earlier line has {pairs[name]!r}"
                )
        if not pairs:
            raise ValueError("it has no rows below its header")
    return pairs


def read_rows(content: str, *columns: Column) -> Iterator[Row]:
    """Yield the cells of `columns` for each row below the header."""
    if not (header := find_header(content, *columns)):
        raise ValueError(
            "it needs a header row with " + " and ".join(f"a column {describe_column(names)}" for names in columns)
        )
    rows = csv.reader(io.StringIO(content), delimiter=header.delimiter, skipinitialspace=header.width > 1, strict=True)
    header_cells = next(islice(rows, header.row, None))
    try:
        for row in rows:
            if len(header_cells) == 1 and len(row) > 1:  # With one column, a comma needs no quotes.
                row = [header.delimiter.join(row)]
            if any(row[len(header_cells) :]):
                raise ValueError(f"line {rows.line_num} has more cells than the header. Put its text in quotes")
            if any(row) and len(row) <= min(header.column_indexes):
                raise ValueError(f"line {rows.line_num} has fewer cells than the header")
            if row != header_cells:
                yield Row(
                    rows.line_num,
                    [
                        row[column_index].strip() if column_index < len(row) else ""
                        for column_index in header.column_indexes
                    ],
                )
    except csv.Error as error:
        raise ValueError(f"line {rows.line_num}: {error}") from error


def find_header(content: str, *columns: Column, within_rows: int = MAX_TITLE_ROWS) -> Header | None:
    """Return the first row that names all `columns`, unless it is a one-word title above the actual header."""
    header = None
    for index, line in enumerate(islice(io.StringIO(content[: csv.field_size_limit() // 2]), within_rows)):
        splits = {
            delimiter: next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            for delimiter in DELIMITERS
        }
        headers = [
            Header(delimiter, index, column_indexes, len(row))
            for delimiter, row in splits.items()
            if len(
                column_indexes := [
                    column_index for column in columns if (column_index := find_column(row, column)) is not None
                ]
            )
            == len(columns)
        ]
        if candidate := max(headers, key=lambda header: header.width, default=None):
            cells = list(filter(None, splits[candidate.delimiter]))
            if header:
                return candidate if candidate.width > 1 and all(len(cell.split()) <= 2 for cell in cells) else header
            if len(cells) > 1:
                return candidate
            header = candidate
        elif header and line.strip(DELIMITERS + " \n"):
            break
    return header


def find_column(names: Sequence[str], column: Column) -> int | None:
    names = [name.strip().lower() for name in names]
    return next((names.index(name) for name in column if name in names), None)


def describe_column(column: Column) -> str:
    return "named " + " or ".join(column)


def encode_csv(rows: Iterable[Iterable[str]]) -> bytes:
    """Encode `rows` as UTF-8. A cell that a spreadsheet would evaluate as a formula gets a leading apostrophe.

    Start the file with `codecs.BOM_UTF8`, without which Excel assumes a legacy encoding.
    """
    writer = csv.writer(output := io.StringIO())
    writer.writerows([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    return output.getvalue().encode(errors="replace")
