"""Where in the user's Python an operator, or an error, comes from."""

import contextlib
import os
import re
import traceback
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple
from unittest import mock

import torch

from .._errors import Error

_BATON = os.path.dirname(os.path.dirname(__file__)) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS = os.path.join(_TORCH, "nn", "modules", "")
_TRACING = os.path.join(os.path.dirname(__file__), "tracing.py")
_CONTEXTLIB = contextlib.__file__
#: The name of the user's model in the module that is traced.
ROOT = "model"


class Place(NamedTuple):
    file: str
    line: int
    module: str

    def error(self, message: str) -> Error:
        return Error(f"{self.file}:{self.line}: {message} (in {self.module})")


def locate_model(model: torch.nn.Module) -> Place:
    forward = type(model).forward
    while hasattr(forward, "__wrapped__"):
        forward = forward.__wrapped__
    code = getattr(forward, "__code__", None)
    file, line = (code.co_filename, code.co_firstlineno) if code else ("<unknown>", 1)
    return Place(file, line, type(model).__name__)


def choose_line(frames: Iterable[tuple[str, int]]) -> tuple[str, int] | None:
    """Innermost first: the first frame outside PyTorch, or else in one of its layers."""
    layer = None
    for file, line in frames:
        if file == _TRACING:
            break
        if not file.startswith((_TORCH, _BATON, "<eval", "<frozen", _CONTEXTLIB)):
            return file, line
        if not layer and file.startswith(_LAYERS) and not file.endswith(os.sep + "module.py"):
            layer = file, line
    return layer


def _choose(frames: Sequence[tuple[str, int]], module: str, fallback: Place) -> Place:
    file, line = choose_line(reversed(frames)) or (fallback.file, fallback.line)
    return Place(file, line, module or fallback.module)


def keeping_lines() -> AbstractContextManager[object]:
    """By itself a tracer keeps only the lines of functions that are named `forward`."""

    def keep(_: object, stack: traceback.StackSummary) -> traceback.StackSummary:
        chosen = choose_line((frame.filename, frame.lineno or 0) for frame in reversed(stack))
        return traceback.StackSummary.from_list([(*chosen, "forward", "")] if chosen else [])

    return mock.patch.object(
        torch.fx.proxy.TracerBase, "_filter_traceback_frames", keep, create=True
    )


def locate_node(node: torch.fx.Node, fallback: Place) -> Place:
    lines = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    module = paths[-1].partition(".")[2] if paths and paths[-1].startswith(ROOT) else ""
    return _choose([(file, int(line)) for file, line in lines], module, fallback)


def locate_error(error: BaseException, model: torch.nn.Module) -> Place:
    names = {id(module): name for name, module in model.named_modules()}
    frames: list[tuple[str, int]] = []
    module = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        owner = id(frame.f_locals.get("self"))
        module = names.get(owner, module)
        # Only what the model's own code has called, and not the library below an operator.
        if (frames or owner in names) and "sympy" not in frame.f_code.co_filename:
            frames.append((frame.f_code.co_filename, line))
        if frames and frame.f_code.co_name == "__torch_dispatch__":
            break
    return _choose(frames, module, locate_model(model))
