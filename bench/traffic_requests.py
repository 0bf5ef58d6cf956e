"""The requests of traffic.py: for each kind of work, a seeded stream in which no shape repeats.

A stream is a generator that yields the inputs of a request and is sent its outputs, both by name.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from traffic_models import FEATURES

Tensors = dict[str, np.ndarray]
Stream = Generator[Tensors, Tensors, None]
Ports = dict[str, list[int | str]]  # The shapes of a model's inputs.


def shuffled(sizes: Sequence[int]) -> Generator[tuple[int, np.random.Generator], object, None]:
    rng = np.random.default_rng(0)
    for size in rng.permutation(sizes):
        yield int(size), rng


def sentences(lengths: range, ports: Ports) -> Stream:
    for length, rng in shuffled(lengths):
        ids = rng.integers(1000, 30000, (1, length))
        yield {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def series(lengths: range, ports: Ports) -> Stream:
    for length, rng in shuffled(lengths):
        yield {"x": rng.standard_normal((length, 1, FEATURES), "float32")}


def clips(frame_counts: range, ports: Ports) -> Stream:
    """A buzz that swells and glides as a voice does, in frames of 32 ms with 4 ms of overlap."""
    state = np.zeros((1, 1, 128), "float32")
    for count, rng in shuffled(frame_counts):
        time = (np.arange(count)[:, None] * 512 + np.arange(576)) / 16000
        buzz = (rng.uniform(100, 200) * time + 3 * np.sin(5 * time)) % 1 - 0.5
        yield {"input": (buzz * np.sin(9 * time) ** 2).astype("float32"), "h": state, "c": state}


def print_like(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Lines of dark strokes on white."""
    ink = rng.random((height // 2, width // 2)) < 0.4
    ink &= (np.arange(height // 2)[:, None] % 24 - 8) // 8 == 0
    ink &= np.arange(width // 2) % 7 < 5
    picture = 1 - 2 * ink.repeat(2, 0).repeat(2, 1).astype("float32")
    return np.tile(picture, (1, 3, 1, 1))


def pages(ports: Ports) -> Stream:
    for size, rng in shuffled(range(16)):
        yield {"x": print_like(rng, 480 + size // 4 * 64, 480 + size % 4 * 64)}


def lines(ports: Ports) -> Stream:
    for width, rng in shuffled(range(160, 800, 16)):
        yield {"x": print_like(rng, 48, width)}


def phonemes(ports: Ports) -> Stream:
    """The noise is off, so that the runtimes' results can be compared."""
    for length, rng in shuffled(range(20, 100, 5)):
        yield {
            "input": rng.integers(14, 60, (1, length)) * (np.arange(length) % 2),
            "input_lengths": np.array([length]),
            "scales": np.array([0, 1, 0], "float32"),
        }


def tokens(count: int, ports: Ports) -> Stream:
    """A decoder's steps, with its cache fed back by hand. All runtimes get the same tokens."""
    rng = np.random.default_rng(0)
    past = {
        name: rng.standard_normal((1, shape[1], 1500 * (".encoder." in name), shape[3]), "float32")
        for name, shape in ports.items()
        if name.startswith("past_key_values")
    }
    for place in range(count):
        step = {
            "input_ids": rng.integers(1000, 30000, (1, 1)),
            "attention_mask": np.ones((1, place + 1), "int64"),
            "position_ids": np.array([[place]]),
            "cache_position": np.array([place]),
        }
        outputs = yield past | {name: step[name] for name in step if name in ports}
        for name, cache in past.items():
            past[name] = outputs.get(name.replace("past_key_values", "present"), cache)


@dataclass
class Work:
    title: str
    model: str
    stream: Callable[[Ports], Stream]
    warm_up: int = 4  # How many of the first requests are not timed.


SHORT, LONG = partial(series, range(280, 321)), partial(series, range(9996, 10005))
SENTENCES, TOKENS = partial(sentences, range(5, 65)), partial(tokens, 64)

ON_CPU = {
    "minilm": Work("MiniLM, 5 to 64 tokens", "minilm", SENTENCES),
    "minilm_int8": Work("MiniLM in int8, 5 to 64 tokens", "minilm_int8", SENTENCES),
    "silero": Work("Silero VAD, clips of 1 to 30 s", "silero", partial(clips, range(31, 940, 17))),
    "lstm_300": Work("LSTM, about 300 steps", "lstm", SHORT),
    "lstm_10000": Work("LSTM, about 10,000 steps", "lstm", LONG, 2),
    "gru_300": Work("GRU, about 300 steps", "gru", SHORT),
    "gru_10000": Work("GRU, about 10,000 steps", "gru", LONG, 2),
    "smollm2": Work("SmolLM2-135M, a token", "smollm2", TOKENS),
    "smollm2_int8": Work("SmolLM2-135M in int8, a token", "smollm2_int8", TOKENS),
    "smollm2_q4": Work("SmolLM2-135M in 4 bits, a token", "smollm2_q4", TOKENS),
    "whisper": Work("Whisper tiny, a token", "whisper", TOKENS),
    "whisper_int8": Work("Whisper tiny in int8, a token", "whisper_int8", TOKENS),
    "ocr_detection": Work("RapidOCR, finding a page's lines", "ocr_detection", pages, 2),
    "ocr_recognition": Work("RapidOCR, reading a line", "ocr_recognition", lines),
    "piper": Work("Piper, a sentence", "piper", phonemes, 2),
}

# The keys are the networks of traffic_networks.py.
ON_GPU = {
    "encoder": Work(
        "A MiniLM-sized encoder, 5 to 256 tokens",
        "random_minilm",
        partial(sentences, range(5, 257)),
        24,
    ),
    "lstm": Work(
        "A two-layer bidirectional LSTM, 50 to 600 steps",
        "deep_lstm",
        partial(series, range(50, 601, 10)),
        12,
    ),
}
