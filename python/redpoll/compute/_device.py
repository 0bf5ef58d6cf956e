"""Devices, and making things on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _arrays
from .._arguments import Path, c_optional, c_path, c_string, choice, count
from .._errors import ArgumentError
from .._native import check, create, each, ffi, lib, optional_text, options, text
from ._event import wait_in_slices
from ._imports import import_array, import_descriptor
from ._kernel import Kernel, create_kernel
from ._sequence import Sequence
from ._tensor import MEMORIES, Tensor
from ._values import Axes, Number

Memory = Literal["device", "shared", "upload", "readback"]


@dataclass(frozen=True)
class DeviceInfo:
    spec: str
    """What Device() and InferenceSession() take, such as "vulkan:0"."""
    name: str
    driver: str
    kind: str
    memory_bytes: int
    vendor_id: int
    device_id: int
    compute_units: int
    subgroup_size: int
    """The default one. This and `compute_units` are 0 if the driver does not say."""
    queue_count: int
    features: frozenset[str]
    limits: dict[str, int | tuple[int, ...]]
    api: str
    api_version: tuple[int, int, int]
    profile: str | None
    """The board to which it is cut down."""
    denial: str | None
    """Why it is on the deny list."""
    known_faults: str | None


def describe_device(info: Any) -> DeviceInfo:
    features = (optional_text(lib.rp_feature_name(info.features & 1 << i)) for i in range(31))
    limits = {name: getattr(info.limits, name) for name in dir(info.limits)}
    return DeviceInfo(
        spec=text(info.spec),
        name=text(info.name),
        driver=text(info.driver),
        kind=text(lib.rp_device_kind_name(info.kind)),
        memory_bytes=info.memory_bytes,
        vendor_id=info.vendor_id,
        device_id=info.device_id,
        compute_units=info.compute_units,
        subgroup_size=info.subgroup_size,
        queue_count=info.queue_count,
        features=frozenset(filter(None, features)),
        limits={name: n if isinstance(n, int) else tuple(n) for name, n in limits.items()},
        api=text(lib.rp_api_name(info.api)),
        api_version=(info.api_major, info.api_minor, info.api_patch),
        profile=text(info.profile) or None,
        denial=text(info.denial) or None,
        known_faults=text(info.known_faults) or None,
    )


def devices() -> list[DeviceInfo]:
    """Lists the devices of both APIs."""
    listing = create("rp_device_list", lib.rp_device_list_create)
    return [describe_device(info) for info in each(lib.rp_device_list_get, listing)]


def device_profiles() -> list[DeviceInfo]:
    """Lists the boards to which a device can be cut down. What is not known of one is 0."""
    return [describe_device(info) for info in each(lib.rp_device_profile_get)]


def _as_array(values: ArrayLike, dtype: DTypeLike | None) -> _arrays.Array:
    """Python's numbers take 32 bits, as kernels most often expect. NumPy's keep their type."""
    if hasattr(values, "__dlpack__"):
        values = _arrays.of(values)
    array = np.asarray(values, dtype)
    if dtype is None and not hasattr(values, "dtype") and array.dtype.kind in "fi":
        array = np.asarray(values, f"{array.dtype.kind}4")
    return _arrays.dense(array)


def _as_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    sizes = shape if isinstance(shape, Iterable) else [shape]
    return tuple(count(size, "a dimension", 63) for size in sizes)


class Device:
    """A GPU. Any thread may call it."""

    info: DeviceInfo

    def __init__(
        self,
        spec: str = "auto",
        *,
        queue_count: int = 1,
        opencl_library: Path | None = None,
        cache_folder: Path | None = None,
        device_profile: str | None = None,
        allow_denied: bool = False,
    ) -> None:
        """Opens "auto", "vulkan" or "opencl", with ":N" for an index.

        To share it with an InferenceSession, give that `info.spec` as its device. Compiled kernels
        are kept in `cache_folder`. `device_profile` cuts it down to a board such as "rpi4", and
        `allow_denied` overrides the deny list.
        """
        library = c_path(opencl_library, "opencl_library")
        profile = c_optional(device_profile, "device_profile")
        settings = ffi.NULL
        if queue_count != 1 or library or profile or allow_denied:
            settings = options(
                "rp_device_options",
                queue_count=count(queue_count, "queue_count"),
                opencl_library=library,
                allow_denied=bool(allow_denied),
                device_profile=profile,
            )
        self._handle = create(
            "rp_device", lib.rp_device_open, c_string(spec, "the device"), settings
        )
        self.info = describe_device(lib.rp_device_get_info(self._handle))
        if cache_folder is not None:
            folder = c_path(cache_folder, "cache_folder")
            check(lib.rp_device_set_cache_folder(self._handle, folder))

    def __repr__(self) -> str:
        return f"<{self.info.spec}: {self.info.name}>"

    @property
    def kernels_compiled(self) -> int:
        """How many it has had to compile, for want of them in the cache."""
        return int(lib.rp_device_get_counter(self._handle, lib.RP_COUNTER_KERNELS_COMPILED))

    def tensor(
        self, values: ArrayLike, dtype: DTypeLike | None = None, memory: Memory = "device"
    ) -> Tensor:
        """A tensor with a copy of `values`."""
        array = _as_array(values, dtype)
        return self._create_tensor(array.shape, array.dtype, memory, _arrays.address(array))

    def empty(
        self, shape: int | Iterable[int], dtype: DTypeLike = np.float32, memory: Memory = "device"
    ) -> Tensor:
        """A tensor with undefined contents."""
        return self._create_tensor(_as_shape(shape), np.dtype(dtype), memory, ffi.NULL)

    def from_dlpack(self, source: Any) -> Tensor:
        """A tensor over the host memory of a NumPy array, a PyTorch tensor or the like.

        Work sees what that memory holds when it starts, and writes to it. If the driver cannot use
        it in place, each submission copies it, and the tensor's `copy_reason` says why.
        """
        return import_array(self._handle, source)

    def from_descriptor(
        self,
        descriptor: int,
        shape: int | Iterable[int],
        dtype: DTypeLike = np.uint8,
        *,
        offset: int = 0,
        read_only: bool = False,
    ) -> Tensor:
        """A tensor over a dma-buf or a memfd, which behaves as one from from_dlpack() does."""
        layout = _as_shape(shape), np.dtype(dtype), count(offset, "the offset", 63)
        return import_descriptor(self._handle, descriptor, *layout, bool(read_only))

    def _create_tensor(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], memory: str, data: Any
    ) -> Tensor:
        place = choice(MEMORIES, memory, "the memory")
        arguments = place, _arrays.native_dtype(dtype), len(shape), shape, data
        return Tensor(create("rp_tensor", lib.rp_device_create_tensor, self._handle, *arguments))

    def image(self, pixels: ArrayLike, *, normalized: bool = False, linear: bool = False) -> Tensor:
        """An image from an array of height x width, or of height x width x 1, 2 or 4 channels.

        If it is `normalized`, kernels see its 8- or 16-bit integers as floats up to 1.
        """
        array = _as_array(pixels, None)
        if array.ndim not in (2, 3):
            raise ArgumentError(f"expected an array of 2 or 3 dimensions, but got {array.shape}")
        height, width, channels = (*array.shape, 1)[:3]
        settings = options(
            "rp_image_options",
            width=width,
            height=height,
            channels=channels,
            dtype=_arrays.native_dtype(array.dtype),
            normalized=normalized,
            linear=linear,
        )
        data = _arrays.address(array)
        return Tensor(create("rp_tensor", lib.rp_device_create_image, self._handle, settings, data))

    def kernel(
        self,
        portable: str | None = None,
        *,
        glsl: str | None = None,
        spirv: bytes | None = None,
        opencl: str | None = None,
        entry: str | None = None,
        name: str = "kernel",
        group_size: Axes | None = None,
        constants: Iterable[Number] = (),
        defines: Mapping[str, object] | None = None,
        subgroup_size: int = 0,
    ) -> Kernel:
        """Compiles whichever of the four forms the device can run.

        On Vulkan, the portable dialect and GLSL need glslang on the PATH.
        """
        return create_kernel(
            self._handle,
            {"portable": portable, "glsl": glsl, "opencl": opencl},
            spirv,
            entry=entry,
            name=name,
            group_size=group_size,
            constants=constants,
            defines=defines or {},
            subgroup_size=subgroup_size,
        )

    def sequence(self, queue: int = 0) -> Sequence:
        index = count(queue, "the queue")
        return Sequence(create("rp_sequence", lib.rp_sequence_create, self._handle, index))

    def wait(self, timeout: float | None = None) -> None:
        """Waits until the device has no unfinished work."""
        wait_in_slices(lib.rp_device_wait, self._handle, timeout)
