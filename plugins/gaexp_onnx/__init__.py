"""Export of trained models to ONNX."""

from gaexp_onnx import exporter

__all__ = ["exporter"]
