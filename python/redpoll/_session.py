"""InferenceSession, after the class of that name in ONNX Runtime."""

import os
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Literal

from numpy.typing import ArrayLike

from . import _arrays
from ._arguments import Path, c_optional, c_path, c_string, c_strings, choice, count, real
from ._arrays import Array
from ._descriptions import Layer, Metadata, NodeArg, describe_layer, describe_model, describe_port
from ._errors import ArgumentError, UnsupportedError
from ._frames import Frame, Units, map_back, with_frames
from ._model import Feeds, ModelSource, load_model
from ._native import check, create, each, ffi, lib, optional_text, options, text
from ._staging import Staging
from ._state import States, c_pairs, cache_pairs
from ._submitting import submit
from ._tuning import Progress, Tuning
from .compute import Event, Tensor

_PRECISIONS = {"fp32": lib.RP_PRECISION_FP32, "fp16": lib.RP_PRECISION_FP16}
_PICKLE_VERSION = 1


def _device_for(providers: Sequence[str | tuple[str, object]] | None, device: str) -> str:
    """Any provider but the CPU's asks for an accelerator, and "auto" finds the best."""
    if providers is None:
        return device
    if device != "auto":
        raise ArgumentError("expected either a device or providers, but got both")
    names = [p[0] if isinstance(p, tuple) and p else p for p in providers]
    if not all(isinstance(name, str) and name.endswith("ExecutionProvider") for name in names):
        raise ArgumentError(
            f"expected providers such as ['CPUExecutionProvider'], but got {providers!r}"
        )
    return "cpu" if names[:1] == ["CPUExecutionProvider"] else "auto"


def _portable_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The constructor's options, such that they mean the same with the model's bytes elsewhere."""
    kept = dict(arguments)
    del kept["self"]
    source = kept.pop("path_or_bytes")
    kept["device"] = _device_for(kept.pop("providers"), kept["device"])
    if kept["data_folder"] is None and isinstance(source, str | os.PathLike):
        kept["data_folder"] = os.path.dirname(source) or os.curdir
    for name in ("data_folder", "data_root", "tuning_file"):
        if isinstance(kept[name], str | os.PathLike) and kept[name]:
            kept[name] = os.path.abspath(kept[name])
    if isinstance(kept["states"], Mapping):
        kept["states"] = dict(kept["states"])
    return kept


def _open_session(
    model: Any, outputs: Sequence[str], chosen: Mapping[str, Any], tuning: Tuning
) -> Any:
    device = c_string(chosen["device"], "the device")
    profile = c_optional(chosen["device_profile"], "device_profile")
    cores = c_optional(chosen["cores"], "cores")
    name_array, names = c_strings(outputs, "an output's name")
    pair_array, pairs = c_pairs(chosen["states"])
    settings = options(
        "rp_session_options",
        device=device,
        precision=choice(_PRECISIONS, chosen["precision"], "the precision"),
        threads=count(chosen["threads"], "threads"),
        cores=cores,
        share_threads=bool(chosen["share_threads"]),
        plan_limit=count(chosen["plan_limit"], "plan_limit"),
        outputs=name_array,
        output_count=len(names),
        states=pair_array,
        state_count=len(pairs),
        device_profile=profile,
        allow_denied=bool(chosen["allow_denied"]),
        preview=bool(chosen["preview"]),
        **tuning.fields,
    )
    return create("rp_session", lib.rp_session_create, model, settings, keeps=model)


def _c_shapes(shapes: Mapping[str, Sequence[int]]) -> tuple[Any, list[tuple[Any, int, Any]]]:
    """Returns an array of rp_input_shape, and what it points to, which the caller keeps alive."""
    if not isinstance(shapes, Mapping):
        raise ArgumentError(
            f"expected a dict from input names to shapes, but got a {type(shapes).__name__}"
        )
    held = []
    for name, shape in shapes.items():
        if not isinstance(shape, Sequence):
            raise ArgumentError(
                f"expected a tuple as the shape of {name!r}, but got a {type(shape).__name__}"
            )
        sizes = [count(size, f"a dimension of {name!r}", 63) for size in shape]
        held.append((c_string(name, "an input's name"), len(sizes), ffi.new("int64_t[]", sizes)))
    return ffi.new("rp_input_shape[]", held), held


def _hint(typed: object, names: Iterable[str]) -> str:
    best, candidates = ffi.NULL, [c_string(name, "a name") for name in names]
    for candidate in candidates:
        best = lib.rp_suggest(str(typed).encode(errors="replace"), best, candidate)
    return f" (did you mean {text(best)!r}?)" if best else ""


def _as_names(names: Sequence[str] | None) -> Sequence[str]:
    if isinstance(names, str | Mapping):
        raise ArgumentError(
            f"expected a list of output names or None, but got a {type(names).__name__}"
        )
    return names or ()


class InferenceSession:
    """A model made ready to run.

    Any thread may call it. Calls on one session take turns; different sessions run at once.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        device: str = "auto",
        precision: Literal["fp32", "fp16"] = "fp32",
        threads: int = 0,
        *,
        signature: str | None = None,
        cores: str | None = None,
        share_threads: bool = False,
        outputs: Sequence[str] | None = None,
        states: Mapping[str, str] | Literal["cache"] | None = None,
        frames: Frame | Sequence[Frame] | None = None,
        plan_limit: int = 0,
        data_folder: Path | None = None,
        data_root: Path | None = None,
        tuning_file: Path | None = None,
        tuning_seconds: float = 0,
        tuning_progress: Progress | None = None,
        device_profile: str | None = None,
        allow_denied: bool = False,
        preview: bool = False,
        timeout: float = 0,
        memory_limit: int = 0,
        node_limit: int = 0,
        nesting_limit: int = 0,
        map_files: bool = False,
        providers: Sequence[str | tuple[str, object]] | None = None,
    ) -> None:
        """Loads an ONNX, TFLite or Arm NN model.

        `device` is "auto", "cpu", "reference", "vulkan" or "opencl", with ":N" for an index, or
        several with commas, in order of preference. ONNX Runtime's `providers` may replace it.

        `outputs` names inner tensors to compute in place of the model's own outputs.
        `plan_limit` is how many sets of input shapes stay ready.
        `data_folder` is where external data lies. The data may leave it only for `data_root`.
        `map_files` lets processes share the model's files, which must then not be written to.
        `cores` is where the CPU's threads run: "big", "little", "all", or a list such as "0,4-7".
        Sessions with `share_threads`, and the same `threads` and `cores`, use one pool of threads.

        `signature` picks one of a TFLite file's, in place of "serving_default".

        `states` pairs inputs with the outputs that feed them in the next run. The session keeps
        those on its device, and they are no longer among its inputs and outputs. "cache" stands
        for the pairs of a decoder's past and present keys and values.

        `frames` makes an input, or several, take a camera's bytes: see Frame.

        Runs may spend `tuning_seconds` in all on measuring the layers that `tuning_file` lacks.
        `tuning_progress(done, total)` hears of each, and may return False to leave out the rest.

        `device_profile` cuts each GPU down to a board such as "rpi4". With `preview` the plan is
        for that board's own GPU, and the CPU computes it. `allow_denied` overrides the deny list.
        The other limits are those of rp_model_options, and 0 is the default of each.
        """
        self._options = _portable_options(locals())
        limits = memory_limit, node_limit, nesting_limit
        model = load_model(path_or_bytes, data_folder, data_root, *limits, map_files, signature)
        if isinstance(states, str) and states == "cache":
            self._options["states"] = cache_pairs(model)
        self._file_model = model
        self._open(with_frames(model, frames), outputs, timeout)

    def _open(self, model: Any, outputs: Sequence[str] | None, timeout: float) -> None:
        chosen = self._options
        self._model = model
        self._tuning = Tuning(
            chosen["tuning_file"], chosen["tuning_seconds"], chosen["tuning_progress"]
        )
        self._handle = _open_session(model, _as_names(outputs), chosen, self._tuning)
        self._lock = threading.Lock()
        self._sharers = weakref.WeakSet([self])  # The sessions that have this same lock.
        self._staging = Staging(self._handle)
        self._inputs = self._tuning.inputs(model, self._handle)
        self._derivative: tuple[object, InferenceSession] | None = None
        self._states = States(self._handle)
        self._outputs = self._describe_outputs()
        self._all_outputs = range(len(self._outputs))
        self._output_indices = {output.name: i for i, output in enumerate(self._outputs)}
        for i, output in enumerate(self._outputs):
            self._output_indices.setdefault(output.alias or output.name, i)
        self.timeout = timeout

    def _describe_outputs(self) -> list[NodeArg]:
        return [describe_port(port) for port in each(lib.rp_session_get_output_port, self._handle)]

    def _open_like(
        self, model: Any, outputs: Sequence[str] | None, states: Mapping[str, str] | None
    ) -> "InferenceSession":
        other = InferenceSession.__new__(InferenceSession)
        other._options = {**self._options, "states": states}
        other._file_model = self._file_model
        other._open(model, outputs, self._timeout)
        return other

    def clone(self) -> "InferenceSession":
        """A session for another thread, which shares this one's model and packed weights.

        It has state of its own, which starts as after reset().
        """
        names = [output.name for output in self._outputs]
        return self._open_like(self._model, names, self._options["states"])

    def get_signatures(self) -> list[str]:
        """The names of all the signatures in a TFLite file."""
        return [text(name) for name in each(lib.rp_model_get_signature, self._model)]

    def with_signature(self, signature: str) -> "InferenceSession":
        """A session for another of the file's signatures, which shares this one's variables."""
        chosen: dict[str, Any] = dict(self._options)
        chosen.update(signature=signature, timeout=self._timeout)
        chosen.update(outputs=None, states=None, frames=None)
        other = InferenceSession(self._copy_file(), **chosen)
        other.share_state(self)
        return other

    def save(self, path: Path) -> None:
        """Writes the model in its own format, as one file with no external data."""
        check(lib.rp_model_save(self._model, c_path(path, "the path")))

    def _copy_file(self) -> bytes:
        file = bytearray(lib.rp_model_get_info(self._file_model).file_size)
        check(lib.rp_model_copy_file(self._file_model, ffi.from_buffer(file), len(file)))
        return bytes(file)

    def __getstate__(self) -> dict[str, Any]:
        """The model's bytes, the constructor's options and the state, but no external data."""
        with self._lock:
            values = self._states.read_all()
        return {
            "version": _PICKLE_VERSION,
            "model": self._copy_file(),
            "options": {**self._options, "timeout": self._timeout},
            "values": values,
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state["version"] != _PICKLE_VERSION:
            raise UnsupportedError(
                f"expected a pickled session of version {_PICKLE_VERSION}, but got version "
                f"{state['version']}: install the same Redpoll on both sides"
            )
        InferenceSession.__init__(self, state["model"], **state["options"])
        for name, value in state.get("values", {}).items():
            self.write_state(name, value)

    def get_inputs(self) -> list[NodeArg]:
        paired = self._options["states"] or ()
        ports = self._inputs.ports.values()
        described = [describe_port(port) for port in ports]
        return [port for port in described if port.name not in paired and port.alias not in paired]

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have an initializer. They need not be fed."""
        ports = each(lib.rp_model_get_overridable_input, self._model)
        return [describe_port(port) for port in ports]

    def get_states(self) -> list[NodeArg]:
        """The paired inputs, and then the model's own variables."""
        return [describe_port(port) for port in self._states.ports.values()]

    def reset(self) -> None:
        """Puts the state back to how it started, and restarts seeded random sequences."""
        with self._lock:
            check(lib.rp_session_reset(self._handle))

    def read_state(self, name: str) -> Array:
        """Returns a copy of one state. A pair has its input's name."""
        with self._lock:
            return self._states.read(name)

    def write_state(self, name: str, value: ArrayLike | Tensor) -> None:
        """Copies a value into one state."""
        with self._lock:
            self._states.write(name, value)

    def share_state(self, source: "InferenceSession") -> None:
        """Replaces each state with the one of the same name in `source`, if that has one.

        Calls on the two sessions then take turns. Call this before other threads use this session.
        """
        if not isinstance(source, InferenceSession):
            raise ArgumentError(f"expected a session, but got a {type(source).__name__}")
        with source._lock:
            check(lib.rp_session_share_state(self._handle, source._handle))
            sharers = source._sharers
            sharers |= self._sharers
            for sharer in sharers:
                sharer._lock, sharer._sharers = source._lock, sharers

    def get_weights(self) -> list[NodeArg]:
        """The model's named constants of the float types."""
        return [describe_port(port) for port in each(lib.rp_model_get_weight, self._file_model)]

    @property
    def metadata(self) -> Metadata:
        """What the model's author says of it, such as the alphabet of a text recogniser."""
        return describe_model(self._model)

    @property
    def device(self) -> str:
        """The first device in use, such as "vulkan:0"."""
        with self._lock:
            return text(lib.rp_session_get_info(self._handle).device)

    @property
    def device_name(self) -> str:
        """Its maker's name for that device."""
        with self._lock:
            return text(lib.rp_session_get_info(self._handle).device_name)

    @property
    def fallback(self) -> str | None:
        """Why that device is not the first that was asked for."""
        with self._lock:
            return optional_text(lib.rp_session_get_info(self._handle).fallback)

    @property
    def timeout(self) -> float:
        """The seconds after which a run raises TimedOutError, or 0 for never."""
        return self._timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        with self._lock:
            check(lib.rp_session_set_timeout(self._handle, real(seconds, "the timeout")))
            self._timeout = seconds
            if self._derivative:
                self._derivative[1].timeout = seconds

    def cancel(self) -> bool:
        """Has another thread's run, and those submitted, raise CancelledError.

        Returns whether there were any.
        """
        derivative = self._derivative
        stopped = bool(derivative and derivative[1].cancel())
        return lib.rp_session_cancel(self._handle) or stopped

    def run(
        self,
        output_names: Sequence[str] | None,
        feeds: Feeds | None = None,
        *,
        input_feed: Feeds | None = None,
    ) -> list[Array]:
        """Returns the named outputs, or all of them. Later runs leave those arrays as they are.

        `input_feed` is ONNX Runtime's name for `feeds`.
        """
        indices: Sequence[int] = self._all_outputs
        if output_names is not None:
            indices = [self._output_index(name) for name in _as_names(output_names)] or indices
        if feeds is None or input_feed is not None:
            if input_feed is None or feeds is not None:
                raise ArgumentError(
                    "expected a dict from input names to arrays, as either feeds or input_feed"
                )
            feeds = input_feed
        with self._lock:
            results = self._staging.run(feeds, indices)
            if results is not None:
                return results
            self._staging.unbind()
            self._inputs.call(feeds, lib.rp_session_run)
            handle = self._handle
            outputs = [
                _arrays.keep(lib.rp_session_get_output(handle, i)) for i in self._all_outputs
            ]
            self._staging.learn(feeds, outputs)
            return [outputs[index] for index in indices]

    def submit(
        self,
        output_names: Sequence[str] | None,
        feeds: Feeds,
        *,
        after: Event | Iterable[Event] = (),
        copy: bool = True,
    ) -> Future[list[Array]]:
        """Returns a future of a run, which starts once the events of `after` have finished.

        Runs take effect in order, and their copies to and from a GPU overlap. Without `copy`, the
        arrays are read where they lie, so leave them as they are until the future is done. The
        same always goes for a device's tensors. To stop the runs, call this session's cancel().
        """
        indices = [self._output_index(name) for name in _as_names(output_names)]
        held = self._inputs.hold(feeds, copy)
        with self._lock:
            self._staging.unbind()
            return submit(self, self._inputs, held, after, indices or self._all_outputs)

    def prepare(
        self, shapes: Mapping[str, Sequence[int]] | None = None, feeds: Feeds | None = None
    ) -> list[NodeArg]:
        """Builds the plan for some input shapes without a run, and describes the outputs.

        An input is given by its shape, or in `feeds` if its data decides a shape or a branch. If
        such an input has only a shape, planning stops there and the outputs are as declared.
        """
        shape_array, held = _c_shapes({} if shapes is None else shapes)
        with self._lock:
            self._staging.unbind()
            self._inputs.call(feeds or {}, lib.rp_session_prepare, shape_array, len(held))
            return self._describe_outputs()

    def run_into(self, outputs: Mapping[str, Tensor], feeds: Feeds) -> None:
        """Runs the model, and leaves the named outputs in tensors on the session's GPU."""
        if not isinstance(outputs, Mapping) or not all(
            isinstance(tensor, Tensor) for tensor in outputs.values()
        ):
            raise ArgumentError("expected a dict from output names to a device's tensors")
        targets = {self._output_index(name): tensor for name, tensor in outputs.items()}
        with self._lock:
            self._staging.unbind()
            try:
                for index, tensor in targets.items():
                    check(lib.rp_session_set_output(self._handle, index, tensor._handle))
                self._inputs.call(feeds, lib.rp_session_run)
            finally:
                for index in targets:
                    lib.rp_session_set_output(self._handle, index, ffi.NULL)

    def map_points(
        self,
        points: ArrayLike,
        units: Units = "pixels",
        *,
        crop: ArrayLike | None = None,
        input: str | None = None,
    ) -> Array:
        """Returns where points of the model's input lie in the frame. The last axis is x and y.

        `crop` is the run's, if the crop moves. `input` picks one of several frames.
        """
        return map_back(self._model, points, 2, units, crop, input)

    def map_boxes(
        self,
        boxes: ArrayLike,
        units: Units = "pixels",
        *,
        crop: ArrayLike | None = None,
        input: str | None = None,
    ) -> Array:
        """As map_points(), for a last axis of left, top, right and bottom."""
        return map_back(self._model, boxes, 4, units, crop, input)

    def gradients(self, feeds: Feeds, output_grads: Feeds, wrt: Sequence[str]) -> dict[str, Array]:
        """Returns a loss's gradient for each input or weight that `wrt` names.

        `output_grads` has its gradient for one or more outputs, by name. Asking for the same names
        again reuses the plan. Random nodes draw what they drew in the latest run.
        """
        if not isinstance(output_grads, Mapping) or not isinstance(feeds, Mapping):
            raise ArgumentError("expected dicts from names to arrays as feeds and output_grads")
        if isinstance(wrt, str):
            raise ArgumentError("expected a list of names as wrt, but got a str")
        names = tuple(output_grads), tuple(wrt)
        seeds = {f"{name}.grad": gradient for name, gradient in output_grads.items()}
        with self._lock:
            if not self._derivative or self._derivative[0] != names:
                self._derivative = names, self._differentiate(*names)
            derivative = self._derivative[1]
            check(lib.rp_session_repeat_draws(derivative._handle, self._handle))
            return dict(zip(names[1], derivative.run(None, {**feeds, **seeds}), strict=True))

    def _differentiate(self, outputs: Sequence[str], wrt: Sequence[str]) -> "InferenceSession":
        output_array, output_names = c_strings(outputs, "an output's name")
        wrt_array, wrt_names = c_strings(wrt, "a name in wrt")
        lists = output_array, len(output_names), wrt_array, len(wrt_names)
        base = self._model
        model = create("rp_model", lib.rp_model_differentiate, base, *lists, keeps=base)
        return self._open_like(model, None, None)

    def profile(self, feeds: Feeds) -> list[Layer]:
        """Runs the model and returns its layers, each with its device, kernel and time."""
        with self._lock:
            self._staging.unbind()
            self._inputs.call(feeds, lib.rp_session_profile)
            return [describe_layer(step) for step in each(lib.rp_session_get_layer, self._handle)]

    def choose_device(self, feeds: Feeds) -> None:
        """Has "auto" choose now for inputs of this size, and not between some later runs."""
        with self._lock:
            self._staging.unbind()
            self._inputs.call(feeds, lib.rp_session_choose_device)

    def _output_index(self, name: str) -> int:
        if name not in self._output_indices:
            for state, output in (self._options["states"] or {}).items():
                if name == output:
                    raise ArgumentError(
                        f"the output {name!r} is kept as state: call read_state({state!r})"
                    )
            known = ", ".join(map(repr, self._output_indices))
            hint = _hint(name, self._output_indices)
            raise ArgumentError(f"the model has no output {name!r}{hint}: it has {known}")
        return self._output_indices[name]
