"""Selects a call's agent, and reloads the `--agents` file when it changes."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import structlog
from msgspec import structs

from offhook.errors import InvalidFieldError, OffhookError
from offhook.gateway.agents.base import AgentError
from offhook.gateway.agents.named.connections import AgentConnections
from offhook.gateway.agents.named.definition import AgentDefinition, AgentFlags
from offhook.gateway.agents.named.key_errors import InvalidKeyError
from offhook.gateway.agents.named.loader import AgentSet, load_agents
from offhook.gateway.calls.state import DEFAULT_AGENT, CallRecord
from offhook.gateway.commands import UpdateVoiceCommand
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.outbound.destinations import get_address_key
from offhook.gateway.saved_voices.library import VoiceLibrary
from offhook.language_codes import get_language_name
from offhook.synthesis import Voice
from offhook.tables import open_text

log = structlog.get_logger()

POLL_INTERVAL_S = 0.5


class AgentRegistry:
    def __init__(self, flags: AgentFlags, engine: EngineHandle) -> None:
        """Raise OffhookError if the flags or the file are invalid."""
        self._flags = flags
        self._engine = engine
        self._agents = load_agents(flags)
        # An agent that was removed from the file stays here, for the calls that had already been given to it.
        self._all_definitions = dict(self._agents.definitions)

    def select_agent(self, dialed_address: str) -> AgentDefinition:
        key = get_address_key(dialed_address)
        definitions = self._agents.definitions
        return next((agent for agent in definitions.values() if key in agent.address_keys), definitions[DEFAULT_AGENT])

    def get_agent(self, name: str) -> AgentDefinition:
        """Return the agent of an existing call, or raise AgentError."""
        if definition := self._all_definitions.get(name):
            return definition
        raise AgentError(f"This node's --agents has no agent named {name}.")

    def get_requested_agent(self, name: str) -> AgentDefinition:
        """Return the agent that a dial request names, or raise InvalidFieldError."""
        if definition := self._agents.definitions.get(name):
            return definition
        raise InvalidFieldError("agent", f"Unknown agent {name!r}. There are: {', '.join(self._agents.definitions)}.")

    def assign_agent(self, record: CallRecord) -> CallRecord:
        """Return the new `record` with the agent of its dialed address, and that agent's voice."""
        agent = self.select_agent(record.to)
        return structs.replace(record, agent=agent.name).with_voice(self.get_voice(agent))

    def get_voice(self, agent: AgentDefinition) -> Voice:
        voice = self._engine.default_voice
        update = agent.voice_update
        if self._engine.loaded:
            with suppress(OffhookError):  # The voice was deleted, which the session reports.
                return self._engine.loaded.voices.apply_update(voice, update)
        changes = {
            "name": update.voice,
            "language": get_language_name(update.language),
            "instructions": update.instructions,
            "speed": update.speed,
        }
        return replace(voice, **{name: value for name, value in changes.items() if value is not None})  # type: ignore[arg-type]

    async def open_connections(self, connections: AgentConnections) -> None:
        await connections.open_all(self._agents.definitions.values())

    async def load_voices(self, voices: VoiceLibrary) -> None:
        """Raise OffhookError if the model does not support an agent's voice."""
        await self._load_voices(self._agents, voices)

    async def watch_file(self, connections: AgentConnections) -> None:
        """Compare the file's text, because a replaced file or a Kubernetes volume need not change its timestamp."""
        seen_source: str | None = self._agents.source
        while self._flags.agents:
            await asyncio.sleep(POLL_INTERVAL_S)
            if (source := await asyncio.to_thread(self._read_source)) != seen_source:
                seen_source = source
                try:
                    await self._reload_file(connections)
                except OffhookError as error:
                    log.error("--agents was not reloaded; the previous agents stay", cause=str(error))

    def _read_source(self) -> str | None:
        assert self._flags.agents
        with suppress(OffhookError), open_text(self._flags.agents) as source:
            return source
        return None

    async def _reload_file(self, connections: AgentConnections) -> None:
        agents = await asyncio.to_thread(load_agents, self._flags)
        await self._load_voices(agents, self._engine.require_loaded().voices)
        await connections.open_all(agents.definitions.values())
        self._agents = agents
        self._all_definitions |= agents.definitions
        log.info("--agents reloaded", agents=list(agents.definitions))

    async def _load_voices(self, agents: AgentSet, voices: VoiceLibrary) -> None:
        for name, agent in agents.definitions.items():
            if agent.voice_update == UpdateVoiceCommand():
                continue
            try:
                await voices.preload_voice(agent.voice_update)
                voices.apply_update(voices.resolve_default(self._engine.default_voice), agent.voice_update)
            except InvalidFieldError as error:
                key_error = InvalidKeyError(("agents", name, error.field), str(error))
                location = await asyncio.to_thread(key_error.describe, agents.source)
                raise OffhookError(f"Cannot read {self._flags.agents}: {location}.") from error
