"""Tensors and images on a device."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _arrays
from .._arrays import Array
from .._errors import ArgumentError
from .._native import check, ffi, lib, optional_text
from ._values import as_elements

MEMORIES = {
    "device": lib.RP_MEMORY_DEVICE,
    "shared": lib.RP_MEMORY_SHARED,
    "upload": lib.RP_MEMORY_UPLOAD,
    "readback": lib.RP_MEMORY_READBACK,
}
_DLPACK_CPU = 1


@dataclass(frozen=True)
class Range:
    """Bytes of a tensor, as slicing it gives."""

    tensor: "Tensor"
    offset: int
    size: int

    def bits(self) -> "Range":
        """The same bytes, which a kernel may declare as any type."""
        return Bits(self.tensor, self.offset, self.size)


class Bits(Range):
    """A range whose type is not held against a kernel's."""


class Tensor:
    """Comes from Device.tensor(), Device.empty(), Device.image() or an import."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    size: int
    nbytes: int
    memory: str
    is_image: bool
    copy_reason: str | None  # Why imported memory is copied for each submission, if it is.

    def __init__(self, handle: Any, _is_read_only: bool = False) -> None:
        self._handle = handle
        self.dtype = _arrays.numpy_dtype(lib.rp_tensor_dtype(handle))
        self.shape = tuple(ffi.unpack(lib.rp_tensor_shape(handle), lib.rp_tensor_rank(handle)))
        self.size = lib.rp_tensor_element_count(handle)
        self.nbytes = lib.rp_tensor_byte_size(handle)
        self.memory = next(k for k, v in MEMORIES.items() if v == lib.rp_tensor_memory(handle))
        self.is_image = lib.rp_tensor_is_image(handle)
        self.copy_reason = optional_text(lib.rp_tensor_copy_reason(handle))
        self._is_read_only = _is_read_only

    def __repr__(self) -> str:
        kind = "image" if self.is_image else "tensor"
        return f"<{kind} of {self.dtype} {self.shape} in {self.memory} memory>"

    def __getitem__(self, rows: slice) -> Range:
        """A run along the first axis, to bind, copy or fill."""
        if isinstance(rows, slice) and self.size and self.shape:
            start, stop, step = rows.indices(self.shape[0])
            row_bytes = self.nbytes // self.shape[0]
            if step == 1 and start < stop:
                return Range(self, start * row_bytes, (stop - start) * row_bytes)
        raise ArgumentError(f"expected a slice of adjacent rows of {self!r}, but got {rows!r}")

    def bits(self) -> Range:
        """All its bytes, which a kernel may declare as any type."""
        return Bits(self, 0, self.nbytes)

    def numpy(self) -> Array:
        """A copy of the contents, once the work that writes them has finished."""
        array = np.empty(self.shape, self.dtype)
        check(lib.rp_tensor_read(self._handle, 0, _arrays.address(array), array.nbytes))
        return array

    def write(self, values: ArrayLike) -> None:
        """Replaces the contents, once the work that uses them has finished."""
        array = values if isinstance(values, np.ndarray) else as_elements(values, self.dtype)
        array = _arrays.dense(array)
        if (array.dtype, array.shape) != (self.dtype, self.shape):
            raise ArgumentError(
                f"expected {self.dtype} {self.shape}, but got {array.dtype} {array.shape}"
            )
        check(lib.rp_tensor_write(self._handle, 0, _arrays.address(array), array.nbytes))

    def view(self) -> Array:
        """An array over the tensor's own memory. Use it only while no work uses the tensor."""
        if self.memory == "device":
            raise ArgumentError(f"the host cannot address {self!r}: use numpy() and write()")
        array = _arrays.view(self._handle)
        array.flags.writeable = not self._is_read_only
        return array

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """Exports the contents to the host, once the work that writes them has finished.

        They are shared as by view() if the host can address them, and otherwise copied.
        """
        if copy or self.memory == "device":
            if copy is False:
                raise BufferError(f"the host cannot address {self!r}, so it must be copied")
            return self.numpy().__dlpack__(**options)
        # To read a byte is to wait for the work.
        check(lib.rp_tensor_read(self._handle, 0, ffi.new("char *"), min(self.nbytes, 1)))
        return self.view().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0
