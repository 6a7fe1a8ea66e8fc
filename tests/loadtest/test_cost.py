import pytest
from msgspec import structs

from offhook.loadtest.checks import check_budget
from offhook.loadtest.cost import Usage, compute_cost
from offhook.loadtest.options import LoadOptions
from offhook.loadtest.report import Percentiles

HOURLY_USAGE = Usage(1e6 / 3600, 1000 / 3600, sent_bytes=10e9 / 3600, requests=1e6 / 3600, error_share=0)


def test_cost_breakdown():
    prices = LoadOptions(gpu_price=4, headroom=0.2, utilisation=0.5, network_price=0.1, log_price=0.5, retry_share=0.25)
    cost = compute_cost(HOURLY_USAGE, prices)
    assert structs.astuple(cost.per_million_characters) == pytest.approx((4, 1, 5, 1, 1, 3, 15))
    assert cost.per_call_minute.total == pytest.approx(0.015)
    assert compute_cost(HOURLY_USAGE._replace(error_share=0.5), prices).per_million_characters.retries == pytest.approx(
        6
    )


@pytest.mark.parametrize(
    ("budgets", "passed"),
    [({}, None), ({"budget_per_million": 11}, True), ({"budget_per_million": 11, "budget_per_minute": 0.01}, False)],
)
def test_budget_check_requires_every_budget(budgets, passed):
    assert check_budget(compute_cost(HOURLY_USAGE, options := LoadOptions(**budgets)), options).passed is passed


def test_zero_usage_fails_budget_check():
    options = LoadOptions(budget_per_million=100)
    assert check_budget(compute_cost(Usage(0, 0, 0, 1, 1), options), options).passed is False


def test_percentiles_use_nearest_rank():
    assert Percentiles.from_values([None, *range(1, 201)], scale=1) == Percentiles(200, 100, 190, 198, 200)
