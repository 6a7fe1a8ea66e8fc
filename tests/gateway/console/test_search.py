import asyncio
import csv
import re

from playwright.async_api import expect

from offhook.call.actions import CallerTurn, SaveTurn
from offhook.call.events import Ended, EndReason
from offhook.gateway.calls.session_config import SessionConfig
from offhook.gateway.calls.state import CallRecord, CallState
from offhook.gateway.store.index.layout import PENDING_KEY
from tests.support.gateway import VIEWER_KEY
from tests.support.locators import (
    focus_with_tab,
    locate_alert,
    locate_button,
    locate_field,
    locate_figures,
    locate_rows,
    open_view,
)

CALLS = [
    ("<b>sales</b>", EndReason.AGENT_FAILED, "Un café, s’il vous plaît."),
    ("<b>sales</b>", EndReason.CALLER_HUNG_UP, "A refund, please."),
    ("default", EndReason.CALLER_HUNG_UP, "The cafe is closed."),
]


async def store_calls(node):
    for number, (agent, reason, text) in enumerate(CALLS):
        record = CallRecord(id=f"CA1{number}", direction="inbound", from_=f"+1202555011{number}", to="", agent=agent)
        node.store.save_state(CallState(record, SessionConfig(record.id)).with_outcome(Ended(reason)))
        node.store.save_turn(record.id, SaveTurn(0, CallerTurn(text=text, at_ms=0)))
    await node.store.flush(20)
    while await node.redis.exists(PENDING_KEY):
        await asyncio.sleep(0.05)


async def test_viewer_searches_exports_and_reads_the_overview(gateway, open_console, tmp_path):
    await store_calls(gateway.node)
    await gateway.ring_call()
    page = await open_console(gateway, key=VIEWER_KEY)
    rows = locate_rows(page, "Recent calls")
    await expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Calls", "Overview", "Health"])
    await expect(rows).to_have_count(3)
    await expect(locate_button(page, "Dial out")).to_be_hidden()
    reasons = await locate_field(page, "End reason").evaluate("select => [...select.options].map(({ value }) => value)")
    assert sorted(reasons) == sorted(["", *EndReason])

    await focus_with_tab(page, locate_field(page, "Words"))
    await page.keyboard.type("CAFÉ\n")
    await expect(rows).to_have_count(2)
    async with page.expect_download() as download:
        await locate_button(page, "Export CSV").click()
    await (await download.value).save_as(path := tmp_path / "calls.csv")
    assert [row["id"] for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())] == ["CA12", "CA10"]

    await open_view(page, "Overview")
    await expect(locate_figures(page, "Totals")).to_have_text(["3", "1 (33%)", "–", "–"])
    await locate_field(page, "Agent").select_option("<b>sales</b>")
    await page.reload()
    await expect(locate_figures(page, "Totals").first).to_have_text("2")
    await page.get_by_role("table", name="Failures").get_by_role("link", name="Agent failed").click()
    await expect(rows).to_have_count(1)
    await expect(locate_field(page, "Agent")).to_have_value("<b>sales</b>")
    await rows.click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("+12025550110")
    await expect(locate_button(page, "Erase")).to_be_hidden()
    await open_view(page, "Calls")
    await locate_rows(page, "Live calls").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("+12025550142")
    await expect(locate_button(page, "Hang up")).to_be_hidden()

    await open_view(page, "Calls")
    await expect(rows).to_have_count(3)
    failure = {"error": {"message": "Redis is not answering."}}
    await page.route(re.compile("/v1/(overview|calls.*q=)"), lambda route: route.fulfill(status=503, json=failure))
    await locate_field(page, "Words").fill("refund")
    await locate_button(page, "Search").click()
    await expect(page.get_by_text("The calls could not be loaded.")).to_be_visible()
    await locate_button(page, "Export CSV").click()
    await expect(locate_alert(page, "Redis is not answering.")).to_have_count(2)
    await open_view(page, "Overview")
    await expect(locate_alert(page, "Redis is not answering.")).to_have_count(1)
    await expect(locate_figures(page, "Totals")).to_have_count(0)
