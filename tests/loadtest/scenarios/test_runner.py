"""Scenarios against a real gateway. Each test's calls run concurrently, because they are in real time."""

import asyncio
import shutil
import wave
from xml.etree import ElementTree

import pytest
from aiohttp import web

from offhook.cli.address import Address
from offhook.cli.scenario_tests import run_scenario_tests
from offhook.client import ApiKey, GatewayClient
from offhook.errors import OffhookError
from offhook.loadtest.calls.report import run_call_test
from offhook.loadtest.calls.utterances import SCRIPT, get_recording_path
from offhook.loadtest.options import CallOptions
from offhook.loadtest.scenarios.loader import load_scenario
from offhook.loadtest.scenarios.runner import run_scenario
from tests.support.fake_app_agents import format_tool, get_llm_settings, write_agents
from tests.support.fake_app_chat import build_tool_chunk, serve_conversation, serve_tool
from tests.support.fake_carriers import CARRIER_VARIABLES, WEBHOOK_CARRIERS
from tests.support.gateway import API_KEY

FRONT_DESK = "+12025550150"
RESPONSES_BY_KEY = {
    "1": [build_tool_chunk("lookup")],
    "2": ["Bye. [HANG UP]"],
    "3": [build_tool_chunk("transfer_call", destination="desk", summary="Ada.")],
    "4": 401,
    "5": ["This reply is long enough for the caller to interrupt it."],
    "6": ["Wait.", build_tool_chunk("slow_lookup")],
}


def select_response(request):
    message = request["messages"][-1]
    if message["role"] == "tool":
        return ["Found."]
    keys = [character for character in message["content"] if character in RESPONSES_BY_KEY]
    return RESPONSES_BY_KEY[keys[-1]] if keys else ["Yes <b>&]]>"]


@pytest.fixture
async def gateway(start_gateway, app, tmp_path, monkeypatch):
    async def handle_transcription(_):
        return web.json_response({"text": "A question?"})

    monkeypatch.setenv("OFFHOOK_API_KEY", API_KEY)
    monkeypatch.setattr("offhook.gateway.agents.llm.agent.INTER_DIGIT_TIMEOUT_S", 0)
    serve_conversation(app, select_response)
    serve_tool(app, "/lookup", lambda _: "Ada")
    serve_tool(app, "/slow_lookup", lambda _: asyncio.sleep(1.2, "Ada"))
    settings = get_llm_settings(app)
    app.pages["/v1/audio/transcriptions"] = handle_transcription
    tools = format_tool(app, "lookup") + format_tool(app, "slow_lookup")
    agents = write_agents(tmp_path, f'[agents.default]\ntransfers.desk = "{FRONT_DESK}"\n{tools}')
    shutil.copy(get_recording_path(SCRIPT[0]), tmp_path / "question.flac")
    return await start_gateway(CARRIER_VARIABLES, agents=agents, greeting="Hi.", failure_message="Sorry.", **settings)


@pytest.fixture
def write_scenario(tmp_path):
    def write_scenario(name, *steps, timeout_s=10):
        path = tmp_path / f"{name}.yaml"
        path.write_text(f"timeout: {timeout_s}\nsteps:\n" + "".join(f"- {step}\n" for step in steps), "utf-8")
        return path

    return write_scenario


async def test_every_step_passes_on_every_carrier(gateway, write_scenario, tmp_path):
    conversation = write_scenario(
        "conversation",
        "expect: {says: hi, within_ms: 10000, hangs_up: false}",
        "press: 5",
        "expect: {says: interrupt it}",
        "interrupt: {play: question.flac}",
        "expect: {says: yes}",
        "press: 1",
        "expect: {tool: lookup}",
        "press: 2",
        "expect: {says: bye, hangs_up: true}",
    )
    transfer = write_scenario(
        "transfer",
        "wait: 0.1",
        "press: 3",
        f"expect: {{transferred_to: {FRONT_DESK}}}",
        "expect: {transferred_to: desk}",
    )
    async with GatewayClient(gateway.url, ApiKey(API_KEY)) as server:
        results = await asyncio.gather(
            *(
                run_scenario(load_scenario(path), server, carrier, tmp_path / "audio")
                for path in (conversation, transfer)
                for carrier in ("twilio", "telnyx", "plivo", "asterisk")
            )
        )
    assert [line for result in results for line in (result.message, *result.details) if line] == []
    assert not (tmp_path / "audio").exists()
    records = (await gateway.get_json("/v1/calls"))[1]["data"]
    assert sum(turn.get("interrupted", False) for record in records for turn in record["turns"]) == 4


async def test_outbound_scenario_has_its_agent_and_parameters(start_gateway, twilio, tmp_path):
    agents = write_agents(tmp_path, '[agents.sales]\ngreeting = "Hi {{ name }}."')
    gateway = await start_gateway(CARRIER_VARIABLES, agents=agents, twilio_api_url=twilio.url)
    (path := tmp_path / "a.yaml").write_text(
        "outbound: {agent: sales, parameters: {name: Ada}}\nsteps:\n- expect: {says: hi ada}"
    )
    async with GatewayClient(gateway.url, ApiKey(API_KEY)) as server:
        runs = (run_scenario(load_scenario(path), server, carrier, tmp_path) for carrier in WEBHOOK_CARRIERS)
        assert [result.message for result in await asyncio.gather(*runs)] == [""] * len(WEBHOOK_CARRIERS)
    records = (await gateway.get_json("/v1/calls"))[1]["data"]
    assert {(record["direction"], record["to"]) for record in records} == {("outbound-api", "+12025550142")}
    assert not twilio.created
    body = {"to": "+12025550142", "from": "+12025550100"}
    assert (await gateway.request_api("POST", f"/calls/{records[0]['id']}/simulate", body))[0] == 409


async def test_every_expectation_can_fail(gateway, write_scenario, tmp_path, capsys):
    cases = {
        "earlier_turn": (["press: 1", "expect: {says: hi}"], 'the agent said "Found."'),
        "markup": (["press: 0", 'expect: {says: "<i>[red]\\e"}'], '[red]\\x1b"'),
        "slow": (["press: 6", "expect: {says: found, within_ms: 1000}"], "it started after"),
        "earlier_tool": (["press: 1", "press: 0", "expect: {tool: lookup}"], "no tool ran"),
        "no_hangup": (["expect: {hangs_up: true}"], "the call stayed connected"),
        "hangup": (["press: 2", "expect: {hangs_up: false}"], "ended with agent_hung_up"),
        "failure_is_no_hangup": (["press: 4", "expect: {hangs_up: true}"], "ended with agent_failed"),
        "unchecked_failure": (["press: 4"], "ended with agent_failed"),
        "no_transfer": (["expect: {transferred_to: desk}"], "was not transferred"),
        "other_transfer": (["press: 3", "expect: {transferred_to: +12025550151}"], f"transferred to {FRONT_DESK}"),
        "input_after_end": (["press: 2", "press: 1"], "is still connected"),
        "late_interrupt": (["interrupt: {press: 1, after_ms: 2000}"], "had already ended"),
    }
    paths = [write_scenario(name, *steps, timeout_s=3) for name, (steps, _) in cases.items()]
    paths += [write_scenario("invalid", "sai: Hi"), write_scenario("valid", "expect: {says: hi}")]
    paths.append(tmp_path / "unknown_voice.yaml")
    paths[-1].write_text("steps:\n- say: Hi\nvoice: nobody\n")
    junit_path = tmp_path / "junit.xml"
    assert not await run_scenario_tests(Address(url=gateway.url), paths, "twilio", 20, tmp_path / "audio", junit_path)
    suite = ElementTree.parse(junit_path).find("testsuite")
    test_cases = {element.get("name"): element for element in suite}
    output = capsys.readouterr().out
    for name, (steps, actual) in cases.items():
        details = test_cases[name].findtext("failure", "")
        assert f"{name}.yaml, line {len(steps) + 2}:" in details and actual in details and actual in output
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["15", "12", "2"]
    assert "unknown_voice.yaml, line 3: the voice failed" in test_cases["unknown_voice"].findtext("error")
    assert "line 3" in test_cases["invalid"].findtext("error") and len(test_cases["valid"]) == 0
    assert "agent:  Found." in test_cases["earlier_turn"].findtext("failure")
    assert '"<i>[red]\\x1b"' in test_cases["markup"].find("failure").get("message")
    [audio_path] = (tmp_path / "audio").glob("earlier_turn-*.wav")
    with wave.open(str(audio_path)) as audio:
        assert audio.getnchannels() == 2 and audio.getnframes() > 3 * 8000
    assert str(audio_path) in test_cases["earlier_turn"].findtext("system-out")


async def test_load_test_counts_completed_and_failed_scenarios(gateway, write_scenario):
    def run_load(path, seconds):
        options = CallOptions(calls=2, ramp=0, seconds=seconds, call_seconds=2, scenario=(path,), transcribe=0)
        return run_call_test(gateway.url, ApiKey(API_KEY), [], options, lambda *_: None, None, [load_scenario(path)])

    passing_path = write_scenario("passing", "press: 6", "expect: {tool: slow_lookup, says: found}")
    failing_path = write_scenario("failing", "expect: {says: hello, timeout: 1}")
    passing, failing = await asyncio.gather(run_load(passing_path, 7), run_load(failing_path, 4))
    results = passing.results
    assert [results[name] for name in ("completed_scenarios", "failures", "underruns")] == [2, 0, 0]
    assert 3 / 60 < results["cost_per_scenario"] / results["cost"].per_call_minute.total < 7 / 60
    assert list(failing.failure_causes) == [f'{failing_path}, line 3: expected that the agent says "hello".']
    assert {"No failures", "Scenarios completed"} <= {check.name for check in failing.checks if check.passed is False}


async def test_wrong_key_error_names_variable(gateway, write_scenario, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFHOOK_API_KEY", "wrong-key-0123456789")
    with pytest.raises(OffhookError, match="OFFHOOK_API_KEY"):
        await run_scenario_tests(
            Address(url=gateway.url), [write_scenario("a", "wait: 1")], "twilio", 1, tmp_path, None
        )
