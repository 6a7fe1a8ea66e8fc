"""`offhook test`: runs scenarios and prints their results, or exports a call as a scenario."""

import asyncio
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

from rich.console import Console
from rich.text import Text

from offhook.cli.address import Address
from offhook.cli.client_key import load_client_key
from offhook.cli.scenario_speech import add_speech
from offhook.client import GatewayClient
from offhook.errors import OffhookError
from offhook.loadtest.options import CarrierName
from offhook.loadtest.scenarios.from_call import convert_call
from offhook.loadtest.scenarios.junit import encode_junit
from offhook.loadtest.scenarios.loader import find_scenario_files, load_scenario
from offhook.loadtest.scenarios.record import fetch_record
from offhook.loadtest.scenarios.runner import ScenarioResult, run_scenario
from offhook.loadtest.scenarios.scenario import PLACEHOLDER, Scenario

LABELS = {"passed": Text("pass ", "green"), "failed": Text("FAIL ", "bold red"), "error": Text("ERROR", "bold red")}


async def run_scenario_tests(
    address: Address,
    paths: Sequence[Path],
    carrier: CarrierName,
    concurrency: int,
    audio_directory: Path,
    junit_path: Path | None,
) -> bool:
    """Return whether every scenario passed. An invalid file is an error result, and the other files still run."""
    started_at = monotonic()
    scenarios: list[Scenario] = []
    results: list[ScenarioResult] = []
    semaphore = asyncio.Semaphore(concurrency)

    async def run_and_print(scenario: Scenario, server: GatewayClient) -> ScenarioResult:
        async with semaphore:
            _print_result(result := await run_scenario(scenario, server, carrier, audio_directory))
        return result

    def report_error(path: Path, name: str, error: OffhookError) -> None:
        results.append(ScenarioResult(path=path, name=name, status="error", message=str(error)))
        _print_result(results[-1])

    if junit_path:  # An aborted run must not leave an earlier run's results.
        junit_path.write_bytes(b"")
    for path in find_scenario_files(paths):
        try:
            scenarios.append(load_scenario(path))
        except OffhookError as error:
            report_error(path, path.stem, error)
    if scenarios:
        async with GatewayClient(address.base_url, load_client_key(address.data_dir)) as server:
            await server.send_request("GET", "/v1/calls?limit=1&turns=false")  # Validates the URL and the key.
            runs = []
            for scenario, completed in zip(scenarios, await add_speech(scenarios), strict=True):
                if isinstance(completed, OffhookError):
                    report_error(scenario.path, scenario.name, completed)
                else:
                    runs.append(run_and_print(completed, server))
            results += await asyncio.gather(*runs)
    duration_s = monotonic() - started_at
    if junit_path:
        junit_path.write_bytes(encode_junit(results, duration_s))
    counts = Counter(result.status for result in results)
    print(
        f"\n{counts['passed']} passed, {counts['failed']} failed, {counts['error']} with errors, in {duration_s:.1f} s"
    )
    return counts["passed"] == len(results)


async def export_call(address: Address, call_id: str, output: Path | None) -> None:
    async with GatewayClient(address.base_url, load_client_key(address.data_dir)) as server:
        record = await fetch_record(server, call_id)
    source = convert_call(record)
    if output:
        output.write_text(source, "utf-8")
    else:
        sys.stdout.buffer.write(source.encode())
    if PLACEHOLDER in source:
        print(f"Records omit keys and card numbers. Replace each {PLACEHOLDER} in the scenario.", file=sys.stderr)
    if record.direction != "inbound":
        print("If the dial request had a greeting, which records omit, add it under `outbound`.", file=sys.stderr)


def _print_result(result: ScenarioResult) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(LABELS[result.status], _escape_text(result.name), f"({result.duration_s:.1f} s)")
    audio_lines = [f"Audio: {result.audio_path}"] if result.audio_path else []
    for line in filter(None, [result.message, *result.details, *audio_lines]):
        console.print(f"      {_escape_text(line)}")


def _escape_text(text: str) -> str:
    """Escape each character that is not printable, or that standard output cannot encode."""
    printable = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    return printable.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)
