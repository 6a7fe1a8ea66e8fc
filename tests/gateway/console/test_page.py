from playwright.async_api import expect

from offhook.gateway.api.reading import MAX_CHARS
from tests.support.gateway import API_KEY, BEARER
from tests.support.locators import locate_alert, locate_button, locate_field, open_view


async def test_sign_in_offline_alert_and_sign_out(gateway, open_console):
    page = await open_console(gateway, key="wrong-%E2%9C%97")
    await expect(locate_alert(page, "does not accept this key")).to_be_visible()
    assert "key=" not in page.url
    await expect(locate_field(page, "API key")).to_be_focused()
    await page.keyboard.type(f"{API_KEY}\n")
    await expect(locate_button(page, "Call")).to_be_visible()
    await page.reload()

    await page.set_viewport_size({"width": 320, "height": 640})
    for view in ("Voices", "Health", "Overview", "Phone", "Calls"):
        await open_view(page, view)
        await expect(page.get_by_role("heading", level=1)).to_have_text(view)
        assert await page.evaluate("document.documentElement.scrollWidth") == 320

    await page.context.set_offline(True)
    await expect(locate_alert(page, "not answering")).to_be_visible()
    await page.context.set_offline(False)
    await expect(locate_alert(page, "not answering")).to_be_hidden()

    await locate_button(page, "Sign out").click()
    await expect(locate_field(page, "API key")).to_be_visible()
    assert await page.evaluate("sessionStorage.length + localStorage.length") == 0


async def test_page_needs_no_key_and_restricts_origins(gateway):
    async with gateway.http.get(gateway.url) as response:
        policy = dict(rule.split(" ", 1) for rule in response.headers["Content-Security-Policy"].split("; "))
        assert (response.status, response.content_type) == (200, "text/html")
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert policy.pop("media-src") == "blob:"
    assert (policy["default-src"], set(policy.values())) == ("'none'", {"'none'", "'self'"})
    async with gateway.http.get(f"{gateway.url}/console/__init__.py") as response:
        assert response.status == 404


async def test_reading_returns_normalized_text(start_gateway, tmp_path):
    (lexicon := tmp_path / "lexicon.csv").write_text("text,say\nSQL,sequel\n")
    gateway = await start_gateway(lexicon=lexicon)

    async def post_reading(headers=BEARER, **fields):
        async with gateway.http.post(f"{gateway.url}/v1/reading", json=fields, headers=headers) as response:
            body = await response.json()
            return body if response.ok else (response.status, body["error"]["param"])

    assert await post_reading(input="**SQL** is $5.") == {"language": "English", "text": "sequel is five dollars."}
    assert await post_reading(input="21", language="German") == {"language": "German", "text": "einundzwanzig"}
    assert (await post_reading(input="It is 5. " * 500))["text"] == ("It is five. " * 500).strip()
    assert (await post_reading(input=""))["text"] == ""
    assert await post_reading(input="1", language=7) == (400, "language")
    assert await post_reading(input="1" * (MAX_CHARS + 1)) == (400, "input")
    assert await post_reading(input="1", headers={}) == (401, None)
