"""Transcription by an OpenAI-compatible server."""

import asyncio
import io
import wave
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from itertools import accumulate
from time import perf_counter

import aiohttp
import msgspec
from yarl import URL

from offhook.codecs.mulaw import SAMPLE_RATE, SILENCE, decode, to_int16
from offhook.errors import OffhookError, OverloadedError
from offhook.http_client import describe_error, read_limited_body, retry_once, sanitize_line
from offhook.language_codes import CODES, get_language_code
from offhook.recognition.capacity import WARM_UP_AUDIO, estimate_call_capacity
from offhook.recognition.hypothesis import strip_captions
from offhook.recognition.transcript import Transcript

ROUTE = "/audio/transcriptions"
MAX_REQUESTS = 64
MAX_RESPONSE_BYTES = 64 * 1024
MAX_PROMPT_CHARS = 600  # Whisper's prompt holds 224 tokens, and rare words take about one for three characters.
MIN_SAMPLES = SAMPLE_RATE // 5  # OpenAI rejects less than 0.1 s.
TIMEOUT_S = 10
WARM_UP_TIMEOUT_S = 60  # A server may load its model on the first request.


class _Response(msgspec.Struct):
    text: str
    language: str | None = None
    """Only in the verbose_json format: an English name from OpenAI, or a code from other servers."""


class RemoteTranscriber:
    def __init__(self, url: str, model: str, api_key: str | None) -> None:
        self._url = _build_endpoint_url(url)
        self._model = model
        self._name = f"The transcription server at {self._url.origin()}"  # The rest of a URL may contain a secret.
        self._api_key = (api_key or "").strip()
        self._http: aiohttp.ClientSession | None = None
        self._request_count = 0
        self.capacity = estimate_call_capacity(MAX_REQUESTS / asyncio.run(self._measure_latency()))

    async def transcribe(self, mulaw: bytes, language: str | None, hints: Sequence[str] = ()) -> Transcript:
        if not mulaw:
            return Transcript("", language)
        if self._request_count >= MAX_REQUESTS:
            raise OverloadedError(f"{self._name} cannot keep up: {self._request_count} requests are in progress.")
        options = {"language": language} if language else {"response_format": "verbose_json"}
        if prompt := _build_prompt(hints):
            options["prompt"] = prompt
        self._request_count += 1
        try:
            response = await self._send_request(mulaw, options, TIMEOUT_S)
        finally:
            self._request_count -= 1
        detected = response.language or ""
        return Transcript(
            strip_captions(response.text), language or CODES.get(detected.title()) or get_language_code(detected)
        )

    async def close(self) -> None:
        if http := self._http:
            self._http = None
            await http.close()

    async def _measure_latency(self) -> float:
        """Time a request once the server is warm. A wrong URL, key or model fails here, before any call starts."""
        try:
            await self._send_request(WARM_UP_AUDIO, {"language": "en"}, WARM_UP_TIMEOUT_S)
            started_at = perf_counter()
            await self._send_request(WARM_UP_AUDIO, {"language": "en"}, TIMEOUT_S)
            return perf_counter() - started_at
        finally:
            await self.close()

    async def _send_request(self, mulaw: bytes, options: Mapping[str, str], timeout_s: float) -> _Response:
        """Repeat the request without any of `options` that the server rejects by name.

        OpenAI accepts the codes of only some languages that it can detect, and verbose_json for only some models.
        """
        status, body = await self._post_audio(mulaw, options, timeout_s)
        if status == HTTPStatus.BAD_REQUEST:
            accepted = {name: value for name, value in options.items() if name.encode() not in body.lower()}
            if len(accepted) < len(options):
                return await self._send_request(mulaw, accepted, timeout_s)
        if status >= HTTPStatus.BAD_REQUEST:
            error_type = OverloadedError if status == HTTPStatus.TOO_MANY_REQUESTS else OffhookError
            redacted = body.replace(self._api_key.encode(), b"***") if self._api_key else body
            raise error_type(f"{self._name} answered {status}: {sanitize_line(redacted.decode(errors='replace'))}")
        try:
            return msgspec.json.decode(body, type=_Response)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise OffhookError(f"{self._name} did not answer with a transcription: {error}") from error

    async def _post_audio(self, mulaw: bytes, options: Mapping[str, str], timeout_s: float) -> tuple[int, bytes]:
        self._http = self._http or aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {self._api_key}"} if self._api_key else {}, middlewares=[retry_once]
        )
        form = aiohttp.FormData({"model": self._model, **options})
        wav = _encode_wav(mulaw.ljust(MIN_SAMPLES, SILENCE))
        form.add_field("file", wav, filename="speech.wav", content_type="audio/wav")
        try:
            async with asyncio.timeout(timeout_s), self._http.post(self._url, data=form) as response:
                return response.status, await read_limited_body(response, MAX_RESPONSE_BYTES)
        except TimeoutError:
            raise OffhookError(f"{self._name} did not answer within {timeout_s} s.") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise OffhookError(f"{self._name} could not be reached: {describe_error(error)}") from error
        except OffhookError as error:
            raise OffhookError(f"{self._name} failed: {error}") from error


def _build_endpoint_url(url: str) -> URL:
    """`url` is a server's root, the base of its API, or the route itself."""
    try:
        parsed = URL(url)
        parsed.origin()  # Raises if there is no host.
    except ValueError as error:
        raise OffhookError(f"The transcription server's URL is not valid: {error}") from error
    base = "/v1" if parsed.path == "/" else parsed.path.rstrip("/").removesuffix(ROUTE)
    return parsed.with_path(base + ROUTE, keep_query=True)


def _build_prompt(hints: Sequence[str]) -> str:
    """Join the leading `hints` that fit in MAX_PROMPT_CHARS."""
    lengths = accumulate(len(hint) + 2 for hint in hints)
    return ", ".join(hints[: sum(length <= MAX_PROMPT_CHARS for length in lengths)])


def _encode_wav(mulaw: bytes) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, len(mulaw), "NONE", ""))
        writer.writeframes(to_int16(decode(mulaw)).tobytes())
    return file.getvalue()
