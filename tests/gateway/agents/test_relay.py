"""--agent-url, over real sockets."""

import asyncio
import struct
from types import SimpleNamespace
from urllib.parse import unquote

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Loopback
from yarl import URL

from examples import agent as example
from offhook.call.actions import Prompt
from offhook.call.config import CallConfig
from offhook.codecs import mulaw
from offhook.codecs.files import open_audio_writer
from offhook.errors import OffhookError
from offhook.gateway.agents.relay import connection
from offhook.gateway.agents.relay.agent import RelayAgent, RelayServices
from offhook.gateway.agents.relay.clips import fetch_clip
from offhook.gateway.calls.session_config import RelayConfig, SessionConfig
from offhook.gateway.signing import Signer
from offhook.synthesis import Voice
from tests.support.gateway import AUTH_TOKEN, drop_connection, sign_request, wait_until
from tests.support.signals import compute_dbfs, generate_sine

ONE_SECOND_TEXT = "x" * 15  # Of tone.


async def test_setup_text_dtmf_interrupt_and_end_messages(start_gateway, app):
    gateway = await start_gateway(agent_url=app.ws_url, greeting="Hi there.")
    async with gateway.create_call() as call:
        setup = await app.receive_message("setup")
        assert (setup["callSid"], setup["from"], setup["callType"]) == (call.id, "+12025550142", "PSTN")
        assert setup["sessionId"].startswith("VX") and setup["customParameters"] == {}
        greeted = await call.wait_for("quiet")
        for token in ("We open", " at nine, ", "and we close at five ", "in the evening. On"):
            await app.send("text", token=token)
        await call.wait_for("playing", after=greeted)
        await asyncio.sleep(0.8)
        await call.send_dtmf("7")
        interrupt = await app.receive_message("interrupt")
        assert (
            "We open at nine, and we".startswith(interrupt["utteranceUntilInterrupt"])
            and interrupt["utteranceUntilInterrupt"]
        )
        assert interrupt["durationUntilInterruptMs"] > 600 and await app.receive_message("dtmf") == {
            "type": "dtmf",
            "digit": "7",
        }
        await app.send("text", token=" Sundays too.", last=True)
        await app.send("text", token="Thanks, goodbye.", last=True)
        await app.send("end", handoffData="{}")
        closed = await call.wait_for("closed")
    assert closed - call.get_event_times("playing")[-1] > 1 and call.say_text == ""
    record = await gateway.get_record(call.id)
    assert (record["end_reason"], record["handoff_data"]) == ("agent_hung_up", "{}")
    assert [turn["text"][-8:] for turn in record["turns"]] == ["i there.", "ning. On", "", "goodbye."]
    await wait_until(lambda: app.socket.closed)


async def test_invalid_messages_do_not_end_call(start_gateway, app):
    gateway = await start_gateway(agent_url=app.ws_url)
    async with gateway.create_call() as call:
        invalid_messages = [
            ("text", {"token": None}),
            ("end", {"handoffData": {}}),
            ("language", {}),
            ("play", {"loop": -1}),
        ]
        for kind, fields in [*invalid_messages, ("sendDigits", {"digits": "1x"})] + [("sing", {})] * 4:
            await app.send(kind, **fields)
            assert "Invalid message" in (await app.receive_message("error"))["description"]
        await app.send("text", token="", last=True)
        for _ in range(30):
            await app.socket.send_str("{")
        await app.send("text", token="Hi.", last=True)
        await app.send("end")
        await call.wait_for("closed")
    record = await gateway.get_record(call.id)
    assert (record["end_reason"], record["turns"][0]["heard"]) == ("agent_hung_up", "Hi.")
    assert [message["type"] for message in app.messages].count("error") == 9 + 10


async def test_agent_fails_only_when_it_stops_answering_pings(start_gateway, app, monkeypatch):
    async def handle_socket(request):
        await (socket := web.WebSocketResponse(autoping=False)).prepare(request)
        async for frame in socket:
            if frame.type is aiohttp.WSMsgType.PING:
                pings.append(frame)
                if len(pings) < 3:
                    await socket.pong(frame.data)
        return socket

    pings = []
    app.pages["/ws"] = handle_socket
    monkeypatch.setattr(connection, "HEARTBEAT_S", 0.4)
    gateway = await start_gateway(agent_url=app.ws_url, failure_message="")
    async with gateway.create_call() as call:
        await call.wait_for("closed")
    assert len(pings) == 3 and "pings" in (await gateway.get_record(call.id))["error"]


@pytest.mark.parametrize("signed_form", ["fields", "whole URL", "decoded path"])
@pytest.mark.parametrize("path", ["/a%3Ab%40c", ""])
async def test_socket_url_is_sent_as_written_with_each_signature_form(app, monkeypatch, path, signed_form):
    origin = app.ws_url.removesuffix("/ws")
    query = "?to=sip%3Aa%40b&ids[]=%2B1"
    fields = {"to": "sip:a@b", "ids[]": "+1"}
    expected_headers = {
        "fields": sign_request(origin + path, fields),
        "whole URL": sign_request(origin + (path or "/") + query),
        "decoded path": sign_request(origin + unquote(path), fields),
    }[signed_form]
    raw_paths = []

    async def handle_socket(request):
        raw_paths.append(request.raw_path)
        if len(raw_paths) == 1:
            raise web.HTTPServiceUnavailable
        if not expected_headers.items() <= request.headers.items():
            raise web.HTTPForbidden
        await (socket := web.WebSocketResponse()).prepare(request)
        return socket

    app.pages[unquote(path) or "/"] = handle_socket
    monkeypatch.setattr(connection, "RETRY_DELAYS_S", (0,))
    async with aiohttp.ClientSession() as http:
        await (await connection.connect_to_app(http, Signer(AUTH_TOKEN), origin + path + query)).close()
    assert set(raw_paths) == {(path or "/") + query}


@pytest.mark.parametrize(("language", "expected"), [("multi", ["en", "es", "es"]), ("fr-FR", ["fr-FR"] * 3)])
async def test_prompt_reports_detected_language_for_multi(app, stack, language, expected):
    http = await stack.enter_async_context(aiohttp.ClientSession())
    voice_mapper = SimpleNamespace(map_voice=lambda voice, *_: voice)
    services = RelayServices(http, Signer(AUTH_TOKEN), None, voice_mapper, ())
    relay = RelayConfig({"url": app.ws_url, "transcriptionLanguage": language})
    agent = RelayAgent(CallConfig(), Voice(language="English"), SessionConfig("CA1"), relay, services)
    stack.callback(asyncio.create_task(agent.run(lambda _: None)).cancel)
    for detected_language in (None, "es", None):
        agent.handle_action(Prompt("Hola.", language=detected_language))
    assert [(await app.receive_message("prompt"))["lang"] for _ in range(3)] == expected


@pytest.mark.parametrize(
    ("fault", "cause"), [("down", "reached"), ("403", "403"), ("drop", "closed"), ("slow", "no answer")]
)
async def test_agent_failure_plays_failure_message(start_gateway, app, callers_line, monkeypatch, fault, cause):
    monkeypatch.setattr(connection, "RETRY_DELAYS_S", (0,))
    app.pages["/ws"] = create_static_handler(b"", status=403) if fault == "403" else None
    async with Loopback(web.Application()) as stopped_server:
        urls = {"down": f"ws://127.0.0.1:{stopped_server.port}/", "403": f"{app.ws_url}?token=secret"}
    gateway = await start_gateway(
        agent_url=urls.get(fault, app.ws_url), failure_message="Sorry.", agent_timeout_seconds=0.3
    )
    async with gateway.create_call() as call:
        if fault == "drop":
            await app.receive_message("setup")
            await app.socket.close()
        elif fault == "slow":
            call.send_audio(callers_line[:3000])
        await call.wait_for("closed")
    record = await gateway.get_record(call.id)
    assert (record["status"], record["end_reason"], record["turns"][-1]["heard"]) == (
        "failed",
        "agent_failed",
        "Sorry.",
    )
    assert (
        cause in record["error"]
        and "secret" not in record["error"]
        and call.get_event_times("audible")
        and not call.say_text
    )


async def test_language_message_switches_or_reports_unsupported(start_gateway, app):
    gateway = await start_gateway(agent_url=app.ws_url, model="random-tiny")
    async with gateway.create_call() as call:
        await app.send("language", ttsLanguage="de-DE", transcriptionLanguage="de-DE")
        await app.send("language", ttsLanguage="sv-SE")
        assert "sv-SE" in (await app.receive_message("error"))["description"]
        assert (await gateway.get_record(call.id))["language"] == "German"


@pytest.fixture
def stereo_wav(tmp_path):
    with open_audio_writer(path := tmp_path / "clip.wav", 44100, stereo=True) as write:
        write(generate_sine(440, 44100, 0.5).repeat(2))
    wav = path.read_bytes()
    chunk = b"LIST" + struct.pack("<I", 4000) + b"\x7f" * 4000
    return b"RIFF" + struct.pack("<I", len(wav) + len(chunk) - 8) + wav[8:36] + chunk + wav[36:]


def create_static_handler(body, **options):
    async def handle_request(_):
        return web.Response(body=body, **options)

    return handle_request


async def test_play_decodes_loops_and_preserves_order(start_gateway, app, stereo_wav):
    app.pages["/clip.wav"] = create_static_handler(stereo_wav)
    gateway = await start_gateway(agent_url=app.ws_url)
    async with gateway.create_call() as call:
        await app.send("play", source=f"{app.url}/none.wav")
        assert "403" in (await app.receive_message("error"))["description"]
        await app.send("play", source=f"{app.url}/clip.wav", loop=2)
        await app.send("end")
        await call.wait_for("closed")
    heard = mulaw.decode(call.played_audio.strip(mulaw.SILENCE))
    assert len(heard) == pytest.approx(8000, abs=10) and abs(heard).max() < 0.75
    assert compute_dbfs(heard[:200]) == pytest.approx(compute_dbfs(heard), abs=1)


async def test_play_rate_limit_skips_fetch(start_gateway, app, monkeypatch):
    monkeypatch.setattr("offhook.gateway.agents.relay.agent.MAX_PLAYS_PER_MINUTE", 2)
    async with (await start_gateway(agent_url=app.ws_url)).create_call():
        for cause in ("HTTP 403", "HTTP 403", "may fetch 2 a minute"):
            await app.send("play", source=f"{app.url}/none.wav")
            assert cause in (await app.receive_message("error"))["description"]


async def test_play_rejects_files_and_unlisted_private_hosts(app, stereo_wav, tmp_path):
    port = app.url.rpartition(":")[2]
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{tmp_path}/clip.wav\n#EXT-X-ENDLIST\n".encode()
    app.pages = {"/clip.wav": create_static_handler(stereo_wav), "/list.m3u8": create_static_handler(playlist)}
    app.pages["/moved"] = create_static_handler(b"", status=302, headers={"Location": f"{app.url}/clip.wav"})
    assert await fetch_clip(f"http://localhost:{port}/clip.wav", ["LocalHost"])
    for source, allowed, cause in (
        (f"file://{tmp_path}/clip.wav", [], "http or https"),
        (f"{app.url}/clip.wav", ["127.0.0.1:1"], "private"),
        (f"http://localhost:{port}/clip.wav", [], "private"),
        (f"http://localhost:{port}/moved", ["localhost"], "private"),
        (f"{app.url}/list.m3u8", ["127.0.0.1"], "not audio"),
    ):
        with pytest.raises(OffhookError, match=cause):
            await fetch_clip(source, allowed)


async def test_dropped_calls_close_agent_sockets(start_gateway):
    sockets = set()

    async def handle_socket(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        sockets.add(socket)
        await socket.send_json({"type": "text", "token": ONE_SECOND_TEXT * 20, "last": True})
        async for _ in socket:
            pass
        sockets.remove(socket)
        return socket

    (routes := web.Application()).router.add_get("/", handle_socket)
    async with Loopback(routes) as server:
        gateway = await start_gateway(agent_url=f"ws://127.0.0.1:{server.port}/")
        streams = [await gateway.open_stream(await gateway.ring_call(f"CA{n}"), f"CA{n}") for n in range(30)]
        await wait_until(lambda: len(sockets) == 30)
        for stream in streams:
            drop_connection(stream)
        await gateway.wait_until_idle()
        await wait_until(lambda: not sockets)


async def test_example_agent_completes_booking(start_gateway, monkeypatch):
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", AUTH_TOKEN)
    async with Loopback(example.app) as server, aiohttp.ClientSession() as http:

        async def get_status(url, secret=AUTH_TOKEN):
            """400 is for a request that passed the check, and is no WebSocket."""
            async with http.get(local.with_query(url.query), headers=Signer(secret).sign_websocket(url)) as response:
                return response.status

        local = URL(f"ws://127.0.0.1:{server.port}")
        assert [await get_status(URL(f"{local}{end}")) for end in ("", "/", "/?x=1")] == [400] * 3
        assert await get_status(local, "wrong") == await get_status(URL("wss://proxy.example/agent")) == 403
        with monkeypatch.context() as patch:
            patch.setenv("OFFHOOK_AGENT_URL", "wss://proxy.example/agent")
            assert await get_status(URL("wss://proxy.example/agent")) == 400
        gateway = await start_gateway(agent_url=str(local))
        async with gateway.create_call() as call:
            await call.send_dtmf("1")
            await call.send_dtmf("4")
            await call.wait_for("playing")
            await call.send_dtmf("#")
            await call.wait_for("closed")
    assert (await gateway.get_record(call.id))["handoff_data"] == '{"party": "14"}'


async def test_agent_voice_change_keeps_operator_change(start_gateway, app, monkeypatch):
    gateway = await start_gateway(agent_url=app.ws_url)
    voices = []
    begin = gateway.engine_core.backend.begin_generation
    monkeypatch.setattr(
        gateway.engine_core.backend,
        "begin_generation",
        lambda slot, voice, **rest: voices.append(voice) or begin(slot, voice, **rest),
    )
    async with gateway.create_call() as call:
        await app.receive_message("setup")
        await gateway.request_api("PATCH", f"/calls/{call.id}", {"voice": "ada", "speed": 2})
        await app.send("text", token="Hello.")
        await app.send("voice", instructions="Warm.")
        await app.send("text", token=" Welcome.")
        await app.send("text", token=" Bonjour.", lang="fr-FR", last=True)
        await app.send("end")
        await call.wait_for("closed")
    assert {(voice.name, voice.speed) for voice in voices} == {("ada", 2)}
    assert list(dict.fromkeys((voice.instructions, voice.language) for voice in voices)) == [
        ("", "English"),
        ("Warm.", "English"),
        ("Warm.", "French"),
    ]
    assert [turn["heard"] for turn in (await gateway.get_record(call.id))["turns"]] == ["Hello. Welcome. Bonjour."]
