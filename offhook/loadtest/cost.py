"""Computes the cost of the tested load on one machine that is billed continuously."""

from typing import NamedTuple

from msgspec import Struct

from offhook.loadtest.options import LoadOptions

LOG_BYTES = 2000  # Per request or call, in the gateway and its proxy.


class Usage(NamedTuple):
    """Rates per second, except `error_share`."""

    characters: float
    call_minutes: float
    sent_bytes: float
    requests: float
    error_share: float


class CostBreakdown(Struct):
    """Dollars per unit of work."""

    compute: float
    headroom: float
    idle: float
    network: float
    logging: float
    retries: float
    total: float


class Cost(Struct):
    per_million_characters: CostBreakdown | None
    per_call_minute: CostBreakdown | None


def compute_cost(usage: Usage, prices: LoadOptions) -> Cost:
    compute = prices.gpu_price / 3600
    at_peak = compute / (1 - prices.headroom)
    costs_per_second = [
        compute,
        at_peak - compute,
        at_peak / prices.utilisation - at_peak,
        usage.sent_bytes / 1e9 * prices.network_price,
        usage.requests * LOG_BYTES / 1e9 * prices.log_price,
    ]
    costs_per_second.append(sum(costs_per_second) * max(prices.retry_share, usage.error_share))

    def compute_unit_cost(units: float) -> CostBreakdown | None:
        return (
            CostBreakdown(*(dollars / units for dollars in [*costs_per_second, sum(costs_per_second)]))
            if units
            else None
        )

    return Cost(compute_unit_cost(usage.characters / 1e6), compute_unit_cost(usage.call_minutes))
