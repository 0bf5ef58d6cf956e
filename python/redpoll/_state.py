"""A session's state: the options that declare it, and reading and writing it."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from . import _arrays
from ._arguments import c_string
from ._arrays import Array
from ._errors import ArgumentError
from ._model import as_array
from ._native import check, create, each, ffi, lib, text
from .compute import Tensor


def cache_pairs(model: Any) -> dict[str, str]:
    """The inputs and outputs that have the usual names of a decoder's key-value cache."""
    pairs: dict[str, str] = {}
    pair = ffi.new("rp_state_pair *")
    while lib.rp_model_get_cache_pair(model, len(pairs), pair):
        pairs[text(pair.input)] = text(pair.output)
    if not pairs:
        raise ArgumentError(
            'states="cache" needs inputs and outputs whose names start with "past" and "present", '
            "but the model has none: give a dict from input names to output names"
        )
    return pairs


def c_pairs(states: Mapping[str, str] | None) -> tuple[Any, list[tuple[Any, Any]]]:
    """Returns an array of rp_state_pair, and the names in it, which the caller keeps alive."""
    if states is not None and not isinstance(states, Mapping):
        raise ArgumentError(
            'expected a dict from input names to output names, or "cache", as states, but got a '
            f"{type(states).__name__}"
        )
    names = [
        (c_string(source, "an input's name"), c_string(result, "an output's name"))
        for source, result in (states or {}).items()
    ]
    return ffi.new("rp_state_pair[]", names), names


class States:
    """The states of a session. One thread at a time may use it."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self.ports = {text(port.name): port for port in each(lib.rp_session_get_state, session)}

    def read(self, name: str) -> Array:
        c_name = c_string(name, "a state's name")
        return _arrays.view(create("rp_tensor", lib.rp_session_read_state, self._session, c_name))

    def write(self, name: str, value: ArrayLike | Tensor) -> None:
        c_name = c_string(name, "a state's name")
        if isinstance(value, Tensor):
            tensor = value._handle
        else:
            port = self.ports.get(name)
            array = as_array(f"state {name!r}", value, port.dtype if port else None)
            tensor = _arrays.wrap(array)
        check(lib.rp_session_write_state(self._session, c_name, tensor))

    def read_all(self) -> dict[str, Array]:
        """Leaves out each state of open shape that has no value yet."""
        values = {}
        for name in self.ports:
            try:
                values[name] = self.read(name)
            except ArgumentError:
                continue
        return values
