"""Calls on every webhook carrier move between two nodes. A node that has lost Redis stands for a failed one."""

import asyncio
from types import SimpleNamespace

import pytest

from offhook.loadtest.carrier import SimulatedCall
from tests.gateway.calls.test_takeover import start_node  # noqa: F401
from tests.gateway.carriers.callers import WebhookCaller
from tests.support.fake_carriers import CARRIER_VARIABLES, WEBHOOK_CARRIERS, FakeRestApi
from tests.support.gateway import API_KEY, drop_connection, wait_until


@pytest.fixture
async def cluster(start_node, stack):  # noqa: F811
    api = await FakeRestApi().start(stack)
    settings = {"carrier_variables": CARRIER_VARIABLES, "telnyx_api_url": api.url, "plivo_api_url": api.url}
    failed, healthy = [await start_node(**settings) for _ in range(2)]
    await wait_until(lambda: failed.node.heartbeat.peer_ids and healthy.node.heartbeat.peer_ids)
    return SimpleNamespace(failed=failed, healthy=healthy, api=api)


async def start_calls(cluster, stack, carriers):
    """Connect a call by each of `carriers` to the node that will fail, and route later requests to the other."""
    callers = [WebhookCaller(cluster.failed, carrier) for carrier in carriers]
    for caller in callers:
        await stack.enter_async_context(caller.exit_stack)
        await caller.start_call()
        caller.gateway = cluster.healthy
        caller.call.twilio._gateway_url = cluster.healthy.url
    await wait_until(lambda: len(cluster.failed.node.session_manager.sessions) == len(callers))
    await cluster.failed.node.store.flush(20)
    return callers


async def assert_recovered_once(callers):
    for caller in callers:
        await caller.wait_for_record(lambda record: record["recoveries"] or record["end_reason"])
        await wait_until(lambda caller=caller: caller.call_id in caller.gateway.node.session_manager.sessions)
        await caller.send_command("say", text="Hi.")
        await wait_until(lambda caller=caller: caller.voiced_audio)
        record = await caller.gateway.get_record(caller.call_id)
        assert (record["status"], record["recoveries"]) == ("in-progress", 1), caller.carrier


async def test_calls_survive_a_crash(cluster, stack):
    callers = await start_calls(cluster, stack, WEBHOOK_CARRIERS)
    cluster.failed.proxy.partition()
    for caller in callers:
        drop_connection(getattr(caller.call.socket, "websocket", caller.call.socket))
    await assert_recovered_once(callers)


async def test_calls_are_handed_over_by_a_draining_node(cluster, stack):
    callers = await start_calls(cluster, stack, WEBHOOK_CARRIERS)
    await cluster.failed.node.drain_controller.drain(timeout_s=0)
    await assert_recovered_once(callers)


@pytest.mark.parametrize("thaws_before_redirect", [False, True])
async def test_calls_of_a_frozen_node_are_redirected(cluster, stack, twilio, thaws_before_redirect):
    callers = await start_calls(cluster, stack, ("twilio", "telnyx", "plivo"))
    cluster.failed.proxy.partition()
    await wait_until(lambda: twilio.updates and len(cluster.api.requests) == 2)
    if thaws_before_redirect:
        cluster.failed.proxy.heal()
        for caller in callers:
            await cluster.failed.node.store.verify_ownership(caller.call_id, 20)
        await wait_until(lambda: not cluster.failed.node.session_manager.has_calls)
        await asyncio.sleep(0.3)  # A stream that closed now would be replaced, and the redirect would end the new one.
    bodies = [twilio.updates[0][1], *(body for _, _, body in cluster.api.requests)]
    urls = [body.get("Url") or body["aleg_url"] for body in bodies]
    for caller in callers:
        call = caller.call
        assert not call.get_event_times("dropped"), caller.carrier
        [call.twilio.next_url] = [url for url in urls if f"/{caller.carrier}/" in url]
        await call._send_event("stop", callSid=call.id)
        await call.socket.close()
    await assert_recovered_once(callers)


async def test_node_without_redis_forwards_new_calls(cluster, stack):
    cluster.failed.proxy.partition()
    await wait_until(lambda: cluster.failed.node.heartbeat.failure)

    async def start_call(carrier):
        call = SimulatedCall(cluster.failed.http, cluster.failed.url, API_KEY, carrier=carrier)
        post_webhook = call.twilio._post_webhook

        async def post_and_switch_node(url):
            document = await post_webhook(url)
            call.twilio._gateway_url = cluster.healthy.url
            return document

        call.twilio._post_webhook = post_and_switch_node
        await stack.enter_async_context(call)
        await wait_until(lambda: call.id in cluster.healthy.node.session_manager.sessions)

    await asyncio.gather(*map(start_call, WEBHOOK_CARRIERS))


@pytest.mark.parametrize("carrier", ["telnyx", "plivo"])
async def test_webhook_that_a_node_never_answered_may_be_resent(start_gateway, monkeypatch, carrier):
    """A proxy resends the same signed request when a node dies or times out."""
    gateway = await start_gateway(CARRIER_VARIABLES)
    simulator = SimulatedCall(gateway.http, gateway.url, API_KEY, carrier=carrier).twilio
    form = simulator._translate_form(simulator.webhook_form)
    headers = simulator._sign_request(simulator.next_url, form)

    async def post_webhook():
        async with gateway.http.post(simulator.next_url, data=form, headers=headers) as response:
            return response.status

    async def time_out_request(*arguments, **options):
        first_attempt.cancel()
        await resent.wait()
        return await register_call(*arguments, **options)

    resent = asyncio.Event()
    register_call = gateway.node.admission.register_call
    with monkeypatch.context() as patch:
        patch.setattr(gateway.node.admission, "register_call", time_out_request)
        await asyncio.wait([first_attempt := asyncio.create_task(post_webhook())])
    statuses = [await post_webhook() for _ in range(2)]
    resent.set()
    assert statuses == [200, 409]
