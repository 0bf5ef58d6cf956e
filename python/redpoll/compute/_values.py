"""Python's numbers as the bytes and integers that the library takes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import count
from .._arrays import Array
from .._errors import ArgumentError

Number = int | float | np.generic
Parameters = bytes | Array | Iterable[Number | Array]
Axes = int | Iterable[int]
Layout = Mapping[int, np.dtype[Any]]
"""The type of the scalar that a kernel declares at each offset in its parameters."""


def axes(value: Axes | None, what: str) -> list[int]:
    """Up to three sizes. None gives the library's default."""
    if value is None:
        return []
    sizes = [count(size, what) for size in (value if isinstance(value, Iterable) else [value])]
    if not 1 <= len(sizes) <= 3 or 0 in sizes:
        raise ArgumentError(f"expected one to three sizes above 0 as {what}, but got {value!r}")
    return sizes


def typed(value: Any) -> Array:
    """A Python number takes 32 bits, and NumPy's keep their type."""
    if isinstance(value, np.generic | np.ndarray):
        return np.asarray(value)
    if isinstance(value, float):
        return np.asarray(value, np.float32)
    if isinstance(value, int) and -(2**31) <= value < 2**32:
        return np.asarray(value % 2**32, np.uint32)
    raise ArgumentError(f"expected a float, a 32-bit integer or a NumPy value, but got {value!r}")


def as_elements(values: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """Numbers in a tensor's type. NumPy alone would drop a fraction silently."""
    array = np.asarray(values, dtype)
    if dtype.kind in "biu" and not np.array_equal(array, np.asarray(values, object)):
        raise ArgumentError(f"expected whole numbers that {dtype} can hold")
    return array


def is_python_number(value: Any) -> bool:
    # NumPy's float64 is a float too.
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def is_signed(value: Any) -> bool:
    """Whether it is NumPy's signed integers, which are numbers. Unsigned ones may be bits."""
    return isinstance(value, np.generic | np.ndarray) and value.dtype.kind == "i"


def _converted(value: int | float, dtype: np.dtype[Any], index: int) -> Array:
    if dtype.kind == "f":
        return np.asarray(value, dtype)
    # As in C, an integer may be written with or without its sign: -1 is a mask of all bits.
    bits = 8 * dtype.itemsize
    if value % 1 or not -(2 ** (bits - 1)) <= value < 2**bits:
        raise ArgumentError(f"expected a {bits}-bit integer as parameter {index}, but got {value}")
    return np.asarray(int(value) % 2**bits, f"u{dtype.itemsize}")


def _as_declared(value: Any, end: int, layout: Layout, index: int) -> Array:
    """A value that follows `end` bytes of others, in the type that is declared there, if any."""
    start = end + -end % 4
    declared = layout.get(start)
    if is_python_number(value) and declared and (declared.kind == "f" or declared.itemsize == 4):
        return _converted(value, declared, index)
    if is_signed(value) and value.itemsize >= 4:
        offsets = range(start, start + 4 * value.size, 4)
        if all(layout.get(offset) == np.float32 for offset in offsets):
            return np.asarray(value, np.float32)
    return typed(value)


def pack(parameters: Parameters, layout: Layout, size: int) -> bytes:
    """Lays values out as the `size` bytes of parameters that a kernel declares."""
    if isinstance(parameters, bytes):
        return parameters
    given = [parameters] if isinstance(parameters, np.ndarray | np.generic) else parameters
    if not isinstance(given, Iterable):
        raise ArgumentError(f"expected a list of parameters, but got {parameters!r}")
    values: list[Any] = list(given)
    packed = bytearray()
    if layout and len(values) == len(layout) and all(map(is_python_number, values)):
        for index, (offset, dtype) in enumerate(layout.items()):
            packed += (
                bytes(offset - len(packed)) + _converted(values[index], dtype, index).tobytes()
            )
        return bytes(packed).ljust(size, b"\0")

    # Some values stand for several scalars, or for padding, so they lie as in a C struct.
    for index, value in enumerate(values):
        field = _as_declared(value, len(packed), layout, index)
        packed += bytes(-len(packed) % field.dtype.alignment) + field.tobytes()
    return bytes(packed)
