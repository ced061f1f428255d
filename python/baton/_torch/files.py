"""Writes a model's program and weights, for the tools."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors
import torch
from safetensors.torch import save_file

from .._compiler import SAVED_WEIGHTS
from .._errors import Error
from .._options import PathLike, to_path
from .exporter import Exporter, Types
from .sizes import TensorType
from .structure import Structure, take_call_apart
from .tracing import Call, Dynamic, check_captures
from .weights import Weights, require_eval


def check_model(model: torch.nn.Module, captures: Sequence[str], dynamic: Dynamic) -> None:
    if not isinstance(model, torch.nn.Module):
        raise Error(
            f"the model is a {type(model).__name__}; pass a torch.nn.Module, or for a function "
            'use torch.compile(function, backend="baton")'
        )
    if dynamic not in (True, False, "batch"):
        raise Error(f'dynamic= takes True, False or "batch", not {dynamic!r}')
    check_captures(model, captures)


def describe_inputs(arguments: Structure, tensors: Sequence[torch.Tensor]) -> Types:
    for name, tensor in zip(arguments.name_tensors(), tensors, strict=True):
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise Error(f"{name} is not a dense tensor; convert it to one")
    return tuple(TensorType(tensor.dtype, tuple(tensor.shape)) for tensor in tensors)


def _replace(path: Path, write: Callable[[Path], object]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".baton-", dir=path.parent) as folder:
            write(Path(folder, path.name))
            os.replace(Path(folder, path.name), path)
    except (OSError, safetensors.SafetensorError) as error:
        raise Error(f"{path}: cannot write it: {error}; choose another place") from None


def write_weights(weights: Mapping[str, torch.Tensor], path: Path) -> None:
    # safetensors refuses tensors that overlap.
    storages = [tensor.untyped_storage().data_ptr() for tensor in weights.values()]
    own = {
        name: tensor.clone() if storages.count(storage) > 1 else tensor
        for (name, tensor), storage in zip(weights.items(), storages, strict=True)
    }
    _replace(path, lambda temporary: save_file(own, temporary))


def save_beside_artefact(weights: Path | Mapping[str, torch.Tensor], folder: Path) -> None:
    saved = folder / SAVED_WEIGHTS
    if not isinstance(weights, Path):
        write_weights(weights, saved)
    elif saved.exists() and not (saved.samefile(weights) or folder.samefile(weights)):
        raise Error(f"{saved} holds other weights than {weights}; remove it, or pass weights=")


def export_files(
    model: torch.nn.Module,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    folder: PathLike,
    captures: Sequence[str],
    dynamic: Dynamic,
) -> None:
    check_model(model, captures, dynamic)
    require_eval(model)
    folder = to_path(folder, "the folder")
    if not isinstance(args, tuple | list):
        raise Error(f"the arguments are a {type(args).__name__}; pass a tuple, such as (x,)")
    tensors: list[torch.Tensor] = []
    arguments = take_call_apart(args, kwargs, tensors)
    weights = Weights(model)
    exporter = Exporter(weights, Call(model, arguments, captures, is_split=True), dynamic, None)
    export, _ = exporter.find(describe_inputs(arguments, tensors), torch.device("cpu"))
    if not weights.is_meta:
        write_weights(weights.gather(), Path(folder, "weights.safetensors"))
    _replace(Path(folder, "model.mlir"), lambda path: path.write_text(export.program.text))
