"""Tells, before any input is known, whether Baton has a model's operators and their attributes."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import onnx

from .._errors import Error
from .elements import Unsupported
from .files import ModelFile, list_graphs
from .operators import LOWERINGS
from .tensors import Value

#: The lowerings follow the operators' changes between these.
_OLDEST_OPSET, _NEWEST_OPSET = 7, 29


def read_opsets(imports: Sequence[Any]) -> dict[str, int]:
    return {"" if each.domain == "ai.onnx" else each.domain: each.version for each in imports}


def describe(node: onnx.NodeProto) -> str:
    operator = ".".join(filter(None, [node.domain, node.op_type]))
    result = next(filter(None, node.output), "")
    name = f"node {node.name!r}" if node.name else f"the node that gives {result!r}"
    return f"{name} ({operator})"


def describe_tensor(graph: onnx.GraphProto, name: str) -> str:
    """With a node that gives it or takes it."""
    node = next((node for node in graph.node if name in (*node.input, *node.output)), None)
    return f"{name!r} of {describe(node)}" if node else repr(name)


def find_schema(node: onnx.NodeProto, opsets: Mapping[str, int]) -> Any:
    domain = "" if node.domain == "ai.onnx" else node.domain
    if domain not in opsets or not onnx.defs.has(node.op_type, opsets[domain], domain):
        return None
    return onnx.defs.get_schema(node.op_type, opsets[domain], domain)


def check_node(node: onnx.NodeProto, schema: Any, inputs: Sequence[Any]) -> None:
    """A lowering would make some sense of what the operator's signature rules out."""
    given = {attribute.name: attribute.type for attribute in node.attribute}
    for name, wanted in schema.attributes.items():
        if name not in given and wanted.required:
            raise Unsupported(f"lacks the attribute {name}; correct the model")
        if name in given and given[name] != int(wanted.type):
            raise Unsupported(
                f"needs its {name} to be of type {wanted.type.name}; correct the model"
            )
    if len(inputs) > schema.max_input:
        raise Unsupported(f"has more inputs than {schema.max_input}; correct the model")
    dtypes: dict[str, Any] = {}
    for index in range(max(len(inputs), schema.min_input)):
        port = schema.inputs[min(index, len(schema.inputs) - 1)]
        x = inputs[index] if index < len(inputs) else None
        if x is None and port.option == port.option.Single and not _takes_optional(port):
            raise Unsupported(f"lacks its input {port.name}; correct the model")
        if isinstance(x, Value) and port.is_homogeneous:
            first = dtypes.setdefault(port.type_str, x.dtype)
            if first != x.dtype:
                raise Unsupported(f"is given both {first} and {x.dtype}; put a Cast before it")


def _takes_optional(port: Any) -> bool:
    """An optional without a value is None, like an input that is left out."""
    return any(kind.startswith("optional") for kind in port.types)


def _check_opset(file: ModelFile) -> None:
    """Brings an old model up to the oldest opset that the lowerings know."""
    version = read_opsets(file.model.opset_import).get("", _NEWEST_OPSET)
    operators = ", ".join(sorted({node.op_type for node in file.model.graph.node}))
    about = f"{file.path}: its operators ({operators}) are of opset {version}"
    if version > _NEWEST_OPSET:
        raise Error(f"{about}, which is too new; export it for opset {_NEWEST_OPSET} or below")
    if version < _OLDEST_OPSET:
        for node in (node for graph in list_graphs(file.model.graph) for node in graph.node):
            if {"axis", "broadcast"} <= {attribute.name for attribute in node.attribute}:
                raise Error(
                    f"{about}, and {describe(node)} broadcasts from an axis, which ONNX does not "
                    "convert reliably; export it for a later opset"
                )
        try:
            file.model = onnx.version_converter.convert_version(file.model, _OLDEST_OPSET)
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            raise Error(
                f"{about}, and ONNX cannot convert them ({error}); export it for a later opset"
            ) from None


def _find_lack(node: onnx.NodeProto, opsets: Mapping[str, int]) -> str | None:
    schema = find_schema(node, opsets)
    if schema and not schema.domain and node.op_type in LOWERINGS:
        taken = inspect.signature(LOWERINGS[node.op_type]).parameters.keys() & schema.attributes
        return next((f"attribute {a.name}" for a in node.attribute if a.name not in taken), None)
    is_function = schema and (schema.has_function or schema.has_context_dependent_function)
    return None if is_function else "operator"


def check_operators(file: ModelFile) -> None:
    """Names all that Baton lacks at once."""
    _check_opset(file)
    model = file.model
    own = {(function.domain, function.name) for function in model.functions}
    lacking: dict[tuple[str, str], str] = {}
    for root in (model.graph, *model.functions):
        opsets = read_opsets([*model.opset_import, *getattr(root, "opset_import", ())])
        for node in (node for graph in list_graphs(root) for node in graph.node):
            if (node.domain, node.op_type) not in own and (lack := _find_lack(node, opsets)):
                lacking.setdefault((node.op_type, lack), f"the {lack} of {describe(node)}")
    if lacking:
        raise Error(
            f"{file.path}: Baton lacks {', and '.join(lacking.values())}; export the model with "
            "other operators of the standard, or cut that part off with onnx.utils.extract_model"
        )
