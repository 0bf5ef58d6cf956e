"""Dynamically quantised matmuls, which the CPU runs as one layer.

The oracle is NumPy, since ONNX Runtime's sums saturate on some processors.
"""

import numpy as np
import pytest
from onnx import helper

import redpoll
from oracle import make_model, node, random_array, run_nodes

DEPTH, WIDTH = 75, 37
RANDOM = np.random.default_rng(0)
ROWS = {"x": (np.float32, [2, "n", DEPTH])}
TRAINED = np.clip(RANDOM.normal(0, 22, (DEPTH, WIDTH)), -127, 127).astype(np.int8)
TRAINED[:8, :2] = 127, -128  # These would overflow a sum in int16.
SCALES = RANDOM.uniform(0.001, 0.002, WIDTH).astype(np.float32)
CONSTANTS = {"w": TRAINED, "scale": SCALES, "w_zero": np.int8(0), "bias": random_array(WIDTH)}

QUANTISE = node("DynamicQuantizeLinear", "x", "codes step zero")
PRODUCT = [
    QUANTISE,
    node("MatMulInteger", "codes w zero w_zero", "sums"),
    node("Cast", "sums", "real", to=1),
    node("Mul", "step scale", "factor"),
    node("Mul", "real factor", "product"),
]
LAYER = [*PRODUCT, node("Add", "bias product")]
SPELLINGS = {
    "plain": LAYER,
    "swapped": [
        *PRODUCT[:3],
        node("Mul", "scale step", "factor"),
        node("Mul", "factor real", "product"),
        node("Add", "product bias"),
    ],
    "to float": [
        QUANTISE,
        node("MatMulIntegerToFloat", "codes w step scale zero w_zero bias", domain="com.microsoft"),
    ],
    "one node": [node("DynamicQuantizeMatMul", "x w scale w_zero bias", domain="com.microsoft")],
}


def define(x, w, scale, w_zero, bias):
    """Returns the tensors of LAYER, by name."""
    low, high = x.min(initial=0), x.max(initial=0)
    step = (high - low) / np.float32(255) if high > low else np.float32(1)
    zero = np.rint(-low / step)
    centred = np.clip(np.rint(x / step) + zero, 0, 255) - zero
    sums = (centred.astype(int) @ (w.astype(int) - w_zero)).astype(np.int32)
    product = sums.astype(np.float32) * (step * scale)
    return {"step": step, "sums": sums, "product": product, "y": product + bias}


def check(model, x, constants=CONSTANTS, outputs=("y",), **more_feeds):
    """Compares the outputs with their definition, bit for bit. Returns the layers' primitives."""
    session = redpoll.InferenceSession(model, "cpu", threads=2, outputs=outputs)
    feeds, expected = {"x": x, **more_feeds}, define(x, **constants)
    for name, output in zip(outputs, session.run(None, feeds), strict=True):
        np.testing.assert_array_equal(output, expected[name], err_msg=name)
    return [layer.primitive for layer in session.profile(feeds)]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_is_one_layer(spelling):
    model = make_model(SPELLINGS[spelling], ROWS, constants=CONSTANTS)
    assert check(model, random_array(2, 9, DEPTH)) == ["dynamic_matmul"]


@pytest.mark.parametrize("rows", [1, 7, 150])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scale": np.float32(0.01), "bias": np.float32([3])},
        {"w": RANDOM.integers(-128, 128, (DEPTH, WIDTH), np.int8)},
        {"w": TRAINED.view(np.uint8) ^ 128, "w_zero": np.uint8(128)},
        {"w": TRAINED.view(np.uint8) ^ 128, "w_zero": RANDOM.integers(0, 256, WIDTH, np.uint8)},
    ],
)
def test_each_kind_of_weights(changes, rows):
    constants = CONSTANTS | changes
    model = make_model(LAYER, ROWS, constants=constants)
    assert check(model, random_array(2, rows, DEPTH), constants) == ["dynamic_matmul"]


def test_hostile_inputs():
    model, x = make_model(LAYER, ROWS, constants=CONSTANTS), random_array(2, 40, DEPTH)
    ties = (np.arange(x.size).reshape(x.shape) % 511 / 2 - 100).astype(np.float32)
    for hostile in (
        x * 0,
        x * 0 + 1,
        x * 0 - 1,
        abs(x),
        -abs(x),
        x * 1e30,
        x * 1e-30,
        ties,
        x[:, :0],
    ):
        check(model, hostile)
    x[1, -1, -1] = np.nan
    assert np.isnan(redpoll.InferenceSession(model, "cpu").run(None, {"x": x})[0]).all()


@pytest.mark.parametrize("name", ["step", "sums", "product"])
def test_a_tensor_in_between_can_be_an_output(name):
    x = random_array(2, 3, DEPTH)
    check(make_model(LAYER, ROWS, constants=CONSTANTS), x, outputs=("y", name))
    check(make_model(LAYER, ROWS, ["y", name], CONSTANTS), x, outputs=("y", name))


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_parameter_can_be_an_input(name):
    fed = {name: np.asarray(CONSTANTS[name])}
    constants = {key: value for key, value in CONSTANTS.items() if key != name}
    check(make_model(LAYER, ROWS | fed, constants=constants), random_array(2, 3, DEPTH), **fed)


def test_a_layer_in_a_branch_reads_weights_from_outside():
    def branch(nodes):
        output = helper.make_tensor_value_info(nodes[-1].output[0], 1, None)
        return helper.make_graph(nodes, "branch", [], [output])

    choice = node(
        "If",
        "which",
        then_branch=branch([*PRODUCT, node("Add", "product bias", "sum")]),
        else_branch=branch([node("Neg", "x", "other")]),
    )
    which = np.array(True)
    model = make_model([choice], ROWS | {"which": which}, constants=CONSTANTS)
    assert "dynamic_matmul" in check(model, random_array(2, 3, DEPTH), which=which)


def test_a_residual_and_an_activation_join_the_layer():
    nodes = [*LAYER, node("Add", "y residual", "sum"), node("Abs", "sum", "z")]
    feeds = {"x": random_array(2, 30, DEPTH), "residual": random_array(2, 30, WIDTH)}
    session = redpoll.InferenceSession(make_model(nodes, feeds, constants=CONSTANTS), "cpu")
    expected = abs(define(feeds["x"], **CONSTANTS)["y"] + feeds["residual"])
    np.testing.assert_array_equal(session.run(None, feeds)[0], expected)
    assert len(session.profile(feeds)) == 1


@pytest.mark.parametrize(("depth", "width"), [(75, 64), (1301, 603)])
def test_a_single_row_of_many_columns(depth, width):
    """The CPU then reads several panels at once, in integers and in floats."""
    w = np.clip(random_array(depth, width) * 25, -127, 127).astype(np.int8)
    constants = CONSTANTS | {"w": w, "scale": random_array(width), "bias": random_array(width)}
    x = random_array(1, depth)
    check(make_model(LAYER, {"x": x}, constants=constants), x, constants)

    real, residual = random_array(depth, width), random_array(1, width, seed=1)
    nodes = [node("Gemm", "x real bias", "p"), node("Add", "p residual", "s"), node("Relu", "s")]
    feeds = {"x": x, "residual": residual}
    y = run_nodes("cpu", nodes, feeds, {"real": real, "bias": constants["bias"]}, threads=1)
    expected = np.maximum(x.astype(float) @ real + constants["bias"] + residual, 0)
    np.testing.assert_allclose(y, expected, atol=2e-4)
