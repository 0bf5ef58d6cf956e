"""Listens to 30 seconds of sound, 10 ms at a time, with each of the package's four models."""

import job
from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model


def work():
    features = MicroWakeWordFeatures().process_streaming(job.speech(30).tobytes())
    return {"chances": [[one.process_streaming_prob(x) for one in listeners] for x in features]}


listeners = [MicroWakeWord.from_builtin(model) for model in Model]
job.finish(work)
