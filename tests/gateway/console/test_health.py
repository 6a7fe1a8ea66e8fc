import time

from playwright.async_api import expect

from offhook.call.events import Ended, EndReason
from offhook.gateway.store.heartbeat import NODES_KEY
from tests.support.gateway import drop_connection, wait_until
from tests.support.locators import locate_figures, open_view


async def test_status_names_refusals_failures_and_draining(start_gateway, open_console, monkeypatch):
    gateway = await start_gateway(max_calls=1, greeting="", idle_seconds=600)
    page = await open_console(gateway)
    status = page.get_by_role("status")
    await open_view(page, "Health")
    await expect(status).to_have_text("Ready 0 of 1 call slot in use.")

    async with gateway.create_call() as call:
        await expect(status).to_contain_text("Full")
        assert await gateway.ring_call() is None
        await page.reload()
        await expect(status).to_contain_text("1 of the last 2 calls could not be taken. Latest: Gateway full.")
        await expect(locate_figures(page, "Refused calls")).to_have_text(["0", "1"])
        [session] = gateway.node.session_manager.sessions.values()
        session.handle_event(Ended(EndReason.AGENT_FAILED, "The app sent HTTP 500."))
        await call.wait_for("closed")
    await page.reload()
    await expect(status).to_contain_text("1 of the last 2 calls failed. Latest: Agent failed. The app sent HTTP 500.")
    await expect(locate_figures(page, "Failed calls")).to_have_text(["0", "1"])

    await gateway.node.redis.zadd(NODES_KEY, {"killed-node": time.time()})
    monkeypatch.setattr("offhook.gateway.store.heartbeat.MAX_MISSED_HEARTBEATS", 0)
    async with gateway.create_call() as call:
        await wait_until(lambda: gateway.node.session_manager.sessions)
        call.twilio.next_url = None
        drop_connection(call.socket)
        await expect(status).to_contain_text("Connections were lost 1 of the last 3 calls")
    await expect(status).to_contain_text("A node was lost")

    gateway.node.admission.stop_admitting()
    await expect(status).to_contain_text("Draining")
