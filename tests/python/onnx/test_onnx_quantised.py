"""Models in each form that ONNX Runtime's quantiser writes."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import parser
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import oracle
import redpoll
import tflite_oracle
from onnx_cases import Case

NETWORK = """
<ir_version: 9, opset_import: ["": 19]>
g (float[2, 3, 12, 10] x) => (float[2, 7] y, float[2, 9] z) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    b = Relu(a)
    c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    d = Conv<group = 8, pads = [1, 1, 1, 1]>(c, w2)
    e = LeakyRelu<alpha = 0.2>(d)
    f = Add(e, c)
    gate = Sigmoid(f)
    h = Mul(f, gate)
    i = Concat<axis = 1>(h, c)
    j = AveragePool<kernel_shape = [3, 3]>(i)
    k = GlobalAveragePool(j)
    l = Flatten(k)
    y = Gemm<transB = 1>(l, w3, b3)
    m = MatMul(y, w4)
    z = Softmax(m)
}"""
WEIGHTS = {
    "w1": (8, 3, 3, 3),
    "b1": (8,),
    "w2": (8, 1, 3, 3),
    "w3": (7, 16),
    "b3": (7,),
    "w4": (7, 9),
}
FEEDS = {"x": oracle.random_array(2, 3, 12, 10)}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([FEEDS])

    def get_next(self):
        return next(self.batches, None)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    model = parser.parse_model(NETWORK)
    for name, shape in WEIGHTS.items():
        weights = oracle.random_array(*shape) * np.float32(0.3)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    path = tmp_path_factory.mktemp("quantised") / "float.onnx"
    onnx.save(model, path)
    return path


def quantise(network, form, activations, **options):
    path = network.with_name("quantised.onnx")
    # Full-range weights can saturate ONNX Runtime's own AVX2 kernels.
    options |= {"quant_format": form, "activation_type": activations, "reduce_range": True}
    quantization.quantize_static(network, path, Calibration(), **options)
    return path.read_bytes()


def check_within_one_step(model, device):
    """Returns the session. Both outputs have 8 bits, so a step is 1/255 of their range, or less."""
    session = redpoll.InferenceSession(model, device)
    results = session.run(None, FEEDS), oracle.run_onnxruntime(model, FEEDS)
    for actual, expected, span in zip(*results, (np.ptp(results[1][0]), 1), strict=True):
        np.testing.assert_allclose(actual, expected, atol=span / 250, rtol=0)
    return session


def product_kernels(session):
    layers = session.profile(FEEDS)
    products = [layer for layer in layers if layer.primitive in ("conv", "matmul")]
    assert all(re.search("Conv|Gemm|MatMul", layer.op) for layer in products)
    return [layer.kernel for layer in products]


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_static_quantisation_runs_in_integers(network, form, activations, per_channel):
    session = check_within_one_step(
        quantise(network, form, activations, per_channel=per_channel), "cpu"
    )
    kernels = product_kernels(session)
    assert len(kernels) == 4
    assert all("_int" in kernel for kernel in kernels), kernels


def test_an_activation_between_a_product_and_its_quantisation(network):
    options = {"extra_options": {"ActivationSymmetric": True}, "per_channel": True}
    check_within_one_step(quantise(network, QuantFormat.QDQ, QuantType.QInt8, **options), "cpu")


def test_sixteen_bit_activations(network):
    model = quantise(network, QuantFormat.QDQ, QuantType.QUInt16)
    oracle.assert_matches_onnxruntime(model, FEEDS, "cpu")


def test_dynamic_quantisation(network):
    path = network.with_name("dynamic.onnx")
    quantization.quantize_dynamic(network, path, weight_type=QuantType.QUInt8)
    kernels = product_kernels(oracle.assert_matches_onnxruntime(path, FEEDS, "cpu"))
    assert all("_int" in kernel for kernel in kernels), kernels


def codes(*shape, dtype=np.uint8, low=0, high=128):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def scales(*shape):
    return np.random.default_rng(shape).uniform(0.01, 0.03, shape).astype(np.float32)


def microsoft(op, inputs, fed=1, outputs=1, **attributes):
    return Case(op, inputs, attributes | {"domain": "com.microsoft"}, fed=fed, outputs=outputs)


SCALING = [np.float32(0.05), np.uint8(60)]
IDS, LENGTHS = codes(2, 5, dtype=np.int32, high=9), np.int32([3, 5])
MASK = (np.arange(5) < LENGTHS[:, None]).astype(np.int32)
BLOCKS = {"K": 40, "N": 5, "block_size": 16}
CASES = [
    microsoft("MatMulNBits", [(2, 3, 40), codes(5, 3, 8), scales(15)], bits=4, **BLOCKS),
    microsoft(
        "MatMulNBits",
        [(3, 40), codes(5, 3, 8), scales(5, 3), codes(10), None, (5,)],
        bits=4,
        **BLOCKS,
    ),
    microsoft("MatMulNBits", [(3, 40), codes(5, 3, 16), scales(15), codes(15)], bits=8, **BLOCKS),
    microsoft(
        "GatherBlockQuantized",
        [codes(6, 16), [[4, 0, 3]], scales(6, 2), codes(6, 1)],
        block_size=16,
    ),
    microsoft(
        "GatherBlockQuantized",
        [codes(6, 32, dtype=ml_dtypes.int4, low=-8, high=8), [5, 1], scales(6, 2)],
        fed=0,
        block_size=16,
    ),
    microsoft(
        "DynamicQuantizeMatMul", [(3, 9), codes(9, 4, dtype=np.int8, low=-64, high=64), scales()]
    ),
    microsoft("DynamicQuantizeMatMul", [(2, 3, 9), codes(9, 4), scales(4), codes(4), (4,)]),
    microsoft(
        "MatMulIntegerToFloat", [codes(3, 9), codes(9, 4), scales(1), scales(4), codes(1), codes(4)]
    ),
    microsoft(
        "QGemm",
        [codes(9, 3), *SCALING, codes(9, 4), *SCALING, codes(4, dtype=np.int32)],
        transA=1,
        alpha=0.5,
    ),
    microsoft(
        "QLinearWhere",
        [codes(7) > 64, codes(2, 7), *SCALING, codes(1), *SCALING, scales(), codes()],
    ),
    microsoft("QLinearGlobalAveragePool", [codes(2, 3, 3, 5), *SCALING, *SCALING], channels_last=1),
    Case(
        "QLinearConv",
        [codes(1, 2, 9), *SCALING, codes(3, 2, 2), *SCALING, *SCALING],
        {"strides": [2]},
    ),
    Case(
        "ConvInteger",
        [codes(1, 2, 4, 3, 4), codes(3, 2, 2, 2, 2), codes(), codes()],
        {"pads": [1] * 6},
    ),
    microsoft(
        "MatMulNBits", [(2, 512), codes(300, 16, 16), scales(4800)], K=512, N=300, block_size=32
    ),
    microsoft(
        "QAttention",
        [codes(2, 5, 8), codes(8, 24), (24,), scales(), scales(24), LENGTHS, codes(), codes(24)],
        num_heads=2,
    ),
    microsoft("Attention", [(2, 5, 8), (8, 24), (24,), MASK, None, (1, 2, 5, 5)], num_heads=2),
    microsoft(
        "Attention", [(2, 5, 8), (8, 14), (14,), LENGTHS], num_heads=2, qkv_hidden_sizes=[4, 4, 6]
    ),
    microsoft(
        "EmbedLayerNormalization", [IDS, MASK, (9, 4), (7, 4), (2, 4), (4,), (4,), MASK], outputs=3
    ),
    microsoft(
        "QEmbedLayerNormalization",
        [
            IDS,
            MASK,
            codes(9, 4),
            codes(7, 4),
            codes(2, 4),
            codes(4),
            codes(4) + 9,
            MASK,
            *scales(5),
            *codes(5),
        ],
        outputs=2,
    ),
    microsoft("SkipLayerNormalization", [(2, 3, 4), (2, 3, 4), (4,), (4,), (4,)], fed=2),
    microsoft("BiasGelu", [(3, 4), (4,)]),
    microsoft("FastGelu", [(3, 4), (4,)]),
    microsoft("QuickGelu", [(3, 4)]),
    Case("DequantizeLinear", [codes(3, 10), scales(3, 3), codes(3, 3)], {"block_size": 4}),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_operators(case):
    oracle.assert_matches_onnxruntime(*case.build(), "cpu")


def test_a_dynamic_lstm_is_the_lstm_of_its_dequantised_weights():
    x, bias = oracle.random_array(4, 2, 6), oracle.random_array(1, 40)
    pairs = [(codes(1, 6, 20), scales(1, 20), codes(1, 20)), (codes(1, 5, 20), scales(1), codes(1))]
    inputs = [x, pairs[0][0], pairs[1][0], bias, *[None] * 4, *pairs[0][1:], *pairs[1][1:]]
    model, feeds = microsoft("DynamicQuantizeLSTM", inputs, hidden_size=5).build()
    weights = [((q.astype(np.float32) - zero) * scale).swapaxes(1, 2) for q, scale, zero in pairs]
    (expected,) = oracle.run_onnxruntime(
        *Case("LSTM", [x, *weights, bias], {"hidden_size": 5}).build()
    )
    oracle.assert_close(redpoll.InferenceSession(model, "cpu").run(None, feeds)[0], expected)


@pytest.mark.parametrize("weight_type", [np.int8, np.uint8])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_each_channel_has_its_own_scale_in_each_type(dtype, weight_type, device):
    low, weight_low = np.iinfo(dtype).min, np.iinfo(weight_type).min
    x = tflite_oracle.quantised((1, 4, 8, 8), dtype, None).array
    steps = np.array([[2, -1, 0, -2], [30, -50, 11, 3], [127, 100, -128, -77]])
    factors = np.float32([2**-3, 2**-8, 2**-13])  # Powers of two give a known exact result.
    constants = {
        "one": np.float32(1),
        "x_zero": dtype(low + 100),
        "w": (steps + weight_low + 128).astype(weight_type).reshape(3, 4, 1, 1),
        "scales": factors,
        "w_zero": np.full(3, weight_low + 128, weight_type),
        "y_zero": dtype(low + 140),
    }
    conv = oracle.node("QLinearConv", "x one x_zero w scales w_zero one y_zero")
    real = np.einsum("oc,nchw->nohw", steps * factors[:, None], x.astype(int) - (low + 100))
    expected = np.clip(np.rint(real) + low + 140, low, low + 255).astype(dtype)
    oracle.assert_close(oracle.run_nodes(device, [conv], {"x": x}, constants), expected)
