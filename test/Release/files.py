# RUN: %python %s
"""The programs, profile and captures that f5dc221 wrote still open whole."""

import json

import numpy as np
from release import CAPTURED, FOLDER, check_round_trip

import harness
from harness import Model, assert_close, assert_mentions, invoke, new_directory


def test_scheduled_programs_compile():
    for name in ("scheduled.mlir", "scheduled.mlirbc"):
        check_round_trip(Model(FOLDER / "ir" / name))


def test_generated_code_lowers_with_all_that_it_says():
    for name, flags, expected in [
        ("generated.mlir", [], ["rows:[16,32]", "streamed:[1,", "microbatches:2", "weight_bytes"]),
        ("offloads.mlir", ["--baton-codegen"], ["keys:[{batch:{dim:0,outer:1}"]),
    ]:
        lowered = invoke("baton-opt", FOLDER / "ir" / name, *flags, "--convert-baton-to-llvm")
        assert_mentions(lowered.stdout.replace("\\22", ""), *expected)


def test_the_profile_keeps_every_value():
    profile, place = FOLDER / "profile.json", new_directory()
    Model(FOLDER / "sources/mlp.mlir", 2, flags=[f"--profile={profile}", f"--report={place}/r"])
    kept = json.loads((place / "r").read_text())["profile"]
    assert json.loads(profile.read_text()).items() <= kept.items()


def test_the_captures_serve_as_weights():
    source = """!t = tensor<6x64xf32>
    func.func @main(%a: !t {baton.param = "input"}, %b: !t {baton.param = "hidden"}) -> (!t, !t) {
      return %a, %b : !t, !t
    }"""
    outputs = Model(source, weights=FOLDER / "captures.safetensors").run([])
    assert_close(outputs, [CAPTURED, np.exp(np.tanh(CAPTURED))])


harness.main()
