# RUN: %python %s
"""The verifier, the simulator and the runtime all follow another `forEachStep`."""

import json
import os
import re

import harness
from harness import Model, assert_close, assert_mentions, invoke, new_directory, normal
from programs import Mlp

MLP = Mlp(512, 256, 2, cuts=[0])
SOURCE = harness.save_source(MLP.source)
MODEL = Model(SOURCE, 2, 4, weights=MLP.weights)
ORDERS = {"": [0, 1, 2, 3], "-reordered": [3, 2, 1, 0]}


def compile_with(suffix, *flags, **options):
    command = [f"baton-compile{suffix}", SOURCE, "-o", new_directory() / "m.baton", "--no-cache"]
    return invoke(*command, "--microbatches=4", *flags, **options)


def test_the_runtime():
    x = normal(512, 256)
    for suffix, order in ORDERS.items():
        place = new_directory()
        _, *arguments = MODEL.command([x], "--output", place, "--trace", place / "trace.json")
        invoke(f"baton-run{suffix}", *arguments)
        assert_close(harness.read_outputs(place), MLP(x))
        spans = json.loads((place / "trace.json").read_text())["traceEvents"]
        for rank in (0, 1):
            own = [s for s in spans if s.get("cat") == "compute" and s["pid"] == rank]
            seen = [s["args"]["microbatch"] for s in sorted(own, key=lambda s: s["ts"])]
            assert list(dict.fromkeys(seen)) == order


def test_the_simulator():
    for suffix, order in ORDERS.items():
        compile_with(suffix, "--timeline", path := new_directory() / "plan.svg")
        labels = re.findall(r'fill="white">(\d)<', path.read_text())
        assert list(map(int, labels)) == order * 2


def test_the_verifier():
    environment = os.environ | {"ONLY_STAGE_0": "1"}
    message = compile_with("-reordered", status=1, env=environment).stderr
    assert_mentions(message, "model.mlir", "micro-batch 3", "micro-batch 0")


harness.main()
