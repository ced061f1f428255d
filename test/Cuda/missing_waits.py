# RUN: %python %s
"""The doubles bite: without a stream's event waits, some seed gives a wrong answer."""

import subprocess

import numpy as np

import gpu
import harness

# A rank makes its streams in this order.
COMPUTE, _, DOWNLOADS, FIRST_LINK = range(4)

SOURCE = """
!t = tensor<12x8xf32>
func.func @main(%x: !t) -> (!t, !t) {
  %a = math.exp %x : !t
  %b = baton.cut %a : !t
  %y = arith.addf %b, %x : !t
  return %a, %y : !t, !t
}
"""
X = harness.normal(12, 8)
EXPECTED = [np.exp(X), np.exp(X) + X]


def is_right(model, **settings):
    output = harness.new_directory()
    with gpu.doubles(**settings):
        command = map(str, model.command([X], "--output", output))
        status = subprocess.run(list(command), capture_output=True, timeout=300).returncode
    assert status == 0, f"the run ended with {status}"
    return all(map(np.allclose, harness.read_outputs(output), EXPECTED))


def check_noticed(stream):
    model = harness.Model(SOURCE, 2, 6, flags=gpu.CUDA)
    for seed in range(100):
        assert is_right(model, seed=seed)
        if not is_right(model, seed=seed, drop_waits=stream):
            return
    raise AssertionError(f"nothing went wrong without the waits of stream {stream}")


def test_compute_waits_for_uploads():
    check_noticed(COMPUTE)


def test_downloads_wait_for_compute():
    check_noticed(DOWNLOADS)


def test_transfers_wait_for_compute():
    check_noticed(FIRST_LINK)


harness.main()
