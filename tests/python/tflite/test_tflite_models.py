"""Whole TFLite files: real ones, weight-only quantisation, open shapes and bad files."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from PIL import Image

import redpoll
from oracle import assert_close, random_array
from tflite_oracle import (
    Graph,
    Operand,
    assert_matches_litert,
    assert_streams_as_litert,
    constant,
    example_input,
    options,
    output,
    single,
    with_bias_axes_repaired,
)

REAL_MODELS = [
    "blazeface_short_range",
    "micro_speech_int8",
    "mlperf_anomaly_int8",
    "mlperf_kws_int8",
    "mlperf_resnet8_float",
    "mlperf_resnet8_int8",
    "mlperf_vww_float",
    "mobilenet_v1_025_128_uint8",
    "person_detect_int8",
    "selfie_segmentation",
]


@pytest.mark.parametrize("name", REAL_MODELS)
@pytest.mark.gpu_sample(8)
def test_a_real_model_matches_litert(name, models, fast_device):
    content = (models / f"{name}.tflite").read_bytes()
    if name == "person_detect_int8":
        content = with_bias_axes_repaired(content)
    ports = redpoll.InferenceSession(content, "reference").get_inputs()
    feeds = {port.name: example_input(models, port) for port in ports}
    # Only LiteRT's default delegate has MediaPipe's transposed convolution.
    resolver = OpResolverType.AUTO if "selfie" in name else OpResolverType.BUILTIN_REF
    assert_matches_litert(content, feeds, fast_device, 1, resolver)


@pytest.mark.parametrize(
    "name",
    [
        "face_detection_full_range_sparse",
        "keras3_lstm",
        "lstm_int8",
        "lstm_one_frame",
        "spectrogram",
        "wake_word_streaming_int8",
    ],
)
@pytest.mark.gpu_sample(6)
def test_a_real_model_matches_litert_over_five_runs(name, models, fast_device):
    content = (models / f"tflite/{name}.tflite").read_bytes()
    session = redpoll.InferenceSession(content, fast_device)
    (port,) = session.get_inputs()
    shape, rng = [size or 1 for size in port.shape], np.random.default_rng(0)
    scale = 1 if port.dtype == "float32" else 127
    stream = [{port.name: (scale * rng.uniform(-1, 1, shape)).astype(port.dtype)} for _ in range(5)]
    assert_streams_as_litert(session, content, stream)


@pytest.mark.gpu_sample(4)
def test_the_person_detector_tells_its_samples_apart(models, fast_device):
    session = redpoll.InferenceSession(models / "person_detect_int8.tflite", fast_device)
    for sample, expected in (("no_person_96.bmp", 0), ("person_96.bmp", 1)):
        # As in the example that the model comes from, the pixels' bytes are read as signed.
        pixels = np.asarray(Image.open(models / sample)).view(np.int8).reshape(1, 96, 96, 1)
        (scores,) = session.run(None, {session.get_inputs()[0].name: pixels})
        assert scores.argmax() == expected


@pytest.mark.parametrize("storage", ["float32", "float16", "int8", "int8 by channel"])
def test_stored_weights_mean_the_numbers_they_stand_for(storage, device):
    x, exact, bias = random_array(3, 37), random_array(5, 37), random_array(5)
    graph = Graph()
    if storage == "float32":
        weights, meant = constant(exact), exact
    elif storage == "float16":
        weights = graph.add("DEQUANTIZE", [constant(exact, np.float16)], None, [output()])
        meant = exact.astype(np.float16)
    else:
        scales = np.abs(exact).max(axis=None if storage == "int8" else 1).reshape(-1, 1) / 127
        weights = Operand(np.rint(exact / scales).astype(np.int8), "constant", scales.ravel())
        meant = weights.array * scales
    graph.add("FULLY_CONNECTED", [x, weights, constant(bias)], options("FullyConnected"))
    (actual,) = redpoll.InferenceSession(graph.serialise(), device).run(None, graph.feeds)
    assert_close(actual, x @ meant.astype(np.float32).T + bias)


def test_a_signature_opens_a_dimension(device):
    graph = single("SOFTMAX", [random_array(1, 5)], options("Softmax", beta=1.0))
    graph.graph.tensors[0].shapeSignature = [-1, 5]
    assert_matches_litert(graph.serialise(), {"t0": random_array(3, 5)}, device)
    with pytest.raises(redpoll.Error, match=r"expected the shape \[\?, 5\], got \[3, 4\]"):
        redpoll.InferenceSession(graph.serialise(), device).run(None, {"t0": random_array(3, 4)})


def test_tensors_with_one_name_are_told_apart():
    graph = single("SUB", [random_array(3), random_array(3, seed=1)])
    for tensor in graph.graph.tensors:
        tensor.name = "x"
    session = redpoll.InferenceSession(graph.serialise(), "reference")
    left, right = graph.feeds.values()
    assert_close(session.run(None, {"x": left, "x#1": right})[0], left - right)


def test_all_unsupported_operators_are_listed():
    graph = Graph()
    graph.add("SKIP_GRAM", [graph.add("FlexErf", [random_array(3)])], None, [output()])
    with pytest.raises(redpoll.Error, match=r"(?s)2 unsupported.*FlexErf.*SKIP_GRAM \(node 't2'\)"):
        redpoll.InferenceSession(graph.serialise(), "reference")


def conv_graph():
    filters, bias = constant(random_array(2, 3, 3, 3)), constant(random_array(2))
    return single(
        "CONV_2D",
        [random_array(1, 4, 4, 3), filters, bias],
        options("Conv2D", strideW=1, strideH=1),
    )


def test_an_input_with_no_signature_takes_the_sizes_that_its_operators_do(device):
    model = conv_graph().serialise()
    assert_matches_litert(model, {"t0": random_array(2, 7, 5, 3)}, device)
    message = r"expected the shape \[1, 4, 4, 3\], got \[1, 3, 4, 4\], and that does not suit node"
    with pytest.raises(redpoll.ArgumentError, match=message):
        redpoll.InferenceSession(model, device).run(None, {"t0": random_array(1, 3, 4, 4)})


def test_a_truncated_file_is_refused():
    content = conv_graph().serialise()
    for size in range(8, len(content) - 8, 7):
        with pytest.raises(redpoll.Error, match="truncated or damaged"):
            redpoll.InferenceSession(content[:size], "reference")


def test_a_bad_option_names_its_node():
    graph = conv_graph()
    graph.graph.operators[0].builtinOptions.strideW = 0
    with pytest.raises(redpoll.Error, match=r"node 't3' \(CONV_2D\): its window"):
        redpoll.InferenceSession(graph.serialise(), "reference").run(None, graph.feeds)
