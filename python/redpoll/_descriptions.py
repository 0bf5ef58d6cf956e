"""What a session tells of its model's ports and of its layers."""

from dataclasses import dataclass
from typing import Any

from ._native import lib, optional_text, text

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the file declares it."""

    name: str
    type: str
    """In ONNX's words, such as "tensor(float)"."""
    shape: list[int | str | None] | None
    """An open dimension is its symbol or None. The whole is None if even the rank is open."""
    dtype: str = "unknown"
    """In NumPy's words, such as "float32"."""
    quantization: tuple[float, int] | None = None
    """The scale and zero point, where the file gives them: q stands for (q - zero) * scale."""
    alias: str | None = None
    """The name that a TFLite signature gives it, which may be used wherever `name` may."""


@dataclass(frozen=True)
class Layer:
    """One step of a plan. Several nodes may be fused into it, or one split over many."""

    node: str | None
    op: str | None
    primitive: str
    kernel: str
    device: str
    fallback: str | None
    """Why the first device does not run it."""
    shape: tuple[int, ...]
    flops: int
    bytes: int
    seconds: float


def describe_port(port: Any) -> NodeArg:
    dtype = text(lib.rp_dtype_name(port.dtype))
    shape = [
        port.shape[axis] if port.shape[axis] >= 0 else optional_text(port.dim_names[axis])
        for axis in range(port.rank)
    ]
    type_name = f"tensor({_ONNX_TYPE_NAMES.get(dtype, dtype)})"
    quantization = (port.scale, port.zero_point) if port.scale else None
    return NodeArg(
        text(port.name),
        type_name,
        shape if port.has_shape else None,
        dtype,
        quantization,
        optional_text(port.alias),
    )


def describe_layer(layer: Any) -> Layer:
    return Layer(
        node=text(layer.node.name) if layer.node else None,
        op=text(layer.node.op) if layer.node else None,
        primitive=text(layer.primitive),
        kernel=text(layer.kernel),
        device=text(layer.device),
        fallback=optional_text(layer.fallback),
        shape=tuple(layer.shape[0 : layer.rank]),
        flops=layer.flops,
        bytes=layer.bytes,
        seconds=layer.seconds,
    )
