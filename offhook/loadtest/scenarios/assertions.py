"""Compares an `expect` step with what followed the caller's last input."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from offhook.codecs.mulaw import FRAME_BYTES, decode
from offhook.codecs.trim import VOICED_RMS
from offhook.loadtest.call import FRAME_S
from offhook.loadtest.scenarios.phrases import contains_phrase
from offhook.loadtest.scenarios.record import TRANSFER_CALL, CallRecord, ToolCall, Turn
from offhook.loadtest.scenarios.scenario import Expect, ExpectedTool


class Mismatch(NamedTuple):
    expected: str
    actual: str
    is_final: bool = False
    """Whether no later event can satisfy the expectation."""


@dataclass(frozen=True, kw_only=True)
class Observation:
    record: CallRecord
    """Only the turns and tool calls since the caller's last input."""
    played_audio: bytes | bytearray
    """Mu-law, from the start of the call."""
    input_end_s: float = 0
    cleared_s: float = 0
    """When the last input stopped an earlier reply, if it did."""
    closed_s: float | None = None
    dialed_address: str | None = None
    """The destination that the carrier was told to dial."""
    includes_pending: bool = False
    """Whether a reply counts in full once it starts, because the caller is about to interrupt it."""

    def get_reply_text(self, turn: Turn) -> str:
        return turn.text if self.includes_pending and turn.is_pending else turn.heard

    def find_onset_s(self, turn: Turn) -> float | None:
        """Return the time of the first voiced frame that can belong to `turn`."""
        first_frame = int(max(self.input_end_s, self.cleared_s, turn.at_ms / 1000) / FRAME_S)
        frames = decode(bytes(self.played_audio[first_frame * FRAME_BYTES :])).reshape(-1, FRAME_BYTES)
        voiced_frames = np.flatnonzero(frames.std(axis=1) >= VOICED_RMS)
        return (first_frame + int(voiced_frames[0]) + 1) * FRAME_S if len(voiced_frames) else None


def find_mismatches(expect: Expect, observation: Observation) -> list[Mismatch]:
    checks = (_check_speech, _check_tools, _check_transfer, _check_hangup)
    return [mismatch for check in checks for mismatch in check(expect, observation)]


def describe_tool_call(tool_call: ToolCall) -> str:
    result = "no result yet" if tool_call.result is None else tool_call.result[:200]
    return f"{tool_call.name}({msgspec.json.encode(tool_call.arguments).decode()[:200]}) -> {result}"


def _check_speech(expect: Expect, observation: Observation) -> Iterator[Mismatch]:
    replies = [turn for turn in observation.record.turns if turn.is_reply and (turn.heard or not turn.interrupted)]
    texts = [observation.get_reply_text(turn) for turn in replies]
    if missing := [phrase for phrase in expect.says if not contains_phrase(" ".join(texts), phrase)]:
        actual = f'the agent said "{text}"' if (text := " ".join(filter(None, texts))) else "the agent said nothing"
        yield from (Mismatch(f'the agent says "{phrase}"', actual) for phrase in missing)
    elif expect.says:
        # The timed reply is the one that completes the first phrase, so that "One moment" cannot satisfy within_ms.
        index = next(i for i in range(len(texts)) if contains_phrase(" ".join(texts[: i + 1]), expect.says[0]))
        if (onset_s := observation.find_onset_s(replies[index])) is None:
            yield Mismatch(f'the agent says "{expect.says[0]}"', "the record has that text, but no audio was played")
        else:
            yield from _check_latency(expect, observation, onset_s)
    elif replies:
        yield from _check_latency(expect, observation, observation.find_onset_s(replies[0]))
    else:
        yield from _check_latency(expect, observation, observation.closed_s if expect.ends_call else None)


def _check_latency(expect: Expect, observation: Observation, onset_s: float | None) -> Iterator[Mismatch]:
    if expect.within_s is None:
        return
    expected = f"the reply starts within {1000 * expect.within_s:,.0f} ms"
    if onset_s is None:
        yield Mismatch(expected, "no reply was played")
    elif (latency_s := onset_s - observation.input_end_s) > expect.within_s:
        yield Mismatch(expected, f"it started after {1000 * latency_s:,.0f} ms", is_final=True)


def _check_tools(expect: Expect, observation: Observation) -> Iterator[Mismatch]:
    tool_calls = observation.record.tool_calls
    for tool in expect.tools:
        if not any(_matches_tool(tool, tool_call) for tool_call in tool_calls):
            arguments = "".join(f" with {name}={value}" for name, value in tool.arguments.items())
            expected = f"the tool {tool.name} {'fails' if tool.fails else 'succeeds'}{arguments}"
            yield Mismatch(expected, "; ".join(map(describe_tool_call, tool_calls)) or "no tool ran")


def _matches_tool(tool: ExpectedTool, tool_call: ToolCall) -> bool:
    return (
        (tool_call.name, tool_call.is_error) == (tool.name, tool.fails)
        and (tool_call.result is not None or tool_call.is_waiting_for_keys)
        and tool.arguments.keys() <= tool_call.arguments.keys()
        and all(_matches_argument(text, tool_call.arguments[name]) for name, text in tool.arguments.items())
    )


def _matches_argument(expected: str, actual: object) -> bool:
    """A string is compared without case, and any other value as JSON."""
    if isinstance(actual, str):
        return expected.casefold() == " ".join(actual.split()).casefold()
    with suppress(msgspec.DecodeError, RecursionError):
        value = msgspec.json.decode(expected.lower() if isinstance(actual, bool) else expected)
        return bool(value == actual) and isinstance(value, bool) == isinstance(actual, bool)
    return False


def _check_transfer(expect: Expect, observation: Observation) -> Iterator[Mismatch]:
    if not expect.transferred_to:
        return
    record = observation.record
    expected = f"the call is transferred to {expect.transferred_to}"
    if observation.dialed_address is None:
        yield Mismatch(expected, "the call was not transferred")
        return
    address = record.transferred_to or observation.dialed_address
    transfers = (call for call in record.tool_calls if call.name == TRANSFER_CALL and not call.is_error)
    if expect.transferred_to not in (address, *(call.arguments.get("destination") for call in transfers)):
        yield Mismatch(expected, f"it was transferred to {address}")


def _check_hangup(expect: Expect, observation: Observation) -> Iterator[Mismatch]:
    record = observation.record
    is_closed = observation.closed_s is not None
    if expect.stays_connected and is_closed:
        yield Mismatch("the call stays connected", record.describe_end())
    if expect.end_reason and not (is_closed and record.end_reason == expect.end_reason.value):
        actual = record.describe_end() if is_closed else "the call stayed connected"
        yield Mismatch(f"the call ends with {expect.end_reason.value}", actual)
