"""A model as an ONNX graph."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from purrceptron.contract import HostArray
from purrceptron.export.portable import PRODUCER, ExportError, Portable
from purrceptron.intake import as_images

OPSET = 17  # old enough for the runtimes that are deployed
MOST_BYTES = 2**31 - 2**20  # Protocol Buffers' limit, less some room for the graph
INPUT, OUTPUT = "x", "probabilities"


class Chain:
    """A graph in which each node takes the one before it, and constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def then(self, operator: str, *operands: Any, **attributes: Any) -> None:
        name, last = f"{operator}_{len(self.nodes)}", self.nodes[-1].output[0] if self.nodes else INPUT
        constants = [
            numpy_helper.from_array(np.asarray(each), f"{name}_{n}") for n, each in enumerate(operands)
        ]
        inputs = [last, *(constant.name for constant in constants)]
        self.constants += constants
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))

    def linear(self, weights: HostArray, bias: HostArray) -> None:
        self.then("MatMul", weights.T)
        self.then("Add", bias)


def encode(model: Portable) -> bytes:
    if (size := sum(tensor.nbytes for tensor in model.tensors().values())) > MOST_BYTES:
        raise ExportError(
            f"An ONNX file holds 2 GiB, and this model has {size / 2**30:.1f}. Use .safetensors."
        )
    wide, floats = (helper.np_dtype_to_tensor_dtype(each.dtype) for each in (model.scale, model.layers[0][0]))
    chain = Chain()
    if model.reduction > 1:
        _reduce(chain, model)
    chain.then("Cast", to=wide)
    chain.then("Flatten")
    chain.then("Gather", model.windows, axis=1)  # (samples, views, features)
    chain.then("Sub", model.offset)
    chain.then("Mul", model.scale)
    chain.then("Cast", to=floats)
    if model.projection:
        chain.linear(*model.projection)
    for layer in model.layers[:-1]:
        chain.linear(*layer)
        chain.then("Relu")
    chain.linear(*model.layers[-1])
    chain.then("ReduceMean", axes=[1], keepdims=0)
    chain.then("Softmax")
    chain.nodes[-1].output[0] = OUTPUT

    given = onnx.TensorProto.UINT8 if model.pixels else wide
    inputs = [helper.make_tensor_value_info(INPUT, given, ["samples", *model.shape])]
    outputs = [helper.make_tensor_value_info(OUTPUT, floats, ["samples", len(model.classes)])]
    graph = helper.make_graph(chain.nodes, PRODUCER, inputs, outputs, chain.constants)
    file = helper.make_model_gen_version(
        graph, producer_name=PRODUCER, opset_imports=[helper.make_opsetid("", OPSET)]
    )
    helper.set_model_props(file, model.metadata())
    return bytes(file.SerializeToString())


def producer_of(path: Path) -> str | None:
    try:
        return str(onnx.load(path, "protobuf", load_external_data=False).producer_name)
    except DecodeError:
        return None


def _reduce(chain: Chain, model: Portable) -> None:
    """The mean of each whole square. Pixels go through integers, so that they round as in `Intake`."""
    factor, (height, width, channels) = model.reduction, as_images(model.shape) or (1, 1, 1)
    rows, columns = height // factor, width // factor
    chain.then("Slice", [0, 0], [rows * factor, columns * factor], [1, 2])
    chain.then("Reshape", [0, rows, factor, columns, factor, channels])
    if model.pixels:
        chain.then("Cast", to=onnx.TensorProto.INT32)
        chain.then("ReduceSum", [2, 4])
        chain.then("Add", np.int32(factor**2 // 2))
        chain.then("Div", np.int32(factor**2))
    else:
        chain.then("ReduceMean", axes=[2, 4])
