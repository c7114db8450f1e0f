"""The search space of a trainer's hyperparameters (its picks) and of its input subsets."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

import gaexp
from gaexp import (
    Block,
    Chain,
    Data,
    DataSplit,
    Feature,
    Floats,
    Hyperparameter,
    Integers,
    Model,
    Prediction,
)

type Candidate = list[list[Any]]
"""One point of the search space: the values of each block."""

MAX_CORNER_COUNT = 256


@dataclass(frozen=True)
class TrainerTemplate:
    chain: Chain
    input_groups: dict[str, list[int]]
    """The indices of the inputs that each formula produces. Empty without feature selection."""

    @classmethod
    def from_settings(cls, chain: Chain, selects_inputs: bool, data: Data) -> Self:
        groups: dict[str, list[int]] = {}
        for index, feature in enumerate(data.inputs if selects_inputs else ()):
            groups.setdefault(_format_feature(feature), []).append(index)
        return cls(chain, groups)

    @cached_property
    def picks(self) -> list[Hyperparameter]:
        values = gaexp.walk_values(self.chain)
        return list({x.index: x for x in values if isinstance(x, Hyperparameter)}.values())

    @cached_property
    def variables(self) -> gaexp.SearchSpace:
        blocks = [_create_block(pick) for pick in self.picks]
        if self.input_groups:
            blocks.append(Block("bits", len(self.input_groups), 0, 1, "inputs"))
        return tuple(blocks)

    @cached_property
    def transform(self) -> gaexp.SpaceTransform:
        return gaexp.SpaceTransform(self.variables)

    def build_chain(self, candidate: Candidate) -> Chain:
        """Substitute the values of `candidate` for the picks."""
        genes = {pick.index: block[0] for pick, block in zip(self.picks, candidate, strict=False)}

        def replace_pick(value: object) -> object:
            if isinstance(value, Hyperparameter):
                return _decode_gene(value, genes[value.index])
            return value

        chain: Chain = gaexp.transform_values(self.chain, replace_pick)
        return chain

    def get_input_formulas(self, candidate: Candidate) -> list[str]:
        return list(itertools.compress(self.input_groups, candidate[-1]))

    def get_input_indices(self, candidate: Candidate) -> list[int] | None:
        """Return None without feature selection."""
        if not self.input_groups:
            return None
        return sorted([*self.input_groups[name] for name in self.get_input_formulas(candidate)])

    def compute_cache_key(self, candidate: Candidate) -> str:
        """Candidates that differ only in inactive conditional picks have the same key."""
        formulas = self.get_input_formulas(candidate)
        return gaexp.compute_fingerprint((self.build_chain(candidate), formulas))

    def iter_corners(self) -> Iterator[Candidate]:
        """Combine all options and bounds of the picks. If too many, vary one pick at a time."""
        axes = [[[x] for x in _list_extremes(block)] for block in self.variables[: len(self.picks)]]
        if math.prod(map(len, axes)) <= MAX_CORNER_COUNT:
            yield from map(list, itertools.product(*axes))
            return
        for varied, genes in enumerate(axes):
            for gene in genes:
                yield [gene if index == varied else axis[0] for index, axis in enumerate(axes)]


def _create_block(pick: Hyperparameter) -> Block:
    name = f"{pick.name} {pick.index + 1}"
    if pick.variable:
        return pick.variable.create_block(name)
    # Numeric options are ordinal, so that adjacent ones count as similar. Others are categorical.
    is_ordinal = all(type(option) in (int, float) for option in pick.options)
    high = len(pick.options) - 1
    return Block("integer" if is_ordinal else "choice", 1, 0, high, name, is_vector=False)


def _list_extremes(block: Block) -> list[float]:
    if block.type == "choice":
        return list(range(int(block.high) + 1))
    return [bound if block.type == "real" else int(bound) for bound in (block.low, block.high)]


def _decode_gene(pick: Hyperparameter, gene: Any) -> object:
    if pick.variable is None:
        return pick.options[gene]
    block = pick.variable.create_block(pick.name)
    if block.type != "real":
        return block.labels[gene] if block.labels else gene
    # Three significant digits are easy to copy into a spec, and make near-duplicates cache hits.
    return min(max(float(f"{gene:.3g}"), block.low), block.high)


def _format_feature(feature: Feature) -> str:
    if feature.column is None:
        return feature.group
    column = str(gaexp.Column(feature.column))
    return f"lag({column}, {-feature.offset})" if feature.offset else column


@gaexp.component("model")
def on_inputs(x: Floats, raw: Floats, *, positions: list[int], model: Model) -> Prediction:
    """Applies `model` to the input columns at the indices `positions`."""
    return model.predict(x.take(positions, 1), raw.take(positions, 1))


def select_inputs(data: Data, indices: list[int]) -> Data:
    train, validation = (
        DataSplit(split.x.take(indices, 1), split.raw.take(indices, 1), split.y, split.groups)
        for split in (data.train, data.validation)
    )
    return Data(
        train,
        validation,
        inputs=tuple(data.inputs[index] for index in indices),
        targets=data.targets,
        classes=data.classes,
        is_time_series=data.is_time_series,
        holds_out_groups=data.holds_out_groups,
    )


def has_mixed_inputs(data: Data) -> bool:
    """Whether preprocessing combines input columns, as PCA does, so that none can be dropped."""
    rows = data.train.take(slice(50))
    perturbed = rows.raw.copy()
    perturbed[:, ::2] += 1
    for transform in data.scaling:
        perturbed = transform.predict(perturbed).values
    return perturbed.shape != rows.raw.shape or not np.allclose(perturbed[:, 1::2], rows.x[:, 1::2])


def split_holdout(data: Data, fraction: float, rng: np.random.Generator) -> Data:
    """Split `fraction` off the training rows, so that tuning never sees the validation rows."""
    row_count, groups = len(data.train), data.train.groups
    count, order = max(1, gaexp.count_of(fraction, row_count)), np.arange(row_count)
    if data.holds_out_groups and groups is not None:
        keys = rng.permutation(groups.max() + 1)[groups]
        order = np.argsort(keys, kind="stable")
        starts = (np.flatnonzero(np.diff(keys[order])) + 1).tolist()
        count = row_count - min(starts, key=lambda s: abs(row_count - s - count), default=0)
    elif not data.is_time_series:
        order = rng.permutation(order)
    train: Integers
    train, holdout = np.sort(order[:-count]), np.sort(order[-count:])
    if data.is_time_series and not data.holds_out_groups:
        horizon = max(0, *(target.offset for target in data.targets))
        train = _drop_latest_rows(
            train, np.zeros_like(train) if groups is None else groups[train], horizon
        )
    return replace(data, train=data.train.take(train), validation=data.train.take(holdout))


def _drop_latest_rows(indices: Integers, series: Integers, count: int) -> Integers:
    """Purge the last `count` rows of each series, whose targets lie in the holdout period."""
    order = np.argsort(series, kind="stable")
    ends = np.searchsorted(series[order], series[order], "right")
    return np.sort(indices[order[np.arange(len(order)) + count < ends]])
