"""The call load test, against a real gateway."""

import asyncio
import json
import random
from datetime import UTC, datetime
from threading import Event
from time import monotonic

import pytest

from offhook.call.events import EndCall
from offhook.client import ApiKey
from offhook.codecs import mulaw
from offhook.codecs.files import open_audio_writer
from offhook.errors import OffhookError
from offhook.gateway.agents.demo import DemoAgent
from offhook.loadtest.calls.report import run_call_test
from offhook.loadtest.calls.utterances import read_recordings
from offhook.loadtest.network import DelayLine, Network
from offhook.loadtest.options import CallOptions
from offhook.loadtest.page import render_page
from offhook.recognition.activity import ActivityTracker
from tests.support.gateway import API_KEY, wait_until
from tests.support.signals import generate_noise


@pytest.fixture
def run_test(callers_line, monkeypatch):
    monkeypatch.setattr("offhook.loadtest.calls.caller.BARGE_IN_AFTER_S", (0.5, 0.5))

    def run_test(gateway, key=API_KEY, stop=None, **options):
        options = CallOptions(**{"calls": 3, "ramp": 0.3, "interrupt": 1} | options)
        return run_call_test(gateway.url, ApiKey(key), [mulaw.decode(callers_line)], options, lambda *_: None, stop)

    return run_test


def get_failed_checks(report):
    return {check.name for check in report.checks if check.passed is False} - {"The test kept up"}


async def test_latencies_include_network_delay(gateway, run_test):
    report = await run_test(gateway, seconds=6, delay_ms=150, jitter_ms=20)
    results = report.results
    assert [results[name] for name in ("calls", "failures", "missed_barge_ins", "stale_audio_ms")] == [3, 0, 0, 0]
    assert results["answer_ms"].count == 3 <= min(results["reply_ms"].count, results["barge_in_ms"].count)
    assert results["answer_ms"].p50 > 6 * 150 and results["barge_in_ms"].p50 > 2 * 150 and results["reply_ms"].p50 > 800
    assert results["cpu_ms_per_call_second"] > 0 and results["cost"].per_million_characters
    assert "Barge-in delay" in get_failed_checks(report)


async def test_missed_barge_ins_and_refused_calls_fail_checks(start_gateway, run_test, monkeypatch):
    monkeypatch.setattr(ActivityTracker, "update", lambda *_: None)
    report = await run_test(await start_gateway(max_calls=2), seconds=2.5)
    assert report.results["missed_barge_ins"] == 2 and {"No missed barge-ins", "No failures"} <= get_failed_checks(
        report
    )
    assert list(report.results["failure_causes"]) == ["The gateway was at its --max-calls. (gateway_full)"]
    page = render_page(report)
    assert page.index("gateway_full") < page.index("Answer time")


async def test_dropped_calls_report_the_records_error(gateway, run_test):
    test = asyncio.create_task(run_test(gateway, seconds=2))
    await wait_until(lambda: len(gateway.node.session_manager.sessions) == 3)
    call_id = next(iter(gateway.node.session_manager.sessions))
    gateway.crash_engine()
    causes = (await test).results["failure_causes"]
    record = await gateway.get_record(call_id)
    assert record["error"] and causes[f"{record['error']} ({record['end_reason']})"] == 3


async def test_unresponsive_or_disconnecting_agent_fails_checks(start_gateway, run_test, monkeypatch):
    gateway = await start_gateway(greeting="x" * 60)
    monkeypatch.setattr(DemoAgent, "handle_action", lambda *_: None)
    started_at = datetime.now(UTC)
    report = await run_test(gateway, seconds=4.5, calls=1, reply_ms=(400, 500))
    assert "Reply time" in get_failed_checks(report)
    [chart] = [chart for chart in report.charts if chart.title.startswith("Reply time")]
    assert dict(chart.lines["Reply time"])[99] == pytest.approx(report.results["reply_ms"].p99, abs=0.001)
    assert chart.targets == (400, 500)
    assert started_at <= datetime.fromisoformat(json.loads(report.encode_json())["started_at"]) <= datetime.now(UTC)
    page = render_page(report)
    assert f"{report.started_at:%Y-%m-%d %H:%M} UTC" in page and "p95 target" in page and "p99 target" in page

    async def hang_up(_, reply):
        reply(EndCall())

    monkeypatch.setattr(DemoAgent, "run", hang_up)
    monkeypatch.setattr("offhook.loadtest.calls.run.WARM_UP_TIMEOUT_S", 0.1)
    assert {"The calls stayed up", "The agent spoke"} <= get_failed_checks(await run_test(gateway, seconds=1.5))


async def test_played_greetings_are_transcribed(start_gateway, run_test, listener, monkeypatch):
    monkeypatch.setattr("offhook.loadtest.intelligibility.ReferenceTranscriber", lambda *_, **__: listener)
    gateway = await start_gateway(
        model="piper", greeting="Thank you for calling the library. We are open from early morning."
    )
    report = await run_test(gateway, calls=1, seconds=4, interrupt=0)
    [transcript] = report.results["transcripts"]
    assert transcript.reference.startswith("Thank you for calling") and report.results["word_error_rate"] < 0.4


async def test_stopped_test_counts_and_ends_live_calls(gateway, run_test):
    test = asyncio.create_task(run_test(gateway, stop=(stop := Event()), seconds=600))
    await wait_until(lambda: len(gateway.node.session_manager.sessions) == 3)
    stop.set()
    report = await test
    assert (report.results["calls"], report.results["failures"]) == (3, 0) and "The test finished" in get_failed_checks(
        report
    )
    await wait_until(lambda: not gateway.node.session_manager.sessions)


async def test_wrong_key_error_names_variable(gateway, run_test):
    with pytest.raises(OffhookError, match="OFFHOOK_API_KEY"):
        await run_test(gateway, "wrong")


async def test_delay_line_preserves_order_under_jitter():
    arrived = []
    sent_at = monotonic()

    async def deliver(number):
        arrived.append((number, monotonic() - sent_at))

    line = DelayLine(Network(0.05, 0.1, random.Random(1)), deliver)
    for number in range(50):
        await line.send(number)
    running = asyncio.create_task(line.run())
    await wait_until(lambda: len(arrived) == 50)
    running.cancel()
    assert [number for number, _ in arrived] == list(range(50)) and arrived[0][1] > 0.05 and arrived[-1][1] > 0.14


def test_read_recordings_accepts_any_format_and_names_invalid_file(tmp_path):
    for name in ("a 10:30.WAV", "b.mp3"):
        with open_audio_writer(tmp_path / name, 44100) as write:
            write(generate_noise(44100))
    for name in ("notes.txt", "._b.mp3"):
        (tmp_path / name).write_text("Not audio.")
    assert [len(pcm) for pcm in read_recordings(tmp_path)] == [8000, 8000]
    (tmp_path / "c.wav").write_text("Not audio.")
    with pytest.raises(OffhookError, match=r"c\.wav"):
        read_recordings(tmp_path)
