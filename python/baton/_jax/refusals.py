"""Says why an op cannot be compiled, and what to do instead."""

from .._errors import Error
from .ops import Op, get_kind, get_shape, refuse

_OUTSIDE = "compute it outside the exported function, and pass the result in"
_COLLECTIVES = ("all_", "collective_", "reduce_scatter", "partition_id", "replica_id")


def explain(op: Op) -> Error:
    kind = get_kind(op)
    if kind in ("cholesky", "triangular_solve") or kind.startswith(("lapack_", "cusolver_")):
        return refuse(op, "Baton has no factorisations or solvers", _OUTSIDE)
    if kind == "fft":
        remedy = f"multiply by the transform's matrix, or {_OUTSIDE}"
        return refuse(op, "Baton has no Fourier transform", remedy)
    if kind == "dynamic_rng_bit_generator":
        remedy = 'use keys of the default kind, "threefry2x32", or draw a fixed shape'
        return refuse(op, 'keys of the kinds "rbg" and "unsafe_rbg" need fixed sizes', remedy)
    if "rng" in kind or "threefry" in kind:
        remedy = 'use keys of the default kind, "threefry2x32", and export for the platform "cpu"'
        return refuse(op, "its random bits are up to the platform", remedy)
    if kind.startswith(_COLLECTIVES):
        remedy = "write the function without collectives, and pass width= to split it"
        return refuse(op, "it belongs to a program for several devices", remedy)
    if op.name == "stablehlo.custom_call":
        remedy = "write it with jax.numpy, or " + _OUTSIDE
        return refuse(op, "it is a custom call, to code that the program does not hold", remedy)
    if any(None in get_shape(value) for value in op.results if hasattr(value.type, "shape")):
        remedy = "export the function with fixed shapes"
        return refuse(op, "it has no lowering to linalg for symbolic sizes", remedy)
    return refuse(op, "it has no lowering to linalg", _OUTSIDE)
