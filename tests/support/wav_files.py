"""WAV files, in the ways that programs write them."""

import struct

import numpy as np

_GUID_END = bytes.fromhex("000000001000800000aa00389b71")


def chunk(name, contents, size=None):
    padding = bytes(len(contents) % 2 if size is None else 0)
    return name + struct.pack("<I", len(contents) if size is None else size) + contents + padding


def encode(samples, kind):
    """`samples` is [time, channels], from -1 to 1. `kind` is u8, s16, s24, s32, f32 or f64."""
    bits = int(kind[1:])
    if kind[0] == "f":
        return samples.astype(f"<f{bits // 8}").tobytes()
    numbers = np.rint(samples * 2.0 ** (bits - 1)).astype("<i8") + (128 if kind == "u8" else 0)
    return numbers.reshape(-1, 1).view(np.uint8)[:, : bits // 8].tobytes()


def wav(samples, kind="s16", rate=16000, extensible=False, before=b"", after=b"", size=None):
    """`before` and `after` are chunks around the samples, and `size` is a false one for those."""
    channels, bits, tag = samples.shape[1], int(kind[1:]), 3 if kind[0] == "f" else 1
    block = channels * bits // 8
    form = struct.pack(
        "<HHIIHH", 0xFFFE if extensible else tag, channels, rate, rate * block, block, bits
    )
    form += struct.pack("<HHIH", 22, bits, 0, tag) + _GUID_END if extensible else b""
    body = chunk(b"fmt ", form) + before + chunk(b"data", encode(samples, kind), size) + after
    return chunk(b"RIFF", b"WAVE" + body, size)


def sound(count, channels=1):
    """Noise that every kind of sample holds exactly."""
    return np.random.default_rng([count, channels]).integers(-128, 128, (count, channels)) / 128
