"""Recordings of whole calls, through the API."""

import asyncio
import io
import wave

import aiohttp
import numpy as np
import pytest
from aiohttp import web

from offhook.codecs import mulaw
from offhook.codecs.mulaw import SAMPLE_RATE, SILENCE
from offhook.errors import OffhookError
from offhook.gateway.recordings.audio import MULAW, build_wav_header
from offhook.gateway.recordings.backends import open_backend
from offhook.gateway.store.schema import get_call_key
from tests.gateway.carriers.callers import SipCaller, WebhookCaller
from tests.support.fake_carriers import CARRIER_VARIABLES, WEBHOOK_CARRIERS
from tests.support.gateway import BEARER, drop_connection, wait_until
from tests.support.sip_phone import find_free_port

S3_URL = "s3://calls/audio"
LONG_GREETING = "x" * 300


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "recordings"


async def request_recording(gateway, call_id, method="GET", **headers):
    url = f"{gateway.url}/v1/calls/{call_id}/recording"
    async with gateway.http.request(method, url, headers=BEARER | headers) as response:
        return response, await response.read()


async def fetch_channels(gateway, call_id):
    """Return the caller's and the agent's audio as mu-law."""
    response, content = await request_recording(gateway, call_id)
    assert (response.status, response.content_type) == (200, "audio/wav"), content
    with wave.open(io.BytesIO(content)) as file:
        assert (file.getnchannels(), file.getframerate(), file.getsampwidth()) == (2, SAMPLE_RATE, 2)
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16).reshape(-1, 2) / mulaw.FULL_SCALE
    return mulaw.encode(samples[:, 0]), mulaw.encode(samples[:, 1])


async def get_error(gateway, call_id):
    status, body = await gateway.get_json(f"/v1/calls/{call_id}/recording")
    return status, body["error"]["code"]


async def wait_for_incident(gateway, kind):
    async with asyncio.timeout(20):
        while True:
            causes = {item["kind"]: item["cause"] for item in (await gateway.get_json("/v1/incidents"))[1]["data"]}
            if kind in causes:
                return causes[kind]
            await asyncio.sleep(0.05)


def measure_voiced_s(audio):
    return np.count_nonzero(abs(mulaw.decode(audio)) > 0.001) / SAMPLE_RATE


def normalize_mulaw(audio):
    """Mu-law has two codes for zero."""
    return mulaw.encode(mulaw.decode(audio))


async def test_every_carrier_is_recorded_without_cleared_audio(start_gateway, directory, callers_line):
    sip_address = f"127.0.0.1:{find_free_port()}"
    gateway = await start_gateway(
        CARRIER_VARIABLES, recordings=str(directory), greeting=LONG_GREETING, sip_listen=sip_address
    )

    async def run_call(caller):
        async with caller.exit_stack:
            await caller.start_call()
            await wait_until(lambda: len(caller.voiced_audio) > SAMPLE_RATE / 2)
            caller.send_audio(callers_line)
            await caller.wait_for_record(lambda record: record["turns"][0]["interrupted"])
            await asyncio.sleep(0.5)
            heard_s = measure_voiced_s(bytes(caller.voiced_audio))
            await caller.hang_up()
            caller_audio, agent_audio = await fetch_channels(gateway, (await caller.wait_for_record())["id"])
        assert measure_voiced_s(agent_audio) == pytest.approx(heard_s, abs=0.25), caller.carrier
        assert measure_voiced_s(caller_audio) > 0.5, caller.carrier

    callers = [WebhookCaller(gateway, carrier) for carrier in WEBHOOK_CARRIERS]
    await asyncio.gather(*map(run_call, [*callers, SipCaller(gateway, sip_address)]))
    assert directory.stat().st_mode & 0o077 == 0


async def test_moved_and_resumed_call_keeps_all_audio_until_erased(start_gateway, redis_url, s3, app):
    settings = {"recordings": S3_URL, "redis_url": redis_url, "agent_url": app.ws_url, "dial_allow": ("+1",)}
    first = await start_gateway(**settings)
    second = await start_gateway(**settings, public_url=first.url)
    markers = [bytes([code]) * 800 for code in (0x60, 0x61, 0x62)]
    async with first.create_call(via=[first, first, second, second, second, second]) as call:

        async def send_marker(marker):
            await app.receive_message("setup")
            end_s = call.send_audio(marker) + 0.3
            await wait_until(lambda: len(call.sent_audio) > end_s * SAMPLE_RATE)

        await send_marker(markers[0])
        drop_connection(call.socket)
        await send_marker(markers[1])
        assert call.id in second.node.session_manager.sessions
        call.twilio.dial_status = "no-answer"
        await first.request_api("POST", f"/calls/{call.id}/transfer", {"to": "+12025550150"})
        await send_marker(markers[2])
        await first.request_api("DELETE", f"/calls/{call.id}")
    caller_audio, agent_audio = await fetch_channels(first, call.id)
    assert caller_audio.replace(SILENCE, b"") == b"".join(markers)
    assert measure_voiced_s(agent_audio) > 0.1, "the announcement after the failed transfer"

    s3.error_code = "AccessDenied"
    assert await get_error(first, call.id) == (503, "recordings_unavailable")
    assert (await first.request_api("DELETE", f"/calls/{call.id}/record"))[0] == 503
    s3.failing_key_prefix = "audio/"  # The listing succeeds, so the failure follows the response's headers.
    with pytest.raises(aiohttp.ClientPayloadError):
        await request_recording(first, call.id)
    s3.error_code = None
    assert len(s3.objects) == 3 and all(key.startswith("audio/") for key in s3.objects)
    assert (await first.request_api("DELETE", f"/calls/{call.id}/record"))[0] == 204
    assert not s3.objects
    assert await get_error(second, call.id) == (404, "call_not_found")


async def test_call_that_is_erased_while_recording_leaves_no_audio(start_gateway, redis_url, directory):
    owner, other = [await start_gateway(recordings=str(directory), redis_url=redis_url) for _ in range(2)]
    async with owner.create_call() as call:
        await wait_until(lambda: any(directory.rglob("*.wav")))
        await other.node.store.delete_call(call.id)  # As after a stall of the owner, which makes the call look ended.
    await wait_until(lambda: not any(directory.iterdir()))


async def test_expired_recording_is_deleted_and_other_files_are_kept(start_gateway, directory):
    gateway = await start_gateway(recordings=str(directory), keep_days=0.00001)
    async with gateway.create_call() as call:
        await call.wait_for("playing")
    await fetch_channels(gateway, call.id)
    [chunk] = directory.rglob("*.wav")
    (notes := chunk.with_name("notes.txt")).touch()
    await wait_until(lambda: not chunk.exists())
    assert not await gateway.node.redis.exists(get_call_key(call.id))
    assert notes.exists()


@pytest.mark.parametrize("is_over_reply", [False, True])
async def test_spoken_card_number_is_removed_from_stored_chunks(
    start_gateway, directory, app, callers_line, monkeypatch, is_over_reply
):
    """Speech over a reply that cannot be interrupted is never saved as a turn."""
    monkeypatch.setattr("offhook.gateway.recordings.chunk_buffer.CHUNK_SAMPLES", 2000)
    monkeypatch.setattr("offhook.gateway.recordings.writer.LATE_AUDIO_SAMPLES", 0)

    async def handle_transcription(_):
        return web.json_response({"text": "It is 4242 4242 4242 4242."})

    def read_stored_caller_audio():
        return b"".join(path.read_bytes()[44::2] for path in directory.rglob("*.wav")).replace(SILENCE, b"")

    app.pages["/v1/audio/transcriptions"] = handle_transcription
    settings = {"agent_url": app.ws_url} if is_over_reply else {}
    gateway = await start_gateway(recordings=str(directory), stt=app.url, greeting="", **settings)
    async with gateway.create_call() as call:
        if is_over_reply:
            await app.receive_message("setup")
            await app.send("text", token=LONG_GREETING, last=True, interruptible=False)
            await call.wait_for("playing")
        call.send_audio(callers_line)
        await wait_until(read_stored_caller_audio)
        await call.wait_for("playing")
        await wait_until(lambda: not read_stored_caller_audio())
        roles = {turn["role"] for turn in (await gateway.get_record(call.id))["turns"]}
    assert ("caller" in roles) != is_over_reply
    caller_audio, agent_audio = await fetch_channels(gateway, call.id)
    assert not measure_voiced_s(caller_audio)
    assert is_over_reply or not measure_voiced_s(agent_audio), "the agent repeats the number"


async def test_failing_or_slow_store_is_reported_and_harms_no_call(start_gateway, s3, monkeypatch):
    monkeypatch.setattr("offhook.gateway.recordings.writer.SLOW_WRITE_S", 0.2)
    gateway = await start_gateway(recordings=S3_URL, greeting=LONG_GREETING)
    s3.error_code = "QuotaExceeded"
    async with gateway.create_call() as call:
        assert await wait_for_incident(gateway, "recording_failed") == "S3 returned QuotaExceeded"
        s3.is_responsive.clear()
        await wait_for_incident(gateway, "recording_slow")
        await wait_until(lambda: len(call.played_audio) > 1.5 * SAMPLE_RATE)
    assert not call.get_event_times("quiet")
    assert (await gateway.get_json("/ready"))[0] == 200
    s3.error_code = None
    s3.is_responsive.set()
    assert (
        normalize_mulaw(call.played_audio).strip(SILENCE)[:SAMPLE_RATE] in (await fetch_channels(gateway, call.id))[1]
    )

    monkeypatch.setattr("offhook.gateway.recordings.writer.MAX_BACKLOG_BYTES", 0)
    s3.error_code = "QuotaExceeded"
    async with gateway.create_call() as call:
        await call.wait_for("playing")
    assert "discarded" in await wait_for_incident(gateway, "recording_lost")


async def test_stored_format_ranges_and_errors(start_gateway, directory):
    gateway = await start_gateway(recordings=str(directory))
    await gateway.ring_call()
    assert await get_error(gateway, "CA1") == (404, "recording_not_found")
    call_directory = directory / (await gateway.get_record("CA1"))["started_at"][:10] / "CA1"
    call_directory.mkdir(parents=True)
    # The first session stalled, and overlaps the second. The third follows a gap.
    for name, block, count in [("0-0", b"ab", 30), ("20-20", b"cd", 20), ("90000-90000", b"ef", 10)]:
        (call_directory / f"v1-{name}.wav").write_bytes(build_wav_header(MULAW, count) + block * count)
    gap = SILENCE * 89_960
    expected = b"a" * 20 + b"c" * 20 + gap + b"e" * 10, b"b" * 20 + b"d" * 20 + gap + b"f" * 10
    assert await fetch_channels(gateway, "CA1") == expected

    _, whole = await request_recording(gateway, "CA1")
    ranges = {"0-0": whole[:1], "41-126": whole[41:127], "205-": whole[205:], "-43": whole[-43:], "0-9999999": whole}
    for byte_range, expected_content in ranges.items():
        response, content = await request_recording(gateway, "CA1", Range=f"bytes={byte_range}")
        assert (response.status, content) == (206, expected_content)
    assert response.headers["Content-Range"] == f"bytes 0-{len(whole) - 1}/{len(whole)}"
    response, _ = await request_recording(gateway, "CA1", Range=f"bytes={len(whole)}-")
    assert (response.status, response.headers["Content-Range"]) == (416, f"bytes */{len(whole)}")
    assert (await request_recording(gateway, "CA1", Range="bytes=0-1,5-6"))[1] == whole
    assert (await request_recording(gateway, "CA1", "HEAD"))[0].content_length == len(whole)

    (call_directory / "v1-0-80000.wav#1").touch()  # As a process leaves it when it is killed during a write.
    (call_directory / "v2-0.opus").touch()
    assert await get_error(gateway, "CA1") == (409, "unknown_format")
    await gateway.node.redis.hset(get_call_key("CA1"), "format", "2")
    assert (await gateway.request_api("DELETE", "/calls/CA1/record"))[0] == 204
    assert not call_directory.exists()


async def test_recordings_are_off_by_default(gateway):
    await gateway.ring_call()
    assert await get_error(gateway, "CA1") == (404, "recordings_disabled")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("gs://calls", "must be a directory or s3://"),
        ("s3://", "must look like s3://BUCKET/PREFIX"),
        ("s3://key:secret@calls", "must look like s3://BUCKET/PREFIX"),
        ("s3://calls", "needs S3 credentials"),
        (f"{__file__}/calls", "cannot be opened.*Not a directory"),
    ],
)
def test_invalid_url_is_rejected(url, message):
    with pytest.raises(OffhookError, match=message):
        open_backend(url)
