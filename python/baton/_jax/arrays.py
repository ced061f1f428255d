"""Passes NumPy's and JAX's arrays to the runtime, and to a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from .._errors import Error

_NARROW_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (1, 2, 4)}


def _is_key(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def check_type(aval: Any, role: str) -> None:
    """Baton has only two of JAX's floats of 8 bits, and stores nothing narrower."""
    name = str(aval.dtype)
    is_narrow = name.startswith(("float4_", "float6_", "float8_")) or name in _NARROW_INTEGERS
    if is_narrow and name not in ("float8_e4m3fn", "float8_e5m2"):
        wider = "int8" if name in _NARROW_INTEGERS else "bfloat16"
        raise Error(f"{role} has elements of {name}, which Baton cannot hold; export it as {wider}")


def describe_stored(aval: Any) -> Any:
    """The shape and the type of what the program holds for such a value."""
    return jax.eval_shape(jax.random.key_data, aval) if _is_key(aval.dtype) else aval


def to_array(leaf: Any, role: str, dtype: Any) -> Any:
    """As JAX would take it for an argument of that type, but on the host."""
    if isinstance(leaf, jax.core.Tracer):
        raise Error(f"{role} is being traced; call the program outside jax.jit, vmap and grad")
    if not isinstance(leaf, jax.Array | np.ndarray | np.generic | bool | int | float | complex):
        raise Error(f"{role} is a {type(leaf).__name__}; pass a NumPy or a JAX array")
    array: Any = leaf if _is_key(getattr(leaf, "dtype", bool)) else np.asarray(leaf)
    if dtype not in (array.dtype, jax.dtypes.canonicalize_dtype(array.dtype, True)):
        raise Error(
            f"{role} has elements of {array.dtype}, but the function was exported for {dtype}; "
            "convert it, or export the function again"
        )
    if _is_key(dtype):
        return np.asarray(jax.random.key_data(array))
    try:
        return np.asarray(leaf, dtype)
    except OverflowError:
        raise Error(f"{role} is {leaf}, which {dtype} cannot hold; pass a smaller one") from None


def from_array(array: Any, dtype: Any) -> Any:
    """The runtime gives bf16 and f8 as f32, and a key as its words."""
    if _is_key(dtype):
        return jax.random.wrap_key_data(array, dtype=dtype)
    return np.asarray(array, dtype)


def to_dlpack(array: Any) -> Any:
    """NumPy cannot export bf16 or f8, and JAX can."""
    return array if array.dtype.isbuiltin == 1 else jax.device_put(array, jax.devices("cpu")[0])


def write_weights(weights: Mapping[str, Any], path: Path) -> None:
    """Leaves whole an earlier file, which a loaded program may be reading."""
    path.unlink(missing_ok=True)
    try:
        save_file({name: np.asarray(array, order="C") for name, array in weights.items()}, path)
    except SafetensorError as error:
        raise Error(f"{path}: cannot write it: {error}; choose another place") from None
