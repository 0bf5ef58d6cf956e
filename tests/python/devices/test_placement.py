"""Which device runs each node of a model."""

import numpy as np
import onnx
import pytest

import redpoll
from oracle import (
    assert_close,
    assert_matches_onnxruntime,
    make_model,
    node,
    random_array,
    run_onnxruntime,
)


def test_a_conv_stays_on_its_device_before_a_shape_that_depends_on_data(device):
    nodes = [
        node("Conv", "x w", "features"),
        node("Relu", "features", "active"),
        node("Shape", "active", "batch", end=1),
        node("Concat", "batch rest", "shape", axis=0),
        node("Reshape", "active shape", "rows"),
        node("NonZero", "rows"),
    ]
    constants = {"w": random_array(4, 3, 3, 3), "rest": np.array([-1])}
    model = make_model(nodes, {"x": (np.float32, ["n", 3, 6, 6])}, constants=constants)
    session = redpoll.InferenceSession(model, device)
    for seed, batch in enumerate([1, 2, 2, 1]):
        feeds = {"x": random_array(batch, 3, 6, 6, seed=seed)}
        assert_close(session.run(None, feeds)[0], run_onnxruntime(model, feeds)[0])
        convs = [layer.device for layer in session.profile(feeds) if layer.primitive == "conv"]
        assert convs == [session.device]


def test_a_fallback_names_its_node(gpu_device):
    nodes = [
        node("Conv", "x w", "features"),
        node("Cast", "features", "wide", to=onnx.TensorProto.DOUBLE),
        node("Sqrt", "wide", name="in doubles"),
    ]
    feeds = {"x": np.abs(random_array(1, 3, 40, 40))}
    model = make_model(nodes, feeds, constants={"w": np.abs(random_array(8, 3, 3, 3))})
    session = assert_matches_onnxruntime(model, feeds, f"{gpu_device},cpu")
    layers = {layer.primitive: layer for layer in session.profile(feeds)}
    assert layers["conv"].device.startswith(gpu_device)
    assert (layers["map"].device, layers["map"].node) == ("cpu", "in doubles")
    assert "float64" in layers["map"].fallback
    with pytest.raises(redpoll.UnsupportedError, match="node 'in doubles'"):
        redpoll.InferenceSession(model, gpu_device).run(None, feeds)
