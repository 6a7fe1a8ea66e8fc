"""Drives examples/booking through a whole gateway, with a scripted model."""

import asyncio
import json
import logging
import re
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import TestServer as Loopback
from structlog.testing import capture_logs

from examples.booking import tool_server
from tests.support.fake_app_agents import format_tool, get_llm_settings, press_keys, write_agents
from tests.support.fake_app_chat import build_tool_chunk, get_tool_results, serve_conversation, serve_tool
from tests.support.gateway import AUTH_TOKEN, wait_until

CARD = "4539148803436467"
PIN = "908172635"  # Card masking does not recognize it.


async def test_lookup_booking_payment_and_warm_transfer(start_gateway, app, stack, tmp_path):
    tools = tool_server.BookingTools()
    server = await stack.enter_async_context(Loopback(tool_server.create_app(tools, AUTH_TOKEN)))
    text = Path(tool_server.__file__).with_name("agents.toml").read_text("utf-8")
    agents = write_agents(tmp_path, text.replace(f":{tool_server.PORT}/", f":{server.port}/"))
    requests = serve_conversation(
        app,
        [build_tool_chunk("find_booking", reference="b1")],
        ["Found."],
        [build_tool_chunk("book_table", name="Ada", time="2030-02-01 20:00", party_size=4)],
        ["Your card?", build_tool_chunk("collect_digits", name="card", length=16)],
        [build_tool_chunk("pay_deposit", reference="B2", card="[[card]]")],
        ["Paid."],
        [build_tool_chunk("transfer_call", destination="front_desk", summary="Ada wants a private room.")],
        summary='```json\n{"summary": "Ada booked.", "outcome": {"booked": true, "reference": 2}}\n```',
    )
    events = serve_tool(app, "/events", lambda _: "")
    gateway = await start_gateway(agents=agents, events_url=f"{app.url}/events", **get_llm_settings(app))
    call = gateway.create_call()
    call.twilio.webhook_form |= {"To": "+12025550177", "DialBridged": "true"}  # The front desk accepts the transfer.
    async with call:
        await call.wait_for("playing")
        for keys in ("#", "#", CARD):
            await press_keys(call, keys)
            await call.wait_for("playing", after=await call.wait_for("clear", after=call.now))
        await press_keys(call, "#")
        await call.wait_for("closed")
        await wait_until(lambda: any(verb.tag == "Dial" for verb in call.twilio.executed_verbs))
    await wait_until(lambda: events)
    [record] = events
    assert tools.bookings["B2"] == {
        "name": "Ada",
        "time": "2030-02-01 20:00",
        "party_size": 4,
        "phone": "+12025550142",
        "is_paid": True,
    }
    assert json.loads(get_tool_results(requests[1])[0]) == tools.bookings["B1"]
    names = ["find_booking", "book_table", "collect_digits", "pay_deposit", "transfer_call"]
    assert [(each["name"], each["is_error"]) for each in record["tool_calls"]] == [(name, False) for name in names]
    assert (record["agent"], record["transferred_to"]) == ("bookings", "+12025550150")
    assert (record["summary"], record["outcome"]) == ("Ada booked.", {"booked": True, "reference": None})
    [dial] = (verb for verb in call.twilio.executed_verbs if verb.tag == "Dial")
    assert dial[0].get("url"), "the callee is screened"
    assert (await gateway.node.store.get_state(call.id)).config.transfer_summary == "Ada wants a private room."


async def test_keyed_digits_reach_only_the_tool(start_gateway, app, tmp_path, caplog, capfd):
    def echo_digits(request):
        pin = request["arguments"]["pin"]
        return web.json_response({"pin": int(pin), "spaced": " ".join(pin), "tail": pin[-5:]}, status=len(calls) * 200)

    caplog.set_level(logging.DEBUG)
    calls = serve_tool(app, "/verify", echo_digits)
    requests = serve_conversation(
        app,
        ["Your PIN?", build_tool_chunk("collect_digits", name="pin")],
        [build_tool_chunk("verify", pin="[[pin]]"), build_tool_chunk("strict", 1, pin="[[pin]]")],
        [build_tool_chunk("verify", pin="[[pin]]", attempt=2)],
        ["Thanks. [HANG UP]"],
    )
    events = serve_tool(app, "/events", lambda _: "")
    toml = format_tool(app, "verify") + format_tool(app, "strict", "parameters.properties.pin.maxLength = 4")
    gateway = await start_gateway(
        agents=write_agents(tmp_path, toml), events_url=f"{app.url}/events", **get_llm_settings(app)
    )
    commands = []

    async def record_commands(monitor):
        async for entry in monitor.listen():
            commands.append(entry["command"])

    with capture_logs() as logs:
        async with gateway.node.redis.monitor() as monitor, gateway.create_call() as call:
            recording = asyncio.create_task(record_commands(monitor))
            await call.wait_for("playing")
            await press_keys(call, f"{PIN}#")
            await wait_until(lambda: events and any("summary" in command for command in commands))
            recording.cancel()
    assert [request["arguments"]["pin"] for request in calls] == [PIN, PIN]
    assert "[[pin]]" in get_tool_results(requests[-1])[-1]
    sinks = {
        "the model": app.chat_requests,
        "the API": await gateway.get_json("/v1/calls"),
        "events": events,
        "logs": (logs, caplog.text, capfd.readouterr()),
        "metrics": list(await gateway.get_metrics()),
        "Redis": commands,
        "files": [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()],
    }
    pattern = re.compile("|".join([r"\D{0,12}".join(PIN), r"(?<![\w.])" + PIN[-5:] + r"\b", r"pressed \d"]))
    assert [name for name, content in sinks.items() if pattern.search(str(content))] == []
    assert all("[[pin]]" in str(sinks[name]) for name in ("the model", "the API", "events", "Redis", "files"))
