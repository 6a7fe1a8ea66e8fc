"""State transitions between a call's sessions. Each returns the new state, or None to leave the state unchanged.

    queued ─▶ ringing ─▶ offered ─▶ leased ─▶ finalized
                            ▲          │
                            └ released ┘   refused, disconnected, handed over, or transferring

A released call appears as in progress until its lease expires, and then as ended for the reason it was released.
"""

from msgspec.structs import replace

from offhook.call.events import RESUMABLE_END_REASONS, Ended, EndReason
from offhook.gateway.calls.end_reasons import END_POLICIES, CallStatus, estimate_screening_s
from offhook.gateway.calls.session_config import RECOVERED, SessionConfig
from offhook.gateway.calls.state import LIVE_STATUSES, CallState, Lease

_LEASE_S_BY_STATUS: dict[CallStatus, float] = {"queued": 25 * 3600, "ringing": 15 * 60, "in-progress": 4 * 3600}
QUEUED_LEASE = Lease(duration_s=_LEASE_S_BY_STATUS["queued"])


def apply_carrier_status(state: CallState, status: CallStatus, error: str | None) -> CallState | None:
    """A carrier's status reports may repeat, and may arrive in any order."""
    if state.is_finalized:
        return None
    if status in LIVE_STATUSES:
        is_newer = LIVE_STATUSES.index(status) > LIVE_STATUSES.index(state.record.status)
        return state.with_lease(Lease(duration_s=_LEASE_S_BY_STATUS[status]), status=status) if is_newer else None
    if status != "completed" and not state.record.session_id:
        return state.with_outcome(Ended(EndReason.NOT_CONNECTED, error), status)
    return state.with_outcome(attribute_to_caller(state.outcome))


def attribute_to_caller(outcome: Ended) -> Ended:
    """Return the outcome of a call whose caller is now known to have hung up."""
    return Ended(EndReason.CALLER_HUNG_UP) if END_POLICIES[outcome.reason].is_unexplained else outcome


def inherit_dial_request(config: SessionConfig, state: CallState) -> SessionConfig:
    """A dial request's greeting and voice apply to the first session only, and its parameters to every session."""
    request = state.config.dial_request
    if request and state.record.session_id:
        request = replace(request, greeting=None, voice=None, language=None, voicemail=None)
    return replace(config, dial_request=request)


def offer_stream(state: CallState, config: SessionConfig, answered_by: str | None) -> CallState | None:
    """A repeated or replayed offer changes nothing."""
    is_outbound = state.config.dial_request is not None
    if state.is_finalized or state.lease.node_id or state.record.session_id or (state.expired_at and not is_outbound):
        return None
    return replace(state, config=inherit_dial_request(config, state)).with_lease(
        Lease(),
        status="in-progress" if is_outbound else state.record.status,
        answered_by=answered_by or state.record.answered_by,
    )


def can_start_session(state: CallState, config: SessionConfig) -> bool:
    if state.record.session_id != config.session_id and (config.relay or state.record.session_id):
        # Only the user's app may start a second session.
        return bool(config.relay) and state.outcome.reason is not EndReason.OPERATOR_HUNG_UP
    return not (state.is_finalized or state.lease.node_id or END_POLICIES[state.outcome.reason].is_normal)


def acquire_lease(state: CallState, config: SessionConfig, node_id: str) -> CallState:
    record = state.record.with_session(config.session_id)
    recovery_count = record.recoveries + (config.resume_reason == RECOVERED)
    return CallState(record, config).with_lease(Lease(node_id), recoveries=recovery_count)


def refuse_session(state: CallState, config: SessionConfig, refusal: Ended) -> CallState:
    record = state.record.with_session(config.session_id) if config.relay else state.record
    return release_lease(replace(state, record=record, config=config), refusal)


def release_lease(state: CallState, outcome: Ended) -> CallState:
    grace_period_s = END_POLICIES[outcome.reason].grace_period_s
    if grace_period_s is None:
        return state.with_outcome(outcome)
    if outcome.transfer_to:
        grace_period_s += estimate_screening_s(state.config.transfer_summary)
    lease = Lease(None, grace_period_s, outcome, state.lease.attempt_count)
    return state.with_lease(lease, transferred_to=outcome.transfer_to)


def release_orphaned_lease(state: CallState) -> CallState | None:
    return release_lease(state, state.outcome) if state.lease.node_id else None


def resume_call(state: CallState, reason: str | None) -> CallState | None:
    if state.is_finalized:
        return None
    was_interrupted = state.lease.node_id or state.outcome.reason in RESUMABLE_END_REASONS
    config = replace(
        state.config, resume_reason=reason or (RECOVERED if was_interrupted else state.config.resume_reason)
    )
    lease = Lease(attempt_count=state.lease.attempt_count + 1)
    return replace(state, config=config).with_lease(lease, transferred_to=None)
