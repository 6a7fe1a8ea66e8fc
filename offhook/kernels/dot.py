"""The tile product of the kernels that use tensor cores."""

import triton
import triton.language as tl

_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def accumulate_dot(accumulator: tl.tensor, a: tl.tensor, b: tl.tensor) -> tl.tensor:
    if _INTERPRETED:  # The interpreter multiplies bf16 incorrectly.
        a, b = a.to(tl.float32), b.to(tl.float32)
    return tl.dot(a, b, accumulator, input_precision="ieee")
