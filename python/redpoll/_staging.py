"""The quick way to run a tiny model: copying to and from arrays that stay bound to the session.

Binding an array takes several calls of the library, which cost more than copying a small one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _arrays
from ._arguments import c_string
from ._arrays import Array
from ._model import Feeds
from ._native import check, ffi, lib

_MOST_BYTES = 128 << 10


class Staging:
    """One thread at a time may use it."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._is_bound = self._has_failed = False
        self._latest: list[object] = []  # What the latest usual run was fed.
        self._inputs: dict[str, Array] = {}
        self._outputs: list[Array] = []

    def learn(self, feeds: Feeds, outputs: Sequence[Array]) -> None:
        """Follows a usual run. Two alike in a row are worth staging."""
        arrays = {name: value for name, value in feeds.items() if type(value) is np.ndarray}
        size = sum(array.nbytes for array in (*arrays.values(), *outputs))
        has_bools = any(array.dtype == bool for array in arrays.values())  # They need checking.
        if self._has_failed or len(arrays) < len(feeds) or size > _MOST_BYTES or has_bools:
            return
        latest, self._latest = self._latest, [(n, a.shape, a.dtype) for n, a in arrays.items()]
        if latest == self._latest:
            self._inputs = {name: _arrays.dense(array).copy() for name, array in arrays.items()}
            self._outputs = [array.copy() for array in outputs]

    def run(self, feeds: Feeds, indices: Sequence[int]) -> list[Array] | None:
        """Returns those outputs, or None if the run has to be made in the usual way."""
        inputs = self._inputs
        if not inputs or type(feeds) is not dict or len(feeds) != len(inputs):
            return None
        for name, array in inputs.items():
            value = feeds.get(name)
            if (
                type(value) is not np.ndarray
                or value.dtype != array.dtype
                or value.shape != array.shape
            ):
                return None
            array[...] = value
        if not self._is_bound:
            self._bind()
        status = lib.rp_session_run(self._session)
        if status and status == lib.RP_ERROR_ARGUMENT:  # An output's shape may depend on the data.
            self.unbind()
            self._inputs, self._has_failed = {}, True
            return None
        check(status)
        results = []
        for index in indices:
            results.append(self._outputs[index].copy())
        return results

    def unbind(self) -> None:
        if self._is_bound:
            for name in self._inputs:
                self._set_input(name, ffi.NULL)
            for index in range(len(self._outputs)):
                lib.rp_session_set_output(self._session, index, ffi.NULL)
            self._is_bound = False

    def _set_input(self, name: str, tensor: Any) -> None:
        check(lib.rp_session_set_input(self._session, c_string(name, "an input's name"), tensor))

    def _bind(self) -> None:
        self._is_bound = True
        try:
            for name, array in self._inputs.items():
                self._set_input(name, _arrays.wrap(array))
            for index, array in enumerate(self._outputs):
                check(lib.rp_session_set_output(self._session, index, _arrays.wrap(array)))
        except BaseException:
            self.unbind()
            raise
