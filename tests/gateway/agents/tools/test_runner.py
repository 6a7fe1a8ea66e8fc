"""An LLM agent's tools, against a real Redis and loopback servers."""

import asyncio
import json

import pytest
from aiohttp import web
from msgspec.structs import replace

from offhook.call.actions import CancelSpeculation, Interrupt, Prompt, SpeculativePrompt
from offhook.call.events import DtmfReceived, EndCall, Say, SendDigits, Transfer
from offhook.gateway.agents.llm import agent as llm_agent
from offhook.gateway.agents.llm.history import PENDING_RESULT
from offhook.gateway.agents.tools import keypad
from offhook.gateway.store import tool_calls
from offhook.gateway.store.calls import CallStore
from tests.support.fake_app_agents import format_tool
from tests.support.fake_app_chat import (
    build_delta_chunk,
    build_tool_chunk,
    get_tool_results,
    serve_completions,
    serve_tool,
)
from tests.support.gateway import wait_until

BOOK = [build_tool_chunk("book", seats=2)]
SCHEMA = 'parameters = { properties = { seats = { type = "integer" } }, additionalProperties = false }'
TRANSFERS = '[agents.default]\ntransfers = { desk = "+12025550150", abroad = "+442079460000" }\n'


@pytest.fixture
def start_node(redis, stack, start_agent, app):
    """Starts the agent of the call CA1 with its own store, as another node would."""

    async def start_node(tool_keys=SCHEMA, **options):
        store = await stack.enter_async_context(CallStore(redis, 60).run_writer())
        journal = tool_calls.ToolCallJournal(redis, store, has_peers=lambda: True)
        toml = TRANSFERS + format_tool(app, "book", tool_keys) + format_tool(app, "find")
        harness = start_agent(toml=toml, store=store, journal=journal, **options)
        harness.store = store
        return harness

    return start_node


async def take_over_call(redis, resume_reason="recovered"):
    def apply_takeover(state):
        return replace(state, config=replace(state.config, resume_reason=resume_reason))

    return await CallStore(redis, 60).update_call("CA1", apply_takeover)


def serve_slow_tool(app):
    release = asyncio.Event()

    async def respond(_):
        await release.wait()
        return "Booked."

    return serve_tool(app, "/book", respond), release


async def test_streamed_parallel_and_chained_requests(start_node, app):
    both_started = asyncio.Barrier(2)

    async def find_booking(request):
        if request["arguments"]:
            await both_started.wait()
        return f"Found {request['arguments'].get('id')}."

    finds = serve_tool(app, "/find", find_booking)
    bookings = serve_tool(app, "/book", lambda _: "Booked.")
    interleaved_deltas = [
        build_delta_chunk(index=0, id="a", function={"name": "find", "arguments": '{"i'}),
        build_delta_chunk(index=1, id="b", function={"name": "find", "arguments": ""}, extra_content={"signature": 1}),
        build_delta_chunk(index=0, function={"arguments": 'd": 1}'}),
        build_delta_chunk(index=1, function={"arguments": '{"id": 2}'}),
    ]
    find_all = [build_tool_chunk("find")]
    requests = serve_completions(app, ["Let me check.", *interleaved_deltas], find_all, BOOK, find_all, ["Done."])
    harness = await start_node()
    assert [await harness.ask(), await harness.play_reply()] == ["Let me check.", "Done."]
    assert await harness.ask("Thanks.") == "Done."
    assert get_tool_results(requests[-1]) == ["Found 1.", "Found 2.", "Found None.", "Booked.", "Found None."]
    assert len(finds) == 4, "a lookup that follows a change runs again"
    call = {"id": "CA1", "from": "+12025550142", "to": "+12025550100", "parameters": {}}
    assert bookings == [{"name": "book", "arguments": {"seats": 2}, "call": call}]
    request, first, second = requests[-1]["messages"][2:5]
    assert [tool_call["id"] for tool_call in request["tool_calls"]] == [first["tool_call_id"], second["tool_call_id"]]
    assert (request["content"], request["tool_calls"][1]["extra_content"]) == ("Let me check.", {"signature": 1})
    assert [message["content"] for message in requests[-1]["messages"][-2:]] == ["Done.", "Thanks."]
    while (record := await harness.store.get_record("CA1")).tool_calls[-1].result is None:
        await asyncio.sleep(0.01)
    assert [tool_call.result for tool_call in record.tool_calls] == get_tool_results(requests[-1])


async def test_every_failure_becomes_a_result(start_node, app):
    async def respond(request):
        match request["arguments"]["seats"]:
            case 1:
                await wait_until(lambda: len(requests) == 2)
            case 2:
                return web.Response(status=409, text="Full.")
            case 3:
                return "x" * 9000
            case 4:
                return "x" * 2**21
        return web.Response(body="Café".encode("latin-1"), content_type="text/plain", charset="latin-1")

    bookings = serve_tool(app, "/book", respond)
    chunks = [build_tool_chunk("book", index, seats=seats) for index, seats in enumerate([1, 2, 3, 4, 5, "two"])]
    chunks += [build_tool_chunk("cancel", 6), build_delta_chunk(index=7, function={"name": "book", "arguments": "{"})]
    requests = serve_completions(app, chunks, ["Sorry."])
    assert await (await start_node(f"{SCHEMA}\ntimeout-seconds = 1")).ask() == "Sorry."
    expected = [
        "timed out",
        "HTTP 409. Full.",
        "had 9,000",
        "over 1,024 KiB",
        "Café",
        "seats: ",
        "no tool",
        "not a JSON",
    ]
    for result, fragment in zip(get_tool_results(requests[1]), expected, strict=True):
        assert fragment in result
    assert len(bookings) == 5


async def test_barge_in_neither_cancels_nor_repeats_a_tool(start_node, app, monkeypatch):
    monkeypatch.setattr(llm_agent, "FIRST_NOTICE_S", 0.01)
    bookings, release = serve_slow_tool(app)
    requests = serve_completions(
        app, BOOK, ["Still working."], ["It is booked."], BOOK, ["As I said."], BOOK, ["Again."]
    )
    harness = await start_node()
    assert await harness.ask() == "One moment, please."
    assert await harness.ask("Hello?") == "Still working."
    assert get_tool_results(requests[1]) == [PENDING_RESULT]
    release.set()
    assert await harness.receive_reply() == "It is booked."
    assert requests[2]["messages"][-1]["content"] == "Booked."
    harness.agent.handle_action(Interrupt("It", 100))
    assert await harness.ask("Book it.") == "As I said."
    assert (len(bookings), get_tool_results(requests[4])) == (1, ["Booked.", "Booked."])
    monkeypatch.setattr(llm_agent, "FIRST_NOTICE_S", 60)
    assert await harness.ask("Book another.") == "Again."
    assert len(bookings) == 2, "a request that follows a reported result is a new one"


async def test_speculation_runs_no_tool_until_confirmed(start_node, app):
    bookings = serve_tool(app, "/book", lambda _: "Booked.")
    requests = serve_completions(app, ["Wait.", *BOOK], ["Wait.", *BOOK], ["Done."])
    harness = await start_node()
    for speculation_id in (1, 2):
        harness.agent.handle_action(CancelSpeculation())
        harness.agent.handle_action(SpeculativePrompt(speculation_id, "Book it."))
        assert await harness.receive_reply() == "Wait."
    assert not bookings and not (await harness.store.get_record("CA1")).tool_calls
    assert await harness.ask("Book it.") == "Done."
    assert (len(bookings), len(requests)) == (1, 3)


@pytest.mark.parametrize("is_owner_alive", [True, False])
async def test_failover_keeps_the_request_and_its_result(start_node, app, redis, monkeypatch, is_owner_alive):
    monkeypatch.setattr(llm_agent, "FIRST_NOTICE_S", 60)
    bookings, release = serve_slow_tool(app)
    requests = serve_completions(app, BOOK, BOOK, ["Done."])
    first = await start_node()
    first.agent.handle_action(Prompt("Book it."))
    await wait_until(lambda: bookings)
    first.task.cancel()
    if not is_owner_alive:
        monkeypatch.setattr(tool_calls, "COMMIT_TIMEOUT_S", 0)
    second = await start_node(f"timeout-seconds = {15 if is_owner_alive else 0.01}", state=await take_over_call(redis))
    if is_owner_alive:
        release.set()
    assert await second.receive_reply() == "Done."
    [saved] = (await second.store.get_record("CA1")).tool_calls
    assert ("Booked." if is_owner_alive else "may have taken effect") in saved.result
    assert (len(bookings), get_tool_results(requests[-1])) == (1, [saved.result] * 2)
    release.set()


async def test_node_that_lost_the_call_runs_no_tool(start_node, app, redis):
    bookings = serve_tool(app, "/book", lambda _: "Booked.")
    requests = serve_completions(app, BOOK, ["Sorry."])
    harness = await start_node()
    await harness.store.flush(20)
    await take_over_call(redis)
    assert await harness.ask() == "Sorry."
    assert not bookings and "not run" in get_tool_results(requests[1])[0]


async def test_endless_chain_is_stopped(start_node, app):
    finds = serve_tool(app, "/find", lambda _: "")

    def respond(request):
        return ["I give up."] if request.get("tool_choice") == "none" else [build_tool_chunk("find", id=len(finds))]

    serve_completions(app, respond)
    assert await (await start_node()).ask() == "I give up."
    assert len(finds) == llm_agent.MAX_TOOL_ROUNDS


async def test_call_control(start_node, app, redis):
    def build_transfer(destination):
        return build_tool_chunk("transfer_call", destination=destination, summary="A refund.")

    requests = serve_completions(
        app,
        [build_tool_chunk("send_digits", digits="1w#")],
        [],
        [build_transfer("+12025550199")],
        [build_transfer("abroad"), build_tool_chunk("end_call", 1)],
        [build_transfer("desk")],
        [build_tool_chunk("end_call")],
    )
    first = await start_node()
    first.agent.handle_action(Prompt("Press 1 for sales."))
    await wait_until(lambda: first.events.count(Say("")) == 2)
    first.agent.handle_action(Prompt("A person, please."))
    await wait_until(lambda: Transfer("+12025550150", "A refund.") in first.events)
    assert SendDigits("1w#") in first.events and EndCall() not in first.events
    _, unlisted, not_allowed, hang_up = get_tool_results(requests[4])
    assert "one of: desk, abroad" in unlisted and "--dial-allow" in not_allowed and "goes on" in hang_up
    await first.store.flush(20)
    second = await start_node(state=await take_over_call(redis, "transfer-declined"))
    assert await second.ask("Never mind.") == "Goodbye."
    assert EndCall() in second.events and "(declined)" in get_tool_results(requests[5])[-1]


async def test_request_after_the_hang_up_marker_runs_first(start_node, app):
    bookings = serve_tool(app, "/book", lambda _: "Booked.")
    serve_completions(app, ["Bye. [HANG UP] ", *BOOK])
    harness = await start_node()
    await harness.ask()
    await wait_until(lambda: EndCall() in harness.events)
    assert len(bookings) == 1


@pytest.mark.parametrize("is_failover", [False, True])
async def test_keys_after_an_unfinished_entry_stay_private(start_node, app, redis, monkeypatch, is_failover):
    monkeypatch.setattr(keypad, "KEY_TIMEOUT_S", 60 if is_failover else 0.05)
    monkeypatch.setattr(keypad, "TRAILING_KEY_S", 0)
    monkeypatch.setattr(llm_agent, "INTER_DIGIT_TIMEOUT_S", 0)
    collect = [build_tool_chunk("collect_digits", name="pin", length=6)]
    requests = serve_completions(app, collect, [build_tool_chunk("find", pin="[[pin]]")], ["Again?"])
    harness = await start_node()
    assert "keypad" in await harness.ask()
    if is_failover:
        await harness.store.flush(20)
        harness.task.cancel()
        harness = await start_node(state=await take_over_call(redis))
    assert await harness.play_reply() == "Again?"
    assert "holds no digits" in get_tool_results(requests[-1])[-1]
    for key in "987#":
        harness.agent.handle_action(DtmfReceived(key))
    await wait_until(lambda: "I pressed some keys" in json.dumps(requests))
    assert "I pressed 9" not in json.dumps(requests)
