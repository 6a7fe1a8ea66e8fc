"""Runs each step at each batch size, to compile, capture or time it. No request may be active."""

import statistics
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from offhook.cuda_graphs import capture_eager
from offhook.engine.backends.qwen3 import step_inputs
from offhook.engine.backends.qwen3.generation import DECODE, PREDICT, PREFILL, PREFILL_WIDTHS, TALK
from offhook.engine.backends.qwen3.model import Model
from offhook.engine.backends.qwen3.runner import ModelRunner, StepFunction
from offhook.kernels.launch import compile_in_parallel
from offhook.kernels.sets import OPTIMIZED, REFERENCE

TYPICAL_POSITION = 60  # Attention time grows with the position. This is the middle of a sentence.
TIMING_BUDGET_S = 0.2
FRAME_STEPS = (TALK.name, PREDICT.name, DECODE[1].name)


class StepCase(NamedTuple):
    name: str
    step: StepFunction
    columns: list[list[int]]


def list_batch_sizes(model: Model) -> list[int]:
    return [1 << power for power in range(model.max_batch.bit_length())]


def iter_step_cases(model: Model, batch: int) -> Iterator[StepCase]:
    """Yield every step that can run at this batch size."""
    start = TYPICAL_POSITION
    talk = partial(step_inputs.build_talker_input, model.config, new=[(0, 0)])
    decode = partial(step_inputs.build_codec_input, chunk_index=1, first=start)
    shapes = [
        *(
            (PREFILL, f" x{size}", model.run_talker, partial(talk, start=0, frame=0, width=size))
            for size in PREFILL_WIDTHS
        ),
        (TALK, "", model.run_talker, partial(talk, start=start, frame=start, width=1)),
        (PREDICT, "", model.run_predictor, partial(step_inputs.build_predictor_input, frame=start)),
        *((step_type, "", model.run_codec, partial(decode, frames=frames)) for frames, step_type in DECODE.items()),
    ]
    for step_type, suffix, step, column in shapes:
        if batch <= step_type.max_batch:
            yield StepCase(
                step_type.name + suffix, step, [column(min(slot, model.padding_slot)) for slot in range(batch)]
            )


def compile_kernels(model: Model) -> None:
    """Compile every kernel that the steps launch. This overwrites the slots' state with arbitrary values."""
    # The sampler must really run, because its codes are used as indices.
    runner = ModelRunner(model, OPTIMIZED._replace(sample=REFERENCE.sample), capture_eager)
    with compile_in_parallel():
        for batch in list_batch_sizes(model):
            for step_case in iter_step_cases(model, batch):
                runner.run(step_case.step, step_case.columns)
    model.clear_nan_sentinels()  # The logits were uninitialized memory.


def capture_all(runner: ModelRunner) -> None:
    # Largest first, so that smaller graphs reuse their memory in the pool.
    step_cases = [
        step_case
        for batch in reversed(list_batch_sizes(runner.model))
        for step_case in iter_step_cases(runner.model, batch)
    ]
    for step_case in step_cases:
        runner.run(step_case.step, step_case.columns)
    # Allocating pinned memory is slow, and each capture frees it. So allocate it last, for two steps in flight.
    for step_case in step_cases:
        for wait in [runner.download(runner.run(step_case.step, step_case.columns)[:2]) for _ in range(2)]:
            wait()


def time_step_case(runner: ModelRunner, step_case: StepCase) -> float:
    """Return the median seconds from launch to completion, including host time."""
    timings: list[float] = []
    while len(timings) < 2 or (sum(timings[1:]) < TIMING_BUDGET_S and len(timings) <= 20):
        started = time.perf_counter()
        runner.run(step_case.step, step_case.columns)
        runner.download([])()
        timings.append(time.perf_counter() - started)
    return statistics.median(timings[1:])


def time_steps(runner: ModelRunner, batch: int) -> dict[str, float]:
    """Return the milliseconds of each step that can run at this batch size, and of a whole frame."""
    step_ms = {
        step_case.name: 1000 * time_step_case(runner, step_case) for step_case in iter_step_cases(runner.model, batch)
    }
    return step_ms | {"frame": 1000 * time_frame(runner, batch)}


def list_frame_cases(model: Model, batch: int) -> list[StepCase]:
    parts = max(1, batch // DECODE[1].max_batch)  # The Codec decodes a larger batch in several steps.
    by_name = {
        step_case.name: step_case for size in (batch // parts, batch) for step_case in iter_step_cases(model, size)
    }
    return [by_name[TALK.name], by_name[PREDICT.name], *[by_name[DECODE[1].name]] * parts]


def time_frame(runner: ModelRunner, batch: int) -> float:
    return sum(time_step_case(runner, step_case) for step_case in list_frame_cases(runner.model, batch))
