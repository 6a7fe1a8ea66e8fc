import pytest

from offhook.call.events import EndReason
from offhook.codecs import mulaw
from offhook.loadtest.scenarios.assertions import Observation, find_mismatches
from offhook.loadtest.scenarios.phrases import contains_phrase
from offhook.loadtest.scenarios.record import CallRecord, ToolCall, Turn
from offhook.loadtest.scenarios.scenario import Expect, ExpectedTool
from tests.support.signals import generate_noise

SILENT_SECOND = mulaw.SILENCE * 8000
VOICED_SECOND = mulaw.encode(generate_noise(8000))


def create_reply(text, at_ms=0, **fields):
    return Turn(**{"role": "agent", "text": text, "heard": text, "at_ms": at_ms} | fields)


def is_satisfied(expect, record, played_audio=VOICED_SECOND, **fields):
    return not find_mismatches(expect, Observation(record=record, played_audio=played_audio, **fields))


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("Hello, World!", "hello world", True),
        ("It’s $20.", "it's 20", True),
        ("ご予約を承りました。", "予約", True),
        ("I know.", "no", False),
        ("I can't.", "I can", False),
        ("At 7:30.", "at 7", False),
        ("नमस्ते", "नमस", False),
    ],
)
def test_phrases_match_whole_words(text, phrase, expected):
    assert contains_phrase(text, phrase) is expected


def test_says_requires_heard_text_and_audio():
    expect = Expect(says=("table",))
    assert is_satisfied(expect, CallRecord(turns=[create_reply("A table.")]))
    assert not is_satisfied(expect, CallRecord(turns=[create_reply("A table.")]), SILENT_SECOND)
    assert not is_satisfied(expect, CallRecord(turns=[create_reply("A table.", heard="A", interrupted=True)]))
    assert not is_satisfied(expect, CallRecord(turns=[Turn(role="caller", text="A table.")]))
    pending = CallRecord(turns=[create_reply("A table.", heard="")])
    assert is_satisfied(expect, pending, includes_pending=True) and not is_satisfied(expect, pending)


def test_within_ms_times_the_reply_that_has_the_phrase():
    record = CallRecord(turns=[create_reply("One moment.", 900), create_reply("Booked.", 2900)])
    audio = (SILENT_SECOND + VOICED_SECOND) * 2
    assert is_satisfied(Expect(within_s=0.6), record, audio, input_end_s=0.5)
    assert not is_satisfied(Expect(within_s=0.4), record, audio, input_end_s=0.5)
    assert is_satisfied(Expect(says=("booked",), within_s=2.6), record, audio, input_end_s=0.5)
    assert not is_satisfied(Expect(says=("booked",), within_s=2.4), record, audio, input_end_s=0.5)
    assert not is_satisfied(Expect(within_s=10), CallRecord(), audio)


@pytest.mark.parametrize(
    ("tool", "fields", "expected"),
    [
        (ExpectedTool("book", {"size": "1", "name": "ada", "paid": "True"}), {}, True),
        (ExpectedTool("book", {"size": "2"}), {}, False),
        (ExpectedTool("book", {"size": "true"}), {}, False),
        (ExpectedTool("book", {"time": "null"}), {}, False),
        (ExpectedTool("find"), {}, False),
        (ExpectedTool("book"), {"is_error": True}, False),
        (ExpectedTool("book"), {"result": None}, False),
        (ExpectedTool("book", fails=True), {"is_error": True}, True),
        (ExpectedTool("book", fails=True), {}, False),
    ],
)
def test_tool_name_arguments_and_result(tool, fields, expected):
    arguments = {"size": 1, "name": "Ada", "paid": True}
    tool_call = ToolCall(**{"id": "1", "name": "book", "arguments": arguments, "result": "Done."} | fields)
    assert is_satisfied(Expect(tools=(tool,)), CallRecord(tool_calls=[tool_call])) is expected


@pytest.mark.parametrize("end_reason", ["agent_hung_up", "caller_silent", "agent_failed", "transferred"])
def test_hangs_up_requires_the_end_reason(end_reason):
    expect = Expect(end_reason=EndReason.AGENT_HUNG_UP)
    assert is_satisfied(expect, CallRecord(end_reason=end_reason), closed_s=1) is (end_reason == "agent_hung_up")
