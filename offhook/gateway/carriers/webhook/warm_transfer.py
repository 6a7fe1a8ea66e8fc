"""Screens a warm transfer: the callee hears the summary, and is connected only after pressing ACCEPT_KEY.

Accepting finalizes the call. So a call that is still open when its <Dial> ends was declined, although the carrier
reports the <Dial> as completed. All state is in Redis, because any node may receive each request.
"""

import asyncio
import io
import secrets
import wave
from contextlib import suppress
from time import monotonic
from xml.etree.ElementTree import Element

from aiohttp import web
from redis.asyncio import Redis
from redis.exceptions import RedisError

from offhook.codecs import mulaw
from offhook.errors import OffhookError
from offhook.gateway.calls.end_reasons import TRANSFER_TIMEOUT_S, estimate_screening_s
from offhook.gateway.calls.lifecycle import CallLifecycle
from offhook.gateway.calls.state import CallState
from offhook.gateway.carriers.screening import ACCEPT_KEY, KEY_TIMEOUT_S, PromptSynthesizer, build_prompt
from offhook.gateway.carriers.webhook import markup
from offhook.gateway.carriers.webhook.dialect import Dialect
from offhook.gateway.carriers.webhook.request import CALL_ID_PARAMETER, Webhook
from offhook.gateway.store.calls import CallStore

AUDIO_KEY_PREFIX = "offhook:screening:1:"  # Version 1 is raw mu-law.
AUDIO_WAIT_S = 3  # After this, the carrier's own voice reads the prompt.
POLL_INTERVAL_S = 0.05


class TransferScreener:
    def __init__(
        self, dialect: Dialect, synthesizer: PromptSynthesizer, lifecycle: CallLifecycle, store: CallStore, redis: Redis
    ) -> None:
        self._dialect = dialect
        self._synthesizer = synthesizer
        self._lifecycle = lifecycle
        self._store = store
        self._redis = redis
        self._tasks: set[asyncio.Task[None]] = set()

    def start_screening(self, state: CallState) -> str:
        """Synthesize the prompt while the callee's phone rings. Return the URL to request when the callee answers."""
        audio_id = secrets.token_urlsafe(24)
        task = asyncio.create_task(self._store_audio(audio_id, state))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return self._build_screening_url(state.record.id, audio_id)

    async def handle_screening(self, webhook: Webhook) -> Element:
        """Respond on the callee's leg: first with the prompt, and then to the key that was pressed."""
        call_id = webhook.request.query.get(CALL_ID_PARAMETER, "")
        audio_id = webhook.request.query.get("audio", "")
        digits = webhook.form.get("Digits")
        state = None
        with suppress(RedisError, OffhookError):
            state = await self._store.get_state(call_id)
        if state and state.outcome.transfer_to:
            if digits is None:
                return await self._render_prompt(state, audio_id)
            if digits == ACCEPT_KEY:
                await self._lifecycle.finalize_call(call_id, state.outcome)
                return Element("Response")
        elif not state and digits == ACCEPT_KEY:  # A Redis outage must not drop a callee who has accepted.
            return Element("Response")
        return markup.build_hangup(apologize=False)

    async def handle_audio(self, request: web.Request) -> web.Response:
        """The random id in the URL authenticates the request, because carriers do not sign requests for media."""
        try:
            audio = await self._redis.get(AUDIO_KEY_PREFIX + request.match_info["id"])
        except RedisError:
            raise web.HTTPServiceUnavailable from None
        if not (audio and isinstance(audio, bytes)):
            raise web.HTTPNotFound
        return web.Response(body=_encode_wav(audio), content_type="audio/wav", headers={"Cache-Control": "no-store"})

    def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _render_prompt(self, state: CallState, audio_id: str) -> Element:
        document = markup.build_hangup(apologize=False)  # Reached if no key is pressed, as by a voicemail box.
        action = self._build_screening_url(state.record.id, audio_id)
        gather = markup.build_verb("Gather", action=action, method="POST", numDigits="1", timeout=str(KEY_TIMEOUT_S))
        if await self._wait_for_audio(audio_id):
            gather.append(markup.build_verb("Play", self._dialect.build_url(f"audio/{audio_id}.wav")))
        else:
            prompt = build_prompt(state)
            gather.append(markup.build_verb("Say", prompt.text, language=prompt.locale))
        document.insert(0, gather)
        return document

    async def _store_audio(self, audio_id: str, state: CallState) -> None:
        """Store an empty value if synthesis fails, so that no node waits for it."""
        audio = await self._synthesizer.synthesize_prompt(state)
        ttl_s = TRANSFER_TIMEOUT_S + estimate_screening_s(state.config.transfer_summary)
        with suppress(RedisError):
            await self._redis.set(AUDIO_KEY_PREFIX + audio_id, audio, ex=ttl_s)

    async def _wait_for_audio(self, audio_id: str) -> bool:
        key = AUDIO_KEY_PREFIX + audio_id
        deadline = monotonic() + AUDIO_WAIT_S
        with suppress(RedisError):
            while not await self._redis.exists(key) and monotonic() < deadline:
                await asyncio.sleep(POLL_INTERVAL_S)
            return bool(await self._redis.strlen(key))
        return False

    def _build_screening_url(self, call_id: str, audio_id: str) -> str:
        url = self._dialect.build_url("screen", **{CALL_ID_PARAMETER: call_id}, audio=audio_id)
        return url + self._dialect.retry_fragment


def _encode_wav(audio: bytes) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, mulaw.SAMPLE_RATE, len(audio), "NONE", ""))
        writer.writeframes(mulaw.to_int16(mulaw.decode(audio)).tobytes())
    return file.getvalue()
