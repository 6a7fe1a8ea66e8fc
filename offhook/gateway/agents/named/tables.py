"""The tables of an agents file, and their conversion from TOML."""

import re
from difflib import get_close_matches
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from offhook.gateway.agents.named.key_errors import InvalidKeyError, normalize_key
from offhook.gateway.agents.tools.base import DEFAULT_TIMEOUT_S, MAX_TIMEOUT_S
from offhook.gateway.field_types import Instructions, Name, Speed, Text

_ERROR_LOCATION = re.compile(r"(.*) - at `\$\.([\w-]+).*`")


class FileTable(Struct):
    agents: dict[str, Any]


class ToolTable(Struct, rename="kebab"):
    name: str
    url: str
    description: str = ""
    parameters: dict[str, Any] = {}
    timeout_seconds: Annotated[float, Meta(gt=0, le=MAX_TIMEOUT_S)] = DEFAULT_TIMEOUT_S


class AgentTable(Struct, rename="kebab"):
    numbers: list[str] = []
    greeting: Text | None = None
    prompt: str | None = None
    voice: Name | None = None
    language: Name | None = None
    instructions: Instructions | None = None
    speed: Speed | None = None
    time_zone: str | None = None
    agent_url: str | None = None
    twiml_url: str | None = None
    llm_url: str | None = None
    llm_model: str | None = None
    llm_extra: str | dict[str, Any] | None = None
    llm_api_key_variable: str | None = None
    tools: list[Any] = []
    mcp_servers: list[str] = []
    transfers: dict[str, str] = {}
    summary: bool | None = None
    outcome: dict[str, dict[str, Any]] = {}


def convert_table[T: Struct](table: object, model: type[T]) -> T:
    """Raise ValueError. As in offhook.toml, a key may have underscores or capitals."""
    if not isinstance(table, dict):
        raise ValueError("it must be a table")
    known_keys = [field.encode_name for field in msgspec.structs.fields(model)]
    members: dict[str, object] = {}
    for written_key, value in table.items():
        if (key := normalize_key(written_key)) not in known_keys:
            matches = get_close_matches(key, known_keys, n=1)
            hint = f"The nearest is {matches[0]}" if matches else f"The keys are {', '.join(known_keys)}"
            raise InvalidKeyError((written_key,), f"this key is unknown. {hint}")
        if key in members:
            raise InvalidKeyError((written_key,), f"{key} is set twice")
        members[key] = value
    try:
        return msgspec.convert(members, model)
    except msgspec.ValidationError as error:
        if location := _ERROR_LOCATION.fullmatch(str(error)):
            raise InvalidKeyError((location[2],), location[1].replace(" | null", "")) from error
        raise
