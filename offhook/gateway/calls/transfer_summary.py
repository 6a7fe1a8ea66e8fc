"""Stores a warm transfer's summary with its call, for the node that dials the transfer."""

from msgspec.structs import replace

from offhook.gateway.calls.state import CallState
from offhook.gateway.field_types import MAX_SUMMARY_CHARS
from offhook.gateway.store.card_numbers import mask_card_numbers


def attach_summary(state: CallState, summary: str) -> CallState:
    """Mask card numbers in `summary` and truncate it. A blank `summary` makes the transfer cold."""
    text = mask_card_numbers(" ".join(summary.encode(errors="replace").decode().split()))[:MAX_SUMMARY_CHARS]
    return replace(state, config=replace(state.config, transfer_summary=text))
