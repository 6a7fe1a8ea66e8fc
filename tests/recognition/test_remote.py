import asyncio
import wave

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from offhook.codecs import mulaw
from offhook.errors import OffhookError, OverloadedError
from offhook.recognition import remote
from offhook.recognition.transcriber import load_transcriber
from tests.support.signals import generate_noise

AUDIO = mulaw.encode(generate_noise(4000))


class FakeTranscriptionServer(TestServer):
    def __init__(self):
        app = web.Application()
        app.router.add_post("/v1/audio/transcriptions", self.transcribe)
        super().__init__(app)
        self.status = 200
        self.body = '{"text": " Yes. (coughs)"}'
        self.forms = []
        self.faults = []
        self.supports_verbose_json = True
        self.may_respond = asyncio.Event()
        self.may_respond.set()

    async def transcribe(self, request):
        if request.headers.get("Authorization") != "Bearer key":
            raise web.HTTPUnauthorized(text="Not allowed")
        form = await request.post()
        with wave.open(form["file"].file, "rb") as file:
            self.forms.append({**form, "file": (file.getframerate(), file.readframes(file.getnframes()))})
        if form.get("language") == "bn":
            return web.json_response({"error": {"message": "Language 'bn' is not supported."}}, status=400)
        if form.get("response_format") and not self.supports_verbose_json:
            return web.json_response({"error": {"param": "response_format"}}, status=400)
        await self.may_respond.wait()
        return web.Response(status=self.faults.pop() if self.faults else self.status, text=self.body)

    async def load_transcriber(self, path="/v1"):
        return await asyncio.to_thread(load_transcriber, str(self.make_url(path)))


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setenv("OFFHOOK_STT_API_KEY", "key")
    monkeypatch.setenv("OFFHOOK_STT_MODEL", "custom")
    async with FakeTranscriptionServer() as server:
        yield server
        server.may_respond.set()


@pytest.fixture
async def transcriber(server):
    yield (transcriber := await server.load_transcriber())
    await transcriber.close()


@pytest.mark.parametrize("path", ["/", "/v1", "/v1/", "/v1/audio/transcriptions"])
async def test_request_is_a_wav_form_and_captions_are_stripped(server, path):
    transcriber = await server.load_transcriber(path)
    assert [(await transcriber.transcribe(AUDIO, language)).text for language in ("de", None)] == ["Yes.", "Yes."]
    await transcriber.close()
    form = {"model": "custom", "file": (8000, mulaw.to_int16(mulaw.decode(AUDIO)).tobytes())}
    assert server.forms[-2:] == [form | {"language": "de"}, form | {"response_format": "verbose_json"}]


async def test_request_is_retried_and_short_audio_is_padded(server, transcriber):
    server.faults = [503]
    server.forms = []
    assert (await transcriber.transcribe(AUDIO[:100], "en")).text == "Yes."
    assert server.forms[0] == server.forms[1] and len(server.forms[1]["file"][1]) > 2 * 800


async def test_rejected_language_is_omitted_from_the_retry(server, transcriber):
    assert (await transcriber.transcribe(AUDIO, "bn")).text == "Yes."
    assert [form.get("language") for form in server.forms[-2:]] == ["bn", None]


@pytest.mark.parametrize(("reported", "expected"), [("spanish", "es"), ("sv", "sv"), ("klingon", None)])
async def test_detected_language_is_returned_as_a_code(server, transcriber, reported, expected):
    server.body = f'{{"text": "Hola", "language": "{reported}"}}'
    assert await transcriber.transcribe(AUDIO, None) == ("Hola", expected)


async def test_rejected_response_format_is_omitted_from_the_retry(server, transcriber):
    server.supports_verbose_json = False
    assert await transcriber.transcribe(AUDIO, None) == ("Yes.", None)


async def test_leading_hints_that_fit_are_sent_as_the_prompt(server, transcriber):
    await transcriber.transcribe(AUDIO, "en", ["Siobhan", "Acme Corp", "x" * remote.MAX_PROMPT_CHARS])
    assert server.forms[-1]["prompt"] == "Siobhan, Acme Corp"


async def test_empty_text_is_not_an_error(server, transcriber):
    server.body = '{"text": "", "usage": {"type": "duration", "seconds": 1}}'
    assert (await transcriber.transcribe(AUDIO, "en")).text == ""


async def test_wrong_key_fails_at_startup(server, monkeypatch):
    monkeypatch.setenv("OFFHOOK_STT_API_KEY", "other")
    with pytest.raises(OffhookError, match="answered 401: Not allowed"):
        await server.load_transcriber()


def test_url_without_a_host_is_rejected():
    with pytest.raises(OffhookError, match="URL is not valid"):
        load_transcriber("http://")


@pytest.mark.parametrize(
    ("status", "body", "error", "cause"),
    [
        (500, "Out of memory", OffhookError, "answered 500: Out of memory"),
        (400, "Bad key\n\x1b[2J", OffhookError, r"answered 400: Bad \*\*\* \[2J"),
        pytest.param(200, " " * 70_000, OffhookError, "over 64 KiB", id="long"),
        pytest.param(200, '{"a":' + "[" * 50_000, OffhookError, "did not answer with a transcription", id="deep"),
        (429, "Slow down", OverloadedError, "answered 429"),
        (200, "<html>", OffhookError, "did not answer with a transcription"),
        (200, '{"text": null}', OffhookError, "did not answer with a transcription"),
    ],
)
async def test_invalid_response_raises_its_cause(server, transcriber, status, body, error, cause):
    server.status = status
    server.body = body
    with pytest.raises(error, match=cause):
        await transcriber.transcribe(AUDIO, "en")


async def test_connection_failure_raises_its_cause(server, transcriber):
    await server.close()
    with pytest.raises(OffhookError, match="could not be reached"):
        await transcriber.transcribe(AUDIO, "en")


async def test_unresponsive_server_fills_the_queue_until_the_timeout(server, transcriber, monkeypatch):
    monkeypatch.setattr(remote, "MAX_REQUESTS", 1)
    monkeypatch.setattr(remote, "TIMEOUT_S", 0.05)
    server.may_respond.clear()
    for _ in range(2):
        slow, refused = await asyncio.gather(
            *(transcriber.transcribe(AUDIO, "en") for _ in "ab"), return_exceptions=True
        )
        assert "did not answer within" in str(slow) and isinstance(refused, OverloadedError)
