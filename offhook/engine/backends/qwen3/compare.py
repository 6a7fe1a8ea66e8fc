"""Checks the optimized path against the reference path.

In bf16, two correct paths diverge within a few frames of sampling, so both are forced to the same codes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from offhook.cuda_graphs import capture_eager
from offhook.engine.backends.qwen3 import step_inputs
from offhook.engine.backends.qwen3.config import CODES_PER_FRAME
from offhook.engine.backends.qwen3.generation import PREFILL_WIDTHS
from offhook.engine.backends.qwen3.runner import ModelRunner, StepFunction
from offhook.errors import OffhookError
from offhook.kernels.sets import REFERENCE, Kernels

_DISABLE_HINT = "--no-kernels and --no-graphs turn it off."
MIN_RMS = 0.01  # In near silence, errors are relative to this level.


class _ParityCase(NamedTuple):
    prefill_width: int
    sampled_frame_count: int
    chunks: tuple[int, ...]


SHORT_CASE = _ParityCase(12, 2, (1, 2, 1))  # Triton's interpreter runs this in a few seconds.
# Exceeds one attention tile, and wraps the Codec's cache.
LONG_CASE = _ParityCase(PREFILL_WIDTHS[-1], 4, (1, 2, *[4] * 20))


class Difference(NamedTuple):
    """Each field is the largest ‖optimized - reference‖ / ‖reference‖ of any row."""

    talker_logits: float
    predictor_logits: float
    waveform: float


TOLERANCE = Difference(talker_logits=0.1, predictor_logits=0.1, waveform=0.25)


@contextmanager
def explain_failure() -> Iterator[None]:
    """Convert an error in the optimized path to one that names its requirements and the settings that disable it."""
    try:
        yield
    except Exception as error:
        requirements = "Triton needs a C compiler and Python's headers."
        raise OffhookError(
            f"The optimized path failed on this machine: {error}\n{requirements} {_DISABLE_HINT}"
        ) from error


def check_optimized_path(optimized: ModelRunner, batch: int = 2, *, thorough: bool = False) -> Difference:
    """Raise OffhookError if the paths differ by more than TOLERANCE. No request may be active."""
    model = optimized.model
    batch = min(batch, optimized.model.slots)
    case = LONG_CASE if thorough else SHORT_CASE
    # The optimized path goes first, so that it cannot depend on state that the reference path left.
    with explain_failure():
        optimized_results = run_parity_case(optimized, batch, case)
    expected_results = run_parity_case(ModelRunner(model, REFERENCE, capture_eager), batch, case)
    difference = Difference(*map(compute_relative_error, optimized_results, expected_results))
    mismatches = [
        f"{name} differ by {error:.2g} (the limit is {limit})"
        for name, error, limit in zip(Difference._fields, difference, TOLERANCE, strict=True)
        if not error <= limit
    ]
    if not _check_samplers(optimized):
        mismatches.append("the sampler returns different codes")
    if mismatches:
        raise OffhookError(
            f"The optimized path disagrees with the reference path: {'; '.join(mismatches)}. {_DISABLE_HINT}"
        )
    return difference


def run_parity_case(runner: ModelRunner, batch: int, case: _ParityCase) -> list[Tensor]:
    """Run a prompt and forced codes. Return the Talker logits, the Code Predictor logits and the audio."""
    model = runner.model
    slots = range(batch)
    rng = np.random.default_rng(0)
    ids = model.config.vocabulary
    (width, sampled_frame_count, chunks) = case
    codes = rng.integers(model.config.codec.codebook_size, size=(batch, sum(chunks), CODES_PER_FRAME))
    sampling_inputs = np.stack(
        [-1 - codes[:, :sampled_frame_count], np.ones_like(codes[:, :sampled_frame_count])], -1
    ).astype(np.float32)
    runner.upload(sampling_inputs, model.sampling_inputs[:batch, :sampled_frame_count])
    runner.upload(
        codes[:, sampled_frame_count:], model.codes[:batch, sampled_frame_count : sum(chunks)]
    )  # Only the Codec reads these.
    lengths = [width - 1 - slot % 8 for slot in slots]
    talker = []
    predictor = []
    audio = []

    def run_step(step: StepFunction, table: list[list[int]]) -> list[Tensor]:
        return [output[:batch].float() for output in runner.download(runner.run(step, table))()]

    def build_column(slot: int, frame: int) -> list[int]:
        if frame == 0:
            prompt = [(int(token), ids.codec_pad_id) for token in rng.integers(1000, size=lengths[slot])]
            return step_inputs.build_talker_input(model.config, slot, 0, 0, prompt, width)
        new = [(ids.tts_pad_token_id, ids.frame_id)]
        return step_inputs.build_talker_input(model.config, slot, lengths[slot] + frame - 1, frame, new, width=1)

    for frame in range(sampled_frame_count):
        talker += run_step(model.run_talker, [build_column(slot, frame) for slot in slots])
        predictor += run_step(model.run_predictor, [step_inputs.build_predictor_input(slot, frame) for slot in slots])
    for chunk_index, frames in enumerate(chunks):
        audio += run_step(
            model.run_codec,
            [step_inputs.build_codec_input(slot, chunk_index, sum(chunks[:chunk_index]), frames) for slot in slots],
        )[:1]
    return [torch.stack(talker, 1), torch.stack(predictor, 1), torch.cat(audio, 1)]


def compute_relative_error(optimized: Tensor, expected: Tensor) -> float:
    error, level = (x.flatten(1).square().mean(1).sqrt() for x in (optimized - expected, expected))
    return float((error / level.clamp(min=MIN_RMS)).max())


def _check_samplers(optimized: ModelRunner) -> bool:
    """Forced codes bypass the samplers, so they are checked separately. Rounding may change one sample."""
    config = optimized.model.config
    like = optimized.model.talker.codec_table
    rng = np.random.default_rng(0)
    codes = config.codec.codebook_size
    width = config.predictor.hidden_size
    sample_count = 16
    shapes = (sample_count, config.vocabulary.vocab_size), (sample_count, codes), (config.vocabulary.vocab_size, width)
    first, rest, table = (torch.from_numpy(rng.normal(0, 3, shape)).to(like) for shape in shapes)
    sampling_inputs = torch.stack(
        [(torch.arange(sample_count) + 0.5) / sample_count, torch.full([sample_count], 2.0)], 1
    ).to(like.device)

    def sample_codes(kernels: Kernels) -> Tensor:
        first_codes, _ = kernels.sample(first.float(), sampling_inputs, config.sampling.top_k, table)
        later_codes, _ = kernels.sample(rest, sampling_inputs, config.sampling.subtalker_top_k, table)
        return torch.cat([first_codes, later_codes])

    return int((sample_codes(optimized.kernels) != sample_codes(REFERENCE)).sum()) <= 1
