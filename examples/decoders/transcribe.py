"""Transcribes a WAV file with Whisper, and prints the words as they come.

The folder holds what Optimum exports for a multilingual Whisper: docs/decoders.md has the command.
The sound is cut every 30 seconds, even in the middle of a word. It needs tokenizers 1.0 or later.
"""

import argparse
import wave
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import redpoll

RATE, WINDOW, HOP, SECONDS, MOST_TOKENS = 16000, 400, 160, 30, 440


def read_clips(path):
    """Yields the sound in clips of 30 seconds, as one channel at Whisper's rate."""
    with wave.open(str(path)) as file:
        if file.getsampwidth() != 2:
            raise wave.Error("its samples do not have 16 bits")
        count = SECONDS * file.getframerate()
        while frames := file.readframes(count):
            sound = np.frombuffer(frames, "<i2").reshape(-1, file.getnchannels()).mean(1) / 32768
            yield np.fft.irfft(np.fft.rfft(sound, count), SECONDS * RATE) * SECONDS * RATE / count


def mel_filters(count):
    """Triangles of equal area. Their scale is linear up to 1 kHz, and logarithmic from there."""
    mels = np.linspace(0, 15 + 27 * np.log(RATE / 2000) / np.log(6.4), count + 2)[:, None]
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    slopes = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    return slopes.clip(0) * 2 / (high - low)


def spectrogram(clip, bands):
    padded = np.pad(clip, WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:-1:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10((mel_filters(bands) @ power.T).clip(1e-10))
    return np.float32([levels.clip(levels.max() - 8) / 4 + 1])


class Whisper:
    def __init__(self, folder, device):
        self.encoder = redpoll.InferenceSession(folder / "encoder_model.onnx", device)
        self.starter = redpoll.InferenceSession(folder / "decoder_model.onnx", device)
        self.decoder = redpoll.InferenceSession(
            folder / "decoder_with_past_model.onnx", device, states="cache"
        )

    def tokens(self, clip, prompt):
        """Yields the likeliest tokens. The first run of a clip gives the decoder its cache."""
        (port,) = self.encoder.get_inputs()
        (heard,) = self.encoder.run(None, {port.name: spectrogram(clip, port.shape[1])})
        feeds = {"input_ids": np.int64([prompt]), "encoder_hidden_states": heard}
        logits, *cache = self.starter.run(None, feeds)
        for output, value in zip(self.starter.get_outputs()[1:], cache, strict=True):
            self.decoder.write_state(output.name.replace("present", "past_key_values"), value)

        names = [port.name for port in self.decoder.get_inputs()]
        for position in range(len(prompt), MOST_TOKENS):
            token = int(logits[0, -1].argmax())
            yield token
            known = {"input_ids": np.int64([[token]]), "cache_position": np.int64([position])}
            (logits,) = self.decoder.run(None, {name: known[name] for name in names})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sound", type=Path)
    parser.add_argument("--language", default="en")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json")).compile()
    words = "startoftranscript", arguments.language, "transcribe", "notimestamps", "endoftext"
    *prompt, end = (tokenizer.token_to_id(f"<|{word}|>") for word in words)
    if None in prompt:
        parser.error(f"the model does not know the language {arguments.language!r}")
    whisper = Whisper(arguments.folder, arguments.device)
    try:
        for clip in read_clips(arguments.sound):
            stream = tokenizer.decode_stream(skip_special_tokens=True)
            for token in whisper.tokens(clip, prompt):
                if token == end:
                    break
                print(stream.step(token) or "", end="", flush=True)
    except (wave.Error, EOFError) as error:
        parser.error(f"cannot read {arguments.sound} as a WAV file: {error}")
    print()


if __name__ == "__main__":
    main()
