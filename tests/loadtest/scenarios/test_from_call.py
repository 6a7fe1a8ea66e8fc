import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from offhook.loadtest.scenarios.from_call import convert_call
from offhook.loadtest.scenarios.loader import load_scenario
from offhook.loadtest.scenarios.phrases import contains_phrase
from offhook.loadtest.scenarios.record import CallRecord, ToolCall, Turn


def create_reply(text, at_ms, **fields):
    return Turn(**{"role": "agent", "text": text, "heard": text, "at_ms": at_ms} | fields)


def test_turns_tools_keys_and_ending():
    turns = [
        create_reply("Hello there.", 0, heard="Hello", interrupted=True),
        Turn(role="caller", text="My card is •••• ••••.", at_ms=3000),
        create_reply("One moment, please.", 6000),
        create_reply("Card •••• failed.", 23_000),
        *(Turn(role="caller", keypress=True, at_ms=at_ms) for at_ms in (30_000, 30_100)),
    ]
    tool_call = ToolCall(id="1", name="pay", result="Error", is_error=True, at_ms=5000)
    record = CallRecord(
        id="CA1",
        direction="outbound-api",
        from_="+12025550177",
        to="anonymous",
        agent="sales",
        parameters={"card": "•••• ••••"},
        turns=turns,
        tool_calls=[tool_call],
        transferred_to="+12025550150",
    )
    assert yaml.safe_load(convert_call(record)) == {
        "version": 1,
        "name": "Call CA1",
        "from": "+12025550177",
        "outbound": {"agent": "sales", "parameters": {"card": "REPLACE_ME"}},
        "steps": [
            {"expect": {"says": "Hello"}},
            {"interrupt": {"say": "My card is REPLACE_ME.", "after_ms": 500}},
            {"expect": {"says": "Card", "tool": {"name": "pay", "fails": True}, "timeout": 30}},
            {"press": "REPLACE_ME"},
            {"expect": {"transferred_to": "+12025550150"}},
        ],
    }


@pytest.fixture(scope="module")
def scenario_path(tmp_path_factory):
    return tmp_path_factory.mktemp("from_call") / "call.yaml"


@settings(max_examples=50)
@given(text=st.text(st.characters(exclude_characters="•", exclude_categories=["Cs"]), min_size=1))
@example(text="a\0b")
@example(text="no: #1")
@example(text="word " * 300)
def test_any_transcript_gives_a_valid_scenario(scenario_path, text):
    turns = [Turn(role="caller", text=text), create_reply(text, 1000)]
    record = CallRecord(direction="outbound-api", parameters={text: text, "": ""}, turns=turns)
    scenario_path.write_text(convert_call(record), "utf-8")
    scenario = load_scenario(scenario_path)
    _, *expectations = scenario.steps
    assert scenario.outbound["parameters"] == record.parameters
    assert all(contains_phrase(text, step.action.says[0]) for step in expectations)
