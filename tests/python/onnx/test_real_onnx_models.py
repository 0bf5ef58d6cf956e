"""Real ONNX models against ONNX Runtime, on each device without fallback."""

import functools

import numpy as np
import pytest

import real_models
import redpoll
from oracle import assert_close, run_onnxruntime


@functools.cache
def case(folder, name):
    path = folder / f"{name}.onnx"
    names = [port.name for port in redpoll.InferenceSession(path, "reference").get_inputs()]
    feeds = dict(zip(names, real_models.INPUTS[name](folder), strict=True))
    return path, feeds, run_onnxruntime(path, feeds)


@pytest.mark.parametrize("name", real_models.INPUTS)
def test_matches_onnxruntime(models, name, fast_device):
    path, feeds, expected = case(models, name)
    session = redpoll.InferenceSession(path, fast_device)
    results = session.run(None, feeds)
    for port, actual, wanted in zip(session.get_outputs(), results, expected, strict=True):
        assert wanted.any()
        assert_close(actual, wanted, real_models.tolerance(name), port.name)


def test_voice_detector_carries_its_state_at_both_rates(models, fast_device):
    path, feeds, _ = case(models, "silero_vad")
    session = redpoll.InferenceSession(path, fast_device)
    for rate, step in [(16000, 1), (8000, 2), (16000, 1)]:
        feeds = feeds | {"input": case(models, "silero_vad")[1]["input"][:, ::step].copy()}
        feeds["sr"] = np.array(rate)
        results = session.run(None, feeds)
        for actual, wanted in zip(results, run_onnxruntime(path, feeds), strict=True):
            assert_close(actual, wanted)
        feeds["state"] = results[1]


def test_voice_detector_streams_alike_with_its_state_kept_or_fed(models, fast_device):
    path, feeds, _ = case(models, "silero_vad")
    by_hand = redpoll.InferenceSession(path, fast_device)
    session = redpoll.InferenceSession(path, fast_device, states={"state": "stateN"})
    for batch in 1, 2:
        state = np.zeros((2, batch, 128), np.float32)
        for step in range(8):
            chunk = np.roll(feeds["input"][:1], 37 * step, 1) * np.float32([[1], [0.3]])[:batch]
            given = {"input": chunk, "sr": feeds["sr"]}
            expected, state = by_hand.run(None, given | {"state": state})
            np.testing.assert_array_equal(session.run(None, given), [expected])
        np.testing.assert_array_equal(session.read_state("state"), state)
        session.reset()


@pytest.mark.parametrize("name", ["ppocr_text_direction", "yunet_n_dynamic"])
def test_one_session_takes_other_batches_and_sizes(models, name):
    path, feeds, _ = case(models, name)
    session = redpoll.InferenceSession(path, "cpu")
    ((port, x),) = feeds.items()
    for changed in (x, np.concatenate([x, x[..., ::-1], x / 2]), x[..., :96].copy(), x):
        results = session.run(None, {port: changed})
        for actual, wanted in zip(results, run_onnxruntime(path, {port: changed}), strict=True):
            assert_close(actual, wanted)
