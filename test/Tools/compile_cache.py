# RUN: %python %s
"""baton-compile repeats only what changed, and makes the same artefact."""

import json
import os
import subprocess

import numpy as np

import harness
from caching import reasons
from compare_cached import read_tree
from harness import Model, assert_close, assert_mentions, invoke, normal, refuse
from programs import Mlp, dense


class Project:
    def __init__(self):
        self.folder = harness.new_directory()
        self.source, self.artefact = self.folder / "m.mlir", self.folder / "m.baton"
        self.cache = ["--cache-dir", self.folder / "cache"]

    def compile(self, text, *flags):
        self.source.write_text(text)
        report = self.folder / "report.json"
        command = ["baton-compile", self.source, "-o", self.artefact, *flags]
        invoke(*command, "--no-cache")
        uncached = read_tree(self.artefact)
        invoke(*command, *self.cache, "--report", report)
        assert read_tree(self.artefact) == uncached
        return json.loads(report.read_text())["cache"]


def work(report, name):
    (found,) = [(p["hits"], p["misses"]) for p in report["passes"] if p["name"] == name]
    return found


def test_a_warm_compile_has_no_miss_wherever_the_file_is():
    text = (harness.TINY_TRANSFORMER / "model.mlir").read_text()
    for flags in (["--stages=2", "--microbatches=3"], ["--device=cuda"]):
        project = Project()
        assert project.compile(text, *flags)["hits"] == 0
        project.source = harness.new_directory() / "moved.mlir"
        warm = project.compile("\n\n" + text, *flags)
        assert warm["hits"] > 20 and warm["misses"] == 0, reasons(warm)
        assert project.compile(text, *flags, "--cache-verify")["misses"] == 0


def test_new_values_of_inline_weights_are_no_miss():
    project, x = Project(), normal(4, 16)
    for turn in range(2):
        w = normal(16, 16)
        text = f"""func.func @main(%x: tensor<4x16xf32>) -> tensor<4x16xf32> {{
          %w = arith.constant dense<"0x{w.tobytes().hex()}"> : tensor<16x16xf32>
          {dense("y", "%x", "%w", 4, 16, 16)}
          return %y : tensor<4x16xf32> }}"""
        assert (project.compile(text)["misses"] == 0) == (turn == 1)
        out = project.folder / "out"
        invoke("baton-run", project.artefact, *harness.input_flags([x]), "--output", out)
        assert_close(harness.read_outputs(out), [np.tanh(x @ w)])


def test_an_edit_recompiles_only_its_kernel_and_its_stage():
    project, text = Project(), Mlp().source
    project.compile(text)
    hits, misses = work(project.compile(text.replace("math.tanh", "math.sin", 1)), "object code")
    assert misses == 2 and hits >= 3


def test_another_cpu_misses():
    project = Project()
    project.compile(Mlp().source)
    cpu = "x86-64" if os.uname().machine == "x86_64" else "generic"
    changed = reasons(project.compile(Mlp().source, "--target-cpu", cpu))
    assert changed["baton-select-gemms"] == "its options changed"
    assert "baton-partition" not in changed


def test_processes_that_start_together_compile_once():
    project = Project()
    source = harness.TINY_TRANSFORMER / "model.mlir"
    places = [project.folder / str(n) for n in range(4)]
    commands = [[source, "-o", p, "--report", f"{p}.json", *project.cache] for p in places]
    runs = [subprocess.Popen(["baton-compile", *map(str, command)]) for command in commands]
    assert [run.wait() for run in runs] == [0] * 4
    reports = [json.loads(p.with_suffix(".json").read_text()) for p in places]
    assert sum(report["cache"]["misses"] > 0 for report in reports) == 1


def test_the_directory_comes_from_the_environment():
    home, source = harness.new_directory(), harness.save_source(Mlp().source)
    plain = {k: v for k, v in os.environ.items() if k != "BATON_CACHE_DIR"}
    command = ["baton-compile", source, "-o", home / "m.baton"]
    invoke(*command, "--no-cache", env=plain | {"XDG_CACHE_HOME": str(home)})
    assert not (home / "baton").exists()
    done = invoke(*command, "--cache-explain", env=plain | {"XDG_CACHE_HOME": str(home)})
    assert (home / "baton").is_dir()
    assert_mentions(done.stderr, "cache miss: baton-fuse")


def test_dumps_around_a_named_pass():
    project = Project()
    project.compile(Mlp().source)
    command = ["baton-compile", project.source, "-o", project.artefact, "--dump-ir=baton-fuse"]
    dump = invoke(*command, "--no-cache").stderr
    assert_mentions(dump, "IR Dump Before FusePass", "IR Dump After FusePass")
    for _ in range(2):
        assert invoke(*command, *project.cache).stderr == dump
    invoke(*command, *project.cache, "--dump-dir", project.folder / "dumps")
    assert any("baton-fuse" in path.name for path in read_tree(project.folder / "dumps"))


def test_the_variant_is_chosen_at_run_time():
    mlp = Mlp(rows="?")
    model = Model(mlp.source, 2, 4, weights=mlp.weights, flags=["--specialize=1,8,7"])
    report = harness.new_directory() / "report.json"
    for rows, variant in ((0, None), (1, 1), (5, None), (7, 7), (8, 8)):
        x = normal(rows, 8)
        assert_close(model.run([x], "--report", report, mpi=rows == 8), mlp(x))
        assert json.loads(report.read_text())["variant"] == variant
    (model.path / "variants/8").rename(model.path / "gone")
    (model.path / "variants/7").rename(model.path / "variants/8")
    assert_mentions(model.fail([normal(8, 8)], status=1), "variants/8", "compile the model again")


def test_variants_share_passes():
    project, text = Project(), Mlp(rows="?").source
    assert work(project.compile(text, "--specialize=2,4"), "baton-partition") == (0, 1)
    more = project.compile(text, "--specialize=2,4,6")
    assert [p["misses"] for p in more["passes"] if p["name"] == "baton-fuse"] == [0, 0, 1, 0]
    assert_mentions(refuse(Mlp().source, flags=["--specialize=6"]), "only a '?' batch")
    assert_mentions(refuse(text, flags=["--specialize=0"], status=2), "--specialize takes")


harness.main()
