"""What an agent is, once its keys and the flags are merged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Protocol

from offhook.gateway.agents.llm.chat_client import ChatClient
from offhook.gateway.agents.named.templates import Template
from offhook.gateway.agents.tools.base import JsonObject
from offhook.gateway.agents.tools.http_tool import HttpEndpoint
from offhook.gateway.commands import UpdateVoiceCommand


class AgentFlags(Protocol):
    """The settings that describe the default agent, and supply the keys that a named agent omits."""

    @property
    def agents(self) -> Path | None: ...
    @property
    def greeting(self) -> str | None: ...
    @property
    def agent_url(self) -> str | None: ...
    @property
    def twiml_url(self) -> str | None: ...
    @property
    def llm_url(self) -> str | None: ...
    @property
    def llm_model(self) -> str | None: ...
    @property
    def llm_extra(self) -> str | None: ...
    @property
    def transcribes(self) -> bool: ...

    def read_prompt(self) -> str | None: ...


@dataclass(frozen=True, kw_only=True)
class LlmDefinition:
    client: ChatClient
    prompt: Template
    endpoints: Sequence[HttpEndpoint] = ()
    mcp_urls: Sequence[str] = ()
    transfers: Mapping[str, str] = field(default_factory=dict)
    summarizes: bool = True
    outcome_properties: JsonObject = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class AgentDefinition:
    """At most one of `llm`, `agent_url` and `twiml_url` is set. With none of them, it is the demo agent."""

    name: str
    address_keys: Sequence[str] = ()
    greeting: Template | None = None
    voice_update: UpdateVoiceCommand = field(default_factory=UpdateVoiceCommand)
    """The differences from the default voice."""
    time_zone: tzinfo | None = None
    llm: LlmDefinition | None = None
    agent_url: str | None = None
    twiml_url: str | None = None
