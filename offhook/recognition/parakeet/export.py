"""Exports Parakeet's encoder and search step to ONNX, with 8-bit weights."""

import io
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import onnx
import torch
from torch import Tensor

from offhook.recognition.mel import HOP_LENGTH
from offhook.recognition.parakeet.checkpoint import ParakeetCheckpoint
from offhook.recognition.parakeet.network import Decoder, Encoder
from offhook.recognition.parakeet.search import SearchInputs, SearchState, advance_search, create_search_tensors
from offhook.recognition.parakeet.vocabulary import MAX_HINT_TOKENS
from offhook.recognition.weights import Layer, create_checkpoint_reader

OPSET = 17
INT8_MAX = 127
# With activations centered on 128, the 16-bit sums of x86 processors without VNNI practically never saturate.
ZERO_POINT = 128
MIN_SCALE = 1e-12
WEIGHTS_FILE = "weights.int8"
_PLACEHOLDER_OP = "ExternalWeight"


def export_checkpoint(checkpoint: ParakeetCheckpoint, output_directory: Path) -> None:
    """Create `output_directory`, with encoder.onnx, step.onnx and the weights file that both refer to."""
    device = torch.device("cpu")
    read = create_checkpoint_reader(checkpoint.weights_path, device, torch.float32)
    output_directory.mkdir()
    with (output_directory / WEIGHTS_FILE).open("wb") as file:
        encoder = Encoder(checkpoint.config, read, lambda weight: _create_int8_linear(weight, file))
        decoder = Decoder(checkpoint.config, read, lambda weight: _create_int8_linear(weight, file))

    hop_count = 40
    encoder_inputs = {"audio": torch.zeros(1, hop_count * HOP_LENGTH), "hop_counts": torch.tensor([hop_count])}
    _export_function(encoder, encoder_inputs, "audio", output_directory / "encoder.onnx")

    def run_step(*tensors: Tensor) -> tuple[Tensor, Tensor, SearchState]:
        input_count = len(SearchInputs._fields)
        return advance_search(decoder, SearchInputs(*tensors[:input_count]), SearchState(*tensors[input_count:]))

    inputs, state = create_search_tensors(checkpoint.config, 1, 2, MAX_HINT_TOKENS, device)
    _export_function(run_step, inputs._asdict() | state._asdict(), "frames", output_directory / "step.onnx")


def _create_int8_linear(weight: Tensor, file: BinaryIO) -> Layer:
    """Append `weight` to `file` in 8 bits, so that the model is never in memory as a whole.

    Weights are scaled per output and activations per frame, so an outlier costs no other frame its precision.
    """
    scales = _compute_scales(weight)
    offset = file.tell()
    file.write((weight / scales).round_().to(torch.int8).T.contiguous().numpy().data)
    output_width, input_width = weight.shape
    scales = scales[:, 0]

    def multiply(hidden: Tensor) -> Tensor:
        frame_scales = _compute_scales(hidden)
        product: Tensor = _Int8MatMul.apply(hidden / frame_scales, scales, offset, input_width, output_width)
        return product * frame_scales

    return multiply


def _compute_scales(rows: Tensor) -> Tensor:
    return rows.abs().amax(-1, keepdim=True) / INT8_MAX + MIN_SCALE


class _Int8MatMul(torch.autograd.Function):
    """Rounds `hidden`, which is within ±INT8_MAX, and multiplies it by the weight at `offset` and by `scales`."""

    @staticmethod
    def forward(_context: Any, hidden: Tensor, scales: Tensor, offset: int, height: int, width: int) -> Tensor:
        return hidden.new_zeros(*hidden.shape[:-1], width)  # Tracing needs only the shape.

    @staticmethod
    def symbolic(graph: Any, hidden: Any, scales: Any, offset: int, height: int, width: int) -> Any:
        weight = graph.op(f"offhook::{_PLACEHOLDER_OP}", location_i=[offset, height, width])
        one = graph.op("Constant", value_t=torch.tensor(1.0))
        zero_point = graph.op("Constant", value_t=torch.tensor(ZERO_POINT, dtype=torch.uint8))
        quantized = graph.op("QuantizeLinear", hidden, one, zero_point)
        product = graph.op("com.microsoft::MatMulIntegerToFloat", quantized, weight, one, scales, zero_point)
        return product.setType(hidden.type().with_sizes([None] * hidden.type().dim()))


class _Module(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self._function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self._function(*inputs)


def _export_function(
    function: Callable[..., Any], inputs: Mapping[str, Tensor], dynamic_input: str, path: Path
) -> None:
    """Trace `function`. Axis 1 of the input named `dynamic_input` has a variable length."""
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _Module(function),
            tuple(inputs.values()),
            buffer,
            dynamo=False,  # Only the tracing exporter takes a custom `symbolic`.
            opset_version=OPSET,
            do_constant_folding=False,
            input_names=list(inputs),
            dynamic_axes={dynamic_input: {1: "length"}},
        )
    model = onnx.load_from_string(buffer.getvalue())
    _link_external_weights(model.graph)
    path.write_bytes(model.SerializeToString())


def _link_external_weights(graph: onnx.GraphProto) -> None:
    """Replace each placeholder node with an initializer that refers to WEIGHTS_FILE."""
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.op_type == _PLACEHOLDER_OP:
            offset, height, width = node.attribute[0].ints
            tensor = graph.initializer.add(name=node.output[0], data_type=onnx.TensorProto.INT8, dims=[height, width])
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": WEIGHTS_FILE, "offset": offset, "length": height * width}.items():
                tensor.external_data.add(key=key, value=str(value))
            del graph.node[index]
