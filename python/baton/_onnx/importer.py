"""Turns a model's graph into a function of linalg ops, for inputs of given shapes."""

import math
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from .._errors import Error
from .._text import list_typed, quote
from .builder import Builder
from .elements import BOOL, DType, Unsupported, find_stored_type, is_packed, is_signed, spell
from .files import ModelFile, list_graphs
from .operators import LOWERINGS, Body
from .sizes import Assumptions, Size, is_symbolic
from .support import check_node, describe, describe_tensor, find_schema, read_opsets
from .tensors import DependsOnInputs, NeedsValue, Value, spell_tensor

_MAX_DEPTH = 32


@dataclass
class Input:
    name: str
    dtype: DType
    shape: tuple[Size, ...]
    #: The elements, if the program is only for these.
    elements: NDArray[Any] | None = None


@dataclass
class Imported:
    text: str
    #: The names of the weights that the program takes.
    weights: list[str]


@dataclass
class _Scope:
    """What the nodes of a graph or of a function's body can see."""

    values: MutableMapping[str, Any]
    #: For each value, the model's inputs on whose elements it depends.
    sources: MutableMapping[str, frozenset[str]]
    opsets: Mapping[str, int]
    #: Of the node that a function's body stands for.
    attributes: Mapping[str, onnx.AttributeProto]
    caller: str = ""
    depth: int = 0


def _spell_port(dtype: DType, shape: Sequence[Size]) -> str:
    """Files and callers need to know a sign, which MLIR's arithmetic does not have."""
    return spell_tensor(shape, "u" * (not is_signed(dtype) and dtype != BOOL) + spell(dtype))


def _describe_type(value: Any) -> bytes:
    if not isinstance(value, Value):
        return b""
    number = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    shape = [size if isinstance(size, int) else str(size) for size in value.shape]
    return bytes(onnx.helper.make_tensor_type_proto(number, shape).SerializeToString())


class _Importer:
    def __init__(self, file: ModelFile, builder: Builder) -> None:
        self._file, self._b = file, builder
        self._functions = {(f.domain, f.name, f.overload): f for f in file.model.functions}
        self._inputs: list[str] = []
        self._params: dict[str, str] = {}
        self._weights: dict[str, Value] = {}
        self._node = 0

    def _declare(self, dtype: DType, shape: Sequence[Size], weight: str | None = None) -> str:
        b, name = self._b, self._b.make_name()
        held = _spell_port(find_stored_type(dtype) if weight else dtype, shape)
        if weight:
            self._params[weight] = f"{name}: {held} {{baton.param = {quote(weight)}}}"
        else:
            self._inputs.append(f"{name}: {held}")
        if held == spell_tensor(shape, spell(dtype)):
            return name
        with b.writing_to(b.prologue):
            return b.make(f"tensor.bitcast {name} : {held} to {{type}}", dtype, shape).name

    def _import_tensor(self, tensor: onnx.TensorProto) -> Value:
        array, name = self._file.read(tensor)
        if name is None:
            return self._b.literal(array.astype(object), array.dtype)
        if name not in self._weights:
            kind = array.dtype, array.shape
            self._weights[name] = Value(*kind, lambda: self._declare(*kind, name))
        return self._weights[name]

    def _import_inputs(self, inputs: Sequence[Input]) -> dict[str, Value]:
        """Defines each symbol by the first dimension that it is, and checks all the others."""
        b = self._b
        values = {i.name: Value(i.dtype, i.shape, self._declare(i.dtype, i.shape)) for i in inputs}
        with b.writing_to(b.prologue):
            dims = [
                (size, b.from_index(b.emit(f"tensor.dim {v.name}, {b.index(dim)} : {v.type}")))
                for v in values.values()
                for dim, size in enumerate(v.shape)
                if is_symbolic(size)
            ]
        for size, actual in dims:
            if size.is_Symbol and size not in b.sizes.symbols:
                b.define(size, actual)
        for size, actual in dims:
            b.require(actual.eq(size), f"the sizes of the inputs do not agree on {size}")
            b.require(actual > 0, f"the program was compiled for a {size} of at least 1")
        for each in inputs:
            if each.elements is not None:
                given, fixed = values[each.name], each.elements.astype(object)
                message = f"the program was compiled for {each.name} = {fixed.tolist()}"
                for at in np.ndindex(fixed.shape):
                    x = b.read(given, at)
                    b.require(x.is_nan() if math.isnan(fixed[at]) else x.eq(fixed[at]), message)
                values[each.name] = b.literal(fixed, each.dtype)
        return values

    def _read_attribute(self, attribute: onnx.AttributeProto, scope: _Scope) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if attribute.type == attribute.TENSOR:
            return self._import_tensor(value)
        if attribute.type == attribute.GRAPH:
            return Body(lambda *given: self._import_body(value, scope, given), len(value.input))
        if attribute.type == attribute.STRINGS:
            return [each.decode() for each in value]
        return value.decode() if attribute.type == attribute.STRING else value

    def _import_body(
        self, graph: onnx.GraphProto, outer: _Scope, given: Sequence[Any]
    ) -> list[Any]:
        b, names = self._b, [each.name for each in graph.input]
        everything = frozenset[str]().union(*outer.sources.values())
        values = ChainMap(dict(zip(names, given, strict=True)), outer.values)
        sources = ChainMap(dict.fromkeys(names, everything), outer.sources)
        inner = _Scope(values, sources, outer.opsets, outer.attributes, outer.caller, outer.depth)
        around = b.location, b.opset, b.results, b.sizes.asker
        try:
            return self._import_graph(graph, inner)
        finally:
            b.location, b.opset, b.results, b.sizes.asker = around

    def _find_function(self, node: onnx.NodeProto, schema: Any, inputs: Sequence[Any]) -> Any:
        """The body by which the standard defines the operator."""
        if schema.has_function:
            data = schema.get_function_with_opset_version(min(schema.function_opset_versions))
        elif schema.has_context_dependent_function:
            data = schema.get_context_dependent_function_with_opset_version(
                min(schema.context_dependent_function_opset_versions),
                node.SerializeToString(),
                list(map(_describe_type, inputs)),
            )
        else:
            raise Unsupported("is not among Baton's operators; export the model with others")
        function = onnx.FunctionProto.FromString(data)
        if not function.node:
            # Some definitions need the sizes as numbers.
            for size in (size for x in inputs if isinstance(x, Value) for size in x.shape):
                self._b.fix(size)
            raise Unsupported(
                "has no definition for these operands; export it with other operators"
            )
        return function

    def _call(
        self, node: onnx.NodeProto, inputs: list[Any], scope: _Scope, label: str
    ) -> list[Any]:
        function = self._functions.get((node.domain, node.op_type, node.overload))
        if function:
            defaults = list(function.attribute_proto)
        else:
            schema = find_schema(node, scope.opsets)
            check_node(node, schema, inputs)
            function = self._find_function(node, schema, inputs)
            defaults = [a.default_value for a in schema.attributes.values() if a.default_value.name]
        if scope.depth == _MAX_DEPTH:
            raise Unsupported("calls itself without end; export the model again")
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        pairs = zip(function.input, node.input, strict=False)
        sources = {own: scope.sources.get(given, frozenset()) for own, given in pairs}
        opsets = {**scope.opsets, **read_opsets(function.opset_import)}
        attributes = {each.name: each for each in (*defaults, *node.attribute)}
        inner = _Scope(values, sources, opsets, attributes, label, scope.depth + 1)
        self._import_nodes(function.node, inner)
        return [values.get(name) for name in function.output]

    def _lower(self, node: onnx.NodeProto, scope: _Scope, label: str) -> list[Any]:
        b, inputs = self._b, [self._look_up(name, scope) if name else None for name in node.input]
        if node.domain not in ("", "ai.onnx") or node.op_type not in LOWERINGS:
            return self._call(node, inputs, scope, label)
        lowering, schema = LOWERINGS[node.op_type], find_schema(node, scope.opsets)
        check_node(node, schema, inputs)
        attributes = {each.name: self._read_attribute(each, scope) for each in node.attribute}
        while inputs and inputs[-1] is None:
            inputs.pop()
        b.opset = schema.since_version
        b.results = max((index + 1 for index, name in enumerate(node.output) if name), default=0)
        results = lowering(b, *inputs, **attributes)
        if isinstance(results, Value) and not results.node and results not in inputs:
            results.node = node.op_type, inputs
        return list(results) if isinstance(results, list) else [results]

    def _look_up(self, name: str, scope: _Scope) -> Any:
        if name not in scope.values:
            raise self._file.damaged(f"nothing gives {name!r} before it is used")
        return scope.values[name]

    def _bind_attributes(self, node: onnx.NodeProto, scope: _Scope) -> onnx.NodeProto:
        """Puts the caller's attributes where a function's body refers to them."""
        if not any(attribute.ref_attr_name for attribute in node.attribute):
            return node
        bound = onnx.NodeProto()
        bound.CopyFrom(node)
        del bound.attribute[:]
        for attribute in node.attribute:
            wanted = attribute.ref_attr_name
            if not wanted or wanted in scope.attributes:
                bound.attribute.append(scope.attributes[wanted] if wanted else attribute)
                bound.attribute[-1].name = attribute.name
        return bound

    def _import_node(self, node: onnx.NodeProto, scope: _Scope) -> None:
        b, label = self._b, scope.caller or describe(node)
        about = f"{self._file.path}: {label}" + f", in its {node.op_type}," * bool(scope.caller)
        if not scope.caller:
            self._node += 1
            b.sizes.asker = label
            # Given a column, the compiler would quote the file's bytes as a line of text.
            b.location = f"loc({quote(label)}({quote(self._file.path.name)}:{self._node}:0))"
        try:
            results = self._lower(self._bind_attributes(node, scope), scope, label)
            if any(node.output[len(results) :]):
                raise Unsupported(f"has more outputs than the {len(results)} that Baton gives")
        except Unsupported as cause:
            raise Error(f"{about} {cause}") from None
        except NeedsValue as need:
            name = next((n for n in node.input if n and scope.values[n] is need.tensor), None)
            refusal = Error(
                f"{about} has a shape that depends on data; export the model so that shapes "
                "follow from those of the inputs, with a mask in place of a selection"
            )
            names = [] if need.tensor.known is not None else [name] if name else node.input
            sources = frozenset[str]().union(*(scope.sources.get(n, ()) for n in names))
            raise DependsOnInputs(sources, need.refusal or refusal) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise Error(
                f"{about} does not fit its operands or attributes ({error}); check the model with "
                "onnx.checker, and the sizes of the inputs"
            ) from error
        graphs = [g for a in node.attribute if a.HasField("g") for g in list_graphs(a.g)]
        used = [*node.input, *(name for g in graphs for n in g.node for name in n.input)]
        used += [port.name for g in graphs for port in g.output]
        sources = frozenset[str]().union(*(scope.sources.get(name, ()) for name in used))
        for name, result in zip(node.output, results, strict=False):
            scope.values[name] = result
            is_known = isinstance(result, Value) and result.known is not None
            scope.sources[name] = frozenset() if is_known else sources

    def _import_nodes(self, nodes: Sequence[onnx.NodeProto], scope: _Scope) -> None:
        for node in nodes:
            self._import_node(node, scope)

    def _import_graph(self, graph: onnx.GraphProto, scope: _Scope) -> list[Any]:
        for tensor in graph.initializer:
            try:
                scope.values[tensor.name] = self._import_tensor(tensor)
            except Unsupported as cause:
                about = describe_tensor(graph, tensor.name)
                raise Error(f"{self._file.path}: the initializer {about} {cause}") from None
        self._import_nodes(graph.node, scope)
        return [self._look_up(each.name, scope) for each in graph.output]

    def _return(self, results: Sequence[Value]) -> str:
        """Ends the function, and gives the types of its results."""
        b = self._b
        names, types = [], [_spell_port(value.dtype, value.shape) for value in results]
        for value, port in zip(results, types, strict=True):
            cast = f"tensor.bitcast {list_typed([value])} to {port}"
            names.append(value.name if port == value.type else b.emit(cast))
        b.state(f"return {', '.join(names)} : {', '.join(types)}")
        return ", ".join(types)

    def run(self, inputs: Sequence[Input]) -> Imported:
        b, model = self._b, self._file.model
        b.location = here = f"loc({quote(self._file.path.name)}:0:0)"
        values, checks = self._import_inputs(inputs), b.lines
        sources = {each.name: frozenset([each.name]) for each in inputs if each.elements is None}
        scope = _Scope(values, sources, read_opsets(model.opset_import), {})
        with b.writing_to([]) as lines:
            results = self._import_graph(model.graph, scope)
            for port, value in zip(model.graph.output, results, strict=True):
                if not isinstance(value, Value) or is_packed(value.dtype):
                    raise Error(
                        f"{self._file.path}: the output {describe_tensor(model.graph, port.name)} "
                        "is no tensor of whole bytes, as Baton's are; convert it in the model"
                    )
            b.location = here
            types = self._return(results)
        for condition, asker in b.sizes.conditions.items():
            message = f"{asker} was compiled for {condition}; load the ONNX file for other sizes"
            b.require(b.scalar(condition, BOOL), message)
        ports = ", ".join([*self._inputs, *self._params.values()])
        head = f"module {{ func.func @main({ports}) -> ({types}) {{"
        text = "\n".join([head, *b.prologue, *checks, *lines, f"}} {here} }} {here}\n"])
        return Imported(text, list(self._params))


def import_model(
    file: ModelFile, inputs: Sequence[Input], sizes: Assumptions, splits_batch: bool
) -> Imported:
    return _Importer(file, Builder(sizes, splits_batch)).run(inputs)
