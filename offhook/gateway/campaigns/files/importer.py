"""Validates the rows of a contacts file. A bad row gets a status and a cause, and only a bad file raises ValueError."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import BinaryIO
from zoneinfo import ZoneInfo, available_timezones

from offhook.errors import OffhookError
from offhook.gateway.campaigns.files.messages import (
    MAX_COLUMNS,
    MAX_ROW_CHARS,
    MAX_ROWS,
    Footer,
    Header,
    ImportedRow,
    ImportMessage,
    ImportRequest,
    RowBatch,
)
from offhook.gateway.campaigns.files.numbers import Destination, NumberParser
from offhook.gateway.campaigns.files.sheets import Sheet, SheetRow, open_sheet
from offhook.gateway.campaigns.hours import CallingHours
from offhook.gateway.campaigns.variables import name_variables
from offhook.gateway.outbound.destinations import AllowList, get_address_key
from offhook.gateway.store.campaigns.contacts import Contact
from offhook.tables import MAX_BYTES

BATCH_ROWS = 250
BATCH_CHARS = 100_000


def import_contacts(file: BinaryIO, request: ImportRequest) -> Iterator[ImportMessage]:
    sheet = open_sheet(file)
    if any(sheet.columns[MAX_COLUMNS:]) or sum(map(len, sheet.columns)) > MAX_ROW_CHARS:
        raise ValueError(f"its header has more than {MAX_COLUMNS} columns, or {MAX_ROW_CHARS:,} characters")
    del sheet.columns[MAX_COLUMNS:]
    yield Header(sheet.columns, sheet.phone_index)
    validator = _RowValidator(sheet, request)
    batch = []
    row_count = char_count = batch_end_chars = 0
    for row in sheet.rows:
        cells = [cell.strip() for cell in row.cells]
        if not any(cells) or cells == sheet.columns:
            continue
        while not cells[-1]:
            cells.pop()
        row_count += 1
        char_count += sum(map(len, cells))
        if row_count > MAX_ROWS or char_count > MAX_BYTES:
            raise ValueError(f"it has more than {MAX_ROWS:,} rows, or {MAX_BYTES >> 20} MiB of text. Split it")
        batch.append(validator.validate_row(SheetRow(row.number, cells, row.error)))
        if len(batch) == BATCH_ROWS or char_count > batch_end_chars + BATCH_CHARS:
            yield RowBatch(batch)
            batch = []
            batch_end_chars = char_count
    if not row_count:
        raise ValueError("it has no rows below its header")
    if batch:
        yield RowBatch(batch)
    yield Footer(list(validator.zone_groups))


class _RowValidator:
    def __init__(self, sheet: Sheet, request: ImportRequest) -> None:
        self.zone_groups: dict[tuple[str, ...], int] = {(): 0}
        self._sheet = sheet
        self._from = request.from_
        self._hours = CallingHours.parse(request.hours)
        self._parser = NumberParser(request.from_)
        self._allow_list = AllowList(request.dial_allow)
        self._allowed_blocks: set[str] = set()
        self._first_row_numbers: dict[str, int] = {}
        variables = name_variables(sheet.columns, sheet.phone_index)
        self._zone_index = variables.get("time_zone", variables.get("timezone"))
        self._has_opening = cache(lambda zones: self._hours.find_next_opening(zones, datetime.now(UTC)) is not None)
        self._get_zone_names = cache(available_timezones)

    def validate_row(self, row: SheetRow) -> ImportedRow:
        address = ""
        try:
            destination = self._parser.parse_cell(_get_cell(row, self._sheet.phone_index))
            address = destination.address
            self._check_cells(row)
            self._check_destination(destination)
            zone_group = self._get_zone_group(row, destination)
        except (ValueError, OffhookError) as error:
            cells = [cell[:MAX_ROW_CHARS] for cell in row.cells[: len(self._sheet.columns)]]
            return ImportedRow(row.number, Contact(cells, address), "invalid", row.error or str(error))
        contact = Contact(row.cells, address, zone_group)
        key = get_address_key(address) or address
        if (first_row_number := self._first_row_numbers.setdefault(key, row.number)) != row.number:
            return ImportedRow(row.number, contact, "duplicate", f"Row {first_row_number} has the same number.")
        return ImportedRow(row.number, contact)

    def _check_cells(self, row: SheetRow) -> None:
        if row.error:
            raise ValueError(row.error)
        if len(row.cells) > len(self._sheet.columns):
            raise ValueError("The row has more cells than the header. Put text that has a separator in quotes.")
        if sum(map(len, row.cells)) > MAX_ROW_CHARS:
            raise ValueError(f"The row has more than {MAX_ROW_CHARS:,} characters.")

    def _check_destination(self, destination: Destination) -> None:
        """Only the first allowed number of a block is checked here. The dialer checks every number."""
        if destination.block not in self._allowed_blocks:
            self._allow_list.check_destination(destination.address, self._from)
            self._allowed_blocks.add(destination.block)

    def _get_zone_group(self, row: SheetRow, destination: Destination) -> int:
        if self._hours.is_unlimited:
            return 0
        zones = destination.zones
        zone = _get_cell(row, self._zone_index)
        # An abbreviation such as CST is ambiguous, so it can only confirm the number's own zones.
        if zone and not any(zone.upper() in _get_abbreviations(name) for name in zones):
            if "/" not in zone or zone not in self._get_zone_names():
                raise ValueError("time_zone must be an IANA name, such as America/Chicago.")
            zones = (zone,)
        if not zones:
            raise ValueError("The time zone is unknown. Give it in a time_zone column, such as America/Chicago.")
        if not self._has_opening(zones):
            raise ValueError(
                f"The number may be in {len(zones)} time zones, whose calling hours never overlap. "
                "Give its zone in a time_zone column, such as America/Chicago."
            )
        return self.zone_groups.setdefault(zones, len(self.zone_groups))


@cache
def _get_abbreviations(zone: str) -> set[str | None]:
    """Return the names of the zone's standard time and daylight saving time."""
    return {datetime.now(ZoneInfo(zone)).replace(month=month, day=1).tzname() for month in (1, 7)}


def _get_cell(row: SheetRow, index: int | None) -> str:
    return row.cells[index] if index is not None and index < len(row.cells) else ""
