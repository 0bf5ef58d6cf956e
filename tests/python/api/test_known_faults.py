"""Faults that users of other runtimes have met, with values worked out by hand or by NumPy."""

import os
from dataclasses import replace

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
from tflite_oracle import (
    SAME,
    VALID,
    Graph,
    assert_matches_litert,
    constant,
    integers,
    options,
    output,
    quantised,
    single,
)


def run(device, nodes, feeds, constants=None, opset=17, **settings):
    model = make_model(nodes, feeds, constants=constants, opset=opset)
    return redpoll.InferenceSession(model, device, **settings).run(None, feeds)[0]


def floats(values):
    return np.asarray(values, np.float32)


@pytest.mark.parametrize(
    ("opset", "inputs"),
    [
        (10, ["x", "scales"]),
        (11, ["x", "empty", "scales"]),
        (11, ["x", "empty", "empty", "sizes"]),
        (13, ["x", "", "scales"]),
        (13, ["x", "empty", "", "sizes"]),
        (18, ["x", "", "", "sizes"]),
        (18, ["x", "", "scales", ""]),
    ],
)
@pytest.mark.parametrize("factor", [2, 0.5])
def test_resize_finds_its_inputs_at_each_opset(opset, inputs, factor, device):
    x = random_array(1, 2, 4, 6)
    constants = {
        "empty": floats([]),
        "scales": floats([1, 1, factor, factor]),
        "sizes": np.array([1, 2, 4 * factor, 6 * factor], np.int64),
    }
    constants = {name: value for name, value in constants.items() if name in inputs}
    expected = x.repeat(2, 2).repeat(2, 3) if factor == 2 else x[:, :, ::2, ::2]
    actual = run(device, [node("Resize", inputs)], {"x": x}, constants, opset)
    np.testing.assert_array_equal(actual, expected)


PAD = node("Pad", "x pads", "padded")
PADS = {"pads": np.array([0, 0, 1, 2, 0, 0, 3, 0])}
RAMP = np.arange(-30, 30, dtype=np.float32).reshape(1, 3, 4, 5)


def test_pads_go_to_their_sides(device):
    expected = np.pad(RAMP, [(0, 0), (0, 0), (1, 3), (2, 0)])
    np.testing.assert_array_equal(run(device, [PAD], {"x": RAMP}, PADS), expected)


@pytest.mark.parametrize(
    "reader",
    [
        node("Conv", "padded w", strides=[2, 1]),
        node("Conv", "padded w", pads=[0, 1, 1, 0]),
        node("MaxPool", "padded", kernel_shape=[3, 2]),
        node("AveragePool", "padded", kernel_shape=[3, 2]),
        node("AveragePool", "padded", kernel_shape=[3, 2], pads=[1, 1, 1, 1]),
        node("AveragePool", "padded", kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
    ],
    ids=lambda reader: reader.op_type,
)
def test_pads_keep_their_sides_before_a_window(reader, device):
    model = make_model([PAD, reader], {"x": RAMP}, constants=PADS | {"w": random_array(2, 3, 3, 2)})
    assert_matches_onnxruntime(model, {"x": RAMP}, device)


@pytest.mark.parametrize("counts_padding", [0, 1])
def test_a_window_does_not_start_in_the_padding(counts_padding, device):
    pool = node(
        "AveragePool",
        "x",
        kernel_shape=[2, 2],
        strides=[2, 2],
        pads=[1, 1, 1, 1],
        ceil_mode=1,
        count_include_pad=counts_padding,
    )
    share = floats([0.5 if counts_padding else 1, 1, 1])
    actual = run(device, [pool], {"x": np.ones((1, 1, 5, 5), np.float32)}, opset=19)
    np.testing.assert_array_equal(actual[0, 0], np.outer(share, share))


def test_a_transposed_conv_takes_uneven_padding(device):
    conv = node("ConvTranspose", "x w", strides=[2], pads=[1, 2])
    actual = run(device, [conv], {"x": floats([[[1, 2, 3]]])}, {"w": floats([[[1, 1, 1]]])})
    np.testing.assert_array_equal(actual, [[[1, 3, 2, 5]]])


def test_external_data_is_found_at_its_offset(tmp_path, monkeypatch):
    x, w = random_array(2, 3), random_array(3, 4)
    model = onnx.load_from_string(make_model([node("MatMul", "x w")], {"x": x}, constants={"w": w}))
    onnx.external_data_helper.set_external_data(
        model.graph.initializer[0], "side.bin", 13, w.nbytes
    )
    model.graph.initializer[0].ClearField("raw_data")
    path, side = tmp_path / "model.onnx", tmp_path / "side.bin"
    path.write_bytes(model.SerializeToString())
    monkeypatch.chdir("/")

    for content in (None, bytes(13) + w.tobytes()[:-1]):
        if content:
            side.write_bytes(content)
        with pytest.raises(redpoll.Error, match=r"side\.bin"):
            redpoll.InferenceSession(path, "cpu")

    side.write_bytes(bytes(13) + w.tobytes())
    in_memory = redpoll.InferenceSession(path.read_bytes(), "cpu", data_folder=tmp_path)
    for session in (redpoll.InferenceSession(path, "cpu"), in_memory):
        assert_close(session.run(None, {"x": x})[0], x @ w)


@pytest.mark.parametrize("width", [*range(1, 10), 16])
def test_a_column_broadcasts_across_vector_lanes(width, device):
    feeds = {"column": floats(range(8)).reshape(8, 1), "x": random_array(8, width)}
    nodes = [
        node("Expand", "column shape", "wide"),
        node("Add", "column x", "sum"),
        node("Concat", "wide sum", axis=0),
    ]
    actual = run(device, nodes, feeds, {"shape": np.array([8, width])})
    np.testing.assert_array_equal(actual[:8], feeds["column"].repeat(width, 1))
    np.testing.assert_array_equal(actual[8:], feeds["column"] + feeds["x"])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
class TestOverflow:
    @pytest.mark.parametrize(
        "pool",
        [node("GlobalAveragePool", "x"), node("AveragePool", "x", kernel_shape=[256, 256])],
        ids=lambda pool: pool.op_type,
    )
    def test_a_large_average_is_exact(self, pool, precision, device):
        feeds = {"x": np.full((1, 2, 256, 256), 2, np.float32)}
        np.testing.assert_array_equal(
            run(device, [pool], feeds, precision=precision).ravel(), [2, 2]
        )

    @pytest.mark.parametrize("is_fused", [True, False])
    def test_a_variance_does_not_overflow(self, is_fused, precision, device):
        signs = floats([1, -1] * 32).reshape(2, 32)
        nodes = [
            node("ReduceMean", "x", "mean", axes=[-1]),
            node("Sub", "x mean", "centred"),
            node("Mul", "centred centred", "squares"),
            node("ReduceMean", "squares", "variance", axes=[-1]),
            node("Sqrt", "variance", "deviation"),
            node("Div", "centred deviation"),
        ]
        nodes = [node("LayerNormalization", "x ones")] if is_fused else nodes
        actual = run(
            device,
            nodes,
            {"x": 300 * signs},
            {"ones": np.ones(32, np.float32)},
            precision=precision,
        )
        np.testing.assert_allclose(actual, signs, rtol=1e-3)

    def test_softmax_takes_a_large_mask(self, precision, device):
        feeds = {"x": floats([[3, 3, 9], [1, 1, 1]]), "mask": floats([[0, 0, -1e9], [-1e9] * 3])}
        nodes = [node("Add", "x mask", "masked"), node("Softmax", "masked")]
        actual = run(device, nodes, feeds, precision=precision)
        np.testing.assert_allclose(actual, [[0.5, 0.5, 0], [1 / 3] * 3], rtol=1e-3)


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


def test_a_transposed_conv_keeps_the_width_that_was_asked_for(device):
    x, taps = floats([1, 2, 3]).reshape(1, 1, 3, 1), constant(np.ones((1, 1, 3, 1), np.float32))
    table = options("TransposeConv", padding=VALID, strideH=1, strideW=2)
    graph = single("TRANSPOSE_CONV", [integers(1, 1, 8, 1), taps, x], table, [output()])
    (y,) = redpoll.InferenceSession(graph.serialise(), device).run(None, graph.feeds)
    np.testing.assert_array_equal(y.ravel(), [1, 1, 3, 2, 5, 3, 3, 0])


@pytest.mark.parametrize("weight_type", [np.int8, np.uint8])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_each_channel_has_its_own_scale_in_each_type(dtype, weight_type, device):
    low, weight_low = np.iinfo(dtype).min, np.iinfo(weight_type).min
    x = quantised((1, 4, 8, 8), dtype, None).array
    steps = np.array([[2, -1, 0, -2], [30, -50, 11, 3], [127, 100, -128, -77]])
    scales = floats([2**-3, 2**-8, 2**-13])  # Powers of two, so that the exact result is known.
    constants = {
        "one": floats(1),
        "x_zero": dtype(low + 100),
        "w": (steps + weight_low + 128).astype(weight_type).reshape(3, 4, 1, 1),
        "scales": scales,
        "w_zero": np.full(3, weight_low + 128, weight_type),
        "y_zero": dtype(low + 140),
    }
    conv = node("QLinearConv", "x one x_zero w scales w_zero one y_zero")
    real = np.einsum("oc,nchw->nohw", steps * scales[:, None], x.astype(int) - (low + 100))
    expected = np.clip(np.rint(real) + low + 140, low, low + 255).astype(dtype)
    assert_close(run(device, [conv], {"x": x}, constants), expected)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_all_bytes_go_through_a_chain_as_in_litert(dtype, device):
    zero = np.iinfo(dtype).min + 128
    x = quantised((1, 8, 8, 4), dtype, 0.05, zero - 9)
    assert len(np.unique(x.array)) == 256
    taps = quantised((4, 3, 3, 4), dtype, 0.002, zero and 120)
    taps.array = np.maximum(taps.array, dtype(zero - 127))
    bias = quantised((4,), np.int32, np.float32(0.05) * np.float32(0.002))
    # Only uint8 may be joined at unequal scales.
    joined = output(dtype, 0.11, zero + 20)
    other = quantised((1, 8, 8, 4), dtype, 0.11, zero + 20, seed=1)
    if dtype == np.uint8:
        other = replace(other, scale=0.07, zero_point=99)

    graph = Graph()
    window = options("Conv2D", padding=SAME, strideW=1, strideH=1)
    y = graph.add(
        "CONV_2D", [x, constant(taps), constant(bias)], window, [output(dtype, 0.09, zero + 7)]
    )
    y = graph.add("ADD", [y, 0], options("Add"), [joined])
    y = graph.add("CONCATENATION", [y, other], options("Concatenation", axis=3), [joined])
    graph.add(
        "RESIZE_NEAREST_NEIGHBOR", [y, integers(13, 16)], options("ResizeNearestNeighbor"), [joined]
    )
    assert_matches_litert(graph.serialise(), graph.feeds, device)


@pytest.mark.gpu_sample(2)
def test_a_second_process_compiles_none_of_twenty_convs(tool, gpu_device):
    nodes, constants = [], {}
    for i in range(20):
        size = (1, 3)[i % 2]
        constants[f"w{i}"] = random_array(4 * (2 + i), 4 * (1 + i), size, size) / (2 * size + i)
        nodes.append(node("Conv", f"x{i} w{i}", f"x{i + 1}", pads=[size // 2] * 4))
    feeds = {"x0": random_array(1, 4, 6, 6)}
    model = tool.model(nodes, feeds, constants=constants)
    command = ["run", model, "-d", gpu_device, "-i", tool.save("x.npy", feeds["x0"]), "-o", "y.npy"]

    def run_and_list_cache():
        tool(*command, env=os.environ | {"REDPOLL_CACHE_DIR": str(tool.folder / "cache")})
        assert_close(np.load(tool.folder / "y.npy"), run_onnxruntime(model, feeds)[0])
        return {path: path.stat().st_mtime_ns for path in tool.folder.glob("cache/kernels/*")}

    # Each kernel that is compiled is written.
    written = run_and_list_cache()
    assert 0 < len(written) < len(nodes)
    assert run_and_list_cache() == written
