"""What is decided about a call before its stream connects. It is stored, because any node may accept the stream."""

import uuid

from msgspec import UNSET, Struct, UnsetType, field

from offhook.gateway.field_types import Instructions, Name, Speed, Text

RECOVERED = "recovered"
TRANSFER_FAILED_PREFIX = "transfer-"
CALL_ID_PREFIXES = {"twilio": "CA", "sip": "SI", "telnyx": "TX", "plivo": "PL", "asterisk": "AS"}


class CallInfo(Struct, kw_only=True, frozen=True):
    """What the carrier reports about a call. A field is None if the carrier does not report it."""

    from_: str | None = None
    to: str | None = None
    direction: str | None = None
    status: str | None = None
    caller_name: str | None = None
    forwarded_from: str | None = None
    account_id: str | None = None
    parent_call_id: str | None = None
    sip_call_id: str | None = None
    sip_headers: dict[str, str] = {}


class RelayConfig(Struct):
    """The attributes and children of a <ConversationRelay> element."""

    attributes: dict[str, str]
    parameters: dict[str, str] = {}
    languages: list[dict[str, str]] = []


class DialRequest(Struct, kw_only=True, forbid_unknown_fields=True):
    """An outbound call to place: the body of POST /v1/calls."""

    to: str
    from_: str = field(name="from")
    carrier: Name | UnsetType = UNSET
    greeting: Text | None = None
    voice: Name | None = None
    language: Name | None = None
    instructions: Instructions | None = None
    speed: Speed | None = None
    voicemail: Text | None = None
    agent: Name | UnsetType = UNSET
    parameters: dict[str, str] = {}


class SessionConfig(Struct):
    call_id: str
    call_info: CallInfo = field(default_factory=CallInfo)
    relay: RelayConfig | None = None
    """The agent that the user's app requested. If None, the settings select the agent."""
    continuation: tuple[str, str] | None = None
    """The app's instructions for after the session, in the carrier's format, and the URL that they came from."""
    dial_request: DialRequest | None = None
    resume_reason: str | None = None
    """RECOVERED, or TRANSFER_FAILED_PREFIX followed by the transfer's status. None for a first attempt."""
    caller_language: str | None = None
    """The most recent transcription language."""
    stream_id: str = ""
    session_id: str = field(default_factory=lambda: f"VX{uuid.uuid4().hex}")
    action_ticket: str = ""
    """The app's encoded action URL, which the carrier would otherwise lose when a takeover redirects the call."""
    transfer_summary: str = ""
    """What the callee of the most recent transfer hears before accepting it. It is empty for a cold transfer."""

    def get_voicemail_message(self, answered_by: str | None) -> str | None:
        is_machine = (answered_by or "").startswith("machine")
        return self.dial_request.voicemail if self.dial_request and is_machine else None


def get_carrier_name(call_id: str) -> str:
    """A Twilio-compatible carrier's ids may have any prefix."""
    return next((name for name, prefix in CALL_ID_PREFIXES.items() if call_id.startswith(prefix)), "twilio")
