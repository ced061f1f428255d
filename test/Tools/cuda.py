# RUN: %python %s
"""Compiling for CUDA needs no GPU, and running without one says so."""

import os
import shutil
from unittest import mock

import gpu
import harness
from harness import assert_mentions, invoke, refuse

SINE = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.sin %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""


def test_without_a_driver_or_gpu():
    model = gpu.transformer(2, 2)
    with mock.patch.dict(os.environ, {"CUDA_VISIBLE_DEVICES": ""}):
        for mpi in (False, True):
            message = model.fail(gpu.TOKENS, "--device=cuda", status=3, mpi=mpi)
            assert_mentions(message, "CUDA", "GPU", "--device host")


def test_the_toolkit_is_needed_only_for_libdevice():
    with mock.patch.dict(os.environ, {"CUDA_HOME": str(harness.new_directory())}):
        ptx = (gpu.transformer(1, 1).path / "kernels.ptx").read_text()
        assert_mentions(ptx, ".version 7.0", ".target sm_80", "shfl.sync.bfly")
        assert_mentions(refuse(SINE, flags=gpu.CUDA), "sinf", "libdevice", "CUDA_HOME")


def test_usage():
    assert_mentions(refuse(SINE, flags=["--tf32"], status=2), "need --device cuda")
    assert_mentions(refuse(SINE, flags=[*gpu.CUDA, "--cuda-arch=sm_70"], status=2), "sm_80 or")
    assert_mentions(refuse(SINE, flags=[*gpu.CUDA, "--cuda-arch=sm_99"]), "not a GPU that LLVM")
    message = harness.Model(SINE).fail([harness.normal(4)], "--device=cuda", status=2)
    assert_mentions(message, "already compiled")


def test_baton_run_links_none_of_the_large_libraries():
    libraries = [
        line.split()[0] for line in invoke("ldd", shutil.which("baton-run")).stdout.splitlines()
    ]
    assert any("libc." in library for library in libraries)
    for name in ("cuda", "cublas", "nccl", "mpi", "LLVM", "MLIR"):
        assert not any(f"lib{name}" in library for library in libraries), name


harness.main()
