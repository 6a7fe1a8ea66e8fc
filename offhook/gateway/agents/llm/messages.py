"""The messages of a chat request, and the ways to make them fit a server."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

MIN_HISTORY_CHARS = 200


class Function(Struct, frozen=True):
    name: str
    arguments: str


class FunctionCall(Struct, frozen=True, omit_defaults=True, tag="function"):
    id: str
    function: Function
    extra_content: object = None


class Message(Struct, frozen=True, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[FunctionCall, ...] | None = None
    tool_call_id: str | None = None


def merge_messages(messages: Iterable[Message]) -> list[Message]:
    """Join consecutive messages of one speaker, because many chat templates require the roles to alternate."""
    merged: list[Message] = []
    for message in messages:
        if merged and merged[-1].role == message.role != "tool":
            message = replace(message, content=f"{merged.pop().content} {message.content}".strip())
        merged.append(message)
    return merged


def inline_tool_results(messages: Sequence[Message]) -> list[Message]:
    """Rewrite `messages` for a server that refuses tools, with each result as text from the user's side."""
    functions = {call.id: call.function for message in messages for call in message.tool_calls or ()}

    def convert_message(message: Message) -> Message:
        if function := functions.get(message.tool_call_id or ""):
            return Message("user", f"[Result of {function.name} {function.arguments}: {message.content}]")
        return Message(message.role, message.content)

    return merge_messages(message for message in map(convert_message, messages) if message.content)


def count_user_messages(messages: Sequence[Message]) -> int:
    return sum(message.role == "user" for message in messages)


def halve_messages(messages: list[Message]) -> list[Message]:
    """Return the newer half of `messages`, from a user message on, or an equal list if they cannot be shortened."""
    char_count = _count_chars(messages)
    starts = [index for index, message in enumerate(messages) if index and message.role == "user"]
    for start in starts:
        if _count_chars(messages[start:]) <= char_count // 2 or start == starts[-1]:
            return messages[start:]
    return [truncate_message(message, max(char_count // 2, MIN_HISTORY_CHARS)) for message in messages]


def truncate_message(message: Message, max_chars: int) -> Message:
    """Keep the start of a tool's result, and the end of speech."""
    content = message.content
    return replace(message, content=content[:max_chars] if message.role == "tool" else content[-max_chars:])


def _count_chars(messages: Sequence[Message]) -> int:
    return sum(len(message.content) for message in messages)
