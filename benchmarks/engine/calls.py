"""Simulated calls with barge-in and recognition, measured as `offhook loadtest calls` does."""

from datetime import UTC, datetime
from threading import Event

from msgspec import structs

from benchmarks.engine.processes import generate_load
from benchmarks.engine.results import print_header, print_row
from benchmarks.engine.target import wait_until_idle
from offhook.errors import OffhookError
from offhook.loadtest.calls.caller import RandomCallerFactory
from offhook.loadtest.calls.results import compute_results
from offhook.loadtest.calls.run import CallLoadRun
from offhook.loadtest.calls.utterances import CallerUtterance, read_recordings
from offhook.loadtest.intelligibility import IntelligibilityChecker
from offhook.loadtest.options import CallOptions
from offhook.loadtest.report import Percentiles

RAMP_SHARE = 0.25
ROW_MARGIN_S = 30
COLUMNS = (
    *("calls", " live", "failed", "with gaps", "barge-in p50", "  p95", "missed", "reply p50", "    p95"),
    *("synthesis p95", "STT p95", "lag p99", "CPU %", "loop %"),
)


async def measure_calls(target, options, results):
    lines = [CallerUtterance.from_pcm(pcm, seed) for seed, pcm in enumerate(read_recordings(options.caller_audio))]
    print_header(COLUMNS)
    for call_count in options.calls:
        seconds = options.calls_seconds
        call_options = CallOptions(calls=call_count, seconds=seconds, ramp=RAMP_SHARE * seconds, transcribe=0)
        async with results.record_failure(f"{call_count} calls", seconds + ROW_MARGIN_S):
            await _measure_row(target, lines, call_options, results)


async def _measure_row(target, lines, options, results):
    await wait_until_idle(target)
    started_at = datetime.now(UTC)
    async with target.connect() as server:
        run = CallLoadRun(server, RandomCallerFactory(lines, options), options)
        cpu = await generate_load(target, run, measured_from_s=options.ramp_s)
        figures = compute_results(
            run, IntelligibilityChecker(options, Event(), speaks_words=server.speaks_words).check_samples([])
        )
        row = {"target_calls": options.calls, "generators": run.monitor.process_count, "cpu_percent": cpu}
        results.add_row(row := row | structs.asdict(figures))  # Saved first, in case the records cannot be read.
        row |= _summarize_delays(await _fetch_turns(server, started_at))
        results.update()
    values = [options.calls, figures.mean_live_calls, figures.failures, figures.underruns]
    values += [figures.barge_in_ms.p50, figures.barge_in_ms.p95, figures.missed_barge_ins]
    values += [figures.reply_ms.p50, figures.reply_ms.p95, row["synthesis_ms"].p95, row["transcription_ms"].p95]
    print_row(COLUMNS, [*values, figures.lag_ms.p99, *cpu.values()])
    if not row["transcription_ms"].count:
        raise OffhookError(f"No caller's turn was answered. Call failures: {figures.failure_causes}")


async def _fetch_turns(server, since):
    turns = []
    parameters = {"since": since.isoformat(), "limit": 1000}
    while True:
        page = await server.send_request("GET", "/v1/calls", params=parameters)
        turns += [turn for record in page["data"] for turn in record["turns"]]
        if not page["has_more"]:
            return turns
        parameters["after"] = page["next"]


def _summarize_delays(turns):
    """Return the gateway's own timings of each reply to a caller's turn."""
    delays = [turn["delay_ms"] for turn in turns if turn.get("delay_ms")]
    stages = ("end_of_speech", "transcription", "agent", "synthesis")
    return {f"{stage}_ms": Percentiles.from_values((delay[stage] for delay in delays), scale=1) for stage in stages}
