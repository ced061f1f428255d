"""Takes a StableHLO module to text that Baton reads: a few ops here, and the rest by upstream."""

from collections.abc import Callable, Iterator
from typing import Any

from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import stablehlo

from . import control, elementwise, indexing, ordering, scalars, shapes, windows
from .builder import Builder, Library
from .extents import Extents
from .inlining import inline
from .ops import Op, Value, get_kind, list_ops, replace, walk
from .refusals import explain
from .signature import WEIGHT, add_weight
from .unrolling import unroll_layers


def _pass_on(_: Builder, op: Op) -> list[Value]:
    return list(op.operands)


#: A rule gives the values that replace an op's results, or None to leave the op to upstream.
_RULES: dict[str, Callable[[Builder, Op], list[Value] | None]] = {
    "ApproxTopK": ordering.approximate_top_k,
    "batch_norm_inference": elementwise.batch_norm,
    "bitcast_convert": elementwise.bit_cast,
    "case": control.branch,
    "chlo.erf": elementwise.erf,
    "chlo.top_k": ordering.top_k,
    "concatenate": shapes.concatenate,
    "convert": elementwise.convert,
    "convolution": windows.convolution,
    "dot_general": windows.product,
    "dynamic_broadcast_in_dim": shapes.broadcast,
    "dynamic_conv": windows.convolution,
    "dynamic_gather": indexing.gather,
    "dynamic_iota": shapes.iota,
    "dynamic_pad": shapes.pad,
    "dynamic_reduce_window": windows.reduce_window,
    "dynamic_reshape": shapes.reshape,
    "dynamic_slice": shapes.dynamic_slice,
    "dynamic_top_k": ordering.top_k,
    "dynamic_update_slice": shapes.update_slice,
    "gather": indexing.gather,
    "get_dimension_size": shapes.dimension_size,
    "if": control.branch,
    "is_finite": elementwise.is_finite,
    "mhlo.erf": elementwise.erf,
    "mhlo.topk": ordering.top_k,
    "optimization_barrier": _pass_on,
    "pad": shapes.pad,
    "real_dynamic_slice": shapes.slice_,
    "reduce": windows.reduce,
    "reduce_precision": elementwise.reduce_precision,
    "reduce_window": windows.reduce_window,
    "reverse": shapes.reverse,
    "scatter": indexing.scatter,
    "sdy.sharding_constraint": _pass_on,
    "select_and_scatter": windows.select_and_scatter,
    "shape_assertion": shapes.shape_assertion,
    "Sharding": _pass_on,
    "sort": ordering.sort,
    "while": control.loop,
}
_READ_BY_BATON = ("arith", "cf", "complex", "func", "linalg", "math", "scf", "tensor")


def _run(module: Any, passes: str) -> None:
    passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)


def _is_dead(op: Op) -> bool:
    has_uses = any(next(iter(result.uses), None) is not None for result in op.results)
    return len(op.results) > 0 and not has_uses and "has_side_effect" not in op.attributes


def _list_outside_bodies(region: Any) -> Iterator[Op]:
    """Leaves out the ops on scalars, in the regions of sorts, reductions and the like."""
    for op in list_ops(region):
        yield op
        if get_kind(op) in ("while", "case", "if"):
            for inner in op.regions:
                yield from _list_outside_bodies(inner)


def _rewrite(library: Library, main: Any) -> None:
    """Goes backwards, so that a rule still finds StableHLO behind the operands of its op."""
    for op in reversed(list(_list_outside_bodies(main.body))):
        if _is_dead(op):
            op.erase()
        elif rule := _RULES.get(get_kind(op)):
            with ir.InsertionPoint(op), op.location:
                if (values := rule(Builder(library, op), op)) is not None:
                    replace(op, values)


def _drop_sign(op: Op) -> None:
    """Upstream leaves a cast wherever a tensor of integers loses its sign or gets it back."""
    with ir.InsertionPoint(op), op.location:
        cast = ir.Operation.create("tensor.bitcast", [op.result.type], list(op.operands))
    replace(op, [cast.result])


def lower(module: Any) -> str:
    stablehlo.register_stablehlo_passes()
    symbols = ir.SymbolTable(module.operation)
    main = symbols["main"]
    inline(main.operation, symbols, _RULES)
    weights: dict[str, Value] = {}
    for op in walk(main.operation):
        if get_kind(op) == WEIGHT:
            name = op.attributes["backend_config"].value
            if name not in weights:
                weights[name] = add_weight(main, name, op.result.type)
            replace(op, [weights[name]])
    unroll_layers(main)
    others = [op for op in list_ops(module.operation.regions[0]) if op != main.operation]
    library = Library(module, Extents(main))
    _rewrite(library, main)
    for function in others:
        function.erase()
    _run(module, "func.func(chlo-legalize-to-stablehlo),stablehlo-legalize-to-linalg")
    for op in walk(main.operation):
        if op.name.startswith(("stablehlo.", "chlo.")) and op.name != "stablehlo.return":
            raise explain(op)
    scalars.unwrap(library)
    _run(module, "canonicalize,cse")
    for op in walk(module.operation):
        if op.name == "builtin.unrealized_conversion_cast":
            _drop_sign(op)
        elif op.name.partition(".")[0] not in _READ_BY_BATON:
            raise explain(op)
    symbols = ir.SymbolTable(module.operation)
    bodies = (symbols[name].get_asm(use_local_scope=True) for name in library.bodies)
    # Only an op that stands alone is printed with the resources that its constants name.
    entry = main.detach_from_parent().get_asm(enable_debug_info=True, assume_verified=True)
    return "\n".join([*library.texts.values(), *bodies, entry])
