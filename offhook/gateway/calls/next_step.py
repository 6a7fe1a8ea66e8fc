"""Decides what follows a session. A carrier only renders the decision in its own protocol."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from offhook.gateway.calls.end_reasons import END_POLICIES
from offhook.gateway.calls.state import LEASE_S, CallState

MAX_ATTEMPTS = 12
MAX_RECOVERIES = 5  # A call that crashes its node must not crash every node in turn.


@dataclass(frozen=True)
class Transfer:
    """Connect the caller to `to`. If nobody answers, resume the call."""

    to: str
    summary: str = ""
    """If set, the callee hears it first, and the call resumes unless the callee accepts."""


@dataclass(frozen=True)
class Reconnect:
    """Offer the call a new stream. If that is impossible, finalize the call and decide again."""


@dataclass(frozen=True)
class Fallback:
    """Transfer the caller to `--fallback-to`. Without one, apologize unless `is_announced`, and hang up."""

    is_announced: bool = False


@dataclass(frozen=True)
class HangUp:
    """End the call. Further instructions from the user's app take precedence unless `overrides_app`."""

    overrides_app: bool = False


NextStep = Transfer | Reconnect | Fallback | HangUp


def decide_next_step(state: CallState | None, now: datetime) -> NextStep:
    """Return the step that follows a session. For a finalized call it is always `Fallback` or `HangUp`.

    `state` is None if it could not be read, which counts as a failure.
    """
    if state is None:
        return Fallback()
    outcome = state.outcome
    policy = END_POLICIES[outcome.reason]
    if not state.is_finalized:
        if outcome.transfer_to:
            return Transfer(outcome.transfer_to, state.config.transfer_summary)
        if policy.can_reconnect and _is_within_retry_limits(state, now):
            return Reconnect()
    if policy.overrides_app:
        return HangUp(overrides_app=True)
    if state.voicemail_message:  # An answering machine must record neither the fallback nor the app's continuation.
        return HangUp(overrides_app=state.config.continuation is not None)
    return HangUp() if policy.is_normal else Fallback(policy.is_announced)


def _is_within_retry_limits(state: CallState, now: datetime) -> bool:
    is_stale = state.expired_at and now - state.expired_at > timedelta(seconds=2 * LEASE_S)
    return not is_stale and state.lease.attempt_count < MAX_ATTEMPTS and state.record.recoveries < MAX_RECOVERIES
