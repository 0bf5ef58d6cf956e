"""The operators of com.microsoft that ONNX Runtime's optimisers and other tools write."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime import GraphOptimizationLevel as Level
from onnxruntime import quantization

import oracle
import redpoll
from onnx_cases import Case
from oracle import assert_close, random_array


def microsoft(op, inputs, fed=1, outputs=1, **attributes):
    return Case(op, inputs, attributes | {"domain": "com.microsoft"}, 17, fed, outputs)


def codes(*shape, dtype=np.uint8, high=100):
    return np.random.default_rng(shape).integers(0, high, shape).astype(dtype)


CONV = [(2, 4, 7, 5), (6, 2, 3, 2), (6,)]
WINDOW = {"group": 2, "pads": [1, 0, 1, 1], "strides": [2, 1]}
SCALING = [np.float32(0.125), np.uint8(3)]
QUANTISED = [*SCALING, codes(5, 3, 2, 2), *SCALING, np.float32(16), np.uint8(9)]
CASES = [
    microsoft("FusedConv", [*CONV, (2, 6, 4, 5)], 4, activation="Relu", **WINDOW),
    microsoft("FusedConv", CONV, activation="Clip", activation_params=[-0.5, 2.0], **WINDOW),
    microsoft("FusedConv", CONV, activation="LeakyRelu", activation_params=[0.3], group=2),
    microsoft("FusedConv", CONV, activation="HardSigmoid", activation_params=[0.3, 0.4], group=2),
    microsoft("FusedConv", [(1, 3, 9), (4, 3, 2)], activation="Tanh"),
    microsoft("FusedConv", [(1, 3, 9), (4, 3, 2), None, (1, 4, 8)], 4),
    microsoft(
        "FusedGemm",
        [(5, 3), (7, 5), (7,)],
        transA=1,
        transB=1,
        alpha=0.5,
        beta=2.0,
        activation="Sigmoid",
    ),
    microsoft(
        "FusedGemm", [(3, 5), (5, 7)], activation="Selu", activation_alpha=1.5, activation_gamma=0.7
    ),
    microsoft(
        "FusedGemm",
        [(3, 5), (5, 7)],
        activation="ScaledTanh",
        activation_alpha=1.5,
        activation_beta=0.7,
    ),
    microsoft("FusedMatMul", [(2, 5, 3), (7, 5)], transA=1, transB=1, alpha=0.3),
    microsoft("FusedMatMul", [(3, 2, 4, 5), (5, 2, 4, 6)], 2, transBatchA=1, transBatchB=1),
    microsoft(
        "FusedMatMul", [(5, 2, 3), (6, 2, 5)], 2, transA=1, transB=1, transBatchA=1, transBatchB=1
    ),
    microsoft("FusedMatMul", [(5,), (7, 5)], transA=1, transB=1),
    microsoft("TransposeMatMul", [(5, 3), (5, 7)], transA=1),
    microsoft("QLinearConv", [codes(2, 6, 7, 3), *QUANTISED], channels_last=1, pads=[1, 0, 0, 1]),
    microsoft("QLinearConv", [codes(2, 3, 6, 7), *QUANTISED]),
    microsoft("NhwcMaxPool", [codes(2, 6, 7, 3)], kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
    microsoft("ScaledSiLU", [(2, 7)], alpha=0.3),
    microsoft("ScaledSiLU", [(2, 7), np.float32(2)], alpha=0.3),
    microsoft("GatedAdd", [(2, 3, 5), (2, 3, 5), (2, 3, 1)], 3),
    microsoft("GatedRMSNorm", [(2, 3, 10), (5,), (2, 3, 10)], 3),
    microsoft("GatedRMSNorm", [(2, 3, 5), (5,), (2, 3, 5)], 3, activation="sigmoid", epsilon=0.1),
    microsoft("CDist", [(4, 3), (5, 3)], metric="euclidean"),
    microsoft("CDist", [(4, 3), (5, 3)], metric="sqeuclidean"),
    microsoft("ExpandDims", [(4, 3), np.int32(-2)]),
    microsoft("UnfoldTensor", [(2, 9, 3)], dim=1, size=4, step=2),
    microsoft("MatMulInteger16", [codes(*s, dtype=np.int16, high=9999) for s in [(3, 5), (5, 2)]]),
    *(
        microsoft(
            "MatMulBnb4",
            [(2, 3, 7), codes(18, high=256), (3,)],
            K=7,
            N=5,
            block_size=16,
            quant_type=kind,
        )
        for kind in (0, 1)
    ),
    microsoft("GatherND", [(3, 4, 2), np.int64([[2, 1], [0, 3]])]),
    microsoft("GridSample", [(1, 2, 4, 5), (1, 3, 3, 2)], 2, padding_mode="border"),
    microsoft("Range", [np.float32(1), np.float32(4), np.float32(0.7)]),
    microsoft("Trilu", [(2, 4, 5), np.int64(1)], upper=0),
]


@pytest.mark.gpu_sample(16)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_matches_onnxruntime(case, fast_device):
    oracle.assert_matches_onnxruntime(*case.build(), fast_device, 2e-5)


def parse(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    return onnx.parser.parse_model(header + text)


FIRST, LAST = "Transpose<perm = [0, 3, 1, 2]>", "Transpose<perm = [0, 2, 3, 1]>"
GROUP_NORM = "GroupNormalization<num_groups = 2>"
# ONNX Runtime has these only for GPUs, so each is compared with the nodes that it stands for.
GPU_ONLY = [
    ("SwiGLU(a, b)", [(3, 4), (3, 4)], "s = Sigmoid(a) g = Mul(a, s) y = Mul(g, b)"),
    (
        "SwiGLU<limit = 0.5, activation_alpha = 2.0, activation_beta = 0.5>(a)",
        [(3, 8)],
        """h = Constant<value_float = 0.5>() n = Neg(h) l, r = Split<axis = 1, num_outputs = 2>(a)
        g = Min(l, h) v = Clip(r, n, h) d = Add(g, g) s = Sigmoid(d) m = Mul(g, s)
        p = Add(v, h) y = Mul(m, p)""",
    ),
    ("BiasAdd(a, b, c)", [(2, 3, 4), (4,), (2, 3, 4)], "y = Sum(a, b, c)"),
    (
        "BiasSplitGelu(a, b)",
        [(2, 3, 6), (6,)],
        "s = Add(a, b) l, r = Split<axis = 2, num_outputs = 2>(s) g = Gelu(r) y = Mul(l, g)",
    ),
    (
        "BiasSoftmax<axis = 3, is_inner_broadcast = 1>(a, b)",
        [(2, 3, 4, 5), (2, 1, 1, 5)],
        "s = Add(a, b) y = Softmax(s)",
    ),
    (
        "BiasSoftmax<axis = 3, is_inner_broadcast = 0>(a, b)",
        [(2, 3, 4, 5), (1, 1, 4, 5)],
        "s = Add(a, b) y = Softmax(s)",
    ),
    (
        "GemmFastGelu(a, b, c)",
        [(2, 3, 4), (4, 5), (5,)],
        'p = MatMul(a, b) s = Add(p, c) y = Gelu<approximate = "tanh">(s)',
    ),
    (
        'FusedMatMulActivation<activation = "Elu", activation_alpha = 0.5>(a, b)',
        [(3, 4), (4, 5)],
        "p = MatMul(a, b) y = Elu<alpha = 0.5>(p)",
    ),
    (
        "GatedAdd(a, b, c, d)",
        [(3, 4), (3, 4), (3, 5), (5, 1)],
        "p = MatMul(c, d) s = Sigmoid(p) m = Mul(b, s) y = Add(a, m)",
    ),
    (
        "NhwcConv(a, b)",
        [(1, 5, 6, 3), (4, 2, 3, 3)],
        f"x = {FIRST}(a) w = {FIRST}(b) p = Conv(x, w) y = {LAST}(p)",
    ),
    (
        'NhwcFusedConv<activation = "HardSwish">(a, b, c, d)',
        [(1, 5, 6, 3), (4, 3, 2, 3), (4,), (1, 4, 4, 4)],
        f"x = {FIRST}(a) p = Conv(x, b, c) q = {LAST}(p) s = Add(q, d) y = HardSwish(s)",
    ),
    (
        "GroupNorm<groups = 2, activation = 1, channels_last = 0>(a, b, c)",
        [(2, 6, 3, 5), (6,), (6,)],
        f"n = {GROUP_NORM}(a, b, c) s = Sigmoid(n) y = Mul(n, s)",
    ),
    (
        "SkipGroupNorm<groups = 2, activation = 0>(a, b, c, d, e)",
        [(2, 3, 5, 6), (6,), (6,), (2, 6), (6,)],
        f"i = Constant<value_ints = [1, 2]>() u = Unsqueeze(d, i) s = Sum(a, u, e) "
        f"x = {FIRST}(s) n = {GROUP_NORM}(x, b, c) y = {LAST}(n)",
    ),
]


@pytest.mark.parametrize(
    ("call", "shapes", "plain"), GPU_ONLY, ids=[row[0].split("<")[0] for row in GPU_ONLY]
)
def test_matches_the_nodes_that_it_stands_for(call, shapes, plain):
    feeds = {"abcde"[i]: random_array(*shape, seed=i) for i, shape in enumerate(shapes)}
    ports = ", ".join(f"float{list(x.shape)} {name}" for name, x in feeds.items())
    fused, plain = (
        parse(f"g ({ports}) => (float[] y) {{ {body} }}").SerializeToString()
        for body in (f"y = com.microsoft.{call}", plain)
    )
    (y,) = redpoll.InferenceSession(fused, "cpu").run(None, feeds)
    assert_close(y, oracle.run_onnxruntime(plain, feeds)[0], 2e-5)


NETWORK = """g (float[2, 3, 9, 8] x) => (float[2, 5] y, float[2, 6, 6] z)
    <float zero = {0}, float six = {6}, float half = {0.5}, float one = {1},
     float root = {1.4142135}, int64[3] rows = {2, 6, 12}> {
    a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)   b = Clip(a, zero, six)
    c = MaxPool<kernel_shape = [3, 2], strides = [2, 2], pads = [0, 0, 0, 0]>(b)
    d = Conv<kernel_shape = [1, 2]>(c, w2)     e = HardSigmoid(d)
    gate = Sigmoid(e)                          f = Mul(e, gate)
    pooled = GlobalAveragePool(f)              flat = Flatten(pooled)
    h = Gemm(flat, w3, b3)                     y = LeakyRelu<alpha = 0.2>(h)

    tokens = Reshape(f, rows)                  p = MatMul(tokens, w4)
    q = Add(p, b4)                             r = Div(q, root)
    s = Erf(r)                                 t = Add(s, one)
    u = Mul(q, t)                              v = Mul(u, half)
    sum = Add(v, tokens)                       n = LayerNormalization(sum, b4, b4)
    keys = Transpose<perm = [0, 2, 1]>(n)      scores = MatMul(n, keys)
    z = Div(scores, six)
}"""
WEIGHTS = {"w1": (6, 3, 3, 3), "b1": (6,), "w2": (6, 6, 1, 2), "w3": (6, 5), "b3": (5,)}
WEIGHTS |= {"w4": (12, 12), "b4": (12,)}
FEEDS = {"x": random_array(2, 3, 9, 8)}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([FEEDS])

    def get_next(self):
        return next(self.batches, None)


def quantise(path, form):
    # Full-range weights can saturate ONNX Runtime's own AVX2 kernels.
    if form == "dynamic":
        quantization.quantize_dynamic(
            path, path, op_types_to_quantize=["MatMul"], reduce_range=True
        )
    elif form != "float":
        options = {"quant_format": quantization.QuantFormat[form], "reduce_range": True}
        options["activation_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(path, path, Calibration(), **options)


def optimise(path, level):
    """The layout for one kind of CPU is the only optimisation that is not portable."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 3
    options.intra_op_num_threads = 1
    options.optimized_model_filepath = str(path.with_name("optimised.onnx"))
    onnxruntime.InferenceSession(path, options, disabled_optimizers=["NchwcTransformer"])
    return path.with_name("optimised.onnx").read_bytes()


@pytest.mark.parametrize(
    ("form", "written"),
    [
        ("float", {"FusedConv", "FusedGemm", "FusedMatMul", "QuickGelu"}),
        ("dynamic", {"DynamicQuantizeMatMul"}),
        ("QDQ", {"QLinearConv", "QGemm"}),
        ("QOperator", {"QLinearConv", "QLinearMul"}),
    ],
)
def test_what_onnxruntime_saves_at_each_level(form, written, tmp_path):
    model = parse(NETWORK, 17)
    for name, shape in WEIGHTS.items():
        weights = random_array(*shape) * np.float32(0.4)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, tmp_path / "model.onnx")
    quantise(tmp_path / "model.onnx", form)
    for level in Level.ORT_ENABLE_BASIC, Level.ORT_ENABLE_EXTENDED, Level.ORT_ENABLE_ALL:
        saved = optimise(tmp_path / "model.onnx", level)
        ours = redpoll.InferenceSession(saved, "cpu").run(None, FEEDS)
        for actual, expected in zip(ours, oracle.run_onnxruntime(saved, FEEDS), strict=True):
            # A quantised output may be one step away, of the 255 in its range.
            step = np.ptp([0, expected.min(), expected.max()]) / 250
            np.testing.assert_allclose(actual, expected, 0, 2e-5 if form == "float" else step)
    nodes = onnx.load_from_string(saved).graph.node
    assert written <= {node.op_type for node in nodes if node.domain == "com.microsoft"}


def test_a_file_for_one_kind_of_cpu_gets_the_remedy():
    nodes = [oracle.node("ReorderInput", "x", domain="com.microsoft.nchwc")]
    with pytest.raises(redpoll.UnsupportedError, match="ORT_ENABLE_EXTENDED"):
        oracle.run_nodes("cpu", nodes, FEEDS)
