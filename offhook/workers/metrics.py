"""Combines the metrics of a node's processes into those that a single process would report."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from operator import add

from prometheus_client import Metric
from prometheus_client.samples import Sample

from offhook.synthesis import EngineCounters, EngineLoad

_ENGINE_NAMES = (*EngineLoad._fields, *(f"{field.name}_total" for field in fields(EngineCounters)))
# Every worker reports the node's value of these samples. All others are summed.
_REDUCERS: dict[str, Callable[[float, float], float]] = {
    **{f"offhook_{name}": max for name in ("ready", "draining", "max_calls", *_ENGINE_NAMES)},
    "offhook_store_writable": min,
    "process_start_time_seconds": min,
}


def merge_metrics(metrics: Iterable[Metric]) -> list[Metric]:
    families: dict[str, Metric] = {}
    samples: dict[str, dict[object, Sample]] = {}
    for metric in metrics:
        if metric.name not in families:
            families[metric.name] = Metric(metric.name, metric.documentation, metric.type)
        merged = samples.setdefault(metric.name, {})
        for sample in metric.samples:
            key = sample.name, *sorted(sample.labels.items())
            reduce = min if sample.name.endswith("_created") else _REDUCERS.get(sample.name, add)
            merged[key] = sample._replace(value=reduce(merged[key].value, sample.value)) if key in merged else sample
    for name, family in families.items():
        family.samples = list(samples[name].values())
    return list(families.values())


def select_cumulative(metrics: Iterable[Metric]) -> list[Metric]:
    """Return the metrics that must outlive their process, because Prometheus takes any decrease for a reset."""
    return [metric for metric in metrics if metric.type in ("counter", "histogram")]
