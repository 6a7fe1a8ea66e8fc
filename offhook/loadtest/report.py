"""A finished test's report, from which the terminal output, the HTML page and the JSON file are rendered."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Self

import msgspec
import numpy as np
from msgspec import Struct, structs

from offhook.loadtest.cost import Cost

JSON_FORMAT = 1
MAX_POINTS = 200
MAX_CAUSES = 10
type Points = Sequence[tuple[float, float]]


class Percentiles(Struct):
    """By nearest rank, so that each is an observed value. They are None if `count` is 0."""

    count: int = 0
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None
    max: float | None = None

    @classmethod
    def from_values(cls, values: Iterable[float | None], scale: float = 1000) -> Self:
        if not (scaled := [value * scale for value in values if value is not None]):
            return cls()
        return cls(len(scaled), *np.percentile(scaled, [50, 95, 99, 100], method="inverted_cdf").round(4).tolist())


class Check(Struct):
    name: str
    passed: bool | None
    """None if the check was skipped."""
    detail: str

    @property
    def outcome(self) -> str:
        return {True: "pass", False: "FAIL", None: "not checked"}[self.passed]


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Chart(NamedTuple):
    title: str
    x_label: str
    lines: Mapping[str, Points]
    targets: Sequence[float] = ()
    """The p95 target, then the p99 target."""


class Report(NamedTuple):
    title: str
    started_at: datetime
    setup: str
    conclusion: str
    failure_causes: Mapping[str, int]
    checks: list[Check]
    tables: list[Table]
    charts: list[Chart]
    results: Mapping[str, object]

    @property
    def passed(self) -> bool:
        return have_all_passed(self.checks)

    @property
    def heading(self) -> str:
        return f"{self.title}, {self.started_at:%Y-%m-%d %H:%M %Z}"

    @property
    def cause_table(self) -> Table:
        rows = [[cause, f"{count:,}"] for cause, count in self.failure_causes.items()]
        return Table(["Cause of failure", "count"], rows)

    def encode_json(self) -> bytes:
        document = {"format": JSON_FORMAT, "passed": self.passed, "started_at": self.started_at, **self.results}
        return msgspec.json.format(msgspec.json.encode(document, enc_hook=str)) + b"\n"


def have_all_passed(checks: Iterable[Check]) -> bool:
    return all(check.passed is not False for check in checks)


def format_number(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def format_dollars(value: float) -> str:
    """Round to the cent, or to two significant digits if that is finer."""
    return f"${value:,.{max(2, 1 - math.floor(math.log10(value or 1)))}f}"


def create_timing_table(timings: Mapping[str, Percentiles]) -> Table:
    rows = [
        [name, *map(format_number, structs.astuple(percentiles)[1:]), f"{percentiles.count:,}"]
        for name, percentiles in timings.items()
    ]
    return Table(["Milliseconds", "p50", "p95", "p99", "max", "count"], rows)


def create_cost_table(cost: Cost) -> Table:
    breakdowns = structs.astuple(cost)
    rows = [
        [item.title(), *(format_dollars(getattr(breakdown, item)) if breakdown else "-" for breakdown in breakdowns)]
        for item in ("compute", "headroom", "idle", "network", "logging", "retries", "total")
    ]
    return Table(["Cost", "a million characters", "a call-minute"], rows)


def count_causes(causes: Iterable[str | None]) -> dict[str, int]:
    """Return the MAX_CAUSES most frequent causes, most frequent first."""
    return dict(Counter(filter(None, causes)).most_common(MAX_CAUSES))


def compute_distribution(values_s: Iterable[float | None]) -> Points:
    """Return (percentile, milliseconds) points, by the same method as `Percentiles`."""
    if not (values_ms := [1000 * value for value in values_s if value is not None]):
        return []
    ranks = np.linspace(0, 100, MAX_POINTS + 1)
    return list(zip(ranks, np.percentile(values_ms, ranks, method="inverted_cdf"), strict=True))
