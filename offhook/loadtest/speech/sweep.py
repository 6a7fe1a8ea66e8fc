"""Runs the speech load test at each rate, for each combination of scheduler parameters."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import fields
from datetime import UTC, datetime
from itertools import product
from threading import Event

import msgspec

from offhook.client import ApiKey, GatewayClient
from offhook.errors import OffhookError
from offhook.loadtest.checks import NO_RESULTS_MESSAGE, STOPPED_CHECK
from offhook.loadtest.intelligibility import IntelligibilityChecker
from offhook.loadtest.monitor import ProgressCallback
from offhook.loadtest.options import SpeechOptions
from offhook.loadtest.report import Check, Report, have_all_passed
from offhook.loadtest.speech.client import SpeechClient
from offhook.loadtest.speech.mix import CALL_CENTRE
from offhook.loadtest.speech.prompts import read_prompts
from offhook.loadtest.speech.report import create_report
from offhook.loadtest.speech.results import compute_results
from offhook.loadtest.speech.run import SchedulerParameters, SpeechLoadRun
from offhook.synthesis import SchedulerConfig


async def run_speech_test(
    url: str, api_key: ApiKey, options: SpeechOptions, on_progress: ProgressCallback, stop: Event | None = None
) -> Report:
    """Setting `stop` ends the test early, with a report of the completed part."""
    stop = stop or Event()
    started_at = datetime.now(UTC)
    prompts = read_prompts(options.prompts) if options.prompts else CALL_CENTRE
    combinations = parse_sweeps(options.sweep)
    runs = []
    sweep_error = ""
    was_stopped = False
    async with GatewayClient(url, api_key) as server:
        client = SpeechClient(server, options)
        if options.sweep and (call_count := (await server.fetch_metrics()).get("offhook_calls")):
            raise OffhookError(f"--sweep would retune the engine under {call_count:g} live calls. Use an idle node.")
        await client.probe_server(prompts[0])
        try:
            for parameters in combinations:
                async with _override_parameters(server, parameters):
                    for rps in sorted(set(options.rps)):
                        run = SpeechLoadRun(rps, parameters, options)
                        await run.generate_load(server, client, prompts, on_progress, stop)
                        if run.requests:
                            runs.append((run, compute_results(run)))
                        if (was_stopped := bool(run.monitor.stopped_s)) or not have_all_passed(runs[-1][1].checks):
                            break
                if was_stopped:
                    break
        except OffhookError as error:  # A sweep can crash the server, and the earlier runs are still valid.
            if not runs:
                raise
            sweep_error = f"{error}. The scheduler's parameters may not have been restored."
    if not runs:
        raise OffhookError(NO_RESULTS_MESSAGE)
    on_progress(1, "Writing the report")
    checker = IntelligibilityChecker(options, stop, speaks_words=server.speaks_words)
    report = create_report(runs, server, prompts, checker, started_at)
    if was_stopped:
        report.checks.append(STOPPED_CHECK)
    if sweep_error:
        report.checks.append(Check("The sweep finished", False, sweep_error))
    return report


def parse_sweeps(sweeps: Sequence[str]) -> list[SchedulerParameters]:
    """Validate each "name=value,value" in `sweeps`, and return every combination of their values."""
    valid_names = [field.name for field in fields(SchedulerConfig)]
    choices: dict[str, list[int | str]] = {}
    for sweep in sweeps:
        flag, _, values = sweep.lower().partition("=")
        if (name := flag.strip().replace("-", "_")) not in valid_names:
            flags = ", ".join(valid_names).replace("_", "-")
            raise OffhookError(f"--sweep takes NAME=VALUE,VALUE, and has no parameter {flag!r}. There are: {flags}.")
        try:
            configs = [
                msgspec.convert({name: value.strip()}, SchedulerConfig, strict=False) for value in values.split(",")
            ]
        except (msgspec.ValidationError, OffhookError) as error:
            raise OffhookError(f"--sweep {sweep}: {error}") from error
        choices.setdefault(name, []).extend(getattr(config, name) for config in configs)
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


@asynccontextmanager
async def _override_parameters(server: GatewayClient, parameters: SchedulerParameters) -> AsyncIterator[None]:
    if not parameters:
        yield
        return
    if not server.is_offhook:
        raise OffhookError(f"--sweep sets Offhook's scheduler parameters, and {server.url} is not an Offhook gateway.")
    original = await server.send_request("GET", "/v1/tuning")
    try:
        await server.send_request("PATCH", "/v1/tuning", parameters)
        yield
    finally:
        await server.send_request("PATCH", "/v1/tuning", original)
