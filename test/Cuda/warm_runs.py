# DEFINE: %{doubles} = env LD_LIBRARY_PATH=%{build}/lib/doubles BATON_DOUBLE_FAULTS=embedded
# RUN: %{doubles} BATON_DOUBLE_GPUS=2 BATON_DOUBLE_SEED=1 %python %s
# RUN: %{doubles} BATON_DOUBLE_GPUS=1 BATON_DOUBLE_SEED=2 %python %s
# RUN: %{doubles} BATON_DOUBLE_GPUS=2 BATON_DOUBLE_SEED=3 CUDA_DEVICE_MAX_CONNECTIONS=1 %python %s
"""A warm run on tensors that are on the GPU replays graphs, and never waits on the host."""

import os
from collections import Counter
from ctypes import byref, c_size_t
from unittest import mock

import numpy as np

import gpu
import harness
from capi import Program
from device_tensors import Gpu, driver
from harness import Model, assert_close, normal
from programs import Mlp

MLP = Mlp("?", 8, 8)
FIRST, LAST = Gpu(0), Gpu(int(os.environ["BATON_DOUBLE_GPUS"]) - 1)
COLD = ["allocate", "allocate in stream order", "capture a graph"]


def load(stages, microbatches):
    return Program(Model(MLP.source, stages, microbatches, weights=MLP.weights, flags=gpu.CUDA))


def run_mlp(program, rows, last):
    """Each run's tensors are at new addresses. Returns how often the doubles did what."""
    (expected,) = MLP(x := normal(rows, 8))
    source = FIRST.upload(FIRST.empty(x), x)
    program.bind("Output", 0, target := last.empty(expected))
    with gpu.logged() as log:
        program.run(source, stream=FIRST.stream)
    assert_close([last.download(target)], [expected])
    return Counter(log)


def assert_warm(log):
    assert not any(
        log[line] for line in [*COLD, "the host has waited", "copy to or from the host"]
    ), log


def test_lengths_take_turns():
    lengths = [4, 100, 9, 37, 5]
    for stages, last in ((1, FIRST), (2, LAST)):
        with load(stages, 4) as program:
            firsts = [run_mlp(program, rows, last) for rows in lengths]
            assert all(log["capture a graph"] for log in firsts), firsts
            for rows in [*lengths, *reversed(lengths)]:
                assert_warm(log := run_mlp(program, rows, last))
                # Only the launches that touch the caller's tensors go by themselves.
                assert log["launch a graph"] == 4 * stages and log["launch a kernel"] <= 4 * 2, log


def test_only_ranks_that_share_a_gpu_wait_for_a_collective():
    source = """!t = tensor<4x3xf32>
    func.func @main(%w: !t {baton.param = "w"}) -> !t {
      %ticket = baton.all_reduce sum %w : !t
      %sum = baton.wait %ticket : !baton.ticket<!t>
      %y = math.exp %sum : !t
      return %y : !t
    }"""
    w = normal(4, 3)
    with Program(Model(source, weights={"w": w}, flags=[*gpu.CUDA, "--width=2"])) as program:
        program.run()
        with gpu.logged() as log:
            program.run()
        assert_close([program.get().view()], [np.exp(2 * w)])
    assert ("the host has waited" in log) == (LAST.index == FIRST.index), log


def get_used_bytes():
    FIRST.enter()
    driver.cuMemGetInfo_v2(byref(free := c_size_t()), byref(total := c_size_t()))
    return total.value - free.value


def test_what_is_kept_is_bounded():
    def measure(program, lengths):
        before = get_used_bytes()
        with gpu.logged() as log:
            for rows in lengths:
                program.run(x := normal(rows, 8))
                assert_close([program.get().view()], MLP(x))
        return get_used_bytes() - before, log.count("capture a graph") - log.count(
            "destroy a graph"
        )

    with load(1, 1) as program:
        largest, _ = measure(program, [140])
    with load(1, 1) as program:
        used, graphs = measure(program, range(1, 141))
    assert used <= 4 * largest and 0 < graphs <= 128, (used, largest, graphs)


def test_kept_memory_gives_way_to_a_larger_run():
    with load(1, 1) as program:
        before = get_used_bytes()
        program.run(normal(600, 8))
        needed = get_used_bytes() - before
    with load(1, 1) as program, mock.patch.dict(os.environ):
        os.environ["BATON_DOUBLE_MEMORY"] = str(get_used_bytes() + needed)
        for rows in (200, 600, 200, 600):
            program.run(x := normal(rows, 8))
            assert_close([program.get().view()], MLP(x))


def test_a_larger_run_can_offload_more():
    source = """!t = tensor<?xf32>
    func.func @main(%x: !t) -> !t {
      %done = baton.offload ["k"] %x : !t
      %ticket = baton.reload "k" : !t
      %y = baton.wait %ticket : !baton.ticket<!t>
      return %y : !t
    }"""
    with Program(Model(source, flags=gpu.CUDA)) as program:
        for size in (4, 4000, 4):
            program.run(x := normal(size))
            assert_close([program.get().view()], [x])


harness.main()
