# RUN: %python %s
"""A bad file gets a message that names it and the cause, its exit status, and no output."""

import numpy as np
from safetensors.numpy import save

import harness
from harness import Model, assert_mentions, new_directory, normal, refuse, run_failing
from programs import Mlp

MLP = Mlp()
MODEL = Model(MLP.source, 2, 2, weights=MLP.weights)
X = normal(6, 8)


def write(name, contents):
    path = new_directory() / name
    path.write_bytes(contents)
    return path


def npy_bytes(array):
    return harness.input_flags([array])[1].read_bytes()


def check_input(path, *causes, mpi=False):
    message = MODEL.fail([path], status=1, mpi=mpi)
    assert_mentions(message, path, *causes)
    assert message.count("baton-run: error") == 1, message


def check_weights(path, *causes, mpi=False):
    assert_mentions(MODEL.fail([X], "--weights", path, status=1, mpi=mpi), path, *causes)


def test_missing_input():
    for mpi in (False, True):
        check_input(new_directory() / "x.npy", "No such file", mpi=mpi)


def test_truncated_input():
    whole = npy_bytes(X)
    for length in (0, 3, 9, 50, 128, len(whole) - 1):
        check_input(write("x.npy", whole[:length]), "truncated")


def test_wrong_input():
    for array, found in [(normal(6, 9), "6x9xf32"), (normal(48), "48xf32"), (X > 0, "6x8xi1")]:
        check_input(write("x.npy", npy_bytes(array)), found, "6x8xf32")
    check_input(write("x.npy", npy_bytes(X.astype(np.complex64))), "<c8")
    check_input(write("x.npy", b"1,2,3\n"), "not a .npy file")


def test_wrong_number_of_inputs():
    for inputs in ([], [X, X]):
        message = MODEL.fail(inputs, status=1)
        assert_mentions(message, MODEL.path, "takes 1 input", f"was given {len(inputs)}")


def test_inputs_that_disagree():
    model = Model("""
    func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
      %y = arith.addf %a, %b : tensor<?xf32>
      return %y : tensor<?xf32>
    }""")
    message = model.fail([normal(4), normal(5)], status=1)
    assert_mentions(message, "input1.npy", "is 5", "input0.npy", "is 4")


def test_missing_weights():
    check_weights(new_directory() / "w.safetensors", "No such file")
    message = run_failing("baton-run", MODEL.path, *harness.input_flags([X]), status=1)
    assert_mentions(message, MODEL.path, "--weights")


def test_weight_that_only_the_last_rank_misses():
    path = write("w.safetensors", save({name: MLP.weights[name] for name in ("w0", "w1")}))
    for mpi in (False, True):
        check_weights(path, "'w2'", "missing", mpi=mpi)


def test_truncated_weights():
    whole = save(MLP.weights)
    for length in (0, 5, 30, len(whole) - 1):
        check_weights(write("w.safetensors", whole[:length]), "truncated")


def test_wrong_weights():
    check_weights(
        write("w", save(MLP.weights | {"w1": normal(8, 7)})), "'w1'", "8x7xf32", "8x8xf32"
    )
    check_weights(write("w.bin", b"PK\3\4 a PyTorch pickle"), "not a safetensors file")


def test_rank_count_differs_from_the_mesh():
    for ranks in (1, 3):
        message = run_failing("mpirun", "-n", ranks, *MODEL.command([X]), status=2)
        assert_mentions(message, MODEL.path, "has 2 ranks", f"started {ranks}")


def test_unsupported_op():
    for op in ['"acme.blur"(%x) : (f32) -> f32', "index.constant 1"]:
        source = f"func.func @main(%x: f32) -> f32 {{\n  %y = {op}\n  return %x : f32\n}}"
        cause = op.strip('"').split('"')[0].split()[0]
        assert_mentions(refuse(source), "model.mlir:2:8", f"'{cause}' is not supported")
        message = run_failing("baton-run", harness.save_source(source), "--random-inputs", status=1)
        assert_mentions(message, "model.mlir:2:8", cause)


def test_missing_or_truncated_program():
    path = new_directory() / "absent.mlir"
    assert_mentions(refuse(path), path, "No such file")
    assert_mentions(run_failing("baton-run", path, status=1), path, "No such file")
    assert_mentions(refuse(MLP.source[:400]), "model.mlir:", "error")
    assert_mentions(refuse(""), "model.mlir", "no function")


def test_output_that_cannot_be_written():
    place = new_directory()
    (place / "file").touch()
    flags = ["--output", place / "out", "--report", place / "file/report.json"]
    done = harness.invoke(*MODEL.command([X], *flags), status=3)
    assert_mentions(done.stderr, "report.json", "cannot write")
    assert [path.name for path in place.iterdir()] == ["file"]


harness.main()
