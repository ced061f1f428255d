# RUN: %python %s
"""What a run on GPUs does, and what it reports."""

import json
import os
from unittest import mock

import numpy as np

import gpu
import harness
from harness import Model, assert_close, normal


def run_logged(model, inputs, *flags, mpi=False, **settings):
    report = harness.new_directory() / "report.json"
    with gpu.doubles(**settings) as log:
        outputs = model.run(inputs, "--report", report, *flags, mpi=mpi)
    return outputs, json.loads(report.read_text()), log


def test_each_rank_takes_its_own_gpu_and_uses_nccl():
    model = gpu.transformer(3, 3)
    for mpi in (False, True):
        outputs, report, log = run_logged(model, gpu.TOKENS, mpi=mpi)
        assert_close(outputs, gpu.LOGITS)
        assert (report["device"], report["transport"]) == ("cuda", "nccl")
        assert all(peak > 0 for peak in report["peak_device_bytes"])
        assert {line for line in log if "open" in line} == {f"open GPU {i}" for i in range(3)}
        # Both ends of two edges.
        assert log.count("make a communicator") == 4


def test_nccl_starts_no_thread_for_a_call():
    model = gpu.transformer(2, 3)
    assert "start a thread for a call" not in run_logged(model, gpu.TOKENS)[2]
    # A user can overrule that, and the calls are then queued late.
    with mock.patch.dict(os.environ, NCCL_COMM_BLOCKING="0"):
        for seed in range(8):
            outputs, _, log = run_logged(model, gpu.TOKENS, seed=seed)
            assert_close(outputs, gpu.LOGITS)
            assert "start a thread for a call" in log


SUMMED = """!t = tensor<?xf32>
func.func @main(%x: !t {baton.shard = 0}, %counts: tensor<1xi64>) -> (!t {baton.shard = 0}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %count = tensor.extract %counts[%c0] : tensor<1xi64>
  %n = arith.index_cast %count : i64 to index
  %part = tensor.extract_slice %x[0] [%n] [1] : !t to !t
  %ticket = baton.all_reduce sum OPERAND : !t
  %sum = baton.wait %ticket : !baton.ticket<!t>
  return %sum : !t
}"""


def test_collectives_connect_for_their_sizes_before_the_run():
    x = normal(2, 20_000)
    # No rehearsal can know the size of the second.
    for operand in ("%x", "%part"):
        model = Model(SUMMED.replace("OPERAND", operand), flags=[*gpu.CUDA, "--width=2"])
        outputs, _, log = run_logged(model, [x.ravel(), np.array([20_000])])
        assert_close(outputs, [np.tile(x.sum(0), 2)])
        assert "ncclAllReduce by ring" in log
        assert ("ncclAllReduce by tree" in log) == (operand == "%part")


def test_ranks_that_share_a_gpu_copy():
    model = gpu.transformer(2, 3)
    for mpi, transport in ((False, "threads"), (True, "mpi")):
        outputs, report, log = run_logged(model, gpu.TOKENS, mpi=mpi, gpus=1)
        assert_close(outputs, gpu.LOGITS)
        assert report["transport"] == transport and "make a communicator" not in log
        assert ("copy on the device" in log) != mpi


def test_steady_runs_replay_graphs_and_allocate_nothing():
    model = gpu.transformer(2, 4)
    once, again = (run_logged(model, gpu.TOKENS, f"--repeat={n}")[2] for n in (1, 2))
    # One more run is one more graph for each stage and micro-batch.
    assert again.count("launch a graph") - once.count("launch a graph") >= 2 * 4
    assert again.count("launch a kernel") == once.count("launch a kernel")
    assert "allocate in stream order" not in again


def test_trace_has_the_devices_times():
    path = harness.new_directory() / "trace.json"
    run_logged(gpu.transformer(2, 3), gpu.TOKENS, "--trace", path)
    spans = [e for e in json.loads(path.read_text())["traceEvents"] if e["ph"] == "X"]
    assert {s["cat"] for s in spans} == {"compute", "copy", "send", "recv", "wait"}
    assert all(s["dur"] >= 0 for s in spans)

    def find(rank, category, microbatch):
        wanted = (rank, category, microbatch)
        return [s for s in spans if (s["pid"], s["cat"], s["args"]["microbatch"]) == wanted]

    # The host posts a send long before the device has computed what it sends.
    for microbatch in range(3):
        computed = max(s["ts"] + s["dur"] for s in find(0, "compute", microbatch))
        assert computed > min(s["ts"] for s in find(0, "compute", microbatch))
        assert computed < max(s["ts"] + s["dur"] for s in find(0, "send", microbatch)) + 1


PRODUCT = """
func.func @main(%a: tensor<8x64xf32>, %b: tensor<64x8xf32>) -> tensor<8x8xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x8xf32>
  %y = linalg.matmul ins(%a, %b : tensor<8x64xf32>, tensor<64x8xf32>)
                     outs(%zero : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}
"""


def test_tf32_only_on_request():
    a, b = normal(8, 64), normal(64, 8)
    for flags, least, most in (([], 0, 1e-4), (["--tf32"], 1e-3, 0.1)):
        (y,), _, _ = run_logged(Model(PRODUCT, flags=gpu.CUDA + flags), [a, b])
        assert least <= np.abs(y - a @ b).max() < most


def test_tensors_larger_than_the_staging_ring():
    source = """
    !t = tensor<3x1700000xi32>
    func.func @main(%x: !t) -> tensor<3x4xi32> {
      %y = tensor.extract_slice %x[0, 7] [3, 4] [1, 500000] : !t to tensor<3x4xi32>
      return %y : tensor<3x4xi32>
    }"""
    x = np.arange(3 * 1_700_000, dtype=np.int32).reshape(3, -1)
    model = Model(source, flags=gpu.CUDA)
    for seed in range(3):
        assert_close(run_logged(model, [x], seed=seed)[0], [x[:, 7::500_000]])


# How often the loop runs, and so the size of the second product, is known only from the data.
DATA_DEPENDENT = """
!t = tensor<4x4xf32>
func.func @main(%x: !t, %counts: tensor<1xi64>) -> tensor<?x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant dense<0.0> : !t
  %a = math.tanh %x : !t
  %b = baton.cut %a : !t
  %count = tensor.extract %counts[%c0] : tensor<1xi64>
  %n = arith.index_cast %count : i64 to index
  %power = scf.for %i = %c0 to %n step %c1 iter_args(%p = %b) -> !t {
    %next = linalg.matmul ins(%p, %b : !t, !t) outs(%zero : !t) -> !t
    scf.yield %next : !t
  }
  %rows = tensor.extract_slice %power[0, 0] [%n, 4] [1, 1] : !t to tensor<?x4xf32>
  %y = linalg.matmul ins(%rows, %b : tensor<?x4xf32>, !t)
                     outs(%rows : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
"""


def test_what_cannot_be_rehearsed_still_never_blocks():
    model = Model(DATA_DEPENDENT, flags=gpu.CUDA)
    x = normal(4, 4)
    for seed, count in enumerate((0, 1, 2, 3, 4) * 2):
        outputs, _, log = run_logged(model, [x, np.array([count])], "--repeat=2", seed=seed)
        rows = np.linalg.matrix_power(np.tanh(x), count + 1)[:count]
        assert_close(outputs, [rows + rows @ np.tanh(x)])
        assert "allocate in stream order" in log
        assert "the host has waited" in log or count == 0


harness.main()
