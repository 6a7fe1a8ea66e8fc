"""Checks in a browser that the console's Health view names the cause of a fault."""

import shutil

from playwright.async_api import async_playwright, expect

from benchmarks.faults.harness import API_KEY, FaultHarness, NodeClient, assert_true

TIMEOUT_MS = 20_000
EXPECTED_TEXTS = {
    "agent": ("Agent failed", "socket closed"),
    "transcriber": ("Hearing failed", "transcri"),
    "redis-restart": ("Redis was unavailable",),
    "redis-outage": ("Redis was unavailable",),
    "bad-text": ("A reply could not be synthesized", "The model cannot synthesize this text"),
    "engine-step": ("The engine failed", "The device failed"),
    "deaf-socket": ("Connections were lost",),
    "dropped": ("Connections were lost",),
    "node-killed": ("A node was lost", "Calls were resumed"),
    "node-frozen": ("A node was lost", "Calls were resumed"),
    "redis-partition": ("Redis was unavailable", "Calls were resumed"),
    "engine-broken": ("The engine failed", "The engine has stopped"),
    "lone-killed": ("A node was lost",),
}
"""By scenario. `disk-full` has its own check, because its node stops before it can report anything to Redis."""


async def assert_health_names_cause(harness: FaultHarness, scenario_name: str) -> None:
    """Check each ready node after the scenario, since a load balancer would send the console to any of them."""
    if texts := EXPECTED_TEXTS.get(scenario_name):
        nodes = [node for node in harness.nodes if await node.get_status("/ready") == 200]
        assert_true(nodes, "no node is ready")
        for node in nodes:
            await assert_health_shows(node, *texts)


async def assert_health_shows(node: NodeClient, *texts: str) -> None:
    async with async_playwright() as playwright:
        executable_path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
        page = await (await playwright.chromium.launch(executable_path=executable_path)).new_page()
        await page.goto(f"{node.url}/#key={API_KEY}")
        await page.get_by_role("navigation").get_by_role("link", name="Health").click()
        for text in texts:
            await expect(page.locator("#health-status")).to_contain_text(text, timeout=TIMEOUT_MS)
