"""From an ONNX file to a program. Nothing else in the package needs ONNX."""

from .program import OnnxProgram

__all__ = ["OnnxProgram"]
