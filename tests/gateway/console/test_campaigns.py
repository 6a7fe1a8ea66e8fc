from playwright.async_api import expect

from tests.gateway.campaigns.harness import FROM
from tests.support.gateway import wait_until
from tests.support.locators import locate_alert, locate_button, locate_field, open_view


async def test_campaign_is_checked_started_paused_and_exported(start_gateway, twilio, open_console, tmp_path):
    gateway = await start_gateway(twilio_api_url=twilio.url)
    page = await open_console(gateway)
    await page.set_viewport_size({"width": 320, "height": 640})
    await open_view(page, "Campaigns")
    await locate_button(page, "New campaign").click()
    (file := tmp_path / "<b>list.csv").write_text("phone,name\n2025550142,Ada\n2025550143,Bo\n,Cy\n")
    await locate_field(page, "Contacts, with a phone column").set_input_files(file)
    for label, value in {"From": FROM, "Local hours": "9-5", "Calls at once": "1"}.items():
        await locate_field(page, label).fill(value)
    await locate_button(page, "Check file").click()
    await expect(locate_alert(page, "“Local hours” must be a range")).to_be_visible()
    await locate_field(page, "Local hours").fill("any")
    await locate_button(page, "Check file").click()
    await expect(page.get_by_text("Row 4 is skipped: phone is empty.")).to_be_visible()
    assert not twilio.created

    await locate_button(page, "Start calling").click()
    await expect(page.get_by_role("heading", name="<b>list.csv")).to_be_visible()
    await wait_until(lambda: twilio.created)
    await locate_button(page, "Pause").click()
    await expect(locate_button(page, "Resume")).to_be_visible()
    await twilio.report_status(gateway, "completed")
    await expect(page.get_by_text("1 pending · 1 completed · 1 invalid")).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth") == 320
    async with page.expect_download() as download:
        await locate_button(page, "Download CSV").click()
    await (await download.value).save_as(results := tmp_path / "results.csv")
    assert "2025550142,Ada,completed,1," in results.read_text()

    await locate_button(page, "Cancel").click()
    await locate_button(page, "Delete").click()
    await expect(page.get_by_text("There are no campaigns yet.")).to_be_visible()
