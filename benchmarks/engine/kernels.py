"""Checks each kernel against its reference implementation, on the inputs that the model's steps give it."""

from functools import partial

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from offhook.cuda_graphs import capture_eager
from offhook.engine.backends.qwen3 import compare, timing
from offhook.engine.backends.qwen3.runner import ModelRunner
from offhook.errors import OffhookError
from offhook.kernels.sets import OPTIMIZED, REFERENCE, Kernels

# The largest ‖result - expected‖ / ‖expected‖. For `sample` it is the share of rows whose code differs, since a draw at
# the boundary between two codes can round either way.
TOLERANCE = 0.02
REPLAY_COUNT = 5


class KernelComparison:
    """Kernels that also run the reference implementation, the first time that they see each set of shapes."""

    def __init__(self):
        self.errors = {name: {} for name in Kernels._fields}
        self.kernels = Kernels(*(partial(self._run_both, name) for name in Kernels._fields))

    def _run_both(self, name, *arguments):
        run_optimized = getattr(OPTIMIZED, name)
        signature = tuple(getattr(leaf, "shape", leaf) for leaf in tree_leaves(arguments))
        if signature in self.errors[name]:
            return run_optimized(*arguments)
        expected = getattr(REFERENCE, name)(*tree_map_only(torch.Tensor, torch.clone, arguments))
        result = run_optimized(*arguments)
        self.errors[name][signature] = compute_error(tree_leaves(result)[0], tree_leaves(expected)[0])
        return result


def compute_error(result, expected):
    if not expected.is_floating_point():
        return float((result != expected).float().mean())
    return float(((result.float() - expected.float()).norm() / expected.float().norm()).nan_to_num(torch.inf))


def randomize_state(model):
    """Zeros would hide indexing errors, and a GPU multiplies them faster than real data."""
    model.sampling_inputs.uniform_()
    model.codes.random_(model.config.codec.codebook_size)
    for layer_cache in model.talker.transformer.cache:
        layer_cache[:, :, :, : timing.TYPICAL_POSITION].normal_()
    for slot in range(model.max_batch):
        for tensor in model.codec.get_state(slot):
            tensor.normal_()


def check_kernels(runner, batch_sizes, results):
    model = runner.model
    on_gpu = model.device.type == "cuda"
    comparison = KernelComparison()
    comparing_runner = ModelRunner(model, comparison.kernels, capture_eager)
    list_cases = timing.iter_step_cases if on_gpu else timing.list_frame_cases  # Triton's interpreter is slow.
    for batch_size in batch_sizes:
        for step_case in list_cases(model, batch_size):
            comparing_runner.run(step_case.step, step_case.columns)
    max_errors = {name: max(errors.values()) for name, errors in comparison.errors.items()}
    for name, max_error in max_errors.items():
        shape_count = len(comparison.errors[name])
        results.add_row({"kernel": name, "shape_count": shape_count, "max_error": max_error})
        print(f"{name:16} {shape_count:4} shapes, largest error {max_error:.1e}, limit {TOLERANCE}")

    optimized = runner if on_gpu else ModelRunner(model, OPTIMIZED, capture_eager)
    for batch_size in batch_sizes[::3]:
        row = compare.check_optimized_path(optimized, batch_size, thorough=on_gpu)._asdict()
        if on_gpu:
            row["replay_mismatches"] = count_replay_mismatches(runner, batch_size)
        results.add_row({"batch_size": batch_size, **row})
        cells = (f"{name} {value:.2g}" for name, value in row.items())
        print(f"Optimized against reference path, batch {batch_size:2}: {', '.join(cells)}")

    if incorrect := [name for name, max_error in max_errors.items() if max_error > TOLERANCE]:
        raise OffhookError(f"These kernels exceed the error limit of {TOLERANCE}: {', '.join(incorrect)}.")
    if any(row.get("replay_mismatches") for row in results.rows):
        raise OffhookError("A graph replay differs from the same kernels launched eagerly, which indicates a race.")


def count_replay_mismatches(runner, batch_size):
    """Kernels overlap in a graph, and rarely when Python launches each one. So a race shows as a changed bit."""
    expected = compare.run_parity_case(
        ModelRunner(runner.model, runner.kernels, capture_eager), batch_size, compare.LONG_CASE
    )
    replays = (compare.run_parity_case(runner, batch_size, compare.LONG_CASE) for _ in range(REPLAY_COUNT))
    return sum(not all(map(torch.equal, results, expected)) for results in replays)
