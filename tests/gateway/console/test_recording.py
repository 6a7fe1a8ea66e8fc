import re

from playwright.async_api import expect

from offhook.call.events import Ended, EndReason
from tests.support.locators import focus_with_tab, locate_alert, locate_button, locate_field, locate_turns


async def test_failed_call_is_played_by_keyboard_after_a_failed_download(
    start_gateway, open_console, callers_line, tmp_path
):
    gateway = await start_gateway(recordings=str(tmp_path / "recordings"), greeting="")
    page = await open_console(gateway)
    await page.route("**/recording", lambda route: route.abort())
    async with gateway.create_call() as call:
        await page.goto(f"{gateway.url}/#/calls/{call.id}")
        await call.wait_for("audible", after=call.send_audio(callers_line))
        await expect(locate_turns(page)).to_have_count(2)
        await expect(page.get_by_role("region", name="Recording")).to_be_hidden()
        gateway.node.session_manager.sessions[call.id].handle_event(Ended(EndReason.AGENT_FAILED, "HTTP 500."))
        await call.wait_for("closed")
    await expect(page.get_by_text("Agent failed. HTTP 500.")).to_be_visible()
    await expect(page.get_by_text("could not be loaded. The gateway is not answering.")).to_be_visible()

    await page.unroute("**/recording")
    await focus_with_tab(page, locate_button(page, "Try again"))
    await page.keyboard.press("Enter")
    await expect(locate_button(page, "Play")).to_be_focused()
    wait = page.get_by_role("list", name="Waits").get_by_role("listitem")
    await expect(wait).to_have_attribute("aria-label", re.compile(r"Wait of \d"))
    # The marker must end where the agent's waveform starts.
    marker, timeline = await wait.bounding_box(), await page.locator(".timeline").bounding_box()
    points = [point.split(",") for point in (await page.locator("polygon.agent").get_attribute("points")).split()]
    first_sound_x = next(float(x) for x, y in points if float(y) < 2.9) * timeline["width"] / (len(points) / 2)
    assert abs(marker["x"] + marker["width"] - timeline["x"] - first_sound_x) < 0.03 * timeline["width"]

    await page.keyboard.press("Enter")
    await page.wait_for_function("() => document.querySelector('audio').currentTime > 0")
    slider = locate_field(page, "Playback position")
    await focus_with_tab(page, slider)
    await page.keyboard.press("ArrowRight")
    await expect(locate_turns(page).last).to_have_attribute("aria-current", "true")
    await expect(locate_button(page, "Play")).to_be_visible()
    await locate_turns(page).first.get_by_role("button", name="Play from").press("Enter")
    await expect(locate_turns(page).first).to_have_attribute("aria-current", "true")

    await page.set_viewport_size({"width": 320, "height": 640})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 320
    await gateway.request_api("DELETE", f"/calls/{call.id}/record")
    await expect(locate_alert(page, "may have been erased")).to_be_visible()
    assert await page.locator("audio").evaluate("audio => audio.paused && !audio.src")
