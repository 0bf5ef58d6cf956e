"""One entry point of a model, under LiteRT's cycle of resizing, allocating and invoking."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import _arrays
from .._arguments import c_string, c_strings
from .._arrays import Array
from .._errors import ArgumentError, Error
from .._native import check, create, each, ffi, lib, options, text
from .._stand_in import chosen_device
from .._state import States

Details = dict[str, Any]


def _numbers(pointer: Any, count: int, dtype: str) -> Array:
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer(bytes(ffi.buffer(pointer, size)) if count else b"", dtype)


def _dtype_of(tensor: Any) -> np.dtype[Any]:
    return _arrays.numpy_dtype(tensor.dtype) if tensor.dtype else np.dtype(object)


def _open_session(model: Any, device: str, threads: int, outputs: Iterable[str]) -> Any:
    c_device = c_string(device, "REDPOLL_DEVICE")
    name_array, names = c_strings(list(outputs), "a tensor's name")
    fields = {"threads": threads, "outputs": name_array, "output_count": len(names)}
    settings = options("rp_session_options", device=c_device, **fields)
    return create("rp_session", lib.rp_session_create, model, settings, keeps=model)


class Graph:
    """Tensors are known by their indices in the file. One thread at a time may use it."""

    def __init__(self, model: Any, threads: int, keeps_all: bool, family: list["Graph"]) -> None:
        """`family` has the interpreter's graphs that have sessions, and so share variables."""
        self._model, self._threads, self._family = model, threads, family
        self._tensors = list(each(lib.rp_model_get_tensor, model))
        self._names = [text(tensor.name) for tensor in self._tensors]
        indices = {name: index for index, name in enumerate(self._names)}
        inputs, outputs = (
            [(indices[text(port.name)], port.signature_name) for port in each(get, model)]
            for get in (lib.rp_model_get_input, lib.rp_model_get_output)
        )
        self.inputs, self.outputs = ([index for index, _ in side] for side in (inputs, outputs))
        self.signature_inputs, self.signature_outputs = (
            dict(sorted((text(name), index) for index, name in side if name))
            for side in (inputs, outputs)
        )
        inner = [indices[name] for name in self._node_results()] if keeps_all else []
        kept = [*self.outputs, *(index for index in inner if self._tensors[index].dtype)]
        # What the session computes. An input that is also an output needs no computing.
        self._results = [i for i in dict.fromkeys(kept) if i not in self.inputs]
        self._shapes = [tuple(tensor.shape[0 : tensor.rank]) for tensor in self._tensors]
        self.arrays: dict[int, Array] = {}  # Those of the inputs and results, once allocated.
        self.input_arrays: dict[int, Array] = {}
        self._session: Any = None
        self._states: States | None = None
        self._is_allocated = self._binds_results = False

    def _node_results(self) -> Iterable[str]:
        for node in each(lib.rp_model_get_node, self._model):
            if node.depth == 0:
                yield from map(text, node.outputs[0 : node.output_count])

    def __len__(self) -> int:
        return len(self._tensors)

    def _declared(self, index: int) -> Any:
        if not 0 <= index < len(self):
            raise ValueError(f"Invalid tensor index {index}: the graph has {len(self)} tensors")
        return self._tensors[index]

    def details(self, index: int) -> Details:
        tensor, shape = self._declared(index), np.array(self._shapes[index], np.int32)
        signature = [
            -1 if tensor.open_axes >> i & 1 else tensor.shape[i] for i in range(tensor.rank)
        ]
        scales = _numbers(tensor.scales, tensor.scale_count, "float32").copy()
        zero_points = _numbers(tensor.zero_points, tensor.zero_point_count, "int64")
        zero_points = np.resize(zero_points, scales.size).astype(np.int32)
        return {
            "name": self._names[index].removesuffix(f"#{index}"),
            "index": index,
            "shape": shape,
            "shape_signature": np.array(signature if tensor.open_axes else shape, np.int32),
            "dtype": _dtype_of(tensor).type,
            "quantization": (scales.item(), zero_points.item()) if scales.size == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": scales,
                "zero_points": zero_points,
                "quantized_dimension": tensor.channel_axis,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }

    def resize(self, index: int, size: Any, is_strict: bool) -> None:
        tensor, sizes = self._declared(index), np.array(size, np.int32)
        if index not in self.inputs or sizes.ndim != 1 or (sizes < 0).any():
            raise ValueError(f"expected an input and its shape, but got tensor {index} and {size}")
        old, new = self._shapes[index], tuple(sizes.tolist())
        if new == old:
            return
        if is_strict and (
            len(new) != len(old)
            or any(new[i] != old[i] and not tensor.open_axes >> i & 1 for i in range(len(old)))
        ):
            raise RuntimeError(
                f"tensor {index} cannot go from {list(old)} to {list(new)}: a strict resize may "
                "change only the dimensions that are -1 in its shape signature"
            )
        self._shapes[index], self._is_allocated = new, False
        self.arrays.pop(index, None)
        self.input_arrays.pop(index, None)

    def _open(self) -> None:
        names = [self._names[index] for index in self._results]
        session = _open_session(self._model, chosen_device(), self._threads, names)
        states = States(session)
        for other in self._family:
            if other._states and states.ports.keys() & other._states.ports.keys():
                check(lib.rp_session_share_state(session, other._session))
        self._session, self._states = session, states
        self._family.append(self)

    def _zeros(self, index: int) -> Array:
        return np.zeros(self._shapes[index], _dtype_of(self._tensors[index]))

    def _plan(self) -> None:
        """Plans from the inputs' shapes alone, since the program has yet to write them."""
        sizes = [ffi.new("int64_t[]", self._shapes[index]) for index in self.inputs]
        listed = [
            (self._tensors[i].name, len(s), s) for i, s in zip(self.inputs, sizes, strict=True)
        ]
        try:
            check(lib.rp_session_prepare(self._session, listed, len(listed)))
        except ArgumentError:
            # Another signature may yet assign a resource variable that this one reads.
            if not self._states or all(port.has_shape for port in self._states.ports.values()):
                raise

    def _bind_results(self, binds: bool) -> None:
        self._binds_results = binds
        for position, index in enumerate(self._results):
            tensor = _arrays.wrap(self.arrays[index]) if binds else ffi.NULL
            check(lib.rp_session_set_output(self._session, position, tensor))

    def _allocate(self) -> None:
        if not self._session:
            self._open()
        self._bind_results(False)
        for index in self.inputs:
            if index not in self.arrays:
                self.arrays[index] = self.input_arrays[index] = self._zeros(index)
            tensor = _arrays.wrap(self.arrays[index])
            check(lib.rp_session_set_input(self._session, self._tensors[index].name, tensor))
        self._plan()
        for position, index in enumerate(self._results):
            port = lib.rp_session_get_output_port(self._session, position)
            if port.has_shape and min(port.shape[0 : port.rank], default=0) >= 0:
                self._shapes[index] = tuple(port.shape[0 : port.rank])
            self.arrays[index] = self._zeros(index)
        self._bind_results(True)
        self.reset_variables()

    def allocate(self) -> None:
        try:
            if not self._is_allocated:
                self._allocate()
        except Error as error:
            raise RuntimeError(str(error)) from error
        self._is_allocated = True

    def reset_variables(self) -> None:
        """Resets the variable tensors, and leaves resource variables as they are."""
        for index, tensor in enumerate(self._tensors):
            if tensor.state and self._states:
                value = self._zeros(index)
                if value.dtype == np.int8:
                    value[...] = self.details(index)["quantization"][1]
                self._states.write(text(tensor.state), value)

    def invoke(self) -> None:
        if not self._is_allocated:
            raise RuntimeError("Invoke called on model that is not ready: call allocate_tensors()")
        status = lib.rp_session_run(self._session)
        try:
            # An output's shape may depend on the data. A run that fails leaves the state as it was.
            if status and status == lib.RP_ERROR_ARGUMENT and self._binds_results:
                self._bind_results(False)
                status = lib.rp_session_run(self._session)
            check(status)
        except Error as error:
            raise RuntimeError(str(error)) from error
        if not self._binds_results:
            for position, index in enumerate(self._results):
                self.arrays[index] = _arrays.keep(
                    lib.rp_session_get_output(self._session, position)
                )
                self._shapes[index] = self.arrays[index].shape

    def read(self, index: int) -> Array:
        """Returns a tensor's own array if it has one, and otherwise a copy of its value."""
        tensor = self._declared(index)
        if tensor.state and self._states:
            return self._states.read(text(tensor.state))
        if index in self.arrays:
            return self.arrays[index]
        if tensor.is_constant:
            return self._read_constant(index)
        raise ValueError(
            f"Tensor data is null for tensor {index}: call allocate_tensors(), and pass "
            "experimental_preserve_all_tensors=True for one that is not an input or output"
        )

    def _read_constant(self, index: int) -> Array:
        session = _open_session(self._model, "cpu", 1, [self._names[index]])
        unread = {i: self._zeros(i) for i in self.inputs}
        for i, array in unread.items():
            check(lib.rp_session_set_input(session, self._tensors[i].name, _arrays.wrap(array)))
        check(lib.rp_session_run(session))
        return _arrays.keep(lib.rp_session_get_output(session, 0))

    def write(self, index: int, value: Any) -> None:
        tensor, array = self._declared(index), np.asarray(value)
        what = f"Cannot set tensor {index}, name: {self._names[index]}"
        dtype, shape = _dtype_of(tensor), self._shapes[index]
        if array.dtype != dtype:
            raise ValueError(f"{what}: expected {dtype}, but got {array.dtype}")
        if array.shape != shape:
            raise ValueError(f"{what}: Dimension mismatch: expected {shape}, but got {array.shape}")
        if tensor.state and self._states:
            self._states.write(text(tensor.state), array)
        elif index in self.arrays:
            self.arrays[index][...] = _arrays.dense(array)
        else:
            raise ValueError(f"{what}: it is no input, or allocate_tensors() has not been called")
