"""Captures each GPT-2 layer's input, as a quantiser's calibration needs, and checks it."""

import sys

import torch

import baton
import models

TOLERANCE = 1e-3


def find_layers(model: torch.nn.Module) -> list[str]:
    return [name for name, layer in model.named_modules() if type(layer).__name__ == "GPT2Block"]


def main() -> None:
    model, inputs = models.gpt2()
    layers = find_layers(model.eval())
    fast = baton.compile(model, stages=2, microbatches=4, captures=layers)
    fast(*inputs)

    hooked = []
    for name in layers:
        model.get_submodule(name).register_forward_pre_hook(lambda _, args: hooked.append(args[0]))
    with torch.no_grad():
        model(*inputs)
    for name, tensor in zip(layers, hooked, strict=True):
        error = (fast.captures[name] - tensor).abs().max() / tensor.abs().max()
        print(f"  {name}: {tuple(tensor.shape)}, {error:.1e} from PyTorch's hook")
        if not error <= TOLERANCE:
            sys.exit(f"FAILED: that is more than {TOLERANCE}")


if __name__ == "__main__":
    main()
