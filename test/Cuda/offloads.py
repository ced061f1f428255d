# RUN: %python %s
"""Offloads and streamed weights are exact in whatever order the GPU's streams run."""

from pathlib import Path

import numpy as np

import gpu
import harness
from harness import Model, assert_captured, assert_close, normal
from programs import Hourglass, Mlp

SOURCE = Path(__file__).with_name("Inputs") / "capture_and_reload.mlir"
X = normal(6, 64)
HIDDEN = np.exp(np.tanh(X))


def check_captures(model, *flags, mpi=False):
    outputs, captures = model.capture([X], *flags, mpi=mpi)
    assert_close(outputs, [HIDDEN**2 - HIDDEN])
    assert_captured(captures, {"input": X, "hidden": HIDDEN})


def test_captures():
    models = [Model(SOURCE, *layout, flags=gpu.CUDA) for layout in [(1, 1), (1, 3), (2, 4)]]
    for seed in range(100):
        with gpu.doubles(seed=seed, serial=seed % 5 == 4):
            check_captures(models[seed % 3], mpi=seed == 50)


def test_one_pinned_slot():
    model = Model(SOURCE, 1, 3, flags=gpu.CUDA)
    for seed in range(20):
        with gpu.doubles(seed=seed):
            check_captures(model, f"--pinned-pool={X.nbytes // 3}")


def test_the_least_budget():
    for net, x in [(Mlp(6, 32, 7), normal(6, 32)), (Hourglass(24, 4, 12), normal(24, 4))]:
        for layout, flags in [((1, 1), []), ((2, 3), []), ((1, 6), ["--chain-streams=member"])]:
            flags = [*gpu.CUDA, *flags]
            least = harness.find_least_budget(net.source, *layout, flags)
            flags.append(f"--memory-budget={least}")
            model = Model(net.source, *layout, weights=net.weights, flags=flags)
            for seed in range(12):
                with gpu.doubles(seed=seed, serial=seed == 11) as log:
                    assert_close(model.run([x], "--repeat=1"), net(x))
                assert "allocate in stream order" not in log


def test_a_model_larger_than_the_gpu():
    mlp, x = Mlp(2, 1024, 16), normal(2, 1024)
    # Beside the budget, cuBLASLt has a workspace.
    with gpu.doubles(memory=56 << 20):
        whole = Model(mlp.source, weights=mlp.weights, flags=gpu.CUDA)
        harness.assert_mentions(whole.fail([x], status=3), "out of memory")
        model = Model(mlp.source, weights=mlp.weights, flags=[*gpu.CUDA, "--memory-budget=16M"])
        assert_close(model.run([x]), mlp(x))


def test_pinning_is_refused():
    x = normal(2304, 1024)
    source = """func.func @main(%x: tensor<2304x1024xf32>) -> tensor<1x1xf32> {
      %t = baton.offload ["k"] %x : tensor<2304x1024xf32>
      %y = tensor.extract_slice %x[0, 0] [1, 1] [1, 1] : tensor<2304x1024xf32> to tensor<1x1xf32>
      return %y : tensor<1x1xf32>
    }"""
    model = Model(source, flags=gpu.CUDA)
    with gpu.doubles(pinnable=16 << 20):
        message = harness.invoke(*model.command([x])).stderr
    harness.assert_mentions(message, "warning: the driver refused to pin", "pageable")


harness.main()
