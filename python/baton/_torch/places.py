"""Where in the user's Python an operator, or an error, comes from."""

import os
import re
import traceback
from collections.abc import Sequence
from typing import NamedTuple

import torch

from .._errors import Error

_BATON = os.path.dirname(os.path.dirname(__file__)) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_LAYERS = os.path.join(_TORCH, "nn", "modules", "")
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


def _choose(frames: Sequence[tuple[str, int]], module: str, fallback: Place) -> Place:
    """The innermost line outside PyTorch, or else in one of its layers."""
    own = [
        frame for frame in frames if not frame[0].startswith((_TORCH, _BATON, "<eval", "<frozen"))
    ]
    layers = [f for f in frames if f[0].startswith(_LAYERS) and not f[0].endswith("module.py")]
    file, line = (own or layers or [(fallback.file, fallback.line)])[-1]
    return Place(file, line, module or fallback.module)


def locate_node(node: torch.fx.Node, fallback: Place) -> Place:
    lines = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    module = paths[-1].partition(".")[2] if paths and paths[-1].startswith(ROOT) else ""
    return _choose([(file, int(line)) for file, line in lines], module, fallback)


def locate_error(error: BaseException, model: torch.nn.Module) -> Place:
    names = {id(module): name for name, module in model.named_modules()}
    frames, module = [], ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        owner = id(frame.f_locals.get("self"))
        module = names.get(owner, module)
        # Only what the model's own code has called, and not the library below an operator.
        if (frames or owner in names) and "sympy" not in frame.f_code.co_filename:
            frames.append((frame.f_code.co_filename, line))
        if frames and frame.f_code.co_name == "__torch_dispatch__":
            break
    return _choose(frames, module, locate_model(model))
