"""Exports a traceable torch.nn.Module as a program that Baton runs.

As a command: export.py FILE.py:FUNCTION DIRECTORY, where FUNCTION() returns the
module and a tuple of example inputs.
"""

import argparse
import runpy
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.utils import _pytree as pytree

import baton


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
    answer: Path | None = None,
) -> None:
    """Writes model.mlir, weights.safetensors, inputN.npy and PyTorch's answer, expectedN.npy.

    With dynamic_batch, dimension 0 of every input is exported as `?`. The first input of each
    submodule in `captures` is offloaded under its name. `answer` is an earlier export whose
    answer is taken, which spares running a narrow model where PyTorch is slow at that.
    """
    model.eval()
    baton.export(
        model,
        tuple(inputs),
        {},
        directory,
        captures=captures,
        dynamic="batch" if dynamic_batch else False,
    )
    for index, tensor in enumerate(inputs):
        _save_array(directory / f"input{index}.npy", tensor)
    if answer:
        for path in answer.glob("expected*.npy"):
            shutil.copy(path, directory)
        return
    with torch.no_grad():
        leaves = pytree.tree_leaves(model(*inputs))
    for index, tensor in enumerate(leaf for leaf in leaves if isinstance(leaf, torch.Tensor)):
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
    try:
        export(
            model,
            inputs,
            options.directory,
            dynamic_batch=options.dynamic_batch,
            captures=options.capture,
        )
    except baton.Error as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
