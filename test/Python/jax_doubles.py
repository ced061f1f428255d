# REQUIRES: cuda-doubles
# RUN: env LD_PRELOAD=%{build}/lib/doubles/libpreloaded.so %torch %s
"""An exported function runs on the CUDA doubles."""

import jax
import numpy as np
from jax_checks import assert_agrees, export
from jax_models import make_transformer, scanned_transformer

import baton
import harness


def test_a_transformer_with_a_sort_a_scan_and_a_scatter():
    params, ids = make_transformer(0), harness.integers(0, 96, 6, 5, dtype=np.int32)

    def function(ids):
        logits = scanned_transformer(params, ids)[:, -1]
        penalised = jax.vmap(lambda row, seen: row.at[seen].add(-1.0))(logits, ids)
        return jax.nn.softmax(penalised).sort().cumsum(1)

    exported = export(function, ids, is_symbolic=True)
    program = baton.load(exported, device="cuda", stages=2, microbatches=2)
    assert_agrees(program(ids), jax.jit(function)(ids))
    assert program.report["device"] == "cuda"


harness.main()
