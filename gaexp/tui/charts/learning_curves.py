"""Converts a trial's learning curves, one per stage of a `then` chain, to series to plot."""

from collections.abc import Iterator, Sequence

from gaexp.protocols.training import LearningCurve
from gaexp.results.trial_summaries import BEST_SERIES, EVALUATIONS_SERIES, list_score_series
from gaexp.tui.charts.plot import Series
from gaexp.tui.themes import SERIES_COLOR_COUNT
from gaexp.typing import Array


def extract_series(
    curves: Sequence[LearningCurve], name: str, color_index: int | None, label: str = ""
) -> list[Series]:
    return [
        Series(curve.series[EVALUATIONS_SERIES], curve.series[name], color_index, label)
        for curve in curves
        if name in curve.series
    ]


def iter_stage_markers(
    curves: Sequence[LearningCurve], color_index: int | None
) -> Iterator[Series]:
    """Yield a marker at the start of each stage after the first."""
    for curve in curves[1:]:
        for name in list_score_series([curve])[:1]:
            x, y = curve.series[EVALUATIONS_SERIES][:1], curve.series[name][:1]
            yield Series(x, y, color_index, "next stage", marker="◆")


def extract_score_series(curves: Sequence[LearningCurve]) -> list[Series]:
    """Return every score, such as the validation error. `best` is omitted if it repeats `train`."""
    series: list[Series] = []
    color_indices: dict[str, int] = {}
    for curve in curves:
        for name in list_score_series([curve]):
            if name != BEST_SERIES or "train" not in curve.series:
                color_indices.setdefault(name, len(color_indices) % SERIES_COLOR_COUNT)
                series += extract_series([curve], name, color_indices[name], name)
    return [*series, *iter_stage_markers(curves, None)]


def get_last_image(curves: Sequence[LearningCurve]) -> tuple[str, Array] | None:
    """Return the name and values of the last recorded image, such as a U-matrix."""
    images = [*curve.images.items() for curve in curves]
    return images[-1] if images else None
