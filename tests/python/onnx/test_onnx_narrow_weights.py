"""Quantised weights and halves that stay narrow, in products and in tables."""

import logging
import re

import ml_dtypes
import numpy as np
import pytest

import redpoll
from oracle import (
    FP16_TOLERANCE,
    assert_close,
    make_model,
    node,
    random_array,
    relative_l2,
    run_onnxruntime,
)

DEPTH, COLUMNS = 200, 133  # Neither fills its last block or panel.
ROWS = {"x": (np.float32, ["n", DEPTH])}
EXACT = 2e-6


def integers(low, high, *shape):
    return np.random.default_rng([high, *shape]).integers(low, high, shape)


def scales_of(*shape):
    return (np.abs(random_array(*shape, seed=1)) + 0.1) / 100


def pack(codes, bits):
    """Puts the codes along the last axis into bytes, from the lowest bits up."""
    padding = [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % (8 // bits))]
    fields = np.pad(codes, padding).reshape(*codes.shape[:-1], -1, 8 // bits)
    return (fields << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


def n_bits(bits=4, block=32, zeros=None, level=0, groups=None):
    """Returns a MatMulNBits with a bias, and the function that it stands for."""
    blocks = -(-DEPTH // block)
    codes = integers(0, 1 << bits, COLUMNS, blocks, block)
    constants = {"w": pack(codes, bits), "s": scales_of(COLUMNS, blocks)}
    zero = np.full((COLUMNS, blocks), 1 << (bits - 1))
    if zeros == "packed":
        zero = integers(0, 1 << bits, COLUMNS, blocks)
        constants["z"] = pack(zero, bits)
    elif zeros == "float":
        zero = constants["z"] = np.float32(zero) + random_array(COLUMNS, blocks)
    if groups is not None:
        constants["g"] = groups
    bias = constants["b"] = random_array(COLUMNS)
    inputs = [name if name in constants or name == "x" else "" for name in "xwszgb"]
    sizes = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": block, "accuracy_level": level}
    product = node("MatMulNBits", inputs, domain="com.microsoft", **sizes)
    owner = np.arange(DEPTH) // block if groups is None else groups
    weights = (codes.reshape(COLUMNS, -1)[:, :DEPTH] - zero[:, owner]) * constants["s"][:, owner]
    return make_model([product], ROWS, constants=constants), lambda x: x @ weights.T + bias


def dequantised(dtype, shape, axis, block):
    """Returns a DequantizeLinear with its constants, and the matrix that it stands for."""
    limits, grid = ml_dtypes.iinfo(dtype), list(shape)
    grid[axis] = -(-shape[axis] // (block or 1))
    grid = grid if block else [shape[axis]]
    codes, zero = (integers(limits.min, limits.max + 1, *each) for each in (shape, grid))
    constants = {"w": codes.astype(dtype), "s": scales_of(*grid), "z": zero.astype(dtype)}

    def spread(numbers):
        if not block:
            return np.expand_dims(numbers, 1 - axis)
        return np.repeat(numbers, block, axis)[: shape[0], : shape[1]]

    real = node("DequantizeLinear", "w s z", "real", axis=axis, block_size=block)
    return real, constants, (codes - spread(zero)) * spread(constants["s"])


def linear(dtype, axis, block, transposed=False):
    shape = (COLUMNS, DEPTH) if transposed else (DEPTH, COLUMNS)
    real, constants, weights = dequantised(dtype, shape, axis, block)
    product = (
        node("Gemm", "x real", transB=1, alpha=0.3) if transposed else node("MatMul", "x real")
    )
    model = make_model([real, product], ROWS, constants=constants, opset=21)
    return model, lambda x: x @ (0.3 * weights.T if transposed else weights)


FORMS = {
    "4 bits": n_bits,
    "4 bits with zero points": lambda: n_bits(4, 16, "packed"),
    "4 bits with float zero points": lambda: n_bits(4, 128, "float"),
    "8 bits": lambda: n_bits(8, 64, "packed"),
    "2 bits": lambda: n_bits(2, 256),
    "int4 by blocks": lambda: linear(ml_dtypes.int4, 0, 32),
    "uint4 by blocks, transposed": lambda: linear(ml_dtypes.uint4, 1, 64, transposed=True),
    "int8 by channels": lambda: linear(np.int8, 1, 0),
    "uint8 by channels, transposed": lambda: linear(np.uint8, 0, 0, transposed=True),
}

# The kernels need one scale for a run of the depth, so these become floats.
WIDENED_FORMS = {
    "group indices": lambda: n_bits(zeros="float", groups=np.int32(integers(0, 7, DEPTH))),
    "odd blocks": lambda: linear(ml_dtypes.int4, 0, 7),
    "scales along the depth": lambda: linear(np.int8, 0, 0),
}


def largest_read(caplog):
    reads = (re.match(r"reading a constant of (\d+)", message) for message in caplog.messages)
    sizes = [int(read[1]) for read in reads if read]
    caplog.clear()
    return max(sizes, default=0)


@pytest.mark.gpu_sample(4)
@pytest.mark.parametrize("form", FORMS)
def test_one_copy_of_the_codes_serves_any_number_of_rows(fast_device, form, caplog):
    caplog.set_level(logging.DEBUG, "redpoll")
    model, meant = FORMS[form]()
    session = redpoll.InferenceSession(model, fast_device)
    for rows in (1, 2, 37):
        x = random_array(rows, DEPTH)
        assert_close(session.run(None, {"x": x})[0], np.float32(meant(x)), EXACT)
        read = largest_read(caplog)
        assert 0 < read < 2 * DEPTH * COLUMNS if rows == 1 else read == 0
    layers = session.profile({"x": random_array(1, DEPTH)})
    assert max(layer.bytes for layer in layers) < 2 * DEPTH * COLUMNS


@pytest.mark.parametrize("form", FORMS | WIDENED_FORMS)
def test_each_form_means_what_it_does_to_onnxruntime(form):
    model, meant = (FORMS | WIDENED_FORMS)[form]()
    feeds = {"x": random_array(3, DEPTH)}
    (expected,) = run_onnxruntime(model, feeds)
    assert_close(expected, np.float32(meant(feeds["x"])), EXACT)
    for device in ("reference", "cpu"):
        assert_close(redpoll.InferenceSession(model, device).run(None, feeds)[0], expected, EXACT)


@pytest.mark.parametrize(
    ("bits", "block", "zeros"), [(4, 32, None), (4, 128, "packed"), (8, 32, None)]
)
@pytest.mark.parametrize("rows", [1, 7])
def test_level_4_is_no_further_from_float32_than_in_onnxruntime(bits, block, zeros, rows):
    model, meant = n_bits(bits, block, zeros, level=4)
    feeds = {"x": random_array(rows, DEPTH)}
    ours = redpoll.InferenceSession(model, "cpu").run(None, feeds)[0]
    theirs = run_onnxruntime(model, feeds)[0]
    exact = meant(feeds["x"])
    assert relative_l2(ours, exact) <= 1.01 * relative_l2(theirs, exact) + EXACT


@pytest.mark.parametrize("level", [0, 4])
def test_rows_of_awkward_numbers_leave_the_others_alone(level):
    model, meant = n_bits(level=level)
    x = random_array(7, DEPTH)
    x[0], x[1], x[2] = 0, x[1] * 1e-42, x[2] * 1e30
    x[3, 5], x[4, -1] = np.nan, np.inf
    y = redpoll.InferenceSession(model, "cpu").run(None, {"x": x})[0]
    assert np.isnan(y[3]).all()
    assert not np.isfinite(y[4]).any()
    for row in (0, 1, 2, 5, 6):
        assert_close(y[row], np.float32(meant(x[row])), 1e-2 if level and row > 1 else EXACT)


@pytest.mark.parametrize("rows", [1, 9])
def test_whole_numbers_give_exact_sums_at_any_level(fast_device, rows):
    codes = integers(0, 16, COLUMNS, 7, 32)
    constants = {"w": pack(codes, 4), "s": np.ones(COLUMNS * 7, np.float32)}
    sizes = {"K": DEPTH, "N": COLUMNS, "bits": 4, "block_size": 32, "accuracy_level": 4}
    product = node("MatMulNBits", "x w s", domain="com.microsoft", **sizes)
    session = redpoll.InferenceSession(
        make_model([product], ROWS, constants=constants), fast_device
    )
    x = integers(-300, 300, rows, DEPTH)
    expected = x @ (codes.reshape(COLUMNS, -1)[:, :DEPTH] - 8).T
    np.testing.assert_array_equal(session.run(None, {"x": np.float32(x)})[0], expected)


@pytest.mark.parametrize("rows", [1, 4])
def test_whole_blocks_take_the_unrolled_path(gpu_device, rows):
    constants = {"w": pack(integers(0, 16, 64, 9, 32), 4), "s": scales_of(64, 9)}
    product = node("MatMulNBits", "x w s", domain="com.microsoft", K=288, N=64, block_size=32)
    feeds = {"x": random_array(rows, 288)}
    model = make_model([product], feeds, constants=constants)
    y = redpoll.InferenceSession(model, gpu_device).run(None, feeds)[0]
    assert_close(y, run_onnxruntime(model, feeds)[0], EXACT)


def test_codes_are_multiplied_in_fp16_too(gpu_device):
    model, meant = n_bits(zeros="packed")
    session = redpoll.InferenceSession(model, gpu_device, "fp16")
    x = random_array(50, DEPTH)
    assert_close(session.run(None, {"x": x})[0], np.float32(meant(x)), FP16_TOLERANCE)


@pytest.mark.parametrize("rows", [1, 2, 37])
def test_weights_in_halves_are_multiplied_in_float32(rows):
    weights = random_array(DEPTH, COLUMNS).astype(np.float16)
    x = random_array(rows, DEPTH).astype(np.float16)
    nodes = [node("MatMul", "x w", "product"), node("Relu", "product")]
    model = make_model(nodes, {"x": x}, constants={"w": weights})
    y = redpoll.InferenceSession(model, "cpu").run(None, {"x": x})[0]
    assert_close(y, np.maximum(np.float64(x) @ weights, 0).astype(np.float16), 1e-4)


IDS = np.int64([[3, -1, 3], [0, 500, 77]])
TABLE = (501, 70)


@pytest.mark.gpu_sample(4)
@pytest.mark.parametrize(
    ("dtype", "axis", "block"),
    [(ml_dtypes.int4, 1, 32), (ml_dtypes.uint4, 1, 0), (np.int8, 0, 0), (np.uint8, 1, 16)],
)
def test_only_the_rows_taken_from_a_table_are_dequantised(device, dtype, axis, block, caplog):
    caplog.set_level(logging.DEBUG, "redpoll")
    real, constants, table = dequantised(dtype, TABLE, axis, block)
    model = make_model([real, node("Gather", "real i")], {"i": IDS}, constants=constants, opset=21)
    session = redpoll.InferenceSession(model, device)
    assert_close(session.run(None, {"i": IDS})[0], np.float32(table[IDS]), EXACT)
    assert largest_read(caplog) <= table.size * ml_dtypes.iinfo(dtype).bits / 8
    with pytest.raises(redpoll.Error, match="501"):
        session.run(None, {"i": IDS + 1})


@pytest.mark.parametrize("width", [70, 71])
def test_a_table_of_4_bits_is_gathered_as_in_onnxruntime(width):
    _, constants, _ = dequantised(ml_dtypes.int4, (501, width), 1, 32)
    gather = node("GatherBlockQuantized", "w i s z", domain="com.microsoft", block_size=32)
    model = make_model([gather], {"i": IDS}, constants=constants, opset=21)
    y = redpoll.InferenceSession(model, "cpu").run(None, {"i": IDS})[0]
    assert_close(y, run_onnxruntime(model, {"i": IDS})[0], EXACT)


def test_weights_that_are_fed_are_dequantised_at_each_run():
    feeds = {"x": random_array(2, 40), "w": pack(integers(0, 16, 5, 3, 16), 4), "s": scales_of(15)}
    product = node("MatMulNBits", "x w s", domain="com.microsoft", K=40, N=5, block_size=16)
    model = make_model([product], feeds)
    y = redpoll.InferenceSession(model, "cpu").run(None, feeds)[0]
    assert_close(y, run_onnxruntime(model, feeds)[0], EXACT)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"K": 49}, "rows of 49 codes"),
        ({"block_size": 0}, "block_size"),
        ({"block_size": 32}, "scales"),
    ],
)
def test_sizes_that_do_not_fit_the_weights_are_refused(change, message):
    constants = {"w": pack(integers(0, 16, 5, 3, 16), 4), "s": scales_of(15)}
    sizes = {"K": 40, "N": 5, "block_size": 16} | change
    feeds = {"x": random_array(2, sizes["K"])}
    product = node("MatMulNBits", "x w s", domain="com.microsoft", **sizes)
    model = make_model([product], feeds, constants=constants)
    with pytest.raises(redpoll.Error, match=f"MatMulNBits.*{message}"):
        redpoll.InferenceSession(model, "cpu").run(None, feeds)


def test_products_that_share_an_input_are_one_launch_at_any_shape(gpu_device, caplog):
    """Their readers take heads, a run of several rows, a gate, and the result as it is."""
    caplog.set_level(logging.DEBUG, "redpoll")
    widths = {"q": 96, "k": 84, "gate": 90, "up": 90, "v": 101}
    constants = {"heads": [-1, 3, 32], "runs": [-1, 42], "bias": random_array(84)}
    nodes = []
    for i, (name, width) in enumerate(widths.items()):
        constants[f"{name}_w"] = pack(integers(0, 16, width + i, 7, 32)[:width], 4)
        constants[f"{name}_s"] = scales_of(width + i, 7)[:width]
        inputs = ["x", f"{name}_w", f"{name}_s", "", "", "bias" if name == "k" else ""]
        sizes = {"K": DEPTH, "N": width, "bits": 4, "block_size": 32}
        nodes.append(node("MatMulNBits", inputs, name, domain="com.microsoft", **sizes))
    nodes += [
        node("Reshape", "q heads", "split"),
        node("Transpose", "split", "turned", perm=[1, 0, 2]),
        node("Reshape", "k runs", "halves"),
        node("Softmax", "halves", "normalised"),
        node("Mul", "gate up", "gated"),
        node("Identity", "v", "same"),
    ]
    outputs = ["turned", "normalised", "gated", "same"]
    model = make_model(nodes, ROWS, outputs, constants)
    session = redpoll.InferenceSession(model, gpu_device)
    for rows in (1, 3):
        feeds = {"x": random_array(rows, DEPTH)}
        for actual, expected in zip(
            session.run(None, feeds), run_onnxruntime(model, feeds), strict=True
        ):
            assert_close(actual, expected, EXACT)
        assert [layer.primitive for layer in session.profile(feeds)].count("matmul") == 1
        assert (largest_read(caplog) > 0) == (rows == 1)
