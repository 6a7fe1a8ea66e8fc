"""Saved voices through the API and the commands, on whole nodes with a real Redis."""

import asyncio
import io
import json
from urllib.parse import quote

import aiohttp
import numpy as np
import pytest
from redis.asyncio import Redis

from offhook.cli.address import Address
from offhook.cli.commands import app
from offhook.cli.voice_client import VoiceClient
from offhook.codecs.files import read_audio
from offhook.errors import InvalidVoiceError, OffhookError
from offhook.gateway.agents.relay.voice_mapper import VoiceMapper
from offhook.gateway.saved_voices.recording import encode_wav
from offhook.gateway.saved_voices.voice import create_saved_voice
from offhook.gateway.store import voices as voice_store
from offhook.synthesis import Voice
from offhook.voices import REFERENCE_RATE
from tests.support.gateway import API_KEY, BEARER, wait_until

BASE_MODEL = "random-tiny-base"
# As format 1 stored it. Later releases must still read this.
STORED = (
    '{"format":1,"name":"Zoë","transcript":"Good day.","description":"","consent":true,'
    '"consented_at":"2026-03-01T12:00:00Z","sha256":"0f"}'
)


def create_recording(pitch=0.1, seconds=3):
    return encode_wav(0.3 * np.sin(pitch * np.arange(seconds * REFERENCE_RATE, dtype=np.float32)))


async def request_voices(gateway, method, name=None, **options):
    url = f"{gateway.url}/v1/voices" + ("" if name is None else "/" + quote(name, safe=""))
    async with gateway.http.request(method, url, **{"headers": BEARER} | options) as response:
        return response.status, await response.json()


async def add_voice(gateway, name, audio=None, **fields):
    form = aiohttp.FormData({"name": name, "consent": "true"} | fields)
    form.add_field("audio", io.BytesIO(create_recording() if audio is None else audio), filename="voice.wav")
    return await request_voices(gateway, "POST", data=form)


async def synthesize_with_voice(gateway, name):
    """Return the samples, or the error message."""
    async with gateway.post_speech(input="Hello.", voice=name, seed=3) as response:
        if not response.ok:
            error = (await response.json())["error"]
            assert (response.status, error["param"]) == (400, "voice")
            return error["message"]
        return np.frombuffer(await response.read(), np.int16).astype(int)


def is_same_audio(one, other):
    """A cached prompt and the size of a chunk can each move a sample's last bit."""
    return len(one) == len(other) and one.std() > 100 and np.abs(one - other).max() <= 1


def is_voice_available(gateway, name):
    return gateway.node.engine_handle.loaded.voices.get_unavailable_reason(name) is None


async def test_voice_clone_list_export_import_and_delete(start_gateway):
    gateway = await start_gateway(model=BASE_MODEL)
    name = 'Zoë {a}:*"%2F?#'
    status, item = await add_voice(gateway, name, transcript=" Good\nday. ")
    assert status == 201 and item["consented_at"]
    expected = {"id": name, "name": name, "kind": "in-context", "speakable": True, "consent": True}
    assert item.items() >= (expected | {"transcript": "Good day."}).items()
    assert (await add_voice(gateway, "Ann", create_recording(pitch=0.7)))[1]["kind"] == "embedding"

    _, listing = await request_voices(gateway, "GET")
    assert [entry["id"] for entry in listing["data"]] == ["Ann", name] and listing["data"][1] == item
    assert (listing["model"], listing["can_clone"], listing["follows_instructions"]) == (BASE_MODEL, True, False)
    assert len(listing["languages"]) == 11
    spoken = await synthesize_with_voice(gateway, name.upper())
    assert not is_same_audio(spoken, await synthesize_with_voice(gateway, "ann"))
    voice_mapper = VoiceMapper(gateway.node.engine.voices, {"amy": "Gone"})
    default = Voice("Ann", "English")
    assert voice_mapper.map_voice(default, "Joanna", "fr-FR") == Voice("Ann", "French")
    assert voice_mapper.map_voice(default, "Amy", None) == default

    _, exported = await request_voices(gateway, "GET", name.upper())
    assert await request_voices(gateway, "DELETE", params={"name": name}) == (200, {"id": name, "deleted": True})
    assert "Unknown voice" in await synthesize_with_voice(gateway, name)
    assert [(await request_voices(gateway, method, name))[0] for method in ("GET", "DELETE")] == [404, 404]
    assert await request_voices(gateway, "PUT", "Copy", json=exported) == (201, item | {"id": "Copy", "name": "Copy"})
    assert is_same_audio(spoken, await synthesize_with_voice(gateway, "copy"))


async def test_invalid_requests_save_nothing(start_gateway, monkeypatch):
    gateway = await start_gateway(model=BASE_MODEL)
    malformed = BEARER | {"Content-Type": "multipart/form-data; boundary=x"}
    for request, status, param, cause in [
        (add_voice(gateway, "Ann", consent="false"), 400, "consent", "agreed"),
        (add_voice(gateway, "Ann", create_recording(seconds=2)), 400, "audio", "too short"),
        (add_voice(gateway, "Ann", bytes(33 * 2**20)), 413, "audio", "32 MiB"),
        (add_voice(gateway, "Ann", transcript="word" * 300), 400, "transcript", "256 tokens"),
        (add_voice(gateway, "Ann", transcipt="Hi."), 400, "transcipt", "Unknown field"),
        (request_voices(gateway, "POST", json={"name": "Ann"}), 400, None, "multipart"),
        (request_voices(gateway, "POST", data=b"--x\r\nnonsense", headers=malformed), 400, None, "malformed"),
        (request_voices(gateway, "PUT", "Ann", json={"format": 2}), 400, "format", "format 2"),
        (request_voices(gateway, "DELETE"), 400, "name", "missing"),
        (request_voices(gateway, "GET", headers={}), 401, None, "API key"),
    ]:
        actual_status, body = await request
        assert (actual_status, body["error"]["param"]) == (status, param) and cause in body["error"]["message"]
    assert (await request_voices(gateway, "GET"))[1]["data"] == []
    monkeypatch.setattr(voice_store, "MAX_VOICES", 1)
    assert [(await add_voice(gateway, name, replace="true"))[0] for name in ("Ann", "Bob", "ANN")] == [201, 400, 201]


async def test_existing_voice_is_overwritten_only_on_request(start_gateway):
    gateway = await start_gateway(model=BASE_MODEL)
    responses = await asyncio.gather(add_voice(gateway, "Ann"), add_voice(gateway, "Ann"))
    assert sorted(status for status, _ in responses) == [201, 409]
    _, original = await request_voices(gateway, "GET", "Ann")
    other = original | {"transcript": "Other."}
    for request, expected in [
        (add_voice(gateway, " ANN ", create_recording(pitch=0.7)), (409, "name")),
        (add_voice(gateway, "Ann", replace="false"), (409, "name")),
        (request_voices(gateway, "PUT", "ann", json=other), (409, "name")),
        (request_voices(gateway, "PUT", "ann", json=other, params={"replace": "no"}), (400, "replace")),
    ]:
        status, body = await request
        assert (status, body["error"]["param"]) == expected
    assert await request_voices(gateway, "GET", "Ann") == (200, original)
    status, replaced = await request_voices(gateway, "PUT", "ann", json=other, params={"replace": "true"})
    assert (status, replaced["transcript"]) == (201, "Other.")


async def test_voice_map_applies_to_openai_voice_names(start_gateway, tmp_path):
    (voice_map := tmp_path / "voices.csv").write_text("name,voice\nNova,Ann\nonyx,Gone\n")
    gateway = await start_gateway(model=BASE_MODEL, voice="Bob", voice_map=voice_map)
    await add_voice(gateway, "Ann")
    await add_voice(gateway, "Bob", create_recording(pitch=0.7))
    audio = {name: await synthesize_with_voice(gateway, name) for name in ("Ann", "Bob", "nova", "alloy")}
    assert is_same_audio(audio["nova"], audio["Ann"]) and is_same_audio(audio["alloy"], audio["Bob"])
    assert not is_same_audio(audio["Ann"], audio["Bob"])
    assert "Unknown voice 'Gone'" in await synthesize_with_voice(gateway, "onyx")


async def test_saved_voice_syncs_to_every_node(redis_url, start_gateway):
    first, second = [await start_gateway(model=BASE_MODEL, redis_url=redis_url) for _ in range(2)]
    await add_voice(first, "Ann", transcript="Good day.")
    original = await synthesize_with_voice(second, "Ann")  # At once, as behind a load balancer.
    assert is_same_audio(original, await synthesize_with_voice(first, "Ann"))

    await add_voice(first, "ANN", create_recording(pitch=0.7), replace="true")
    await wait_until(lambda: second.node.engine.resolve_voice(Voice("ann")).name == "ANN")
    replaced = await synthesize_with_voice(second, "Ann")
    assert not is_same_audio(original, replaced)
    assert is_same_audio(
        replaced,
        await synthesize_with_voice(await start_gateway(model=BASE_MODEL, redis_url=redis_url, voice="ann"), None),
    )

    async with Redis.from_url(redis_url) as redis:
        assert {await redis.ttl(key) for key in await redis.keys("offhook:voices*")} == {-1}
    await request_voices(first, "DELETE", "ann")
    await wait_until(lambda: not is_voice_available(second, "Ann"))


async def test_non_cloning_model_lists_voice_without_substituting(redis, redis_url, start_gateway):
    other = await start_gateway(redis_url=redis_url)
    await voice_store.VoiceStore(redis).save_voice(create_saved_voice("Ann", create_recording(), consent=True))
    await wait_until(lambda: not is_voice_available(other, "Ann"))
    assert "needs a Base model" in await synthesize_with_voice(other, "ann")
    assert (await add_voice(other, "Bob"))[1]["error"]["code"] == "cannot_clone"
    listed = [(item["id"], item["kind"], item["speakable"]) for item in (await request_voices(other, "GET"))[1]["data"]]
    assert listed == [("tone", "built-in", True), ("Ann", "embedding", False)]

    chosen = VoiceMapper(other.node.engine.voices, {}).map_voice(Voice("tone", "English"), "ANN", "fr-FR")
    with pytest.raises(InvalidVoiceError, match="needs a Base model"):
        other.node.engine.open_stream(chosen)


async def test_deleting_built_in_voice_is_an_error(gateway, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFHOOK_API_KEY", API_KEY)
    with pytest.raises(OffhookError, match="is built in"):
        await asyncio.to_thread(VoiceClient(Address(url=gateway.url, data_dir=tmp_path)).delete_voice, "Tone")


async def test_stored_voice_formats_and_missing_default_voice(redis, redis_url, start_gateway):
    await redis.hset("offhook:voices", mapping={"zoë": STORED, "new": '{"format":2}'})
    await redis.hset("offhook:voices:recordings", "zoë", create_recording())
    gateway = await start_gateway(model=BASE_MODEL, redis_url=redis_url, voice="ann", greeting="Hello.")
    unreadable, item = (await request_voices(gateway, "GET"))[1]["data"]
    assert (unreadable["id"], unreadable["kind"], unreadable["speakable"]) == ("new", "unreadable", False)
    assert "format 2" in unreadable["obstacle"]
    assert item.items() >= (json.loads(STORED) | {"kind": "in-context", "speakable": True}).items()
    assert "format 2" in await synthesize_with_voice(gateway, "new")
    assert (await add_voice(gateway, "New"))[0] == 409
    assert (await request_voices(gateway, "DELETE", "new"))[0] == 200
    assert (await request_voices(gateway, "GET"))[1]["data"] == [item]

    socket = await gateway.open_stream(await gateway.ring_call("CA1"))
    await socket.receive()
    await gateway.wait_until_idle()
    assert "Unknown voice 'ann'" in json.dumps(await gateway.get_record("CA1"))
    await add_voice(gateway, "Ann")
    socket = await gateway.open_stream(await gateway.ring_call("CA2"), "CA2")
    assert (await socket.receive_json())["event"] == "media"


async def test_voices_commands(start_gateway, tiny_models, tmp_path, monkeypatch, capsys):
    async def run_command(*arguments):
        capsys.readouterr()
        await asyncio.to_thread(app, [*map(str, arguments), "--port", port], result_action="return_value")
        return capsys.readouterr().out

    gateway = await start_gateway(model=BASE_MODEL)
    port = gateway.url.rpartition(":")[2]
    exported = tmp_path / "ann.json"
    monkeypatch.setenv("OFFHOOK_API_KEY", API_KEY)
    (audio := tmp_path / "ann.wav").write_bytes(create_recording())
    with pytest.raises(OffhookError, match="--consent"):
        await run_command("voices", "add", "Ann", audio)
    assert "Saved Ann (in-context)." in await run_command(
        "voices", "add", "Ann", audio, "--consent", "--transcript", "Hi."
    )
    await run_command("voices", "export", "ann", "-o", exported)
    for voice, file in (("ANN", "saved.wav"), (exported, "exported.wav")):
        await run_command("say", "Hello.", "--model", BASE_MODEL, "--voice", voice, "--seed", 3, "-o", tmp_path / file)
        assert is_same_audio(
            await synthesize_with_voice(gateway, "Ann"), read_audio(tmp_path / file, REFERENCE_RATE) * 32768
        )
    await run_command("voices", "delete", "ann")
    with pytest.raises(OffhookError, match="no saved voice"):
        await run_command("voices", "delete", "ann")
    await run_command("voices", "import", exported, "--name", "Bob")
    for command in (
        ["import", exported, "--name", "BOB"],
        ["design", "BOB", "A deep voice.", "--design-model", "./none"],
    ):
        with pytest.raises(OffhookError, match="--replace"):
            await run_command("voices", *command)
    await run_command("voices", "import", exported, "--name", "Bob", "--replace")

    design = ["voices", "design", "Deep", "A deep voice.", "--design-model"]
    with pytest.raises(OffhookError, match="not a VoiceDesign model"):
        await run_command(*design, "random-tiny")
    await run_command(*design, tiny_models / "design", "--text", "2", "--language", "en-GB")
    assert "Bob   in-context\nDeep  in-context\n" in await run_command("voices", "list")
    _, designed = await request_voices(gateway, "GET", "deep")
    assert (designed["transcript"], designed["description"]) == ("two", "A deep voice.")
