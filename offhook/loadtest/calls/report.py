"""Runs the call load test, and builds its report."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from threading import Event

from msgspec import structs

from offhook.client import ApiKey, GatewayClient
from offhook.errors import OffhookError
from offhook.loadtest.calls.caller import RandomCallerFactory
from offhook.loadtest.calls.results import (
    Results,
    compute_results,
    get_answer_times,
    get_barge_in_times,
    get_reply_times,
)
from offhook.loadtest.calls.run import CallLoadRun
from offhook.loadtest.calls.utterances import CallerUtterance
from offhook.loadtest.checks import NO_RESULTS_MESSAGE, STOPPED_CHECK
from offhook.loadtest.intelligibility import IntelligibilityChecker
from offhook.loadtest.monitor import ProgressCallback
from offhook.loadtest.options import CallOptions
from offhook.loadtest.report import (
    Chart,
    Report,
    Table,
    compute_distribution,
    create_cost_table,
    create_timing_table,
    format_dollars,
    format_number,
)
from offhook.loadtest.scenarios.caller import ScriptedCallerFactory
from offhook.loadtest.scenarios.scenario import Scenario
from offhook.synthesis import Pcm

CPU_SAMPLE_STRIDE = 4  # The kernel's CPU time is too coarse to differentiate between consecutive samples.


async def run_call_test(
    url: str,
    api_key: ApiKey,
    recordings: Sequence[Pcm],
    options: CallOptions,
    on_progress: ProgressCallback,
    stop: Event | None = None,
    scenarios: Sequence[Scenario] = (),
) -> Report:
    """Setting `stop` ends the test early, with a report of the completed part. `scenarios` replace `recordings`."""
    utterances = [CallerUtterance.from_pcm(pcm, seed) for seed, pcm in enumerate(recordings)]
    callers = ScriptedCallerFactory(scenarios) if scenarios else RandomCallerFactory(utterances, options)
    stop = stop or Event()
    started_at = datetime.now(UTC)
    async with GatewayClient(url, api_key) as server:
        run = CallLoadRun(server, callers, options)
        await run.warm_up()
        await run.generate_load(on_progress, stop)
        if not run.attempts:
            raise OffhookError(NO_RESULTS_MESSAGE)
        samples = [] if stop.is_set() else await run.collect_samples()
    on_progress(1, "Writing the report")
    checker = IntelligibilityChecker(options, stop, speaks_words=server.speaks_words)
    results = compute_results(run, checker.check_samples(samples))
    if run.monitor.stopped_s:
        results.checks.append(STOPPED_CHECK)
    conclusion = (
        f"It carried {results.mean_live_calls:.1f} calls at once on average, and {results.calls:,} were placed."
    )
    if results.cost_per_scenario is not None:
        conclusion += f" A scenario's call costs {format_dollars(results.cost_per_scenario)}."
    return Report(
        title="Call load test",
        started_at=started_at,
        setup=_describe_setup(server, run.options),
        conclusion=conclusion,
        failure_causes=results.failure_causes,
        checks=results.checks,
        tables=_create_tables(results),
        charts=_create_charts(run),
        results={"url": server.url, "model": server.model, "options": run.options, **structs.asdict(results)},
    )


def _describe_setup(server: GatewayClient, options: CallOptions) -> str:
    callers = (
        f"Callers follow {', '.join(map(str, options.scenario))}"
        if options.scenario
        else f"Calls last about {options.call_seconds:g} s, and callers interrupt {options.interrupt:.0%} of replies"
    )
    return (
        f"{server.url} ({server.model}). {options.calls} calls at once for {options.seconds:g} s, of which "
        f"{options.ramp_s:g} s ramp up. {callers}. {options.delay_ms:g} ms of delay and {options.jitter_ms:g} ms of "
        f"jitter each way. Seed {options.seed}, ${options.gpu_price:g} an hour."
    )


def _create_tables(results: Results) -> list[Table]:
    timings = {
        "Answer time": results.answer_ms,
        "Reply time": results.reply_ms,
        "Barge-in delay": results.barge_in_ms,
        "Gaps in playback": results.gap_ms,
        "The test's own lag": results.lag_ms,
    }
    gateway_rows = [
        ["CPU per call-second, ms", format_number(results.cpu_ms_per_call_second)],
        ["Memory per call, MiB", format_number(results.memory_mib_per_call, 2)],
        ["Replies started in a caller's pause", f"{results.early_replies:,}"],
    ]
    return [create_timing_table(timings), Table(["The gateway", ""], gateway_rows), create_cost_table(results.cost)]


def _create_charts(run: CallLoadRun) -> list[Chart]:
    get_series = run.monitor.get_series
    latencies = [
        ("Answer time", get_answer_times(run), run.options.answer_ms),
        ("Reply time", get_reply_times(run), run.options.reply_ms),
        ("Barge-in delay", get_barge_in_times(run), run.options.barge_in_ms),
    ]
    intervals = pairwise(get_series("process_cpu_seconds_total")[::CPU_SAMPLE_STRIDE])
    cpu = [(end_s, 100 * (after - before) / (end_s - start_s)) for (start_s, before), (end_s, after) in intervals]
    calls = {"Live": get_series("offhook_calls"), "Queued to speak": get_series("offhook_queue_depth")}
    memory = {"Resident": get_series("process_resident_memory_bytes", 2**-20)}
    return [
        *(
            Chart(f"{name} by percentile, ms", "Percentile", {name: compute_distribution(times_s)}, targets_ms)
            for name, times_s, targets_ms in latencies
        ),
        Chart("Calls", "Seconds", calls),
        Chart("The gateway's CPU, % of a core", "Seconds", {"CPU": cpu}),
        Chart("The gateway's memory, MiB", "Seconds", memory),
    ]
