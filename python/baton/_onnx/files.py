"""Reads an ONNX file, and the external data that it names."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray

from .._errors import Error
from .elements import count_bits, find_dtype, find_stored_type, is_packed
from .tensors import SMALL


def list_graphs(graph: Any) -> Iterator[Any]:
    """A graph or a function, and the graphs within its nodes."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from list_graphs(attribute.g)


def _has_only_text(message: Any) -> bool:
    """Protobuf gives a string that is no UTF-8 as bytes."""
    for field, value in message.ListFields():
        is_text = field.type == field.TYPE_STRING
        if field.name == "doc_string" or not (is_text or field.message_type):
            continue
        values = [value] if isinstance(value, str | bytes | Message) else value
        if not all(isinstance(each, str) if is_text else _has_only_text(each) for each in values):
            return False
    return True


def _list_tensors(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    for root in (model.graph, *model.functions):
        for graph in list_graphs(root):
            yield from ((tensor.name, tensor) for tensor in getattr(graph, "initializer", ()))
            for node in graph.node:
                yield from ((node.output[0], a.t) for a in node.attribute if a.HasField("t"))


class ModelFile:
    """A model whose large tensors are kept apart, by name, in `weights`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.weights: dict[str, NDArray[Any]] = {}
        self._maps: dict[Path, NDArray[np.uint8]] = {}
        try:
            model = onnx.load_model_from_string(path.read_bytes())
        except OSError as error:
            raise Error(
                f"{path}: cannot read the model: {error.strerror}; check the path"
            ) from None
        except DecodeError:
            raise self.damaged("it does not parse") from None
        if not model.graph.output or not model.opset_import:
            raise self.damaged("it has no outputs, or names no opset")
        if model.graph.sparse_initializer:
            raise Error(f"{path}: it has sparse initializers, which Baton lacks; make them dense")
        if not all(map(_has_only_text, (model.graph, *model.functions, *model.opset_import))):
            raise self.damaged("it has a name that is no text")
        for root in (model.graph, *model.functions):
            for graph in list_graphs(root):
                self._check_names(graph)
        for name, tensor in _list_tensors(model):
            self._set_apart(name, tensor)
        # Only a new message gives back the memory of what was cleared.
        self.model = onnx.load_model_from_string(model.SerializeToString())

    def damaged(self, cause: str) -> Error:
        return Error(
            f"{self.path}: the file is damaged or is no ONNX model: {cause}; download or export "
            "it again"
        )

    def _check_names(self, graph: Any) -> None:
        """An initializer may also be listed as an input."""
        weights = {tensor.name for tensor in getattr(graph, "initializer", ())}
        inputs = [getattr(port, "name", port) for port in graph.input]
        if "" in (*weights, *inputs) or not all(node.output for node in graph.node):
            raise self.damaged("a tensor has no name")
        counts = Counter(weights) | Counter(inputs)
        counts.update(name for node in graph.node for name in node.output if name)
        for name, count in counts.items():
            if count > 1:
                raise self.damaged(f"{count} tensors are named {name!r}")

    def _set_apart(self, name: str, tensor: onnx.TensorProto) -> None:
        is_external = tensor.data_location == tensor.EXTERNAL
        if tensor.data_type == tensor.STRING:
            return
        if any(size < 0 for size in tensor.dims):
            raise self.damaged(f"the tensor {name!r} has a negative size")
        try:
            array = self._map(name, tensor) if is_external else onnx.numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError) as error:
            raise self.damaged(f"the tensor {name!r} cannot be read ({error})") from None
        if not is_external and array.size <= 1:
            return
        while name in self.weights:
            name += "'"
        self.weights[name] = array
        kept = onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
        kept.data_location = tensor.EXTERNAL
        kept.external_data.add(key="location", value=name)
        tensor.CopyFrom(kept)

    def _map(self, name: str, tensor: onnx.TensorProto) -> NDArray[Any]:
        """Only the pages that a rank reads then take memory."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries["location"]
        about = f"{self.path}: the tensor {name!r} has its data in {location!r}"
        # A download cache links the model and its data into one folder of its own.
        folders = (self.path.parent.resolve(), self.path.resolve().parent)
        file = (self.path.parent / location).resolve()
        leaves = os.path.isabs(location) or os.path.normpath(location).split(os.sep)[0] == ".."
        if leaves or not any(map(file.is_relative_to, folders)):
            raise Error(
                f"{about}, which is outside the model's folder; put the data beside the model, "
                "and save the model with that location"
            )
        if not file.is_file():
            raise Error(f"{about}, which is missing; put that file beside the model")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        count = math.prod(tensor.dims)
        bits = count_bits(dtype)
        start, length = int(entries.get("offset", 0)), -(-count * bits // 8)
        if start < 0 or int(entries.get("length", length)) < length:
            raise self.damaged(f"the place of the tensor {name!r} does not fit its shape")
        if start + length > file.stat().st_size:
            raise Error(f"{about}, which is too short for it; download or export it again")
        if not count:
            return np.empty(tensor.dims, dtype)
        if file not in self._maps:
            try:
                self._maps[file] = np.asarray(np.memmap(file, mode="r"))
            except OSError as error:
                raise Error(f"{about}, which cannot be read: {error.strerror}") from None
        data = self._maps[file][start : start + length]
        if bits >= 8:
            return np.asarray(data.view(dtype).reshape(tensor.dims))
        own = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=bytes(data))
        return np.asarray(onnx.numpy_helper.to_array(own))

    def read(self, tensor: onnx.TensorProto) -> tuple[NDArray[Any], str | None]:
        """The elements, and the name of the weight unless they may be shape arithmetic."""
        find_dtype(tensor.data_type)
        if tensor.data_location != tensor.EXTERNAL:
            return onnx.numpy_helper.to_array(tensor), None
        name = tensor.external_data[0].value
        array = self.weights[name]
        return array, None if may_decide_shapes(array.dtype, array.shape) else name

    def store(self, name: str) -> NDArray[Any]:
        """A weight as the runtime takes it."""
        array = self.weights[name]
        stored = find_stored_type(array.dtype)
        array = array.astype(stored) if is_packed(array.dtype) else array.view(stored)
        return np.require(array, requirements=["C", "A"])


def may_decide_shapes(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bool:
    """Of floats, only lists as short as the scales of a Resize do."""
    if dtype.kind in "biu":
        return math.prod(shape) <= SMALL
    return math.prod(shape) <= (10 if len(shape) == 1 else 1)
