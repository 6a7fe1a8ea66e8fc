"""Runs the booking example's scenarios with real speech and recognition. A keyword matcher replaces the model."""

import json
from functools import cache
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import TestServer as Loopback

from examples.booking import tool_server
from offhook.cli.address import Address
from offhook.cli.scenario_tests import export_call, run_scenario_tests
from offhook.engine.models import load_backend
from tests.support.fake_app_agents import write_agents
from tests.support.fake_app_chat import build_tool_chunk, serve_conversation
from tests.support.gateway import API_KEY, AUTH_TOKEN

EXAMPLE_DIRECTORY = Path(tool_server.__file__).parent
LOOKUP_PATH = EXAMPLE_DIRECTORY / "scenarios/lookup.yaml"
BROKEN_NUMBER = "+12025550199"
RESPONSES_BY_KEYWORD = {
    "check": [build_tool_chunk("find_booking", reference="B1")],
    "table": ["Four, for Grace?"],
    "correct": [build_tool_chunk("book_table", name="Grace", time="2030-02-01 20:00", party_size=4)],
    '{"reference"': ["Your card?", build_tool_chunk("collect_digits", name="card", length=16)],
    "[[card]]": [build_tool_chunk("pay_deposit", reference="B2", card="[[card]]")],
    "private": [build_tool_chunk("transfer_call", destination="front_desk", summary="A private event.")],
    "bye": ["Bye. [HANG UP]"],
    "error": ["That failed."],
}


def select_response(request):
    text = request["messages"][-1]["content"]
    if text.startswith('{"name"'):
        return [f"It is for {json.loads(text)['name']}."]
    return next((response for keyword, response in RESPONSES_BY_KEYWORD.items() if keyword in text.lower()), ["Done."])


class PartlyBrokenTools(tool_server.BookingTools):
    async def find_booking(self, request):
        if (await request.json())["call"]["from"] == BROKEN_NUMBER:
            raise web.HTTPInternalServerError
        return await super().find_booking(request)


async def test_scenarios_pass_replay_and_detect_broken_tool(start_gateway, app, stack, tmp_path, monkeypatch, capsys):
    tools = PartlyBrokenTools()
    server = await stack.enter_async_context(Loopback(tool_server.create_app(tools, AUTH_TOKEN)))
    source = (EXAMPLE_DIRECTORY / "agents.toml").read_text("utf-8")
    agents = write_agents(tmp_path, source.replace(f":{tool_server.PORT}/", f":{server.port}/"))
    serve_conversation(app, select_response)
    gateway = await start_gateway(agents=agents, llm_url=f"{app.url}/v1", stt="openai/whisper-tiny", max_calls=4)
    monkeypatch.setenv("OFFHOOK_API_KEY", API_KEY)
    monkeypatch.setattr("offhook.cli.scenario_speech.load_backend", cache(load_backend))
    address = Address(url=gateway.url)

    def run_scenarios(*paths):
        return run_scenario_tests(address, paths, "twilio", 3, tmp_path, None)

    assert await run_scenarios(EXAMPLE_DIRECTORY / "scenarios")
    assert "3 passed" in capsys.readouterr().out and tools.bookings["B2"]["is_paid"]

    records = (await gateway.get_json("/v1/calls"))[1]["data"]
    [lookup_id] = (record["id"] for record in records if record["end_reason"] == "agent_hung_up")
    await export_call(address, lookup_id, replay_path := tmp_path / "replay.yaml")
    assert "tool: find_booking" in replay_path.read_text("utf-8")
    broken_path = tmp_path / "broken.yaml"
    broken_path.write_text(f"{LOOKUP_PATH.read_text('utf-8')}from: {BROKEN_NUMBER}\ntimeout: 9\n", "utf-8")
    assert not await run_scenarios(replay_path, broken_path)
    output = capsys.readouterr().out
    assert f"pass  Call {lookup_id}" in output and "1 passed, 1 failed" in output
    assert "Expected: the tool find_booking succeeds" in output and "-> Error:" in output
