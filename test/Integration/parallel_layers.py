# RUN: %python %s
"""The examples of wide layers give what their one-rank forms, and NumPy, give."""

import numpy as np

import harness
from harness import normal

EXAMPLES = harness.TINY_TRANSFORMER.with_name("parallel-layers")


def check(name, x, weights, expected, *flags):
    for width, layout in ((1, (1, 1)), (2, (1, 3)), (4, (1, 2))):
        options = {"weights": weights, "flags": [*flags, f"--width={width}"], "mpi": width == 2}
        harness.check(EXAMPLES / name, [x], [expected], [layout], **options)


def test_transformer_block():
    x = normal(8, 16, 64)
    w = {name: normal(4, 64, 16) / 16 for name in "qkv"}
    w |= {"o": normal(4, 16, 64) / 8, "up": normal(64, 128) / 8, "down": normal(128, 64) / 8}
    q, k, v = (x[:, None] @ w[name] for name in "qkv")
    shares = np.exp(q @ k.swapaxes(2, 3))
    h = x + (shares / shares.sum(3, keepdims=True) @ v @ w["o"]).sum(1)
    check("transformer-block.mlir", x, w, h + np.tanh(h @ w["up"]) @ w["down"])


def test_mixture_of_experts():
    x, w = normal(6, 8, 32), {"router": normal(32, 4), "experts": normal(4, 32, 32) / 6}
    chosen = w["experts"][(x @ w["router"]).argmax(2)]
    y = x + np.tanh(np.einsum("btd,btdn->btn", x, chosen))
    check("moe.mlir", x, w, y, "--schedule=moe")


harness.main()
