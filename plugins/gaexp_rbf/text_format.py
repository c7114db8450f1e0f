"""Exporting and loading RBF networks as plain text, in the units of the unscaled inputs.

The first line has the bias. Then each Gaussian has three lines: its center, its width and its
weight. Widths are in grid steps if the centers form a regular grid. An anisotropic Gaussian has one
width per input, and with several targets there is one bias and one weight per target.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np

import gaexp
from gaexp import Data, Floats, Model, Pipeline, Refusal, Trainer, format_count
from gaexp_rbf.gaussians import gaussian_sum
from gaexp_rbf.grid import Grid
from gaexp_rbf.scaling import compose_affine, divide_or_zero

GRID_STEP_TOLERANCE = 1e-4  # relative; allows for files that were written with few digits

_create_format_error = partial(Refusal, code="invalid-file-format")


@gaexp.component("exporter", suffix=".txt")
def rbf_text(pipeline: Pipeline) -> str:
    """An RBF network as text: the bias, then the center, width and weight of each Gaussian."""
    model = _to_unscaled_network(pipeline)
    centers, widths = model["centres"], model["widths"] / _infer_width_unit(model["centres"])
    if np.allclose(widths, widths[:, :1], rtol=1e-13, atol=0):
        widths = widths[:, :1]
    blocks = [centers, widths, model["weights"]]
    template = "".join(_build_line_template(block.shape[1]) for block in blocks)
    gaussians = (template * len(centers)) % tuple(np.hstack(blocks).ravel().tolist())
    return _build_line_template(len(model["bias"])) % tuple(model["bias"]) + gaussians


def _build_line_template(number_count: int) -> str:
    return " ".join(["%.17g"] * number_count) + "\n"


def _to_unscaled_network(pipeline: Pipeline) -> Model:
    model: Model = pipeline.model
    match model.name:
        case "saved_network":
            network: Model = model["network"]
            return network
        case "gaussian_grid":
            centers = Grid(model["low"], model["step"], model["weights"].shape[:-1]).compute_nodes()
            widths = np.broadcast_to(model["width"] * model["step"], centers.shape)
        case "gaussian_sum":
            centers, widths = model["centres"], model["widths"]
        case _:
            message = "only an RBF network can be exported to a .txt file"
            hint = "Select a trainer that is rbf or rbf_knn, or export to .gaxm."
            raise Refusal(message, hint, code="unsupported-export")
    scalers, input_count = pipeline.preprocessor.scaling, len(pipeline.preprocessor.inputs)
    factor, origin = compose_affine(scalers, input_count, "a .txt network", "unsupported-export")
    return Model.of(
        gaussian_sum,
        centres=divide_or_zero(centers, factor) + origin,
        widths=np.where(factor == 0, np.inf, divide_or_zero(widths, np.abs(factor))),
        weights=model["weights"].reshape(len(centers), -1),
        bias=model["bias"],
    )


def _infer_width_unit(centers: Floats) -> Floats:
    """Return the step of each axis if `centers` form a regular grid, and otherwise ones."""
    axis_steps = [np.diff(np.unique(coordinates)) for coordinates in centers.T]
    is_regular = all(len(s) and np.ptp(s) <= GRID_STEP_TOLERANCE * s.max() for s in axis_steps)
    if is_regular and np.prod([len(steps) + 1.0 for steps in axis_steps]) == len(centers):
        return np.array([steps.mean() for steps in axis_steps])
    return np.ones(centers.shape[1])


def read_network(path: str | os.PathLike[str], *, euclidean: bool = False) -> Model:
    """Load a network from a text file. ``read_network(path).predict(x).values`` are its outputs.

    `x` has shape (rows, inputs) and is unscaled. With `euclidean`, widths are in the units of `x`
    even if the centers form a regular grid.
    """
    path = Path(path)
    numbered_lines = enumerate(gaexp.read_text(path).split("\n"), 1)
    lines = [(number, line.split()) for number, line in numbered_lines if line.strip()]
    if len(lines) < 4 or len(lines) % 3 != 1:
        raise _create_format_error(
            f'"{path}" has {format_count(len(lines), "line")} of numbers, so it is not a network',
            "It needs one for the bias, then three for each Gaussian: center, width and weight.",
        )
    input_count, target_count = len(lines[1][1]), len(lines[0][1])
    bias = _parse_lines(path, lines[:1], target_count, "bias")[0]
    centers = _parse_lines(path, lines[1::3], input_count, "center")
    widths = _parse_lines(path, lines[2::3], 1 if len(lines[2][1]) == 1 else input_count, "width")
    weights = _parse_lines(path, lines[3::3], target_count, "weight")
    widths = widths * (np.ones(input_count) if euclidean else _infer_width_unit(centers))
    return Model.of(gaussian_sum, centres=centers, widths=widths, weights=weights, bias=bias)


def _parse_lines(path: Path, lines: list[tuple[int, list[str]]], count: int, name: str) -> Floats:
    """Parse `count` numbers from each of `lines`, which are line numbers with their tokens."""
    values = np.empty((len(lines), count))
    for row, (line_number, tokens) in zip(values, lines, strict=True):
        location = f'"{path}", line {line_number}'
        if len(tokens) != count:
            expected = format_count(count, "number")
            raise _create_format_error(f"{location}: a {name} needs {expected}, not {len(tokens)}")
        try:
            row[:] = tokens
        except ValueError:
            message = f'{location}: "{" ".join(tokens)[:60]}" is not a valid {name}'
            hint = "Use decimal points, and spaces as delimiters."
            raise _create_format_error(message, hint) from None
    # An infinite width denotes an input that the network ignores.
    is_valid = (values > 0 if name == "width" else np.isfinite(values)).all(axis=1)
    if not is_valid.all():
        line_number = lines[is_valid.argmin()][0]
        constraint = "positive" if name == "width" else "finite"
        raise _create_format_error(f'"{path}", line {line_number}: a {name} must be {constraint}')
    return values


@gaexp.component("model")
def saved_network(raw: Floats, *, network: Model) -> Floats:
    """A network that is applied to the unscaled inputs."""
    return network.predict(raw).values


def _check_network_shape(part: Trainer, data: Data | None) -> Iterator[Refusal]:
    try:
        network = read_network(part["path"])
    except Refusal as error:
        error.at = "path"
        yield error
        return
    shape = network["centres"].shape[1], len(network["bias"])
    if data and shape != (expected := (len(data.inputs), data.train.y.shape[1])):
        network_size, dataset_size = (
            f"{format_count(input_count, 'input')} and {format_count(output_count, 'output')}"
            for input_count, output_count in (shape, expected)
        )
        message = f"the network has {network_size}, but the dataset has {dataset_size}"
        yield Refusal(message, at="path", code="incompatible-task")


@gaexp.component("trainer", uses_validation=False, check=_check_network_shape)
def rbf_file(
    *,
    path: Annotated[Path, "A network in the text format that `gaexp export` writes"],
    euclidean: Annotated[
        bool, "Widths are in input units even on a grid, as in files from other programs"
    ] = False,
) -> Model:
    """A pretrained RBF network from a text file, for scoring, comparison or prediction.

    The dataset's inputs must be in the order of the centers' coordinates.
    """
    return Model.of(saved_network, network=read_network(path, euclidean=euclidean))
