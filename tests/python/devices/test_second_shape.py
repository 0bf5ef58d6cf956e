"""What a plan for new shapes may not do again. These tests count events, and time nothing."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper

import redpoll
import tflite_oracle
from oracle import assert_close, make_model, node, random_array, run_onnxruntime
from redpoll import compute
from redpoll._native import lib

WIDTH = 96
ROWS = {"x": (np.float32, ["n", WIDTH])}
RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(-60, 60, (WIDTH, WIDTH), np.int8)
SCALES = RANDOM.uniform(0.001, 0.002, WIDTH).astype(np.float32)
VECTOR = random_array(WIDTH, seed=3)


def rows(count):
    return {"x": random_array(count, WIDTH)}


def encoder():
    nodes = [
        node("Shape", "x", "length", end=1),
        node("Cast", "positions", "wide", to=1),
        node("Slice", "wide zero length", "used"),
        node("Add", "x used", "placed"),
        node("Transpose", "w", "turned"),
        node("MatMul", "placed turned", "product"),
        node("Add", "product b", "sum"),
        node("LayerNormalization", "sum b b"),
    ]
    constants = {"w": random_array(WIDTH, WIDTH), "b": VECTOR, "zero": [0]}
    constants["positions"] = random_array(200, WIDTH).astype(np.float16)
    return make_model(nodes, ROWS, constants=constants), rows


def conv_with_batch_norm():
    nodes = [node("Conv", "x w", "c", pads=[1] * 4), node("BatchNormalization", "c b b b v")]
    constants = {"w": random_array(WIDTH, 3, 3, 3), "b": VECTOR, "v": SCALES + 1}
    model = make_model(nodes, {"x": (np.float32, [1, 3, "n", 8])}, constants=constants)
    return model, lambda count: {"x": random_array(1, 3, count, 8)}


def lstm():
    size = 24
    constants = {
        "w": random_array(1, 4 * size, WIDTH) / 10,
        "r": random_array(1, 4 * size, size) / 10,
        "b": random_array(1, 8 * size),
    }
    nodes = [node("LSTM", "x w r b", hidden_size=size)]
    model = make_model(nodes, {"x": (np.float32, [2, "n", WIDTH])}, constants=constants)
    return model, lambda count: {"x": random_array(2, count, WIDTH)}


def dequantised_weights():
    nodes = [node("DequantizeLinear", "w scales", "real", axis=1), node("MatMul", "x real")]
    return make_model(nodes, ROWS, constants={"w": CODES, "scales": SCALES}), rows


def qdq():
    nodes = [
        node("QuantizeLinear", "x step zero", "codes"),
        node("DequantizeLinear", "codes step zero", "input"),
        node("DequantizeLinear", "w scales", "real", axis=1),
        node("MatMul", "input real"),
    ]
    constants = {"w": CODES, "scales": SCALES, "step": np.float32(1 / 16), "zero": np.uint8(120)}
    return make_model(nodes, ROWS, constants=constants), rows


def dynamically_quantised():
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["codes", "step", "zero"]),
        node("MatMulInteger", "codes w zero w_zero", "sums"),
        node("Cast", "sums", "real", to=1),
        node("Mul", "step scales", "factors"),
        node("Mul", "real factors"),
    ]
    constants = {"w": CODES, "scales": SCALES, "w_zero": np.int8(0)}
    return make_model(nodes, ROWS, constants=constants), rows


def four_bits():
    sizes = {"K": WIDTH, "N": WIDTH, "bits": 4, "block_size": 32}
    product = helper.make_node(
        "MatMulNBits", ["x", "w", "s"], ["y"], "", "", "com.microsoft", **sizes
    )
    constants = {"w": RANDOM.integers(0, 256, (WIDTH, 3, 16), np.uint8), "s": np.tile(SCALES, 3)}
    return make_model([product], ROWS, constants=constants), rows


def tflite():
    graph = tflite_oracle.Graph()
    halves = tflite_oracle.constant(random_array(WIDTH, WIDTH).astype(np.float16))
    weights = graph.add("DEQUANTIZE", [halves], outputs=[tflite_oracle.output()])
    graph.add("FULLY_CONNECTED", [rows(1)["x"], weights, tflite_oracle.constant(VECTOR)])
    (name,) = graph.feeds
    graph.graph.tensors[graph.graph.inputs[0]].shapeSignature = [-1, WIDTH]
    return graph.serialise(), lambda count: {name: rows(count)["x"]}


def expected(build, model, feeds):
    if build is not tflite:
        return run_onnxruntime(model, feeds)[0]
    weights = random_array(WIDTH, WIDTH).astype(np.float16).astype(np.float32)
    return next(iter(feeds.values())) @ weights.T + VECTOR


def reads(caplog):
    count = sum(message.startswith("reading a constant") for message in caplog.messages)
    caplog.clear()
    return count


MODELS = [encoder, conv_with_batch_norm, lstm, dequantised_weights, qdq, dynamically_quantised]
MODELS += [four_bits, tflite]


@pytest.mark.parametrize("build", MODELS)
def test_a_second_shape_touches_no_weight_and_compiles_no_kernel(fast_device, build, caplog):
    caplog.set_level(logging.DEBUG, "redpoll")
    model, feeds_for = build()
    session = redpoll.InferenceSession(model, fast_device, plan_limit=1)
    gpu = None if fast_device == "cpu" else compute.Device(fast_device)

    def kernels():
        counters = lib.RP_COUNTER_KERNELS_COMPILED, lib.RP_COUNTER_KERNELS_LOADED
        return gpu and sum(lib.rp_device_get_counter(gpu._handle, each) for each in counters)

    session.run(None, feeds_for(20))
    assert reads(caplog) > 0
    first_kernels = kernels()
    assert first_kernels != 0
    for count in (21, 23, 19, 20):
        feeds = feeds_for(count)
        assert_close(session.run(None, feeds)[0], expected(build, model, feeds))
        assert reads(caplog) == 0
        assert kernels() == first_kernels


def test_packed_weights_outlive_the_plans_and_sessions_that_made_them(fast_device, caplog):
    caplog.set_level(logging.DEBUG, "redpoll")
    model, feeds_for = four_bits()
    session = redpoll.InferenceSession(model, fast_device)
    session.clone().run(None, feeds_for(20))
    assert reads(caplog) > 0
    session.run(None, feeds_for(21))
    assert reads(caplog) == 0


@pytest.mark.parametrize("build", MODELS)
def test_sessions_of_one_model_plan_at_the_same_time(build):
    model, feeds_for = build()
    first = redpoll.InferenceSession(model, "cpu", threads=1, plan_limit=1)

    def work(start):
        session = first.clone()
        return [session.run(None, feeds_for(count))[0] for count in range(start, 25, 4)]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(1, 5)))
    for start, outputs in enumerate(results, 1):
        for count, output in zip(range(start, 25, 4), outputs, strict=True):
            assert_close(output, expected(build, model, feeds_for(count)))


def test_a_long_chain_of_constants_takes_time_in_proportion():
    """Each link reads the last one twice, so computing it anew for each reader would never end."""
    nodes = [node("Max", f"c{i} c{i}", f"a{i}") for i in range(2000)]
    nodes = [n for i, a in enumerate(nodes) for n in (a, node("Min", f"a{i} c{i}", f"c{i + 1}"))]
    model = make_model([*nodes, node("Add", "x c2000")], ROWS, constants={"c0": VECTOR})
    output = redpoll.InferenceSession(model, "cpu").run(None, rows(2))[0]
    np.testing.assert_array_equal(output, rows(2)["x"] + VECTOR)


def test_a_run_fetches_the_weights_for_tiles_that_winograd_cannot_sum():
    filters = RANDOM.integers(1, 60, (32, 32, 3, 3), np.int8)
    nodes = [node("DequantizeLinear", "w s", "real"), node("Conv", "x real", pads=[1] * 4)]
    image = random_array(1, 32, 24, 24)
    model = make_model(nodes, {"x": image}, constants={"w": filters, "s": np.float32(0.0123)})
    session = redpoll.InferenceSession(model, "cpu")
    assert any("winograd" in layer.kernel for layer in session.profile({"x": image}))
    image[0, :, 0, 0] = 1e12
    for _ in range(2):
        output, wanted = session.run(None, {"x": image})[0], run_onnxruntime(model, {"x": image})[0]
        assert_close(output[..., 2:, :], wanted[..., 2:, :])
