"""Times the import and export of a large campaign, with their memory and the longest stall of the node's event loop.

python -m benchmarks.campaigns --rows 100000
"""

import argparse
import asyncio
import csv
import os
import random
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import psutil
from phonenumbers import is_valid_number_for_region, parse
from xlsxwriter import Workbook

from offhook.cli.loop import run_event_loop
from offhook.credentials import Secrets
from offhook.node import run_node
from offhook.settings import Settings

SAMPLE_INTERVAL_S = 0.01


def write_files(directory, row_count):
    rng = random.Random(0)
    area_codes = [code for code in range(200, 1000) if is_valid_number_for_region(parse(f"+1{code}2345678"), "US")]
    rows = [["Phone", "First name", "Last name", "Appointment", "Reference"]]
    for index in range(row_count):
        phone = f"({rng.choice(area_codes)}) {rng.randrange(200, 1000)}-{rng.randrange(10_000):04}"
        rows.append([phone, f"Zoë{index}", f"Okafor{index}", f"March {index % 28 + 1} at 10:30", f"R-{index:08}"])
    with (directory / "contacts.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    with Workbook(directory / "contacts.xlsx") as workbook:
        worksheet = workbook.add_worksheet()
        for index, row in enumerate(rows):
            worksheet.write_row(index, 0, row)


def get_memory_mib():
    """Return the resident memory of the node and its children, which include Redis."""
    total_bytes = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.Error):
            total_bytes += process.memory_info().rss
    return total_bytes / 2**20


@asynccontextmanager
async def measure_step(name):
    stalls_s = []
    memory_mib = [get_memory_mib()]

    async def sample_stalls():
        while True:
            due_at = time.perf_counter() + SAMPLE_INTERVAL_S
            await asyncio.sleep(SAMPLE_INTERVAL_S)
            stalls_s.append(time.perf_counter() - due_at)

    async def sample_memory():
        while True:
            memory_mib.append(await asyncio.to_thread(get_memory_mib))
            await asyncio.sleep(0.5)

    samplers = [asyncio.create_task(sample_stalls()), asyncio.create_task(sample_memory())]
    started_at = time.perf_counter()
    start_cpu_s = sum(os.times()[:4])
    yield
    elapsed_s = time.perf_counter() - started_at
    for sampler in samplers:
        sampler.cancel()
    growth_mib = max(memory_mib) - memory_mib[0]
    times = f"{elapsed_s:5.1f} s ({sum(os.times()[:4]) - start_cpu_s:4.1f} s of CPU without Redis)"
    print(f"{name:12} {times}, +{growth_mib:3.0f} MiB, longest stall {1000 * max(stalls_s):3.0f} ms")


async def main(directory):
    # With a dial rate of 0, nothing is sent to the carrier.
    settings = Settings(model="tone", stt="off", port=0, data_dir=directory, dial_rate=0, twilio_api_url="http://[::1]")
    secrets = Secrets("k", ("token",), account_sid="AC" + "1" * 32, auth_token="token")
    async with (
        run_node(settings, secrets) as node,
        aiohttp.ClientSession(node.url, headers={"Authorization": "Bearer k"}, raise_for_status=True) as http,
    ):
        for extension in ("csv", "xlsx"):
            form = aiohttp.FormData({"from": "+12025550100"})
            form.add_field("contacts", (directory / f"contacts.{extension}").open("rb"))
            async with measure_step(f"Import {extension}"), http.post("/v1/campaigns", data=form) as response:
                path = f"/v1/campaigns/{(await response.json())['id']}"
            url = f"{path}/results?format={extension}"
            async with measure_step(f"Export {extension}"), http.get(url) as response:
                async for _ in response.content.iter_any():
                    pass
            async with http.get(path) as response:
                print({status: count for status, count in (await response.json())["counts"].items() if count})
            await http.delete(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        write_files(Path(temporary_directory), parser.parse_args().rows)
        run_event_loop(main(Path(temporary_directory)), log_level="WARNING")
