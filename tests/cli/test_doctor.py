"""`offhook doctor`, against a real gateway and Redis, and fake third-party servers."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from base64 import b64encode
from contextlib import suppress
from types import SimpleNamespace

import aiohttp
import pytest
import torch
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from huggingface_hub import constants
from redis.asyncio import Redis

from offhook.cli import doctor
from offhook.cli.doctor import network
from offhook.cli.doctor.store import check_server_info
from offhook.gateway.store.embedded_redis import run_embedded_redis
from offhook.settings import Settings
from tests.support.gateway import ACCOUNT_SID, API_KEY, AUTH_TOKEN, sign_request

PUBLIC = "https://voice.example.com"
WEBHOOK = f"{PUBLIC}/twilio/voice"


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    """Return a function that runs one topic's check, and returns one line per finding."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OFFHOOK_API_KEY", API_KEY)

    async def run_check(topic, **settings):
        findings = await doctor.run_check(doctor.CHECKS[topic], Settings(**{"data_dir": tmp_path} | settings))
        return "\n".join(f"{verdict} {text}" for verdict, text in findings)

    return run_check


@pytest.fixture
def start_server(stack):
    async def start_server(handler):
        return f"http://127.0.0.1:{(await stack.enter_async_context(RawTestServer(handler))).port}"

    return start_server


@pytest.fixture
def closed_port():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


def create_handler(status, **options):
    async def handler(_):
        return web.Response(status=status, **options)

    return handler


def test_command_exits_nonzero_without_side_effects(tmp_path):
    flags = ["--model", "tone", "--stt", "off", "--data-dir", "data", "--lexicon", "[red]gone.csv"]
    result = subprocess.run(
        [sys.executable, "-m", "offhook", "doctor", *flags], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (1, "")
    assert "FAIL  Settings    Cannot read [red]gone.csv" in result.stdout
    assert result.stdout.endswith("1 to fix.\n")
    assert not list(tmp_path.iterdir())


async def test_unconfigured_features_are_not_failures(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "_exit", (statuses := []).append)
    await doctor.run_doctor(Settings(model="tone", stt="off", data_dir=tmp_path))
    output = capsys.readouterr().out
    assert statuses == [0]
    assert all(topic in output for topic in doctor.CHECKS.keys() - {"Events", "Telnyx", "Plivo", "Asterisk"})
    assert "set --public-url" in output


async def test_timeout_or_exception_keeps_earlier_findings(monkeypatch, tmp_path):
    async def hang(_):
        yield doctor.Finding(doctor.Verdict.OK, "So far.")
        await asyncio.Future()

    async def raise_error(_):
        yield 1 / 0

    monkeypatch.setattr(doctor, "CHECK_TIMEOUT_S", 0.01)
    settings = Settings(data_dir=tmp_path)
    assert [verdict for verdict, _ in await doctor.run_check(hang, settings)] == ["ok", "FAIL"]
    assert "ZeroDivisionError" in (await doctor.run_check(raise_error, settings))[0].text


async def test_settings_check(run_check, tmp_path, monkeypatch):
    (tmp_path / "words.csv").write_text("text,say\nSQL,sequel\n")
    monkeypatch.setenv("OFFHOOK_PUBLICURL", PUBLIC)
    monkeypatch.delenv("OFFHOOK_API_KEY")
    output = await run_check("Settings", lexicon=tmp_path / "words.csv", redis_url="x")
    assert "OFFHOOK_PUBLICURL is no setting" in output
    assert "words.csv can be read" in output
    assert "FAIL With --redis-url, set OFFHOOK_API_KEY" in output
    assert (await run_check("Settings", fallback_to="the front desk")).startswith("FAIL --fallback-to")
    assert "FAIL --sip-listen takes" in await run_check("SIP", sip_listen="nonsense")


@pytest.mark.parametrize(
    ("gpu", "model", "expected"),
    [
        (None, None, "note There is no NVIDIA driver"),
        (None, "random-1.7b", "FAIL There is no NVIDIA driver"),
        (("H100", 9, 80), None, "ok H100, with 80.0 GiB"),
        (("H100", 9, 80), None, "FAIL Triton needs a C compiler"),
        (("T4", 7, 16), None, "FAIL T4, with 16.0 GiB, has no bf16"),
        (("RTX 4060", 8, 8), None, "FAIL RTX 4060, with 8.0 GiB, is too small"),
    ],
)
async def test_gpu_check(run_check, monkeypatch, gpu, model, expected):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(gpu))
    properties = gpu and SimpleNamespace(name=gpu[0], major=gpu[1], total_memory=gpu[2] * 2**30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
    assert expected in await run_check("GPU", model=model)


async def test_model_size_is_reported_without_download(run_check, start_server, tmp_path, monkeypatch):
    methods = set()

    async def hub(request):
        methods.add(request.method)
        size = {"small": 10**6, "huge": 10**18, "rhasspy": 10**6}.get(request.path.split("/")[1])
        return web.Response(headers={"X-Linked-Size": str(size), "ETag": "a"}, status=200 if size else 404)

    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", await start_server(hub) + "/{repo_id}/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    assert "note small/tts is a download of 7 MB" in await run_check("Speech", model="small/tts")
    assert "note Piper's en_GB-cori-high is a download of 2 MB" in await run_check(
        "Speech", model="piper", voice="en_GB-cori-high"
    )
    assert "note small/whisper is a download of 6 MB" in await run_check("Hearing", stt="small/whisper")
    assert "too little free space" in await run_check("Speech", model="huge/tts")
    assert "FAIL typo/tts is not here, and the hub answers HTTP 404" in await run_check("Speech", model="typo/tts")
    assert methods == {"HEAD"}
    assert not list(tmp_path.iterdir())


async def test_invalid_model_directory_or_voice_is_named(run_check, tmp_path):
    assert "lacks config.json" in await run_check("Speech", model=str(tmp_path))
    assert "lacks config.json" in await run_check("Hearing", stt=str(tmp_path))
    assert "neither a directory nor a hub id" in await run_check("Speech", model=str(tmp_path / "gone"))
    assert "FAIL Unknown voice 'nobody'" in await run_check("Speech", model="random-tiny", voice="nobody")
    assert "FAIL Unknown voice 'ryan'" in await run_check("Speech", model="piper", voice="ryan")
    assert "speaks English, not 'German'" in await run_check("Speech", model="piper", language="German")
    assert "FAIL" not in await run_check("Speech", model="random-tiny", language="fr-FR")
    (voice_map := tmp_path / "voices.csv").write_text("name,voice\nJoanna,nobody\n")
    for model in ("piper", "random-tiny"):
        report = await run_check("Speech", model=model, voice_map=voice_map)
        assert "FAIL --voice-map names a voice that cannot be spoken. Unknown voice 'nobody'" in report


async def test_transcription_server_check_redacts_key(run_check, start_server, monkeypatch):
    async def server(request):
        key = request.headers["Authorization"]
        return web.json_response({"text": ""}) if key == "Bearer right" else web.Response(status=401, text=f"{key}?")

    url = await start_server(server)
    monkeypatch.setenv("OFFHOOK_STT_API_KEY", "right")
    assert await run_check("Hearing", stt=url) == f"ok {url} answers transcription requests."
    monkeypatch.setenv("OFFHOOK_STT_API_KEY", "wrong")
    assert (await run_check("Hearing", stt=url)).endswith("answered 401: Bearer ***?")


async def test_shared_redis_check(run_check, tmp_path, closed_port):
    async with run_embedded_redis(tmp_path) as url, Redis.from_url(url) as redis:
        assert (await run_check("Redis", redis_url=url)).endswith(" answers.")
        await redis.config_set("maxmemory", "1gb", "maxmemory-policy", "volatile-lru", "requirepass", "hunter2")
        assert "FAIL At a memory limit, volatile-lru" in await run_check("Redis", redis_url=f"{url}?password=hunter2")
        assert "FAIL Redis wants another password" in await run_check("Redis", redis_url=f"{url}?password=hunter3")
        assert await redis.dbsize() == 0
    assert f"127.0.0.1:{closed_port}" in await run_check("Redis", redis_url=f"redis://127.0.0.1:{closed_port}")
    output = await run_check("Redis", redis_url="redis://:hunter/2@127.0.0.1")
    assert "Percent-encode" in output
    assert "hunter" not in output


@pytest.mark.parametrize(
    ("info", "expected"),
    [({"redis_version": "6.0.16"}, "too old"), ({"cluster_enabled": 1}, "Cluster"), ({"role": "slave"}, "replica")],
)
def test_unsupported_redis_fails(info, expected):
    [failure] = [text for verdict, text in check_server_info({"redis_version": "10.0.1"} | info) if verdict == "FAIL"]
    assert expected in failure


async def test_embedded_redis_check(run_check, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert (await run_check("Redis")).startswith("ok The gateway runs its own")
    assert "Choose another --data-dir" in await run_check("Redis", data_dir=tmp_path / "file/data")
    monkeypatch.setattr(shutil, "which", lambda _: None)
    assert "FAIL redis-server is not installed" in await run_check("Redis")


async def test_public_url_check_creates_no_call(run_check, gateway, monkeypatch):
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", AUTH_TOKEN)
    output = await run_check("Public URL", public_url=f"{gateway.url}/")
    assert "FAIL" not in output
    assert "accepts a webhook signed with TWILIO_AUTH_TOKEN" in output
    assert "ok WebSockets get through" in output
    assert "does not speak TLS" in await run_check("Public URL", public_url=gateway.url.replace("http", "https"))

    monkeypatch.setenv("TWILIO_AUTH_TOKEN", "old-token")
    assert "FAIL It refuses a webhook signed with TWILIO" in await run_check("Public URL", public_url=gateway.url)
    monkeypatch.setenv("OFFHOOK_API_KEY", "old-key")
    assert "has another key" in await run_check("Public URL", public_url=gateway.url)
    assert (await gateway.get_json("/v1/calls"))[1]["data"] == []


@pytest.mark.parametrize(
    ("has_public_url", "expected"),
    [(True, "pass the Upgrade and Connection headers"), (False, "refuses signatures for")],
)
async def test_misconfigured_proxy_fails(run_check, start_gateway, start_server, has_public_url, expected):
    async def proxy(request):
        headers = {name: value for name, value in request.headers.items() if name not in ("Host", "Upgrade")}
        url = gateway.url + request.path
        body = await request.read()
        async with aiohttp.request(request.method, url, headers=headers, data=body or None) as response:
            return web.Response(status=response.status, body=await response.read())

    url = await start_server(proxy)
    gateway = await start_gateway(public_url=url if has_public_url else None)
    last = (await run_check("Public URL", public_url=url)).splitlines()[-1]
    assert last.startswith("FAIL")
    assert expected in last


async def test_unrelated_server_never_receives_key(run_check, start_server, closed_port, monkeypatch):
    seen = []

    async def handle_unrelated(request):
        seen.append(str(request.headers))
        return web.Response(status=403)

    assert "not as Offhook does" in await run_check("Public URL", public_url=await start_server(handle_unrelated))
    assert len(seen) == 1
    assert API_KEY not in seen[0]
    moved = await start_server(create_handler(308, headers={"Location": "/login"}))
    assert "redirects" in await run_check("Public URL", public_url=moved)
    assert "(Connection refused). Start" in await run_check("Public URL", public_url=f"http://127.0.0.1:{closed_port}")
    assert "only over TLS" in await run_check("Public URL", public_url=f"http://127.0.0.2:{closed_port}")

    monkeypatch.setattr(network, "TIMEOUT_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        assert "did not answer" in await run_check(
            "Public URL", public_url=f"http://127.0.0.1:{silent_server.getsockname()[1]}"
        )


async def test_relay_check_sends_no_messages(run_check, start_server, monkeypatch):
    messages = []

    async def agent(request):
        if request.path != "/relay":
            return web.Response(status=404)
        if request.headers["X-Twilio-Signature"] not in sign_request(f"{url}/relay").values():
            return web.Response(status=403)
        await (websocket := web.WebSocketResponse()).prepare(request)
        messages.extend([message async for message in websocket])
        return websocket

    url = (await start_server(agent)).replace("http", "ws")
    assert "with the same OFFHOOK_API_KEY" in await run_check("Agent", agent_url=f"{url}/relay")
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", AUTH_TOKEN)
    assert await run_check("Agent", agent_url=f"{url}/relay") == f"ok {url} accepts a signed WebSocket."
    output = await run_check("Agent", agent_url=f"{url}/wrong?token=hunter2")
    assert "HTTP 404" in output
    assert "hunter2" not in output
    assert not messages


@pytest.mark.parametrize(("status", "verdict"), [(405, "ok"), (404, "note"), (308, "note"), (502, "FAIL")])
async def test_webhook_status_determines_verdict(run_check, start_server, status, verdict):
    url = await start_server(create_handler(status, headers={"Location": "/login"} if status == 308 else {}))
    assert (await run_check("Agent", twiml_url=url)).startswith(verdict)
    assert (await run_check("Events", events_url=url)).startswith(verdict)


async def test_unbounded_response_is_truncated(run_check, start_server):
    async def stream_forever(request):
        await (response := web.StreamResponse(status=403 if request.method == "POST" else 200)).prepare(request)
        with suppress(ConnectionError):
            while True:
                await response.write(bytes(1 << 20))
                await asyncio.sleep(0.005)
        return response

    url = await start_server(stream_forever)
    assert "not as Offhook does" in await run_check("Public URL", public_url=url)
    assert "lists no models" in await run_check("Agent", llm_url=url)


async def test_chat_server_check(run_check, start_server, tmp_path, monkeypatch):
    async def server(request):
        is_authorized = (request.path, request.headers.get("Authorization")) == ("/v1/models", "Bearer right")
        return web.json_response({"data": [{"id": "llama:latest"}]}, status=200 if is_authorized else 401)

    url = await start_server(server)
    assert "Set OFFHOOK_LLM_API_KEY" in await run_check("Agent", llm_url=url)
    monkeypatch.setenv("OFFHOOK_LLM_API_KEY", "right")
    assert await run_check("Agent", llm_url=url, llm_model="llama") == f"ok {url} answers."
    assert "against: llama:latest" in await run_check("Agent", llm_url=url, llm_model="lama")
    (tmp_path / "prompt.txt").write_text("\n")
    assert "FAIL --prompt must hold" in await run_check("Agent", llm_url=url, prompt=tmp_path / "prompt.txt")


@pytest.fixture
def twilio(run_check, start_server, monkeypatch):
    """Return a function that checks an account with the given numbers, which are served one per page."""
    monkeypatch.setenv("TWILIO_ACCOUNT_SID", ACCOUNT_SID)
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", AUTH_TOKEN)
    login = "Basic " + b64encode(f"{ACCOUNT_SID}:{AUTH_TOKEN}".encode()).decode()

    async def twilio(*numbers, **account):
        async def api(request):
            assert request.method == "GET"
            if request.headers["Authorization"] != login:
                return web.json_response({"code": 20003, "message": "Authenticate"}, status=401)
            if request.path == f"/2010-04-01/Accounts/{ACCOUNT_SID}.json":
                return web.json_response({"status": "active", "type": "Full"} | account)
            assert request.path == f"/2010-04-01/Accounts/{ACCOUNT_SID}/IncomingPhoneNumbers.json"
            page = int(request.query.get("Page", 0))
            rows = [{"phone_number": f"+1202555010{page}"} | number for number in numbers[page : page + 1]]
            next_page_uri = f"{request.path}?Page={page + 1}" if numbers[page + 1 :] else None
            return web.json_response({"incoming_phone_numbers": rows, "next_page_uri": next_page_uri})

        return await run_check("Twilio", public_url=PUBLIC, twilio_api_url=await start_server(api))

    return twilio


async def test_numbers_are_grouped_by_webhook(twilio):
    output = await twilio(
        {"voice_url": f"{WEBHOOK}?shop=1#rc=2"},
        {"voice_url": "https://app.example.com/voice"},
        {"voice_url": WEBHOOK, "trunk_sid": "TK1"},
        {"voice_url": f"{WEBHOOK}/"},
        {"voice_url": WEBHOOK.replace("https", "http")},
        {"voice_url": None},
    )
    assert output.splitlines() == [
        "ok The account is active.",
        "ok Calls to +12025550100 come here.",
        "FAIL A TwiML app or a trunk overrides the webhook of +12025550102. Remove it from the number.",
        f"FAIL The voice webhook of +12025550103, +12025550104 is slightly wrong. Set it to {WEBHOOK}",
    ]


async def test_incomplete_account_gets_next_step(twilio):
    assert f"note No number points here. Set the voice webhook of one (+12025550100) to POST {WEBHOOK}" in (
        await twilio({"voice_url": ""})
    )
    output = await twilio({"capabilities": {"voice": False}}, type="Trial")
    assert "note It is a trial account" in output
    assert "note It has no voice number" in output


async def test_unusable_account_fails(twilio, run_check, closed_port, monkeypatch):
    assert "FAIL The account is suspended" in await twilio(status="suspended")
    assert "Check the network" in await run_check("Twilio", twilio_api_url=f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", "old-token")
    assert (await twilio()).startswith("FAIL Twilio refuses")
    monkeypatch.delenv("TWILIO_AUTH_TOKEN")
    assert "TWILIO_AUTH_TOKEN is not" in await twilio()
    monkeypatch.setenv("TWILIO_ACCOUNT_SID", "SK1")
    assert "must start with AC" in await twilio()
