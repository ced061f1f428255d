"""Exports JAX functions, and compares what Baton makes of them with JAX itself."""

import jax
import jax.numpy as jnp
import numpy as np

import baton
from harness import assert_mentions

# Each reference runs a few times on small arrays, so compiling it is most of its cost.
jax.config.update("jax_disable_most_optimizations", True)


def export(function, *args, is_symbolic=False, **kwargs):
    """With `is_symbolic`, the first dimension of every array is one symbol."""
    (batch,) = jax.export.symbolic_shape("b")

    def describe(array):
        shape = (batch, *array.shape[1:]) if is_symbolic and array.shape else array.shape
        return jax.ShapeDtypeStruct(shape, array.dtype)

    args, kwargs = jax.tree.map(describe, (args, kwargs))
    return jax.export.export(jax.jit(function))(*args, **kwargs)


def assert_agrees(actual, expected, tolerance=2e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    pairs = zip(jax.tree.leaves(actual), jax.tree.leaves_with_path(expected), strict=True)
    for ours, (path, theirs) in pairs:
        name = jax.tree_util.keystr(path)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        if not jnp.issubdtype(ours.dtype, jnp.inexact):
            np.testing.assert_array_equal(ours, theirs, name)
            continue
        bound = max(tolerance, 2 * float(jnp.finfo(ours.dtype).eps))
        ours, theirs = (np.asarray(each).astype(np.complex128) for each in (ours, theirs))
        np.testing.assert_allclose(ours, theirs, bound, bound, err_msg=name)


def refuse(action, *fragments):
    try:
        action()
    except baton.Error as error:
        return assert_mentions(str(error), *fragments)
    raise AssertionError(f"nothing was refused, for {fragments}")
