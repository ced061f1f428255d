# RUN: %python %s
"""The tools' command lines."""

import harness
from harness import assert_close, assert_mentions, invoke, new_directory, normal, refuse
from programs import Mlp

MLP = Mlp()
MODEL = harness.Model(MLP.source, weights=MLP.weights)
SOURCE = harness.save_source(MLP.source)


def test_help_and_version():
    for tool in ("baton-compile", "baton-run"):
        assert_mentions(invoke(tool, "--help").stdout, "--stages", "--microbatches")
        assert_mentions(invoke(tool, "--version").stdout, tool)


def test_wrong_compile_flags():
    for flag in ("--stages=0", "--stages=two", "--batch=1", "--device=abacus", "--colour"):
        assert_mentions(refuse(SOURCE, flags=[flag], status=2), flag.split("=")[0])
    assert_mentions(refuse(SOURCE, microbatches=0, status=2), "--microbatches")
    invoke("baton-compile", SOURCE, status=2)
    invoke("baton-compile", status=2)


def test_compile_flags_that_do_not_fit_the_program():
    assert_mentions(refuse(SOURCE, flags=["--entry=other"]), "@other", "main")
    assert_mentions(refuse(SOURCE, flags=["--batch=0:2"]), "dimension 2", "6x8xf32")


def test_wrong_run_flags():
    for flag in ("--threads=0", "--repeat=x", "--timeout=-1", "--colour", "--random-inputs"):
        assert_mentions(MODEL.fail([normal(6, 8)], flag, status=2), flag.split("=")[0])
    assert_mentions(MODEL.fail([], "--weights", status=2), "--weights needs a value")
    assert_mentions(MODEL.fail([], "--stages=2", status=2), "already compiled")
    assert_mentions(invoke("baton-run", status=2).stderr, "no model")


def test_run_a_source():
    x = normal(6, 8)
    for launcher in ([], ["mpirun", "-n", 2]):
        output = new_directory()
        files = [*harness.input_flags([x]), f"--weights={MODEL.weights}", "--output", output]
        invoke(*launcher, "baton-run", SOURCE, "--stages", 2, "--microbatches=3", *files)
        assert_close(harness.read_outputs(output), MLP(x))


def test_random_inputs_are_seeded_and_results_summarised():
    first, second = (invoke(*MODEL.command([], "--random-inputs")).stdout for _ in range(2))
    assert first == second
    assert_mentions(first, "output 0", "6x8xf32", "mean")


harness.main()
