"""Playwright locators that select by role and accessible name."""


def locate_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def locate_field(page, label):
    return page.get_by_label(label, exact=True).filter(visible=True)


def locate_alert(page, text):
    return page.get_by_role("alert").filter(has_text=text)


def locate_turns(page, log="Turns"):
    return page.get_by_role("log", name=log).get_by_role("article")


def locate_rows(page, name):
    return page.get_by_role("list", name=name).get_by_role("link")


def locate_figures(page, panel):
    return page.get_by_role("region", name=panel).get_by_role("definition")


async def open_view(page, view):
    await page.get_by_role("navigation").get_by_role("link", name=view).click()


async def focus_with_tab(page, target):
    for _ in range(30):
        if await target.evaluate("element => element === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    raise AssertionError(f"The keyboard cannot reach {target}.")
