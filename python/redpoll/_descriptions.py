"""What a session tells of its model, its ports and its layers."""

from dataclasses import dataclass, field
from typing import Any

from ._native import each, ffi, lib, optional_text, text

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
    normalization: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """The means and deviations in TFLite's metadata: feed (pixel - mean) / deviation."""
    labels: tuple[str, ...] | None = field(default=None, repr=False)
    """The names of an output's classes, from the file that is packed into a TFLite model."""
    optional: bool = False
    """Whether the input need not be fed, since it has an initializer or an optional type."""


@dataclass(frozen=True)
class Metadata:
    """What a model's author says of it. Text that the file does not give is empty."""

    producer_name: str
    producer_version: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int | None
    """That of the model itself, and not of its format."""
    properties: dict[str, str]
    """ONNX's metadata_props, or the "version", "author" and "license" in TFLite's metadata."""
    files: dict[str, bytes] = field(repr=False)
    """The files that are packed into a TFLite model."""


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


def _bytes_of(entry: Any) -> bytes:
    return bytes(ffi.buffer(entry.data, entry.size))


def _text_of(entry: Any) -> str:
    return str(_bytes_of(entry), "utf-8", "surrogateescape")


def _lines_of(entry: Any) -> tuple[str, ...]:
    lines = _text_of(entry).removeprefix("\ufeff").replace("\r\n", "\n")
    return tuple(lines.removesuffix("\n").split("\n"))


def describe_model(model: Any) -> Metadata:
    about = lib.rp_model_get_metadata(model)
    return Metadata(
        producer_name=text(about.producer_name),
        producer_version=text(about.producer_version),
        graph_name=text(about.graph_name),
        graph_description=text(about.graph_description),
        domain=text(about.domain),
        description=text(about.description),
        version=about.version if about.has_version else None,
        properties={text(p.name): _text_of(p) for p in each(lib.rp_model_get_property, model)},
        files={text(f.name): _bytes_of(f) for f in each(lib.rp_model_get_packed_file, model)},
    )


def describe_port(port: Any) -> NodeArg:
    dtype = text(lib.rp_dtype_name(port.dtype))
    shape = [
        port.shape[axis] if port.shape[axis] >= 0 else optional_text(port.dim_names[axis])
        for axis in range(port.rank)
    ]
    type_name = f"tensor({_ONNX_TYPE_NAMES.get(dtype, dtype)})"
    quantization = (port.scale, port.zero_point) if port.scale else None
    count = port.normalisation_count
    return NodeArg(
        text(port.name),
        type_name,
        shape if port.has_shape else None,
        dtype,
        quantization,
        optional_text(port.alias),
        (tuple(port.mean[0:count]), tuple(port.deviation[0:count])) if count else None,
        _lines_of(port.labels) if port.labels else None,
        port.is_optional,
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
