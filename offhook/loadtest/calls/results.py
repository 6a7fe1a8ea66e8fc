"""Computes a call load test's results. Field names are those of the JSON report."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from offhook.loadtest.calls.caller import GREETING_TIMEOUT_S
from offhook.loadtest.calls.run import Attempt, CallLoadRun
from offhook.loadtest.checks import check_budget, check_generator_lag, check_latency, check_zero_count
from offhook.loadtest.cost import Cost, Usage, compute_cost
from offhook.loadtest.intelligibility import Intelligibility, ScoredTranscript
from offhook.loadtest.report import Check, Percentiles, count_causes

MIN_LIVE_FRACTION = 0.7  # Allows for the delay before each redial.


class Results(Struct, kw_only=True, omit_defaults=True):
    calls: int
    mean_live_calls: float
    """After the ramp."""
    failures: int
    failure_causes: dict[str, int]
    answer_ms: Percentiles
    reply_ms: Percentiles
    barge_in_ms: Percentiles
    missed_barge_ins: int
    early_replies: int
    gap_ms: Percentiles
    underruns: int
    """Calls with a gap in playback."""
    engine_underruns: int
    stale_audio_ms: float
    lag_ms: Percentiles
    cpu_ms_per_call_second: float | None
    memory_mib_per_call: float | None
    word_error_rate: float | None
    transcripts: Sequence[ScoredTranscript]
    cost: Cost
    completed_scenarios: int = 0
    cost_per_scenario: float | None = None
    """Dollars for a call of the mean duration of the completed scenarios."""
    checks: list[Check]


def get_answer_times(run: CallLoadRun) -> list[float]:
    return [
        attempt.setup_s + attempt.metrics.greeting_s
        for attempt in run.attempts
        if attempt.metrics.greeting_s is not None
    ]


def get_reply_times(run: CallLoadRun) -> list[float]:
    """Include each wait that a hang-up cut short, if it had already exceeded the p99 target."""
    times_s = [seconds for attempt in run.attempts for seconds in attempt.metrics.replies_s]
    waits_s = (attempt.metrics.pending_reply_s for attempt in run.attempts)
    return times_s + [seconds for seconds in waits_s if 1000 * seconds > run.options.reply_ms[1]]


def get_barge_in_times(run: CallLoadRun) -> list[float]:
    return [seconds for attempt in run.attempts for seconds in attempt.metrics.barge_ins_s]


def compute_results(run: CallLoadRun, intelligibility: Intelligibility) -> Results:
    options = run.options
    monitor = run.monitor
    calls = [attempt.metrics for attempt in run.attempts]
    answer_ms = Percentiles.from_values(get_answer_times(run))
    reply_ms = Percentiles.from_values(get_reply_times(run))
    barge_in_ms = Percentiles.from_values(get_barge_in_times(run))
    lag_ms = Percentiles.from_values(monitor.lags_s)
    causes = [cause for attempt in run.attempts if (cause := _get_failure(attempt, agent_greets=answer_ms.count > 0))]
    missed_count = sum(call.missed_barge_ins for call in calls)
    underrun_count = sum(bool(call.gaps_s) for call in calls)
    engine_underrun_count = int(monitor.get_increase("offhook_underruns_total"))
    failed_sample_count = sum(not values for _, values in monitor.samples)
    agent_turn_count = answer_ms.count + sum(len(call.replies_s) for call in calls)
    stale_ms = 1000 * sum(call.stale_s for call in calls)
    live_calls = _sum_call_seconds(run.attempts, options.ramp_s, options.seconds) / (options.seconds - options.ramp_s)
    cost = compute_cost(_compute_usage(run, live_calls, len(causes)), options)
    memory_mib = [mib for _, mib in monitor.get_series("process_resident_memory_bytes", 2**-20)]
    underrun_detail = (
        f"{underrun_count:,} of {len(calls):,} calls had a gap, and the engine was late {engine_underrun_count:,} times"
    )
    scenario_minutes = [call.scenario_s / 60 for call in calls if call.scenario_s is not None]
    minute_cost = cost.per_call_minute
    scenario_check = Check("Scenarios completed", bool(scenario_minutes), f"in {len(scenario_minutes):,} calls")
    return Results(
        calls=len(calls),
        mean_live_calls=live_calls,
        failures=len(causes),
        failure_causes=count_causes(causes),
        answer_ms=answer_ms,
        reply_ms=reply_ms,
        barge_in_ms=barge_in_ms,
        missed_barge_ins=missed_count,
        early_replies=sum(call.early_replies for call in calls),
        gap_ms=Percentiles.from_values(seconds for call in calls for seconds in call.gaps_s),
        underruns=underrun_count,
        engine_underruns=engine_underrun_count,
        stale_audio_ms=stale_ms,
        lag_ms=lag_ms,
        cpu_ms_per_call_second=_compute_cpu_ms(run),
        memory_mib_per_call=(max(memory_mib) - memory_mib[0]) / live_calls if memory_mib and live_calls else None,
        word_error_rate=intelligibility.word_error_rate,
        transcripts=intelligibility.transcripts,
        cost=cost,
        completed_scenarios=len(scenario_minutes),
        cost_per_scenario=minute_cost.total * fmean(scenario_minutes) if minute_cost and scenario_minutes else None,
        checks=[
            check_latency("Answer time", answer_ms, options.answer_ms),
            check_latency("Reply time", reply_ms, options.reply_ms),
            check_latency("Barge-in delay", barge_in_ms, options.barge_in_ms),
            check_zero_count("No missed barge-ins", missed_count, missed_count + barge_in_ms.count, "were talked over"),
            Check("No underruns", not (underrun_count or engine_underrun_count), underrun_detail),
            Check("No stale audio", not stale_ms, f"{stale_ms:,.0f} ms came after a clear"),
            Check("The agent spoke", agent_turn_count > 0, f"{agent_turn_count:,} times"),
            Check(
                "The calls stayed up",
                live_calls >= MIN_LIVE_FRACTION * options.calls,
                f"{live_calls:.1f} of {options.calls} on average",
            ),
            check_zero_count("No failures", len(causes), len(calls), "calls failed"),
            *([scenario_check] if options.scenario else []),
            check_zero_count(
                "The gateway stayed up", failed_sample_count, len(monitor.samples), "reads of /metrics failed"
            ),
            check_generator_lag(lag_ms),
            intelligibility.check,
            check_budget(cost, options),
        ],
    )


def _get_failure(attempt: Attempt, *, agent_greets: bool) -> str | None:
    lacks_greeting = agent_greets and attempt.metrics.greeting_s is None and attempt.duration_s > GREETING_TIMEOUT_S
    return attempt.failure or (f"The greeting did not start within {GREETING_TIMEOUT_S} s." if lacks_greeting else None)


def _compute_usage(run: CallLoadRun, live_calls: float, failure_count: int) -> Usage:
    # Converts a total for the test to a rate per second at full load.
    scale = live_calls / (sum(attempt.duration_s for attempt in run.attempts) or 1)
    return Usage(
        characters=run.monitor.get_increase("offhook_characters_total") * scale,
        call_minutes=live_calls / 60,
        sent_bytes=sum(attempt.received_bytes for attempt in run.attempts) * scale,
        requests=len(run.attempts) * scale,
        error_share=failure_count / len(run.attempts),
    )


def _sum_call_seconds(attempts: Sequence[Attempt], start_s: float, end_s: float) -> float:
    return sum(
        max(0, min(end_s, attempt.connected_s + attempt.duration_s) - max(start_s, attempt.connected_s))
        for attempt in attempts
    )


def _compute_cpu_ms(run: CallLoadRun) -> float | None:
    points = [point for point in run.monitor.get_series("process_cpu_seconds_total") if point[0] >= run.options.ramp_s]
    if not points:
        return None
    start_s, start_cpu_s = points[0]
    end_s, end_cpu_s = points[-1]
    call_seconds = _sum_call_seconds(run.attempts, start_s, end_s)
    return 1000 * (end_cpu_s - start_cpu_s) / call_seconds if call_seconds else None
