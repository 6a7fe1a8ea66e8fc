"""The state updates that can wait for Redis. They are data, so that the spool can store them."""

import secrets
import time

from msgspec import Struct, field

from offhook.call.events import Ended
from offhook.gateway.calls import transitions
from offhook.gateway.calls.end_reasons import CallStatus
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState


class _Update(Struct, kw_only=True, frozen=True):
    call_id: str
    id: str = field(default_factory=lambda: f"{time.time_ns()}-{secrets.token_hex(4)}")
    """Sorts in order of creation."""


class FinalizeCall(_Update, kw_only=True, frozen=True, tag="finalize"):
    outcome: Ended
    status: CallStatus | None

    def __call__(self, state: CallState | None) -> CallState | None:
        return state.with_outcome(self.outcome, self.status) if state and not state.is_finalized else None


class ReportStatus(_Update, kw_only=True, frozen=True, tag="status"):
    status: CallStatus
    error: str | None

    def __call__(self, state: CallState | None) -> CallState | None:
        return state and transitions.apply_carrier_status(state, self.status, self.error)


class RejectCall(_Update, kw_only=True, frozen=True, tag="reject"):
    record: CallRecord
    """The initial record, if the call has none."""
    failure: Ended
    replaces_outcome: bool

    def __call__(self, state: CallState | None) -> CallState | None:
        state = state or CallState(self.record, SessionConfig(self.call_id))
        if state.lease.node_id or (state.is_finalized and not self.replaces_outcome):
            return None
        return state.with_outcome(self.failure)


CallUpdate = FinalizeCall | ReportStatus | RejectCall
