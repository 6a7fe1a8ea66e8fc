"""A call's persistent state: its public record, its session config and its lease."""

import secrets
from datetime import UTC, datetime
from typing import Any, Self

from msgspec import Struct, field
from msgspec.structs import force_setattr, replace

from offhook.call.events import Ended, EndReason
from offhook.gateway.calls.end_reasons import END_POLICIES, CallStatus
from offhook.gateway.calls.session_config import SessionConfig, get_carrier_name
from offhook.synthesis import Voice

LIVE_STATUSES: tuple[CallStatus, ...] = ("queued", "ringing", "in-progress")
"""In the order that a call passes through them."""
LEASE_S = 60
DEFAULT_AGENT = "default"


class ToolCall(Struct, kw_only=True, frozen=True):
    """A model's request to a tool. `result` is None while the tool runs."""

    id: str
    """Sorts in order of creation."""
    name: str
    arguments: dict[str, Any]
    result: str | None = None
    is_error: bool = False
    at_ms: int
    duration_ms: int | None = None

    @property
    def ended_at_ms(self) -> int:
        return self.at_ms + (self.duration_ms or 0)


class CallSummary(Struct, frozen=True):
    summary: str | None
    outcome: dict[str, Any] | None


class CallRecord(Struct, kw_only=True, frozen=True):
    """A call as the API returns it."""

    id: str
    status: CallStatus = "ringing"
    direction: str
    from_: str = field(name="from")
    to: str
    voice: str | None = None
    language: str | None = None
    instructions: str = ""
    speed: float = 1.0
    seed: int = field(default_factory=lambda: secrets.randbits(31))
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    answered_at: datetime | None = None
    ended_at: datetime | None = None
    end_reason: EndReason | None = None
    error: str | None = None
    session_id: str | None = None
    session_started_at: datetime | None = None
    handoff_data: str | None = None
    transferred_to: str | None = None
    answered_by: str | None = None
    recording_url: str | None = None
    recoveries: int = 0
    agent: str = DEFAULT_AGENT
    carrier: str = ""
    """Derived from `id`."""
    parameters: dict[str, str] = {}
    summary: str | None = None
    outcome: dict[str, Any] | None = None
    tool_calls: list[ToolCall] = []
    turns: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        force_setattr(self, "carrier", get_carrier_name(self.id))

    @property
    def voice_state(self) -> Voice:
        return Voice(self.voice, self.language, self.instructions, self.seed, speed=self.speed)

    @property
    def own_number(self) -> str:
        return self.from_ if self.direction.startswith("outbound") else self.to

    def with_session(self, session_id: str) -> Self:
        """Return the record as in progress. A recovered session keeps its id, and the user's app can start another."""
        now = datetime.now(UTC)
        return replace(
            self,
            status="in-progress",
            answered_at=self.answered_at or now,
            session_id=session_id,
            session_started_at=self.session_started_at if session_id == self.session_id else now,
            **dict.fromkeys(("ended_at", "end_reason", "error", "handoff_data", "transferred_to")),
        )

    def with_voice(self, voice: Voice) -> Self:
        return replace(
            self, voice=voice.name, language=voice.language, instructions=voice.instructions, speed=voice.speed
        )

    def with_outcome(self, outcome: Ended, ended_at: datetime | None = None, status: CallStatus | None = None) -> Self:
        return replace(
            self,
            status=status or END_POLICIES[outcome.reason].status,
            ended_at=ended_at or datetime.now(UTC),
            end_reason=outcome.reason,
            error=outcome.error,
            handoff_data=self.handoff_data if outcome.handoff_data is None else outcome.handoff_data,
            transferred_to=outcome.transfer_to,
        )


class Lease(Struct, frozen=True):
    """Which node owns an unfinished call, and how the call ends if nothing writes to it for `duration_s`."""

    node_id: str | None = field(default=None, name="node")
    """The node that has the call's stream and renews the lease."""
    duration_s: float = field(default=LEASE_S, name="lease_s")
    expiry_outcome: Ended = field(default=Ended(EndReason.ABANDONED), name="lapses_to")
    attempt_count: int = field(default=0, name="attempts")
    """The number of streams offered since a node last accepted one."""


class CallState(Struct, frozen=True):
    """Everything that another node needs to resume a call."""

    record: CallRecord
    config: SessionConfig
    lease: Lease = Lease()
    epoch: int = 0
    """A fencing token. It increases with each update from outside a session, so a former owner's writes fail."""
    expired_at: datetime | None = None
    """The time of the last write, if the lease has expired since."""

    @property
    def is_finalized(self) -> bool:
        return self.record.end_reason is not None

    @property
    def outcome(self) -> Ended:
        """How the call ended or, if it is not finalized, how it ends if its lease expires."""
        record = self.record
        if record.end_reason:
            return Ended(record.end_reason, record.error, record.handoff_data, record.transferred_to)
        return self.lease.expiry_outcome

    @property
    def public_record(self) -> CallRecord:
        """The record as users see it: a call whose lease has expired appears as ended."""
        return self.record.with_outcome(self.outcome, self.expired_at) if self.expired_at else self.record

    @property
    def agent_record(self) -> CallRecord:
        """The record as the live agent sees it: card numbers in `parameters` are not masked."""
        request = self.config.dial_request
        return replace(self.record, parameters=request.parameters) if request else self.record

    @property
    def voicemail_message(self) -> str | None:
        return self.config.get_voicemail_message(self.record.answered_by)

    def with_call_id(self, call_id: str) -> Self:
        return replace(self, record=replace(self.record, id=call_id), config=replace(self.config, call_id=call_id))

    def with_voice(self, voice: Voice) -> Self:
        return replace(self, record=self.record.with_voice(voice))

    def with_lease(self, lease: Lease, **record_changes: Any) -> Self:
        return replace(self, record=replace(self.record, **record_changes), lease=lease, expired_at=None)

    def with_outcome(self, outcome: Ended, status: CallStatus | None = None) -> Self:
        """Return the finalized state."""
        record = self.record.with_outcome(outcome, status=status)
        return replace(self, record=record, lease=Lease(duration_s=0), expired_at=None)
