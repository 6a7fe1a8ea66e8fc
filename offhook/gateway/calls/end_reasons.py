"""The table of what each end reason implies for a call."""

from typing import Literal, NamedTuple

from offhook.call.events import EndReason

CallStatus = Literal["queued", "ringing", "in-progress", "completed", "busy", "failed", "no-answer", "canceled"]
TRANSFER_TIMEOUT_S = 25
_SLOWEST_BYTES_PER_S = 6  # Of UTF-8 text that is spoken at half speed, in any script.
_ACCEPTANCE_S = 20  # For the instruction after a summary, and for the callee's key.


class EndPolicy(NamedTuple):
    status: CallStatus
    """The call's final status, unless the carrier reports another."""
    is_normal: bool = False
    """Whether the end was intended. After any other end, the caller goes to the fallback."""
    overrides_app: bool = False
    """Whether the call must end even if the user's app has further instructions for it."""
    is_announced: bool = False
    """Whether the session has already played the failure message."""
    is_unexplained: bool = False
    """Whether the cause is unknown, so that a hang-up which the carrier reports later replaces this reason."""
    can_reconnect: bool = False
    """Whether the session may continue on a new stream, on any node."""
    grace_period_s: float | None = None
    """How long the call stays in progress after its lease is released. None finalizes it immediately."""


END_POLICIES: dict[EndReason, EndPolicy] = {
    EndReason.CALLER_HUNG_UP: EndPolicy("completed", is_normal=True),
    EndReason.AGENT_HUNG_UP: EndPolicy("completed", is_normal=True),
    EndReason.CALLER_SILENT: EndPolicy("completed", is_normal=True),
    EndReason.TIME_LIMIT: EndPolicy("completed", is_normal=True),
    EndReason.REDIRECTED: EndPolicy("completed", is_normal=True),
    EndReason.NOT_CONNECTED: EndPolicy("failed", is_normal=True),
    EndReason.OPERATOR_HUNG_UP: EndPolicy("completed", is_normal=True, overrides_app=True),
    EndReason.TRANSFERRED: EndPolicy(
        "completed", is_normal=True, overrides_app=True, grace_period_s=TRANSFER_TIMEOUT_S + 15
    ),
    EndReason.CONNECTION_LOST: EndPolicy("completed", is_unexplained=True, can_reconnect=True, grace_period_s=2),
    EndReason.ABANDONED: EndPolicy("failed", is_unexplained=True, can_reconnect=True),
    EndReason.ENGINE_INTERRUPTED: EndPolicy("failed", can_reconnect=True, grace_period_s=5),
    EndReason.GATEWAY_FULL: EndPolicy("busy", can_reconnect=True, grace_period_s=5),
    EndReason.GATEWAY_NOT_READY: EndPolicy("failed", can_reconnect=True, grace_period_s=5),
    EndReason.GATEWAY_STOPPED: EndPolicy("failed", can_reconnect=True, grace_period_s=5),
    EndReason.AGENT_FAILED: EndPolicy("failed", is_announced=True),
    EndReason.HEARING_FAILED: EndPolicy("failed", is_announced=True),
    EndReason.ENGINE_FAILED: EndPolicy("failed"),
    EndReason.STORE_FAILED: EndPolicy("failed"),
    EndReason.GATEWAY_FAILED: EndPolicy("failed"),
}


def estimate_screening_s(summary: str) -> int:
    """Return the longest that the callee of a transfer with `summary` can need to accept it."""
    return len(summary.encode(errors="replace")) // _SLOWEST_BYTES_PER_S + _ACCEPTANCE_S if summary else 0
