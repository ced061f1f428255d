# REQUIRES: cuda-doubles
# RUN: env LD_PRELOAD=%{build}/lib/doubles/libpreloaded.so %torch %s
"""An ONNX file runs on the CUDA doubles."""

from onnx_graphs import check, write_layers

import harness
from harness import normal


def test_sizes_follow_each_other():
    calls = [[normal(*sizes, 64), normal(*sizes)] for sizes in [(4, 3), (7, 5)]]
    program = check(write_layers(external=True), *calls, device="cuda", stages=2, microbatches=2)
    assert program.report["device"] == "cuda"


harness.main()
