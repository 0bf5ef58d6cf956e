"""Submitted runs as futures."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Any

from . import _arrays
from ._arrays import Array
from ._model import Feeds, Inputs
from ._native import check, ffi, lib
from .compute import Event
from .compute._event import handles_of


def _outputs_of(event: Event, indices: Sequence[int]) -> list[Array]:
    output = ffi.new("rp_tensor **")
    arrays = []
    for index in indices:
        check(lib.rp_event_get_output(event._handle, index, output))
        arrays.append(_arrays.keep(output[0]))
    return arrays


def submit(
    session: Any,
    inputs: Inputs,
    held: Feeds,
    after: Event | Iterable[Event],
    indices: Sequence[int],
) -> Future[list[Array]]:
    """The event's callback keeps the session and the run's arrays alive until it is done."""
    future: Future[list[Array]] = Future()
    future.set_running_or_notify_cancel()
    handles, created = handles_of(after), ffi.new("rp_event **")

    def finish(_failure: object, _kept: object = (session, held)) -> None:
        try:
            outputs = _outputs_of(event, indices)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(outputs)

    try:
        inputs.call(held, lib.rp_session_submit, handles, len(handles), created)
        event = Event(ffi.gc(lib.rp_event_retain(created[0]), lib.rp_event_release))
        event.add_callback(finish)
    except BaseException:
        if created[0]:  # Nothing keeps the arrays, so the run must end before they go.
            session.cancel()
            lib.rp_event_wait(created[0], -1)
        raise
    finally:
        lib.rp_event_release(created[0])
    return future
