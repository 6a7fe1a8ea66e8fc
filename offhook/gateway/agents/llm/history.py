"""The conversation as the model is shown it: what the caller said and heard, and each tool's request and result."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from offhook.gateway.agents.llm.messages import Function, FunctionCall, Message, merge_messages, truncate_message
from offhook.gateway.agents.tools.invocation import Invocation

MAX_HISTORY_CHARS = 12_000  # Roughly a small model's context length.
MAX_TOOL_HISTORY_CHARS = 48_000
PENDING_RESULT = "Still running. Do not call it again: its result will follow."
_BRIDGE = Message("assistant", "One moment.")  # Mistral rejects a user message that directly follows a tool's.


@dataclass(eq=False)
class _Speech:
    role: Literal["user", "assistant"]
    text: str


type _Entry = _Speech | Sequence[Invocation]


class History:
    def __init__(self, opening: str) -> None:
        self._entries: list[_Entry] = [_Speech("user", opening)]
        self._unplayed: deque[_Speech] = deque()

    @property
    def has_unplayed_replies(self) -> bool:
        return bool(self._unplayed)

    def build_messages(self, next_user_text: str = "") -> list[Message]:
        """Return messages that start with the user's, and in which each tool request is followed by its result."""
        messages: list[Message] = []
        for entry in [*self._entries, _Speech("user", next_user_text.strip())]:
            for message in _render_entry(entry):
                if message.role == "user" and messages and messages[-1].role == "tool":
                    messages.append(_BRIDGE)
                messages.append(message)
        return [truncate_message(message, MAX_HISTORY_CHARS) for message in merge_messages(messages)]

    def restore_entries(self, turns: Sequence[dict[str, Any]], invocations: Sequence[Invocation]) -> None:
        """Load the turns and tool requests of a resumed call. A request is placed where its result arrived."""
        remaining = deque(sorted(invocations, key=lambda invocation: invocation.tool_call.ended_at_ms))
        for turn in turns:
            while remaining and remaining[0].tool_call.ended_at_ms <= turn["at_ms"]:
                self._entries.append([remaining.popleft()])
            is_caller = turn["role"] == "caller"
            self._append_speech("user" if is_caller else "assistant", turn["text" if is_caller else "heard"])
        self._entries += [[invocation] for invocation in remaining]

    def append_user_text(self, text: str) -> None:
        self._discard_unplayed()
        self._append_speech("user", text)

    def append_reply(self, text: str) -> None:
        """Add a reply before it has played, because a request that follows a tool's result must include it."""
        if text.strip():
            self._unplayed.append(self._append_speech("assistant", text))

    def confirm_reply(self, text: str) -> None:
        """Record that the caller heard all of `text`."""
        if self._unplayed and self._unplayed[0].text == text.strip():
            self._unplayed.popleft()
        else:
            self._append_speech("assistant", text)

    def interrupt_reply(self, heard: str) -> None:
        if self._unplayed and self._unplayed[0].text.startswith(heard.strip()):
            self._unplayed.popleft().text = heard.strip()
        else:
            self._append_speech("assistant", heard)
        self._discard_unplayed()

    def append_invocations(self, invocations: Sequence[Invocation]) -> None:
        """Add `invocations`, or move them to the end, so that the next reply directly follows their results."""
        self._entries = [*(entry for entry in self._entries if entry is not invocations), invocations]

    def drop_oldest(self, user_message_count: int) -> None:
        """Drop that many user messages, with their replies. The latest one always stays."""
        if user_message_count and (starts := list(self._iter_user_message_starts())):
            del self._entries[: starts[min(user_message_count, len(starts) - 1)]]

    def _append_speech(self, role: Literal["user", "assistant"], text: str) -> _Speech:
        self._entries.append(speech := _Speech(role, text.strip()))
        while self._is_too_long() and len(list(self._iter_user_message_starts())) > 1:
            self.drop_oldest(1)
        return speech

    def _discard_unplayed(self) -> None:
        while self._unplayed:
            self._unplayed.pop().text = ""

    def _iter_user_message_starts(self) -> Iterator[int]:
        follows_user = False
        for index, entry in enumerate(self._entries):
            if isinstance(entry, _Speech) and not entry.text:
                continue
            is_user = isinstance(entry, _Speech) and entry.role == "user"
            if is_user and not follows_user:
                yield index
            follows_user = is_user

    def _is_too_long(self) -> bool:
        speech_chars = tool_chars = 0
        for entry in self._entries:
            if isinstance(entry, _Speech):
                speech_chars += len(entry.text)
            else:
                tool_chars += sum(len(invocation.tool_call.result or "") for invocation in entry)
        return speech_chars > MAX_HISTORY_CHARS or tool_chars > MAX_TOOL_HISTORY_CHARS


def _render_entry(entry: _Entry) -> Iterator[Message]:
    if isinstance(entry, _Speech):
        if entry.text:
            yield Message(entry.role, entry.text)
        return
    yield Message("assistant", "", tuple(map(_render_request, entry)))
    for invocation in entry:
        yield Message("tool", invocation.tool_call.result or PENDING_RESULT, tool_call_id=invocation.tool_call.id)


def _render_request(invocation: Invocation) -> FunctionCall:
    tool_call = invocation.tool_call
    function = Function(tool_call.name, msgspec.json.encode(tool_call.arguments).decode())
    return FunctionCall(tool_call.id, function, invocation.extra_content)
