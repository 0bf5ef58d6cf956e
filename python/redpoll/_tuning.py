"""A session's tuning options."""

from collections.abc import Callable
from typing import Any

from ._arguments import Path, c_path, real
from ._errors import ArgumentError
from ._model import Feeds, Inputs
from ._native import ffi, lib

Progress = Callable[[int, int], bool | None]


class Tuning:
    """Holds the fields of rp_session_options, and must live as long as the session."""

    def __init__(self, file: Path | None, seconds: float, progress: Progress | None) -> None:
        if not real(seconds, "tuning_seconds") >= 0:
            raise ArgumentError(f"expected 0 or more as tuning_seconds, but got {seconds!r}")
        if progress is not None and not callable(progress):
            raise ArgumentError(f"expected a function as tuning_progress, but got {progress!r}")
        self.errors: list[BaseException] = []
        self.fields = {"tuning_file": c_path(file, "tuning_file"), "tuning_seconds": seconds}
        if seconds:
            self.fields["tuning_progress"] = _callback(progress, self.errors)

    def inputs(self, model: Any, session: Any) -> Inputs:
        if not self.fields["tuning_seconds"]:
            return Inputs(model, session, lib.rp_session_set_input)
        return _TunedInputs(model, session, self.errors)


def _callback(progress: Progress | None, errors: list[BaseException]) -> Any:
    """There is one even with no `progress`, so that Ctrl-C is heard between layers."""

    def hear(_user_data: Any, done: int, total: int) -> bool:
        return progress is None or progress(done, total) is not False

    def keep(_kind: type, error: BaseException, _traceback: object) -> None:
        errors.append(error)

    return ffi.callback("rp_progress_callback", hear, error=False, onerror=keep)


class _TunedInputs(Inputs):
    """Raises, when the call returns, what the progress function raised during it."""

    def __init__(self, model: Any, session: Any, errors: list[BaseException]) -> None:
        super().__init__(model, session, lib.rp_session_set_input)
        self._errors = errors

    def call(self, feeds: Feeds, function: Callable[..., int], *arguments: Any) -> None:
        try:
            super().call(feeds, function, *arguments)
        finally:
            if self._errors:
                raise self._errors.pop()
