# REQUIRES: gpu
# RUN: %torch %s
"""Models and tensors that are on a GPU. It needs a real one, since PyTorch uses it too."""

import importlib
import sys
from functools import partial
from pathlib import Path

import torch

import baton
from harness import new_directory, run_cases
from torch_models import Function, assert_agrees, check, mlp, refuse

sys.path.append(str(Path(__file__).with_name("Inputs")))
zoo = importlib.import_module("zoo")
torch.backends.cudnn.allow_tf32 = False


def to_gpu(args, kwargs):
    return torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.cuda, (args, kwargs))


def run_architecture(name):
    model = zoo.MODELS[name]()[0].cuda()
    fast = baton.compile(model, stages=2, microbatches=1 if name in zoo.ROWS_MIX else 2)
    for shape in [(4, 12), (3, 9)]:
        args, kwargs = to_gpu(*zoo.MODELS[name](*shape)[1:])
        check(fast, model, *args, tolerance=2e-4, **kwargs)
    assert fast.report["device"] == "cuda"


def test_tensors_stay_on_the_gpu():
    model, x = mlp().cuda(), torch.randn(6, 8, device="cuda")
    for stages in (1, 2):
        fast = baton.compile(model, stages=stages, microbatches=2)
        check(fast, model, x)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            fast(x)
        names = {event.name for event in profile.events()}
        assert any("map_" in name for name in names), names
        assert not any("HtoD" in name for name in names), names
        assert "<svg" in fast.timeline()


def test_a_call_follows_the_callers_stream():
    model = Function(lambda x: x * 2)
    fast, x = baton.compile(model), torch.zeros(1 << 20, device="cuda")
    fast(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        assert_agrees(fast(x.add_(1)), torch.full_like(x, 2))


def test_a_model_on_the_host_runs_on_the_gpu():
    model = mlp().bfloat16()
    fast = baton.compile(model, device="cuda", stages=2, captures=["2"])
    x = torch.randn(6, 8).bfloat16()
    check(fast, model, x, tolerance=2e-2)
    assert_agrees(fast.captures["2"], model[:2](x), 2e-2)


def test_a_failed_check_leaves_the_gpu_usable():
    model = torch.nn.Embedding(5, 4).cuda().eval()
    fast, ids = baton.compile(model), torch.arange(5, device="cuda")
    refuse(lambda: fast(ids + 1), "out of range")
    check(fast, model, ids)


def test_load_and_torch_compile():
    model, x, folder = mlp().cuda(), torch.randn(6, 8, device="cuda"), new_directory()
    for dynamic in (False, True):
        baton.export(model, (x,), {}, folder, dynamic=dynamic)
        program = baton.load(folder / "model.mlir", weights=folder, device="cuda")
        assert_agrees(program(x)[0], model(x))
    check(torch.compile(model, backend="baton"), model, x)


cases = {name: function for name, function in globals().items() if name.startswith("test_")}
run_cases(cases | {name: partial(run_architecture, name) for name in zoo.MODELS}, sys.argv[1:])
