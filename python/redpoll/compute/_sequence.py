"""Sequences."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._arguments import count
from .._arrays import Array, address
from .._errors import ArgumentError
from .._native import check, create, ffi, lib, options
from . import _values
from ._event import Event, handles_of
from ._kernel import Kernel
from ._tensor import Bits, Range, Tensor
from ._values import Axes, Number, Parameters


def _as_range(operand: Tensor | Range) -> tuple[Any, int, int]:
    if isinstance(operand, Tensor):
        return operand._handle, 0, 0
    if isinstance(operand, Range):
        offset, size = (count(n, "a range", 63) for n in (operand.offset, operand.size))
        return operand.tensor._handle, offset, size
    raise ArgumentError(
        f"expected a device's tensor or a slice of one, but got a {type(operand).__name__}"
    )


def _tensor_of(operand: Tensor | Range) -> Tensor:
    return operand.tensor if isinstance(operand, Range) else operand


class Sequence:
    """Comes from Device.sequence(). The methods that record return it, so that calls chain.

    Any thread may call it, and calls take turns.
    """

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._lock = threading.RLock()
        self._kernels: list[Kernel] = []  # Of each dispatch, to pack its later parameters.

    def _call(self, function: Any, *arguments: Any) -> "Sequence":
        with self._lock:
            check(function(self._handle, *arguments))
        return self

    def dispatch(
        self,
        kernel: Kernel,
        bindings: Iterable[Tensor | Range | None],
        parameters: Parameters = (),
        *,
        groups: Axes | None = None,
        invocations: Axes | None = None,
    ) -> "Sequence":
        """With no `groups` or `invocations`, one invocation runs for each element of binding 0.

        Python's numbers in `parameters` take the types that the kernel declares, and each tensor
        must have that of its binding.
        """
        if not isinstance(kernel, Kernel):
            raise ArgumentError(f"expected a kernel, but got a {type(kernel).__name__}")
        bindings = list(bindings)
        operands = [(ffi.NULL, 0, 0) if each is None else _as_range(each) for each in bindings]
        for index, each in enumerate(bindings):
            if not (each is None or isinstance(each, Bits) or _tensor_of(each).is_image):
                kernel._check_binding(index, _tensor_of(each).dtype)
        ranges = ffi.new("rp_range[]", operands)
        packed = ffi.from_buffer(kernel._pack(parameters))
        dispatch = options(
            "rp_dispatch",
            kernel=kernel._handle,
            bindings=ranges,
            binding_count=len(operands),
            parameters=packed,
            parameter_size=len(packed),
            groups=_values.axes(groups, "groups"),
            invocations=_values.axes(invocations, "invocations"),
        )
        with self._lock:
            self._call(lib.rp_sequence_dispatch, dispatch)
            self._kernels.append(kernel)
        return self

    def copy(self, source: Tensor | Range, target: Tensor | Range) -> "Sequence":
        return self._call(lib.rp_sequence_copy, _as_range(source), _as_range(target))

    def fill(self, target: Tensor | Range, value: Number) -> "Sequence":
        """Sets each element to `value`, whose bytes must repeat within four."""
        where = _as_range(target)
        dtype = _tensor_of(target).dtype
        if dtype.kind in "biu" and np.mod(value, 1):
            raise ArgumentError(f"expected a whole number to fill {dtype} with, but got {value}")
        words = np.full(4, value, dtype).view(np.uint32)
        if (words != words[0]).any():
            raise ArgumentError(f"a fill repeats 32 bits, which cannot make the {dtype} {value}")
        return self._call(lib.rp_sequence_fill, where, int(words[0]))

    def timestamp(self) -> "Sequence":
        return self._call(lib.rp_sequence_timestamp)

    def set_parameters(self, dispatch: int, parameters: Parameters) -> "Sequence":
        """Replaces those of a dispatch, counted from 0, for later submissions."""
        index = count(dispatch, "the dispatch")
        with self._lock:
            if index >= len(self._kernels):
                raise ArgumentError(f"there is no dispatch {index}: it has {len(self._kernels)}")
            packed = self._kernels[index]._pack(parameters)
            return self._call(lib.rp_sequence_set_parameters, index, packed, len(packed))

    def clear(self) -> "Sequence":
        with self._lock:
            lib.rp_sequence_clear(self._handle)
            self._kernels.clear()
        return self

    def run(self) -> "Sequence":
        """Runs the commands and waits for them."""
        return self._call(lib.rp_sequence_run)

    def submit(self, after: Event | Iterable[Event] = ()) -> Event:
        """Starts the commands once `after` has finished, and does not wait."""
        events = handles_of(after)
        with self._lock:
            return Event(
                create("rp_event", lib.rp_sequence_submit, self._handle, events, len(events))
            )

    def timestamps(self) -> Array:
        """Those of the latest run to finish, in seconds since the first."""
        with self._lock:
            seconds = np.empty(lib.rp_sequence_get_info(self._handle).timestamp_count)
            self._call(lib.rp_sequence_read_timestamps, address(seconds), seconds.size)
        return seconds

    @property
    def barrier_count(self) -> int:
        """How many barriers stand between its commands."""
        with self._lock:
            return int(lib.rp_sequence_get_info(self._handle).barrier_count)
