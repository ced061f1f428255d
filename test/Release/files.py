# RUN: %python %s
"""The programs, profile and captures that f5dc221 wrote still open whole."""

import json

import numpy as np

import harness
from harness import Model, assert_close, assert_mentions, invoke, new_directory
from release import CAPTURED, FOLDER


def test_programs_lower_with_all_that_they_say():
    scheduled = ["pacing:{chain:2,member_streams:false,overlaps:true,prefetch:2}", "microbatches:4"]
    scheduled += ["mesh:{stages:2,width:1}", "batch:{dim:0,outer:1},output:0"]
    for name, flags, expected in [
        ("scheduled.mlir", ["--baton-codegen"], scheduled),
        ("scheduled.mlirbc", ["--baton-codegen"], scheduled),
        ("offloads.mlir", ["--baton-codegen"], ["keys:[{batch:{dim:0,outer:1}"]),
        ("generated.mlir", [], ["rows:[16,32]", "streamed:[1,", "output:0", "weight_bytes"]),
    ]:
        passes = ["--baton-verify-schedule", *flags, "--convert-baton-to-llvm"]
        lowered = invoke("baton-opt", FOLDER / "ir" / name, *passes)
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
