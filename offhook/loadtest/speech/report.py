"""Builds the report of one run, or of a sweep and its best run."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from msgspec import structs

from offhook.client import GatewayClient
from offhook.loadtest.checks import LAG_CHECK_NAME, check_budget
from offhook.loadtest.intelligibility import IntelligibilityChecker
from offhook.loadtest.options import SpeechOptions
from offhook.loadtest.report import (
    Chart,
    Percentiles,
    Report,
    Table,
    compute_distribution,
    create_cost_table,
    create_timing_table,
    format_number,
    have_all_passed,
)
from offhook.loadtest.speech.results import Results
from offhook.loadtest.speech.run import SpeechLoadRun

MAX_INTERVALS = 60
REQUESTS_PER_INTERVAL = 10


def create_report(
    runs: Sequence[tuple[SpeechLoadRun, Results]],
    server: GatewayClient,
    prompts: Sequence[str],
    checker: IntelligibilityChecker,
    started_at: datetime,
) -> Report:
    for run, results in runs:
        check, results.word_error_rate, results.transcripts = checker.check_samples(run.collect_samples())
        results.holds = have_all_passed([*results.checks, check]) and not run.monitor.stopped_s
        results.checks += [check, check_budget(results.cost, run.options)]
    sweep = [results for _, results in runs]
    passing_runs = [(run, results) for run, results in runs if results.holds]
    run, best = max(passing_runs, key=lambda pair: (pair[1].rps, -(pair[1].audible_ttfa_ms.p95 or 0)), default=runs[0])
    is_sweep = len(run.options.rps) > 1 or bool(run.options.sweep)

    conclusion = _describe_outcome(best, is_sweep=is_sweep, was_stopped=bool(run.monitor.stopped_s))
    if any(check.name == LAG_CHECK_NAME and not check.passed for results in sweep for check in results.checks):
        conclusion += " The test itself fell behind, so the server may do better."
    tables = _create_tables(best)
    charts = _create_charts(run)
    fields = {"url": server.url, "model": server.model, "options": run.options, **structs.asdict(best)}
    fields["highest_rps_that_holds"] = best.rps if best.holds else None
    if is_sweep:
        tables.insert(0, _create_sweep_table(sweep))
        charts.insert(0, _create_sweep_chart(sweep, run.options.first_audio_ms[0]))
        fields["runs"] = sweep
    return Report(
        title="Speech load test",
        started_at=started_at,
        setup=_describe_setup(server, run.options, prompts),
        conclusion=conclusion,
        failure_causes=best.error_causes,
        checks=best.checks,
        tables=tables,
        charts=charts,
        results=fields,
    )


def _describe_outcome(best: Results, *, is_sweep: bool, was_stopped: bool) -> str:
    rate = f"{best.rps:g} request{'s' * (best.rps != 1)} a second"
    if best.knobs:
        rate += f", with {_format_parameters(best)}"
    if was_stopped:
        return f"It was stopped at {rate}, and requests in flight are left out."
    if not is_sweep:
        return f"It {'holds' if best.holds else 'does not hold'} at {rate}."
    if best.holds:
        return f"The highest rate that holds is {rate}. The details are of that run."
    return f"No rate holds. The details are of {rate}."


def _describe_setup(server: GatewayClient, options: SpeechOptions, prompts: Sequence[str]) -> str:
    bursts = f", and a burst of {options.burst} every {options.burst_every:g} s" if options.burst else ""
    return (
        f"{server.url}{f' ({server.model})' if server.model else ''}. Poisson arrivals{bursts}, for "
        f"{options.seconds:g} s after {options.warmup_s:g} s of warm-up. Seed {options.seed}. "
        f"{len(prompts):,} prompt{'s' * (len(prompts) != 1)} "
        f"of {sum(map(len, prompts)) / len(prompts):.0f} characters on average, from "
        f"{options.prompts.name if options.prompts else 'the call-centre mix'}, ${options.gpu_price:g} an hour."
    )


def _format_parameters(results: Results) -> str:
    return " ".join(f"{name.replace('_', '-')}={value}" for name, value in results.knobs.items()) or "as set"


def _create_tables(results: Results) -> list[Table]:
    timings = {
        "First byte": results.first_byte_ms,
        "First playable": results.first_playable_ms,
        "Audible first audio": results.audible_ttfa_ms,
        "Leading silence": results.leading_silence_ms,
        "Gaps in playback": results.gap_ms,
        "The test's own lag": results.lag_ms,
    }
    factor = results.real_time_factor
    totals = [
        ["Requests", f"{results.requests:,}"],
        ["Characters a second", format_number(results.characters_per_second, 0)],
        ["Seconds of audio a second", format_number(results.audio_seconds_per_second)],
        ["Real-time factor, p50 and p95", f"{format_number(factor.p50, 4)} and {format_number(factor.p95, 4)}"],
    ]
    if results.queue_depth:
        totals.append(["Peak queue depth", format_number(max(depth for _, depth in results.queue_depth), 0)])
    if gpu_bytes := max((size for _, size in results.gpu_memory_bytes), default=0):
        totals.append(["Peak GPU memory, GiB", format_number(gpu_bytes / 2**30)])
    return [create_timing_table(timings), Table(["Load", ""], totals), create_cost_table(results.cost)]


def _create_charts(run: SpeechLoadRun) -> list[Chart]:
    get_series = run.monitor.get_series
    playbacks = [(at_s, outcome.playback) for at_s, _, outcome in run.requests if not outcome.error]
    interval_s = run.options.seconds / max(1, min(MAX_INTERVALS, len(playbacks) // REQUESTS_PER_INTERVAL))
    by_interval = defaultdict(list)
    for at_s, playback in playbacks:
        by_interval[(at_s // interval_s + 0.5) * interval_s].append(playback.audible_s)
    intervals = [(at_s, Percentiles.from_values(values)) for at_s, values in sorted(by_interval.items())]
    over_time = {
        rank: [(at_s, getattr(percentiles, rank)) for at_s, percentiles in intervals] for rank in ("p50", "p95", "max")
    }
    distributions = {
        "Audible": compute_distribution(playback.audible_s for _, playback in playbacks),
        "First byte": compute_distribution(playback.first_byte_s for _, playback in playbacks),
    }
    engine = {"Queue depth": get_series("offhook_queue_depth"), "Batch size": get_series("offhook_batch_size")}
    memory = {
        "GPU": [point for point in get_series("offhook_gpu_memory_bytes", 2**-20) if point[1]],
        "Process": get_series("process_resident_memory_bytes", 2**-20),
    }
    return [
        Chart("Audible first audio over time, ms", "Seconds", over_time, run.options.first_audio_ms),
        Chart("First audio by percentile, ms", "Percentile", distributions, run.options.first_audio_ms),
        Chart("The engine, in streams", "Seconds", engine),
        Chart("The server's memory, MiB", "Seconds", memory),
    ]


def _create_sweep_table(sweep: Sequence[Results]) -> Table:
    rows = [
        [
            _format_parameters(results),
            f"{results.rps:g}",
            *map(format_number, (results.audible_ttfa_ms.p95, results.audible_ttfa_ms.p99)),
            *(f"{count:,}" for count in (results.underruns, results.errors)),
            format_number(results.lag_ms.p99),
            "yes" if results.holds else "no",
        ]
        for results in sweep
    ]
    return Table(["Parameters", "rate", "p95 ms", "p99 ms", "underruns", "errors", "lag ms", "holds"], rows)


def _create_sweep_chart(sweep: Sequence[Results], p95_target_ms: float) -> Chart:
    lines = defaultdict(list)
    for results in sweep:
        if results.audible_ttfa_ms.p95 is not None:
            lines[_format_parameters(results)].append((results.rps, results.audible_ttfa_ms.p95))
    return Chart("p95 audible first audio by rate, ms", "Requests a second", lines, [p95_target_ms])
