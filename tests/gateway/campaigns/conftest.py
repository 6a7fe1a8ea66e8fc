import asyncio

import pytest

from tests.gateway.campaigns.harness import report_calls


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    names = ["dispatcher.POLL_INTERVAL_S", "dispatcher.IDLE_POLL_INTERVAL_S"]
    for name in (*names, "tracker.POLL_INTERVAL_S", "tracker.IDLE_POLL_INTERVAL_S", "tracker.CHECK_INTERVAL_S"):
        monkeypatch.setattr(f"offhook.gateway.campaigns.{name}", 0.05)


@pytest.fixture
async def gateway(start_gateway, twilio):
    return await start_gateway(twilio_api_url=twilio.url, dial_rate=10_000, max_calls=5)


@pytest.fixture
def start_reporting(twilio, stack):
    def start_reporting(gateway, get_status=lambda to, attempt: "completed"):
        stack.callback(asyncio.create_task(report_calls(twilio, gateway, get_status)).cancel)

    return start_reporting
