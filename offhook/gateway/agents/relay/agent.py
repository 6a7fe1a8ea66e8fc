"""Connects to the app's WebSocket, and translates between its messages and the call's events."""

import asyncio
from collections import deque
from collections.abc import Collection
from time import monotonic
from typing import NamedTuple

import aiohttp
import msgspec
import structlog
from aiohttp import WSMsgType
from yarl import URL

from offhook.call.actions import Interrupt, Prompt, ReplyPlayed, SpeakingChanged, ToAgent
from offhook.call.config import CallConfig, InputType
from offhook.call.events import ChangeVoice, DtmfReceived, EndCall, PlayClip, ReplyOptions, Say, SendDigits
from offhook.errors import OffhookError
from offhook.gateway.agents.base import AgentError, EventCallback
from offhook.gateway.agents.relay import messages
from offhook.gateway.agents.relay.attributes import INPUTS, log_ignored_attributes, parse_call_config, parse_events
from offhook.gateway.agents.relay.clips import fetch_clip
from offhook.gateway.agents.relay.connection import connect_to_app
from offhook.gateway.agents.relay.voice_mapper import VoiceMapper
from offhook.gateway.calls.session_config import RelayConfig, SessionConfig
from offhook.gateway.commands import UpdateVoiceCommand
from offhook.gateway.saved_voices.library import VoiceLibrary
from offhook.gateway.signing import Signer
from offhook.language_codes import get_language_code, get_language_tag
from offhook.synthesis import Voice

log = structlog.get_logger()

MAX_UNSENT_MESSAGES = 1000
MAX_CONSECUTIVE_ERRORS = 10  # A proxy in front of the app may answer each error with another invalid message.
MAX_PLAYS_PER_MINUTE = 120
MAX_LOGGED_ERRORS = 10


class RelayServices(NamedTuple):
    """The dependencies that all of a node's relay agents share."""

    http: aiohttp.ClientSession
    signer: Signer
    voices: VoiceLibrary
    voice_mapper: VoiceMapper
    play_hosts: Collection[str]


class RelayAgent:
    def __init__(
        self, call_config: CallConfig, voice: Voice, config: SessionConfig, relay: RelayConfig, services: RelayServices
    ) -> None:
        attributes = relay.attributes
        self._services = services
        self._attributes = attributes
        self._events = parse_events(attributes)
        self._voice_by_language = {
            language.get("code", "").lower(): language.get("voice") for language in relay.languages
        }
        self.call_config = parse_call_config(attributes, call_config, relay.languages)
        log_ignored_attributes(attributes, relay.languages)
        self.voice = voice
        # For languages that have no voice of their own.
        self._default_voice_name = attributes.get("voice") or voice.name
        if not config.resume_reason:
            self.voice = services.voice_mapper.map_voice(voice, self._default_voice_name, None)
            self.voice = self._select_voice(attributes.get("ttsLanguage") or attributes.get("language"))
        transcription_language = attributes.get("transcriptionLanguage") or attributes.get("language")
        self.caller_language = config.caller_language or transcription_language or get_language_tag(voice.language)
        # Reported until the recognizer has detected a language.
        self._detected_language = get_language_code(get_language_tag(self.voice.language)) or "en"
        self._prompted_at: float | None = None
        self._play_times = deque[float](maxlen=MAX_PLAYS_PER_MINUTE)
        self._error_count = 0
        self._unsent = asyncio.Queue[dict[str, object]]()
        self._unsent.put_nowait(messages.build_setup_message(config, relay.parameters))

    async def run(self, emit: EventCallback) -> None:
        interruptible = INPUTS.get(self._attributes.get("welcomeGreetingInterruptible", "").lower(), InputType.ANY)
        emit(Say(self._attributes.get("welcomeGreeting", ""), options=ReplyOptions(interruptible=interruptible)))
        url = self._attributes.get("url", "")
        async with await connect_to_app(self._services.http, self._services.signer, url) as socket:
            send_task = asyncio.create_task(self._send_messages(socket))
            try:
                await self._receive_messages(socket, emit)
            finally:
                send_task.cancel()

    def handle_action(self, action: ToAgent) -> None:
        match action:
            case Prompt(text, last, detected_language):
                self._prompted_at = monotonic()
                self._detected_language = detected_language or self._detected_language
                is_detected = self.caller_language.lower() == "multi"
                language = self._detected_language if is_detected else self.caller_language
                self._enqueue_message("prompt", voicePrompt=text, lang=language, last=last)
            case ChangeVoice(voice, applies_to_queued_text):
                if applies_to_queued_text and voice.name != self.voice.name:
                    self._default_voice_name = voice.name
                self.voice = voice
            case DtmfReceived(digit):
                self._enqueue_message("dtmf", digit=digit)
            case Interrupt(heard, played_ms, is_from_agent=True):
                self._enqueue_message("interrupt", utteranceUntilInterrupt=heard, durationUntilInterruptMs=played_ms)
                self._send_info("tokens-played", "tokensPlayed", heard)
            case ReplyPlayed(text, is_from_agent=True):
                self._send_info("tokens-played", "tokensPlayed", text)
            case SpeakingChanged(who, on):
                name = "agentSpeaking" if who == "agent" else "clientSpeaking"
                self._send_info("speaker-events", name, "on" if on else "off")

    async def _receive_messages(self, socket: aiohttp.ClientWebSocketResponse, emit: EventCallback) -> None:
        invalid_count = 0
        while (frame := await socket.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            try:
                message = messages.parse_message(frame.data)
            except ValueError as error:
                invalid_count += 1
                if invalid_count <= MAX_CONSECUTIVE_ERRORS:
                    self._send_error(f"Invalid message received: {error}")
            else:
                invalid_count = 0
                await self._handle_message(message, emit)
            if self._unsent.qsize() > MAX_UNSENT_MESSAGES:
                raise AgentError("The agent has stopped reading its socket.")
            await asyncio.sleep(0)  # Yield to the event loop, which reading buffered messages does not do.
        if isinstance(socket.exception(), TimeoutError):
            raise AgentError("The agent has stopped answering pings.")
        raise AgentError(f"The agent's socket closed with code {socket.close_code} before it sent an end message.")

    async def _handle_message(self, message: messages.Message, emit: EventCallback) -> None:
        match message:
            case messages.TextMessage(token, last, tag):
                if self._prompted_at and token:
                    self._send_info("debugging", "roundTripDelayMs", f"{1000 * (monotonic() - self._prompted_at):.0f}")
                    self._prompted_at = None
                emit(Say(token, bool(last), self._get_reply_options(message, self._select_voice(tag) if tag else None)))
            case messages.PlayMessage(source, loop):
                try:  # Later messages wait for the download, which preserves their order.
                    mulaw = await self._fetch_clip(source)
                    emit(PlayClip(mulaw, loop or messages.MAX_LOOPS, self._get_reply_options(message, None)))
                except OffhookError as error:
                    self._send_error(f"The source cannot be played. {error}")
            case messages.LanguageMessage(tts_language, transcription_language):
                self.caller_language = transcription_language or self.caller_language
                voice = self._select_voice(tts_language) if tts_language else self.voice
                if tts_language and not self._services.voice_mapper.supports_language(voice, tts_language):
                    voice = self.voice
                    self._send_error(f"The loaded model does not speak {tts_language}.")
                emit(ChangeVoice(voice))  # Sent even if unchanged, because it also stores the caller's language.
            case messages.VoiceMessage(name, instructions, speed):
                update = UpdateVoiceCommand(name, None, instructions, speed)
                try:
                    await self._services.voices.preload_voice(update)
                    voice = self._services.voices.apply_update(self.voice, update)
                except OffhookError as error:
                    self._send_error(str(error))
                else:
                    self._default_voice_name = name or self._default_voice_name
                    emit(ChangeVoice(voice))
            case messages.SendDigitsMessage(digits):
                emit(SendDigits(digits))
            case messages.EndMessage(handoff_data):
                emit(EndCall(handoff_data))

    async def _fetch_clip(self, source: str) -> bytes:
        if len(self._play_times) == MAX_PLAYS_PER_MINUTE and monotonic() < self._play_times[0] + 60:
            raise OffhookError(f"A call may fetch {MAX_PLAYS_PER_MINUTE} a minute at most.")
        self._play_times.append(monotonic())
        agent_url = URL(self._attributes["url"])
        return await fetch_clip(source, [*self._services.play_hosts, f"{agent_url.raw_host}:{agent_url.port}"])

    def _get_reply_options(
        self, message: messages.TextMessage | messages.PlayMessage, voice: Voice | None
    ) -> ReplyOptions:
        inputs = {None: None, True: self.call_config.interruptible or InputType.ANY, False: InputType.NONE}[
            message.interruptible
        ]
        return ReplyOptions(interruptible=inputs, preemptible=message.preemptible, voice=voice)

    def _select_voice(self, tag: str | None) -> Voice:
        name = None
        if any(self._voice_by_language.values()):
            name = self._voice_by_language.get((tag or "").lower()) or self._default_voice_name
        return self._services.voice_mapper.map_voice(self.voice, name, tag)

    async def _send_messages(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        try:
            while True:
                await socket.send_frame(msgspec.json.encode(await self._unsent.get()), WSMsgType.TEXT)
        except ConnectionError:
            return  # The receiving task reports a closed socket.

    def _send_error(self, description: str) -> None:
        self._error_count += 1
        if self._error_count <= MAX_LOGGED_ERRORS:
            log.warning("agent's message refused", cause=description)
        self._enqueue_message("error", description=description)

    def _send_info(self, event: str, name: str, value: str) -> None:
        if event in self._events and value:
            self._enqueue_message("info", name=name, value=value)

    def _enqueue_message(self, message_type: str, **fields: object) -> None:
        self._unsent.put_nowait({"type": message_type, **fields})
