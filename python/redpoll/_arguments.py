"""Checking a caller's arguments, and turning them into C's. `what` names one in an error."""

import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import ArgumentError
from ._native import ffi

Path = str | os.PathLike[str]


def c_string(value: str, what: str) -> Any:
    """The string lives as long as the result."""
    if not isinstance(value, str) or "\0" in value:
        raise ArgumentError(f"expected a string as {what}, but got {value!r}")
    return ffi.new("char[]", value.encode("utf-8", "surrogateescape"))


def c_optional(value: str | None, what: str) -> Any:
    return ffi.NULL if value is None else c_string(value, what)


def c_path(path: Path | None, what: str) -> Any:
    return c_optional(os.fspath(path) if isinstance(path, os.PathLike) else path, what)


def c_strings(values: Iterable[str], what: str) -> tuple[Any, list[Any]]:
    """Returns an array of strings, and the strings, which must be kept as long as the array."""
    strings = [c_string(value, what) for value in values]
    return ffi.new("char *[]", strings) if strings else ffi.NULL, strings


def count(value: object, what: str, bits: int = 32) -> int:
    if not isinstance(value, numbers.Integral) or not 0 <= int(value) < 2**bits:
        raise ArgumentError(
            f"expected a whole number from 0 to 2**{bits} - 1 as {what}, but got {value!r}"
        )
    return int(value)


def real(value: object, what: str) -> float:
    """The library checks its range."""
    if not isinstance(value, numbers.Real):
        raise ArgumentError(f"expected a number as {what}, but got {value!r}")
    return float(value)


def choice(choices: Mapping[str, int], name: str, what: str) -> int:
    if not isinstance(name, str) or name not in choices:
        known = " or ".join(map(repr, choices))
        raise ArgumentError(f"expected {known} as {what}, but got {name!r}")
    return choices[name]
