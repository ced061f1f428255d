"""Runs what `jax.export` gives, and StableHLO files, as pipelines."""

from .._errors import Error

try:
    import jax  # noqa: F401
except ImportError as error:
    raise Error("a StableHLO program needs JAX; install it with pip install jax") from error

from .program import JaxProgram, StablehloProgram

__all__ = ["JaxProgram", "StablehloProgram"]
