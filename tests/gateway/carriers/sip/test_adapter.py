import asyncio

import pytest

from offhook.gateway.carriers.screening import ScreeningPrompt
from tests.support.gateway import BEARER, wait_until
from tests.support.sip_phone import Phone, find_free_port, run_sipp

ALLOW_REPLACES = "Supported: replaces"


class SipHarness:
    """A gateway that listens for SIP, and phones to call it with."""

    def __init__(self, start, exit_stack):
        self._start = start
        self._exit_stack = exit_stack
        self.address = f"127.0.0.1:{find_free_port()}"

    async def start_node(self, **settings):
        self.gateway = await self._start(sip_listen=self.address, dial_allow=("127.0.0.1", "+1"), **settings)
        self.node = self.gateway.node

    async def create_phone(self, *arguments):
        return await self._exit_stack.enter_async_context(Phone(*arguments))

    async def connect_call(self, *headers):
        phone = await self.create_phone()
        others = set(self.node.session_manager.sessions)
        assert await phone.start_call(self.address, *headers) == 200
        [call_id] = set(self.node.session_manager.sessions) - others
        return phone, call_id

    async def request_calls(self, method, path, **body):
        url = f"{self.gateway.url}/v1/calls{path}"
        async with self.gateway.http.request(method, url, json=body, headers=BEARER) as response:
            return response.status, await response.json()

    async def place_call(self, to, **fields):
        return await self.request_calls("POST", "", to=to, **{"from": "+12025550100"}, **fields)

    async def wait_for_end(self, call_id):
        async with asyncio.timeout(20):
            while not (record := await self.gateway.get_record(call_id))["end_reason"]:
                await asyncio.sleep(0.02)
        return record


@pytest.fixture
def harness(start_gateway, stack):
    return SipHarness(start_gateway, stack)


async def test_twenty_concurrent_sipp_calls_are_recorded(harness):
    await harness.start_node(greeting="Hello there.")
    options = ("-m", 20, "-l", 20, "-r", 100, "-d", 4000, "-rtp_echo", "-s", "desk")
    async with run_sipp("-sn", "uac", *options, harness.address) as finished:
        await wait_until(lambda: len(harness.node.session_manager.sessions) == 20)
        call_ids = list(harness.node.session_manager.sessions)
        status, output = await finished
    assert status == 0, output
    for record in [await harness.wait_for_end(call_id) for call_id in call_ids]:
        assert (record["status"], record["end_reason"]) == ("completed", "caller_hung_up")
        assert (record["direction"], record["to"]) == ("inbound", f"sip:desk@{harness.address}")
        assert record["turns"][0]["text"] == "Hello there."


async def test_sip_headers_reach_the_agent_and_the_transfer_target(harness, app):
    await harness.start_node(agent_url=app.ws_url)
    phone, call_id = await harness.connect_call("X-Ticket: 42")
    setup = await app.receive_message("setup")
    assert (setup["callSid"], setup["callType"], setup["from"]) == (call_id, "SIP", phone.uri)
    assert setup["customParameters"] == {"SipHeader_X-Ticket": "42"}
    desk = "sip:desk@127.0.0.1;transport=tls?X-Ticket=42"
    assert (await harness.request_calls("POST", f"/{call_id}/transfer", to=desk))[0] == 200
    assert await phone.answer_refer("200 OK") == desk
    assert (await harness.wait_for_end(call_id))["transferred_to"] == desk


async def test_outbound_calls_use_direct_sip(harness):
    await harness.start_node()
    port = find_free_port()
    async with run_sipp("-sn", "uas", "-m", 1, "-rtp_echo", port=port):
        status, call = await harness.place_call(f"sip:sipp@127.0.0.1:{port}", greeting="Good day.")
        assert status == 201
        await wait_until(lambda: call["id"] in harness.node.session_manager.sessions)
        await harness.request_calls("DELETE", f"/{call['id']}")
    record = await harness.wait_for_end(call["id"])
    assert (record["direction"], record["end_reason"]) == ("outbound-api", "operator_hung_up")

    phone = await harness.create_phone()
    _, call = await harness.place_call(f"{phone.uri}?X-Ticket=42", greeting="Good day.")
    assert (await phone.answer_invite())["X-Ticket"] == "42"
    await wait_until(lambda: phone.sound)
    await phone.hang_up()
    assert (await harness.wait_for_end(call["id"]))["turns"][0]["text"] == "Good day."

    _, call = await harness.place_call((busy := await harness.create_phone()).uri)
    await busy.answer_invite("486 Busy Here")
    record = await harness.wait_for_end(call["id"])
    assert (record["status"], record["error"]) == ("busy", "SIP: 486 Busy Here")

    _, call = await harness.place_call((slow := await harness.create_phone()).uri)
    await slow.answer_invite("180 Ringing")
    await harness.request_calls("DELETE", f"/{call['id']}")
    await slow.receive_message("CANCEL .*")
    assert (await harness.wait_for_end(call["id"]))["status"] == "canceled"

    for to, fields, invalid_field in [
        (f"{slow.uri};transport=tls", {}, "to"),
        (slow.uri, {"voicemail": "Hi"}, "voicemail"),
    ]:
        status, body = await harness.place_call(to, **fields)
        assert (status, body["error"]["param"]) == (400, invalid_field)


async def test_unlisted_peers_and_excess_calls_are_rejected_and_drain_waits(harness):
    await harness.start_node(max_calls=1, sip_peers=("127.0.0.1,127.0.0.3",))
    assert await (await harness.create_phone("127.0.0.2")).start_call(harness.address) == 403
    assert (await harness.request_calls("GET", ""))[1]["data"] == []

    phones = [await harness.create_phone() for _ in range(3)]
    codes = await asyncio.gather(*(phone.start_call(harness.address) for phone in phones))
    assert sorted(codes) == [200, 486, 486]
    assert "is full" in (await harness.place_call(phones[0].uri))[1]["error"]["message"]

    draining = asyncio.create_task(harness.node.drain_controller.drain(timeout_s=60))
    assert await (await harness.create_phone()).start_call(harness.address) == 503
    assert not draining.done()
    await phones[codes.index(200)].hang_up()
    await draining
    statuses = [call["status"] for call in (await harness.request_calls("GET", ""))[1]["data"]]
    assert sorted(statuses) == ["busy", "busy", "completed", "failed"]


async def test_fallback_on_full_or_stopping_node(harness):
    await harness.start_node(max_calls=1, fallback_to="sip:desk@127.0.0.1")
    first, call_id = await harness.connect_call()
    second = await harness.create_phone()
    assert await second.start_call(harness.address) == 200
    assert await second.answer_refer("486 Busy Here") == "sip:desk@127.0.0.1"
    await wait_until(lambda: second.received_bye)

    _, target = await asyncio.gather(harness.node.drain_controller.drain(timeout_s=0), first.answer_refer("200 OK"))
    assert target == "sip:desk@127.0.0.1"
    assert (await harness.wait_for_end(call_id))["end_reason"] == "gateway_stopped"


async def test_full_node_returns_503_if_peer_has_capacity(harness, start_gateway, redis_url):
    await harness.start_node(max_calls=1, fallback_to="sip:desk@127.0.0.1", redis_url=redis_url)
    await start_gateway(redis_url=redis_url)
    async with asyncio.timeout(20):
        while not await harness.node.heartbeat.peers_have_capacity():
            await asyncio.sleep(0.02)
    first, _ = await harness.connect_call()
    assert await (await harness.create_phone()).start_call(harness.address) == 503
    await first.hang_up()  # Otherwise shutdown would wait for the REFER response.


async def test_reply_is_paused_during_hold(harness):
    await harness.start_node(greeting="")
    phone, call_id = await harness.connect_call()
    assert await phone.send_invite(direction="sendonly") == 200
    await asyncio.sleep(0.1)
    await harness.request_calls("POST", f"/{call_id}/say", text="Hi.")
    await asyncio.sleep(0.6)
    assert (await harness.request_calls("GET", f"/{call_id}"))[1]["turns"][0]["heard"] == ""
    assert await phone.send_invite() == 200
    await wait_until(lambda: phone.sound)


async def test_options_gets_503_while_not_ready_except_in_a_dialog(harness):
    await harness.start_node(max_calls=1)
    caller, _ = await harness.connect_call()
    proxy = await harness.create_phone()
    assert await proxy.send_options(harness.address) == 200
    harness.node.admission.stop_admitting()
    assert (await proxy.send_options(harness.address), await caller.send_options()) == (503, 200)
    await caller.hang_up()


async def test_transfer_that_succeeds_after_its_timeout_is_recorded(harness, app, monkeypatch):
    monkeypatch.setattr("offhook.gateway.carriers.sip.adapter.TRANSFER_TIMEOUT_S", 0.1)
    await harness.start_node(agent_url=app.ws_url)
    phone, call_id = await harness.connect_call()
    await app.receive_message("setup")
    await harness.request_calls("POST", f"/{call_id}/transfer", to="+12025550142")
    await phone.answer_refer(None)
    await app.receive_message("setup")
    phone.report_transfer("200 OK")
    record = await harness.wait_for_end(call_id)
    assert (record["end_reason"], record["transferred_to"]) == ("transferred", "+12025550142")


async def start_warm_transfer(harness, app):
    """Return the caller, the call's id, and a callee who has answered and is hearing the summary."""
    await harness.start_node(agent_url=app.ws_url)
    caller, call_id = await harness.connect_call(ALLOW_REPLACES)
    await app.receive_message("setup")
    callee = await harness.create_phone()
    await harness.request_calls("POST", f"/{call_id}/transfer", to=callee.uri, summary="A refund.")
    await callee.answer_invite()
    await wait_until(lambda: callee.sound and caller.sound)
    return caller, call_id, callee


@pytest.mark.parametrize("response", ["other key", "hang-up", "no key"])
async def test_declined_warm_transfer_resumes_call(harness, app, monkeypatch, response):
    monkeypatch.setattr("offhook.gateway.carriers.sip.warm_transfer.KEY_TIMEOUT_S", 0.1)
    monkeypatch.setattr("offhook.gateway.carriers.screening._INSTRUCTIONS", {"English": ScreeningPrompt("en-US", "")})
    caller, _, callee = await start_warm_transfer(harness, app)
    if response == "hang-up":
        await callee.hang_up()
    else:
        if response == "other key":
            callee.send_dtmf("2")
        await wait_until(lambda: callee.received_bye)
    assert (await app.receive_message("setup"))["customParameters"] == {"offhookResumed": "transfer-declined"}
    assert not caller.received_bye
    await caller.hang_up()  # Otherwise the node's shutdown would retransmit its BYE for 32 s.


@pytest.mark.parametrize("status", ["200 OK", "501 Not Implemented"])
async def test_accepted_warm_transfer_replaces_or_bridges_the_legs(harness, app, status):
    caller, call_id, callee = await start_warm_transfer(harness, app)
    caller.accepts_reinvites = callee.accepts_reinvites = True
    callee.send_dtmf("1")
    assert "?Replaces=" in await caller.answer_refer(status)
    record = await harness.wait_for_end(call_id)
    assert (record["end_reason"], record["transferred_to"]) == ("transferred", callee.uri)
    if status != "200 OK":
        callee.heard.clear()
        caller.pending_audio += b"\x20" * 8000
        await wait_until(lambda: callee.heard.count(b"\x20") > 800)
        await callee.hang_up()
    await wait_until(lambda: caller.received_bye)


async def test_caller_hang_up_ends_the_callee_leg(harness, app):
    caller, call_id, callee = await start_warm_transfer(harness, app)
    await caller.hang_up()
    await wait_until(lambda: callee.received_bye)
    record = await harness.wait_for_end(call_id)
    assert (record["end_reason"], record["transferred_to"]) == ("caller_hung_up", None)
