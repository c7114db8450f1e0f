"""Converters from models and scalers to ONNX nodes, which all compute in float64.

Tensors are referred to by name: `x` is a model's input, and `raw` that input before scaling.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gaexp import Floats, Model, Refusal
from gaexp_mlp import matrices
from gaexp_som import get_codebook

OPSET, IR_VERSION = 17, 8  # of 2022, which every maintained runtime reads


class GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. An operand that is no string is a constant."""
        inputs = [item if isinstance(item, str) else self.add_constant(item) for item in operands]
        name = name or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def add_constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant_{len(self.constants)}"
        array = array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def add_cast(self, x: str, dtype: Any, name: str = "") -> str:
        return self("Cast", x, name=name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def add_dense(self, x: str, matrix: Floats, biases: Floats) -> str:
        return self("Add", self("MatMul", x, matrix), biases)

    def add_gaussian(self, squared_distances: str) -> str:
        return self("Exp", self("Neg", squared_distances))

    def add_squared_distances(self, x: str, centers: Floats, widths: Floats) -> str:
        """Add the sum of ((x - center) / width)^2 for each center, expanded to save memory."""
        mean = centers.mean(axis=0)
        x, centers = self("Sub", x, mean), (centers - mean) / widths
        linear_terms = self.add_dense(x, -2 * (centers / widths).T, np.square(centers).sum(axis=1))
        return self("Add", self("MatMul", self("Mul", x, x), widths.T**-2.0), linear_terms)

    def serialize_model(
        self, widths: dict[str, int], dtype: Any, metadata: dict[str, str]
    ) -> bytes:
        """`widths` maps the input's name, then the output's, to its column count."""
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        input_info, output_info = (
            helper.make_tensor_value_info(name, element_type, ["rows", width])
            for name, width in widths.items()
        )
        model = helper.make_model(
            helper.make_graph(self.nodes, "gaexp", [input_info], [output_info], self.constants),
            producer_name="gaexp",
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())


def convert_model(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    """Add `model` to `graph`, and return its output's name."""
    if model.name not in MODEL_CONVERTERS:
        raise _create_unsupported_error("model", model.name)
    return MODEL_CONVERTERS[model.name](graph, model, x, raw)


def _create_unsupported_error(kind: str, name: str) -> Refusal:
    message = f'the {kind} "{name}" has no ONNX converter'
    return Refusal(message, "Export to .gaxm, which holds any model.", code="unsupported-export")


def _convert_affine(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    scaled = graph("Mul", graph("Sub", x, model["centre"]), model["factor"])
    return graph("Add", scaled, float(model["offset"]))


def _convert_sigmoid_scaler(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    return graph("Sigmoid", graph("Mul", graph("Sub", x, model["centre"]), model["factor"]))


def _convert_projection(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    return graph("MatMul", graph("Sub", x, model["centre"]), model["axes"])


def _convert_piecewise_linear(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    """Find each value's segment by an unrolled binary search, and interpolate within it."""
    curves = list(zip(model["knots"], model["shares"], strict=True))
    size = 1 << max(len(knots) for knots, _ in curves).bit_length()
    tables = np.concatenate([_build_segment_table(*curve, size) for curve in curves], axis=1)
    knots, values, slopes = map(graph.add_constant, tables)
    x = graph("Max", x, [curve[0][0] for curve in curves])
    index = graph("Expand", size * np.arange(len(curves)), graph("Shape", x))
    while size := size // 2:
        candidate = graph("Add", index, size)
        is_reached = graph("LessOrEqual", graph("Gather", knots, candidate), x)
        index = graph("Where", is_reached, candidate, index)
    offset = graph("Sub", x, graph("Gather", knots, index))
    increment = graph("Mul", offset, graph("Gather", slopes, index))
    return graph("Add", graph("Gather", values, index), increment)


def _build_segment_table(knots: Floats, values: Floats, size: int) -> Floats:
    """Return the rows (knots, values, slopes), padded to `size` columns with infinite knots."""
    table = np.zeros((3, size))
    table[0] = np.inf
    table[:2, : len(knots)] = knots, values
    table[2, : len(knots) - 1] = np.diff(values) / np.diff(knots)
    return table


def _convert_linear(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    return graph.add_dense(x, model["coefficients"], model["intercepts"])


def _convert_discriminant(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    return graph("Softmax", _convert_linear(graph, model, x, raw), axis=1)


def _convert_copied_inputs(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    return graph("Gather", raw, model["positions"], axis=1)


def _convert_stacked(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    features = convert_model(graph, model["features"], x, raw)
    return convert_model(graph, model["model"], features, raw)


def _convert_input_subset(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    x, raw = (graph("Gather", tensor, model["positions"], axis=1) for tensor in (x, raw))
    return convert_model(graph, model["model"], x, raw)


def _convert_perceptron(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    layers = matrices(model["sizes"], model["weights"])
    for layer, activation in zip(layers, model["activations"], strict=True):
        if activation.name not in ACTIVATION_CONVERTERS:
            raise _create_unsupported_error("activation", activation.name)
        x = ACTIVATION_CONVERTERS[activation.name](graph, graph.add_dense(x, *layer))
    return graph("Add", graph("Mul", x, model["spread"]), model["centre"])


def _convert_gaussian_sum(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    basis = graph.add_gaussian(graph.add_squared_distances(x, model["centres"], model["widths"]))
    return graph.add_dense(basis, model["weights"], model["bias"])


def _convert_gaussian_grid(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    """Contract one axis at a time, so that no (rows, grid nodes) tensor is created."""
    weights, width = model["weights"], float(model["width"])
    coordinates = graph("Div", graph("Sub", x, model["low"]), model["step"])
    sums = graph.add_constant(weights[None])
    for axis, count in enumerate(weights.shape[:-1]):
        coordinate = graph("Gather", coordinates, [[axis]], axis=1)
        offsets = graph("Sub", coordinate, np.arange(float(count)))
        basis = graph.add_gaussian(graph("Pow", graph("Div", offsets, width), 2.0))
        remaining_size = int(np.prod(weights.shape[axis + 1 :]))
        sums = graph("MatMul", basis, graph("Reshape", sums, [-1, count, remaining_size]))
    return graph("Add", graph("Flatten", sums), model["bias"])


def _convert_saved_network(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    return convert_model(graph, model["network"], raw, raw)


def _convert_graded_outputs(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    squares = _add_codebook_distances(graph, model, x)
    excess = graph("Sub", squares, graph("ReduceMin", squares, axes=[1]))
    divisor = 2.0 * model["widening"] ** 2 * model["map"]["spread"]
    return graph.add_gaussian(graph("Div", excess, divisor))


def _convert_winner_outputs(graph: GraphBuilder, model: Model, x: str, raw: str) -> str:
    bmus = graph("ArgMin", _add_codebook_distances(graph, model, x), axis=1, keepdims=0)
    return graph("Gather", model["outputs"], bmus)


def _add_codebook_distances(graph: GraphBuilder, model: Model, x: str) -> str:
    codebook = get_codebook(model["map"])[model["units"]]
    return graph.add_squared_distances(x, codebook, np.ones(codebook.shape))


# Both tables are keyed by the component's name, as stored in .gaxm files.
MODEL_CONVERTERS = frozendict[str, Callable[[GraphBuilder, Model, str, str], str]](
    affine=_convert_affine,
    squashed=_convert_sigmoid_scaler,
    projection=_convert_projection,
    interpolated=_convert_piecewise_linear,
    linear_map=_convert_linear,
    linear_discriminant=_convert_discriminant,
    copied_inputs=_convert_copied_inputs,
    stacked=_convert_stacked,
    on_inputs=_convert_input_subset,
    perceptron=_convert_perceptron,
    gaussian_sum=_convert_gaussian_sum,
    gaussian_grid=_convert_gaussian_grid,
    saved_network=_convert_saved_network,
    graded_outputs=_convert_graded_outputs,
    winner_outputs=_convert_winner_outputs,
)
ACTIVATION_CONVERTERS = frozendict[str, Callable[[GraphBuilder, str], str]](
    linear=lambda graph, z: z,
    sigmoid=lambda graph, z: graph("Sigmoid", z),
    tanh=lambda graph, z: graph("Tanh", z),
    relu=lambda graph, z: graph("Relu", z),
    softsign=lambda graph, z: graph("Div", z, graph("Add", graph("Abs", z), 1.0)),
    step=lambda graph, z: graph.add_cast(graph("Greater", z, 0.0), np.float64),
    ramp=lambda graph, z: graph("Clip", z, 0.0, 1.0),
    softmax=lambda graph, z: graph("Softmax", z, axis=1),
)
