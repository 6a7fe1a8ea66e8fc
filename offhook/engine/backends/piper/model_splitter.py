"""Splits a Piper voice's ONNX model into an encoder, a flow and a decoder.

It is also a script, because protobuf holds the GIL for hundreds of milliseconds, which would stall live calls.
"""

import re
import sys
from pathlib import Path

import onnx

PART_FILES = ("encoder.onnx", "flow.onnx", "decoder.onnx")


def split_model(model_file: Path, output_directory: Path) -> None:
    """Each part's first input is the output of the previous part, and the flow's second is a mask of ones.

    In a multi-speaker model, each part also takes the speaker id.
    """
    model = onnx.load(model_file)
    prior, mask = _find_flow_inputs(model.graph)
    latent = _find_consumer(model.graph, r"dec\.conv_pre\.weight").input[0]
    for boundary in (prior, mask, latent):
        model.graph.value_info.append(onnx.helper.make_tensor_value_info(boundary, onnx.TensorProto.FLOAT, None))
    extractor = onnx.utils.Extractor(model)
    inputs = [value.name for value in model.graph.input]
    speaker = [name for name in inputs if name == "sid"]
    signatures = (inputs, prior), ([prior, mask, *speaker], latent), ([latent, *speaker], model.graph.output[0].name)
    for name, (sources, result) in zip(PART_FILES, signatures, strict=True):
        onnx.save(extractor.extract_model(sources, [result]), output_directory / name)


def _find_flow_inputs(graph: onnx.GraphProto) -> tuple[str, str]:
    """The flow flips and splits its input, convolves one half, and masks that."""
    convolution = _find_consumer(graph, r"flow\.flows\.\d+\.pre\.weight")
    producers = {output: node for node in graph.node for output in node.output}
    prior = convolution.input[0]
    while producers[prior].op_type in ("Slice", "Split"):
        prior = producers[prior].input[0]
    return prior, _find_consumer(graph, re.escape(convolution.output[0])).input[1]


def _find_consumer(graph: onnx.GraphProto, pattern: str) -> onnx.NodeProto:
    matches = re.compile(pattern).fullmatch
    for node in graph.node:
        if any(map(matches, node.input)):
            consumer: onnx.NodeProto = node
            return consumer
    raise ValueError(f"No node has an input that matches {pattern}.")


if __name__ == "__main__":
    split_model(Path(sys.argv[1]), Path(sys.argv[2]))
