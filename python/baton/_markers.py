"""What a model's own code may say about its schedule. In eager PyTorch these do nothing."""

import sys
from typing import TypeVar

_Tensor = TypeVar("_Tensor")


def _is_traced() -> bool:
    if "torch" not in sys.modules:
        return False
    import torch

    return bool(torch.compiler.is_compiling())


def cut(x: _Tensor) -> _Tensor:
    """Ends a pipeline stage here, and gives `x` back."""
    if _is_traced():
        from ._torch import markers

        markers.cut(x)
    return x


def yield_(x: _Tensor, schedule: str = "default") -> _Tensor:
    """Hands control to the next micro-batch of the chain, and gives `x` back."""
    if _is_traced():
        from ._torch import markers

        markers.yield_(x, schedule)
    return x


def offload(key: str, x: _Tensor) -> _Tensor:
    """Copies `x` to the host, where `.captures[key]` finds it, and gives `x` back."""
    if _is_traced():
        from ._torch import markers

        markers.offload(key, x)
    return x
