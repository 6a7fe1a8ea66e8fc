"""The acceptance checks that both load tests share."""

from offhook.loadtest.cost import Cost
from offhook.loadtest.options import LoadOptions
from offhook.loadtest.report import Check, Percentiles, format_dollars, format_number

MAX_LAG_MS = 15
LAG_CHECK_NAME = "The test kept up"
STOPPED_CHECK = Check("The test finished", False, "it was stopped early")
NO_RESULTS_MESSAGE = "The test was stopped before it had measured anything."


def check_latency(name: str, timings: Percentiles, targets_ms: tuple[float, float]) -> Check:
    if timings.p95 is None or timings.p99 is None:
        return Check(name, None, "none was measured")
    p95, p99 = targets_ms
    detail = f"p95 {format_number(timings.p95)} ms (target {p95:g}), "
    detail += f"p99 {format_number(timings.p99)} ms (target {p99:g})"
    return Check(name, timings.p95 <= p95 and timings.p99 <= p99, detail)


def check_zero_count(name: str, count: int, total: int, description: str) -> Check:
    return Check(name, not count, f"{count:,} of {total:,} {description}")


def check_generator_lag(lag_ms: Percentiles) -> Check:
    detail = f"its own lag at p99 was {format_number(lag_ms.p99)} ms (limit {MAX_LAG_MS})"
    return Check(LAG_CHECK_NAME, (lag_ms.p99 or 0) <= MAX_LAG_MS, detail)


def check_budget(cost: Cost, options: LoadOptions) -> Check:
    candidates = [
        (cost.per_million_characters, options.budget_per_million, "a million characters"),
        (cost.per_call_minute, options.budget_per_minute, "a call-minute"),
    ]
    if not (budgets := [(actual, budget, unit) for actual, budget, unit in candidates if budget is not None]):
        return Check("Cost", None, "no --budget-per-million or --budget-per-minute was given")
    details = [
        f"{format_dollars(actual.total) if actual else 'unknown'} {unit} (budget ${budget:g})"
        for actual, budget, unit in budgets
    ]
    return Check("Cost", all(actual and actual.total <= budget for actual, budget, _ in budgets), ", ".join(details))
