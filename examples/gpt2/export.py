"""Exports a traceable torch.nn.Module as a program that Baton runs.

As a command: export.py FILE.py:FUNCTION DIRECTORY, where FUNCTION() returns the
module and a tuple of example inputs.
"""

import argparse
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch.utils import _pytree as pytree
from torch_mlir import fx, ir


class _WeightsAsArguments(torch.nn.Module):
    """Takes the inputs and then the weights, so that no weight becomes a literal."""

    def __init__(self, model: torch.nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        # In a list, the model is no child, and the tracer does not lift its parameters.
        self._model = [model]
        self._names = names

    def forward(self, *arguments: torch.Tensor) -> tuple[torch.Tensor, ...]:
        count = len(arguments) - len(self._names)
        weights = dict(zip(self._names, arguments[count:], strict=True))
        return _tensors(torch.func.functional_call(self._model[0], weights, arguments[:count]))


def _tensors(result: object) -> tuple[torch.Tensor, ...]:
    return tuple(leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor))


def _mark_weights(module: ir.Module, inputs: int, names: Sequence[str]) -> None:
    entry = next(op for op in module.body.operations if op.operation.name == "func.func")
    with module.context:
        marks: list[dict[str, object]] = [{}] * inputs
        marks += [{"baton.param": ir.StringAttr.get(name)} for name in names]
        entry.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(m) for m in marks])


def _save_array(path: Path, tensor: torch.Tensor) -> None:
    # The .npy format has no bfloat16.
    np.save(path, (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy())


def export(
    model: torch.nn.Module,
    inputs: Sequence[torch.Tensor],
    directory: Path,
    *,
    dynamic_batch: bool = False,
) -> None:
    """Writes model.mlir, weights.safetensors, inputN.npy and PyTorch's answer, expectedN.npy.

    With dynamic_batch, dimension 0 of every input is exported as `?`; the example batch must
    then be 2 or more.
    """
    model.eval()
    # Both iterators give a tied tensor once.
    named = [*model.named_parameters(), *model.named_buffers()]
    weights = {name: tensor.detach().contiguous() for name, tensor in named}
    options: dict[str, Any] = {}
    if dynamic_batch:
        rows = [{0: torch.export.Dim.DYNAMIC}] * len(inputs)
        options["dynamic_shapes"] = (tuple(rows + [None] * len(weights)),)
        options["experimental_support_mutation"] = True
    with torch.no_grad():
        expected = _tensors(model(*inputs))
        module = fx.export_and_import(
            _WeightsAsArguments(model, list(weights)),
            *inputs,
            *weights.values(),
            output_type="linalg-on-tensors",
            **options,
        )
    _mark_weights(module, len(inputs), list(weights))

    directory.mkdir(parents=True, exist_ok=True)
    (directory / "model.mlir").write_text(module.operation.get_asm())
    save_file(weights, directory / "weights.safetensors")
    for index, tensor in enumerate(inputs):
        _save_array(directory / f"input{index}.npy", tensor)
    for index, tensor in enumerate(expected):
        _save_array(directory / f"expected{index}.npy", tensor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("factory", metavar="FILE.py:FUNCTION")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--dynamic-batch", action="store_true", help="export the batch as `?`")
    options = parser.parse_args()
    file, _, function = options.factory.rpartition(":")
    if not Path(file).is_file():
        parser.error(f"expected FILE.py:FUNCTION with an existing file, got {options.factory}")
    factory = runpy.run_path(file).get(function)
    if factory is None:
        parser.error(f"{file} defines no {function}")
    model, inputs = factory()
    export(model, inputs, options.directory, dynamic_batch=options.dynamic_batch)


if __name__ == "__main__":
    main()
