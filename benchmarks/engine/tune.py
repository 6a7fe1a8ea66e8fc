"""Measures the kernels' tiles on this GPU, and rewrites offhook/kernels/tile_configs.json.

    python -m benchmarks.engine.tune [--operations linear attention convolution] [--timings FILE]

Each candidate is timed alone, and then the best few within the whole step, since neighbouring kernels overlap.
"""

import argparse
import json
import multiprocessing
import os
import statistics
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch
import triton
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.engine.kernels import randomize_state
from benchmarks.engine.tile_candidates import list_candidates, list_variants
from offhook.cuda_graphs import capture_eager
from offhook.engine.backends.qwen3 import timing
from offhook.engine.backends.qwen3.model import MAX_BATCH, Model
from offhook.engine.backends.qwen3.random_model import create_random_checkpoint
from offhook.engine.backends.qwen3.runner import ModelRunner
from offhook.kernels import tile_configs
from offhook.kernels.sets import OPTIMIZED, REFERENCE, Kernels
from offhook.kernels.tile_configs import look_up_tile

DEVICE = torch.device("cuda")
OPERATIONS = ("linear", "attention", "convolution")
MAX_SHARED_BYTES = 99 * 1024  # Ada's limit, so that one table serves every supported GPU.
FINALIST_COUNT = 5
ISOLATED_LAUNCH_COUNT = 5
MAX_STEP_LAUNCHES = 60  # Enough layers to overflow L2. The rest of a transformer repeats them.
NEW_TILE_PENALTY = 1.002  # Each distinct tile is a kernel to compile at the first start.


class Launch(NamedTuple):
    key: tuple[str, int] | None
    """The layer's name and the row count, or None for a kernel that is not being tuned."""
    operation: str
    arguments: tuple
    reads_previous_output: bool = False


def run_launches(launches):
    output = None
    for _, operation, (x, *arguments), reads_previous_output in launches:
        x = output.view(x.shape) if reads_previous_output and output is not None else x
        result = getattr(OPTIMIZED, operation)(x, *arguments)
        output = result if isinstance(result, torch.Tensor) else result[0]


class Tuner:
    """Stands in for the table while it is measured."""

    def __init__(self, operations):
        self._operations = operations
        self.tiles = {}
        self.timings = []
        self._last_key = None
        self._eviction_buffer = torch.ones(32 << 20, device=DEVICE)
        self._graphs = []  # They share cuBLAS's workspace, which destroying one would free.
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()

    def look_up_tile(self, layer, row_count, default):
        if layer.split()[0] not in self._operations:
            return look_up_tile(layer, row_count, default)
        self._last_key = layer, row_count
        return self.tiles.get(self._last_key, default)

    def record_step(self, model, step_case):
        launches = []
        outputs = [torch.empty(0)]

        def record(operation, *arguments):
            self._last_key = None
            with patch.object(triton.JITFunction, "run"):  # Finds the key, and compiles nothing.
                getattr(OPTIMIZED, operation)(*arguments)
            x = arguments[0]
            previous = outputs[-1]
            is_previous = x.data_ptr() == previous.data_ptr() and x.nbytes == previous.nbytes
            launches.append(Launch(self._last_key, operation, arguments, is_previous))
            result = getattr(REFERENCE, operation)(*arguments)
            outputs.append(tree_leaves(result)[0])
            return result

        kernels = Kernels(*(partial(record, name) for name in Kernels._fields))
        ModelRunner(model, kernels, capture_eager).run(step_case.step, step_case.columns)
        return launches if step_case.step == model.run_codec else launches[-MAX_STEP_LAUNCHES:]

    def rank_in_isolation(self, key, launches, candidates):
        launches = [launch._replace(reads_previous_output=False) for launch in launches if launch.key == key]
        return self._rank(key, launches[:ISOLATED_LAUNCH_COUNT], candidates, "isolated")

    def select_in_step(self, key, launches, candidates):
        return self._rank(key, launches, candidates, "step")[0]

    def _rank(self, key, launches, candidates, stage):
        used = {tile[:6] for other, tile in self.tiles.items() if tile and other != key}
        costs = {}
        for tile in candidates:
            self.tiles[key] = tile
            duration_us = self._time_launches(launches)
            self.timings.append({"key": key, "stage": stage, "tile": tile, "us": round(duration_us, 2)})
            costs[tile] = duration_us * (1 if tile is None or tile[:6] in used else NEW_TILE_PENALTY)
        ranked = sorted(costs, key=costs.get)
        self.tiles[key] = ranked[0]
        return ranked

    def _time_launches(self, launches):
        with torch.cuda.stream(self._stream):
            run_launches(launches)  # A kernel cannot be loaded during a capture.
            self._graphs.append(graph := torch.cuda.CUDAGraph())
            graph.capture_begin(self._pool)
            run_launches(launches)
            graph.capture_end()
            intervals = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(5)]
            for start, end in intervals:
                self._eviction_buffer.sum()  # Empties L2.
                start.record()
                graph.replay()
                end.record()
            self._stream.synchronize()
        return 1000 * statistics.median(start.elapsed_time(end) for start, end in intervals)


def compile_tile(tile, launches):
    """Fill Triton's disk cache, in a worker process. Return the keys for which `tile` fits."""
    run_kernel = triton.JITFunction.run
    shared_bytes = []

    def compile_kernel(kernel, *arguments, warmup, **options):
        shared_bytes.append(run_kernel(kernel, *arguments, warmup=True, **options).metadata.shared)

    fitting = set()
    with patch.object(triton.JITFunction, "run", compile_kernel):
        for key, operation, arguments, _ in launches:
            shared_bytes.clear()
            with patch.object(tile_configs, "look_up_tile", lambda *_: tile):
                getattr(OPTIMIZED, operation)(*arguments)
            if max(shared_bytes, default=0) <= MAX_SHARED_BYTES:
                fitting.add(key)
    return fitting


def compile_candidates(steps, pool):
    """Return the candidates of each key."""
    launches = (launch for step in steps for launch in step if launch.key)
    # Triton compiles a kernel again for each set of arguments that are None.
    distinct = {(each.key, *(leaf is None for leaf in tree_leaves(each.arguments))): each for each in launches}
    launches_by_tile = defaultdict(list)
    for key, operation, arguments, _ in distinct.values():
        meta_arguments = tree_map_only(torch.Tensor, partial(torch.empty_like, device="meta"), arguments)
        launch = Launch(key, operation, meta_arguments)
        for tile in list_candidates(operation, key[1], arguments[1]):
            launches_by_tile[operation, tile].append(launch)
    futures = {tile: pool.submit(compile_tile, tile[1], launches) for tile, launches in launches_by_tile.items()}
    candidates = defaultdict(list)
    for (_, tile), future in futures.items():
        for key in future.result():
            candidates[key].append(tile)
    return candidates


def save_table(tiles):
    """Replace the layers that `tiles` has, and keep the others."""
    tuned_layers = {layer for layer, _ in tiles}
    for layer in tile_configs.TABLE.keys() - tuned_layers:
        tiles |= {(layer, int(row_count)): tile for row_count, tile in tile_configs.TABLE[layer].items()}
    rows_by_layer = defaultdict(list)
    for layer, row_count in sorted(tiles):
        rows_by_layer[layer].append(f'    "{row_count}": {json.dumps(tiles[layer, row_count])}')
    layers = [f'  "{layer}": {{\n' + ",\n".join(rows) + "\n  }" for layer, rows in rows_by_layer.items()]
    tile_configs.TABLE_PATH.write_text("{\n" + ",\n".join(layers) + "\n}\n")


def tune(model, operations, timings_path):
    tuner = Tuner(operations)
    with (
        patch.object(tile_configs, "look_up_tile", tuner.look_up_tile),
        ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool,
    ):
        for _ in range(os.cpu_count()):
            pool.submit(int)  # The workers import torch while the steps are recorded.
        timing.compile_kernels(model)
        randomize_state(model)
        step_cases = [
            step_case
            for size in reversed(timing.list_batch_sizes(model))
            for step_case in timing.iter_step_cases(model, size)
        ]
        # A frame's steps come first, so they select the tile of a key that other steps share.
        step_cases.sort(key=lambda step_case: step_case.name not in timing.FRAME_STEPS)
        steps = [tuner.record_step(model, step_case) for step_case in step_cases]
        candidates = compile_candidates(steps, pool)
        torch.cuda.synchronize()
        print(f"Compiled {sum(map(len, candidates.values()))} candidates for {len(candidates)} keys.", flush=True)
        for step_case, launches in zip(step_cases, steps, strict=True):
            keys = {key: operation for key, operation, *_ in launches if key and key not in tuner.tiles}
            rankings = {key: tuner.rank_in_isolation(key, launches, candidates[key]) for key in keys}
            for key, operation in keys.items():
                tile = tuner.select_in_step(key, launches, rankings[key][:FINALIST_COUNT])
                if variants := list_variants(operation, tile):
                    tuner.select_in_step(key, launches, variants)
            print(f"Tuned {step_case.name} at batch {len(step_case.columns)}.", flush=True)
    save_table(tuner.tiles)
    if timings_path:
        timings_path.write_text(json.dumps({"format": 1, "timings": tuner.timings}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    parser.add_argument("--timings", type=Path, help="a JSON file for every candidate's time")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("tuning needs a CUDA GPU")
    full_size_model = Model(create_random_checkpoint("random-1.7b"), DEVICE, torch.bfloat16, MAX_BATCH)
    tune(full_size_model, options.operations, options.timings)
