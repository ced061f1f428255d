# RUN: %python %s
"""No command loses a file of the user's, or gives an answer from one that has changed."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import capi
import harness
from harness import Model, assert_close, assert_mentions, invoke, new_directory, normal

ADD = """!t = tensor<?x1024xf32>
func.func @main(%x: !t, %w: tensor<4x1024xf32> {baton.param = "w"}) -> !t {
  %all = tensor.cast %w : tensor<4x1024xf32> to !t
  %y = arith.addf %x, %all : !t
  return %y : !t
}"""
NEGATE = """!t = tensor<?x4xf32>
func.func @main(%x: !t) -> (!t, !t) {
  %y = arith.negf %x : !t
  return %y, %x : !t, !t
}"""
X, W = normal(2, 4, 1024)


def recompile(model, *flags, source=NEGATE, **options):
    return invoke("baton-compile", harness.save_source(source), "-o", model.path, *flags, **options)


def inline(op, w):
    return f"""!t = tensor<4x1024xf32>
    func.func @main(%x: !t) -> !t {{
      %w = arith.constant dense<"0x{w.tobytes().hex()}"> : !t
      %y = arith.{op} %x, %w : !t
      return %y : !t
    }}"""


def test_a_recompile_removes_only_what_it_wrote():
    names = ["weights.safetensors", "variants/notes.txt", "variants/4/notes", "libraries/0.so"]
    for source, name in [*((NEGATE, n) for n in names), (inline("addf", W), names[0])]:
        model = Model(source, flags=["--specialize=4"] * (source == NEGATE))
        (path := model.path / name).parent.mkdir(exist_ok=True)
        path.write_text("mine")
        assert_mentions(recompile(model, status=1).stderr, "did not write", name.split("/")[0])
        assert path.read_text() == "mine"
    recompile(model := Model(inline("addf", W)), "--specialize=2")
    recompile(model)
    assert sorted(os.listdir(model.path)) == ["code.so", "manifest.json"]
    assert os.listdir(model.path.parent) == [model.path.name]


def test_a_compiles_other_files():
    model, source = Model(NEGATE), harness.save_source(NEGATE)
    for flag in ("--report", "--timeline"):
        for path in (model.path / "mine", source):
            done = recompile(model, flag, path, source=source, status=1)
            assert_mentions(done.stderr, "choose another place")
        assert_mentions(recompile(model, flag, "/dev/full", status=1).stderr, "No space left")
    assert source.read_text() == NEGATE


def run_while_recompiling(model, source, flags, x):
    """The run has opened the artefact by the time that it opens its input."""
    os.mkfifo(pipe := new_directory() / "pipe.npy")
    command = map(str, model.command([pipe], "--output", pipe.parent / "out"))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        with pipe.open("wb") as file:
            recompile(model, *flags, source=source)
            file.write(harness.input_flags([x])[1].read_bytes())
        return run.stderr.read(), harness.read_outputs(pipe.parent / "out")


def test_a_recompile_during_a_load():
    errors, outputs = run_while_recompiling(Model(inline("addf", W)), inline("mulf", X), [], X)
    assert_close(outputs, [X + W])
    flags = ["--specialize=4"]
    errors, outputs = run_while_recompiling(Model(NEGATE, flags=flags), NEGATE, flags, normal(4, 4))
    assert_mentions(errors, "model.baton", "was replaced")
    assert not outputs


def test_weights_that_change_under_a_program():
    def save_over(path):
        with path.open("r+b") as file:
            file.seek(-4, os.SEEK_END)
            file.write(bytes(4))

    for flags in ([], ["--memory-budget=1M"]):
        for change in (save_over, lambda path: os.truncate(path, 0)):
            model = Model(ADD, weights={"w": W}, flags=flags)
            os.utime(model.weights, (0, 0))
            with capi.Program(model) as program:
                program.run(X)
                change(model.weights)
                assert_mentions(capi.refusal(program.run, X), model.weights, "was changed")


def test_weights_that_are_replaced_by_renaming():
    with capi.Program(model := Model(ADD, weights={"w": W})) as program:
        save_file({"w": X}, other := model.weights.with_name("other"))
        other.rename(model.weights)
        program.run(X)
        assert_close([program.get().view()], [X + W])


def test_an_input_that_is_cut_short_during_a_run():
    path = harness.input_flags([normal(4096, 4)])[1]
    command = map(str, Model(NEGATE).command([path], "--repeat=1000000"))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        while run.poll() is None and str(path) not in Path(f"/proc/{run.pid}/maps").read_text():
            time.sleep(0.01)
        os.truncate(path, 0)
        assert_mentions(run.communicate(timeout=60)[1], path)
    assert run.returncode in (1, 3)


def test_another_bus_error_still_ends_the_process():
    model = Model(ADD, weights={"w": W})
    script = f"""import capi, harness, mmap, tempfile
program = capi.Program(harness.Model.at({str(model.path)!r}, {str(model.weights)!r}))
file = tempfile.TemporaryFile()
file.truncate(4096)
mapped = mmap.mmap(file.fileno(), 4096)
file.truncate(0)
mapped[0]"""
    invoke(sys.executable, "-c", script, status=-7)


def test_a_run_does_not_write_what_it_reads():
    model, place = Model(ADD, weights={"w": W}), new_directory()
    np.save(first := place / "0.npy", X)
    (link := new_directory() / "link").symlink_to(place)
    for flags in (
        ["--output", link],
        ["--trace", model.weights],
        ["--report", model.path / "manifest.json"],
        ["--report", place / "twice", "--trace", link / "twice"],
    ):
        assert_mentions(invoke(*model.command([first], *flags), status=2).stderr, "would overwrite")
    assert_close(harness.read_outputs(place), [X])
    assert_close(model.run([first]), [X + W])


def test_an_earlier_runs_outputs_are_named():
    place = new_directory()
    assert not invoke(*Model(NEGATE).command([normal(1, 4)], "--output", place)).stderr
    np.save(place / "labels.npy", X)
    done = invoke(*Model(ADD, weights={"w": W}).command([X], "--output", place))
    assert_mentions(done.stderr, f"did not write {place / '1.npy'};")
    assert sorted(os.listdir(place)) == ["0.npy", "1.npy", "labels.npy"]


def test_a_full_standard_output():
    for command in (Model(NEGATE).command([normal(1, 4)]), ["baton-run", "--help"]):
        done = invoke("sh", "-c", '"$@" >/dev/full', "sh", *command, status=3)
        assert_mentions(done.stderr, "cannot write to standard output")


def test_other_launchers_are_refused():
    command = Model(NEGATE).command([normal(1, 4)])
    for name, variables in [
        ("torchrun", {"RANK": "0", "WORLD_SIZE": "2"}),
        ("srun", {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"}),
    ]:
        done = invoke(*command, env=os.environ | variables, status=2)
        assert_mentions(done.stderr, f"{name} has started 2 processes", "mpirun")
    for variables in ({"RANK": "0", "WORLD_SIZE": "1"}, {"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}):
        invoke(*command, env=os.environ | variables)


def test_an_offload_takes_no_more_room_than_it_needs():
    source = NEGATE.replace("  return", '  %done = baton.offload ["k"] %y : !t\n  return')
    command = Model(source).command([normal(4, 4)], "--threads=1")
    invoke("sh", "-c", 'ulimit -v 786432 && exec "$@"', "sh", *command)


def test_dumps_and_the_cache_stay_out_of_the_artefact():
    place = new_directory()
    source = harness.save_source("func.func @main(%x: f32) -> f32 { return %x : f32 }")
    command = ["baton-compile", source, "-o", place / "m.baton", "--dump-ir", "baton-partition"]
    for flag in ("--dump-dir", "--cache-dir"):
        assert_mentions(invoke(*command, flag, place / "m.baton/x", status=2).stderr, "lies in")
    assert not list(place.iterdir())
    invoke(*command, "--dump-dir", place / "a/b")
    assert list((place / "a/b").rglob("*.mlir"))


harness.main()
