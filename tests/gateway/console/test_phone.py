import re

from playwright.async_api import expect

from tests.support.locators import (
    focus_with_tab,
    locate_alert,
    locate_button,
    locate_field,
    locate_figures,
    locate_rows,
    locate_turns,
    open_view,
)

GREETING = "Thank you for calling. " + "I will keep on talking until you cut in. " * 8


async def test_barge_in_appears_in_calls_page(start_gateway, open_console):
    gateway = await start_gateway(stt="openai/whisper-base", greeting=GREETING)
    page = await open_console(gateway, microphone=True)
    await locate_button(page, "Call").click()
    await expect(locate_turns(page, "Captions").nth(1)).to_contain_text("question")
    await locate_button(page, "Mute").click()
    await expect(locate_turns(page, "Captions").nth(2)).to_contain_text("You said:")

    await open_view(page, "Calls")
    await locate_rows(page, "Live calls").filter(has_text="Browser phone").click()
    greeting, question, answer = (locate_turns(page).nth(index) for index in range(3))
    await expect(answer).to_contain_text(re.compile(r"End of speech \d.*Transcription \d.*Agent \d.*Synthesis \d"))
    await expect(question).to_contain_text("question")
    await expect(greeting).to_contain_text("Interrupted")
    cut = await greeting.get_by_role("deletion").text_content()

    await open_view(page, "Health")
    await expect(locate_figures(page, "Active calls")).to_have_text(["1", "1", str(gateway.node.admission.max_calls)])
    await expect(locate_figures(page, "First audio")).to_have_text([re.compile(r"\d m?s")] * 3)
    await open_view(page, "Phone")
    await locate_button(page, "Hang up").dblclick()
    await expect(page.get_by_role("status")).to_have_text("Call ended")
    await gateway.wait_until_idle()
    record = await gateway.get_record(*[call["id"] for call in (await gateway.get_json("/v1/calls"))[1]["data"]])
    assert record["end_reason"] == "caller_hung_up"
    assert f"{record['turns'][0]['heard']} {cut}".strip() == GREETING.strip()


async def test_keyboard_only_call_without_microphone(start_gateway, open_console):
    page = await open_console(await start_gateway(greeting=GREETING))
    await focus_with_tab(page, locate_button(page, "Call"))
    await page.keyboard.press("Enter")
    await expect(locate_alert(page, "may not use the microphone")).to_contain_text("You can still listen")
    await expect(page.get_by_role("status")).to_have_text("The agent is speaking")
    await page.keyboard.press("1")
    await expect(locate_turns(page, "Captions").nth(2)).to_contain_text("refund")
    await expect(page.get_by_role("status")).to_have_text("The agent is speaking")
    await focus_with_tab(page, locate_button(page, "#"))
    await page.keyboard.press("Space")
    await expect(page.get_by_role("status")).to_have_text("Call ended")
    await expect(locate_button(page, "Call")).to_be_focused()

    await focus_with_tab(page, page.get_by_role("link", name="Calls", exact=True))
    await page.keyboard.press("Enter")
    await focus_with_tab(page, row := locate_rows(page, "Recent calls").filter(has_text="Agent hung up"))
    async with page.expect_response(lambda response: "completed" in response.url):
        pass
    await expect(row).to_be_focused()  # The list has refreshed since it was focused.
    await page.keyboard.press("Enter")
    await expect(locate_turns(page).last).to_contain_text("Goodbye")


async def test_phone_follows_app_twiml(app, twilio, start_gateway, open_console):
    app.pages["/voice"] = """<Response>
        <Start><Transcription/></Start><Say>&lt;b>Welcome&lt;/b></Say><Pause length="0"/>
        <Redirect>/menu?name=A%20%26%20B</Redirect></Response>"""
    relay = f'<Connect action="/done"><ConversationRelay url="{app.ws_url}" dtmfDetection="true"/></Connect>'
    app.pages["/menu"] = f"<Response>{relay}</Response>"
    app.pages["/done"] = '<Response><Dial action="/dialled">+12025550123</Dial></Response>'
    app.pages["/dialled"] = "<Response><Hangup/><Say>Too late</Say></Response>"
    public_url = "https://voice.invalid/gateway"
    page = await open_console(
        await start_gateway(twiml_url=f"{app.url}/voice", public_url=public_url, twilio_api_url=twilio.url)
    )
    await locate_button(page, "Call").click()
    await expect(locate_alert(page, "Twilio would say")).to_contain_text("<b>Welcome</b>")
    await locate_button(page, "7").click()
    assert (await app.receive_message("dtmf"))["digit"] == "7"
    await app.send("end")

    await expect(page.get_by_role("status")).to_have_text("Call ended")
    await expect(locate_alert(page, "transferred to +12025550123")).not_to_contain_text("Too late")
    requests_by_path = {path: fields for _, path, fields in app.requests}
    assert list(requests_by_path) == ["/voice", "/menu", "/done", "/dialled"]
    assert (requests_by_path["/menu"]["name"], requests_by_path["/dialled"]["DialCallStatus"]) == ("A & B", "failed")


async def test_hangup_while_ringing_ends_call(gateway, open_console):
    async def hang_up_first(route):
        await locate_button(page, "Hang up").click()
        await route.continue_()

    page = await open_console(gateway)
    await page.route("**/twilio/voice", hang_up_first)
    async with page.expect_response("**/twilio/status"):
        await locate_button(page, "Call").click()
    [call] = (await gateway.get_json("/v1/calls"))[1]["data"]
    assert call["end_reason"] == "caller_hung_up"


async def test_browser_call_survives_dtmf_and_failed_transfer(start_gateway, open_console):
    page = await open_console(await start_gateway(greeting="Hi."))
    await page.route("**/twilio/after-stream*", lambda route: route.fulfill(status=502), times=1)  # The phone retries.
    await locate_button(page, "Call").click()
    await page.get_by_role("link", name="timings").click()
    await locate_field(page, "Keys to press").fill("12#")
    await locate_button(page, "Send").click()
    await expect(locate_field(page, "Keys to press")).to_be_empty()
    await open_view(page, "Phone")
    await expect(locate_alert(page, "pressed the keys 12#")).to_be_visible()
    await expect(locate_button(page, "1")).to_be_enabled()

    await page.get_by_role("link", name="timings").click()
    await locate_field(page, "Transfer to").fill("+12025550123")
    await locate_button(page, "Transfer").click()
    await open_view(page, "Phone")
    await expect(locate_alert(page, "A browser cannot be")).to_be_visible()
    await locate_button(page, "1").click()
    await expect(locate_turns(page, "Captions").last).to_contain_text("refund")
