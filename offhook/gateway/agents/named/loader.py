"""Builds the agents' definitions from the flags and the `--agents` file."""

import os
import re
from datetime import tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from yarl import URL

from offhook.errors import OffhookError
from offhook.gateway.agents.llm.chat_client import ChatClient
from offhook.gateway.agents.llm.prompts import DEFAULT_PROMPT, MAX_PROMPT_CHARS
from offhook.gateway.agents.named.definition import AgentDefinition, AgentFlags, LlmDefinition
from offhook.gateway.agents.named.key_errors import InvalidKeyError, attribute_errors, parse_toml
from offhook.gateway.agents.named.tables import AgentTable, FileTable, ToolTable, convert_table
from offhook.gateway.agents.named.templates import JinjaTemplate, Template
from offhook.gateway.agents.tools.base import NAME_PATTERN, JsonObject, ToolSpec
from offhook.gateway.agents.tools.call_control import CONTROL_TOOL_NAMES
from offhook.gateway.agents.tools.http_tool import HttpEndpoint
from offhook.gateway.agents.tools.schemas import SchemaValidator
from offhook.gateway.calls.state import DEFAULT_AGENT
from offhook.gateway.commands import UpdateVoiceCommand
from offhook.gateway.outbound.destinations import get_address_key, normalize_destination
from offhook.gateway.signing import parse_exact_url
from offhook.tables import open_text

API_KEY_VARIABLE = "OFFHOOK_LLM_API_KEY"
_URL_SCHEMES = {"agent-url": "ws", "twiml-url": "http", "llm-url": "http"}
_LLM_KEYS = "prompt llm-model llm-extra llm-api-key-variable tools mcp-servers transfers summary outcome"


class AgentSet(NamedTuple):
    definitions: dict[str, AgentDefinition]
    """By name. It always has DEFAULT_AGENT."""
    source: str = ""
    """The text of the file."""


def load_agents(flags: AgentFlags) -> AgentSet:
    """Raise OffhookError, with the line and key of any error in the file."""
    flag_prompt = flags.read_prompt()
    if flag_prompt is not None:
        _check_prompt_length("--prompt", flag_prompt)
    builder = _AgentBuilder(flags, Template(flag_prompt or DEFAULT_PROMPT))
    definitions = {DEFAULT_AGENT: builder.build_agent(DEFAULT_AGENT, AgentTable())}
    if not flags.agents:
        return AgentSet(definitions)
    with open_text(flags.agents) as source:
        if not (document := parse_toml(source)):  # An editor may be part of the way through saving it.
            raise ValueError("it defines no agents. Start one with [agents.NAME]")
        try:
            for name, table in convert_table(document, FileTable).agents.items():
                with attribute_errors("agents", name):
                    _check_name(name)
                    definitions[name] = builder.build_agent(name, convert_table(table, AgentTable))
        except InvalidKeyError as error:
            raise ValueError(error.describe(source)) from error
    return AgentSet(definitions, source)


class _AgentBuilder:
    def __init__(self, flags: AgentFlags, flag_prompt: Template) -> None:
        self._flags = flags
        self._flag_prompt = flag_prompt
        self._names_by_address: dict[str, str] = {}
        self._default_key_origin: URL | None = None

    def build_agent(self, name: str, table: AgentTable) -> AgentDefinition:
        urls = self._select_urls(table)
        greeting = None if self._flags.greeting is None else Template(self._flags.greeting)
        if table.greeting is not None:
            with attribute_errors("greeting"):
                greeting = JinjaTemplate(table.greeting, is_spoken=True)
        if "llm-url" not in urls:
            for key in _LLM_KEYS.split():
                if getattr(table, key.replace("-", "_")):
                    raise InvalidKeyError((key,), "only an agent with llm-url, or --llm-url, can have this key")
        return AgentDefinition(
            name=name,
            address_keys=self._claim_numbers(name, table.numbers),
            greeting=greeting,
            voice_update=UpdateVoiceCommand(table.voice, table.language, table.instructions, table.speed),
            time_zone=None if table.time_zone is None else _load_time_zone(table.time_zone),
            llm=self._build_llm(table, urls["llm-url"]) if "llm-url" in urls else None,
            agent_url=urls.get("agent-url"),
            twiml_url=urls.get("twiml-url"),
        )

    def _select_urls(self, table: AgentTable) -> dict[str, str]:
        """Return the agent's own URL or else the flags', by key. There is at most one."""
        own_urls = {key: url for key in _URL_SCHEMES if (url := getattr(table, key.replace("-", "_"))) is not None}
        for index, (key, url) in enumerate(own_urls.items()):
            with attribute_errors(key):
                _check_url(url, _URL_SCHEMES[key])
                if index:
                    raise ValueError(f"choose one of {' and '.join(own_urls)}")
                if key == "llm-url" and not self._flags.transcribes:
                    raise ValueError("a language model needs the caller's words, so --stt cannot be off")
        return own_urls or {key: url for key in _URL_SCHEMES if (url := getattr(self._flags, key.replace("-", "_")))}

    def _claim_numbers(self, name: str, numbers: list[str]) -> list[str]:
        with attribute_errors("numbers"):
            keys = [get_address_key(normalize_destination(repr(number), number)) for number in numbers]
            for key in keys:
                if (owner := self._names_by_address.setdefault(key, name)) != name:
                    raise ValueError(f"{key} already belongs to the agent {owner}")
        return keys

    def _build_llm(self, table: AgentTable, url: str) -> LlmDefinition:
        prompt = self._flag_prompt
        if table.prompt is not None:
            with attribute_errors("prompt"):
                _check_prompt_length("it", table.prompt.strip())
                prompt = JinjaTemplate(table.prompt.strip(), is_spoken=False)
        for index, mcp_url in enumerate(table.mcp_servers):
            with attribute_errors("mcp-servers", index):
                _check_url(mcp_url, "http")
        transfers = {}
        for name, destination in table.transfers.items():
            with attribute_errors("transfers", name):
                transfers[name] = normalize_destination(repr(destination), destination)
        for name, schema in table.outcome.items():
            with attribute_errors("outcome", name):
                SchemaValidator(schema)
        return LlmDefinition(
            client=self._build_client(table, url),
            prompt=prompt,
            endpoints=_build_endpoints(table.tools),
            mcp_urls=table.mcp_servers,
            transfers=transfers,
            summarizes=table.summary is not False,
            outcome_properties=table.outcome,
        )

    def _build_client(self, table: AgentTable, url: str) -> ChatClient:
        variable = table.llm_api_key_variable
        if variable and variable not in os.environ:
            raise InvalidKeyError(("llm-api-key-variable",), "the environment has no variable of this name")
        api_key = os.environ.get(API_KEY_VARIABLE if variable is None else variable, "").strip()
        if api_key and variable is None:
            self._claim_default_key(URL(url).origin())
        model = table.llm_model or self._flags.llm_model
        if table.llm_extra is None:
            return ChatClient.from_base_url(url, model, api_key, self._flags.llm_extra)
        with attribute_errors("llm-extra"):
            extra = table.llm_extra
            extra_json = extra if isinstance(extra, str) else msgspec.json.encode(extra).decode()
            return ChatClient.from_base_url(url, model, api_key, extra_json)

    def _claim_default_key(self, origin: URL) -> None:
        """One provider's key must not reach another unless the file names its variable."""
        self._default_key_origin = self._default_key_origin or origin
        if origin != self._default_key_origin:
            raise InvalidKeyError(
                ("llm-url",),
                f"{API_KEY_VARIABLE} is sent to {self._default_key_origin}, and this is another server. "
                'Set llm-api-key-variable to the variable that holds its key, or to "" for none',
            )


def _build_endpoints(tables: list[Any]) -> list[HttpEndpoint]:
    endpoints: list[HttpEndpoint] = []
    for index, table in enumerate(tables):
        with attribute_errors("tools", index):
            tool = convert_table(table, ToolTable)
            with attribute_errors("name"):
                _check_name(tool.name)
                if tool.name in (*CONTROL_TOOL_NAMES, *(endpoint.spec.name for endpoint in endpoints)):
                    raise ValueError(f"the agent already has a tool named {tool.name}")
            with attribute_errors("url"):
                _check_url(tool.url, "http")
            with attribute_errors("parameters"):
                schema: JsonObject = {"type": "object", "properties": {}} | tool.parameters
                validator = SchemaValidator(schema)
                if schema["type"] != "object":
                    raise ValueError('its type must be "object"')
        spec = ToolSpec(tool.name, tool.description, schema)
        endpoints.append(HttpEndpoint(spec, parse_exact_url(tool.url), tool.timeout_seconds, validator))
    return endpoints


def _load_time_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise InvalidKeyError(("time-zone",), f"{name!r} is not an IANA name such as Europe/London") from error


def _check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError("a name must have 1 to 64 ASCII letters, digits, underscores or hyphens")


def _check_url(url: str, scheme: str) -> None:
    if not (re.match(rf"{scheme}s?://[^\s/?#]", url) and URL(url).host):
        raise ValueError(f"it must start with {scheme}:// or {scheme}s:// and a host")


def _check_prompt_length(subject: str, prompt: str) -> None:
    if not 0 < len(prompt) <= MAX_PROMPT_CHARS:
        raise OffhookError(f"{subject} must hold from 1 to {MAX_PROMPT_CHARS:,} characters, not {len(prompt):,}.")
