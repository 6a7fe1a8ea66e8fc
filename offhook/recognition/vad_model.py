"""Silero's 8 kHz model, rebuilt from its packaged weights as a short graph of matrix products.

The packaged graph runs its convolutions one stream at a time, and costs two to three times as much for a batch.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from offhook.errors import OffhookError

WINDOW_SAMPLES = 256
CONTEXT_SAMPLES = 32  # Silero also takes the end of the previous window.
STATE_SIZE = 256  # The LSTM's hidden state, and then its cell state.
FRAME_COUNT = 4
FRAME_SAMPLES = 128
HOP_SAMPLES = 64
KERNEL_FRAMES = 3
WEIGHT_PREFIX = "8k/"

# The input index of each sample of each STFT frame. The last frame extends past the window by reflection.
_FRAME_INDEXES = np.pad(np.arange(CONTEXT_SAMPLES + WINDOW_SAMPLES), (0, CONTEXT_SAMPLES), "reflect")[
    HOP_SAMPLES * np.arange(FRAME_COUNT)[:, None] + np.arange(FRAME_SAMPLES)
]

type Array = NDArray[np.float32]
type Weights = dict[str, Array]


class SileroModel:
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        model = _build_model(_load_weights())
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def run_batch(self, windows: Array, states: Array) -> tuple[list[float], Array]:
        """Return each row's speech probability and next state. A row of `windows` starts with its context."""
        inputs = {"frames": windows.take(_FRAME_INDEXES, axis=1), "states": states}
        probabilities, next_states = self._session.run(None, inputs)
        return probabilities.ravel().tolist(), next_states


def find_packaged_model() -> Path:
    """Locate the ONNX file without importing `silero_vad`, which imports torch."""
    spec = find_spec("silero_vad")
    if not (spec and spec.origin):
        raise OffhookError("Voice activity detection needs the silero-vad package, which is not installed.")
    return Path(spec.origin).parent / "data" / "silero_vad.onnx"


def _load_weights() -> Weights:
    graph = onnx.load(find_packaged_model()).graph
    branches = [attribute.g for node in graph.node for attribute in node.attribute]
    return {
        tensor.name.removeprefix(WEIGHT_PREFIX): numpy_helper.to_array(tensor)
        for each_graph in [graph, *branches]
        for tensor in each_graph.initializer
        if tensor.name.startswith(WEIGHT_PREFIX)
    }


class _GraphBuilder:
    """Values are identified by name. An array that is passed as an input becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [output := f"value{len(self.nodes)}"], **attributes))
        return output

    def add_split(self, value: str, part_count: int) -> list[str]:
        outputs = [f"value{len(self.nodes)}.{index}" for index in range(part_count)]
        self.nodes.append(helper.make_node("Split", [value], outputs, axis=-1, num_outputs=part_count))
        return outputs

    def _add_constant(self, array: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(array, name := f"constant{len(self.constants)}"))
        return name


def _build_model(weights: Weights) -> onnx.ModelProto:
    builder = _GraphBuilder()
    add_node = builder.add_node
    spectrum = add_node("MatMul", "frames", weights["stft.forward_basis_buffer"][:, 0].T)
    magnitudes = add_node("Sqrt", add_node("Add", *builder.add_split(add_node("Mul", spectrum, spectrum), 2)))
    hidden, cell = _add_lstm_cell(builder, weights, _add_encoder(builder, weights, magnitudes))
    projection = weights["decoder.decoder.2.weight"][:, :, 0].T, weights["decoder.decoder.2.bias"]
    probabilities = add_node("Sigmoid", add_node("Gemm", add_node("Relu", hidden), *projection))
    next_states = add_node("Concat", hidden, cell, axis=1)

    def describe_values(shapes: dict[str, list[int]]) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shapes[name]]) for name in shapes]

    inputs = describe_values({"frames": [FRAME_COUNT, FRAME_SAMPLES], "states": [STATE_SIZE]})
    outputs = describe_values({probabilities: [1], next_states: [STATE_SIZE]})
    graph = helper.make_graph(builder.nodes, "silero", inputs, outputs, builder.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def _add_encoder(builder: _GraphBuilder, weights: Weights, magnitudes: str) -> str:
    """Add the four convolutions over frames, each as one matrix product for the whole batch."""
    add_node = builder.add_node
    layers = [[weights[f"encoder.{index}.reparam_conv.{name}"] for name in ("weight", "bias")] for index in range(4)]
    features = magnitudes
    frame_count = FRAME_COUNT
    for (kernel, bias), stride in zip(layers, (1, 2, 2, 1), strict=True):
        output_channels, input_channels, _ = kernel.shape
        # The input frame of each tap of each output frame. Taps that only ever read padding are dropped.
        tap_frames = np.arange(0, frame_count, stride)[:, None] + np.arange(KERNEL_FRAMES) - 1
        is_inside = (tap_frames >= 0) & (tap_frames < frame_count)
        if len(tap_frames) > 1:
            features = add_node("Reshape", features, np.array([-1, frame_count, input_channels]))
            features = add_node("Pad", features, np.array([0, 1, 0, 0, 1, 0]))
            features = add_node("Gather", features, tap_frames + 1, axis=1)
        matrix = kernel.T[is_inside.any(axis=0)].reshape(-1, output_channels)
        features = add_node("Reshape", features, np.array([-1, len(matrix)]))
        features = add_node("Relu", add_node("Gemm", features, matrix, bias))
        frame_count = len(tap_frames)
    return features


def _add_lstm_cell(builder: _GraphBuilder, weights: Weights, features: str) -> tuple[str, str]:
    """Return the next hidden state and cell state."""
    add_node = builder.add_node
    hidden, cell = builder.add_split("states", 2)
    matrix = np.concatenate([weights["decoder.rnn.weight_ih"], weights["decoder.rnn.weight_hh"]], axis=1).T
    bias = weights["decoder.rnn.bias_ih"] + weights["decoder.rnn.bias_hh"]
    gates = add_node("Gemm", add_node("Concat", features, hidden, axis=1), matrix, bias)
    input_gate, forget_gate, candidate, output_gate = builder.add_split(gates, 4)
    retained = add_node("Mul", add_node("Sigmoid", forget_gate), cell)
    cell = add_node("Add", retained, add_node("Mul", add_node("Sigmoid", input_gate), add_node("Tanh", candidate)))
    return add_node("Mul", add_node("Sigmoid", output_gate), add_node("Tanh", cell)), cell
