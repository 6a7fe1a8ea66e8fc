from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from offhook.call.events import Ended, EndReason
from offhook.gateway.calls.end_reasons import END_POLICIES
from offhook.gateway.calls.next_step import (
    MAX_ATTEMPTS,
    MAX_RECOVERIES,
    Fallback,
    HangUp,
    Reconnect,
    Transfer,
    decide_next_step,
)
from offhook.gateway.calls.session_config import DialRequest, SessionConfig
from offhook.gateway.calls.state import LEASE_S, CallRecord, CallState, Lease
from offhook.gateway.calls.transitions import release_lease

NOW = datetime(2027, 1, 2, tzinfo=UTC)
LIVE_CALL = CallState(CallRecord(id="CA1", direction="inbound", from_="", to=""), SessionConfig("CA1"), Lease("node"))


def test_every_end_reason_has_a_policy():
    assert END_POLICIES.keys() == set(EndReason)


@pytest.mark.parametrize(
    ("reasons", "expected", "expected_once_finalized"),
    [
        ("caller_hung_up agent_hung_up caller_silent time_limit not_connected", HangUp(), HangUp()),
        ("operator_hung_up", HangUp(overrides_app=True), HangUp(overrides_app=True)),
        ("transferred", Transfer("+12025550199"), HangUp(overrides_app=True)),
        ("connection_lost engine_interrupted gateway_full gateway_not_ready gateway_stopped", Reconnect(), Fallback()),
        ("agent_failed hearing_failed", Fallback(is_announced=True), Fallback(is_announced=True)),
        ("engine_failed store_failed gateway_failed", Fallback(), Fallback()),
    ],
)
def test_next_step_by_end_reason(reasons, expected, expected_once_finalized):
    for reason in reasons.split():
        outcome = Ended(EndReason(reason), transfer_to="+12025550199" if reason == "transferred" else None)
        assert decide_next_step(release_lease(LIVE_CALL, outcome), NOW) == expected
        assert decide_next_step(LIVE_CALL.with_outcome(outcome), NOW) == expected_once_finalized


def test_orphaned_call_reconnects_within_retry_limits():
    assert decide_next_step(LIVE_CALL, NOW) == Reconnect()
    assert decide_next_step(replace(LIVE_CALL, expired_at=NOW - timedelta(seconds=2 * LEASE_S)), NOW) == Reconnect()
    for state in (
        replace(LIVE_CALL, expired_at=NOW - timedelta(seconds=2 * LEASE_S + 1)),
        LIVE_CALL.with_lease(Lease(attempt_count=MAX_ATTEMPTS)),
        LIVE_CALL.with_lease(Lease(), recoveries=MAX_RECOVERIES),
    ):
        assert decide_next_step(state, NOW) == Fallback()


def test_unreadable_state_uses_fallback():
    assert decide_next_step(None, NOW) == Fallback()


@pytest.mark.parametrize("continuation", [None, ("<Response/>", "https://app.example.com")])
def test_failed_voicemail_hangs_up(continuation):
    request = DialRequest(to="+12025550142", from_="+12025550100", voicemail="Call us.")
    state = replace(LIVE_CALL, config=SessionConfig("CA1", dial_request=request, continuation=continuation))
    state = state.with_lease(Lease(), answered_by="machine_end_beep").with_outcome(Ended(EndReason.ENGINE_FAILED))
    assert decide_next_step(state, NOW) == HangUp(overrides_app=bool(continuation))
