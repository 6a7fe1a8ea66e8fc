import asyncio

import pytest

from offhook.client import ApiKey, GatewayClient
from offhook.codecs import mulaw
from offhook.errors import OffhookError
from offhook.loadtest.calls.caller import play_utterance
from offhook.loadtest.calls.metrics import compute_call_metrics
from offhook.loadtest.calls.report import run_call_test
from offhook.loadtest.calls.utterances import CallerUtterance
from offhook.loadtest.options import CallOptions
from offhook.loadtest.sip_call import SipCall
from tests.support.gateway import API_KEY
from tests.support.sip_phone import find_free_port

GREETING = "This greeting goes on and on for a good many seconds, and then for a few more. " * 3


async def test_barge_in_and_hang_up_are_inferred_and_the_record_is_found(start_gateway, callers_line):
    port = find_free_port()
    gateway = await start_gateway(greeting=GREETING, sip_listen=f"127.0.0.1:{port}")
    turns = []
    async with GatewayClient(gateway.url, ApiKey(API_KEY)) as server, SipCall(server, port) as call:
        await call.wait_for("audible")
        await asyncio.sleep(0.1)
        await play_utterance(call, CallerUtterance.from_pcm(mulaw.decode(callers_line)), turns)
        await call.wait_for("quiet")
        [call_id] = gateway.node.session_manager.sessions
        await gateway.request_api("DELETE", f"/calls/{call_id}")
        end_s = await call.wait_for("closed")
    metrics = compute_call_metrics(call.timeline, turns, end_s)
    assert call.id == call_id
    assert metrics.greeting_s is not None
    assert (len(metrics.barge_ins_s), metrics.missed_barge_ins, metrics.stale_s) == (1, 0, 0)


async def test_load_test_reports_calls_that_a_full_gateway_declines(start_gateway, callers_line):
    port = find_free_port()
    gateway = await start_gateway(sip_listen=f"127.0.0.1:{port}", max_calls=1)
    options = CallOptions(calls=2, seconds=1, ramp=0, carrier="sip", sip_port=port)
    audio = [mulaw.decode(callers_line)]
    report = await run_call_test(gateway.url, ApiKey(API_KEY), audio, options, lambda *_: None, asyncio.Event())
    assert (report.results["calls"], report.results["failures"]) == (2, 1)
    assert "gateway_full" in str(report.failure_causes)


def test_options_that_sip_cannot_apply_are_rejected():
    with pytest.raises(OffhookError, match="--carrier sip cannot be used with"):
        CallOptions(carrier="sip", delay_ms=50)
