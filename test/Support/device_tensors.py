"""A simulated GPU as a program that embeds Baton has it: a stream, and tensors in its memory."""

import ctypes
from ctypes import byref, c_size_t
from ctypes import c_void_p as Pointer

import capi
from harness import assert_close

driver = ctypes.CDLL("libcuda.so.1")


def make(function, *arguments):
    handle = Pointer()
    assert function(byref(handle), *arguments) == 0
    return handle


class Gpu:
    """Its copies are only queued, so a run that ignored the stream would read poison."""

    def __init__(self, index):
        driver.cuInit(0)
        self.index, self.context = index, make(driver.cuDevicePrimaryCtxRetain, index)
        self.enter()
        self.stream = make(driver.cuStreamCreateWithPriority, 1, 0)
        self.pinned = {}

    def enter(self):
        driver.cuCtxSetCurrent(self.context)

    def empty(self, like):
        self.enter()
        tensor = capi.export(like.copy())
        tensor.data = make(driver.cuMemAlloc_v2, c_size_t(like.nbytes))
        tensor.device = capi.Device(capi.CUDA, self.index)
        self.pinned[tensor.data] = host = capi.export(like.copy())
        host.data = make(driver.cuMemHostAlloc, c_size_t(like.nbytes), 0)
        return tensor

    def copy(self, function, target, source, array):
        self.enter()
        size = c_size_t(array.nbytes)
        assert function(Pointer(target.data), Pointer(source.data), size, self.stream) == 0

    def upload(self, tensor, array):
        (host := self.pinned[tensor.data]).view()[:] = array
        self.copy(driver.cuMemcpyHtoDAsync_v2, tensor, host, array)
        return tensor

    def download(self, tensor):
        host = self.pinned[tensor.data]
        self.copy(driver.cuMemcpyDtoHAsync_v2, host, tensor, host.view())
        driver.cuStreamSynchronize(self.stream)
        return host.view()

    def check(self, program, x, expected):
        """The second run is not rehearsed, so nothing but the stream orders it."""
        source, target = self.empty(x), self.empty(expected(x))
        program.bind("Output", 0, target)
        for array in (x, x[::-1] * 2):
            program.run(self.upload(source, array), stream=self.stream)
            assert make(driver.cuCtxGetCurrent).value == self.context.value
            assert_close([self.download(target)], [expected(array)])
