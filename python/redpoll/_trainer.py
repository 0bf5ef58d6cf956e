"""Training an ONNX model's weights on the device."""

import threading
from collections.abc import Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from . import _arrays
from ._arguments import Path, c_optional, c_path, c_string, c_strings, choice, count, real
from ._arrays import Array
from ._model import Feeds, Inputs, ModelSource, as_array, load_model
from ._native import check, create, ffi, lib, options, text
from .compute import Tensor

_LOSSES = {
    "cross_entropy": lib.RP_LOSS_CROSS_ENTROPY,
    "mean_squared_error": lib.RP_LOSS_MEAN_SQUARED_ERROR,
}
_OPTIMIZERS = {"adamw": lib.RP_OPTIMIZER_ADAMW, "sgd": lib.RP_OPTIMIZER_SGD}


def _patterns(patterns: str | Sequence[str]) -> tuple[Any, list[Any]]:
    return c_strings([patterns] if isinstance(patterns, str) else patterns, "a pattern")


class Trainer:
    """Fits a copy of a model's weights. Any thread may call it; calls take turns."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        device: str = "auto",
        *,
        loss: Literal["cross_entropy", "mean_squared_error"] = "cross_entropy",
        optimizer: Literal["adamw", "sgd"] = "adamw",
        learning_rate: float = 1e-3,
        momentum: float = 0,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0,
        output: str | None = None,
        trained: str | Sequence[str] = (),
        frozen: str | Sequence[str] = (),
        freeze_statistics: bool = False,
        threads: int = 0,
        data_folder: Path | None = None,
        data_root: Path | None = None,
    ) -> None:
        """The options are those of rp_trainer_options. For AdamW, a `momentum` of 0 means 0.9."""
        model = load_model(path_or_bytes, data_folder, data_root)
        device_text = c_string(device, "the device")
        output_text = c_optional(output, "the output's name")
        trained_array, trained_texts = _patterns(trained)
        frozen_array, frozen_texts = _patterns(frozen)
        settings = options(
            "rp_trainer_options",
            device=device_text,
            threads=count(threads, "threads"),
            loss=choice(_LOSSES, loss, "the loss"),
            output=output_text,
            optimizer=choice(_OPTIMIZERS, optimizer, "the optimizer"),
            momentum=real(momentum, "momentum"),
            beta2=real(beta2, "beta2"),
            epsilon=real(epsilon, "epsilon"),
            weight_decay=real(weight_decay, "weight_decay"),
            trained=trained_array,
            trained_count=len(trained_texts),
            frozen=frozen_array,
            frozen_count=len(frozen_texts),
            freeze_statistics=bool(freeze_statistics),
        )
        self._handle = create("rp_trainer", lib.rp_trainer_create, model, settings, keeps=model)
        self._info = lib.rp_trainer_get_info(self._handle)
        self._inputs = Inputs(model, self._handle, lib.rp_trainer_set_input)
        self._target_dtype = lib.RP_INT64 if loss == "cross_entropy" else lib.RP_FLOAT32
        self._lock = threading.Lock()
        self.learning_rate = learning_rate

    @property
    def device(self) -> str:
        with self._lock:
            return text(lib.rp_session_get_info(self._info.session).device)

    @property
    def step_count(self) -> int:
        return int(self._info.step_count)

    @property
    def learning_rate(self) -> float:
        return float(self._info.learning_rate)

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        with self._lock:
            check(lib.rp_trainer_set_learning_rate(self._handle, real(rate, "the rate")))

    def step(self, feeds: Feeds, target: ArrayLike | Tensor) -> float:
        """Updates the weights from one batch, and returns its loss before the update."""
        given = (
            target
            if isinstance(target, Tensor)
            else as_array("the target", target, self._target_dtype)
        )
        tensor = given._handle if isinstance(given, Tensor) else _arrays.wrap(given)
        loss = ffi.new("float *")
        with self._lock:
            self._inputs.call(feeds, lib.rp_trainer_step, tensor, loss)
        return float(loss[0])

    def weights(self) -> dict[str, Array]:
        """Copies of the weights that change, running statistics included."""
        with self._lock:
            return {
                text(name): _arrays.view(
                    create("rp_tensor", lib.rp_trainer_read_weight, self._handle, name)
                )
                for name in self._info.weight_names[0 : self._info.weight_count]
            }

    def _call_with_path(self, function: Any, path: Path) -> None:
        with self._lock:
            check(function(self._handle, c_path(path, "the path")))

    def save_checkpoint(self, path: Path) -> None:
        self._call_with_path(lib.rp_trainer_save_checkpoint, path)

    def load_checkpoint(self, path: Path) -> None:
        self._call_with_path(lib.rp_trainer_load_checkpoint, path)

    def save_model(self, path: Path) -> None:
        """Writes the model with its present weights as an ONNX file."""
        self._call_with_path(lib.rp_trainer_save_model, path)
