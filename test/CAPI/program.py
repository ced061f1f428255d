# RUN: %python %s
"""An embedding program runs artefacts on its own host tensors, memory and kernels."""

import ctypes
import sys
from pathlib import Path

import numpy as np

import capi
import harness
from capi import Program, refusal
from harness import Model, assert_close, assert_mentions, normal
from programs import COPIED, SHARDED, Mlp

MLP = Mlp("?")
MODEL = Model(MLP.source, 2, 3, weights=MLP.weights, flags=["--specialize=5"])


def test_tensors_are_used_in_place():
    seen = []

    def copy(call):
        source, target = call[0].inputs[0], call[0].outputs[0]
        seen.append((source.data, target.data, call[0].context, call[0].stream))
        target.view()[:] = source.view()

    x, y = normal(4, 8), normal(4, 8)
    with Program(Model(COPIED, 1, 2), {"copy": copy}) as program:
        program.bind("Output", 0, y)
        program.run(x)
        assert program.get().data == y.ctypes.data
    assert seen == [(x[row:].ctypes.data, y[row:].ctypes.data, 7, None) for row in (0, 2)]
    assert_close([y], [x])


def test_shapes_and_bindings_change_between_runs():
    with Program(MODEL) as program:
        for rows, binds in [(7, False), (2, True), (9, False), (1, True)]:
            x, y = normal(rows, 8), normal(rows, 8)
            program.bind("Output", 0, y if binds else None)
            program.run(x)
            assert_close([y if binds else program.get().view()], MLP(x))


def test_an_empty_output_needs_no_address():
    source = """func.func @main(%x: tensor<2xf32>) -> (tensor<0xf32>, tensor<2xf32>) {
      %none = tensor.empty() : tensor<0xf32>
      return %none, %x : tensor<0xf32>, tensor<2xf32>
    }"""
    x, nothing = normal(2), capi.export(normal(0))
    nothing.data = None
    with Program(Model(source)) as program:
        program.bind("Output", 0, nothing)
        program.run(x)
        assert_close([program.get(1).view()], [x])


def test_a_variant():
    with Program(MODEL, batch=5) as program:
        program.run(x := normal(5, 8))
        assert_close([program.get().view()], MLP(x))
        assert_mentions(refusal(program.run, normal(6, 8)), "6x8xf32", "5x8xf32")


def test_shards_are_joined():
    x, y = normal(4, 6), normal(4, 6)
    with Program(Model(SHARDED, 1, 2, flags=["--width=2"])) as program:
        program.bind("Output", 0, y)
        program.run(x)
    assert_close([y], [x + np.tile(x[:, :3] + x[:, 3:], 2)])


def test_the_callers_allocator():
    blocks, sizes = {}, []

    def allocate(_, device, size):
        block = ctypes.create_string_buffer(size + 64)
        address = ctypes.addressof(block) // 64 * 64 + 64
        blocks[address] = block
        sizes.append((device.kind, size))
        return address

    release = capi.Deallocate(lambda _, device, data: blocks.pop(data))
    with Program(MODEL, allocate=capi.Allocate(allocate), deallocate=release) as program:
        program.run(x := normal(7, 8))
        assert program.get().data in blocks
        assert_close([program.get().view()], MLP(x))
    assert not blocks and {kind for kind, _ in sizes} == {capi.CPU}
    empty = capi.Allocate(lambda *_: None)
    assert_mentions(refusal(Program, MODEL, allocate=empty, deallocate=release), "out of memory")


def test_wrong_tensors():
    x = normal(4, 8)
    elsewhere = capi.export(x)
    elsewhere.device.kind = capi.CUDA
    with Program(MODEL) as program:
        for wrong, cause in [
            (x.astype(np.float64), "elements of f32"),
            (normal(4, 9), "4x9xf32"),
            (normal(8, 4).T, "row-major"),
            (elsewhere, "is on GPU 0"),
        ]:
            assert_mentions(refusal(program.run, wrong), "input 0", cause)
        assert_mentions(refusal(program.run, x, x), "no such input")
        for wrong, cause in [(x, "shares memory"), (normal(3, 8), "bound to it is 3x8xf32")]:
            program.bind("Output", 0, wrong)
            assert_mentions(refusal(program.run, x), cause)
            assert_mentions(refusal(program.get), "no such output")
        program.bind("Output", 0, None)
        program.run(x)
        assert_close([program.get().view()], MLP(x))


def test_unsigned_tensors_for_signed_inputs():
    source = """func.func @main(%x: tensor<2xi8>) -> tensor<2xf32> {
      %y = arith.sitofp %x : tensor<2xi8> to tensor<2xf32>
      return %y : tensor<2xf32>
    }"""
    with Program(Model(source)) as program:
        program.run(x := np.uint8([1, 127]))
        x[1] = 200
        assert_mentions(refusal(program.run), "input 0 holds 200")


def test_options_of_another_size():
    class Later(ctypes.Structure):
        _fields_ = [("known", capi.Options), ("unknown", ctypes.c_int64)]

    def load(options, size):
        path, handle = bytes(MODEL.path), ctypes.c_void_p()
        capi.call(
            "LoadSized", ctypes.c_size_t(size), path, ctypes.byref(options), ctypes.byref(handle)
        )
        capi.library.batonProgramDestroy(handle)

    weights = bytes(MODEL.weights)
    load(capi.Options(weights, gpu=-1), capi.Options.gpu.offset)
    load(Later(capi.Options(weights), 0), ctypes.sizeof(Later))
    later = Later(capi.Options(weights), 1)
    assert_mentions(refusal(load, later, ctypes.sizeof(Later)), "update the runtime")


def test_an_artefact_that_is_replaced_while_it_is_loaded():
    text = "func.func @main(%x: f32) -> f32 {{ %y = math.{} %x : f32\n return %y : f32 }}"
    model, x = Model(text.format("floor")), np.array(1.5, np.float32)
    with Program(model) as old:
        harness.invoke("baton-compile", harness.save_source(text.format("ceil")), "-o", model.path)
        with Program(model) as new:
            old.run(x)
            new.run(x)
            assert (old.get().view(), new.get().view()) == (1, 2)


def run_as_rank(library, path, other):
    mpi = ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    communicator = ctypes.c_void_p()
    rank = mpi.start(ctypes.byref(communicator))
    options = {"mpi": ctypes.addressof(communicator), "timeout": 30}
    message = ctypes.create_string_buffer(b"a negative row")

    def copy(call):
        call[0].outputs[0].view()[:] = rows = call[0].inputs[0].view()
        return ctypes.addressof(message) if rows.min() < 0 else None

    def load(path):
        return Program(Model.at(path), {"copy": copy}, **options)

    assert_mentions(refusal(load, path if rank == 0 else "absent"), "absent/manifest.json")
    assert_mentions(refusal(load, path if rank == 0 else other), "rank 1 has program")
    x = np.arange(40, dtype=np.float32).reshape(5, 8)
    with load(path) as program:
        for _ in range(2):
            program.run(x)
            if rank == 0:
                assert_mentions(refusal(program.get), "no such output")
            else:
                assert_close([program.get().view()], [2 * x])
            assert_mentions(refusal(program.run, -x), ["another rank", "a negative row"][rank])
            assert_mentions(refusal(program.run, x[rank:]), "rank 1 has inputs 4x8xf32")
        with (
            program.submit(x) as one,
            program.submit(x[:3]) as two,
            program.load_entry(Model.at(other)) as entry,
        ):
            entry.run(x)
            one.wait()
            two.wait()
            if rank == 1:
                outputs = [each.get().view() for each in (one, two, entry)]
                assert_close(outputs, [2 * x, 2 * x[:3], 2 * x])
        with program.submit(-x) as bad:
            assert_mentions(refusal(bad.wait), ["another rank", "a negative row"][rank])
        # A load settles the runs before it, and each failure stays with its own run.
        with program.submit(-x) as bad, program.load_entry(Model.at(other)) as entry:
            assert_mentions(refusal(bad.wait), ["another rank", "a negative row"][rank])
            entry.run(x)
        program.run(x)
    mpi.MPI_Finalize()


def test_the_callers_mpi_communicator():
    # Its ranks are in the opposite order to the world's.
    place = harness.new_directory()
    (place / "start.c").write_text("""#include <mpi.h>
    #include <stdlib.h>
    int start(MPI_Comm *reversed) {
      int rank;
      MPI_Init_thread(0, 0, getenv("THREADED") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &rank);
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed);
      return 1 - rank;
    }""")
    harness.invoke("mpicc", "-shared", "-fPIC", place / "start.c", "-o", place / "start.so")
    first = "%twice = arith.addf %x, %x : !t\n%cut = baton.cut %twice : !t\n%y = call @copy(%cut)"
    models = [Model(COPIED.replace("%y = call @copy(%x)", first), 2, count) for count in (2, 3)]
    command = [sys.executable, Path(__file__), "--rank", place / "start.so"]
    for threads in ([], ["-x", "THREADED=1"]):
        paths = [model.path for model in models]
        harness.invoke("mpirun", "-n", 2, *threads, *command, *paths, timeout=25)


if sys.argv[1:2] == ["--rank"]:
    run_as_rank(*sys.argv[2:])
else:
    harness.main()
