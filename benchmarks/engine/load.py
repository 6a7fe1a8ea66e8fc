"""The load table: Poisson arrivals of speech requests through HTTP, measured as `offhook loadtest speech` does."""

import json
import statistics

from msgspec import structs

from benchmarks.engine.processes import generate_load
from benchmarks.engine.results import print_header, print_row
from benchmarks.engine.target import wait_until_idle
from offhook.errors import OffhookError
from offhook.loadtest.options import SpeechOptions
from offhook.loadtest.speech.client import SpeechClient
from offhook.loadtest.speech.mix import CALL_CENTRE
from offhook.loadtest.speech.results import compute_results
from offhook.loadtest.speech.run import SpeechLoadRun

REQUEST_FIELDS = {"default": {}, "rival": {"voice": "Ryan", "language": "English", "non_streaming_mode": False}}
SENTENCE = "I can move your booking to the following week at no extra charge."
WARM_REQUEST_COUNT = 5
LOW_RPS = 20  # Below this, a row is twice as long, to have enough requests for a p95.
ROW_MARGIN_S = 20
COLUMNS = (
    *("request", "   rps", "audible p50", "   p95", "playable p95", "underruns", "errors", "requests", "audio s/s"),
    *("lag p99", "CPU %", "loop %"),
)


async def measure_load(target, options, results):
    async with results.record_failure("the first requests", 2 * options.request_timeout):
        results.update(**await _measure_first_requests(target, options.request_timeout))
    rows = [("default", rps) for rps in options.rps]
    rows += [("rival", rps) for rps in (*options.rival_rps, *options.peak_rps)]
    await measure_rows(target, rows, options, results)
    if results.rows:
        peak = max(row["audio_seconds_per_second"] for row in results.rows)
        results.update(peak_audio_seconds_per_second=peak)
        print(f"Peak: {peak:.0f} audio seconds a second", flush=True)


async def measure_rows(target, rows, options, results):
    """`rows` holds pairs of a key of REQUEST_FIELDS and a rate."""
    print_header(COLUMNS)
    for request, rps in rows:
        is_peak = rps in options.peak_rps  # It has no warm-up, whose backlog would take the engine's time uncounted.
        row_options = SpeechOptions(
            seconds=options.seconds * (2 if rps < LOW_RPS else 1),
            warmup=0 if is_peak else options.warmup_seconds,
            timeout=options.request_timeout,
            transcribe=0,
            extra=json.dumps(REQUEST_FIELDS[request]),
        )
        timeout_s = row_options.warmup_s + row_options.seconds + row_options.timeout + ROW_MARGIN_S
        async with results.record_failure(f"{request} requests at {rps:g} a second", timeout_s):
            await _measure_row(target, request, rps, row_options, results)


async def _measure_first_requests(target, timeout_s):
    async with target.connect() as server:
        client = SpeechClient(server, SpeechOptions(timeout=timeout_s))
        outcomes = [await client.request_speech(SENTENCE) for _ in range(1 + WARM_REQUEST_COUNT)]
    if errors := [outcome.error for outcome in outcomes if outcome.error]:
        raise OffhookError(errors[0])
    first_ms, *later_ms = (1000 * outcome.playback.audible_s for outcome in outcomes)
    warm_ms = statistics.median(later_ms)
    print(f"Audible first audio: {first_ms:.1f} ms for the first request, and {warm_ms:.1f} ms once warm", flush=True)
    return {"first_request_ms": first_ms, "warm_request_ms": warm_ms}


async def _measure_row(target, request, rps, options, results):
    await wait_until_idle(target)
    run = SpeechLoadRun(rps, {}, options)
    async with target.connect() as server:
        cpu = await generate_load(target, run, server, SpeechClient(server, options), CALL_CENTRE)
    figures = compute_results(run)
    if not options.warmup_s:  # All of the audio, over all of the time from the start to the last byte.
        served = [each for each in run.requests if not each.outcome.error]
        elapsed_s = max([options.seconds, *(each.at_s + each.outcome.elapsed_s for each in served)])
        audio_s = sum(each.outcome.playback.duration_s for each in served)
        figures = structs.replace(figures, audio_seconds_per_second=audio_s / elapsed_s)
    row = {"request": request, "generators": run.monitor.process_count, "cpu_percent": cpu}
    results.add_row(row | structs.asdict(figures))
    audible = figures.audible_ttfa_ms
    values = [request, f"{rps:g}", audible.p50, audible.p95, figures.first_playable_ms.p95, figures.underruns]
    values += [figures.errors, figures.requests, figures.audio_seconds_per_second, figures.lag_ms.p99, *cpu.values()]
    print_row(COLUMNS, values)
    if figures.errors == figures.requests:
        raise OffhookError(f"No request succeeded: {figures.error_causes}")
