"""Programs whose source is StableHLO: a file of it, or a function that JAX exported."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import deserialize_portable_artifact, ir
from jax.extend.mlir.dialects import stablehlo
from jax.extend.mlir.passmanager import PassManager
from jax.interpreters import mlir

from .._compiler import SAVED_WEIGHTS, Artefact
from .._errors import Error
from .._program import Program, _make_dense
from .._weights import find_checkpoint
from .arrays import check_type, describe_stored, from_array, to_array, to_dlpack, write_weights
from .converter import convert
from .signature import take_constants, wrap_entry

_RAW_KEY = (2,), np.dtype(np.uint32)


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
        saved, weights = folder / SAVED_WEIGHTS, self._weights
        if not isinstance(weights, Path):
            write_weights(weights, saved)
        elif saved.exists() and not (saved.samefile(weights) or folder.samefile(weights)):
            raise Error(f"{saved} holds other weights than {weights}; remove it, or pass weights=")


class StablehloProgram(_ConvertedProgram):
    """A file of text, of bytecode or of a portable artifact, whose entry is `main`."""

    def _open(self, path: Path, weights: Any) -> Artefact:
        if weights is not None:
            raise Error(f"{path} holds its own weights, as constants; leave out weights=")
        try:
            path.open("rb").close()
        except OSError as error:
            raise Error(f"{path}: cannot read it: {error.strerror}; check its path") from None
        stablehlo.register_stablehlo_passes()
        upgrade = f"vhlo-to-version{{target={stablehlo.get_current_version()}}}"
        with mlir.make_ir_context(), ir.Location.unknown():
            try:
                module = ir.Module.parseFile(os.fspath(path))
                PassManager.parse(f"builtin.module({upgrade},vhlo-legalize-to-stablehlo)").run(
                    module.operation
                )
                inputs = ir.SymbolTable(module.operation)["main"].type.inputs
            except (KeyError, ValueError, ir.MLIRError) as error:
                raise Error(
                    f"{path}: cannot read it: {error}; name a StableHLO module that has a main, "
                    "such as an export's mlir_module_serialized"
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


def _list_leaves(tree: Any) -> dict[str, Any]:
    """Each by its path, with dots, as checkpoints name their tensors."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".") or "weight": leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _make_type(aval: Any) -> Any:
    aval, unknown = describe_stored(aval), ir.ShapedType.get_dynamic_size()
    shape = [size if isinstance(size, int) else unknown for size in aval.shape]
    return ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(aval.dtype))


def _find_batch(args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
    """The input whose first dimension is likeliest to be the batch, and not a parameter's."""
    avals, tree = jax.tree.flatten([*args, *kwargs.values()])
    numbers = tree.unflatten(range(len(avals)))
    symbolic = [n for n, a in enumerate(avals) if a.shape and not isinstance(a.shape[0], int)]
    bare = [number for number in numbers if isinstance(number, int)]
    arrays = [n for n in symbolic + bare + jax.tree.leaves(numbers[::-1]) if avals[n].shape]
    # What jax.random.PRNGKey gives is a plain array.
    return min(arrays, key=lambda n: (avals[n].shape, avals[n].dtype) == _RAW_KEY, default=0)


def _name_leaves(args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [
        (name + jax.tree_util.keystr(path), leaf)
        for name, tree in (("args", args), ("kwargs", kwargs))
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]


def _spell(tree: Any) -> str:
    """The structure of a call, with a star for each array."""
    args, kwargs = (tree.children()[0].children(), tree.children()[1])
    parts = [*args, *kwargs.children()]
    keywords = [""] * len(args) + [f"{name}=" for name in kwargs.node_data()[1]]
    texts = (textwrap.shorten(str(part)[len("PyTreeDef(") : -1], 200) for part in parts)
    return f"({', '.join(map(str.__add__, keywords, texts))})"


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
        for index, (name, aval) in enumerate(wanted.items()):
            if index not in self._exported.module_kept_var_idx:
                continue
            check_type(aval, f"the weight {name!r}")
            if not all(isinstance(size, int) for size in aval.shape):
                raise Error(
                    f"the weight {name!r} has the symbolic shape {aval.shape}; export {self._name} "
                    "with fixed sizes for its weights"
                )
        if isinstance(weights, str | os.PathLike):
            return find_checkpoint(weights)
        given, arrays = _list_leaves(weights), {}
        for name in sorted(given.keys() ^ wanted.keys()):
            has, lacks = "weights=", f"the first argument of {self._name}"
            has, lacks = (has, lacks) if name in given else (lacks, has)
            raise Error(f"{has} has {name!r}, but {lacks} does not; pass the tree that it takes")
        for name, aval in wanted.items():
            arrays[name] = to_array(given[name], f"the weight {name!r}", aval.dtype)
            if (shape := np.shape(given[name])) != aval.shape:
                raise Error(
                    f"the weight {name!r} has the shape {shape}, but {self._name} was "
                    f"exported for {aval.shape}; export it for these weights"
                )
        return arrays

    def _open(self, path: Path, weights: Any) -> Artefact:
        exported = self._exported
        _check_export(exported)
        bound = self._bind(weights)
        for role, aval in _name_leaves(*self._passed):
            check_type(aval, role)
        for aval in exported.out_avals:
            check_type(aval, f"a result of {self._name}")
        names: list[str | None] = [*_list_leaves(self._bound[0])] if self._bound else []
        names += [None] * (len(exported.in_avals) - len(names))
        kept = exported.module_kept_var_idx
        if isinstance(bound, dict):
            bound = {name: bound[name] for name in (names[i] for i in kept) if name is not None}
        batch = _find_batch(*self._passed)
        with mlir.make_ir_context() as context, ir.Location.unknown():
            module = deserialize_portable_artifact(exported.mlir_module_serialized, context)
            wrap_entry(module, list(map(_make_type, exported.in_avals)), names, kept)
            return self._compile_module(module, bound, **({"batch": (batch, 0)} if batch else {}))

    def _check_shapes(self, shapes: tuple[Any, ...]) -> None:
        """JAX knows what its symbols stand for."""
        if shapes in self._checked:
            return
        bound = [aval.shape for aval in jax.tree.leaves(self._bound)]
        dtypes = [aval.dtype for aval in self._exported.in_avals]
        specs = list(map(jax.ShapeDtypeStruct, [*bound, *shapes], dtypes))
        args, kwargs = self._exported.in_tree.unflatten(specs)
        try:
            with jax.enable_x64():
                jax.eval_shape(self._exported.call, *args, **kwargs)
        except (ValueError, TypeError) as error:
            counting = ", counting the weights as args[0]" if self._bound else ""
            raise Error(
                f"{self._name} was not exported for these shapes; pass others, or export it with "
                f"jax.export.symbolic_shape. JAX says{counting}: {error}"
            ) from None
        self._checked.add(shapes)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, tree = _name_leaves(args, kwargs), jax.tree.structure((args, kwargs))
        avals, wanted = jax.tree.flatten(self._passed)
        if tree != wanted:
            has_weights = self._bound and tree == self._exported.in_tree
            remedy = "leave out the weights" if has_weights else "pass an array for each star"
            raise Error(
                f"{self._name} takes {_spell(wanted)}, but was given {_spell(tree)}; {remedy}"
            )
        arrays = [
            to_array(leaf, role, aval.dtype)
            for (role, leaf), aval in zip(leaves, avals, strict=True)
        ]
        self._check_shapes(tuple(np.shape(leaf) for _, leaf in leaves))
        outputs = super().__call__(*map(to_dlpack, arrays))
        results = [
            from_array(output, aval.dtype)
            for output, aval in zip(outputs, self._exported.out_avals, strict=True)
        ]
        if any(isinstance(leaf, jax.Array) for _, leaf in leaves):
            results = jax.device_put(results)
        return self._exported.out_tree.unflatten(results)

    def _wrap(self, array: Any) -> Any:
        return np.from_dlpack(array)
