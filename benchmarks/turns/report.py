"""Formats the results as a table with one column per part."""

import numpy as np
from rich.table import Table

from benchmarks.turns.dataset import count_errors, split_scored_words
from benchmarks.turns.player import Result

ROWS = (
    "Word errors",
    "Lone digits wrong",
    "Numbers with a pause, wrong or split",
    "Turns cut short",
    "Turns with no response",
    "End of speech to prompt, ms, p50 / p95",
    "End of speech to reply, ms, p50 / p95",
    "Sum of delay_ms, p50 / p95",
)


def summarize_prompts(turns: list[Result], digits: list[Result], numbers: list[Result]) -> list[str]:
    error_count = sum(count_errors(result.turn, result.text) for result in turns)
    word_count = sum(len(split_scored_words(result.turn.transcript)) for result in turns)
    return [
        _format_ratio(error_count, word_count),
        _format_share([count_errors(result.turn, result.text) > 0 for result in digits]),
        _format_share([result.is_cut_short or count_errors(result.turn, result.text) > 0 for result in numbers]),
        *_summarize_timing(turns),
        "",
        "",
    ]


def summarize_replies(turns: list[Result]) -> list[str]:
    cut_short, no_response, latency = _summarize_timing(turns)
    return [
        "",
        "",
        "",
        cut_short,
        no_response,
        "",
        latency,
        _format_percentiles([result.recorded_delay_s for result in turns]),
    ]


def build_table(columns: dict[str, list[str]]) -> Table:
    table = Table("", *columns)
    for row in zip(ROWS, *columns.values(), strict=True):
        table.add_row(*row)
    return table


def _summarize_timing(turns: list[Result]) -> list[str]:
    return [
        _format_share([result.is_cut_short for result in turns]),
        _format_share([result.latency_s is None and not result.is_cut_short for result in turns]),
        _format_percentiles([result.latency_s for result in turns]),
    ]


def _format_percentiles(durations_s: list[float | None]) -> str:
    durations_ms = [1000 * duration_s for duration_s in durations_s if duration_s is not None]
    return "{:.0f} / {:.0f}".format(*np.percentile(durations_ms, [50, 95])) if durations_ms else ""


def _format_share(flags: list[bool]) -> str:
    return _format_ratio(sum(flags), len(flags))


def _format_ratio(count: int, total: int) -> str:
    return f"{count / total:.1%} ({count}/{total})" if total else ""
