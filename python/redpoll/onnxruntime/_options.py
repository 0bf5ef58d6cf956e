"""The options of a session and of a run. Those that no code reads make no difference to results."""

import contextlib
import enum
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import redpoll

from ._errors import lacking


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _find_entry(entries: dict[str, str], key: str, owner: str) -> str:
    if key not in entries:
        raise RuntimeError(f"{owner} does not have configuration with key: {key}")
    return entries[key]


@dataclass(eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    use_deterministic_compute: bool = False
    """Keeps the device "auto" on the CPU, since a move to a GPU would change the rounding."""
    optimized_model_filepath: str = ""
    """Where to save the model. It is saved as it is, since Redpoll optimises as it plans."""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"

    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _dimensions: dict[str, int] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _find_entry(self._entries, key, "SessionOptions")

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Makes the session describe the dimension as fixed."""
        self._dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Has no effect: every plan is made for fixed sizes."""

    def add_provider(self, name: str, options: dict[str, str]) -> None:
        """Has no effect: REDPOLL_DEVICE picks the device."""

    def has_providers(self) -> bool:
        return False

    add_initializer = lacking("SessionOptions.add_initializer")
    add_external_initializers = lacking("SessionOptions.add_external_initializers")
    add_external_initializers_from_files_in_memory = lacking(
        "SessionOptions.add_external_initializers_from_files_in_memory"
    )
    add_provider_for_devices = lacking("SessionOptions.add_provider_for_devices")
    register_custom_ops_library = lacking("SessionOptions.register_custom_ops_library")
    set_load_cancellation_flag = lacking("SessionOptions.set_load_cancellation_flag")
    set_provider_selection_policy = lacking("SessionOptions.set_provider_selection_policy")


@dataclass(eq=False)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _terminates: bool = field(default=False, init=False)
    _running: list[redpoll.InferenceSession] = field(default_factory=list, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def terminate(self) -> bool:
        """Setting it stops the runs that have these options, and refuses later ones."""
        return self._terminates

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminates = bool(value)
        # A run that was admitted a moment ago cannot be cancelled until it has begun.
        while self._terminates:
            with self._lock:
                if sum(session.cancel() for session in self._running) == len(self._running):
                    return
            time.sleep(0.001)

    @contextlib.contextmanager
    def _admit(self, session: redpoll.InferenceSession) -> Iterator[None]:
        """Lets `terminate` reach a session while it runs."""
        with self._lock:
            if self._terminates:
                raise redpoll.CancelledError("the run was cancelled, since `terminate` is set")
            self._running.append(session)
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(session)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _find_entry(self._entries, key, "RunOptions")

    add_active_adapter = lacking("RunOptions.add_active_adapter")
