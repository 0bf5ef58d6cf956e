"""OrtValue: a tensor in the host's memory."""

import ctypes
import importlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import InvalidArgument, NotImplemented, failure, lacking

# NumPy's name for each of ONNX's element types that has a number here.
_ELEMENTS = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
}
_NUMBERS = {name: number for number, name in _ELEMENTS.items()}

ElementType = DTypeLike | int


def as_dtype(element_type: ElementType) -> np.dtype[Any]:
    """Takes one of NumPy's types, or ONNX's number for one."""
    if isinstance(element_type, int):
        name = _ELEMENTS.get(element_type, "")
    else:
        name = np.dtype(element_type).name
    if name not in _NUMBERS:
        raise failure(NotImplemented, f"Redpoll has no tensors of the type {element_type}")
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
    return np.dtype(name)


def require_host(device_type: str) -> None:
    if device_type != "cpu":
        raise failure(NotImplemented, f"expected a tensor on 'cpu', but got {device_type!r}")


def array_at(address: int, element_type: ElementType, shape: Sequence[int]) -> NDArray[Any]:
    """Returns an array over memory that the caller keeps alive."""
    dtype = as_dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise failure(InvalidArgument, "expected the address of a buffer, but got 0")
    memory = memoryview((ctypes.c_char * size).from_address(address)) if size else None
    return np.ndarray(shape, dtype, memory)


def overwrite(target: NDArray[Any], source: NDArray[Any], what: str) -> None:
    if (target.dtype, target.shape) != (source.dtype, source.shape):
        raise failure(
            InvalidArgument,
            f"{what} is {target.dtype} {list(target.shape)}, "
            f"so it cannot take {source.dtype} {list(source.shape)}",
        )
    target[...] = source


class OrtValue:
    """It shares its memory with the array that it is made from, unless that is strided."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = np.asarray(array, as_dtype(array.dtype), order="C")

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        require_host(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], onnx_element_type: int
    ) -> "OrtValue":
        dtype = as_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise failure(InvalidArgument, f"{data.dtype} cannot be read as {dtype}")
        return cls(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        require_host(device_type)
        return cls(np.zeros(shape, as_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        return cls(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        return self._array.view()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        overwrite(self._array, np.asarray(data), "the OrtValue")

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        name = self._array.dtype.name
        return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"

    def element_type(self) -> int:
        return _NUMBERS[self._array.dtype.name]

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    as_sparse_tensor = lacking("OrtValue.as_sparse_tensor")
    ort_value_from_sparse_tensor = lacking("OrtValue.ort_value_from_sparse_tensor")
