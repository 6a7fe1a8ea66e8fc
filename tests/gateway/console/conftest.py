import json
import os
import re
import shutil
import signal
import subprocess
import sys
import wave

import pytest
from playwright.async_api import async_playwright, expect

from offhook.codecs.mulaw import SAMPLE_RATE, SILENCE, decode, to_int16
from tests.support.gateway import API_KEY

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def microphone_file(tmp_path_factory, callers_line):
    """The browser plays it in a loop, so a call that connects late is still interrupted."""
    mulaw = SILENCE * SAMPLE_RATE + callers_line + SILENCE * (2 * SAMPLE_RATE)
    with wave.open(str(path := tmp_path_factory.mktemp("microphone") / "line.wav"), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(to_int16(decode(mulaw)).tobytes())
    return path


@pytest.fixture(scope="package")
def browser_url(tmp_path_factory, microphone_file):
    """One Chromium serves every test. It is behind a socket, because each test has its own event loop."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "The console's tests need Chromium on the PATH."
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={microphone_file}"]
    config = tmp_path_factory.mktemp("browser") / "config.json"
    config.write_text(json.dumps({"executablePath": chromium, "args": flags, "host": "127.0.0.1"}))
    command = [sys.executable, "-m", "playwright", "launch-server", "--browser", "chromium", "--config", config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as server:
        yield server.stdout.readline().strip()
        os.killpg(server.pid, signal.SIGTERM)


@pytest.fixture
async def open_console(start_gateway, browser_url):  # After `start`, so that the page closes before any gateway does.
    """Open a gateway's console. A script error, a CSP violation or a cross-origin request fails the test."""
    errors = []

    async def open_console(gateway, *, key=API_KEY, microphone=False):
        browser = await playwright.chromium.connect(browser_url)
        page = await browser.new_page(permissions=["microphone"] if microphone else [])
        origins = gateway.url, f"blob:{gateway.url}"
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: re.search("Security Policy|Trusted", line.text) and errors.append(line.text))
        page.on("request", lambda request: request.url.startswith(origins) or errors.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        await page.goto(f"{gateway.url}/#key={key}")
        return page

    async with async_playwright() as playwright:
        yield open_console
    assert not errors
