# REQUIRES: cuda-doubles
# RUN: env LD_PRELOAD=%{build}/lib/doubles/libpreloaded.so %torch %s
"""Models whose tensors are on the host run on the CUDA doubles."""

import torch

import baton
import harness
from torch_models import check, mlp


def test_shapes_and_models_follow_each_other():
    for stages in (1, 2):
        model = mlp()
        fast = baton.compile(model, device="cuda", stages=stages, microbatches=2)
        for rows in (6, 3, 9, 6):
            check(fast, model, torch.randn(rows, 8))
        assert fast.report["device"] == "cuda"


harness.main()
