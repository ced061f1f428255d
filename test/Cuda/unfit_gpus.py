# REQUIRES: torch
# RUN: %python %s
"""A GPU that is absent, too old or too small: baton-run and Python say which, and what to do."""

import os
from unittest import mock

import gpu
import harness
from gpu import refuse_in_python
from harness import assert_mentions

MODEL = gpu.transformer(2, 2)


def check(fragments, model=MODEL, **settings):
    with gpu.doubles(**settings):
        assert_mentions(model.fail(gpu.TOKENS, status=3), *fragments)
        assert_mentions(refuse_in_python(model), *fragments)


def test_no_gpu():
    check(["CUDA finds no GPU", "nvidia-smi", "--device host"], gpus=0)


def test_no_gpu_of_that_number():
    with gpu.doubles(gpus=2):
        message = refuse_in_python(MODEL, device="cuda:2")
    assert_mentions(message, "there is no GPU 2; CUDA finds 2", "CUDA_VISIBLE_DEVICES")


def test_too_old_for_baton():
    check(["a simulated GPU (sm_75), is too old", "needs sm_80 or later", "--device host"], arch=75)


def test_too_old_for_the_program():
    model = gpu.transformer(1, 1, [*gpu.CUDA, "--cuda-arch=sm_90"])
    check(["(sm_86), is too old", "compile it with --cuda-arch sm_86"], model, arch=86)


def test_an_old_driver():
    check(["driver is too old", "supports CUDA 11.8", "update the driver"], driver=11080)


def test_a_driver_that_lacks_a_function():
    folder = harness.new_directory()
    command = [os.environ["CXX"], "-shared", "-xc++", "-", "-o", folder / "libcuda.so.1"]
    harness.invoke(*command, input="")
    with mock.patch.dict(os.environ, LD_LIBRARY_PATH=str(folder)):
        for message in (MODEL.fail(gpu.TOKENS, status=3), refuse_in_python(MODEL)):
            assert_mentions(message, "driver is too old", "CUDA 12.4 or later")


def test_a_driver_too_old_for_the_kernels():
    model = gpu.transformer(1, 1, [*gpu.CUDA, "--cuda-arch=sm_100"])
    check(["driver is too old for kernels", "compile with --cuda-arch sm_80"], model, arch=100)


def test_too_small():
    # The first has no room for cuBLASLt's workspace, and the second none for the model.
    for memory in (8 << 20, (32 << 20) + 50_000):
        fragments = ["out of memory", "GPU 0, a simulated GPU", f"of its {memory >> 20} MiB free"]
        check([*fragments, "more stages", "--memory-budget"], gpu.transformer(1, 1), memory=memory)


harness.main()
