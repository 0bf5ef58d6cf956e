"""The operators of attention and of decoders, against ONNX Runtime."""

import numpy as np
import pytest

import redpoll
from oracle import (
    FP16_TOLERANCE,
    FP32_TOLERANCE,
    assert_close,
    assert_matches_onnxruntime,
    make_model,
    node,
    random_array,
    run_onnxruntime,
)


def ints(*values):
    return np.array(values, np.int32)


def flags(*shape):
    """A mask in which each row has its first flag set."""
    mask = (random_array(*shape) > -0.5).astype(np.int32)
    mask[..., 0] = 1
    return mask


def one_node(op, inputs, outputs=1, domain="com.microsoft", dtype=np.float32, **attributes):
    """Returns a model and its feeds. An input is an array, a shape to fill at random, or None."""
    feeds = {
        f"x{i}": random_array(*x, seed=i).astype(dtype) if isinstance(x, tuple) else x
        for i, x in enumerate(inputs)
        if x is not None
    }
    names = [f"x{i}" if x is not None else "" for i, x in enumerate(inputs)]
    results = outputs if isinstance(outputs, list) else [f"y{i}" for i in range(outputs)]
    only = node(op, names, results, domain=domain, **attributes)
    return make_model([only], feeds, opset=23), feeds


def group_query(tokens, past, *, batch=1, packed=False, turned=0, rest=(), room=0, **attributes):
    """Six heads of size 16 share two. `room` makes the cache a longer buffer."""
    parts = [(batch, tokens, 96), (batch, tokens, 32), (batch, tokens, 32)]
    spare = [(0, 0), (0, 0), (0, room), (0, 0)]
    dtype = attributes.get("dtype", np.float32)
    caches = [np.pad(random_array(batch, 2, past, 16, dtype=dtype, seed=i), spare) for i in (3, 4)]
    table = (past + tokens + 3, turned // 2) if turned else None
    inputs = [
        *([(batch, tokens, 160), None, None] if packed else parts),
        *caches,
        *(ints(*[past + tokens - 1] * batch), np.array(past + tokens, np.int32)),
        *(table, table),
        *rest,
    ]
    attributes |= {"num_heads": 6, "kv_num_heads": 2, "do_rotary": int(turned > 0)}
    return one_node("GroupQueryAttention", inputs, 3, **attributes)


def attention(*rest, outputs=1, **attributes):
    inputs = [(2, 3, 8), random_array(8, 24) / 3, (24,), *rest]
    return one_node("Attention", inputs, outputs, num_heads=2, **attributes)


def multi_head(*inputs, outputs=1, **attributes):
    return one_node("MultiHeadAttention", inputs, outputs, num_heads=2, **attributes)


def standard(*inputs, outputs=1, **attributes):
    return one_node("Attention", inputs, outputs, "", **attributes)


def rotary(x, positions, pairs, **attributes):
    return one_node("RotaryEmbedding", [x, positions, (9, pairs), (9, pairs)], **attributes)


PAST = (2, 2, 2, 4, 4)
QKV = (2, 3, 8), (2, 5, 8), (2, 5, 12)
SELF = (2, 3, 8), (2, 3, 8), (2, 3, 8)
HEADS = (2, 2, 4, 4), (2, 2, 4, 4)
PLACES = np.array([[4, 0, 8], [1, 2, 3]])

# A GPU runs only these, since a software driver takes a while over each new kernel.
SAMPLED = {
    "group query, a prompt": lambda: group_query(21, 0, batch=2, turned=16, packed=True),
    "group query, a token": lambda: group_query(1, 300, batch=2, turned=16, packed=True),
}
CASES = SAMPLED | {
    "multi-head, causal with a past and a mask": lambda: multi_head(
        *SELF, (24,), flags(2, 7), None, *HEADS, outputs=3, unidirectional=1
    ),
    "group query, no past": lambda: one_node(
        "GroupQueryAttention",
        [(1, 4, 16), (1, 4, 8), (1, 4, 8), None, None, ints(3), ints(4)],
        3,
        num_heads=2,
        kv_num_heads=1,
    ),
    "group query, a later prompt": lambda: group_query(19, 70, turned=16, scale=0.3),
    "group query, a few tokens": lambda: group_query(3, 140, turned=16, rotary_interleaved=1),
    "group query, a window on a prompt": lambda: group_query(150, 0, local_window_size=7),
    "group query, a window on a token": lambda: group_query(1, 200, local_window_size=130),
    "group query, capped": lambda: group_query(5, 2, softcap=1.5),
    "group query, not causal": lambda: group_query(5, 2, causal=0),
    "group query, a longer buffer": lambda: group_query(2, 9, room=20, turned=16),
    "group query, positions": lambda: group_query(3, 6, turned=16, rest=[PLACES[:1]]),
    "group query, a bias": lambda: group_query(3, 6, rest=[None, (1, 6, 3, 9)]),
    "group query, sinks": lambda: group_query(3, 6, rest=[None, None, (6,)]),
    "group query, smooth": lambda: group_query(3, 6, smooth_softmax=1),
    "group query, halves": lambda: group_query(1, 150, turned=16, dtype=np.float16),
    "group query, a prompt in halves": lambda: group_query(20, 0, turned=16, dtype=np.float16),
    "attention, causal": lambda: attention(unidirectional=1),
    "attention, a past": lambda: attention(None, PAST, outputs=2, unidirectional=1),
    "attention, ends": lambda: attention(ints(7, 2), PAST, outputs=2),
    "attention, ends and starts": lambda: attention(ints(3, 3, 0, 1), unidirectional=1),
    "attention, flags": lambda: attention(flags(2, 7), PAST, outputs=2),
    "attention, a bias": lambda: attention(flags(2, 3), None, (2, 1, 3, 3)),
    "attention, flags for each query": lambda: attention(flags(2, 3, 3), mask_filter_value=-2.0),
    "multi-head, across": lambda: multi_head(*QKV, (28,), ints(5, 2), scale=0.2),
    "multi-head, ready keys": lambda: multi_head((2, 3, 8), *HEADS),
    "multi-head, flags for each query": lambda: multi_head(*QKV, None, flags(2, 3, 5)),
    "multi-head, a bias": lambda: multi_head(*QKV, None, None, (1, 2, 3, 5)),
    "multi-head, a token": lambda: multi_head(
        *[(2, 1, 8)] * 3, None, None, None, *HEADS, outputs=3, unidirectional=1
    ),
    "standard, causal with shared heads": lambda: standard(
        (2, 4, 30, 8), (2, 2, 30, 8), (2, 2, 30, 6), is_causal=1
    ),
    "standard, causal with a past and a mask": lambda: standard(
        *[(2, 2, 3, 4)] * 3, flags(3, 7) > 0, *HEADS, outputs=3, is_causal=1
    ),
    "rotary": lambda: rotary((2, 3, 16), PLACES, 4),
    "rotary, from an offset": lambda: rotary((2, 2, 3, 8), np.array([5]), 4, interleaved=1),
    "rotary, in part": lambda: rotary((2, 3, 20), PLACES, 3, num_heads=2, rotary_embedding_dim=6),
    "simplified norm": lambda: one_node("SimplifiedLayerNormalization", [(2, 3, 5), (5,)], 2, ""),
    "skip simplified norm": lambda: one_node(
        "SkipSimplifiedLayerNormalization",
        [(2, 3, 5), (2, 3, 5), (5,), (5,)],
        ["y", "", "", "sum"],
        epsilon=0.1,
    ),
}


def check(name, device):
    model, feeds = CASES[name]()
    tolerance = FP16_TOLERANCE if "halves" in name else FP32_TOLERANCE
    assert_matches_onnxruntime(model, feeds, device, tolerance)


@pytest.mark.parametrize("host", ["cpu", "reference"])
@pytest.mark.parametrize("name", CASES)
def test_operators(name, host):
    check(name, host)


@pytest.mark.parametrize("name", SAMPLED)
def test_operators_on_a_gpu(name, require_device):
    check(name, require_device("vulkan"))


def test_a_gpu_with_four_bindings_attends_in_one_node():
    model, feeds = CASES["group query, a token"]()
    session = redpoll.InferenceSession(model, "vulkan", device_profile="rpi4", preview=True)
    assert "attention" in [layer.primitive for layer in session.profile(feeds)]


def run(case):
    model, feeds = case
    return redpoll.InferenceSession(model, "cpu").run(None, feeds)


# ONNX Runtime lacks these forms on a CPU, so each is compared with a form that it has.


def test_packed_inputs_of_multi_head_attention():
    packed = random_array(2, 3, 2, 3, 4)
    parts = [packed[:, :, :, i].reshape(2, 3, 8) for i in range(3)]
    (expected,) = run_onnxruntime(*multi_head(*parts, (24,)))
    assert_close(run(multi_head(packed, None, None, (24,)))[0], expected)
    assert_close(run(multi_head(parts[0], packed[:, :, :, 1:].copy(), None, (24,)))[0], expected)


def test_a_mask_for_all_positions_and_a_past_of_fixed_size():
    mask, past = flags(2, 1, 9, 9), random_array(2, 2, 2, 9, 4)
    short = attention(mask[:, 0, 4:7, :7].copy(), past[:, :, :, :4].copy(), outputs=2)
    expected, present = run_onnxruntime(*short)
    y, buffer = run(attention(mask, past, None, ints(4), outputs=2, past_present_share_buffer=1))
    assert_close(y, expected)
    assert_close(buffer, np.concatenate([present, past[:, :, :, 7:]], 3))


def test_the_rotation_that_attention_has_built_in():
    case = attention(None, PAST, outputs=2, do_rotary=1)
    x, weights, bias, past = case[1].values()
    q, k, v = (x @ weights + bias).reshape(2, 3, 3, 2, 4).transpose(2, 0, 3, 1, 4)
    turn = np.exp(1j * np.arange(4, 7)[:, None] * [1, 0.01])
    q, k = ((part[..., :2] + 1j * part[..., 2:]) * turn for part in (q, k))
    q, k = (np.concatenate([part.real, part.imag], -1, dtype=np.float32) for part in (q, k))
    expected = run_onnxruntime(*standard(q, k, v.copy(), None, *past, outputs=3))[0]
    assert_close(run(case)[0], expected.transpose(0, 2, 1, 3).reshape(2, 3, 8))


def test_group_query_attention_normalises_heads():
    scales = random_array(2, 16)
    model, feeds = group_query(3, 2, turned=16, rest=[None] * 5 + [*scales])
    plain = {name: feeds[name] for name in feeds if name not in ("x14", "x15")}
    for name, scale in zip(["x0", "x1"], scales, strict=True):
        heads = feeds[name].reshape(3, -1, 16)
        heads = heads / np.sqrt(np.mean(heads**2, -1, keepdims=True) + 1e-6) * scale
        plain[name] = heads.reshape(feeds[name].shape)
    expected = run_onnxruntime(group_query(3, 2, turned=16)[0], plain)
    assert_close(run((model, feeds))[0], expected[0])


def test_the_statistics_of_a_skip_norm():
    case = one_node("SkipLayerNormalization", [(2, 3, 5), (2, 3, 5), (5,)], 4, epsilon=0.1)
    _, mean, factor, total = run(case)
    assert_close(total, case[1]["x0"] + case[1]["x1"])
    assert_close(mean, total.mean(-1, keepdims=True))
    assert_close(factor, 1 / np.sqrt(total.var(-1, keepdims=True) + np.float32(0.1)))


@pytest.mark.parametrize("name", ["reference", "cpu", "vulkan"])
def test_sequences_of_a_batch_have_their_own_lengths(name, require_device):
    """What lies past a sequence's end in its cache is never read."""
    model, feeds = group_query(1, 300, batch=2, turned=16, packed=True)
    feeds["x5"] = ints(300, 130)
    expected = run_onnxruntime(model, feeds)[0]
    feeds["x3"][1, :, 130:] = feeds["x4"][1, :, 130:] = np.nan
    session = redpoll.InferenceSession(model, require_device(name))
    assert_close(session.run(None, feeds)[0], expected)


def test_the_plain_nodes_keep_what_is_past_the_end_out_too():
    model, feeds = group_query(3, 6, room=5, smooth_softmax=1)
    expected = run_onnxruntime(model, feeds)[0]
    feeds["x3"][:, :, 6:] = feeds["x4"][:, :, 6:] = np.nan
    assert_close(run((model, feeds))[0], expected)


def test_a_query_that_sees_no_key_gives_zeros():
    mask = np.ones((40, 40), bool)
    mask[5, :6] = False
    (y,) = run(standard(*[(1, 1, 40, 4)] * 3, mask, is_causal=1))
    assert [row for row in range(40) if not y[0, 0, row].any()] == [5]


def test_causal_attention_makes_no_square_mask():
    model, feeds = standard(*[(1, 1, 3000, 4)] * 3, is_causal=1)
    session = redpoll.InferenceSession(model, "cpu", threads=1, memory_limit=4 << 20)
    (y,) = session.run(None, feeds)
    q, k, v = (x[0, 0] for x in feeds.values())
    weights = np.exp(k[:2001] @ q[2000] / 2)
    assert_close(y[0, 0, 2000], weights @ v[:2001] / weights.sum())


def test_gradients_pass_through_group_query_attention():
    model, feeds = group_query(3, 4, turned=16, local_window_size=5)
    seed = random_array(1, 3, 96, seed=9)
    names = ["x0", "x1", "x2", "x3"]
    gradients = redpoll.InferenceSession(model, "cpu").gradients(feeds, {"y0": seed}, names)
    for name in names:
        step = random_array(*feeds[name].shape, seed=5) / 100
        ends = [run_onnxruntime(model, feeds | {name: feeds[name] + s})[0] for s in (step, -step)]
        change = np.sum((ends[0] - ends[1]) * seed) / 2
        assert np.sum(gradients[name] * step) == pytest.approx(change, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x5": ints(7)}, "index 7"),
        ({"x6": np.array(8, np.int32)}, "total length is 8, but it has 4 past tokens and 3 new"),
    ],
)
def test_lengths_that_do_not_fit_the_cache_are_refused(changes, message):
    model, feeds = group_query(3, 4)
    with pytest.raises(redpoll.Error, match=f"GroupQueryAttention.*{message}"):
        run((model, feeds | changes))


def test_a_quantised_cache_is_refused():
    with pytest.raises(redpoll.UnsupportedError, match="a quantised cache is not supported"):
        run(group_query(1, 2, k_quant_type="PER_TENSOR"))
