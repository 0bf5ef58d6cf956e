"""Events."""

import atexit
import itertools
import logging
import math
import os
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from .._arguments import c_string
from .._errors import ArgumentError, Error, TimedOutError
from .._native import check, create, error_of, ffi, lib

Callback = Callable[[Error | None], object]

# A wait comes back this often, so that Ctrl-C can interrupt it.
_SLICE_SECONDS = 0.2
_EXIT_SECONDS = 10


def wait_in_slices(wait: Callable[[Any, float], int], handle: Any, timeout: float | None) -> None:
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        status = wait(handle, max(0, min(_SLICE_SECONDS, deadline - time.monotonic())))
        if status != lib.RP_ERROR_TIMEOUT:
            check(status)
            return
        if time.monotonic() >= deadline:
            raise TimedOutError(f"the work had not finished after {timeout} s")


def handles_of(events: "Event | Iterable[Event]") -> list[Any]:
    listed = list(events) if isinstance(events, Iterable) else [events]
    if not all(isinstance(event, Event) for event in listed):
        raise ArgumentError(f"expected events to wait for, but got {events!r}")
    return [event._handle for event in listed]


class Event:
    """The outcome of work that may not have finished yet. It may be dropped at any time.

    Event() makes one for the host to signal. Dropping that unsignalled cancels it.
    """

    def __init__(self, _handle: Any = None) -> None:
        self._handle = _handle or create("rp_event", lib.rp_event_create)
        if not _handle:
            _host_events.add(self)

    @staticmethod
    def join(events: Iterable["Event"]) -> "Event":
        """An event that finishes when all of these have."""
        handles = handles_of(events)
        return Event(create("rp_event", lib.rp_event_join, handles, len(handles)))

    @property
    def is_finished(self) -> bool:
        return bool(lib.rp_event_is_finished(self._handle))

    def signal(self) -> None:
        check(lib.rp_event_signal(self._handle, lib.RP_OK, ffi.NULL))

    def cancel(self, message: str = "the event was cancelled") -> None:
        """Fails the event, and so all that depends on it, with CancelledError."""
        c_message = c_string(message, "the message")
        check(lib.rp_event_signal(self._handle, lib.RP_ERROR_CANCELLED, c_message))

    def wait(self, timeout: float | None = None) -> None:
        """Raises the work's failure, or TimedOutError after `timeout` seconds."""
        wait_in_slices(lib.rp_event_wait, self._handle, timeout)

    def add_callback(self, callback: Callback) -> None:
        """Has another thread call `callback` with the failure, or None, once this has finished."""
        if not callable(callback):
            raise ArgumentError(f"expected a function as the callback, but got {callback!r}")
        key = next(_keys)
        _callbacks[key] = callback
        status = lib.rp_event_add_callback(self._handle, _trampoline, ffi.cast("void *", key))
        if status != lib.RP_OK:
            del _callbacks[key]
        check(status)


_host_events: "weakref.WeakSet[Event]" = weakref.WeakSet()
_callbacks: dict[int, Callback] = {}
_keys = itertools.count(1)
os.register_at_fork(after_in_child=_callbacks.clear)  # They are for the parent to call.


def _call(user_data: Any, status: int) -> None:
    key = int(ffi.cast("uintptr_t", user_data))
    try:
        if key in _callbacks:
            _callbacks[key](None if status == lib.RP_OK else error_of(status))
    except Exception:
        logging.getLogger("redpoll").exception("an event's callback failed")
    finally:
        _callbacks.pop(key, None)


_trampoline = ffi.callback("rp_event_callback", _call)


@atexit.register
def _settle() -> None:
    """No callback may run once the interpreter has begun to take itself apart."""
    for event in list(_host_events):
        if not event.is_finished:
            lib.rp_event_signal(event._handle, lib.RP_ERROR_CANCELLED, b"the program is exiting")
    deadline = time.monotonic() + _EXIT_SECONDS
    while _callbacks and time.monotonic() < deadline:
        time.sleep(0.001)
