"""Scenario files as users type them."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offhook.call.events import EndReason
from offhook.codecs.files import open_audio_writer
from offhook.errors import OffhookError
from offhook.loadtest.scenarios.loader import find_scenario_files, load_scenario
from offhook.loadtest.scenarios.scenario import Expect, ExpectedTool, Interrupt, Press, Say, Wait
from tests.support.signals import generate_noise

ALIAS_BOMB = "[&a0 [x, x], " + ", ".join(f"&a{i + 1} [{', '.join([f'*a{i}'] * 10)}]" for i in range(15)) + "]"


@pytest.fixture(scope="module")
def load_source(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenarios") / "case.yaml"

    def load_source(source):
        path.write_bytes(source.encode())
        return load_scenario(path)

    return load_source


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("press: 1", Press("1")),
        ("press: 012", Press("012")),
        ("press: 1234#", Press("1234#")),
        ("press: '4242 4242-1 #'", Press("424242421#")),
        ("say: no", Say("no")),
        ("say:\N{NO-BREAK SPACE}Hi", Say("Hi")),
        ("say: 7:30", Say("7:30")),
        ("say: 1.50  # A comment", Say("1.50")),
        ("Say: 2030-01-31", Say("2030-01-31")),
        ("say: |\n    Two\n    lines", Say("Two lines")),
        ('say: "Hi \\ud83d\\ude00"', Say("Hi 😀")),
        ("wait: 1.5", Wait(1.5)),
        ("wait: 250ms", Wait(0.25)),
        ("interrupt: no", Interrupt(Say("no"))),
        ("interrupt: {press: 0, after-ms: 2000}", Interrupt(Press("0"), 2)),
        ("expect: {says: [yes, 010], within_ms: 800}", Expect(says=("yes", "010"), within_s=0.8)),
        ("expect: {hangs_up: Yes}", Expect(end_reason=EndReason.AGENT_HUNG_UP)),
        ("expect: {hangs_up: false}", Expect(stays_connected=True)),
        ("expect: {hangs_up: time_limit}", Expect(end_reason=EndReason.TIME_LIMIT)),
        ("expect: {transferred_to: +1 202-555-0150}", Expect(transferred_to="+12025550150")),
        (
            "expect: {tool: [a, {name: b, fails: true, arguments: {Size: 4}}]}",
            Expect(tools=(ExpectedTool("a"), ExpectedTool("b", {"Size": "4"}, fails=True))),
        ),
    ],
)
def test_values_are_read_as_typed(load_source, step, expected):
    assert [step.action for step in load_source(f"steps:\n- {step}\n").steps] == [expected]


def test_header_with_bom_crlf_and_aliases(load_source):
    lines = ["\ufeffversion: 1", "to: +12025550177", "from: +1 (202) 555-0142", "steps:", "- &a {press: 1}", "- *a"]
    scenario = load_source("\r\n".join(lines))
    assert (scenario.name, scenario.to, scenario.from_) == ("case", "+12025550177", "+12025550142")
    assert [step.action for step in scenario.steps] == [Press("1")] * 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("- expect: {sayz: Hello}", "unknown key 'sayz'. The closest valid one is says"),
        ("- expect: {says: Hello, world}", "unknown key 'world'"),
        ("- expect: {says: a, says: b}", "says twice"),
        ("- expect: {}", "needs at least one"),
        ("- expect: {timeout: 3}", "needs at least one"),
        ("- expect: Hello", "must be a mapping"),
        ("- expect: {says: ''}", "has no value"),
        ("- expect: {says: '...'}", "must contain a word"),
        ("- expect: {says: []}", "from 1 to 20 items"),
        ("- expect: {within_ms: -1}", "must be a duration"),
        ("- expect: {within_ms: .inf}", "must be a duration"),
        ("- expect: {hangs_up: maybe}", "true, false or an end reason"),
        ("- expect: {tool: {fails: true}}", "needs a name"),
        pytest.param(f"- expect: {{says: {ALIAS_BOMB}}}", "must be a single value", id="alias bomb"),
        ("- " + "[" * 21, "nested more than 20 deep"),
        ("- &a [*a]", "must be a mapping"),
        ("- {say: Hi, press: 1}", "one action, not 2"),
        ("- say: Order #5", "as a comment"),
        ("- say: !urgent now", "as a tag"),
        ("- say: Note: this", "invalid YAML"),
        ("- say: a\x07", r"U\+0007"),
        ('- say: "a\\ud800"', "unpaired surrogate"),
        ("- press: 1234 #", "as a comment"),
        ("- press: #", "as a comment"),
        ("- press: *", "quote a value"),
        ("- press: one", "keys 0 to 9"),
        ("- press: REPLACE_ME", "record omits"),
        ("- interrupt: true", "not true or false"),
        ("- wait: 2000", "2000 s, and the limit"),
        ("- play: missing.wav", "No such file"),
        ("- play: case.yaml", "cannot be read as audio"),
        ("\t- press: 1", "Indent with spaces"),
        ("to: 2025550177", "country code"),
        ("version: 2\nnew_key: 1", "this release reads version 1"),
    ],
)
def test_error_names_file_line_and_cause(load_source, line, cause):
    with pytest.raises(OffhookError, match=rf"case\.yaml: line 3: .*{cause}"):
        load_source(f"steps:\n- wait: 1\n{line}\n")


@pytest.mark.parametrize(
    ("source", "cause"),
    [("", "empty"), ("steps: []", "1 to 500"), ("#" * 100_001, "limit is 100,000"), ("- " * 5000, "nesting depth")],
    ids=["empty", "no steps", "too large", "too deep"],
)
def test_limits(load_source, source, cause):
    with pytest.raises(OffhookError, match=cause):
        load_source(source)


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*"{}[],#*&!'\"|?1a\n\x85", ": ", "- ", "  ", "say", "expect", "says", "tool"])))
def test_any_text_loads_or_raises_user_error(load_source, tokens):
    with suppress(OffhookError):
        assert load_source("steps:\n- " + "".join(tokens)).steps


def test_play_path_is_relative_to_scenario_and_audio_is_complete(tmp_path):
    with open_audio_writer(tmp_path / "long.wav", 8000) as write:
        write(generate_noise(10 * 8000))
    (tmp_path / "a.yml").write_text("steps: [play: long.wav]")
    [path] = find_scenario_files([tmp_path, tmp_path / "a.yml"])
    assert load_scenario(path).steps[0].action.utterance.duration_s == 10
