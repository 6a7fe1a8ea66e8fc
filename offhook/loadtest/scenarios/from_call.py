"""Converts a call's record to a scenario."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import yaml

from offhook.call.events import EndReason
from offhook.errors import OffhookError
from offhook.loadtest.calls.utterances import SCRIPT
from offhook.loadtest.scenarios.loader import MAX_LIST_ITEMS, MAX_STEPS, normalize_address
from offhook.loadtest.scenarios.phrases import has_words
from offhook.loadtest.scenarios.record import COLLECT_DIGITS, END_CALL, TRANSFER_CALL, CallRecord, ToolCall, Turn
from offhook.loadtest.scenarios.scenario import (
    DEFAULT_INTERRUPT_DELAY_S,
    DEFAULT_TIMEOUT_S,
    FORMAT_VERSION,
    MAX_DURATION_S,
    MAX_TEXT_CHARS,
    PLACEHOLDER,
)

MAX_PHRASE_WORDS = 8
TIMEOUT_MARGIN = 1.5
_MASKED_DIGITS = re.compile(r"•+(?:[ ,-]+•+)*")

type YamlMapping = dict[str, Any]


def convert_call(record: CallRecord) -> str:
    """Return the scenario as YAML. PLACEHOLDER stands for keys and card numbers, which no record contains."""
    steps = list(_build_steps(record))
    if not 1 <= len(steps) <= MAX_STEPS:
        raise OffhookError(f"The call {record.id} needs {len(steps):,} steps, and a scenario has 1 to {MAX_STEPS}.")
    header: YamlMapping = {"version": FORMAT_VERSION, "name": f"Call {record.id}"}
    addresses = {"to": normalize_address(record.to), "from": normalize_address(record.from_)}
    header |= {key: address for key, address in addresses.items() if address}
    if record.direction != "inbound":
        parameters = {name: _MASKED_DIGITS.sub(PLACEHOLDER, value) for name, value in record.parameters.items()}
        header["outbound"] = {"agent": record.agent, "parameters": parameters}
    return _encode_yaml(header) + _encode_yaml({"steps": steps}, allow_unicode=True)


def _encode_yaml(mapping: YamlMapping, *, allow_unicode: bool = False) -> str:
    """Without `allow_unicode`, escapes protect characters that the loader would normalize, such as no-break spaces."""
    return yaml.safe_dump(mapping, allow_unicode=allow_unicode, sort_keys=False, width=math.inf)


def _build_steps(record: CallRecord) -> Iterator[YamlMapping]:
    """Yield each input of the caller, and an expectation for what followed it."""
    turns = record.turns
    input_indexes = [
        index for index, turn in enumerate(turns) if not turn.is_reply and not _continues_keys(turns, index)
    ]
    for start, end in zip([-1, *input_indexes], [*input_indexes, len(turns)], strict=True):
        start_ms = turns[start].at_ms if start >= 0 else 0
        end_ms = turns[end].at_ms if end < len(turns) else math.inf
        replies = [turn for turn in turns[start + 1 : end] if turn.is_reply]
        tool_calls = [tool_call for tool_call in record.tool_calls if start_ms <= tool_call.ended_at_ms < end_ms]
        expectation = _build_expectation(replies, tool_calls)
        if end == len(turns):
            expectation |= _build_ending(record)
        if expectation:
            silence_s = max([0, *(turn.at_ms - start_ms for turn in replies[-1:])]) / 1000
            if (timeout_s := min(math.ceil(TIMEOUT_MARGIN * silence_s), MAX_DURATION_S)) > DEFAULT_TIMEOUT_S:
                expectation["timeout"] = timeout_s
            yield {"expect": expectation}
        if end < len(turns):
            yield _build_input(turns[end], next((turn for turn in replies if turn.interrupted), None))


def _continues_keys(turns: Sequence[Turn], index: int) -> bool:
    """Return whether the turn at `index` is a key, and the caller has heard no reply since the previous key."""
    earlier_turns = (turns[each] for each in reversed(range(index)))
    previous = next((turn for turn in earlier_turns if not turn.is_reply or turn.heard), None)
    return turns[index].keypress and previous is not None and previous.keypress and not previous.is_reply


def _build_input(turn: Turn, interrupted_reply: Turn | None) -> YamlMapping:
    if turn.keypress:
        caller_input = {"press": PLACEHOLDER}
    else:  # An agent that received no transcript replies to any speech in the same way.
        text = _MASKED_DIGITS.sub(PLACEHOLDER, turn.text) if "•" in turn.text or has_words(turn.text) else SCRIPT[0]
        caller_input = {"say": textwrap.wrap(text, MAX_TEXT_CHARS)[0]}
    if not interrupted_reply:
        return caller_input
    played_ms = max(0, turn.at_ms - interrupted_reply.at_ms - (interrupted_reply.first_audio_ms or 0))
    # Any later, and a faster rendition of the reply could end before the interruption.
    return {"interrupt": caller_input | {"after_ms": min(played_ms, round(1000 * DEFAULT_INTERRUPT_DELAY_S))}}


def _build_expectation(replies: Sequence[Turn], tool_calls: Sequence[ToolCall]) -> YamlMapping:
    expectation: YamlMapping = {}
    # The gateway's notices and any earlier replies, such as a request to wait, depend on timing.
    texts = [turn.heard for turn in replies if turn.author == "agent" and has_words(turn.heard) and not turn.keypress]
    if phrase := _select_phrase(texts[-1] if texts else ""):
        expectation["says"] = phrase
    outcomes = dict.fromkeys(
        (tool_call.name, tool_call.is_error)
        for tool_call in tool_calls
        if tool_call.result is not None and tool_call.name not in (COLLECT_DIGITS, END_CALL, TRANSFER_CALL)
    )
    if tools := [{"name": name, "fails": True} if is_error else name for name, is_error in outcomes]:
        expectation["tool"] = tools[0] if len(tools) == 1 else tools[:MAX_LIST_ITEMS]
    return expectation


def _select_phrase(text: str) -> str:
    """Return the first words of `text`, up to any masked digits."""
    tokens = takewhile(lambda token: "•" not in token, re.findall(r"[^\s。，、]+[\s。，、]*", text))
    phrase = "".join(list(tokens)[:MAX_PHRASE_WORDS]).strip()
    return phrase if has_words(phrase) and len(phrase) <= MAX_TEXT_CHARS else ""


def _build_ending(record: CallRecord) -> YamlMapping:
    if record.transferred_to:
        return {"transferred_to": record.transferred_to}
    if record.end_reason == EndReason.AGENT_HUNG_UP.value:
        return {"hangs_up": True}
    return {"hangs_up": record.end_reason} if record.end_reason == EndReason.CALLER_SILENT.value else {}
