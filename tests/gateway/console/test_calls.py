from aiohttp import web
from playwright.async_api import expect

from offhook.gateway.calls.state import CallSummary, ToolCall
from offhook.gateway.store.schema import encode_summary, encode_tool_call
from tests.support.gateway import wait_until
from tests.support.locators import locate_alert, locate_button, locate_field, locate_rows, locate_turns, open_view

MARKUP = '<img src=x onerror="alert"> &amp; <script>'


async def test_operator_controls_call_and_markup_is_escaped(app, start_gateway, open_console, callers_line):
    async def handle_transcription(_):
        return web.json_response({"text": MARKUP})

    app.pages["/v1/audio/transcriptions"] = handle_transcription
    gateway = await start_gateway(stt=app.url, greeting="", idle_seconds=600)
    async with gateway.create_call() as call:
        call.send_audio(callers_line)
        page = await open_console(gateway)
        await open_view(page, "Calls")
        await locate_rows(page, "Live calls").filter(has_text="0142").click()
        await expect(locate_turns(page).filter(has_text="Caller").first).to_contain_text(MARKUP)
        await expect(locate_turns(page).filter(has_text="You said").first).to_contain_text(MARKUP)

        await locate_field(page, "Text to say").fill(f"Hold on. {MARKUP}" + " Please wait." * 50)
        await locate_button(page, "Say").click()
        await expect(locate_turns(page).last).to_contain_text(f"Hold on. {MARKUP}")
        await expect(locate_turns(page).last).to_contain_text("Speaking")
        await expect(locate_turns(page).last).to_contain_text("Supervisor")
        await locate_field(page, "Text to say").fill(" ")
        await locate_button(page, "Say").click()
        await expect(locate_alert(page, "“Text to say” is empty.")).to_be_visible()
        await locate_field(page, "Text to say").fill("x" * 20_000)
        await locate_button(page, "Say").click()
        await expect(locate_alert(page, "“Text to say” may have at most")).to_be_visible()
        await locate_field(page, "Text to say").fill("One more thing.")
        await locate_button(page, "Say").click()
        await expect(locate_turns(page).last).to_contain_text("Queued")
        await expect(page.locator("main img:visible, main script")).to_have_count(0)
        await locate_button(page, "Interrupt").click()
        await expect(locate_turns(page).last).to_contain_text("Interrupted")

        await locate_field(page, "Transfer to").fill("the front desk")
        await locate_button(page, "Transfer").click()
        await expect(locate_alert(page, "“Transfer to” must be a number")).to_be_visible()
        await expect(locate_field(page, "Transfer to")).to_be_focused()
        await locate_button(page, "Hang up").click()
        await call.wait_for("closed")
    await expect(page.get_by_text("Operator hung up").filter(visible=True)).to_be_visible()

    await locate_button(page, "Erase").click()
    await expect(page.get_by_text("No calls have finished yet.")).to_be_visible()
    await expect(page.get_by_text("Nobody is on the line.")).to_be_visible()
    assert (await gateway.get_json(f"/v1/calls/{call.id}"))[0] == 404
    await gateway.post_webhook(f"{gateway.url}/twilio/voice", From=MARKUP)
    await expect(locate_rows(page, "Live calls")).to_contain_text(MARKUP)

    await gateway.post_webhook(f"{gateway.url}/twilio/status", CallStatus="completed")
    await locate_rows(page, "Recent calls").filter(has_text=MARKUP).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    assert (await gateway.request_api("DELETE", "/calls/CA1/record"))[0] == 204
    await expect(locate_alert(page, "may have been erased")).to_be_visible()
    await expect(page.locator("#call")).not_to_contain_text(MARKUP)


async def test_repeated_dial_is_idempotent_and_calls_are_paginated(twilio, start_gateway, open_console):
    gateway = await start_gateway(twilio_api_url=twilio.url)
    for number in range(26):
        await gateway.post_webhook(f"{gateway.url}/twilio/voice", CallSid=f"CA{number}", From=f"+120255501{number:02}")
        await gateway.post_webhook(f"{gateway.url}/twilio/status", CallSid=f"CA{number}", CallStatus="completed")
    page = await open_console(gateway)
    await open_view(page, "Calls")
    await locate_button(page, "Dial out").click()
    await locate_field(page, "To").fill("+442079460000")
    await locate_field(page, "From").fill("+12025550100")
    await locate_button(page, "Dial").click()
    await expect(locate_alert(page, "--dial-allow")).to_be_visible()

    async def drop_response(route):
        await route.fetch()
        await route.abort()

    await page.route("**/v1/calls", drop_response, times=1)
    await locate_field(page, "To").fill("\u202a(+1) 202\u2011555\u20110177\u202c")
    await locate_field(page, "Greeting").fill("Hello, Ann.")
    await locate_button(page, "Dial").click()
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("not answering")
    unconfirmed = {"error": {"message": "Repeat the request with the same Idempotency-Key."}}
    await page.route("**/v1/calls", lambda route: route.fulfill(status=504, json=unconfirmed), times=1)
    await locate_button(page, "Dial").click()
    await expect(page.get_by_role("status")).to_contain_text("Waiting for the carrier")
    await expect(page.get_by_role("heading", level=1)).to_have_text("+12025550177")
    assert [created_call["To"] for created_call in twilio.created] == ["+12025550177"]
    await twilio.report_status(gateway, "busy")

    await open_view(page, "Calls")
    await expect(locate_rows(page, "Recent calls")).to_have_count(25)
    await locate_button(page, "Older").click()
    await expect(locate_rows(page, "Recent calls")).to_have_count(2)
    await page.reload()
    await expect(locate_rows(page, "Recent calls")).to_contain_text(["+12025550101", "+12025550100"])
    await expect(locate_rows(page, "Recent calls")).to_have_count(2)
    await locate_field(page, "Outcome").select_option("Not answered")
    await expect(locate_rows(page, "Recent calls")).to_contain_text(["+12025550177"])
    await locate_button(page, "Clear").click()
    await locate_field(page, "Caller").fill("+1 202 555 0107")
    await locate_field(page, "Since").fill("2020-01-01T00:00")
    await locate_button(page, "Search").click()
    await expect(locate_rows(page, "Recent calls")).to_have_count(1)
    await locate_rows(page, "Recent calls").click()
    await page.get_by_role("link", name="All calls").click()
    await expect(locate_field(page, "Caller")).to_have_value("+1 202 555 0107")
    await locate_field(page, "Before").fill("2020-01-02T00:00")
    await locate_button(page, "Search").click()
    await expect(page.get_by_text("No calls match.")).to_be_visible()


async def test_canceled_dial_is_hung_up_and_form_is_reset(twilio, start_gateway, open_console):
    page = await open_console(await start_gateway(twilio_api_url=twilio.url))
    twilio.answering.clear()
    await open_view(page, "Calls")
    await locate_button(page, "Dial out").click()
    fields = {"To": "+12025550177", "From": "+12025550100", "Greeting": "Hello, Ann.", "Voicemail": "Call us, Ann."}
    for label, value in fields.items():
        await locate_field(page, label).fill(value)
    await locate_button(page, "Dial").click()
    await wait_until(lambda: twilio.created)
    await locate_button(page, "Cancel").click()
    twilio.answering.set()
    await expect(locate_alert(page, "+12025550177 was canceled")).to_be_visible()
    assert [call_id for call_id, _ in twilio.updates] == [twilio.created[0]["Sid"]]
    await locate_button(page, "Dial out").click()
    for label in fields:
        await expect(locate_field(page, label)).to_be_empty()


async def test_call_page_shows_tool_calls_and_outcome(gateway, open_console):
    await gateway.ring_call()
    tool_call = ToolCall(
        id="1", name="find_booking", arguments={"name": MARKUP}, result=MARKUP, at_ms=0, duration_ms=42
    )
    summary = CallSummary("Ada booked.", {"booked": True})
    await gateway.node.store.set_fields("CA1", encode_tool_call(tool_call) | encode_summary(summary))
    page = await open_console(gateway)
    await open_view(page, "Calls")
    await locate_rows(page, "Live calls").click()
    for text in ("find_booking", MARKUP, "42 ms"):
        await expect(locate_turns(page)).to_contain_text(text)
    await expect(page.locator("#details")).to_contain_text("Ada booked.")
    await expect(page.locator("#details")).to_contain_text("booked: true")
