"""A stand-in for Twilio that plays each call to its end, and a client for the campaign routes."""

import asyncio
import csv
import io
from collections import Counter
from contextlib import suppress

import aiohttp

from tests.support.fake_twilio import FakeTwilio
from tests.support.gateway import BEARER, sign_request

FROM = "+12025550100"


def format_number(index):
    return f"+1202555{1000 + index}"


def create_file(row_count):
    return "phone,First Name\n" + "".join(f"{format_number(index)},Name {index}\n" for index in range(row_count))


def count_dials(twilio: FakeTwilio):
    return Counter(call["To"] for call in twilio.created)


async def report_calls(twilio: FakeTwilio, gateway, get_status):
    """Report each call to `gateway`, as a proxy would, with `get_status(to, attempt)`. It runs until canceled."""
    reported_count = 0
    dial_counts = Counter()
    while True:
        await asyncio.sleep(0.01)
        for call in twilio.created[reported_count:]:
            reported_count += 1
            dial_counts[call["To"]] += 1
            with suppress(aiohttp.ClientError):
                url = call["StatusCallback"].partition("#")[0]
                form = {"CallSid": call["Sid"], "CallStatus": get_status(call["To"], dial_counts[call["To"]])}
                (await gateway.http.post(url, data=form, headers=sign_request(url, form))).close()


async def post_campaign(gateway, content, headers=(), **fields):
    form = aiohttp.FormData({"from": FROM, "hours": "any"} | {name: str(value) for name, value in fields.items()})
    form.add_field("contacts", content.encode(), filename="contacts.csv")
    async with gateway.http.post(f"{gateway.url}/v1/campaigns", data=form, headers=BEARER | dict(headers)) as response:
        return response.status, await response.json()


async def start_campaign(gateway, content, **fields):
    """Return the campaign's path under /v1."""
    status, report = await post_campaign(gateway, content, **fields)
    assert status == 201, report
    return f"/campaigns/{report['id']}"


async def wait_for_campaign(gateway, path, condition=lambda campaign: campaign["status"] == "completed"):
    async with asyncio.timeout(120):
        while not condition(campaign := (await gateway.request_api("GET", path))[1]):
            await asyncio.sleep(0.05)
    return campaign


async def get_results(gateway, path):
    async with gateway.http.get(f"{gateway.url}/v1{path}/results", headers=BEARER) as response:
        return list(csv.DictReader(io.StringIO((await response.read()).decode("utf-8-sig"))))
