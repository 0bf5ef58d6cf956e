"""Listens to 30 seconds of sound, 80 ms at a time, for two wake words and for speech."""

import subprocess
import sys
import zipfile
from pathlib import Path

import job
import numpy as np
from openwakeword.model import Model
from openwakeword.vad import VAD


def model(name):
    """Version 0.4.0 is the last whose wheel holds the models."""
    path = Path(sys.argv[1], f"openwakeword/resources/models/{name}.onnx")
    if not path.exists():
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--dest", sys.argv[1], "openwakeword==0.4.0"], check=True)
        with zipfile.ZipFile(next(Path(sys.argv[1]).glob("openwakeword-0.4.0*.whl"))) as wheel:
            wheel.extract(str(path.relative_to(sys.argv[1])), sys.argv[1])
    return str(path)


def work():
    frames = job.speech(30).reshape(-1, 1280)
    scores = [[*listener.predict(frame).values(), detector.predict(frame, 640)] for frame in frames]
    return {"scores": scores, "features": listener.preprocessor.feature_buffer}


np.random.seed(0)  # The package fills its history with noise.
detector = VAD(model("silero_vad"))
listener = Model(
    [model("alexa_v0.1"), model("hey_jarvis_v0.1")],
    inference_framework="onnx",
    melspec_model_path=model("melspectrogram"),
    embedding_model_path=model("embedding_model"),
)
job.finish(work)
