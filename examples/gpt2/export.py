"""Exports a traceable torch.nn.Module as a program that Baton runs.

As a command: export.py FILE.py:FUNCTION DIRECTORY, where FUNCTION() returns the
module and a tuple of example inputs.
"""

import argparse
import runpy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch.utils import _pytree as pytree
from torch_mlir import fx, ir


@contextmanager
def record_inputs(
    model: torch.nn.Module, names: Sequence[str]
) -> Iterator[dict[str, torch.Tensor]]:
    """Gives a dictionary in which hooks put the first input of each named submodule."""
    recorded: dict[str, torch.Tensor] = {}

    def record(name: str, _: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> None:
        recorded[name] = inputs[0]

    with ExitStack() as hooks:
        for name in names:
            hook = model.get_submodule(name).register_forward_pre_hook(partial(record, name))
            hooks.callback(hook.remove)
        yield recorded


class _WeightsAsArguments(torch.nn.Module):
    """Takes the inputs and then the weights, so that no weight becomes a literal.

    Returns the outputs and then the captures.
    """

    def __init__(
        self, model: torch.nn.Module, names: Sequence[str], captures: Sequence[str]
    ) -> None:
        super().__init__()
        # In a list, the model is no child, and the tracer does not lift its parameters.
        self._model = [model]
        self._names = names
        self._captures = captures

    def forward(self, *arguments: torch.Tensor) -> tuple[torch.Tensor, ...]:
        count = len(arguments) - len(self._names)
        weights = dict(zip(self._names, arguments[count:], strict=True))
        with record_inputs(self._model[0], self._captures) as captured:
            outputs = torch.func.functional_call(self._model[0], weights, arguments[:count])
        return _tensors([outputs, [captured[name] for name in self._captures]])


def _tensors(result: object) -> tuple[torch.Tensor, ...]:
    return tuple(leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor))


def _find_entry(module: ir.Module) -> ir.OpView:
    return next(op for op in module.body.operations if op.operation.name == "func.func")


def _offload_results(module: ir.Module, keys: Sequence[str]) -> None:
    """Replaces the entry's last results by offloads, each right after the op that makes it."""
    entry = _find_entry(module)
    body = entry.regions[0].blocks[0]
    terminator = body.operations[len(body.operations) - 1]
    results = list(terminator.operands)
    kept = results[: len(results) - len(keys)]
    module.context.allow_unregistered_dialects = True
    with module.context, entry.location:
        for key, value in zip(keys, results[len(kept) :], strict=True):
            is_argument = isinstance(value.owner, ir.Block)
            offload = ir.Operation.create(
                "baton.offload",
                results=[ir.Type.parse("!baton.ticket<>")],
                operands=[value],
                attributes={"keys": ir.ArrayAttr.get([ir.StringAttr.get(key)])},
                ip=ir.InsertionPoint.at_block_begin(body),
            )
            if not is_argument:
                offload.move_after(value.owner)
        ir.Operation.create("func.return", operands=kept, ip=ir.InsertionPoint(terminator))
        terminator.erase()
        signature = ir.FunctionType.get([a.type for a in body.arguments], [v.type for v in kept])
        entry.attributes["function_type"] = ir.TypeAttr.get(signature)


def _mark_weights(module: ir.Module, inputs: int, names: Sequence[str]) -> None:
    entry = _find_entry(module)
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
    captures: Sequence[str] = (),
) -> None:
    """Writes model.mlir, weights.safetensors, inputN.npy and PyTorch's answer, expectedN.npy.

    With dynamic_batch, dimension 0 of every input is exported as `?`; the example batch must
    then be 2 or more. The first input of each submodule in `captures` is offloaded under its name.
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
            _WeightsAsArguments(model, list(weights), captures),
            *inputs,
            *weights.values(),
            output_type="linalg-on-tensors",
            **options,
        )
    _mark_weights(module, len(inputs), list(weights))
    if captures:
        _offload_results(module, captures)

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
    parser.add_argument(
        "--capture", action="append", default=[], metavar="MODULE", help="offload its first input"
    )
    options = parser.parse_args()
    file, _, function = options.factory.rpartition(":")
    if not Path(file).is_file():
        parser.error(f"expected FILE.py:FUNCTION with an existing file, got {options.factory}")
    factory = runpy.run_path(file).get(function)
    if factory is None:
        parser.error(f"{file} defines no {function}")
    model, inputs = factory()
    export(
        model,
        inputs,
        options.directory,
        dynamic_batch=options.dynamic_batch,
        captures=options.capture,
    )


if __name__ == "__main__":
    main()
