"""Finds the speech in two minutes of sound, 32 ms at a time."""

import os
from pathlib import Path

import job
import numpy as np
import sherpa_onnx


def work():
    for start in range(0, len(samples), 512):
        detector.accept_waveform(samples[start : start + 512])
    spans = []
    while not detector.empty():
        spans.append((detector.front.start, len(detector.front.samples)))
        detector.pop()
    assert spans
    return {"spans": spans}


words = job.speech(60).reshape(60, -1) / np.float32(32768)
samples = np.concatenate([words, 0 * words], axis=1).ravel()
config = sherpa_onnx.VadModelConfig(sample_rate=16000)
config.silero_vad.model = str(Path(os.environ["REDPOLL_MODELS"], "silero_vad.onnx"))
config.silero_vad.min_speech_duration = 0.1
detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=150)
job.finish(work)
