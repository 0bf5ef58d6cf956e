"""Frames: a camera's or a decoder's bytes as a model's input."""

import itertools
import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import c_optional, choice, count, real
from ._arrays import Array
from ._errors import ArgumentError
from ._native import check, create, ffi, lib, options, text

_FORMATS = {
    text(name): number
    for number, name in enumerate(
        itertools.takewhile(bool, map(lib.rp_frame_format_name, itertools.count(1))), 1
    )
}
_COLOUR_SPACES = {"bt601": lib.RP_COLOUR_BT601, "bt709": lib.RP_COLOUR_BT709}
_RANGES = {"video": lib.RP_RANGE_VIDEO, "full": lib.RP_RANGE_FULL}
_FITS = {"stretch": lib.RP_FIT_STRETCH, "letterbox": lib.RP_FIT_LETTERBOX, "crop": lib.RP_FIT_CROP}
_CHANNEL_AXES = {"first": lib.RP_CHANNEL_AXIS_FIRST, "last": lib.RP_CHANNEL_AXIS_LAST}
_UNITS = {"pixels": lib.RP_UNITS_PIXELS, "fractions": lib.RP_UNITS_FRACTIONS}

Levels = float | Sequence[float] | None
Units = Literal["pixels", "fractions"]


@dataclass(frozen=True)
class Frame:
    """Describes a frame, and how it becomes a model's input. The fields are rp_frame_options'.

    The frame is converted to RGB, cropped, turned, mirrored, fitted to the input's size and
    normalised, in that order.
    """

    format: str
    """One of nv12, nv21, i420, yuyv, grey, rgb, bgr, rgba, bgra and rgba16."""
    width: int
    height: int
    _: KW_ONLY
    stride: int = 0
    chroma_stride: int = 0
    plane_offsets: Sequence[int] = ()
    byte_size: int = 0
    colour_space: Literal["bt601", "bt709"] = "bt601"
    range: Literal["video", "full"] | None = None
    crop: Sequence[float] | None = None
    """Left, top, right and bottom, in the frame's pixels."""
    moving_crop: bool = False
    """Takes the crop at each run instead, from the input "NAME.crop"."""
    turn: int = 0
    mirror: bool = False
    fit: Literal["stretch", "letterbox", "crop"] = "stretch"
    antialias: bool = False
    input: str | None = None
    shape: Sequence[int] | None = None
    channel_axis: Literal["first", "last"] | None = None
    bgr: bool = False
    mean: Levels = None
    std: Levels = None
    padding: Levels = None
    scale: float = 0
    zero_point: int = 0


def _floats(values: ArrayLike, what: str) -> Array:
    """Returns a new, dense array."""
    try:
        return np.array(values, np.float32, order="C", ndmin=1)
    except (TypeError, ValueError):
        raise ArgumentError(f"expected numbers as {what}, but got {values!r}") from None


def _c_floats(values: ArrayLike | None, what: str) -> Any:
    return ffi.new("float[]", [] if values is None else _floats(values, what).ravel().tolist())


def _c_crop(box: ArrayLike) -> Any:
    crop = _c_floats(box, "the crop")
    if len(crop) != 4:
        raise ArgumentError(f"expected a crop's left, top, right and bottom, but got {box!r}")
    return crop


def _counts(values: Sequence[int], most: int, what: str) -> list[int]:
    if not isinstance(values, Sequence | np.ndarray) or len(values) > most:
        raise ArgumentError(f"expected up to {most} numbers as {what}, but got {values!r}")
    return [count(value, f"one of {what}", 31) for value in values]


def _signed(value: object, what: str) -> int:
    if not isinstance(value, numbers.Integral) or abs(int(value)) >= 2**31:
        raise ArgumentError(f"expected a whole number as {what}, but got {value!r}")
    return int(value)


def _with_frame(base: Any, frame: Frame) -> Any:
    if not isinstance(frame, Frame):
        raise ArgumentError(f"expected a Frame, but got a {type(frame).__name__}")
    sizes = "width", "height", "stride", "chroma_stride", "byte_size"
    lists = {name: _c_floats(getattr(frame, name), name) for name in ("mean", "std", "padding")}
    name = c_optional(frame.input, "the input's name")
    dims = _counts(() if frame.shape is None else frame.shape, lib.RP_MAX_RANK, "the shape")
    shape = ffi.new("int64_t[]", dims)
    settings = options(
        "rp_frame_options",
        format=choice(_FORMATS, frame.format, "the format"),
        **{size: count(getattr(frame, size), size) for size in sizes},
        plane_offsets=_counts(frame.plane_offsets, 2, "plane_offsets"),
        colour_space=choice(_COLOUR_SPACES, frame.colour_space, "the colour space"),
        range=choice(_RANGES, frame.range, "the range") if frame.range else 0,
        crop=[] if frame.crop is None else list(_c_crop(frame.crop)),
        moving_crop=bool(frame.moving_crop),
        turn=_signed(frame.turn, "the turn"),
        mirror=bool(frame.mirror),
        fit=choice(_FITS, frame.fit, "the fit"),
        antialias=bool(frame.antialias),
        input=name,
        rank=len(shape),
        shape=shape,
        channel_axis=(
            choice(_CHANNEL_AXES, frame.channel_axis, "channel_axis") if frame.channel_axis else 0
        ),
        bgr=bool(frame.bgr),
        scale=real(frame.scale, "the scale"),
        zero_point=_signed(frame.zero_point, "the zero point"),
        **lists,
        **{f"{name}_count": len(values) for name, values in lists.items()},
    )
    return create("rp_model", lib.rp_model_with_frame, base, settings, keeps=base)


def with_frames(model: Any, frames: Frame | Sequence[Frame] | None) -> Any:
    if frames is None:
        return model
    for frame in frames if isinstance(frames, Sequence) else [frames]:
        model = _with_frame(model, frame)
    return model


def map_back(
    model: Any, found: ArrayLike, size: int, units: Units, crop: ArrayLike | None, input: str | None
) -> Array:
    """Maps points, whose `size` is 2, or boxes, whose size is 4."""
    mapped = _floats(found, "the coordinates")
    if mapped.size and mapped.shape[-1] != size:
        raise ArgumentError(f"expected a last axis of {size}, but got the shape {mapped.shape}")
    function = lib.rp_frame_map_points if size == 2 else lib.rp_frame_map_boxes
    status = function(
        model,
        c_optional(input, "the input's name"),
        ffi.NULL if crop is None else _c_crop(crop),
        choice(_UNITS, units, "the units"),
        ffi.from_buffer("float[]", mapped),
        mapped.size // size,
    )
    check(status)
    return mapped
