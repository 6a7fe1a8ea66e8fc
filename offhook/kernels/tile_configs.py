"""The tile that each kernel uses, by its layer's shape and its row count.

`python -m benchmarks.engine.tune` measures the table, so a start on a GPU has nothing to autotune.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

TABLE_PATH = Path(__file__).with_name("tile_configs.json")
MIN_DOT_ROWS = 16
"""A linear tile with fewer rows does not use tensor cores."""


class MatmulTile(NamedTuple):
    block_m: int
    block_n: int
    block_k: int = 0
    num_warps: int = 4
    num_stages: int = 4
    split_k: int = 1
    prefetch_mib: int = 16
    """The most of the weight to prefetch into L2."""
    releases_early: bool = False
    """Whether the next kernel may start before this one's inputs are ready. Only linear layers use it."""

    def get_prefetch_bytes(self, output_count: int, row_bytes: int) -> int:
        """Return the bytes to prefetch from each row of the weight. A prefetch must be 16-byte aligned."""
        return 0 if row_bytes % 16 else min(row_bytes, (self.prefetch_mib << 20) // output_count // 16 * 16)


class AttentionTile(NamedTuple):
    head_count: int
    position_count: int
    num_warps: int


TABLE: dict[str, dict[str, list[Any] | None]] = json.loads(TABLE_PATH.read_bytes())
"""By layer, and then by ascending row count."""


def look_up_tile(layer: str, row_count: int, default: MatmulTile | AttentionTile) -> Any:
    """Return the tile of the least measured row count that is at least `row_count`, or else of the greatest."""
    if layer not in TABLE:
        return default
    tiles = TABLE[layer]
    fields = tiles[next((rows for rows in tiles if int(rows) >= row_count), list(tiles)[-1])]
    return None if fields is None else type(default)(*fields)


def select_linear_tile(row_count: int, output_count: int, input_count: int) -> MatmulTile | None:
    """None means that cuBLAS is faster."""
    layer = f"linear {input_count}->{output_count}"
    tile: MatmulTile | None = look_up_tile(layer, row_count, MatmulTile(16, 512, 32, num_warps=8, num_stages=2))
    return tile


def select_attention_tile(row_count: int, capacity: int) -> AttentionTile:
    tile: AttentionTile = look_up_tile(f"attention {capacity}", row_count, AttentionTile(1, 32, 4))
    return tile


def select_convolution_tile(row_count: int, output_count: int, channel_count: int, tap_count: int) -> MatmulTile:
    layer = f"convolution {tap_count}x{channel_count}->{output_count}"
    tile: MatmulTile = look_up_tile(layer, row_count, MatmulTile(512, 32, 32, num_warps=8, num_stages=2))
    return tile
