"""InferenceSession, after the class of that name in ONNX Runtime."""

import numbers
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import Array
from ._errors import ArgumentError
from ._native import c_string, check, create, ffi, lib, optional_text, options, text
from .compute import Tensor

Feeds = Mapping[str, ArrayLike | Tensor]
ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview

_PRECISIONS = {"fp32": lib.RP_PRECISION_FP32, "fp16": lib.RP_PRECISION_FP16}
_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the file declares it."""

    name: str
    type: str
    """In ONNX's words, such as "tensor(float)"."""
    shape: list[int | str | None] | None
    """An open dimension is its symbol or None. The whole is None if even the rank is open."""
    dtype: str = "unknown"
    """In NumPy's words, such as "float32"."""
    quantization: tuple[float, int] | None = None
    """The scale and zero point, where the file gives them: q stands for (q - zero) * scale."""


@dataclass(frozen=True)
class Layer:
    """One step of a plan. Several nodes may be fused into it, or one split over many."""

    node: str | None
    op: str | None
    primitive: str
    kernel: str
    device: str
    fallback: str | None
    """Why the first device does not run it."""
    shape: tuple[int, ...]
    flops: int
    bytes: int
    seconds: float


def _each(get: Callable[[Any, int], Any], owner: Any) -> Iterator[Any]:
    index = 0
    while item := get(owner, index):
        yield item
        index += 1


def _describe_port(port: Any) -> NodeArg:
    dtype = text(lib.rp_dtype_name(port.dtype))
    shape = [
        port.shape[axis] if port.shape[axis] >= 0 else optional_text(port.dim_names[axis])
        for axis in range(port.rank)
    ]
    type_name = f"tensor({_ONNX_TYPE_NAMES.get(dtype, dtype)})"
    quantization = (port.scale, port.zero_point) if port.scale else None
    return NodeArg(
        text(port.name), type_name, shape if port.has_shape else None, dtype, quantization
    )


def _describe_layer(layer: Any) -> Layer:
    return Layer(
        node=text(layer.node.name) if layer.node else None,
        op=text(layer.node.op) if layer.node else None,
        primitive=text(layer.primitive),
        kernel=text(layer.kernel),
        device=text(layer.device),
        fallback=optional_text(layer.fallback),
        shape=tuple(layer.shape[0 : layer.rank]),
        flops=layer.flops,
        bytes=layer.bytes,
        seconds=layer.seconds,
    )


def _load_model(source: ModelSource, data_folder: str | os.PathLike[str] | None) -> Any:
    folder = ffi.NULL if data_folder is None else c_string(os.fspath(data_folder), "data_folder")
    settings = options("rp_model_options", data_folder=folder)
    if isinstance(source, str | os.PathLike):
        path = c_string(os.fspath(source), "the model's path")
        return create("rp_model", lib.rp_model_load, path, settings)
    if isinstance(source, bytes | bytearray | memoryview):
        data = ffi.from_buffer(source)
        return create("rp_model", lib.rp_model_load_memory, data, len(data), settings)
    raise ArgumentError(f"expected a model's path or bytes, but got a {type(source).__name__}")


def _open_session(
    model: Any, device: str, precision: str, threads: int, outputs: Sequence[str]
) -> Any:
    if precision not in _PRECISIONS:
        raise ArgumentError(f"expected 'fp32' or 'fp16' as precision, but got {precision!r}")
    if not isinstance(threads, numbers.Integral) or not 0 <= threads < 2**32:
        raise ArgumentError(f"expected a count of threads, or 0 for all, but got {threads!r}")
    device_text = c_string(device, "the device")
    names = [c_string(name, "an output's name") for name in outputs]
    name_array = ffi.new("char *[]", names) if names else ffi.NULL
    settings = options(
        "rp_session_options",
        device=device_text,
        precision=_PRECISIONS[precision],
        threads=threads,
        outputs=name_array,
        output_count=len(names),
    )
    return create("rp_session", lib.rp_session_create, model, settings)


def _as_names(names: Sequence[str] | None) -> Sequence[str]:
    if isinstance(names, str | Mapping):
        raise ArgumentError(
            f"expected a list of output names or None, but got a {type(names).__name__}"
        )
    return names or ()


class InferenceSession:
    """A model made ready to run.

    Any thread may call it. Calls on one session take turns; different sessions run at once.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        device: str = "auto",
        precision: Literal["fp32", "fp16"] = "fp32",
        threads: int = 0,
        *,
        outputs: Sequence[str] | None = None,
        data_folder: str | os.PathLike[str] | None = None,
    ) -> None:
        """Loads an ONNX or TFLite model.

        `device` is "auto", "cpu", "reference", "vulkan" or "opencl", with ":N" for an index, or
        several with commas, in order of preference. `outputs` names inner tensors to compute in
        place of the model's own outputs. `data_folder` is where external data lies.
        """
        self._model = _load_model(path_or_bytes, data_folder)
        self._handle = _open_session(self._model, device, precision, threads, _as_names(outputs))
        self._lock = threading.Lock()
        self._input_ports = {
            text(port.name): port for port in _each(lib.rp_model_get_input, self._model)
        }
        own = [_describe_port(port) for port in _each(lib.rp_model_get_output, self._model)]
        known = {output.name: output for output in own}
        chosen = [known.get(name, NodeArg(name, "tensor(unknown)", None)) for name in outputs or ()]
        self._outputs = chosen or own
        self._output_indices = {output.name: i for i, output in enumerate(self._outputs)}

    def get_inputs(self) -> list[NodeArg]:
        return [_describe_port(port) for port in self._input_ports.values()]

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    @property
    def device(self) -> str:
        """The first device in use, such as "vulkan:0"."""
        with self._lock:
            return text(lib.rp_session_get_info(self._handle).device)

    @property
    def device_name(self) -> str:
        """Its maker's name for that device."""
        with self._lock:
            return text(lib.rp_session_get_info(self._handle).device_name)

    def run(self, output_names: Sequence[str] | None, feeds: Feeds) -> list[Array]:
        """Returns the named outputs, or all of them. Later runs leave those arrays as they are."""
        indices = [self._output_index(name) for name in _as_names(output_names)]
        with self._lock:
            self._execute(lib.rp_session_run, feeds)
            return [
                _arrays.view(lib.rp_session_get_output(self._handle, index))
                for index in indices or range(len(self._outputs))
            ]

    def run_into(self, outputs: Mapping[str, Tensor], feeds: Feeds) -> None:
        """Runs the model, and leaves the named outputs in tensors on the session's GPU."""
        if not isinstance(outputs, Mapping) or not all(
            isinstance(tensor, Tensor) for tensor in outputs.values()
        ):
            raise ArgumentError("expected a dict from output names to a device's tensors")
        targets = {self._output_index(name): tensor for name, tensor in outputs.items()}
        with self._lock:
            try:
                for index, tensor in targets.items():
                    check(lib.rp_session_set_output(self._handle, index, tensor._handle))
                self._execute(lib.rp_session_run, feeds)
            finally:
                for index in targets:
                    lib.rp_session_set_output(self._handle, index, ffi.NULL)

    def profile(self, feeds: Feeds) -> list[Layer]:
        """Runs the model and returns its layers, each with its device, kernel and time."""
        with self._lock:
            self._execute(lib.rp_session_profile, feeds)
            return [_describe_layer(step) for step in _each(lib.rp_session_get_layer, self._handle)]

    def _output_index(self, name: str) -> int:
        if name not in self._output_indices:
            known = ", ".join(map(repr, self._output_indices))
            raise ArgumentError(f"the model has no output {name!r}: it has {known}")
        return self._output_indices[name]

    def _as_array(self, name: str, value: ArrayLike) -> Array:
        # Python's own numbers and lists have no width, so they take the input's type.
        port = None if hasattr(value, "dtype") else self._input_ports.get(name)
        try:
            array = np.asarray(value)
            if port and array.size and array.dtype.kind not in "biuf":
                raise TypeError(f"expected numbers, but got a {type(value).__name__}")
            if port:
                typed = array.astype(_arrays.numpy_dtype(port.dtype))
                if typed.dtype.kind in "biu" and not np.array_equal(typed, array):
                    raise ValueError(f"expected {typed.dtype}, but got values that do not fit it")
                array = typed
            _arrays.native_dtype(array.dtype)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"input {name!r}: {error}") from None
        return _arrays.dense(array)

    def _execute(self, run: Callable[[Any], int], feeds: Feeds) -> None:
        if not isinstance(feeds, Mapping):
            raise ArgumentError(
                f"expected a dict from input names to arrays, but got a {type(feeds).__name__}"
            )
        bound = []
        try:
            for name, value in feeds.items():
                c_name = c_string(name, "an input's name")
                given = value if isinstance(value, Tensor) else self._as_array(name, value)
                tensor = given._handle if isinstance(given, Tensor) else _arrays.wrap(given)
                check(lib.rp_session_set_input(self._handle, c_name, tensor))
                bound.append((c_name, given))
            check(run(self._handle))
        finally:
            # The session must not point into arrays that may be freed.
            for c_name, _ in bound:
                lib.rp_session_set_input(self._handle, c_name, ffi.NULL)
