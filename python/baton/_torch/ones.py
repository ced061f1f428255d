"""Lets one trace hold for sizes of 1 too, unless the model's own Python tells them apart.

PyTorch's checks of strides ask whether a size is 1, and the answer would become a condition of the
trace although no value depends on it. So they are told that it is not, as torch.export tells all
code by default, while the model's own questions are recorded.
"""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import sympy
import torch
from torch.fx.experimental import _config, sym_node, symbolic_shapes

_TORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS = os.path.join(_TORCH, "nn", "")
_MESSENGERS = (torch.__file__, sym_node.__file__, symbolic_shapes.__file__)


@functools.lru_cache(maxsize=4096)
def _decide_above_one(question: sympy.Basic) -> bool | None:
    above = {s: sympy.Dummy(positive=True, integer=True) + 1 for s in question.free_symbols}
    answer = question.xreplace(above)
    return bool(answer) if answer in (sympy.true, sympy.false) else None


def _is_asked_by_pytorch() -> bool:
    frame: Any = sys._getframe(2)
    while frame.f_code.co_filename in _MESSENGERS:
        frame = frame.f_back
    file: str = frame.f_code.co_filename
    return file.startswith(_TORCH) and not file.startswith(_LAYERS)


@contextmanager
def admitting_ones() -> Iterator[None]:
    """No symbolic size of the example may be 1."""
    record = sym_node.SymNode.guard_bool

    def answer(node: Any, cpp_file: str, line: int) -> Any:
        if node.hint is not None and (cpp_file or _is_asked_by_pytorch()):
            known = _decide_above_one(node.expr)
            if known == bool(node.hint):
                return known
        return record(node, cpp_file, line)

    patch = mock.patch.object(sym_node.SymNode, "guard_bool", answer)
    with _config.patch(backed_size_oblivious=True), patch:
        yield


def exclude_squeezed(node: torch.fx.Node) -> None:
    """A squeeze is the one operator whose result changes where a size is 1."""
    if str(node.target).startswith(("aten.squeeze.", "aten.squeeze_")):
        shape = node.args[0].meta["val"].shape
        dims = node.args[1] if len(node.args) > 1 else range(len(shape))
        for dim in [dims] if isinstance(dims, int) else dims:
            if shape and isinstance(shape[dim], torch.SymInt):
                bool(shape[dim] == 1)
