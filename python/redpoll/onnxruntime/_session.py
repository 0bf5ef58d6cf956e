"""InferenceSession, and what it says of its model."""

import json
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import redpoll

from .._stand_in import chosen_device
from ._binding import IOBinding
from ._errors import InvalidProtobuf, failure, lacking, translate
from ._options import RunOptions, SessionOptions
from ._value import OrtValue

PROVIDER = "CPUExecutionProvider"
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_NO_VERSION = 2**63 - 1

Feeds = Mapping[str, Any]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _open(source: str | bytes, options: SessionOptions) -> redpoll.InferenceSession:
    device = chosen_device()
    if options.use_deterministic_compute and device == "auto":
        device = "cpu"
    try:
        session = redpoll.InferenceSession(
            source,
            device,
            threads=max(options.intra_op_num_threads, 0),
            data_folder=options._entries.get(_DATA_FOLDER) if isinstance(source, bytes) else None,
        )
        if options.optimized_model_filepath:
            session.save(options.optimized_model_filepath)
    except redpoll.FormatError as error:
        raise failure(InvalidProtobuf, error) from error
    except redpoll.Error as error:
        raise translate(error) from error
    return session


def _plain(feeds: Feeds) -> Feeds:
    """Unwraps each OrtValue, and leaves out each optional input that is None."""
    for value in feeds.values():
        if type(value) is not np.ndarray:
            return {
                name: value.numpy() if isinstance(value, OrtValue) else value
                for name, value in feeds.items()
                if value is not None
            }
    return feeds


class InferenceSession:
    """Any number of threads may run it at once. It ignores the providers that it is given."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        source = os.fspath(path_or_bytes)
        # Programs read these three, though they are private in ONNX Runtime too.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options = sess_options or SessionOptions()

        self._start_ns = time.time_ns()
        self._events: list[dict[str, object]] | None = [] if options.enable_profiling else None
        self._first = _open(source, options)
        self._idle = [self._first]  # Each thread takes one of these, or else makes another.
        self._async_turn = threading.Lock()
        inputs = self._first.get_inputs()
        self._required = [port.name for port in inputs if not port.optional]
        self._inputs_meta = [self._describe(port, port.optional) for port in inputs]
        self._outputs_meta = [self._describe(port) for port in self._first.get_outputs()]

    def _describe(self, port: redpoll.NodeArg, is_optional: bool = False) -> NodeArg:
        sizes = self._sess_options._dimensions
        shape = [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in port.shape or ()]
        return NodeArg(port.name, f"optional({port.type})" if is_optional else port.type, shape)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [self._describe(port) for port in self._first.get_overridable_initializers()]

    def get_modelmeta(self) -> ModelMetadata:
        about = self._first.metadata
        return ModelMetadata(
            about.producer_name,
            about.graph_name,
            about.graph_description,
            about.domain,
            about.description,
            _NO_VERSION if about.version is None else about.version,
            about.properties,
        )

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        """Has no effect: REDPOLL_DEVICE picks the device."""

    def enable_fallback(self) -> None:
        """Has no effect: the list in REDPOLL_DEVICE says where layers may fall back to."""

    disable_fallback = enable_fallback

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feeds,
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        start_ns = 0 if self._events is None else time.time_ns()
        feeds = _plain(input_feed)
        session = None
        try:
            try:
                session = self._idle.pop()
            except IndexError:
                session = self._first.clone()
            if run_options is None:
                return session.run(output_names, feeds)
            with run_options._admit(session):
                return session.run(output_names, feeds)
        except redpoll.Error as error:
            if missing := [name for name in self._required if name not in feeds]:
                raise ValueError(
                    f"Required inputs ({missing}) are missing from input feed ({list(feeds)})."
                ) from None
            raise translate(error) from error
        finally:
            if session is not None:
                self._idle.append(session)
            if start_ns:
                self._record(start_ns)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feeds,
        callback: Callable[[list[NDArray[Any]], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread. Such runs take turns."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                with self._async_turn:
                    outputs, message = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def _record(self, start_ns: int) -> None:
        event = {"cat": "Session", "name": "model_run", "ph": "X", "args": {}}
        times = {
            "ts": (start_ns - self._start_ns) // 1000,
            "dur": (time.time_ns() - start_ns) // 1000,
        }
        if (events := self._events) is not None:
            events.append({**event, **times, "pid": os.getpid(), "tid": threading.get_native_id()})

    def get_profiling_start_time_ns(self) -> int:
        return self._start_ns

    def end_profiling(self) -> str:
        """Writes the time of each run as a Chrome trace, and returns the file's name."""
        events, self._events = self._events, None
        if events is None:
            return ""
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(self._start_ns // 10**9))
        name = f"{self._sess_options.profile_file_prefix}_{stamp}_{self._start_ns % 10**9}.json"
        Path(name).write_text(json.dumps(events), "utf-8")
        return name

    get_input_memory_infos = lacking("InferenceSession.get_input_memory_infos")
    get_output_memory_infos = lacking("InferenceSession.get_output_memory_infos")
    get_tuning_results = lacking("InferenceSession.get_tuning_results")
    set_tuning_results = lacking("InferenceSession.set_tuning_results")
    run_with_ortvaluevector = lacking("InferenceSession.run_with_ortvaluevector")
    set_ep_dynamic_options = lacking("InferenceSession.set_ep_dynamic_options")
