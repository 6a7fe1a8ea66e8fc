"""Computes the results of one run. Field names are those of the JSON report."""

from collections.abc import Sequence

from msgspec import Struct

from offhook.loadtest.checks import check_generator_lag, check_latency, check_zero_count
from offhook.loadtest.cost import Cost, Usage, compute_cost
from offhook.loadtest.intelligibility import ScoredTranscript
from offhook.loadtest.report import Check, Percentiles, Points, count_causes
from offhook.loadtest.speech.run import SchedulerParameters, SpeechLoadRun


class Results(Struct, kw_only=True):
    rps: float
    knobs: SchedulerParameters
    requests: int
    errors: int
    error_causes: dict[str, int]
    underruns: int
    """Requests with a gap in playback."""
    first_byte_ms: Percentiles
    first_playable_ms: Percentiles
    audible_ttfa_ms: Percentiles
    leading_silence_ms: Percentiles
    gap_ms: Percentiles
    lag_ms: Percentiles
    real_time_factor: Percentiles
    characters_per_second: float
    audio_seconds_per_second: float
    queue_depth: Points
    gpu_memory_bytes: Points
    cost: Cost
    checks: list[Check]
    word_error_rate: float | None = None
    transcripts: Sequence[ScoredTranscript] = ()
    holds: bool = False
    """Whether every check passed, ignoring cost, which falls as the rate rises."""


def compute_results(run: SpeechLoadRun) -> Results:
    options = run.options
    request_count = len(run.requests)
    succeeded = [request for request in run.requests if not request.outcome.error]
    playbacks = [request.outcome.playback for request in succeeded]
    error_count = request_count - len(succeeded)
    underrun_count = sum(bool(playback.gaps_s) for playback in playbacks)
    # An overloaded server completes requests after the last arrival, and that time counts.
    ends_s = [request.at_s + request.outcome.elapsed_s for request in succeeded]
    duration_s = max(options.seconds, max(ends_s, default=0) - min(ends_s, default=0))
    audio_rate = sum(playback.duration_s for playback in playbacks) / duration_s
    usage = Usage(
        characters=sum(len(request.text) for request in succeeded) / duration_s,
        call_minutes=audio_rate / options.talk_share / 60,
        sent_bytes=sum(playback.byte_count for playback in playbacks) / duration_s,
        requests=request_count / duration_s,
        error_share=error_count / max(1, request_count),
    )
    audible_ms = Percentiles.from_values(playback.audible_s for playback in playbacks)
    lag_ms = Percentiles.from_values(run.monitor.lags_s)
    real_time_factors = (outcome.elapsed_s / outcome.playback.duration_s for _, _, outcome in succeeded)
    return Results(
        rps=run.rps,
        knobs=run.parameters,
        requests=request_count,
        errors=error_count,
        error_causes=count_causes(request.outcome.error for request in run.requests),
        underruns=underrun_count,
        first_byte_ms=Percentiles.from_values(playback.first_byte_s for playback in playbacks),
        first_playable_ms=Percentiles.from_values(playback.first_playable_s for playback in playbacks),
        audible_ttfa_ms=audible_ms,
        leading_silence_ms=Percentiles.from_values(playback.leading_silence_s for playback in playbacks),
        gap_ms=Percentiles.from_values(gap_s for playback in playbacks for gap_s in playback.gaps_s),
        lag_ms=lag_ms,
        real_time_factor=Percentiles.from_values(real_time_factors, scale=1),
        characters_per_second=usage.characters,
        audio_seconds_per_second=audio_rate,
        queue_depth=run.monitor.get_series("offhook_queue_depth"),
        gpu_memory_bytes=run.monitor.get_series("offhook_gpu_memory_bytes"),
        cost=compute_cost(usage, options),
        checks=[
            check_latency("Audible first audio", audible_ms, options.first_audio_ms),
            check_zero_count("No underruns", underrun_count, len(succeeded), "requests had a gap in playback"),
            check_zero_count("No errors", error_count, request_count, "requests failed"),
            check_generator_lag(lag_ms),
        ],
    )
