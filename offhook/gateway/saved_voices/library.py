"""Synchronizes this node's engine with the saved voices, so that synthesis never waits for Redis."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import structlog
from redis.exceptions import RedisError

from offhook.errors import InvalidFieldError, InvalidVoiceError, OffhookError
from offhook.gateway.commands import UpdateVoiceCommand
from offhook.gateway.saved_voices.names import VoiceExistsError, validate_new_name
from offhook.gateway.saved_voices.voice import SavedVoice, VoiceMetadata, parse_metadata
from offhook.gateway.store.voices import VoiceStore
from offhook.gateway.tasks import run_in_background, wait_for_event
from offhook.language_codes import get_language_name
from offhook.synthesis import Voice, resolve_name
from offhook.voices import ModelCapabilities, VoiceRegistry, normalize_voice_name

log = structlog.get_logger()

POLL_INTERVAL_S = 0.5
MIN_RETRY_DELAY_S = 1
MAX_RETRY_DELAY_S = 300
REGISTRATION_PENDING = "This node is still registering it."
BASE_MODEL_REQUIRED = "Cloning needs a Base model, such as --model Qwen/Qwen3-TTS-12Hz-1.7B-Base."


class UnreadableVoice(NamedTuple):
    """A saved voice whose metadata is damaged, or is in another release's format."""

    name: str
    cause: str


@dataclass
class _SyncState:
    """The registration state of one saved voice on this node. It outlives replacements, until the voice is deleted."""

    metadata: bytes | None = None
    is_registered: bool = False
    """Whether the engine has a clone, which may be of an earlier recording."""
    due_at: float = math.inf
    """When to register the voice, on the monotonic clock."""
    retry_delay_s: float = 0
    attempted: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the first attempt to register the latest recording ends. Nothing waits for retries."""


class VoiceLibrary:
    def __init__(self, store: VoiceStore, engine: VoiceRegistry) -> None:
        self._store = store
        self._engine = engine
        self._entries: dict[str, _SyncState] = {}
        self._revision: bytes | None = None
        self._default_key: str | None = None
        self._sync_waiters: list[asyncio.Event] = []
        self._sync_requested = asyncio.Event()
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def synchronize_voices(self) -> AsyncIterator[Self]:
        """Synchronize in the background. Yield once every saved voice has been registered, or has failed once."""
        try:
            await self._sync_entries()
        except RedisError as error:
            raise OffhookError(f"Cannot read the saved voices from Redis: {error}") from error
        async with run_in_background(self._poll_store, self._register_due_voices):
            for entry in list(self._entries.values()):
                await entry.attempted.wait()
            yield self

    @property
    def capabilities(self) -> ModelCapabilities:
        return self._engine.capabilities

    def resolve_default(self, voice: Voice) -> Voice:
        """Resolve the default voice. A Base model may start without it, because saving it needs a running node."""
        self._default_key = normalize_voice_name(voice.name or "")
        try:
            return self._engine.resolve_voice(voice)
        except InvalidVoiceError as error:
            if not (error.field == "voice" and self.capabilities.can_clone):
                raise
            log.warning("calls will fail unless they name a saved voice", cause=str(error))
            return replace(
                voice, language=resolve_name("language", voice.language, self.capabilities.languages, "English")
            )

    async def load_voice(self, voice: Voice) -> Voice:
        """Resolve `voice` and wait for it to load. Redis is queried only for a name that this node lacks."""
        try:
            self._engine.resolve_voice(voice)
        except InvalidVoiceError as error:
            if error.field == "voice" and voice.name:
                await self._wait_for_registration(voice.name)
        return await self._engine.load_voice(voice)

    async def preload_voice(self, update: UpdateVoiceCommand) -> None:
        if update.voice:
            await self.load_voice(Voice(update.voice))

    def apply_update(self, voice: Voice, update: UpdateVoiceCommand) -> Voice:
        """Return `voice` with `update` applied, or raise InvalidVoiceError.

        This is separate from `preload_voice`, because a call's voice can change while that waits.
        """
        if update.voice is not None:
            voice = self.capabilities.replace_speaker(voice, update.voice)
        language = voice.language if update.language is None else get_language_name(update.language)
        instructions = voice.instructions if update.instructions is None else update.instructions
        speed = update.speed or voice.speed
        return self._engine.resolve_voice(replace(voice, language=language, instructions=instructions, speed=speed))

    def get_unavailable_reason(self, name: str) -> str | None:
        """Return why this node cannot use the saved voice `name`, or None if it can."""
        if self.capabilities.has_voice(name):
            return "This model has a built-in voice of the same name, which it speaks instead."
        try:
            self._engine.resolve_voice(Voice(name))
        except InvalidVoiceError as error:
            return str(error)
        return None

    async def get_voice(self, name: str) -> SavedVoice | None:
        return await self._store.get_voice(name)

    async def list_voices(self) -> list[VoiceMetadata | UnreadableVoice]:
        voices: list[VoiceMetadata | UnreadableVoice] = []
        for key, metadata in sorted((await self._store.list_metadata()).items()):
            try:
                voices.append(parse_metadata(metadata))
            except InvalidFieldError as error:
                voices.append(UnreadableVoice(key, str(error)))
        return voices

    async def save_voice(self, voice: SavedVoice, *, replace: bool = False) -> None:
        """Raise VoiceExistsError if a saved voice has the same normalized name, unless `replace` is set."""
        validate_new_name(voice.name, self.capabilities)
        await self._engine.validate_transcript(voice.transcript)
        if not await self._store.save_voice(voice, replace=replace):
            raise VoiceExistsError(voice.name)
        await self._wait_for_registration(voice.name)

    async def delete_voice(self, name: str) -> bool:
        deleted = await self._store.delete_voice(name)
        await self._wait_for_sync()
        return deleted

    async def _wait_for_registration(self, name: str) -> None:
        """Wait for `name` if it is an unregistered saved voice, and move it to the front of the queue."""
        await self._wait_for_sync()
        if (entry := self._entries.get(normalize_voice_name(name))) and not entry.attempted.is_set():
            entry.due_at = -math.inf
            await entry.attempted.wait()

    async def _wait_for_sync(self) -> None:
        """Wait for a synchronization that starts after this call."""
        self._sync_waiters.append(synced := asyncio.Event())
        self._sync_requested.set()
        await synced.wait()

    async def _poll_store(self) -> None:
        while True:
            await wait_for_event(self._sync_requested, POLL_INTERVAL_S)
            self._sync_requested.clear()
            waiters = self._sync_waiters
            self._sync_waiters = []
            try:
                with suppress(RedisError):  # Registered voices stay usable.
                    await self._sync_entries()
            finally:
                for synced in waiters:
                    synced.set()

    async def _sync_entries(self) -> None:
        if (revision := await self._store.get_revision()) == self._revision:
            return
        # A node with another model may have saved a voice under the name of one of this model's built-in voices.
        index = {
            key: metadata
            for key, metadata in (await self._store.list_metadata()).items()
            if not self.capabilities.has_voice(key)
        }
        for key in self._entries.keys() - index.keys():
            self._engine.unregister_voice(key)
            self._entries.pop(key).attempted.set()
            if key == self._default_key:
                log.warning("the default voice was deleted; calls will fail unless they name another", name=key)
        for key, metadata in index.items():
            if key not in self._entries:
                self._entries[key] = _SyncState()
                self._engine.mark_unavailable(
                    key, REGISTRATION_PENDING if self.capabilities.can_clone else BASE_MODEL_REQUIRED
                )
            if not self.capabilities.can_clone:
                self._entries[key].attempted.set()
            elif metadata != (entry := self._entries[key]).metadata:
                entry.metadata = metadata
                entry.due_at = min(entry.due_at, time.monotonic())
                entry.retry_delay_s = MIN_RETRY_DELAY_S
                entry.attempted.clear()
                self._changed.set()
        self._revision = revision

    async def _register_due_voices(self) -> None:
        """Register one voice at a time, which leaves the other cores for calls."""
        while True:
            self._changed.clear()
            if due := {key: entry.due_at for key, entry in self._entries.items() if entry.due_at <= time.monotonic()}:
                await self._process_entry(min(due, key=due.__getitem__))
            else:
                await wait_for_event(self._changed, POLL_INTERVAL_S)

    async def _process_entry(self, key: str) -> None:
        entry = self._entries[key]
        metadata = entry.metadata
        failure = await self._register_voice(key)
        if self._entries.get(key) is not entry:  # The voice was deleted during registration, so discard the clone.
            self._engine.unregister_voice(key)
            if key in self._entries:
                self._engine.mark_unavailable(key, REGISTRATION_PENDING)
            return
        if not failure:
            entry.is_registered = True
        elif not entry.is_registered:
            self._engine.mark_unavailable(key, failure)
        if entry.metadata == metadata:  # Otherwise it was replaced during registration, and is still due.
            entry.due_at = time.monotonic() + entry.retry_delay_s if failure else math.inf
            entry.retry_delay_s = min(2 * entry.retry_delay_s, MAX_RETRY_DELAY_S)
            entry.attempted.set()

    async def _register_voice(self, key: str) -> str | None:
        """Return the cause of a failure instead of raising it, so that one invalid voice does not block the others."""
        try:
            if not (voice := await self._store.get_voice(key)):
                return "It has been deleted."
            await self._engine.register_voice(voice.name, await asyncio.to_thread(voice.decode_reference))
        except Exception as error:
            log.error("saved voice registration failed; it will be retried", name=key, cause=repr(error))
            return str(error) if isinstance(error, OffhookError) else "This node failed to register it, and will retry."
        return None
