"""Single operators against ONNX Runtime, and against NumPy where that does not have them."""

import numpy as np
import pytest

import onnx_cases
import oracle
import redpoll
from onnx_cases import Case
from onnx_sampling import GPUS, is_sampled

CASES = onnx_cases.collect()


def run(case, device="cpu"):
    model, feeds = case.build()
    return redpoll.InferenceSession(model, device).run(None, feeds)


@pytest.mark.parametrize(
    ("name", "device"),
    [(n, d) for d in ("reference", "cpu", *GPUS) for n in CASES if is_sampled(n, d, one_in=60)],
)
def test_matches_onnxruntime(name, device, require_device):
    oracle.assert_matches_onnxruntime(*CASES[name].build(), require_device(device), 2e-5)


def test_opset_6_aligns_an_operand_by_its_axis():
    x, y = oracle.random_array(2, 3, 4, 5), oracle.random_array(3, 4)
    (total,) = run(Case("Add", [x, y], {"broadcast": 1, "axis": 1}, opset=6))
    oracle.assert_close(total, x + y[:, :, None])
    (rectified,) = run(Case("PRelu", [x, y[:, 0]], opset=6))
    oracle.assert_close(rectified, np.where(x < 0, x * y[:, :1, None], x))


def test_group_normalisation_of_opset_18_scales_whole_groups():
    x, scale, bias = oracle.random_array(2, 6, 5), np.float32([2, 3]), np.float32([-1, 1])
    groups = x.reshape(2, 2, 15)
    standard = (groups - groups.mean(2, keepdims=True)) / groups.std(2, keepdims=True)
    (y,) = run(Case("GroupNormalization", [x, scale, bias], {"num_groups": 2}, opset=18))
    oracle.assert_close(y, (standard * scale[:, None] + bias[:, None]).reshape(x.shape))


@pytest.mark.parametrize("length", [1, 7, 67, 400, 6000])
def test_a_transform_of_any_length(length):
    signal = oracle.random_array(2, length, 2)
    expected = np.fft.fft(signal.view(np.complex64)[..., 0]).astype(np.complex64)
    (y,) = run(Case("DFT", [signal]))
    oracle.assert_close(y, expected.view(np.float32).reshape(signal.shape), 1e-5)


@pytest.mark.parametrize("length", [9, 10, 300])
def test_a_one_sided_transform_inverts(length):
    signal = oracle.random_array(2, length)
    spectrum = np.fft.rfft(signal).astype(np.complex64).view(np.float32).reshape(2, -1, 2)
    (y,) = run(Case("DFT", [spectrum, length], {"inverse": 1, "onesided": 1}))
    oracle.assert_close(y[..., 0], signal, 1e-5)


@pytest.mark.parametrize("bounds", [{}, {"min": 0.0}, {"max": 2.0}, {"min": -np.inf}])
def test_clip_before_opset_11_has_finite_default_bounds(bounds, device):
    feeds = {"x": np.float32([np.inf, -np.inf, -1, 3])}
    model = oracle.make_model([oracle.node("Clip", "x", **bounds)], feeds, opset=7)
    top = np.finfo(np.float32).max
    expected = np.clip(feeds["x"], bounds.get("min", -top), bounds.get("max", top))
    np.testing.assert_array_equal(
        redpoll.InferenceSession(model, device).run(None, feeds)[0], expected
    )


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("Relu", [(2,)], {"slope": 1.0}), "attribute 'slope' is not supported"),
        (Case("Softmax", [(2, 3)], {"axis": 1.0}), "'axis' has the wrong type"),
        (Case("Softmax", [(2, 3)], {"axis": 2}), "axis 2 is out of range"),
        (Case("Pad", [(2,), [1, 1]], {"mode": "mirror"}), "'mirror', but must be one of"),
        (Case("Squeeze", [(1, 2)], {"axes": [0]}), "attribute 'axes' is not supported in opset 21"),
        (Case("Reshape", [(2, 3), [4, -1]]), "2x3 does not divide"),
        (Case("Add", [(2,), [1, 2]]), "to be float32, but it is int64"),
        (Case("Conv", [(1, 2, 5, 5), (3, 2, 3, 3)], {"strides": [0, 1]}), "'strides' has 0"),
        (Case("Split", [(5,), [2, 2]], outputs=2), "add up to 4"),
        (Case("Einsum", [(2, 3)], {"equation": "ij->ik"}), "one that no input has"),
        (Case("GatherND", [(3, 4), [[0, 4]]], fed=2), "out of range"),
        (Case("GatherND", [(2, 3, 4), [[[0]] * 2] * 3], {"batch_dims": 2}), "in batch axis 0"),
        (Case("Cast", [(2,)], {"to": 14}), "complex64"),
        (Case("Clip", [(2,), None, ()], opset=10), "input 2 needs opset 11"),
        (Case("Pad", [(2,), None, ()], {"pads": [1, 1]}, 10), "input 2 needs opset 11"),
        (Case("TopK", [(3,), [2]], {"k": 1}, 9, outputs=2), "input 1 needs opset 10"),
        (Case("DFT", [(2, 3, 4, 1), None, 2], opset=17), "input 2 needs opset 20"),
        (Case("Resize", [(2,), np.float32([2]), None, [5]], opset=10), "input 3 needs opset 11"),
        (Case("Resize", [(2,), None, np.float32([2]), [5]]), "scales or sizes, but has both"),
        (Case("Conv", [(1, 1, 4), (1, 1, 3)], {"auto_pad": "VALID", "pads": [1, 1]}), "both"),
        (Case("DequantizeLinear", [np.uint8([9]), (), np.int8(1)]), "zero point is int8"),
    ],
)
def test_what_is_wrong_is_named(case, message):
    with pytest.raises(redpoll.Error, match=message) as caught:
        run(case)
    assert "'y0'" in str(caught.value)


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin", "ArgMax", "ArgMin"])
def test_uint64_is_ordered_without_a_sign(op, device):
    x = np.uint64([7, 2**63 + 5, 2**64 - 1, 1, 2**63 - 1])
    model = oracle.make_model([oracle.node(op, "x", keepdims=0)], {"x": x})
    (y,) = redpoll.InferenceSession(model, device).run(None, {"x": x})
    assert y == getattr(x, op.removeprefix("Reduce").lower())()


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
    x = oracle.random_array(1, 2, 4, 6)
    constants = {
        "empty": np.float32([]),
        "scales": np.float32([1, 1, factor, factor]),
        "sizes": np.array([1, 2, 4 * factor, 6 * factor], np.int64),
    }
    constants = {name: value for name, value in constants.items() if name in inputs}
    expected = x.repeat(2, 2).repeat(2, 3) if factor == 2 else x[:, :, ::2, ::2]
    actual = oracle.run_nodes(device, [oracle.node("Resize", inputs)], {"x": x}, constants, opset)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("width", [*range(1, 10), 16])
def test_a_column_broadcasts_across_vector_lanes(width, device):
    feeds = {
        "column": np.arange(8, dtype=np.float32).reshape(8, 1),
        "x": oracle.random_array(8, width),
    }
    nodes = [
        oracle.node("Expand", "column shape", "wide"),
        oracle.node("Add", "column x", "sum"),
        oracle.node("Concat", "wide sum", axis=0),
    ]
    actual = oracle.run_nodes(device, nodes, feeds, {"shape": np.array([8, width])})
    np.testing.assert_array_equal(actual[:8], feeds["column"].repeat(width, 1))
    np.testing.assert_array_equal(actual[8:], feeds["column"] + feeds["x"])
