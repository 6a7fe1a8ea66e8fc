"""Builds the table of a campaign's results: the input's columns, and then each contact's result."""

from collections.abc import AsyncIterator, Collection

import msgspec

from offhook.gateway.store.campaigns.schema import CampaignConfig, CampaignState
from offhook.gateway.store.campaigns.store import CampaignStore, ResultRow

RESULT_COLUMNS = ("status", "attempts", "call_id", "summary")
ERROR_COLUMN = "error"


async def iter_result_rows(store: CampaignStore, state: CampaignState) -> AsyncIterator[list[list[str]]]:
    """Yield batches of rows. The first is the header."""
    yield [_build_header(state.config)]
    async for batch in store.iter_results(state):
        yield [_build_row(state, row) for row in batch]


def _build_header(config: CampaignConfig) -> list[str]:
    """Rename a column whose name is taken, as when a previous campaign's results are the input."""
    own_columns = {*RESULT_COLUMNS, ERROR_COLUMN}
    outcome_columns = [_get_unique_name(name, "outcome_", own_columns) for name in config.outcome_fields]
    added_columns = [*RESULT_COLUMNS, *outcome_columns, ERROR_COLUMN]
    taken_names = {*added_columns, *config.columns}
    input_columns = [
        _get_unique_name(name, "input_", taken_names) if name in added_columns else name for name in config.columns
    ]
    return input_columns + added_columns


def _get_unique_name(name: str, prefix: str, taken_names: Collection[str]) -> str:
    while name in taken_names:
        name = prefix + name
    return name


def _build_row(state: CampaignState, row: ResultRow) -> list[str]:
    contact, result, has_attempt, summary = row
    status = result.status
    if status == "pending":
        status = "calling" if has_attempt else "canceled" if state.status == "canceled" else status
    outcome = (summary and summary.outcome) or {}
    return [
        *contact.cells,
        *[""] * (len(state.config.columns) - len(contact.cells)),
        status,
        str(result.attempt_count),
        result.call_id,
        (summary and summary.summary) or "",
        *(_format_value(outcome.get(name)) for name in state.config.outcome_fields),
        result.error,
    ]


def _format_value(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
