"""Sends one speech request, and times its audio."""

import re
from time import monotonic
from typing import Any, NamedTuple

import aiohttp
import msgspec
from aiohttp.helpers import parse_mimetype

from offhook.client import GatewayClient, read_error_response
from offhook.errors import OffhookError
from offhook.http_client import sanitize_line
from offhook.loadtest.options import SpeechOptions
from offhook.loadtest.speech.playback import Playback

RUNAWAY_S = 10
RUNAWAY_S_PER_CHAR = 0.6  # Slower than spoken digits or Chinese.
_NOT_PCM = re.compile(r"text/|json|mpeg|mp3|ogg|opus|flac|aac|pcmu|basic")


class RequestResult(NamedTuple):
    playback: Playback
    elapsed_s: float
    error: str | None = None
    status: int | None = None


class SpeechClient:
    def __init__(self, server: GatewayClient, options: SpeechOptions) -> None:
        try:
            extra = msgspec.json.decode(options.extra, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise OffhookError(f"--extra must be a JSON object: {error}") from error
        model = options.model or server.model or "tts-1"
        fields: dict[str, Any] = {"model": model, "voice": options.voice, "language": options.language}
        fields |= {"response_format": "pcm", "stream": True} | extra
        self.fields = {name: value for name, value in fields.items() if value is not None}
        self._server = server
        self._url = f"{server.url}/v1/audio/speech"
        self._headers = server.headers | {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        self._timeout = aiohttp.ClientTimeout(total=options.timeout)
        self._sample_rate = options.sample_rate

    async def probe_server(self, text: str) -> None:
        """Raise OffhookError if no request could succeed. A 5xx or 429 response is left for the test to measure."""
        outcome = await self.request_speech(text)
        if outcome.status is None or (300 <= outcome.status < 500 and outcome.status != 429):
            raise OffhookError(f"POST {self._url} failed. {outcome.error}")

    async def request_speech(self, text: str, record_s: float = 0) -> RequestResult:
        body = msgspec.json.encode(self.fields | {"input": text})
        playback = Playback(self._sample_rate)
        error = status = None
        started_at = monotonic()
        try:
            async with self._server.http.post(
                self._url, data=body, headers=self._headers, timeout=self._timeout, allow_redirects=False
            ) as response:
                status = response.status
                if status != 200:
                    raise await read_error_response(response)
                playback = self._create_playback(response, record_s)
                async for data in response.content.iter_any():
                    playback.receive(data, monotonic() - started_at)
                    if playback.duration_s > RUNAWAY_S + len(text) * RUNAWAY_S_PER_CHAR:
                        raise OffhookError("The audio is far too long for its text.")
            if playback.audible_s is None:
                raise OffhookError("The audio is silent.")
        except TimeoutError:
            error = f"The request timed out after {self._timeout.total:g} s."
        except aiohttp.ClientPayloadError:
            error = "The response body is truncated."
        except (aiohttp.ClientError, OffhookError) as cause:
            error = sanitize_line(str(cause), 400) or type(cause).__name__
        return RequestResult(playback, monotonic() - started_at, error, status)

    def _create_playback(self, response: aiohttp.ClientResponse, record_s: float) -> Playback:
        if _NOT_PCM.search(response.content_type):
            raise OffhookError(f"The response is {response.content_type}, and not PCM or WAV.")
        media_parameters = parse_mimetype(response.headers.get("Content-Type", "")).parameters
        rate = response.headers.get("X-Sample-Rate") or media_parameters.get("rate", "")
        channels = response.headers.get("X-Channels") or media_parameters.get("channels")
        has_valid_rate = re.fullmatch(r"[1-9][0-9]{3,5}", rate)
        return Playback(
            int(rate) if has_valid_rate else self._sample_rate, 2 if channels == "2" else 1, record_s=record_s
        )
