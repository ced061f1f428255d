"""Runs the zoo as pipelines on CUDA, or the models that are named. `name-bf16` is one in bf16."""

import sys
from functools import partial

import torch
import zoo
from torch.utils import _pytree as pytree

import baton
from harness import run_cases
from torch_models import check, list_tensors

IN_BF16 = ["gpt2", "llama", "bert", "resnet"]


def compile_as_pipeline(name, model):
    return baton.compile(
        model, device="cuda", stages=2, microbatches=1 + (name not in zoo.ROWS_MIX)
    )


def run(name):
    model, args, kwargs = zoo.MODELS[name]()
    fast = compile_as_pipeline(name, model)
    check(fast, model, *args, **kwargs)
    assert (fast.report["device"], fast.report["ranks"]) == ("cuda", 2)


@torch.no_grad()
def run_in_bf16(name):
    """It may be twice as far from f32 as PyTorch's own bf16 is."""
    model, args, kwargs = zoo.MODELS[name]()
    args, kwargs = pytree.tree_map_only(
        torch.Tensor, lambda x: x.bfloat16() if x.is_floating_point() else x, (args, kwargs)
    )
    own = list_tensors(model.bfloat16()(*args, **kwargs))[0]
    got = list_tensors(compile_as_pipeline(name, model)(*args, **kwargs))[0]
    args, kwargs = pytree.tree_map_only(
        torch.Tensor, lambda x: x.float() if x.is_floating_point() else x, (args, kwargs)
    )
    exact = list_tensors(model.float()(*args, **kwargs))[0]
    assert (got - exact).norm() <= 2 * (own - exact).norm(), (got - exact).norm() / exact.norm()


cases = {name: partial(run, name) for name in zoo.MODELS}
usual = [*cases, *(f"{name}-bf16" for name in IN_BF16)]
cases |= {f"{name}-bf16": partial(run_in_bf16, name) for name in zoo.MODELS}
run_cases(cases, sys.argv[1:] or usual)
