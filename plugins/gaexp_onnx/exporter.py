"""The exporter `onnx`: a model with its imputation and scaling, as one graph."""

import json
from typing import Any

import numpy as np

import gaexp
from gaexp import Pipeline, Refusal
lazy from gaexp_onnx.converters import GraphBuilder, convert_model

INPUT_NAME = "inputs"
MAX_MAGNITUDE_PER_RANGE = 20  # up to which float32 resolves a millionth of an input's range


@gaexp.component("exporter", suffix=".onnx")
def onnx(pipeline: Pipeline) -> bytes:
    """A network or baseline with its scaling, for ONNX runtimes.

    It takes (rows, inputs) in the data's units, with lags precomputed and categories one-hot
    encoded. It outputs `predicted` in the targets' units, or `scores` for the classes.
    """
    try:
        graph = GraphBuilder()
    except ImportError:
        message, hint = "ONNX export needs the package onnx", 'Run: pip install "gaexp[onnx]"'
        raise Refusal(message, hint, code="missing-dependency") from None
    preprocessor, dtype = pipeline.preprocessor, _choose_dtype(pipeline)
    x = raw = graph.add_cast(INPUT_NAME, np.float64)
    if pipeline.input_schema.imputes_missing:
        x = raw = graph("Where", graph("IsNaN", raw), preprocessor.imputed_row, raw)
    for model in (*preprocessor.scaling, pipeline.model):
        x = convert_model(graph, model, x, raw)
    inputs = [feature.name for feature in preprocessor.inputs]
    outputs = pipeline.classes or [target.name for target in pipeline.targets]
    output = graph.add_cast(x, dtype, "scores" if pipeline.classes else "predicted")
    metadata = {"inputs": json.dumps(inputs), "outputs": json.dumps(outputs)}
    metadata["about"] = "; ".join(pipeline.about)
    return graph.serialize_model({INPUT_NAME: len(inputs), output: len(outputs)}, dtype, metadata)


def _choose_dtype(pipeline: Pipeline) -> Any:
    """Return float32, unless an input such as a map coordinate would lose precision in it."""
    for low, high in (encoder.range for encoder in pipeline.preprocessor.encoders):
        if max(-low, high) > MAX_MAGNITUDE_PER_RANGE * (high - low) > 0:
            return np.float64
    return np.float32
