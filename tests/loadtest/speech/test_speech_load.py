"""The speech load test, against a server with injected faults and against a real gateway."""

import asyncio
import re
from contextlib import asynccontextmanager
from itertools import count
from threading import Event
from time import monotonic, sleep

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer

from offhook.client import ApiKey
from offhook.codecs.mulaw import to_int16
from offhook.errors import OffhookError
from offhook.loadtest.options import SpeechOptions
from offhook.loadtest.page import render_page
from offhook.loadtest.speech.sweep import parse_sweeps, run_speech_test
from offhook.synthesis import SchedulerConfig
from tests.support.gateway import API_KEY
from tests.support.signals import generate_sine

SOUND = to_int16(generate_sine(300, 24000, 0.1)).tobytes()
LENIENT_TARGETS_MS = (60_000, 60_000)


@pytest.fixture(autouse=True)
def disable_lag_check(monkeypatch):
    monkeypatch.setattr("offhook.loadtest.checks.MAX_LAG_MS", 60_000)


async def run_test(url, key=API_KEY, **options):
    defaults = {"seconds": 1, "rps": (20,), "transcribe": 0, "first_audio_ms": LENIENT_TARGETS_MS}
    return await run_speech_test(url, ApiKey(key), SpeechOptions(**defaults | options), lambda *_: None)


def get_failed_checks(report):
    return {check.name for check in report.checks if check.passed is False}


@asynccontextmanager
async def run_speech_server(handler):
    app = web.Application()
    app.router.add_post("/v1/audio/speech", handler)
    async with LoopbackServer(app) as server:
        yield str(server.make_url("/v1"))


async def test_injected_delay_silence_and_gaps_are_measured_within_15_ms():
    delays_ms = []  # Measured, because sleeps are not exact.
    gaps_ms = []

    async def handle_speech(request):
        requested_at = monotonic()
        response = web.StreamResponse(headers={"Content-Type": "audio/pcm"})
        await response.prepare(request)
        await asyncio.sleep(0.12)
        delays_ms.append(1000 * ((sent_at := monotonic()) - requested_at))
        await response.write(bytes(2 * 24 * 85) + SOUND)
        await asyncio.sleep(0.185 + 0.15)
        gaps_ms.append(1000 * (monotonic() - sent_at) - 185)
        await response.write(SOUND)
        return response

    async with run_speech_server(handle_speech) as url:
        report = await run_test(url, seconds=2, first_audio_ms=(200, 60_000))
    results = report.results
    assert results["first_byte_ms"].p50 == pytest.approx(np.median(delays_ms), abs=15)
    assert results["leading_silence_ms"].max == pytest.approx(85, abs=1)
    assert results["audible_ttfa_ms"].p50 == pytest.approx(np.median(delays_ms) + 85, abs=15)
    assert results["gap_ms"].p50 == pytest.approx(np.median(gaps_ms), abs=15)
    assert 30 < results["underruns"] == results["requests"] < len(delays_ms) - 1, "the warm-up is left out"
    assert get_failed_checks(report) == {"Audible first audio", "No underruns"}


async def test_load_is_open_loop():
    request_indexes = count()
    all_arrived = asyncio.Event()

    async def handle_speech(_):
        if (number := next(request_indexes)) == 15:
            all_arrived.set()
        if number:
            await all_arrived.wait()
        return web.Response(body=SOUND)

    async with run_speech_server(handle_speech) as url:
        assert (await run_test(url, warmup=0, timeout=20)).passed


async def test_errors_are_counted_by_cause_and_escaped():
    request_indexes = count()

    async def handle_speech(request):
        match next(request_indexes) % 6:
            case 0:
                return web.json_response({"error": {"message": "<script>busy</script>"}}, status=503)
            case 1:
                return web.Response(body=bytes(9600))
            case 2:
                return web.Response(body=SOUND, content_type="audio/mpeg")
            case 3:
                await (response := web.StreamResponse()).prepare(request)
                await response.write(SOUND)
                request.transport.close()
                return response
            case 4:
                await asyncio.sleep(1.5)
        return web.Response(body=SOUND)

    async with run_speech_server(handle_speech) as url:
        report = await run_test(url, timeout=1)
    assert set(report.results["error_causes"]) == {
        "HTTP 503: <script>busy</script>",
        "The audio is silent.",
        "The response is audio/mpeg, and not PCM or WAV.",
        "The response body is truncated.",
        "The request timed out after 1 s.",
    }
    assert report.results["errors"] + report.results["first_byte_ms"].count == report.results["requests"]
    page = render_page(report)
    assert get_failed_checks(report) == {"No errors"} and "&lt;script&gt;busy" in page and "<script" not in page


async def test_sweep_stops_at_first_failing_rate():
    request_indexes = count()

    async def handle_speech(_):
        return web.Response(body=SOUND, status=200 if next(request_indexes) < 40 else 503)

    async with run_speech_server(handle_speech) as url:
        report = await run_test(url, rps=(400, 10, 200, 20), seconds=0.5)
    assert [(run.rps, run.holds) for run in report.results["runs"]] == [(10, True), (20, True), (200, False)]
    assert report.passed and report.results["highest_rps_that_holds"] == report.results["rps"] == 20


async def test_sweep_sets_and_restores_scheduler_parameters(gateway):
    seen = set()
    options = SpeechOptions(seconds=0.6, rps=(20,), sweep=("max-batch=1,2", "Priority=playback"))
    report = await run_speech_test(
        gateway.url, ApiKey(API_KEY), options, lambda *_: seen.add(gateway.node.engine.scheduler_config)
    )
    assert seen - {SchedulerConfig()} == {SchedulerConfig(max_batch=size, priority="playback") for size in (1, 2)}
    assert gateway.node.engine.scheduler_config == SchedulerConfig() and len(report.results["runs"]) == 2
    assert report.results["queue_depth"] and report.results["gpu_memory_bytes"] and not report.results["errors"]


@pytest.mark.parametrize("sweep", ["batch=1", "max-batch", "max-batch=0", "max-batch=1,x", "priority=mine"])
def test_invalid_sweep_is_rejected(sweep):
    with pytest.raises(OffhookError, match="--sweep"):
        parse_sweeps([sweep])


async def test_intelligibility_check_passes_speech_and_fails_tone(start_gateway, listener, monkeypatch):
    def get_transcriber(_, language, device):
        assert (language, device) == ("en", "cpu")
        return listener

    monkeypatch.setattr("offhook.loadtest.intelligibility.ReferenceTranscriber", get_transcriber)
    gateway = await start_gateway(model="piper")
    speech = await run_test(gateway.url, rps=(2,), transcribe=2, language="en-US", extra='{"temperature": 0}')
    assert speech.results["word_error_rate"] <= 0.1 and speech.results["transcripts"]

    async def handle_tone(_):
        return web.Response(body=SOUND * 10)

    async with run_speech_server(handle_tone) as url:
        assert get_failed_checks(await run_test(url, transcribe=1, language="en")) == {"Intelligible speech"}


async def test_invalid_request_aborts_before_load(gateway):
    for key, options, cause in (("wrong", {}, "OFFHOOK_API_KEY"), (API_KEY, {"extra": '{"speed": 9}'}, "speed")):
        with pytest.raises(OffhookError, match=cause):
            await run_test(gateway.url, key, **options)
    async with gateway.create_call() as call:
        await call.wait_for("audio")
        with pytest.raises(OffhookError, match="under 1 live calls"):
            await run_test(gateway.url, sweep=("max-batch=1",))


async def test_generator_stall_fails_lag_check(gateway, monkeypatch):
    monkeypatch.setattr("offhook.loadtest.checks.MAX_LAG_MS", 15)
    options = SpeechOptions(seconds=1, rps=(5,), first_audio_ms=LENIENT_TARGETS_MS)
    report = await run_speech_test(gateway.url, ApiKey(API_KEY), options, lambda *_: sleep(0.2))
    assert "The test kept up" in get_failed_checks(report) and "fell behind" in report.conclusion


async def test_sweep_keeps_earlier_runs_after_engine_crash(gateway):
    def crash_engine(fraction, _):
        if fraction > 0.5:
            gateway.crash_engine()

    options = SpeechOptions(seconds=0.8, rps=(20,), sweep=("max-batch=1,2",))
    report = await run_speech_test(gateway.url, ApiKey(API_KEY), options, crash_engine)
    assert len(report.results["runs"]) == 1 and "The sweep finished" in get_failed_checks(report)


async def test_third_party_server_gets_no_saved_key_and_sets_sample_rate():
    keys = set()

    async def handle_speech(request):
        keys.add(request.headers.get("Authorization"))
        return web.Response(body=bytes(9600) + SOUND, headers={"Content-Type": "audio/L16; rate=48000"})

    async with run_speech_server(handle_speech) as url:
        report = await run_speech_test(
            url, ApiKey(saved="secret"), SpeechOptions(seconds=0.3, transcribe=0), lambda *_: None
        )
    assert keys == {None} and report.results["leading_silence_ms"].p50 == pytest.approx(100, abs=1)


async def test_stopped_sweep_reports_partial_run_and_restores_parameters(gateway):
    stop = Event()
    options = SpeechOptions(seconds=600, warmup=0, rps=(20, 40), sweep=("max-batch=8,9",))
    report = await run_speech_test(
        gateway.url, ApiKey(API_KEY), options, lambda _, status: re.search(": [1-9]", status) and stop.set(), stop
    )
    assert len(report.results["runs"]) == 1 and report.results["requests"] and report.results["options"].seconds < 60
    assert (
        "The test finished" in get_failed_checks(report) and gateway.node.engine.scheduler_config == SchedulerConfig()
    )
    with pytest.raises(OffhookError, match="before it had measured anything"):
        await run_speech_test(gateway.url, ApiKey(API_KEY), options, lambda *_: None, stop)
