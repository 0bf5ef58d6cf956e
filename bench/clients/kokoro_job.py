"""Speaks a sentence in a voice that is made up.

The model reads the phase of bins that hold only rounding noise, so no two runtimes give the same
waves. The result is therefore the loudness in each band of frequencies, over time. The quantised
file is left out, since the last bits of one layer's weights move even the peer's durations by 2%.
"""

import sys
from pathlib import Path

import job
import numpy as np
from kokoro_onnx import Kokoro


def typical_style(model, part):
    """A random style gives noise. Training leaves the mean style in the layers that read it."""
    import onnx

    weights = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(model).graph.initializer}
    layers = [name[:-6] for name in weights if name.startswith(part) and name.endswith("fc.weight")]
    direction = sum(weights[f"{layer}bias"] @ weights[f"{layer}weight"] for layer in layers)
    return 1.5 * direction / np.linalg.norm(direction)


def work():
    audio, _ = speaker.create(job.SENTENCES[0], "plain", trim=False)
    frames = audio[: len(audio) // 2400 * 2400].reshape(-1, 2400)
    power = np.abs(np.fft.rfft(frames * np.hanning(2400))[:, :1200]) ** 2
    return {"length": len(audio), "bands": np.sqrt(power.reshape(-1, 12, 100).sum(2))}


model = job.download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", "kokoro.onnx")
voices = Path(sys.argv[1], "kokoro_voices.npz")
if not voices.exists():
    style = np.concatenate([typical_style(model, part) for part in ("decoder", "encoder")])
    np.savez(voices, plain=np.broadcast_to(style, (510, 1, 256)))
speaker = Kokoro(str(model), str(voices))
job.finish(work)
