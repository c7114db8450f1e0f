"""Renders every built-in and plugin figure that applies to the results."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from gaexp.control_characters import mask_control_characters
from gaexp.protocols.data import Model
from gaexp.protocols.outputs import Figure as FigureComponent
from gaexp.report.document import Block, Image, Paragraph
from gaexp.report.figures import convergence, evaluations, predictions, scores, style
from gaexp.report.figures.plot_data import BestTrial, TaskPlotData
from gaexp.results.comparison import TaskResults
from gaexp.results.results import Results
from gaexp.serialization.records import walk_values

type PlotFunction[T] = Callable[[Figure, T], str | None]

TASK_FIGURES: dict[str, PlotFunction[TaskPlotData]] = {
    "Scores": scores.plot_score_boxes,
    "Convergence": convergence.plot_convergence,
    "Effect of each sweep": scores.plot_arm_sweeps,
    "Pareto fronts": convergence.plot_pareto_fronts,
    "Objective against each variable": evaluations.plot_evaluations,
    "Observed and forecast": predictions.plot_forecast,
    "Predicted against observed": predictions.plot_predicted_vs_observed,
    "Confusion matrix": predictions.plot_confusion_matrix,
    "The fitted model": predictions.plot_fitted_model,
}
OVERALL_FIGURES: dict[str, PlotFunction[Results]] = {
    "Critical-difference diagram": scores.plot_critical_difference,
    "Effect of each sweep of a task": scores.plot_task_sweeps,
}
# Without timestamps, the same results give identical files.
IMAGE_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Plotter:
    """Renders the images of one report, each with a unique file name."""

    def __init__(self, results: Results, image_format: str, file_stem: str) -> None:
        self.results, self.image_format = results, image_format
        self.file_stem = re.sub(r"[^\w-]+", "-", file_stem)
        self._name_counts: Counter[str] = Counter()

    def plot_across_tasks(self) -> Iterator[Block]:
        for title, plot in OVERALL_FIGURES.items():
            yield from self._render(title, plot, self.results)

    def plot_task(self, results: TaskResults) -> Iterator[Block]:
        data, plots = TaskPlotData(self.results, results.leaderboard), list(TASK_FIGURES.items())
        for component in self.results.registry.list_components(FigureComponent.kind):
            figure = FigureComponent.of(component.target)
            plots.append((figure.tags["title"] or figure.name, partial(_plot_component, figure)))
        for title, plot in plots:
            yield from self._render(f"{results.task.name}: {title}", plot, data)

    def _render[T](self, title: str, plot: PlotFunction[T], data: T) -> list[Block]:
        """Return an image, nothing if `plot` does not apply, or a paragraph if it raises."""
        rc_params = style.RC_PARAMS | {"savefig.format": self.image_format}
        with (
            matplotlib.style.context(["default", rc_params]),
            warnings.catch_warnings(),
            np.errstate(all="ignore"),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            canvas, file = Figure(layout="constrained"), io.BytesIO()
            try:
                if (caption := plot(canvas, data)) is None:
                    return []
                style.format_log_axes(canvas)
                if engine := canvas.get_layout_engine():  # or `savefig` draws twice to lay out
                    engine.execute(canvas)
                    canvas.set_layout_engine(None)
                canvas.savefig(file, metadata=IMAGE_METADATA.get(self.image_format))
            except Exception as error:  # a plugin can raise anything
                message = f"{title} could not be drawn: {type(error).__name__}: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
                return [Paragraph(message)]
        content = file.getvalue()
        if self.image_format == "svg":  # Matplotlib copies any character of a label into the XML
            content = mask_control_characters(content.decode()).encode()
        return [Image(title, caption, self._create_file_name(title), content)]

    def _create_file_name(self, title: str) -> str:
        name = "-".join([self.file_stem, *re.findall("[a-z0-9]+", title.lower()[-100:])])
        self._name_counts[name] += 1
        suffix = f"_{self._name_counts[name]}" if self._name_counts[name] > 1 else ""
        return f"{name}{suffix}.{self.image_format}"


def _plot_component(figure: FigureComponent, canvas: Figure, data: TaskPlotData) -> str | None:
    """Call `figure` with each of `data.best_trials` until it returns a caption."""
    for trial in data.best_trials:
        arguments = _build_injected_arguments(figure, trial) | {"canvas": canvas}
        is_callable = all(
            arguments[key] is not None for key in figure.component.injected_parameters
        )
        if is_callable and (caption := figure(**arguments)) is not None:
            return f"By {trial}. {caption}"
        canvas.clear()
    return None


def _build_injected_arguments(figure: FigureComponent, trial: BestTrial) -> dict[str, object]:
    pipeline, result = trial.pipeline, trial.row.best_result
    models = (item for item in walk_values(pipeline and pipeline.model) if isinstance(item, Model))
    return {
        "model": next((m for m in models if figure.tags["model"] in (None, m.name)), None),
        "pipeline": pipeline,
        "data": trial.data if "data" in figure.component.injected_parameters else None,
        "solution": result.solution,
        "metrics": result.metrics,
        "facts": result.facts,
        "outline": trial.row.task.metadata,
    }
