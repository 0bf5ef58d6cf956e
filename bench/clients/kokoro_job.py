"""Speaks a sentence with the published quantised model, in a voice that is made up.

Rounding anywhere moves the phase of all later speech, even between two of ONNX Runtime's own levels
of optimisation. So the result is the loudness in each band of frequencies, over time.
"""

import sys
from pathlib import Path

import job
import numpy as np
from kokoro_onnx import Kokoro


def work():
    audio, _ = speaker.create(job.SENTENCES[0], "plain", trim=False)
    frames = audio[: len(audio) // 2400 * 2400].reshape(-1, 2400)
    power = np.abs(np.fft.rfft(frames * np.hanning(2400))[:, :1200]) ** 2
    return {"length": len(audio), "bands": np.sqrt(power.reshape(-1, 12, 100).sum(2))}


model = job.download(
    "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx", "kokoro_quantized.onnx"
)
voices = Path(sys.argv[1], "kokoro_voices.npz")
style = np.random.default_rng(0).normal(0, 0.1, 256).astype(np.float32)
np.savez(voices, plain=np.broadcast_to(style, (510, 1, 256)))
speaker = Kokoro(str(model), str(voices))
job.finish(work)
