"""The two interchangeable sets of operations that a model can run on."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from offhook.kernels import attention, convolution, depthwise, linear, sample
from offhook.kernels.history import Streams


class Kernels(NamedTuple):
    linear: Callable[[Tensor, linear.Linear, Tensor | None], Tensor]
    attention: Callable[[Tensor, attention.Attention, Tensor, Tensor], Tensor]
    sample: Callable[[Tensor, Tensor, int, Tensor], tuple[Tensor, Tensor]]
    convolution: Callable[[Tensor, convolution.Convolution, Streams, Tensor | None], convolution.ConvolutionOutput]
    depthwise: Callable[[Tensor, depthwise.Depthwise, Streams], Tensor]


_OPERATIONS = (linear, attention, sample, convolution, depthwise)
REFERENCE = Kernels(*(operation.run_reference for operation in _OPERATIONS))
OPTIMIZED = Kernels(*(operation.run_optimized for operation in _OPERATIONS))
