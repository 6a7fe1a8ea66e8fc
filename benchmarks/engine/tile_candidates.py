"""The tiles that the tuner tries. Each one that it selects is another kernel to compile at the first start."""

import triton

from offhook.kernels.tile_configs import AttentionTile, MatmulTile

GEMV_WEIGHTS_AND_WARPS = [(4096, 2), (4096, 4), (8192, 2), (8192, 4), (16384, 4), (16384, 8), (32768, 8)]
# fmt: off
GEMM_TILES = [MatmulTile(*fields) for fields in [
    (16, 8, 64, 4, 4, 4), (16, 8, 128, 4, 4, 4), (16, 8, 64, 8, 4, 8), (16, 16, 64, 4, 4, 4), (16, 16, 64, 4, 6, 4),
    (16, 16, 32, 8, 5, 8), (16, 16, 64, 8, 3, 8), (16, 32, 64, 4, 3, 4), (16, 32, 32, 4, 6, 4), (16, 16, 256, 2, 5),
    (16, 32, 128, 4, 5), (16, 32, 256, 4, 4), (16, 64, 128, 4, 4), (16, 64, 64, 4, 6),
    (32, 8, 64, 4, 4, 4), (32, 16, 64, 4, 4, 4), (32, 16, 256, 4, 4), (32, 32, 128, 4, 5), (32, 32, 32, 4, 5, 4),
    (32, 64, 128, 4, 4),
    (64, 16, 128, 4, 4), (64, 32, 128, 4, 4), (64, 32, 64, 4, 8), (64, 64, 64, 4, 6), (64, 64, 128, 4, 3),
    (64, 128, 64, 4, 3), (64, 128, 64, 8, 3), (128, 64, 64, 8, 3), (128, 128, 32, 8, 5),
]]
CONVOLUTION_TILES = [MatmulTile(*fields) for fields in [
    (16, 16, 256, 2, 5), (16, 32, 128, 4, 6), (32, 16, 256, 4, 4), (64, 32, 128, 4, 4), (64, 64, 64, 4, 6),
    (64, 96, 64, 4, 4), (128, 16, 32, 4, 6), (128, 96, 64, 8, 3), (128, 128, 64, 8, 3),
]]
# fmt: on
ATTENTION_POSITIONS_AND_WARPS = [(8, 1), (16, 1), (16, 2), (64, 4)]


def list_candidates(operation, row_count, layer):
    if operation == "attention":
        capacity = layer.cache.shape[3]
        shapes = [shape for shape in ATTENTION_POSITIONS_AND_WARPS if shape[0] <= capacity]
        return [AttentionTile(head_count, *shape) for head_count in (1, 2) for shape in shapes]
    if operation == "convolution":
        return [tile for tile in CONVOLUTION_TILES if tile.block_m <= max(64, row_count)]
    tiles = [tile for tile in GEMM_TILES if row_count / 8 <= tile.block_m <= max(16, 4 * row_count)]
    if row_count <= 4:
        width = triton.next_power_of_2(layer.weight.shape[1])
        shapes = [(weight_count // width, num_warps) for weight_count, num_warps in GEMV_WEIGHTS_AND_WARPS]
        tiles += [MatmulTile(row_count, block_n, 0, num_warps) for block_n, num_warps in shapes if 2 <= block_n <= 32]
    return [None, *tiles]


def list_variants(operation, tile):
    """Return the changes to `tile` that need no compilation."""
    if operation == "attention" or tile is None:
        return []
    sizes = (0, 8, 16, 32) if operation == "linear" else (0, 16)
    releases = (False, True) if operation == "linear" else (False,)
    sizes = sizes if tile.block_k else [tile.prefetch_mib]
    return [tile._replace(prefetch_mib=size, releases_early=early) for size in sizes for early in releases]
