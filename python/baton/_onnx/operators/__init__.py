"""The table of ONNX's operators that Baton lowers. The standard defines many others by these."""

from . import (
    control,
    elementwise,
    indexing,
    layout,
    products,
    quantisation,
    recurrent,
    reductions,
    resizing,
    signals,
    windows,
)
from .table import LOWERINGS, Body

__all__ = [
    "LOWERINGS",
    "Body",
    "control",
    "elementwise",
    "indexing",
    "layout",
    "products",
    "quantisation",
    "recurrent",
    "reductions",
    "resizing",
    "signals",
    "windows",
]
