"""The types of elements, which are NumPy's."""

import math
import re
from typing import Any

import ml_dtypes
import numpy as np
import onnx

DType = np.dtype[Any]

BOOL, I32, I64, F32, F64 = map(np.dtype, ("bool", "int32", "int64", "float32", "float64"))

#: Integers of fewer than 8 bits have a byte each.
_NAMES = {
    "bool": "i1",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e5m2": "f8E5M2",
    "bfloat16": "bf16",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"{u}int{bits}": f"i{max(bits, 8)}" for u in ("", "u") for bits in (2, 4, 8, 16, 32, 64)},
}


class Unsupported(Exception):
    """A cause and a remedy, to which the importer adds the file, the node and the operator."""


def spell(dtype: DType) -> str:
    if dtype.name not in _NAMES:
        raise Unsupported(f"has elements of {dtype}, which Baton lacks; convert them")
    return _NAMES[dtype.name]


def find_dtype(number: int) -> DType:
    """The type that ONNX gives this number."""
    if number == onnx.TensorProto.STRING:
        raise Unsupported("has strings, which Baton lacks; turn them into numbers beforehand")
    dtype: DType = onnx.helper.tensor_dtype_to_np_dtype(number)
    spell(dtype)
    return dtype


def is_float(dtype: DType) -> bool:
    return "float" in dtype.name


def is_signed(dtype: DType) -> bool:
    return not dtype.name.startswith(("uint", "bool"))


def count_bits(dtype: DType) -> int:
    """Of an element in a file."""
    return int(match[0]) if (match := re.search(r"\d+", dtype.name)) else 8


def is_packed(dtype: DType) -> bool:
    """Whether ONNX keeps several in a byte."""
    return not is_float(dtype) and dtype.kind not in "biu"


def widen(dtype: DType) -> DType:
    """The type to compute in."""
    return F32 if is_float(dtype) and dtype.itemsize < 4 else dtype


def find_extreme(dtype: DType, *, highest: bool) -> Any:
    if is_float(dtype):
        return math.inf if highest else -math.inf
    if dtype == BOOL:
        return highest
    limits = ml_dtypes.iinfo(dtype)
    return int(limits.max if highest else limits.min)


def find_largest_float(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype).max)


def find_stored_type(dtype: DType) -> DType:
    """NumPy hands over neither bf16 and f8, which go as their bits, nor packed integers."""
    if dtype.kind in "biu" or dtype in (np.float16, np.float32, np.float64):
        return dtype
    return np.dtype(f"{'i' if is_signed(dtype) else 'u'}{dtype.itemsize}")
