"""Turns the graph of an exported program into a function of linalg ops."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from .._text import list_typed, quote
from .builder import Builder, Value, spell_tensor
from .operators import LOWERINGS
from .places import ROOT, Place, locate_model, locate_node
from .routing import remove_sorting_of_rows
from .scalars import Scalar, Unsupported, spell
from .sizes import Sizes, TensorType, tidy
from .weights import Weights

_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)


@dataclass
class Imported:
    text: str
    #: The buffers that the model changes. They are inputs, after those of the call.
    buffers: list[str]
    #: The inputs whose new values follow the outputs.
    changed: list[int]


def _describe(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_describe(each) for each in value]
    if isinstance(value, torch.Tensor):
        return TensorType(value.dtype, tuple(map(tidy, value.shape)))
    return tidy(value)


def _list_arguments(node: torch.fx.Node) -> list[Any]:
    """All that the operator's schema has, in its order."""
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def _spell_port(kind: TensorType) -> str:
    """Files and callers need to know a sign, which MLIR's arithmetic does not have."""
    is_unsigned = not kind.dtype.is_signed and kind.dtype != torch.bool
    return spell_tensor(kind.shape, "u" * is_unsigned + spell(kind.dtype))


class _Importer:
    def __init__(self, program: torch.export.ExportedProgram, weights: Weights) -> None:
        self._program, self._weights = program, weights
        self._root = locate_model(weights.model)
        self._b = Builder(self._root)
        self._inputs: list[str] = []
        self._params: list[str] = []
        self._shared: dict[str, Value] = {}

    def _declare(self, kind: TensorType, param: str | None = None) -> Value:
        value = Value(kind.dtype, kind.shape, self._b.make_name())
        port = f"{value.name}: {_spell_port(kind)}"
        if param is None:
            self._inputs.append(port)
        else:
            self._params.append(f"{port} {{baton.param = {quote(param)}}}")
        if _spell_port(kind) == value.type:
            return value
        with self._b.writing_to(self._b.prologue):
            return self._b.make(f"tensor.bitcast {port} to {{type}}", kind.dtype, kind.shape)

    def _bind_sizes(self, inputs: Sequence[Value]) -> list[sympy.Basic]:
        """Defines each symbol by the first dimension that it is, and checks all the others."""
        b = self._b
        with b.writing_to(b.prologue):
            dims = [
                (size, b.from_index(f"tensor.dim {v.name}, {b.index(dim)} : {v.type}"))
                for v in inputs
                for dim, size in enumerate(v.shape)
                if not isinstance(size, int)
            ]
        for size, actual in dims:
            if size.is_Symbol:
                b.sizes.setdefault(size, actual)
        for size, actual in dims:
            if b.sizes.get(size) is not actual:
                b.require(actual.eq(size), "the sizes of the inputs do not fit together")
        return list(b.sizes)

    def _list_conditions(self, symbols: Sequence[sympy.Basic]) -> list[sympy.Basic]:
        """What the model's Python, and PyTorch's checks, took for granted about the sizes."""
        if not symbols:
            return []
        examples = (node.meta.get("val") for node in self._program.graph.nodes)
        tensors = (value for value in examples if isinstance(value, torch.Tensor))
        shapes = next(
            s for t in tensors for s in t.shape if isinstance(s, torch.SymInt)
        ).node.shape_env
        found = [guard.expr for guard in shapes.guards]
        found += [
            check.expr for checks in shapes.deferred_runtime_asserts.values() for check in checks
        ]
        for symbol in symbols:
            bounds = shapes.var_to_range[symbol]
            found.append(symbol >= bounds.lower)
            found += [symbol <= bounds.upper] if bounds.upper.is_Integer else []
        replaced = dict.fromkeys(shapes.replace(condition) for condition in found)
        # SymPy takes the symbols to be positive, and so cannot say that they must be.
        positive = [sympy.Ge(symbol, 1, evaluate=False) for symbol in symbols]
        own = [c for c in replaced if c is not sympy.true and c.free_symbols <= set(symbols)]
        return list(dict.fromkeys([*positive, *sorted(own, key=str)]))

    def _import_state(self, target: str, kind: TensorType) -> Value:
        name = target.removeprefix(ROOT + ".")
        stored = self._weights.stored.get(name)
        if stored is None:
            known = self._program.constants.get(target, self._program.state_dict.get(target))
            if not isinstance(known, torch.Tensor) or known.is_meta:
                raise Unsupported(f"has no values for {name}; make it a buffer, or a real tensor")
            return self._b.literal(known)
        if stored not in self._shared:
            values = self._weights.get_values(stored) if self._weights.stay_narrow else kind
            held = TensorType(values.dtype, kind.shape)
            self._shared[stored] = self._b.convert(self._declare(held, stored), kind.dtype)
        return self._shared[stored]

    def _lower(self, node: torch.fx.Node, values: dict[torch.fx.Node, Any]) -> Any:
        b, kind = self._b, _describe(node.meta.get("val"))
        name = str(node.target)

        def look_up(arguments: Any) -> Any:
            return torch.fx.node.map_arg(arguments, values.__getitem__)

        if node.target is operator.getitem:
            return look_up(node.args[0])[node.args[1]]
        if isinstance(node.meta.get("val"), _NUMBERS) and name not in LOWERINGS:
            return kind
        for each in pytree.tree_leaves(kind):
            sizes = [s for s in getattr(each, "shape", ()) if not isinstance(s, int)]
            if any(not size.free_symbols <= b.sizes.keys() for size in sizes):
                raise Unsupported(
                    "gives a shape that depends on data; keep the shape, and use a mask or "
                    "torch.where"
                )
        if name == "cond":
            return self._import_cond(kind, *look_up(node.args))
        if name == "while_loop":
            return self._import_while(*look_up(node.args))
        if name not in LOWERINGS:
            if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
                raise Unsupported("draws random numbers; pass them to the model as an input")
            raise Unsupported("is not among Baton's operators; write it with others")
        if isinstance(kind, TensorType) and 0 in kind.shape:
            return b.empty(kind.dtype, kind.shape)
        examples = [node.args[0].meta["val"]] if ".as_strided" in name else []
        result = LOWERINGS[name](b, kind, *look_up(_list_arguments(node)), *examples)
        if isinstance(result, Value) and kind is None:
            # What a marker gives stands for its operand from here on.
            values[node.args[0]] = result
        elif isinstance(result, Value):
            return self._conform(result, kind)
        return list(map(self._conform, result, kind)) if isinstance(kind, list) else result

    def _conform(self, value: Value, kind: TensorType) -> Value:
        return self._b.cast(self._b.convert(value, kind.dtype), kind.shape)

    def _import_graph(self, module: torch.fx.GraphModule, arguments: Sequence[Any]) -> list[Any]:
        placeholders = module.graph.find_nodes(op="placeholder")
        values = dict(zip(placeholders, arguments, strict=True))
        around = self._b.place
        for node in module.graph.nodes:
            if node.op == "get_attr":
                values[node] = operator.attrgetter(node.target)(module)
                if isinstance(values[node], torch.Tensor):
                    values[node] = self._b.literal(values[node])
            elif node.op == "call_function":
                self._b.place = locate_node(node, around)
                try:
                    values[node] = self._lower(node, values)
                except Unsupported as cause:
                    raise self._b.place.error(f"{node.target} {cause}") from None
        self._b.place = around
        return list(torch.fx.node.map_arg(node.args[0], values.__getitem__))

    def _read_condition(self, condition: Any) -> Scalar:
        b = self._b
        element = (
            b.read(condition, [0] * condition.rank) if isinstance(condition, Value) else condition
        )
        return b.scalar(element, torch.bool)

    def _import_branch(self, graph: Any, arguments: Sequence[Any], kinds: Sequence[Any]) -> str:
        if not all(isinstance(kind, TensorType) for kind in kinds):
            raise Unsupported("gives a value that is no tensor; make it one")
        with self._b.writing_to([]) as lines:
            results = list(map(self._conform, self._import_graph(graph, arguments), kinds))
            self._b.state(f"scf.yield {list_typed(results)}")
        return "\n".join(lines)

    def _import_cond(self, kinds: Any, condition: Any, *rest: Any) -> list[Value]:
        *branches, arguments = rest
        test = self._read_condition(condition)
        yes, no = (self._import_branch(branch, arguments, kinds) for branch in branches)
        types = ", ".join(spell_tensor(kind.shape, spell(kind.dtype)) for kind in kinds)
        text = f"scf.if {test.name} -> ({types}) {{\n{yes}\n}} else {{\n{no}\n}}"
        return self._b.make_like(text, kinds)

    def _import_while(self, test: Any, step: Any, initial: Any, captured: Any) -> list[Value]:
        b = self._b
        if not all(isinstance(value, Value) for value in initial):
            raise Unsupported("carries a value that is no tensor; make it one")
        before, after = ([Value(v.dtype, v.shape, b.make_name()) for v in initial] for _ in "ba")
        test.graph.output_node().args = (pytree.tree_leaves(test.graph.output_node().args),)
        with b.writing_to([]) as lines:
            goes_on = self._read_condition(self._import_graph(test, [*before, *captured])[0])
            b.state(f"scf.condition({goes_on.name}) {list_typed(before)}")
        body = self._import_branch(step, [*after, *captured], initial)
        starts = ", ".join(f"{x.name} = {v.name}" for x, v in zip(before, initial, strict=True))
        header = ", ".join(f"{value.name}: {value.type}" for value in after)
        types = "(" + ", ".join(value.type for value in initial) + ")"
        head = "\n".join([f"scf.while ({starts}) : {types} -> {types} {{", *lines])
        return b.make_like(f"{head}\n}} do {{\n^bb0({header}):\n{body}\n}}", initial)

    def _return(self, results: Sequence[Value]) -> str:
        """Ends the function, and gives the types of its results."""
        names, types = [], [_spell_port(value) for value in results]
        for value, port in zip(results, types, strict=True):
            cast = f"tensor.bitcast {list_typed([value])} to {port}"
            names.append(value.name if port == value.type else self._b.emit(cast))
        self._b.state(f"return {', '.join(names)} : {', '.join(types)}" if results else "return")
        return ", ".join(types)

    def _write(self, result_types: str) -> str:
        b = self._b
        ports, here = ", ".join([*self._inputs, *self._params]), b.locate()

        def spell_place(place: Place) -> str:
            return f"loc({quote(place.module)}({quote(place.file)}:{place.line}:1))"

        return "\n".join(
            [
                *(f"{alias} = {spell_place(place)}" for place, alias in b.locations.items()),
                "module {",
                *b.globals,
                f"func.func @main({ports}) -> ({result_types}) {{",
                *b.prologue,
                *b.lines,
                f"}} {here}\n}} {here}\n",
            ]
        )

    def run(self) -> tuple[Imported, Sizes]:
        for module in self._program.graph_module.modules():
            if isinstance(module, torch.fx.GraphModule):
                remove_sorting_of_rows(module.graph)
        signature, b = self._program.graph_signature, self._b
        nodes = self._program.graph.find_nodes(op="placeholder")
        specs = dict(zip(nodes, signature.input_specs, strict=True))
        changes = [s for s in signature.output_specs if s.kind != OutputKind.USER_OUTPUT]
        known = (OutputKind.BUFFER_MUTATION, OutputKind.USER_INPUT_MUTATION)
        for spec in changes:
            if spec.kind not in known:
                raise Unsupported(f"changes {spec.target or 'its state'}; make that a buffer")
        buffers = [s.target for s in changes if s.kind == OutputKind.BUFFER_MUTATION]
        given = [node for node, spec in specs.items() if spec.kind == InputKind.USER_INPUT]
        changing = [next(n for n, s in specs.items() if s.target == name) for name in buffers]
        values = {node: self._declare(_describe(node.meta["val"])) for node in (*given, *changing)}
        conditions = self._list_conditions(self._bind_sizes(list(values.values())))
        for condition in conditions:
            message = "the model was exported for other sizes; export it again with these"
            b.require(b.scalar(condition), message)
        for node, spec in specs.items():
            if node not in values and node.users:
                values[node] = self._import_state(spec.target, _describe(node.meta["val"]))
        results = self._import_graph(self._program.graph_module, list(map(values.get, nodes)))
        outputs = results[len(changes) :]
        targets = [*(node.name for node in given), *buffers]
        text = self._write(self._return([*outputs, *results[: len(changes)]]))
        names = [name.removeprefix(ROOT + ".") for name in buffers]
        imported = Imported(text, names, [targets.index(spec.target) for spec in changes])
        return imported, Sizes([values[node] for node in given], outputs, conditions)


def import_program(
    program: torch.export.ExportedProgram, weights: Weights
) -> tuple[Imported, Sizes]:
    try:
        return _Importer(program, weights).run()
    except Unsupported as cause:
        raise locate_model(weights.model).error(f"the model {cause}") from None
