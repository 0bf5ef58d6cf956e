"""Listens to 30 seconds of sound, 80 ms at a time, for two wake words, with TFLite models."""

import sys

import ai_edge_litert.interpreter
import job
import numpy as np
from openwakeword.model import Model


def model(name):
    return job.from_wheel("openwakeword==0.5.1", f"openwakeword/resources/models/{name}.tflite")


def work():
    frames = job.speech(30).reshape(-1, 1280)
    scores = [list(listener.predict(frame).values()) for frame in frames]
    return {"scores": scores, "features": listener.preprocessor.feature_buffer}


# The package imports tflite_runtime, which does not load with NumPy 2. The peer is its successor.
sys.modules.setdefault("tflite_runtime", ai_edge_litert)
sys.modules.setdefault("tflite_runtime.interpreter", ai_edge_litert.interpreter)
np.random.seed(0)  # The package fills its history with noise.
listener = Model(
    [model("alexa_v0.1"), model("hey_jarvis_v0.1")],
    melspec_model_path=model("melspectrogram"),
    embedding_model_path=model("embedding_model"),
)
job.finish(work)
