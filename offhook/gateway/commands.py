"""Commands for a live call, from this node or another. Most are also the API's request bodies.

Tags and field names are part of the node-to-node protocol, which nodes of different releases share during an upgrade.
"""

from msgspec import Struct, field

from offhook.errors import InvalidFieldError, OffhookError
from offhook.gateway.field_types import Digits, Instructions, Name, Speed, Summary, Text


class CallStateError(OffhookError):
    """The call's current state does not allow the operation."""


class _Command(Struct, tag_field="command", forbid_unknown_fields=True):
    pass


class SayCommand(_Command, tag="Say"):
    text: Text

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise InvalidFieldError("text", "text is empty.")


class InterruptCommand(_Command, tag="Interrupt"):
    pass


class UpdateVoiceCommand(_Command, tag="Revoice"):
    voice: Name | None = None
    language: Name | None = None
    instructions: Instructions | None = None
    speed: Speed | None = None


class SendDigitsCommand(_Command, tag="SendDigits"):
    digits: Digits


class TransferCommand(_Command, tag="Transfer", omit_defaults=True):
    to: str
    summary: Summary = ""


class HangUpCommand(_Command, tag="HangUp"):
    pass


class RevokeLeaseCommand(_Command, tag="Recall"):
    """The carrier reports that `stream_id` has closed. The owner releases the call unless it is sending DTMF."""

    caller_hung_up: bool = field(default=False, name="caller_left")
    stream_id: str = ""


class StreamReconnect(Struct):
    """The response to `RevokeLeaseCommand` of a node that keeps its lease although the stream has closed."""

    digits: str = ""
    """DTMF digits to play before the next stream."""
    is_complete: bool = field(default=False, name="is_over")
    """Whether the next stream has already connected, which means that the command was stale."""


Command = (
    SayCommand
    | InterruptCommand
    | UpdateVoiceCommand
    | SendDigitsCommand
    | TransferCommand
    | HangUpCommand
    | RevokeLeaseCommand
)
