"""The C library, through cffi, which releases the GIL for each call."""

import atexit
import collections
import importlib
import itertools
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import _errors

_PACKAGE = Path(__file__).resolve().parent
_INSTALLED = (_PACKAGE / "_ffi.py").exists()
_SOURCE_TREE = _PACKAGE.parent.parent
LIBRARY_FOLDER = _PACKAGE if _INSTALLED else _SOURCE_TREE / "build"


def _load_ffi() -> Any:
    if _INSTALLED:
        return importlib.import_module("._ffi", __package__).ffi
    from ._headers import load_ffi

    return load_ffi(_SOURCE_TREE / "include")


def _open_library() -> Any:
    path = os.path.abspath(os.environ.get("REDPOLL_LIBRARY") or LIBRARY_FOLDER / "libredpoll.so")
    try:
        return ffi.dlopen(path, ffi.RTLD_NOW | ffi.RTLD_NODELETE)
    except OSError as error:
        raise ImportError(
            f"cannot load {path}: build it with `make`, or name it in REDPOLL_LIBRARY"
        ) from error


ffi = _load_ffi()
lib = _open_library()


def text(pointer: Any) -> str:
    """Decodes a C string. Bytes that are not UTF-8 survive the way back to C."""
    return str(ffi.string(pointer), "utf-8", "surrogateescape")


def optional_text(pointer: Any) -> str | None:
    return text(pointer) if pointer else None


def each(get: Callable[..., Any], *owner: Any) -> Iterator[Any]:
    """What a function gives for the indices 0, 1, ..., until that is NULL."""
    return itertools.takewhile(bool, (get(*owner, index) for index in itertools.count()))


def options(type_name: str, **fields: Any) -> Any:
    """Makes an options struct. The caller keeps alive whatever its fields point to."""
    return ffi.new(f"{type_name} *", {"size": ffi.sizeof(type_name), **fields})


def error_of(status: int) -> _errors.Error:
    """The exception for the status of this thread's latest call, which failed."""
    message = text(lib.rp_last_error())
    return _errors.BY_STATUS_NAME.get(text(lib.rp_status_name(status)), _errors.Error)(message)


def check(status: int) -> None:
    """Passes on what the latest call logged, and raises its failure."""
    if status:
        try:
            raise error_of(status)
        finally:
            _forward_logs()
    if _pending_logs:
        _forward_logs()


def create(
    type_name: str, function: Callable[..., int], *arguments: Any, keeps: object = None
) -> Any:
    """Calls a function whose last parameter is a new handle, which the collector then releases.

    The object `keeps` lives at least until then.
    """
    out = ffi.new(f"{type_name} **")
    check(function(*arguments, out))
    release = getattr(lib, f"{type_name}_release")

    def release_and_log(handle: Any, _kept: object = keeps) -> None:
        release(handle)
        _forward_logs()

    return ffi.gc(out[0], release_and_log)


_logger = logging.getLogger("redpoll")
_LEVELS = {
    lib.RP_LOG_ERROR: logging.ERROR,
    lib.RP_LOG_WARNING: logging.WARNING,
    lib.RP_LOG_INFO: logging.INFO,
    lib.RP_LOG_DEBUG: logging.DEBUG,
}
# A handler may do anything, even use the session that is logging, so messages wait here until a
# call returns.
_pending_logs: collections.deque[tuple[int, str]] = collections.deque()


def _queue_log(_user_data: Any, level: int, message: Any) -> None:
    _pending_logs.append((_LEVELS[level], text(message)))


def _forward_logs() -> None:
    while _pending_logs:
        try:
            level, message = _pending_logs.popleft()
        except IndexError:  # Another thread took it.
            return
        _logger.log(level, "%s", message)


_log_callback = ffi.callback("rp_log_callback", _queue_log)
lib.rp_log_set_callback(_log_callback, ffi.NULL, lib.RP_LOG_DEBUG)
atexit.register(lib.rp_log_set_callback, ffi.NULL, ffi.NULL, lib.RP_LOG_ERROR)
