"""The runtime's program.h through ctypes. Tensors are their libraries' own DLPack exports."""

import copy
import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_char_p, c_int, c_int64, c_size_t
from ctypes import c_void_p as Pointer

import numpy as np

CPU, CUDA = 1, 2
library = ctypes.CDLL(f"{os.environ['BATON_TEST_BUILD']}/lib/libbaton-runtime.so")
library.batonErrorGetMessage.restype = c_char_p


class Device(Structure):
    _fields_ = [("kind", c_int), ("index", c_int)]


class Tensor(Structure):
    _fields_ = [
        ("data", Pointer),
        ("device", Device),
        ("rank", c_int),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("offset", ctypes.c_uint64),
    ]

    def view(self):
        dtype = np.dtype(f"{'iuf'[self.code]}{self.bits // 8}")
        shape = self.shape[: self.rank]
        memory = ctypes.c_char * (int(np.prod(shape)) * dtype.itemsize)
        return np.frombuffer(memory.from_address(self.data), dtype).reshape(shape)


class Call(Structure):
    _fields_ = [
        ("stream", Pointer),
        ("inputs", POINTER(Tensor)),
        ("input_count", c_size_t),
        ("outputs", POINTER(Tensor)),
        ("output_count", c_size_t),
        ("context", Pointer),
    ]


Function = CFUNCTYPE(Pointer, POINTER(Call))
Allocate = CFUNCTYPE(Pointer, Pointer, Device, c_size_t)
Deallocate = CFUNCTYPE(None, Pointer, Device, Pointer)


class External(Structure):
    _fields_ = [("name", c_char_p), ("function", Function), ("context", Pointer)]


class Options(Structure):
    _fields_ = [
        ("weights", c_char_p),
        ("timeout", ctypes.c_double),
        ("threads", ctypes.c_uint),
        ("batch", c_int64),
        ("gpu", c_int),
        ("mpi", Pointer),
        ("nccl", Pointer),
        ("allocate", Allocate),
        ("deallocate", Deallocate),
        ("allocator_context", Pointer),
        ("externals", POINTER(External)),
        ("external_count", c_size_t),
    ]


class Failure(Exception):
    pass


def call(name, *arguments, on="Program"):
    function = getattr(library, f"baton{on}{name}")
    function.restype = Pointer
    if error := Pointer(function(*arguments)):
        message = library.batonErrorGetMessage(error).decode()
        library.batonErrorDestroy(error)
        raise Failure(message)


def refusal(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Failure as failure:
        return str(failure)
    raise AssertionError("it was accepted")


def export(array):
    if not hasattr(array, "__dlpack__"):
        return array
    unwrap = ctypes.pythonapi.PyCapsule_GetPointer
    unwrap.restype, unwrap.argtypes = Pointer, [ctypes.py_object, c_char_p]
    capsule = array.__dlpack__()
    tensor = Tensor.from_address(unwrap(capsule, b"dltensor"))
    tensor.owner = capsule
    return tensor


class Ticket:
    def __init__(self, program, stream):
        self.handle, self.tensors = Pointer(), dict(program.bound)
        call("Submit", program.handle, stream, byref(self.handle))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        library.batonRunTicketDestroy(self.handle)

    def poll(self):
        call("Poll", self.handle, byref(complete := c_int()), on="RunTicket")
        return bool(complete.value)

    def wait(self):
        call("Wait", self.handle, on="RunTicket")

    def cancel(self):
        library.batonRunTicketCancel(self.handle)

    def get(self, index=0):
        call("GetOutput", self.handle, c_size_t(index), byref(tensor := Tensor()), on="RunTicket")
        return tensor


class Program:
    def __init__(self, model, externals=None, **options):
        functions = [External(n.encode(), Function(f), 7) for n, f in (externals or {}).items()]
        self.options = Options(
            os.fsencode(model.weights) if model.weights else None,
            externals=(External * len(functions))(*functions),
            external_count=len(functions),
            **{"timeout": 60, **options},
        )
        self.handle, self.bound = Pointer(), {}
        call("Load", os.fsencode(model.path), byref(self.options), byref(self.handle))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        library.batonProgramDestroy(self.handle)

    def bind(self, role, index, array):
        tensor = self.bound[role, index] = export(array)
        call(f"Bind{role}", self.handle, c_size_t(index), tensor and byref(tensor))

    def run(self, *inputs, stream=None):
        for index, array in enumerate(inputs):
            self.bind("Input", index, array)
        call("Run", self.handle, stream)

    def submit(self, *inputs, stream=None):
        for index, array in enumerate(inputs):
            self.bind("Input", index, array)
        return Ticket(self, stream)

    def load_entry(self, model, batch=0):
        entry = copy.copy(self)
        entry.handle, entry.bound = Pointer(), {}
        call("LoadEntry", self.handle, os.fsencode(model.path), c_int64(batch), byref(entry.handle))
        return entry

    def get(self, index=0):
        tensor = Tensor()
        call("GetOutput", self.handle, c_size_t(index), byref(tensor))
        return tensor
