"""The files of the release f5dc221, and the right answers of its programs."""

import os

import numpy as np
from safetensors.numpy import load_file

from harness import ROOT, Model, assert_captured, assert_close, invoke, normal

FOLDER = ROOT / "test/Release/f5dc221"
WEIGHTS = FOLDER / "weights.safetensors"
RAMP = np.arange(128, dtype=np.float32).reshape(16, 8) / 128
# The input of the run that wrote captures.safetensors.
CAPTURED = np.linspace(-1, 1, 384, dtype=np.float32).reshape(6, 64)


def load(name):
    return Model.at(FOLDER / "artefacts" / name, WEIGHTS)


def apply_mlp(x):
    for _, weight in sorted(load_file(WEIGHTS).items()):
        x = np.tanh(x @ weight)
    return x


def check_mlp(name, rows, mpi=False):
    """Returns the report."""
    outputs, report = load(name).report([x := normal(rows, 32)], mpi=mpi)
    assert_close(outputs, [apply_mlp(x)])
    return report


def check_round_trip(name):
    assert_close(load(name).run([x := normal(8, 16)]), [np.exp(np.tanh(x)) * x])


def check_collectives(name):
    assert_close(load(name).run([x := normal(6, 4, 8)]), [x, x, 2 * x])


def check_offloads(name):
    outputs, captures = load(name).capture([CAPTURED])
    hidden = np.exp(np.tanh(CAPTURED))
    assert_close(outputs, [hidden * hidden - hidden])
    assert_captured(captures, load_file(FOLDER / "captures.safetensors"))


def check_runtime_user(program, artefact):
    libraries = {"LD_LIBRARY_PATH": f"{os.environ['BATON_TEST_BUILD']}/lib"}
    last, *rest = invoke(program, artefact, WEIGHTS, env=os.environ | libraries).stdout.splitlines()
    assert abs(float(last.split()[1]) - apply_mlp(RAMP.reshape(4, 32))[-1, -1]) < 1e-5
    assert rest == ["turns 0 1 0 1", "received 0.5", "offloaded 0.25"]
