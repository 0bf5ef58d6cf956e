"""Speaks four sentences. The voice's noise is off, so that two runs can be compared."""

import job
import numpy as np
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def work():
    chunks = voice.synthesize(
        " ".join(job.SENTENCES), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    )
    return {"audio": np.concatenate([chunk.audio_float_array for chunk in chunks])}


job.download("rhasspy/piper-voices", f"{VOICE}.json", "piper.onnx.json")
voice = PiperVoice.load(job.download("rhasspy/piper-voices", VOICE, "piper.onnx"))
job.finish(work)
