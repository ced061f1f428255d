"""Compares a compiled model with PyTorch."""

import torch
from torch.utils import _pytree as pytree

import baton
from harness import assert_mentions


class Function(torch.nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)
        self.eval()

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def list_tensors(result):
    return [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]


def assert_agrees(actual, expected, tolerance=1e-4):
    """Floats may differ by `tolerance` times the largest expected one; all else is exact."""
    assert type(actual) is type(expected), f"a {type(actual)}, not a {type(expected)}"
    for got, wanted in zip(list_tensors(actual), list_tensors(expected), strict=True):
        finite = wanted[wanted.isfinite()].detach()
        is_exact = not (wanted.is_floating_point() or wanted.is_complex()) or not finite.numel()
        allowed = 0 if is_exact else tolerance * max(float(finite.abs().max()), 1e-2)
        torch.testing.assert_close(got, wanted.detach(), rtol=0, atol=allowed, equal_nan=True)


def check(fast, model, *args, tolerance=1e-4, **kwargs):
    with torch.no_grad():
        expected = model(*args, **kwargs)
    assert_agrees(fast(*args, **kwargs), expected, tolerance)


def refuse(action, *fragments):
    try:
        action()
    except baton.Error as error:
        assert_mentions(str(error), *fragments)
    else:
        raise AssertionError(f"nothing was refused, where {fragments} was expected")


def mlp(width=8, layers=3):
    pairs = [(torch.nn.Linear(width, width), torch.nn.Tanh()) for _ in range(layers)]
    return torch.nn.Sequential(*sum(pairs, ())).eval()
