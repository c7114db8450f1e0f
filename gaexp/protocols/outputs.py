"""The kinds that produce output from a trained model: exporters and report figures."""

from typing import ClassVar, TypedDict

from gaexp.components.component import Part


class ExporterTags(TypedDict):
    suffix: str
    """The suffix of the files that it writes, such as ".onnx"."""


class Exporter(Part[bytes | str]):
    """Converts a trained model to the content of a file, as bytes or a string.

    `gaexp export` selects it by the file's suffix, and writes the file. It raises a `Refusal` for
    a model that its format cannot represent.
    """

    kind = "exporter"
    supplies: ClassVar = {"pipeline": "the trained model, with its preprocessing"}
    traits: ClassVar = ExporterTags(suffix="")
    tags: ExporterTags


class FigureTags(TypedDict):
    title: str
    model: str | None
    """The name of the model component to inject as `model`, even if it is nested in another."""


class Figure(Part[str | None]):
    """Plots one trial's result on `canvas`. Returns the caption, or None if it does not apply.

    For each task it is called with a trial of each trainer, best first, until it returns a caption.
    It is skipped if one of its parameters cannot be injected. Text is never parsed as TeX.
    """

    kind = "figure"
    is_spec_visible = False
    supplies: ClassVar = {
        "canvas": "an empty Matplotlib figure as wide as the page; set its height if necessary",
        "model": "the trained model, or the nested one that the trait `model` names",
        "pipeline": "the trained model with its preprocessing",
        "data": "the rows that it was trained and validated on",
        "solution": "on a problem, the best values of the variables",
        "metrics": "the trial's metrics",
        "facts": "the metadata that the trainer recorded",
        "outline": "the task's metadata as JSON values, such as a problem's `details`",
    }
    traits: ClassVar = FigureTags(title="", model=None)
    tags: FigureTags
