"""A fake CUDA graph that runs on a CPU.

It records a step once, and replays its operations with their arguments frozen. It rejects what a real
capture would, and a step that depends on Python state returns different results than it does eagerly.
"""

from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves
from triton.runtime.interpreter import InterpretedFunction


class NotGraphSafeError(Exception):
    pass


class _NoHostReads(TorchFunctionMode):
    """On a CPU, these never reach the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if getattr(function, "__name__", "") in {"tolist", "numpy", "cpu", "__array__"}:
            raise NotGraphSafeError(function.__name__)
        return function(*args, **(kwargs or {}))


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.__name__.split(".")[0] in {"index", "index_put", "index_put_"}:
            if any(index is not None and index.dtype == torch.bool for index in args[1]):
                raise NotGraphSafeError("a boolean index")
        elif {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags):
            raise NotGraphSafeError(str(function))
        if function is torch.ops.aten.lift_fresh.default:
            raise NotGraphSafeError("a tensor built on the host")
        result = function(*args, **(kwargs or {}))
        self.operations.append((function, args, kwargs or {}, result))
        return result


def capture_fake_graph(step):
    """Implements `Capture`. `replay.operations` lists the recorded operations."""
    recorder = _Recorder()
    launch = InterpretedFunction.run

    def record_launch(*args, **kwargs):
        recorder.operations.append((launch, args, kwargs, None))
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            launch(*args, **kwargs)

    with patch.object(InterpretedFunction, "run", record_launch), _NoHostReads(), recorder:
        outputs = step()

    def replay():
        for function, args, kwargs, recorded in recorder.operations:
            for old, new in zip(tree_leaves(recorded), tree_leaves(function(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)
        return outputs

    replay.operations = recorder.operations
    return replay
