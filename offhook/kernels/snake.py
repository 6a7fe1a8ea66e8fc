"""The Snake activation, which the convolution kernel applies to its output.

Its parameters are [frequency and gain, channels] in fp32, and it gives x + gain * sin(pi * frequency * x)^2.
"""

import math

import triton
import triton.language as tl
from torch import Tensor


def run_reference(x: Tensor, snake: Tensor | None) -> Tensor:
    if snake is None:
        return x
    frequency, gain = snake
    y: Tensor = x + gain * (x * (frequency * math.pi)).sin().square()
    return y.to(x.dtype)


@triton.jit
def apply_snake(x: tl.tensor, snake: tl.tensor, channels: tl.tensor, channel_count: int) -> tl.tensor:
    if snake is not None:
        frequency = tl.load(snake + channels, mask=channels < channel_count)
        gain = tl.load(snake + channel_count + channels, mask=channels < channel_count)
        x += gain * _compute_sin_pi_squared(x * frequency)
    return x


@triton.jit
def _compute_sin_pi_squared(x: tl.tensor) -> tl.tensor:
    """Accurate to 1e-6. Unlike tl.sin, it has no slow path that needs a stack frame."""
    angle = (x - tl.floor(x + 0.5)) * 3.14159265358979
    s = angle * angle
    series = -1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880 - s * (1 / 39916800))))
    sine = angle + angle * s * series
    return sine * sine
