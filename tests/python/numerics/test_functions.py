"""Element-wise functions and norms over the whole range of float32, against float64 NumPy."""

import math

import numpy as np
import pytest

import redpoll
import tflite_oracle as tflite
from oracle import make_model, node

TINY, HUGE = np.finfo(np.float32).tiny, np.finfo(np.float32).max
RANDOM = np.random.default_rng(15)


def both_signs(*parts):
    sizes = np.concatenate([np.ravel(part) for part in parts]).astype(np.float32)
    return np.concatenate([sizes, -sizes])


EDGES = [0, 1e-45, 1e-40, TINY, 0.5, 1, 2, 3, 1e19, 2e19, HUGE, np.inf, np.nan]
EVERYWHERE = both_signs(
    EDGES,
    np.exp2(RANDOM.uniform(-149, 128, 3000)),
    np.exp2(RANDOM.uniform(-4, 8, 1500)),
    np.linspace(85, 90, 101),  # Where the exponential overflows.
    1 + np.outer([1, -1], np.exp2(-np.arange(1.0, 25))),
    np.pi / 2 * np.arange(1, 5300),
    16367173 * 2.0**72,  # No float is nearer to a multiple of pi / 2.
)

erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def elu(x):
    return np.where(x < 0, np.expm1(x), x)


ONNX_FUNCTIONS = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Celu": elu,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Elu": elu,
    "Erf": erf,
    "Exp": np.exp,
    "Floor": np.floor,
    "Gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "HardSigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda x: np.where(x < 0, 0.01 * x, x),
    "Log": np.log,
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "Reciprocal": lambda x: 1 / x,
    "Round": np.rint,
    "Selu": lambda x: 1.05070102 * np.where(x < 0, 1.67326319 * np.expm1(x), x),
    "Sigmoid": sigmoid,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sqrt": np.sqrt,
    "Swish": lambda x: x * sigmoid(x),
    "Tan": np.tan,
    "Tanh": np.tanh,
}

# The others are lowered by the same code as ONNX's.
TFLITE_FUNCTIONS = {"ELU": elu, "RSQRT": lambda x: 1 / np.sqrt(x), "SQUARE": np.square}

# Their definitions add two terms that cancel, which leaves an error relative to the terms.
CANCELLING = {"Gelu", "HardSigmoid", "HardSwish"}


def run(device, nodes, constants=None, opset=24, **feeds):
    model = make_model(nodes, feeds, None, constants, opset)
    return redpoll.InferenceSession(model, device).run(None, feeds)[0]


def run_tflite(device, graph):
    return redpoll.InferenceSession(graph.serialise(), device).run(None, graph.feeds)[0]


def is_near(actual, function, operands, tolerance, slack):
    with np.errstate(all="ignore"):
        expected = function(*(x.astype(np.float64) for x in operands)).astype(np.float32)
        # A result that is nearly subnormal may be zero.
        return np.isclose(actual, expected, tolerance, slack + 128 * TINY, equal_nan=True)


def assert_follows(actual, function, *operands, tolerance=1e-5, slack=0, may_flush=False):
    is_right = is_near(actual, function, operands, tolerance, slack)
    if may_flush:
        flushed = [np.where(np.abs(x) < TINY, np.copysign(0, x), x) for x in operands]
        is_right |= is_near(actual, function, flushed, tolerance, slack)
    wrong = [[x[i] for x in (*operands, actual)] for i in np.flatnonzero(~is_right)]
    assert not wrong, f"{len(wrong)} are wrong. Operands and result: {np.array(wrong[:8])}"


def is_gpu(device):
    return device in ("vulkan", "opencl")


@pytest.mark.gpu_sample(4)
@pytest.mark.parametrize("op", ONNX_FUNCTIONS)
def test_onnx_function(op, device):
    y = run(device, [node(op, "x")], x=EVERYWHERE)
    slack = np.where(np.abs(EVERYWHERE) > 1, 1e-6, 0) if op in CANCELLING else 0
    may_flush = is_gpu(device) and op not in ("Log", "Sqrt")
    assert_follows(y, ONNX_FUNCTIONS[op], EVERYWHERE, slack=slack, may_flush=may_flush)


@pytest.mark.parametrize("op", TFLITE_FUNCTIONS)
def test_tflite_function(op, device):
    y = run_tflite(device, tflite.single(op, [EVERYWHERE]))
    assert_follows(y, TFLITE_FUNCTIONS[op], EVERYWHERE)


@pytest.mark.parametrize(
    ("op", "attributes", "function"),
    [("Div", {}, np.divide), ("Pow", {}, np.power), ("Mod", {"fmod": 1}, np.fmod)],
)
def test_function_of_two(op, attributes, function, device):
    some = both_signs(
        EDGES,
        [0.125, 0.75, 1.5, 7, 63, 64, 127, 1 + 2.0**-20],
        np.exp2(np.random.default_rng(1).uniform([-149, -3], [128, 7], (60, 2))),
    )
    a, b = (np.ravel(x) for x in np.meshgrid(some, some))
    if is_gpu(device):  # Either operand by itself may count as zero if it is subnormal.
        a, b = (x[~(is_subnormal(a) | is_subnormal(b))] for x in (a, b))
    y = run(device, [node(op, "a b", **attributes)], a=a, b=b)
    assert_follows(y, function, a, b, tolerance=2e-5)


def is_subnormal(x):
    return (x != 0) & (np.abs(x) < TINY)


def test_roots_and_powers_are_exact_where_they_can_be(device):
    roots = np.outer(np.arange(1, 4096), np.exp2([-70.0, -20, 0, 50])).astype(np.float32)
    np.testing.assert_array_equal(run(device, [node("Sqrt", "x")], x=roots * roots), roots)

    cases = [(2.0, n, 2.0**n) for n in range(-126, 128)]
    cases += [(2.0**-32, n / 32, 2.0**-n) for n in range(-127, 127)]
    cases += [(-3, n, (-3) ** n) for n in range(16)] + [(10, n, 10**n) for n in range(11)]
    cases += [(r**k, n / k, r**n) for r in (3, 5, 7) for k in (2, 4, 8) for n in range(9)]
    a, b, expected = np.array(cases, np.float32).T.copy()
    np.testing.assert_array_equal(run(device, [node("Pow", "a b")], a=a, b=b), expected)


def test_fused_steps_round_one_by_one(device):
    x = both_signs([0.3, 1.7, 1234.567, 1e-9, HUGE, np.inf, np.nan])
    c = np.float32(3 << 22)
    with np.errstate(all="ignore"):
        for steps, expected in [
            ([("Add", "x c", "t"), ("Sub", "t c")], x + c - c),
            ([("Add", "x z", "t"), ("Sub", "t z")], x + c - c),
            ([("Sub", "x x")], x - x),
            ([("Mul", "x z", "t"), ("Mul", "z x", "u"), ("Sub", "t u")], x * c - c * x),
            ([("Mul", "x c", "t"), ("Div", "t c")], x * c / c),
            ([("Mul", "x z", "t"), ("Add", "t z", "u"), ("Sub", "u t")], x * c + c - x * c),
        ]:
            y = run(device, [node(*step) for step in steps], {"c": c}, x=x, z=np.full_like(x, c))
            np.testing.assert_array_equal(y, expected, str(steps))


@pytest.mark.parametrize(
    ("op", "attributes", "p"),
    [
        ("ReduceL2", {"axes": [2]}, 2),
        ("GlobalLpPool", {"p": 2}, 2),
        ("GlobalLpPool", {"p": 5}, 5),
        ("LpNormalization", {}, 2),
    ],
)
def test_norms_keep_their_range(op, attributes, p, device):
    scales = np.append(np.exp2(np.arange(-120.0, 124)), 0)
    x = np.outer(scales, [3, -4, 0, 12]).astype(np.float32)[None]
    expected = scales[None, :, None] * np.linalg.norm([3, 4, 12], p)
    y = run(device, [node(op, "x", **attributes)], opset=17, x=x)
    if op == "LpNormalization":
        expected = x / np.maximum(expected, 1e-300)
    np.testing.assert_allclose(y, expected.astype(np.float32), 0 if p == 2 else 1e-5)


def test_logarithms_of_exponentials_keep_their_range(device):
    x = np.array([[0, -20], [1e30, 1e30], [-1e30, 0], [200, 199], [-200, -201]], np.float32)
    total = np.logaddexp.reduce(x.astype(np.float64), 1, keepdims=True)
    y = run(device, [node("ReduceLogSumExp", "x", axes=[1])], opset=17, x=x)
    np.testing.assert_allclose(y, total, 1e-6, 1e-7)

    expected = -np.logaddexp(0, x[:, ::-1].astype(np.float64) - x)
    np.testing.assert_allclose(run(device, [node("LogSoftmax", "x")], x=x), expected, 1e-5)
    y = run_tflite(device, tflite.single("LOG_SOFTMAX", [x]))
    np.testing.assert_allclose(y, expected, 1e-5)
