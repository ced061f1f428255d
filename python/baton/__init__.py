"""Runs a PyTorch model, or an MLIR program, as a pipeline. Only the first needs PyTorch."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._errors import Error
from ._generator import Generator
from ._markers import cut, offload, yield_
from ._options import Options, to_path
from ._pipeline import Pipeline
from ._program import Program
from ._prompts import PromptError

if TYPE_CHECKING:
    import jax
    import torch
    from typing_extensions import Unpack

__all__ = [
    "Error",
    "Generator",
    "Options",
    "Pipeline",
    "Program",
    "PromptError",
    "compile",
    "cut",
    "export",
    "load",
    "offload",
    "yield_",
]
__version__: str = _native.version


def _require_torch() -> None:
    try:
        import torch  # noqa: F401
    except ImportError as error:
        raise Error("a PyTorch model needs PyTorch; install it with pip install torch") from error


def compile(
    model: torch.nn.Module,
    *,
    weights: str | os.PathLike[str] | None = None,
    captures: Sequence[str] = (),
    dynamic: bool | Literal["batch"] = True,
    **options: Unpack[Options],
) -> Pipeline:
    """Gives a pipeline that is called like `model`, and compiles it at the first call.

    `weights` is a checkpoint, or a model's name on the hub, to read in place of the model's own.
    `captures` names submodules whose first input is kept. `dynamic` says which sizes may change
    without another compile: all that can, only the batch, or none.
    """
    _require_torch()
    from ._torch.model import Model

    return Model(model, weights, captures, dynamic, options)


def export(
    model: torch.nn.Module,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    folder: str | os.PathLike[str],
    *,
    captures: Sequence[str] = (),
    dynamic: bool | Literal["batch"] = True,
) -> None:
    """Writes model.mlir and weights.safetensors for the call `model(*args, **kwargs)`."""
    _require_torch()
    from ._torch.files import export_files

    export_files(model, args, kwargs or {}, folder, captures, dynamic)


def load(
    program: str | os.PathLike[str] | jax.export.Exported,
    *,
    weights: Any = None,
    **options: Unpack[Options],
) -> Program:
    """Loads an artefact, or compiles an MLIR source, an ONNX file or what `jax.export` gave.

    `weights` is a checkpoint, named arrays, or a JAX function's first argument.
    """
    if hasattr(program, "mlir_module_serialized"):
        from ._jax import JaxProgram

        return JaxProgram(program, weights, options)
    if type(program).__module__.startswith("jax"):
        raise Error("a JAX function must be exported first; pass jax.export.export(f)(*arguments)")
    path = to_path(program, "the program")
    if ".stablehlo" in path.suffixes and not path.is_dir():
        from ._jax import StablehloProgram

        return StablehloProgram(path, weights, options)
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        from ._onnx import OnnxProgram

        return OnnxProgram(path, weights, options)
    return Program(path, weights, options)
