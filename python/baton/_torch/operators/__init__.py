"""The table of PyTorch's operators that Baton lowers. PyTorch reduces the others to these."""

from . import effects, elementwise, indexing, layout, ordering, pages, products, reductions, windows
from .table import LOWERINGS

__all__ = [
    "LOWERINGS",
    "effects",
    "elementwise",
    "indexing",
    "layout",
    "ordering",
    "pages",
    "products",
    "reductions",
    "windows",
]
