"""Parses the chunks of a chat completion, in the variants that compatible servers send."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

_TEXT_PART_TYPES = (None, "text", "output_text", "refusal")


class _Part(Struct):
    type: str | None = None
    text: object = None
    refusal: object = None
    thought: bool | None = None


class _FunctionDelta(Struct):
    name: str | None = None
    arguments: object = None
    """Part of a JSON text or, from some servers, the whole object."""


class ToolCallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: _FunctionDelta | None = None
    extra_content: object = None


class _Delta(Struct):
    content: str | _Part | list[str | _Part | None] | None = None
    refusal: str | None = None
    tool_calls: list[ToolCallDelta] | None = None


class _Choice(Struct):
    index: int | None = 0
    delta: _Delta | None = None
    message: _Delta | None = None
    """Replaces `delta` if the server does not stream."""
    finish_reason: str | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    error: object = None
    message: object = None
    """Some servers report an error at the top level."""


class Chunk(NamedTuple):
    text: str = ""
    finish_reason: str | None = None
    error: str | None = None
    tool_calls: Sequence[ToolCallDelta] = ()


_decoder = msgspec.json.Decoder(_Chunk)


def parse_chunk(data: bytes) -> Chunk:
    """Return an empty chunk if `data` is malformed, because the rest of its stream may be usable."""
    try:
        chunk = _decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return Chunk()
    if error := chunk.error or (chunk.choices is None and isinstance(chunk.message, str) and chunk.message):
        return Chunk(error=data.decode(errors="replace") if not isinstance(error, str) else error)
    for choice in chunk.choices or ():
        if not choice.index:
            delta = choice.delta or choice.message or _Delta()
            parts = delta.content if isinstance(delta.content, list) else [delta.content]
            text = "".join(map(_get_part_text, parts)) or delta.refusal or ""
            return Chunk(text, choice.finish_reason, tool_calls=delta.tool_calls or ())
    return Chunk()


def _get_part_text(part: str | _Part | None) -> str:
    if not isinstance(part, _Part):
        return part or ""
    text = part.text or part.refusal
    return text if isinstance(text, str) and part.type in _TEXT_PART_TYPES and not part.thought else ""
