"""Passes NumPy's and JAX's arrays to the runtime, and to a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors.numpy import save_file

from .._errors import Error


def to_array(leaf: Any, role: str, dtype: Any) -> Any:
    """As JAX would take it for an argument of that type, but on the host."""
    if not isinstance(leaf, jax.Array | np.ndarray | np.generic | bool | int | float | complex):
        raise Error(f"{role} is a {type(leaf).__name__}; pass a NumPy or a JAX array")
    if jax.dtypes.issubdtype(getattr(leaf, "dtype", bool), jax.dtypes.prng_key):
        raise Error(f"{role} is a random key; pass jax.random.key_data(key)")
    array = np.asarray(leaf)
    if dtype not in (array.dtype, jax.dtypes.canonicalize_dtype(array.dtype)):
        raise Error(
            f"{role} has elements of {array.dtype}, but the function was exported for {dtype}; "
            "convert it, or export the function again"
        )
    return array.astype(dtype, copy=False)


def to_dlpack(array: Any) -> Any:
    """NumPy cannot export bf16 or f8, and JAX can."""
    return array if array.dtype.isbuiltin == 1 else jax.device_put(array, jax.devices("cpu")[0])


def write_weights(weights: Mapping[str, Any], path: Path) -> None:
    save_file({name: np.asarray(array, order="C") for name, array in weights.items()}, path)
