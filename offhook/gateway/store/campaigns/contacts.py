"""A campaign's rows and their results, as they are stored."""

from typing import Literal

from msgspec import Struct

ContactStatus = Literal[
    "pending",
    "calling",
    "completed",
    "voicemail",
    "busy",
    "no-answer",
    "failed",
    "unconfirmed",
    "canceled",
    "do-not-call",
    "invalid",
    "duplicate",
    "erased",
]


class Contact(Struct, array_like=True, frozen=True):
    """A row of the contacts file. Its index is its position among the file's non-empty rows."""

    cells: list[str]
    """Without trailing empty cells."""
    address: str = ""
    """The normalized number or SIP URI, or "" if the row has none."""
    zone_group: int = 0
    """An index into `CampaignConfig.zone_groups`."""


class ContactResult(Struct, omit_defaults=True, frozen=True):
    """The state of a contact after its latest attempt. A call's summary stays in its record, and is erased with it."""

    status: ContactStatus = "pending"
    attempt_count: int = 0
    call_id: str = ""
    error: str = ""
    was_refused: bool = False
    """Whether the carrier has refused to dial the contact, which does not count as an attempt."""
    retried_call_ids: tuple[str, ...] = ()
    """The calls of a pending contact's earlier attempts."""
