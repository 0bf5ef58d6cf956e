"""Listens to 30 seconds of sound, 80 ms at a time, for two wake words and for speech."""

import job
import numpy as np
from openwakeword.model import Model
from openwakeword.vad import VAD


def model(name):
    """The newest wheel has no models."""
    return job.from_wheel("openwakeword==0.4.0", f"openwakeword/resources/models/{name}.onnx")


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
