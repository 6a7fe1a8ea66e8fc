"""What the node and its child process exchange. The child writes one JSON message a line."""

from msgspec import Struct

from offhook.gateway.store.campaigns.contacts import Contact, ContactStatus

MAX_ROWS = 200_000
MAX_COLUMNS = 200
MAX_ROW_CHARS = 10_000


class ImportRequest(Struct):
    from_: str
    hours: str
    dial_allow: list[str]


class Header(Struct, tag=True):
    columns: list[str]
    phone_index: int


class ImportedRow(Struct, array_like=True):
    row_number: int
    """As a spreadsheet shows it."""
    contact: Contact
    status: ContactStatus = "pending"
    error: str = ""


class RowBatch(Struct, tag=True):
    rows: list[ImportedRow]


class Footer(Struct, tag=True):
    zone_groups: list[tuple[str, ...]]


class Failure(Struct, tag=True):
    cause: str


type ImportMessage = Header | RowBatch | Footer | Failure
