"""IOBinding: inputs and outputs that stay bound from run to run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument, failure
from ._options import RunOptions
from ._value import ElementType, OrtValue, array_at, overwrite, require_host

if TYPE_CHECKING:
    from ._session import InferenceSession


class IOBinding:
    """Each run reads the bound memory afresh."""

    def __init__(self, session: "InferenceSession") -> None:
        self._inputs: dict[str, NDArray[Any]] = {}
        self._targets: dict[str, OrtValue | None] = {}  # None stands for a new tensor at each run.
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_host(device_type)
        self._inputs[name] = array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_host(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise ValueError("expected `element_type` and `shape` along with `buffer_ptr`")
        else:
            self._targets[name] = OrtValue(array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has no effect: tensors on the host are always ready."""

    def synchronize_outputs(self) -> None:
        """Has no effect: a run waits for its outputs."""

    def get_outputs(self) -> list[OrtValue]:
        """Returns the outputs in the order in which they were bound."""
        outputs = []
        for name, target in self._targets.items():
            output = target or self._results.get(name)
            if not output:
                raise failure(InvalidArgument, f"the output {name!r} has no value before a run")
            outputs.append(output)
        return outputs

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [np.array(output.numpy()) for output in self.get_outputs()]

    def _run(self, session: "InferenceSession", run_options: RunOptions | None) -> None:
        if not self._targets:
            raise failure(InvalidArgument, "expected at least one output to be bound")
        arrays = session.run(list(self._targets), self._inputs, run_options)
        for (name, target), array in zip(self._targets.items(), arrays, strict=True):
            if target:
                overwrite(target.numpy(), array, f"the buffer for the output {name!r}")
            else:
                self._results[name] = OrtValue(array)
