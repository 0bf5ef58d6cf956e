"""LiteRT's Interpreter and SignatureRunner. As there, one thread at a time may use them."""

import enum
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._arguments import Path
from .._arrays import Array
from .._errors import Error
from .._model import ModelSource, load_model
from .._native import each, lib, optional_text, text
from ._graph import Details, Graph

_BOOL = np.dtype(bool)


class OpResolverType(enum.Enum):
    """Has no effect: Redpoll has one set of kernels, which rounds as BUILTIN_REF does."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Delegate:
    """Has no effect, and loads no library: REDPOLL_DEVICE picks the device."""

    def __init__(self, library: str, options: Mapping[str, object] | None = None) -> None:
        self.library, self.options = library, options


def load_delegate(library: str, options: Mapping[str, object] | None = None) -> Delegate:
    return Delegate(library, options)


def _load(source: ModelSource, signature: str) -> Any:
    try:
        model = load_model(source, None, None, signature=signature, open_inputs=True)
    except Error as error:
        raise ValueError(str(error)) from error
    if (kind := text(lib.rp_model_get_info(model).format)) != "tflite":
        raise ValueError(f"expected a TFLite model, but its format is {kind}")
    return model


class Interpreter:
    """Runs a TFLite model. Its own methods are about the file's first subgraph."""

    def __init__(
        self,
        model_path: Path | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        *delegate_settings: bool,
        **named_settings: bool,
    ) -> None:
        """The further settings, whose names start with "experimental_", have no effect."""
        for name in named_settings:
            if not name.startswith("experimental_"):
                raise TypeError(f"Interpreter() got an unexpected keyword argument {name!r}")
        source = model_content or (model_path and os.fspath(model_path))
        if not source or (model_path and model_content):
            raise ValueError("expected one of `model_path` and `model_content`")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"expected an int of 1 or more as num_threads, got {num_threads!r}")

        settings: tuple[int, bool, list[Graph]]
        settings = num_threads or 1, experimental_preserve_all_tensors, []
        first = _load(source, "")
        self._graph = Graph(first, *settings)
        own_key = optional_text(lib.rp_model_get_info(first).signature)
        # All are loaded now, since the file may be gone when a runner is asked for.
        self._signatures = {
            key: self._graph if key == own_key else Graph(_load(source, key), *settings)
            for key in map(text, each(lib.rp_model_get_signature, first))
        }
        self._arrays, self._input_arrays = self._graph.arrays, self._graph.input_arrays

    def _subgraph(self, index: int) -> Graph:
        if index != 0:
            raise ValueError("Redpoll lacks subgraph_index: use get_signature_runner()")
        return self._graph

    def get_input_details(self) -> list[Details]:
        return [self._graph.details(index) for index in self._graph.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._graph.details(index) for index in self._graph.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        graph = self._subgraph(subgraph_index)
        return [graph.details(index) for index in range(len(graph))]

    def resize_tensor_input(self, input_index: int, tensor_size: Any, strict: bool = False) -> None:
        """`input_index` is the input's tensor index. Call allocate_tensors() afterward."""
        self._graph.resize(operator.index(input_index), tensor_size, strict)

    def allocate_tensors(self) -> None:
        self._graph.allocate()

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        array = self._input_arrays.get(tensor_index)
        if (
            array is not None
            and type(value) is np.ndarray
            and value.dtype is array.dtype
            and value.shape == array.shape
            and array.dtype is not _BOOL  # Its bytes need checking.
        ):
            array[...] = value
        else:
            self._graph.write(operator.index(tensor_index), value)

    def invoke(self) -> None:
        self._graph.invoke()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """Returns a copy, which later runs leave as it is."""
        array = self._arrays.get(tensor_index)
        if array is None or subgraph_index:
            array = self._subgraph(subgraph_index).read(operator.index(tensor_index))
        return array.copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """Returns a function that gives an input's or output's own array, until the next run."""
        return lambda: self._graph.read(operator.index(tensor_index))

    def reset_all_variables(self) -> None:
        self._graph.reset_variables()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": list(graph.signature_inputs), "outputs": list(graph.signature_outputs)}
            for key, graph in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """The key may be left out if the model has only one signature."""
        if signature_key is None and len(self._signatures) == 1:
            (signature_key,) = self._signatures
        return SignatureRunner(self, signature_key)


class InterpreterWithCustomOps(Interpreter):
    """Its registerers are not called. A model that needs one fails with the name of the node."""

    def __init__(self, custom_op_registerers: object = None, **settings: Any) -> None:
        super().__init__(**settings)


class SignatureRunner:
    """Runs one signature. Those of an interpreter share the model's variables."""

    def __init__(self, interpreter: Interpreter, signature_key: str | None) -> None:
        if signature_key is None or signature_key not in interpreter._signatures:
            keys = list(interpreter._signatures)
            raise ValueError(f"Invalid signature_key {signature_key!r}: the model has {keys}")
        self._graph = interpreter._signatures[signature_key]

    def __call__(self, /, **inputs: Array) -> dict[str, Array]:
        graph = self._graph
        if inputs.keys() != graph.signature_inputs.keys():
            expected = list(graph.signature_inputs)
            raise ValueError(f"expected the inputs {expected}, but got {list(inputs)}")
        for name, index in graph.signature_inputs.items():
            graph.resize(index, np.shape(inputs[name]), False)
        graph.allocate()
        for name, index in graph.signature_inputs.items():
            graph.write(index, inputs[name])
        graph.invoke()
        return {name: graph.read(index).copy() for name, index in graph.signature_outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._graph.details(i) for name, i in self._graph.signature_inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._graph.details(i) for name, i in self._graph.signature_outputs.items()}
