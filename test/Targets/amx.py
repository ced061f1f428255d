# REQUIRES: avx2
# RUN: %{cc} -O2 -shared -fPIC %S/Inputs/amx.c -o %t.so
# RUN: env AMX=%t.so %python %s
"""Products in AMX, on the CPU's own if it has that and otherwise on an emulator."""

import json
import os

import harness
import narrow_products
from linalg import Program

FLAGS = ["--target-cpu=x86-64-v3,+amx-bf16"]


def test_products():
    os.environ["LD_PRELOAD"] = os.environ["AMX"]
    narrow_products.check_all(FLAGS)
    del os.environ["LD_PRELOAD"]


def test_only_code_that_uses_it_needs_it():
    for element in ("bf16", "f16"):
        p = Program()
        x = p.map("arith.truncf", p.input(harness.normal(4, 32)), element=element)
        y = p.contract("mk,kn->mn", x, p.weight(harness.normal(32, 32), element))
        model = harness.Model(p.finish(y), flags=FLAGS)
        target = json.loads((model.path / "manifest.json").read_text())["target"]
        assert ("amx-bf16" in target["features"]) == (element == "bf16")


def test_an_unknown_extension_is_refused():
    p = Program()
    source = p.finish(p.input(harness.normal(2)))
    for change in ("+amx-bf17", "avx2"):
        message = harness.refuse(source, flags=[f"--target-cpu=native,{change}"])
        harness.assert_mentions(message, f"'{change}' is not a + or a - and an extension")


harness.main()
