"""A decoder's keys and values, kept as state that grows in place, or fed by hand."""

import functools
import logging
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest

import decoders
import redpoll
from decoders import Decoder, feed_by_hand, steps
from oracle import FP16_TOLERANCE, assert_close, parse_model, random_array

FORMS = {
    "group query": lambda: Decoder.of(decoders.group_query),
    "concatenated": lambda: Decoder.of(decoders.concatenated),
    "window and cap": lambda: Decoder.of(decoders.group_query, window=4, softcap=2.0),
    "fused GPT": lambda: Decoder.of(decoders.fused_gpt),
    "standard": lambda: Decoder.of(decoders.standard),
    "halves": lambda: Decoder.of(decoders.group_query, np.float16),
}
COMMON_FORMS = ["group query", "concatenated"]
SHORT = (5, 1, 1, 1)
# The cache outgrows its first room at a token, and its second in the middle of a prompt.
LONG = (254, 1, 1, 1, 300, 1)


@pytest.fixture(params=["cpu", "vulkan"])
def sampled_device(request, require_device):
    """A software OpenCL takes a second over each new kernel, so it runs only one decoder."""
    return require_device(request.param)


@functools.cache
def expected_of(form, counts):
    decoder = FORMS[form]()
    oracle = onnxruntime.InferenceSession(decoder.model)
    return decoder, *feed_by_hand(oracle, decoder, steps(*counts))


def open_decoder(decoder, device="cpu", **options):
    return redpoll.InferenceSession(decoder.model, device, states="cache", **options)


def check_stream(form, counts, device):
    decoder, logits, cache = expected_of(form, counts)
    session = open_decoder(decoder, device)
    tolerance = [FP16_TOLERANCE] if form == "halves" else []
    for feeds, expected in zip(steps(*counts), logits, strict=True):
        assert_close(session.run(None, feeds)[0], expected, *tolerance)
    for name, expected in cache.items():
        assert_close(session.read_state(name), expected, *tolerance)
    return session


@pytest.mark.parametrize("form", FORMS)
def test_a_cache_outgrows_its_room(form):
    check_stream(form, LONG, "cpu")


def test_a_cache_as_state_on_each_device(device):
    check_stream("group query", (1, 1, 1), device)


def test_a_concatenated_cache_as_state(sampled_device):
    check_stream("concatenated", (1, 1, 1), sampled_device)


def test_a_cache_on_a_gpu_outgrows_its_room(require_device):
    check_stream("group query", (1,) * 258, require_device("vulkan"))


@pytest.mark.parametrize("form", FORMS)
def test_a_cache_fed_by_hand(form):
    counts = (*SHORT, 1, 1, 3)
    decoder, logits, cache = expected_of(form, counts)
    session = redpoll.InferenceSession(decoder.model, "cpu")
    results, last = feed_by_hand(session, decoder, steps(*counts))
    pairs = zip([*results, *last.values()], [*logits, *cache.values()], strict=True)
    for actual, expected in pairs:
        assert_close(actual, expected, *[FP16_TOLERANCE] * (form == "halves"))


def count_plans(session, all_feeds, caplog):
    with caplog.at_level(logging.DEBUG, "redpoll"):
        caplog.clear()
        for feeds in all_feeds:
            session.run(None, feeds)
    return sum("planning for new" in record.getMessage() for record in caplog.records)


def test_all_tokens_replay_one_plan(caplog):
    session = open_decoder(FORMS["group query"]())
    assert count_plans(session, steps(5, *[1] * 40), caplog) == 2
    session.reset()
    assert count_plans(session, steps(5, *[1] * 251), caplog) == 0


@pytest.mark.parametrize("form", COMMON_FORMS)
def test_a_token_copies_none_of_the_cache(form):
    session = open_decoder(FORMS[form]())
    prompt, *tokens = steps(200, 1, 1)
    session.run(None, prompt)
    session.run(None, tokens[0])
    cache_bytes = session.read_state("past_key_values.0.key").nbytes
    large = [layer for layer in session.profile(tokens[1]) if layer.bytes > cache_bytes]
    assert [layer.primitive for layer in large] == ["attention"] * decoders.LAYERS


@pytest.mark.parametrize("form", COMMON_FORMS)
def test_a_cache_fed_by_hand_is_copied_once(form):
    decoder = FORMS[form]()
    prompt, token = steps(200, 1)
    session = redpoll.InferenceSession(decoder.model, "cpu")
    _, cache = feed_by_hand(session, decoder, [prompt])
    copied = sum(layer.bytes for layer in session.profile(token | cache) if layer.kernel == "copy")
    assert 2 < copied / sum(value.nbytes for value in cache.values()) < 2.2


def with_output(decoder, *nodes):
    model = onnx.load_from_string(decoder.model)
    model.graph.node.extend(onnx.parser.parse_node(text) for text in nodes)
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("seen"))
    return Decoder(model.SerializeToString(), decoder.empty_cache)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seen = Size(attention_mask)", 7),
        ("seen = ReduceMin<keepdims = 0>(attention_mask)", 1),
        ('seen = Size("past_key_values.1.key")', 6 * 32),
        ('seen = Size("present.0.value")', 7 * 32),
    ],
)
def test_nothing_is_padded_that_another_node_could_see(text, expected):
    session = open_decoder(with_output(FORMS["group query"](), text))
    assert [session.run(["seen"], feeds) for feeds in steps(5, 1, 1)][-1] == [expected]


@pytest.mark.parametrize("form", COMMON_FORMS)
def test_a_present_can_be_an_output_too(form):
    decoder, _, cache = expected_of(form, SHORT)
    session = open_decoder(decoder, outputs=["present.1.key"])
    results = [session.run(None, feeds) for feeds in steps(*SHORT)]
    assert_close(results[-1][0], cache["past_key_values.1.key"])


@pytest.mark.parametrize("form", COMMON_FORMS)
def test_a_failed_run_leaves_the_cache(form, sampled_device):
    decoder, logits, _ = expected_of(form, (1, 1, 1))
    session = open_decoder(decoder, sampled_device)
    for feeds, expected in zip(steps(1, 1, 1), logits, strict=True):
        with pytest.raises(redpoll.ArgumentError, match="index"):
            session.run(None, feeds | {"input_ids": feeds["input_ids"] + decoders.WORDS})
        assert_close(session.run(None, feeds)[0], expected)


@pytest.mark.parametrize("form", COMMON_FORMS)
def test_a_stream_goes_on_after_a_pickle_a_write_or_a_reset(form):
    decoder, logits, _ = expected_of(form, SHORT)
    session, all_feeds = open_decoder(decoder), list(steps(*SHORT))
    for feeds in all_feeds[:3]:
        session.run(None, feeds)
    assert_close(pickle.loads(pickle.dumps(session)).run(None, all_feeds[3])[0], logits[3])
    for name in decoder.empty_cache:
        session.write_state(name, session.read_state(name)[:, :, :-1])
    assert_close(session.run(None, all_feeds[2])[0], logits[2])
    session.reset()
    assert_close(session.run(None, all_feeds[0])[0], logits[0])


def test_a_batch_of_prompts_may_be_padded_at_its_end():
    decoder = FORMS["group query"]()
    ids = np.arange(8).reshape(2, 4)
    mask = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 1]])
    session = open_decoder(decoder)
    session.run(None, {"input_ids": ids, "attention_mask": mask[:, :4]})
    (logits,) = session.run(None, {"input_ids": np.array([[9], [9]]), "attention_mask": mask})
    alone = {"input_ids": np.array([[4, 5, 9]]), "attention_mask": mask[:1, :3]}
    (expected,), _ = feed_by_hand(onnxruntime.InferenceSession(decoder.model), decoder, [alone])
    assert_close(logits[1, 0], expected[0, 2])


def test_a_mask_that_is_too_long_is_refused():
    session = open_decoder(FORMS["group query"]())
    prompt, token, later = steps(5, 1, 1)
    session.run(None, prompt)
    session.run(None, token)
    with pytest.raises(redpoll.ArgumentError, match="length of 8, but there are 6 past tokens"):
        session.run(None, later | {"attention_mask": np.ones((1, 8), np.int64)})


def test_only_one_node_writes_into_a_state(sampled_device):
    """The others see the state's room as they would any tensor's end."""
    model = parse_model("""
        g (float[2, n] x, float[2, before] past) => (float[2, after] present, float[2, after] y) {
            negated = Neg(x)
            present = Concat<axis = 1>(past, x)
            y = Concat<axis = 1>(past, negated)
        }""")
    session = redpoll.InferenceSession(model, sampled_device, states="cache")
    x = random_array(2, 9)
    for end in range(3, 10, 3):
        (y,) = session.run(None, {"x": x[:, end - 3 : end]})
        np.testing.assert_array_equal(y, np.hstack([x[:, : end - 3], -x[:, end - 3 : end]]))
    np.testing.assert_array_equal(session.read_state("past"), x)


def test_a_later_stage_sees_what_was_appended():
    model = parse_model("""
        g (float[n] x, float[before] past) => (float[after] present, int64[1, found] y) {
            present = Concat<axis = 0>(past, x)
            y = NonZero(present)
        }""")
    session = redpoll.InferenceSession(model, "cpu", states="cache")
    results = [session.run(None, {"x": np.float32(x)})[0] for x in ([0, 1], [1], [0, 2])]
    assert results[-1].tolist() == [[1, 2, 4]]


def test_one_shape_may_meet_several_answers():
    """Each lowering after the second resumes at the question, when the state has already grown."""
    model = parse_model("""
        g (float[3] x, float[before] past) => (float[after] present, int64[1, found] y) {
            present = Concat<axis = 0>(past, x)
            other = Concat<axis = 0>(past, x)
            y = NonZero(other)
        }""")
    session = redpoll.InferenceSession(model, "cpu", states="cache")
    for count in 0, 0, 1, 2, 3:
        session.write_state("past", np.float32([5]))
        x = np.float32(np.arange(3) < count)
        assert session.run(None, {"x": x})[0].tolist() == [list(range(count + 1))]
        assert session.read_state("past").tolist() == [5, *x]


def test_an_encoders_keys_stay_as_they_were_written(sampled_device):
    model = parse_model("""
        g (float[2] x, float[a] past_self, float[b] past_cross)
                => (float[c] present_self, float y) {
            present_self = Concat<axis = 0>(past_self, x)
            both = Concat<axis = 0>(present_self, past_cross)
            y = ReduceSum<keepdims = 0>(both)
        }""")
    session = redpoll.InferenceSession(model, sampled_device, states="cache")
    assert [port.name for port in session.get_inputs()] == ["x"]
    session.write_state("past_cross", np.float32([10, 20, 30]))
    assert [session.run(None, {"x": np.float32([1, 2])})[0] for _ in range(3)] == [63, 66, 69]


def test_a_model_with_no_cache_says_so():
    model = parse_model("g (float[2] pasture) => (float[2] y) { y = Neg(pasture) }")
    with pytest.raises(redpoll.ArgumentError, match="the model has none"):
        redpoll.InferenceSession(model, "cpu", states="cache")
