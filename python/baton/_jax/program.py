"""Programs whose source is StableHLO: a file of it, or a function that JAX exported."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import deserialize_portable_artifact, ir
from jax.interpreters import mlir

from .._compiler import SAVED_WEIGHTS, Artefact
from .._errors import Error
from .._program import Program, _make_dense
from .._weights import find_checkpoint
from .arrays import to_array, to_dlpack, write_weights
from .converter import convert
from .signature import take_constants, wrap_entry


class _ConvertedProgram(Program):
    def _compile_module(
        self, module: Any, weights: Path | Mapping[str, Any], **defaults: Any
    ) -> Artefact:
        # The runtime reads either a checkpoint or arrays, so beside one the constants stay.
        if not isinstance(weights, Path):
            weights = {
                name: _make_dense(to_dlpack(array), f"the weight {name!r}")
                for name, array in {**take_constants(module), **weights}.items()
            }
        self._weights = weights
        return self._compile(convert(module, self._name), **defaults)

    def _save_weights(self, folder: Path) -> None:
        if self._weights and not isinstance(self._weights, Path):
            write_weights(self._weights, folder / SAVED_WEIGHTS)


class StablehloProgram(_ConvertedProgram):
    """A file of text, of bytecode or of a portable artifact, whose entry is `main`."""

    def _open(self, path: Path, weights: Any) -> Artefact:
        if weights is not None:
            raise Error(f"{path} holds its own weights, as constants; leave out weights=")
        with mlir.make_ir_context() as context, ir.Location.unknown():
            try:
                module = deserialize_portable_artifact(path.read_bytes(), context)
                inputs = ir.SymbolTable(module.operation)["main"].type.inputs
            except (OSError, KeyError, RuntimeError, ir.MLIRError) as error:
                raise Error(
                    f"{path}: cannot read it: {error}; name a StableHLO module that has a main"
                ) from None
            wrap_entry(module, inputs, [None] * len(inputs), range(len(inputs)))
            return self._compile_module(module, {})


def _check_export(exported: Any) -> None:
    name = exported.fun_name
    if exported.nr_devices != 1:
        raise Error(
            f"{name} was exported for {exported.nr_devices} devices; export it for one, and pass "
            "width= to split it"
        )
    if len(exported.platforms) != 1:
        raise Error(f'{name} was exported for several platforms; export it for ["cpu"] alone')
    if exported.ordered_effects:
        raise Error(f"{name} has effects, which Baton cannot run; remove its prints and callbacks")
    for aval in (*exported.in_avals, *exported.out_avals):
        if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended):
            raise Error(
                f"{name} takes or gives a {aval.dtype}; pass jax.random.key_data(key), and call "
                "jax.random.wrap_key_data in the function"
            )


def _list_leaves(tree: Any) -> dict[str, Any]:
    """Each by its path, with dots, as checkpoints name their tensors."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".") or "weight": leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _make_type(aval: Any) -> Any:
    unknown = ir.ShapedType.get_dynamic_size()
    shape = [size if isinstance(size, int) else unknown for size in aval.shape]
    return ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(aval.dtype))


def _find_batch(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[int, int]:
    """The first symbolic size. Without one, parameters that are passed in a tree are skipped."""
    avals = jax.tree.leaves((args, kwargs))
    for index, aval in enumerate(avals):
        for dim, size in enumerate(aval.shape):
            if not isinstance(size, int):
                return index, dim
    arguments, numbered = [*args, *kwargs.values()], jax.tree.structure((args, kwargs))
    places, named = numbered.unflatten(range(len(avals)))
    numbers = [*places, *named.values()]
    bare = [n for n, a in zip(numbers, arguments, strict=True) if getattr(a, "shape", ())]
    ranked = (n for tree in numbers[::-1] for n in jax.tree.leaves(tree) if avals[n].shape)
    return bare[0] if bare else next(ranked, 0), 0


class JaxProgram(_ConvertedProgram):
    """Is called like the function, without its first argument if that was given as `weights`."""

    def __init__(self, exported: Any, weights: Any, options: Mapping[str, Any]) -> None:
        self._exported = exported
        args, kwargs = exported.in_tree.unflatten(exported.in_avals)
        #: The types of what a call passes, and of the argument that it leaves out.
        self._passed = args[weights is not None :], kwargs
        self._bound = args[: weights is not None]
        self._checked: set[tuple[Any, ...]] = set()
        super().__init__(exported.fun_name or "function", weights, options)

    def _bind(self, weights: Any) -> Path | dict[str, Any]:
        if weights is None:
            return {}
        if not self._bound:
            raise Error(f"{self._name} has no positional argument to be its weights; omit weights=")
        wanted = _list_leaves(self._bound[0])
        if len(wanted) != len(jax.tree.leaves(self._bound)):
            raise Error(f"two weights of {self._name} have one path; take the dots out of the keys")
        if isinstance(weights, str | os.PathLike):
            return find_checkpoint(weights)
        given, arrays = _list_leaves(weights), {}
        for name in sorted(given.keys() ^ wanted.keys()):
            has, lacks = "weights=", f"the first argument of {self._name}"
            has, lacks = (has, lacks) if name in given else (lacks, has)
            raise Error(f"{has} has {name!r}, but {lacks} does not; pass the tree that it takes")
        for name, aval in wanted.items():
            array = arrays[name] = to_array(given[name], f"the weight {name!r}", aval.dtype)
            if array.shape != aval.shape:
                raise Error(
                    f"the weight {name!r} has the shape {array.shape}, but {self._name} was "
                    f"exported for {aval.shape}; export it for these weights"
                )
        return arrays

    def _open(self, path: Path, weights: Any) -> Artefact:
        exported = self._exported
        _check_export(exported)
        bound = self._bind(weights)
        names: list[str | None] = [*_list_leaves(self._bound[0])] if self._bound else []
        names += [None] * (len(exported.in_avals) - len(names))
        kept = exported.module_kept_var_idx
        if isinstance(bound, dict):
            bound = {name: bound[name] for name in (names[i] for i in kept) if name is not None}
        batch = _find_batch(*self._passed)
        with mlir.make_ir_context() as context, ir.Location.unknown():
            module = deserialize_portable_artifact(exported.mlir_module_serialized, context)
            wrap_entry(module, list(map(_make_type, exported.in_avals)), names, kept)
            return self._compile_module(module, bound, **({"batch": batch} if any(batch) else {}))

    def _check_shapes(self, arrays: Sequence[Any]) -> None:
        """JAX knows what its symbols stand for."""
        shapes = tuple(array.shape for array in arrays)
        if shapes in self._checked:
            return
        avals = [*jax.tree.leaves(self._bound), *arrays]
        specs = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in avals]
        args, kwargs = self._exported.in_tree.unflatten(specs)
        try:
            with jax.enable_x64():
                jax.eval_shape(self._exported.call, *args, **kwargs)
        except (ValueError, TypeError) as error:
            raise Error(
                f"{self._name} was not exported for these shapes; pass others, or export it with "
                f"jax.export.symbolic_shape. JAX says: {error}"
            ) from None
        self._checked.add(shapes)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, tree = jax.tree.flatten_with_path((args, kwargs))
        avals, wanted = jax.tree.flatten(self._passed)
        if tree != wanted:
            remedy = "leave out the weights" if self._bound else "pass what it was exported for"
            raise Error(
                f"{self._name} takes the arguments and keywords {wanted}, but was given {tree}; "
                f"{remedy}"
            )
        arrays = [
            to_array(leaf, f"argument {jax.tree_util.keystr(path[1:])}", aval.dtype)
            for (path, leaf), aval in zip(leaves, avals, strict=True)
        ]
        self._check_shapes(arrays)
        outputs = super().__call__(*map(to_dlpack, arrays))
        results = [
            np.asarray(output, aval.dtype)
            for output, aval in zip(outputs, self._exported.out_avals, strict=True)
        ]
        if any(isinstance(leaf, jax.Array) for _, leaf in leaves):
            results = jax.device_put(results)
        return self._exported.out_tree.unflatten(results)

    def _wrap(self, array: Any) -> Any:
        return np.from_dlpack(array)
