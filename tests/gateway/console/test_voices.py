import re

from playwright.async_api import expect

from tests.gateway.api.test_voices import BASE_MODEL, create_recording
from tests.support.locators import locate_alert, locate_button, locate_field, open_view


def locate_figure(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


async def test_text_plays_at_both_qualities(gateway, open_console):
    page = await open_console(gateway)
    await open_view(page, "Voices")
    await page.get_by_role("textbox", name="Text").fill("It is $5 for each of the tickets.")
    await expect(page.get_by_text("It is five dollars for each of the tickets.")).to_be_visible()

    seconds = []
    for quality, speed, content_type in (("Full quality", "1", "audio/pcm"), ("Telephone", "2", "audio/pcmu")):
        await locate_field(page, quality).check()
        await page.get_by_role("slider").fill(speed)
        async with page.expect_response("**/audio/speech") as speech:
            await locate_button(page, "Listen").click()
        assert (await speech.value).headers["content-type"] == content_type
        await expect(locate_figure(page, "Length")).to_have_text(re.compile(r"\d s"))
        await expect(locate_figure(page, "First audio")).to_have_text(re.compile(r"\d m?s"))
        seconds.append(float((await locate_figure(page, "Length").text_content()).removesuffix(" s")))
    assert 1.8 < seconds[0] / seconds[1] < 2.2

    await page.get_by_role("textbox", name="Text").fill(" ")
    await locate_button(page, "Listen").click()
    await expect(locate_alert(page, "“Text” is empty.")).to_be_visible()
    await open_view(page, "Calls")
    await open_view(page, "Voices")
    await expect(locate_alert(page, "is empty")).to_have_count(0)


async def test_piper_catalog_is_offered(start_gateway, open_console):
    page = await open_console(await start_gateway(model="piper"))
    await open_view(page, "Voices")
    await page.get_by_role("textbox", name="Text").fill("21")
    await page.get_by_role("combobox", name="Voice").select_option("de_DE-thorsten-medium")
    await expect(page.get_by_text("einundzwanzig")).to_be_visible()


async def test_voice_is_cloned_played_and_deleted(start_gateway, open_console):
    page = await open_console(await start_gateway(model=BASE_MODEL))
    name = "<i>Zoë #1?"
    await open_view(page, "Voices")

    async def add_voice(audio):
        await locate_field(page, "Name").fill(name)
        await page.get_by_role("checkbox", name="agreed").check()
        await page.get_by_label("Recording, of").set_input_files(
            {"name": "a.wav", "mimeType": "audio/wav", "buffer": audio}
        )
        await locate_button(page, "Add voice").click()

    async def cancel_in_flight(route):
        await locate_button(page, "Cancel").click()
        await route.continue_()

    await locate_button(page, "Add").click()
    await add_voice(create_recording(seconds=1))
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("recording")
    await page.route("**/v1/voices", cancel_in_flight, times=1)
    async with page.expect_response(lambda response: response.request.method == "DELETE" and response.ok):
        await add_voice(create_recording())

    await locate_button(page, "Add").click()
    await expect(locate_field(page, "Name")).to_be_empty()
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_have_count(0)
    await add_voice(create_recording())
    await expect(page.get_by_role("list", name="Voices")).to_contain_text(name)
    await expect(page.get_by_role("combobox", name="Voice")).to_have_value(name)
    await page.get_by_role("textbox", name="Text").fill("Hi.")
    await locate_button(page, "Listen").click()
    await expect(locate_figure(page, "First audio")).to_have_text(re.compile(r"\d m?s"))
    await locate_button(page, f"Delete {name}").click()
    await expect(page.get_by_text("It has no voices yet.")).to_be_visible()
