# REQUIRES: cuda-doubles
# DEFINE: %{doubles} = env LD_LIBRARY_PATH=%{build}/lib/doubles BATON_DOUBLE_FAULTS=embedded
# RUN: %{doubles} BATON_DOUBLE_GPUS=2 BATON_DOUBLE_SEED=1 %python %s
# RUN: %{doubles} BATON_DOUBLE_GPUS=2 BATON_DOUBLE_SEED=2 %python %s
# RUN: %{doubles} BATON_DOUBLE_GPUS=2 BATON_DOUBLE_SEED=3 %python %s
"""An embedding program runs artefacts on its own GPU tensors, stream, memory and communicator."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ctypes import byref, c_size_t
from ctypes import c_void_p as Pointer

import numpy as np

import capi
import harness
from capi import Program, refusal
from device_tensors import Gpu, driver, make
from gpu import CUDA
from harness import Model, assert_close, assert_mentions, normal
from programs import COPIED, SHARDED, Mlp

nccl = ctypes.CDLL("libnccl.so.2")
MLP = Mlp("?")


def test_tensors_on_the_gpu():
    gpu = Gpu(1)
    with Program(Model(MLP.source, 1, 3, weights=MLP.weights, flags=CUDA), gpu=1) as program:
        for rows in (7, 2):
            gpu.check(program, normal(rows, 8), lambda x: MLP(x)[0])
        program.bind("Output", 0, None)
        program.run(x := normal(5, 8))
        assert_close([program.get().view()], MLP(x))
        assert_mentions(refusal(program.run, Gpu(0).empty(x)), "input 0 is on GPU 0")


def test_rows_that_lie_apart():
    source = """!t = tensor<3x5x2xf32>
    func.func @main(%x: !t) -> !t {
      %y = arith.mulf %x, %x : !t
      return %y : !t
    }"""
    with Program(Model(source, 1, 2, flags=[*CUDA, "--batch=0:1"])) as program:
        Gpu(0).check(program, normal(3, 5, 2), np.square)


def test_two_gpus_on_threads():
    gpu, x = Gpu(0), normal(7, 8)
    with Program(Model(MLP.source, 2, 3, weights=MLP.weights, flags=CUDA)) as program:
        program.run(gpu.upload(gpu.empty(x), x), stream=gpu.stream)
        assert_close([program.get().view()], MLP(x))


def test_tickets_of_two_entries():
    gpu, fixed = Gpu(0), Model(Mlp(2).source, 2, flags=CUDA)
    with ExitStack() as stack:
        enter = stack.enter_context
        program = enter(Program(Model(MLP.source, 2, 3, weights=MLP.weights, flags=CUDA)))
        entry = enter(program.load_entry(fixed))
        batches = [(program, normal(7, 8)), (entry, normal(2, 8)), (program, normal(4, 8))] * 2
        inputs = [gpu.upload(gpu.empty(x), x) for _, x in batches]
        tickets = [
            enter(each.submit(x, stream=gpu.stream))
            for (each, _), x in zip(batches, inputs, strict=True)
        ]
        tickets[2].cancel()
        for ticket, (_, x) in zip(tickets, batches, strict=True):
            if ticket is not tickets[2]:
                assert_close([ticket.get().view()], MLP(x))


def test_an_external_kernel_on_the_stream():
    def copy(call):
        source, target = call[0].inputs[0], call[0].outputs[0]
        assert source.device.kind == capi.CUDA
        size, stream = c_size_t(source.shape[0] * 32), Pointer(call[0].stream)
        driver.cuMemcpyDtoDAsync_v2(Pointer(target.data), Pointer(source.data), size, stream)

    body = "%a = arith.addf %x, %x : !t\n%b = call @copy(%a) : (!t) -> !t\n%y = math.absf %b : !t"
    source = COPIED.replace("%y = call @copy(%x) : (!t) -> !t", body)
    with Program(Model(source, 1, 3, flags=CUDA), {"copy": copy}) as program:
        Gpu(0).check(program, normal(7, 8), lambda x: np.abs(2 * x))


def test_the_callers_allocator():
    held, devices = set(), set()

    def allocate(_, device, size):
        devices.add((device.kind, device.index))
        held.add(address := make(driver.cuMemAlloc_v2, c_size_t(size)).value)
        return address

    def deallocate(_, device, data):
        held.remove(data)
        driver.cuMemFree_v2(Pointer(data))

    allocator = {"allocate": capi.Allocate(allocate), "deallocate": capi.Deallocate(deallocate)}
    model = Model(MLP.source, 1, 2, weights=MLP.weights, flags=CUDA)
    with Program(model, gpu=1, **allocator) as program:
        Gpu(1).check(program, normal(6, 8), lambda x: MLP(x)[0])
        assert held
    assert not held and devices == {(capi.CUDA, 1)}


def on_two_ranks(model, body):
    class Id(ctypes.Structure):
        _fields_ = [("bytes", ctypes.c_char * 128)]

    def run(rank):
        gpu = Gpu(rank)
        communicator = make(nccl.ncclCommInitRank, 2, unique, rank)
        with Program(model, gpu=rank, nccl=communicator) as program:
            body(gpu, program)
        nccl.ncclCommDestroy(communicator)

    nccl.ncclGetUniqueId(byref(unique := Id()))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, range(2)))


def test_stages_on_the_callers_nccl_communicator():
    batches = [normal(7, 8), normal(7, 8), normal(3, 8)]

    def body(gpu, program):
        for x in batches:
            program.run(x)
            if gpu.index == 1:
                assert_close([program.get().view()], MLP(x))

    on_two_ranks(Model(MLP.source, 2, 3, weights=MLP.weights, flags=CUDA), body)


def test_shards_on_the_callers_nccl_communicator():
    shards = normal(2, 4, 3)

    def body(gpu, program):
        program.run(shards[gpu.index])
        assert_close([program.get().view()], [shards[gpu.index] + shards.sum(0)])

    on_two_ranks(Model(SHARDED, 1, 2, flags=[*CUDA, "--width=2"]), body)


harness.main()
