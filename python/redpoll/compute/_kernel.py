"""Kernels, and compiling GLSL for them."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import _arrays
from .._arguments import c_optional, c_string, count
from .._errors import ArgumentError, FormatError, UnsupportedError
from .._native import create, ffi, lib, options, text
from . import _values
from ._values import Axes, Number, Parameters

# By the bits of rp_access.
_ACCESS_NAMES = (None, "read", "write", "read-write")


class Kernel:
    """Comes from Device.kernel()."""

    group_size: tuple[int, ...]
    shared_bytes: int
    parameter_bytes: int
    bindings: tuple[str | None, ...]
    """For each, "read", "write" or "read-write", or None if the kernel does not use it."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        info = lib.rp_kernel_get_info(handle)
        self.group_size = tuple(info.group_size)
        self.shared_bytes = info.shared_bytes
        self.parameter_bytes = info.parameter_bytes
        self.bindings = tuple(
            _ACCESS_NAMES[access & ~lib.RP_ACCESS_IMAGE]
            for access in info.access[0 : info.binding_count]
        )
        self._binding_types = _declared_types(info.binding_types[0 : info.binding_count])
        self._layout = _declared_types(info.parameter_types[0 : info.parameter_bytes])

    def _pack(self, parameters: Parameters) -> bytes:
        return _values.pack(parameters, self._layout, self.parameter_bytes)

    def _check_binding(self, index: int, given: np.dtype[Any]) -> None:
        declared = self._binding_types.get(index)
        if declared and not _can_hold(declared, given):
            raise ArgumentError(
                f"the kernel declares binding {index} as {declared}, but the tensor is {given}: "
                f'make it with dtype="{declared}", or bind its bits() if that is meant'
            )


def _declared_types(codes: Iterable[int]) -> dict[int, np.dtype[Any]]:
    return {index: _arrays.numpy_dtype(code) for index, code in enumerate(codes) if code}


def _can_hold(declared: np.dtype[Any], given: np.dtype[Any]) -> bool:
    if declared.kind == "f":
        return given == declared
    # Kernels read anything as bytes, and unpack narrow types from wider integers.
    if declared.itemsize == 1 or given.itemsize <= 2:
        return True
    return given.kind in "iu" and given.itemsize == declared.itemsize


@functools.lru_cache(maxsize=256)
def _run_glslang(compiler: str, source: str, target: str, flags: tuple[str, ...]) -> bytes:
    # Few programs come here, and these imports would slow the start of all.
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "kernel.spv")
        command = [compiler, "--target-env", target, *flags, "-o", str(result)]
        process = subprocess.run(
            [*command, "--stdin", "-S", "comp"], input=source.encode(), capture_output=True
        )
        if process.returncode:
            log = (process.stdout + process.stderr).decode(errors="replace")
            raise FormatError(f"the kernel does not compile:\n{log.removeprefix('stdin').strip()}")
        return result.read_bytes()


def _compile_glsl(source: str, vulkan_minor: int, defines: Mapping[str, object]) -> bytes:
    import shutil

    names = (os.environ.get("REDPOLL_GLSLANG"), "glslang", "glslangValidator")
    compiler = next(filter(None, map(shutil.which, filter(None, names))), None)
    if not compiler:
        raise UnsupportedError("compiling for Vulkan needs glslang on the PATH: or pass spirv=")
    flags = tuple(f"-D{name}={value}" for name, value in defines.items())
    return _run_glslang(compiler, source, f"vulkan1.{vulkan_minor}", flags)


def _code_fields(
    info: Any, sources: Mapping[str, str | None], spirv: bytes | None, defines: Mapping[str, object]
) -> dict[str, Any]:
    """The form of the code that the device can run, as fields of rp_kernel_code."""
    if info.api == lib.RP_API_OPENCL:
        head = "".join(f"#define {name} {value}\n" for name, value in defines.items()) + "#line 1\n"
        given = ((form, sources[form]) for form in ("portable", "opencl"))
        return {form: c_string(head + source, "the source") for form, source in given if source}

    glsl = sources["glsl"]
    if not glsl and sources["portable"]:
        glsl = f"{text(lib.rp_kernel_prelude(info.api))}#line 1\n{sources['portable']}"
    if spirv is None and glsl:
        spirv = _compile_glsl(glsl, info.api_minor, defines)
    if spirv is None:
        return {}
    words = ffi.new("uint32_t[]", len(spirv) // 4 + 1)
    ffi.memmove(words, spirv, len(spirv))
    return {"spirv": words, "spirv_size": len(spirv)}


def _constant_type(value: Any) -> int:
    """The type from which the library converts a constant. Unknown passes its bits."""
    if _values.is_python_number(value) and isinstance(value, float):
        return int(lib.RP_FLOAT32)
    if _values.is_python_number(value) or _values.is_signed(value):
        return int(lib.RP_INT32 if np.any(value < 0) else lib.RP_UINT32)
    return int(lib.RP_DTYPE_UNKNOWN)


def create_kernel(
    device: Any,
    sources: Mapping[str, str | None],
    spirv: bytes | None,
    *,
    entry: str | None,
    name: str,
    group_size: Axes | None,
    constants: Iterable[Number],
    defines: Mapping[str, object],
    subgroup_size: int,
) -> Kernel:
    if not all(isinstance(source, str | None) for source in sources.values()):
        raise ArgumentError("expected a kernel's source as a string; SPIR-V goes in spirv=")
    if not isinstance(spirv, bytes | None):
        raise ArgumentError(f"expected SPIR-V as bytes, but got a {type(spirv).__name__}")
    constants = list(constants)
    values = [_values.typed(constant) for constant in constants]
    if any(value.nbytes != 4 for value in values):
        raise ArgumentError(f"expected constants of 32 bits each, but got {constants!r}")

    fields = _code_fields(lib.rp_device_get_info(device), sources, spirv, defines)
    fields["name"] = c_string(name, "the name")
    fields["entry"] = c_optional(entry, "the entry point")
    words = ffi.from_buffer(b"".join(value.tobytes() for value in values))
    types = ffi.new("rp_dtype[]", [_constant_type(constant) for constant in constants])
    settings = options(
        "rp_kernel_options",
        group_size=_values.axes(group_size, "group_size"),
        constants=words,
        constant_types=types,
        constant_count=len(values),
        subgroup_size=count(subgroup_size, "subgroup_size"),
    )
    code = options("rp_kernel_code", **fields)
    return Kernel(create("rp_kernel", lib.rp_kernel_create, device, code, settings))
