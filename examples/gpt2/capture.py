"""Captures each GPT-2 layer's input, as a quantiser's calibration needs, and checks it."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file

import models
from export import export, record_inputs

TOLERANCE = 1e-3


def find_layers(model: torch.nn.Module) -> list[str]:
    return [name for name, layer in model.named_modules() if type(layer).__name__ == "GPT2Block"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--directory", type=Path, required=True, help="where the files go")
    options = parser.parse_args()
    directory: Path = options.directory

    model, inputs = models.gpt2()
    layers = find_layers(model)
    print(f"Exporting {models.NAME} with {len(layers)} offloads to {directory}", flush=True)
    export(model, inputs, directory, captures=layers)
    command = [str(options.tools.resolve() / "baton-run"), "model.mlir", "--input=input0.npy"]
    command += ["--stages=2", "--microbatches=4", "--weights=weights.safetensors"]
    command += ["--output=out", "--captures=captures.safetensors"]
    if status := subprocess.run(command, cwd=directory, check=False).returncode:
        sys.exit(status)

    with torch.no_grad(), record_inputs(model, layers) as hooked:
        model(*inputs)
    captures = load_file(directory / "captures.safetensors")
    for name, tensor in hooked.items():
        error = np.abs(captures[name] - tensor.numpy()).max() / float(tensor.abs().max())
        print(f"  {name}: {captures[name].shape}, {error:.1e} from PyTorch's hook")
        if not error <= TOLERANCE:
            sys.exit(f"FAILED: that is more than {TOLERANCE}")


if __name__ == "__main__":
    main()
