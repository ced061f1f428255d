# RUN: %python %s
"""A fault on a GPU ends the run with status 3, its cause, and no output."""

import numpy as np

import gpu
import harness
from harness import assert_mentions

MODEL = gpu.transformer(2, 6)


def fail(*flags, inputs=gpu.TOKENS, mpi=False, **settings):
    with gpu.doubles(**settings) as log:
        return MODEL.fail(inputs, *flags, status=3, mpi=mpi), log


def test_no_gpu():
    for mpi in (False, True):
        assert_mentions(fail(gpus=0, mpi=mpi)[0], "CUDA finds no GPU", "--device host")


def test_out_of_memory():
    assert_mentions(fail(memory=(32 << 20) + 50_000)[0], "out of memory")


def test_index_out_of_range_in_a_kernel():
    tokens = np.load(gpu.TOKENS[0])
    tokens[4, 3] = 10**9
    for seed, gpus in enumerate((8, 1, 8, 1)):
        message, _ = fail(inputs=[tokens], seed=seed, gpus=gpus, mpi=seed > 1)
        assert_mentions(message, "model.mlir:", "index", "(rank 0)")


def test_asynchronous_error_aborts_the_communicators():
    message, log = fail(faults="nccl-error")
    assert_mentions(message, "NCCL failed between rank", "network error")
    assert log.count("abort a communicator") == 2
    assert_mentions(fail(faults="nccl-error", mpi=True)[0], "NCCL failed between rank")


def test_timeout_aborts_the_communicators():
    for serial in (False, True):
        message, log = fail("--timeout=2", faults="nccl-hang", serial=serial)
        assert_mentions(message, "has waited 2 s", "raise --timeout")
        assert log.count("abort a communicator") == 2


def test_a_peer_that_never_connects():
    assert_mentions(fail(faults="connect-fails")[0], "NCCL failed between rank 0 and rank 1")


def test_abort_that_never_returns():
    for mpi in (False, True):
        assert_mentions(fail(faults="nccl-error,abort-hangs", mpi=mpi)[0], "NCCL failed")


def test_kernels_for_a_newer_gpu():
    model = gpu.transformer(1, 1, [*gpu.CUDA, "--cuda-arch=sm_100"])
    with gpu.doubles():
        assert_mentions(model.fail(gpu.TOKENS, status=3), "--cuda-arch sm_100", "(sm_90)")


def test_truncated_ptx():
    model = gpu.transformer(1, 1)
    ptx = model.path / "kernels.ptx"
    ptx.write_text(ptx.read_text()[:-9])
    assert_mentions(model.fail(gpu.TOKENS, status=1), ptx, "compile the artefact again")


harness.main()
