"""Rounds to each element type by its definition, in a wider type than any of them."""

import numpy as np

WIDE = np.longdouble
# The bits after the point, the least normal exponent, and the largest finite number.
FLOATS = {
    "f8E4M3FN": (3, -6, 448.0),
    "f8E5M2": (2, -14, 57344.0),
    "f16": (10, -14, 65504.0),
    "bf16": (7, -126, (2 - 2.0**-7) * 2.0**127),
    "f32": (23, -126, float(np.finfo(np.float32).max)),
    "f64": (52, -1022, float(np.finfo(np.float64).max)),
}
INTEGERS = {"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}


def file_type(element):
    """The NumPy type in which the tools read and write an element."""
    return {"f16": np.float16, "f64": np.float64, **INTEGERS}.get(element, np.float32)


def round_to(element, values):
    fraction, least, most = FLOATS[element]
    values = np.asarray(values, WIDE)
    with np.errstate(all="ignore"):
        exponent = np.maximum(np.frexp(values)[1] - 1, least) - fraction
        rounded = np.ldexp(np.rint(np.ldexp(values, -exponent)), exponent)
        overflow = np.nan if element == "f8E4M3FN" else np.copysign(np.inf, values)
        return np.where(np.abs(rounded) > most, overflow, rounded)


def stored(element, values):
    """`values`, rounded, as a file holds them."""
    return round_to(element, values).astype(file_type(element))
