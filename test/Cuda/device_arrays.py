# REQUIRES: torch
# DEFINE: %{doubles} = env LD_LIBRARY_PATH=%{build}/lib/doubles BATON_DOUBLE_FAULTS=embedded \
# DEFINE:   PYTHONPATH=%{source}/test/Support:%{build}/python
# RUN: %{doubles} BATON_DOUBLE_GPUS=2 BATON_DOUBLE_SEED=1 %python %s
# RUN: %{doubles} BATON_DOUBLE_GPUS=2 BATON_DOUBLE_SEED=2 %python %s
# RUN: %{doubles} BATON_DOUBLE_GPUS=2 BATON_DOUBLE_SEED=3 %python %s
"""Arrays on a GPU pass through DLPack in both directions, in the order of their streams."""

import ctypes

import numpy as np

import baton
import capi
import gpu
import harness
from device_tensors import Gpu, driver
from harness import assert_close, normal, save_source
from programs import Mlp

GPUS = [Gpu(0), Gpu(1)]
for each in GPUS:
    driver.doubleSetLegacyStream(each.stream)
make_capsule = ctypes.pythonapi.PyCapsule_New
make_capsule.restype = ctypes.py_object


class Array:
    """As much of an array library as Baton uses. All its work is on the legacy streams."""

    def __init__(self, tensor):
        self.tensor, self.device = tensor, tensor.device.index
        self.shape = tuple(tensor.shape[: tensor.rank])

    @classmethod
    def upload(cls, array, device=0):
        return cls(GPUS[device].upload(GPUS[device].empty(array), array))

    def download(self):
        own = GPUS[self.device]
        copy = own.empty(like := np.empty(self.shape, np.float32))
        own.copy(driver.cuMemcpyDtoDAsync_v2, copy, self.tensor, like)
        return own.download(copy)

    def __dlpack_device__(self):
        return capi.CUDA, self.device

    def __dlpack__(self, *, stream):
        assert stream == 1
        # A managed tensor ends in a context and a deleter, which may be null.
        self.managed = ctypes.create_string_buffer(bytes(self.tensor) + bytes(16))
        return make_capsule(self.managed, b"dltensor", None)

    def __array_namespace__(self):
        return Array

    @staticmethod
    def from_dlpack(array):
        assert array.__dlpack_device__()[0] == capi.CUDA
        # A library names its own stream.
        assert array.__dlpack__(stream=1)
        return Array(capi.export(array))

    @staticmethod
    def asarray(array, device):
        assert isinstance(array, Array), "an output has come through the host"
        return array


def test_arrays_of_any_length_stay_on_their_gpus():
    mlp = Mlp("?", 8, 8)
    source = save_source(mlp.source)
    for stages in (1, 2):
        program = baton.load(
            source, weights=mlp.weights, device="cuda", stages=stages, microbatches=2
        )
        for turn, rows in enumerate([6, 20] * 3):
            array = Array.upload(x := normal(rows, 8))
            with gpu.logged() as log:
                (y,) = program(array)
            assert y.device == stages - 1
            assert_close([y.download()], mlp(x))
            del y
            if turn >= 2:
                assert {line for line in log if "nccl" not in line} <= {
                    "launch a graph",
                    "launch a kernel",
                }, log
                assert "launch a graph" in log


def test_an_output_lasts_beyond_the_next_call():
    mlp = Mlp("?")
    program = baton.load(save_source(mlp.source), weights=mlp.weights, device="cuda")
    batches = [normal(5, 8) for _ in range(3)]
    outputs = [program(Array.upload(x))[0] for x in batches]
    assert_close([y.download() for y in outputs], [mlp(x)[0] for x in batches])


def test_a_later_stage_follows_its_own_gpus_stream():
    source = """!t = tensor<4x8xf32>
    func.func @main(%x: !t, %z: !t) -> !t {
      %a = math.tanh %x : !t
      %b = baton.cut %a : !t
      %y = arith.addf %b, %z : !t
      return %y : !t
    }"""
    program = baton.load(save_source(source), device="cuda")
    for _ in range(20):
        x, z = normal(2, 4, 8)
        assert_close([program(Array.upload(x), Array.upload(z, 1))[0].download()], [np.tanh(x) + z])


harness.main()
