"""Builds a request's column of each step's integer input table. model.py reads the rows in this order.

A column starts with its slot. A padding column is the padding slot followed by zeros.
"""

from collections.abc import Sequence

from offhook.engine.backends.qwen3.config import MAX_POSITIONS, Config

Position = tuple[int, int]
"""A text id and a codec id, whose embeddings are summed."""


def build_talker_input(
    config: Config, slot: int, start: int, frame: int, new: Sequence[Position], width: int
) -> list[int]:
    """Return a column that appends `new`, padded to `width`, and then samples the first code of `frame`."""
    column = [slot, start, frame, len(new) - 1]
    max_shared_id = config.vocabulary.no_codec_id
    for text_id, codec_id in new:
        column += text_id, codec_id if codec_id <= max_shared_id else config.get_slot_row(slot, codec_id)
    return column + [0, 0] * (width - len(new))


def build_predictor_input(slot: int, frame: int) -> list[int]:
    return [slot, frame]


def build_codec_input(
    slot: int, chunk_index: int, first: int, frames: int, reference_frame_count: int = 0
) -> list[int]:
    """The reference's frames precede frame 0, so their negative indices wrap to the end of the slot's codes."""
    return [
        slot,
        chunk_index,
        reference_frame_count + first,
        *(frame % MAX_POSITIONS for frame in range(first, first + frames)),
    ]
