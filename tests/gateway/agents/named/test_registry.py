"""Named agents in a whole gateway."""

import asyncio
import json

import pytest
import uvicorn
from aiohttp import web
from aiohttp.test_utils import TestServer as Loopback
from structlog.testing import capture_logs

from offhook.cli.doctor.apps import check_agent
from offhook.gateway.agents.named import registry
from offhook.gateway.outbound.destinations import get_address_key
from offhook.settings import Settings
from tests.support.fake_app_agents import get_llm_settings, write_agents
from tests.support.fake_app_chat import build_tool_chunk, get_tool_results, serve_conversation
from tests.support.gateway import wait_until

ORDER = {"to": "+12025550142", "from": "+12025550100"}


async def answer_call(gateway, call, to=None):
    """Return the record of `call` once it has started to play its greeting."""
    call.twilio.webhook_form |= {"To": to} if to else {}
    async with call:
        await call.wait_for("playing")
    await gateway.wait_until_idle()
    return await gateway.get_record(call.id)


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("sip:+12025550177@trunk.example:5060;transport=tcp", "+12025550177"),
        ("sip:12025550177;npdi@trunk.example", "+12025550177"),
        ("SIPS:Desk@PBX.example:5061?X-A=1", "sip:Desk@pbx.example"),
        ("sip:2125550@pbx.example", "sip:2125550@pbx.example"),
        ("anonymous", ""),
    ],
)
def test_address_key(address, expected):
    assert get_address_key(address) == expected


async def test_agent_is_selected_by_number_or_order_and_reloaded(start_gateway, twilio, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "POLL_INTERVAL_S", 0.02)
    text = '[agents.desk]\nnumbers = ["+12025550177"]\ngreeting = "Hello {{ name or from }}."\nspeed = 1.25\n'
    path = write_agents(tmp_path, text)
    gateway = await start_gateway(agents=path, greeting="Default.", twilio_api_url=twilio.url)

    async def describe_call(call, to=None):
        record = await answer_call(gateway, call, to)
        return record["agent"], record["speed"], record["turns"][0]["text"], record["parameters"]

    assert await describe_call(gateway.create_call()) == ("default", 1, "Default.", {})
    assert await describe_call(gateway.create_call(), "+12025550177") == ("desk", 1.25, "Hello +12025550142.", {})
    status, body = await gateway.request_api("POST", "/calls", ORDER | {"agent": "sales"})
    assert (status, body["error"]["param"]) == (400, "agent")
    await gateway.request_api("POST", "/calls", ORDER | {"agent": "desk", "parameters": {"name": "{{ to }}"}})
    assert await describe_call(twilio.answer_call(gateway)) == ("desk", 1.25, "Hello {{ to }}.", {"name": "{{ to }}"})

    gateway.node.engine.voices.mark_unavailable("lost", "Its recording is missing.")
    for new_text, message, greeting in (
        (text.replace("Hello", "Hi") + 'voice = "lost"', "line 5, agents.desk.voice", "Hello +12025550142."),
        (text.replace("Hello", "Hi"), "--agents reloaded", "Hi +12025550142."),
    ):
        with capture_logs() as logs:
            path.write_text(new_text)
            await wait_until(lambda message=message: message in str(logs))
        assert (await describe_call(gateway.create_call(), "+12025550177"))[2] == greeting


async def test_mcp_tool_opt_out_and_doctor(start_gateway, app, twilio, stack, tmp_path):
    from mcp.server import MCPServer  # Too slow to import in every worker.

    mcp_server = MCPServer("tables")

    @mcp_server.tool(name="tables.count")
    def count_tables(seats: int) -> str:
        return f"{24 // seats} tables"

    server = uvicorn.Server(uvicorn.Config(mcp_server.streamable_http_app(), port=0, log_config=None))
    serving = asyncio.create_task(server.serve())
    stack.push_async_callback(asyncio.wait, [serving])
    stack.callback(setattr, server, "should_exit", True)
    await wait_until(lambda: server.started)
    url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}/mcp"
    chunks = [build_tool_chunk("tables_count", index, seats=seats) for index, seats in enumerate([4, 0, "x"])]
    requests = serve_conversation(app, [*chunks, build_tool_chunk("opt_out", 3)], ["Done."])
    agents = write_agents(tmp_path, f"[agents.default]\nmcp-servers = [{json.dumps(url)}]")
    gateway = await start_gateway(agents=agents, twilio_api_url=twilio.url, **get_llm_settings(app))
    await answer_call(gateway, gateway.create_call())
    success, failure, invalid, _ = get_tool_results(requests[1])
    assert success == "6 tables" and failure.startswith("Error: ") and "not run" in invalid

    assert await gateway.get_json("/v1/do-not-call") == (200, {"object": "list", "data": [ORDER["to"]]})
    for method, expected_status in (("GET", 403), ("DELETE", 201), ("PUT", 403)):
        await gateway.request_api(method, "/do-not-call/+1 202-555-0142")
        assert (await gateway.request_api("POST", "/calls", ORDER))[0] == expected_status
    assert (await gateway.request_api("PUT", "/do-not-call/12"))[0] == 400
    assert len(twilio.created) == 1

    async with Loopback(web.Application()) as stopped_server:
        stopped_url = f"http://127.0.0.1:{stopped_server.port}/"
    agents.write_text(
        f'[agents.default]\nmcp-servers = ["{url}", "{stopped_url}"]\ntools = [{{name = "a", url = "{stopped_url}"}}]'
    )
    findings = [finding async for finding in check_agent(Settings(agents=agents, **get_llm_settings(app)))]
    assert [finding.verdict for finding in findings[-3:]] == ["FAIL", "ok", "FAIL"]
    assert findings[-3].text.startswith("default, a: ") and findings[-2].text.endswith("offers: tables_count.")


async def test_agent_has_its_own_twiml_app(start_gateway, app, twilio, tmp_path):
    app.pages["/voice"] = "<Response><Say>From the app.</Say></Response>"
    text = f'[agents.app]\nnumbers = ["{ORDER["to"]}"]\ntwiml-url = "{app.url}/voice"'
    gateway = await start_gateway(agents=write_agents(tmp_path, text), twilio_api_url=twilio.url)
    verbs = [
        (await gateway.post_webhook(f"{gateway.url}/twilio/voice", CallSid=f"CA{to[-3:]}", To=to))[0].tag
        for to in ORDER.values()
    ]
    for agent in ("app", "default"):
        _, record = await gateway.request_api("POST", "/calls", ORDER | {"agent": agent})
        form = {"CallSid": record["id"], "To": ORDER["to"], "Direction": "outbound-api"}
        verbs.append((await gateway.post_webhook(twilio.created[-1]["Url"], **form))[0].tag)
    assert verbs == ["Say", "Connect", "Say", "Connect"]


@pytest.mark.parametrize("has_rest_api", [True, False])
async def test_recording_is_paused_for_keypad_entry(start_gateway, app, twilio, has_rest_api):
    requests = serve_conversation(app, [build_tool_chunk("collect_digits", name="pin", length=1)], ["Thanks."])
    gateway = await start_gateway(
        record=True, twilio_api_url=twilio.url if has_rest_api else None, **get_llm_settings(app)
    )
    async with gateway.create_call() as call:
        await wait_until(lambda: twilio.updates or len(requests) == 2)
        await call.send_dtmf("7")
        await wait_until(lambda: len(requests) >= 2)
    statuses = ["paused", "in-progress"] if has_rest_api else []
    assert twilio.updates == [(f"{call.id}/Recordings/Twilio.CURRENT", {"Status": status}) for status in statuses]
    assert ("[[pin]]" if has_rest_api else "cannot be paused") in get_tool_results(requests[1])[0]
