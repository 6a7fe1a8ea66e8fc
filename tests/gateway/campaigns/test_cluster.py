"""A campaign on two nodes, one of which is a separate process that is killed."""

import sys

from benchmarks.servers import run_server
from offhook.gateway.campaigns import tracker
from tests.gateway.campaigns.harness import (
    count_dials,
    create_file,
    format_number,
    get_results,
    start_campaign,
    wait_for_campaign,
)
from tests.gateway.test_cluster import find_free_ports
from tests.support.gateway import ACCOUNT_SID, AUTH_TOKEN, wait_until

ROW_COUNT = 500
STATUS_SEQUENCES = [["completed"]] * 7 + [["failed"], ["busy", "completed"], ["no-answer"] * 3]


async def test_killed_node_neither_repeats_nor_skips_a_dial(
    start_gateway, twilio, redis_url, start_reporting, monkeypatch, tmp_path
):
    monkeypatch.setattr(tracker, "CLAIM_TIMEOUT_S", 2)
    monkeypatch.setattr(tracker, "UNCONFIRMED_TIMEOUT_S", 5)
    monkeypatch.setenv("TWILIO_ACCOUNT_SID", ACCOUNT_SID)
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", AUTH_TOKEN)
    settings = {"twilio_api_url": twilio.url, "redis_url": redis_url, "dial_rate": 100_000, "max_calls": 20}
    survivor = await start_gateway(**settings)
    [port] = find_free_ports(1)
    settings |= {"public_url": survivor.url, "port": port, "data_dir": tmp_path / "victim", "workers": 1}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    command = [sys.executable, "-m", "offhook", "serve", "--model=tone", "--stt=off", *flags]
    statuses = {format_number(index): STATUS_SEQUENCES[index % 10] for index in range(ROW_COUNT)}
    start_reporting(survivor, lambda to, attempt: statuses[to][:attempt][-1])

    async with run_server(command, f"http://127.0.0.1:{port}/ready"):  # Leaving the block sends SIGKILL.
        path = await start_campaign(survivor, create_file(ROW_COUNT), retry_minutes=0)
        await wait_for_campaign(survivor, path, lambda campaign: campaign["counts"]["completed"] > 150)
        dial_count = len(twilio.created)
        await wait_until(lambda: len(twilio.created) > dial_count)  # Dials come in bursts, and this is within one.
    await wait_for_campaign(survivor, path)

    assert count_dials(twilio) == {to: len(sequence) for to, sequence in statuses.items()}
    assert [(row["phone"], row["status"], int(row["attempts"])) for row in await get_results(survivor, path)] == [
        (to, sequence[-1], len(sequence)) for to, sequence in statuses.items()
    ]
