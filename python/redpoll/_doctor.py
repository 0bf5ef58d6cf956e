"""Why a GPU is not in use, and what to do about it."""

from dataclasses import dataclass, field
from typing import Any

from ._arguments import real
from ._errors import ArgumentError
from ._native import create, each, lib, optional_text, options, text
from .compute._device import DeviceInfo, describe_device


@dataclass(frozen=True)
class Check:
    """One link of the chain from a program to a GPU."""

    outcome: str
    """One of "passed", "warning" or "failed"."""
    part: str
    """One of "system", "vulkan", "opencl", "cpu", or "auto" for the conclusion."""
    code: str
    subject: str
    message: str
    remedy: str | None
    """None if it passed."""


@dataclass(frozen=True)
class ExaminedDevice:
    info: DeviceInfo
    works: bool | None
    """Whether it passed the self-test, or None if it is denied and was not tested."""
    details: dict[str, list[str]]
    """Such as its "extensions"."""


@dataclass(frozen=True)
class Diagnosis:
    """As a string, it is the report that `redpoll doctor` prints."""

    checks: list[Check]
    devices: list[ExaminedDevice]
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


def _describe_check(check: Any) -> Check:
    return Check(
        outcome=text(lib.rp_check_outcome_name(check.outcome)),
        part=text(check.part),
        code=text(check.code),
        subject=text(check.subject),
        message=text(check.message),
        remedy=optional_text(check.remedy),
    )


def _describe_examined(device: Any) -> ExaminedDevice:
    details: dict[str, list[str]] = {}
    for i in range(device.detail_count):
        details.setdefault(text(device.details[i].key), []).append(text(device.details[i].value))
    works = device.works if device.is_tested else None
    return ExaminedDevice(describe_device(device.info), works, details)


def doctor(*, timeout: float = 20, allow_denied: bool = False) -> Diagnosis:
    """Examines the system, and tests each device in a child process.

    A step that takes over `timeout` seconds has hung. `allow_denied` tests denied devices too.
    """
    if not real(timeout, "the timeout") > 0:
        raise ArgumentError(f"expected seconds above 0 as the timeout, but got {timeout!r}")
    settings = options("rp_diagnosis_options", timeout=timeout, allow_denied=bool(allow_denied))
    diagnosis = create("rp_diagnosis", lib.rp_diagnosis_create, settings)
    return Diagnosis(
        [_describe_check(check) for check in each(lib.rp_diagnosis_get_check, diagnosis)],
        [_describe_examined(device) for device in each(lib.rp_diagnosis_get_device, diagnosis)],
        text(lib.rp_diagnosis_get_text(diagnosis)),
    )
