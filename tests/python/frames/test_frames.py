"""Frames as inputs, against OpenCV, Pillow and the standards' formulas."""

import ctypes
import itertools
import logging
import mmap
import pickle

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import armnn_files
import redpoll
import tflite_oracle
from frame_oracle import FORMATS, fitted, noise
from oracle import assert_close, make_model, node, random_array, run_onnxruntime
from redpoll import Frame
from tflite_metadata import port, with_metadata

FITS = ("stretch", "letterbox", "crop")
TURNS = list(itertools.product((0, 90, 180, 270), (False, True)))
LEVELS = {"mean": 0, "std": 1}


def identity(shape, dtype=np.float32):
    return make_model([node("Identity", "x")], {"x": (dtype, shape)})


def convert(device, data, frame, shape, dtype=np.float32):
    session = redpoll.InferenceSession(identity(shape, dtype), device, frames=frame)
    return session.run(None, {"x": data})[0]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.gpu_sample(9)
def test_formats_and_fits_agree_with_opencv(device, kind):
    sizes = [((37, 23, 5), (16, 19)), ((64, 48, 0), (21, 13)), ((7, 9, 2), (35, 18))]
    for ((width, height, gap), size), fit in itertools.product(sizes, FITS):
        given = noise(kind, width, height, gap)
        frame = Frame(kind, width, height, stride=gap and given.stride, fit=fit, **LEVELS)
        actual = convert(device, given.data, frame, [size[1], size[0], 3])
        assert_allclose(actual, fitted(given.rgb, *size, fit), atol=1)


@pytest.mark.parametrize(("width", "height"), [(1, 1), (1, 4), (5, 1), (2, 2), (3, 3)])
def test_tiny_frames(width, height):
    for kind in FORMATS:
        given = noise(kind, width, height)
        actual = convert("cpu", given.data, Frame(kind, width, height, **LEVELS), [6, 5, 3])
        assert_allclose(actual, fitted(given.rgb, 5, 6), atol=1)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.gpu_sample(3)
def test_turns_mirrors_and_crops(device, fit):
    given = noise("nv12", 41, 30)
    for (turn, mirror), crop in zip(TURNS, itertools.cycle([None, (3, 5, 30, 18), (-4, 9, 9, 37)])):
        settings = {"fit": fit, "crop": crop, "turn": turn, "mirror": mirror, "padding": 114}
        frame = Frame("nv12", 41, 30, **settings, **LEVELS)
        actual = convert(device, given.data, frame, [1, 3, 15, 18])[0].transpose(1, 2, 0)
        assert_allclose(actual, fitted(given.rgb, 18, 15, **settings), atol=1)


@pytest.mark.parametrize(
    ("colour_space", "red", "blue"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)]
)
@pytest.mark.parametrize("span", ["video", "full"])
@pytest.mark.gpu_sample(4)
def test_colour_spaces_invert_the_standards_encodings(device, colour_space, red, blue, span):
    data = np.random.default_rng(0).integers(0, 256, (9, 7, 4), np.uint8)
    yuv = np.stack(
        [data[..., ::2].reshape(9, 14), *(data[..., i].repeat(2, 1) for i in (1, 3))], -1
    )
    luma = np.array([red, 1 - red - blue, blue])
    encoding = np.stack(
        [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    )
    black, steps = (16, [219, 224, 224]) if span == "video" else (0, 255)
    expected = ((yuv - np.array([black, 128, 128])) / steps @ np.linalg.inv(encoding).T).clip(0, 1)
    frame = Frame("yuyv", 14, 9, colour_space=colour_space, range=span)
    assert_allclose(convert(device, data, frame, [9, 14, 3]), expected, atol=1e-5)


@pytest.mark.parametrize("size", [(7, 5), (60, 50), (1, 26)])
@pytest.mark.gpu_sample(3)
def test_antialiasing_agrees_with_pillow(device, size):
    given = noise("bgr", 53, 38)
    planes = [Image.fromarray(np.float32(plane)) for plane in given.rgb.transpose(2, 0, 1)]
    resizers = [
        ({}, lambda plane: plane.resize(size, Image.BILINEAR)),
        ({"fit": "crop"}, lambda plane: ImageOps.fit(plane, size, Image.BILINEAR)),
        ({"crop": (-9, 4, 40, 45)}, lambda p: p.crop((-9, 4, 40, 45)).resize(size, Image.BILINEAR)),
    ]
    for settings, resize in resizers:
        frame = Frame("bgr", 53, 38, antialias=True, **settings, **LEVELS)
        actual = convert(device, given.data, frame, [1, 3, size[1], size[0]])
        assert_allclose(actual[0], [np.asarray(resize(plane)) for plane in planes], atol=5e-3)


@pytest.mark.parametrize("kind", FORMATS)
def test_nothing_past_the_buffer_is_read(kind):
    """The CPU loads whole words. A camera's buffer may end where its mapping does."""
    given = noise(kind, 9, 5)
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    data = pages[mmap.PAGESIZE - given.data.size : mmap.PAGESIZE]
    data[:] = given.data
    actual = convert("cpu", data, Frame(kind, 9, 5, **LEVELS), [5, 9, 3])
    assert_allclose(actual, given.rgb, atol=1)


def test_planes_may_lie_anywhere_in_a_larger_buffer():
    given = noise("i420", 10, 6)
    y, u, v = np.split(given.data, [60, 75])
    data = np.full(200, 77, np.uint8)
    data[:60] = y
    data[128:152].reshape(3, 8)[:, :5] = u.reshape(3, 5)
    data[64:88].reshape(3, 8)[:, :5] = v.reshape(3, 5)
    frame = Frame("i420", 10, 6, chroma_stride=8, plane_offsets=(128, 64), byte_size=200, **LEVELS)
    assert_allclose(convert("cpu", data, frame, [6, 10, 3]), given.rgb, atol=1)


@pytest.mark.gpu_sample(2)
def test_channels(fast_device):
    given = noise("bgra", 9, 7)
    bgra = given.data.reshape(7, 9, 4)
    frame = Frame("bgra", 9, 7, **LEVELS)
    assert_array_equal(convert(fast_device, bgra, frame, [7, 9, 4]), bgra[..., [2, 1, 0, 3]])
    grey = cv2.cvtColor(np.float32(bgra), cv2.COLOR_BGRA2GRAY)
    assert_allclose(convert(fast_device, bgra, frame, [1, 1, 7, 9])[0, 0], grey, atol=1e-3)

    frame = Frame("rgb", 9, 7, bgr=True, mean=[1, 20, 300, 5], std=[2, 3, 4, 5])
    expected = (np.dstack([given.rgb[..., ::-1], np.full((7, 9), 255)]) - frame.mean) / frame.std
    assert_allclose(convert(fast_device, given.rgb, frame, [7, 9, 4]), expected, atol=1e-4)

    data = noise("nv12", 8, 6).data
    luma = convert(fast_device, data, Frame("nv12", 8, 6), [6, 8, 1])
    assert_allclose(luma.ravel(), ((data[:48] - 16.0) / 219).clip(0, 1), atol=1e-6)


def test_types_and_shapes():
    rgb = noise("rgb", 4, 3).rgb
    frame = Frame("rgb", 4, 3)
    assert_array_equal(
        convert("cpu", rgb, frame, ["n", 3, "h", "w"], np.uint8)[0], rgb.transpose(2, 0, 1)
    )
    last = Frame("rgb", 4, 3, channel_axis="last")
    assert_array_equal(convert("cpu", rgb, last, [3, 4, 3], np.int8), rgb.astype(int) - 128)
    assert_allclose(convert("cpu", rgb, last, [3, 4, 3], np.float16), rgb / 255, atol=1e-3)
    turned = Frame("rgb", 4, 3, turn=-90, crop=(0, 0, 2, 3))
    assert_array_equal(convert("cpu", rgb, turned, ["h", "w", 3], np.int32), np.rot90(rgb[:, :2]))
    assert convert("cpu", rgb, Frame("rgb", 4, 3, shape=(1, 3, 8, 6)), None).shape == (1, 3, 8, 6)
    deep = np.random.default_rng(0).integers(0, 65536, (5, 6, 4), np.uint16)
    assert_allclose(convert("cpu", deep, Frame("rgba16", 6, 5), [5, 6, 4]), deep / 65535, atol=1e-6)


@pytest.mark.gpu_sample(2)
def test_a_quantised_tflite_input(device):
    given = noise("nv21", 33, 21)
    x = tflite_oracle.quantised((1, 8, 10, 3), np.int8, 0.01, -20)
    model = tflite_oracle.single("DEQUANTIZE", [x], outputs=[tflite_oracle.output()]).serialise()
    session = redpoll.InferenceSession(
        model, device, frames=Frame("nv21", 33, 21, mean=120, std=100)
    )
    (actual,) = session.run(None, {session.get_inputs()[0].name: given.data})
    expected = ((fitted(given.rgb, 10, 8) - 120) / 100).clip(-1.08, 1.47)
    assert_allclose(actual[0], expected, atol=0.005 + 0.01)
    assert abs(np.mean(actual[0] - expected)) < 1e-3  # It rounds, and does not truncate.


@pytest.mark.gpu_sample(2)
@pytest.mark.parametrize("scale", [np.float32(1 / 127.5), np.nextafter(np.float32(1 / 127.5), 0)])
def test_the_usual_quantisation_keeps_levels_apart_though_all_are_near_ties(device, scale):
    levels = np.arange(256, dtype=np.uint8)
    frame = Frame("grey", 16, 16, mean=127.5, std=127.5, scale=float(scale), zero_point=-1)
    expected = np.rint((levels - 127.5) / 127.5 / float(scale) - 1).clip(-128, 127)
    assert len(set(expected)) > 250
    assert_array_equal(convert(device, levels, frame, [16, 16, 1], np.int8).ravel(), expected)


def test_the_metadatas_normalisation_is_the_default():
    rgb = noise("rgb", 5, 4).rgb
    graph = tflite_oracle.single("NEG", [random_array(1, 4, 5, 3)])
    model = with_metadata(graph, [port((10, 20, 30), (2,))], [])
    for settings, expected in [({}, (rgb - np.array([10, 20, 30])) / 2), ({"std": 5}, rgb / 5)]:
        session = redpoll.InferenceSession(model, "cpu", frames=Frame("rgb", 5, 4, **settings))
        (actual,) = session.run(None, {session.get_inputs()[0].name: rgb})
        assert_allclose(-actual[0], expected, atol=1e-4)
        assert session.metadata.properties["version"] == "v2"


def test_an_input_with_an_initializer_can_still_be_fed():
    inputs = {"x": (np.float32, [5, 6, 3]), "gain": (np.float32, [1])}
    model = make_model([node("Mul", "x gain")], inputs, constants={"gain": np.float32([2])})
    session = redpoll.InferenceSession(model, "cpu", frames=Frame("grey", 2, 2, moving_crop=True))
    feeds = {"x": np.full(4, 255, np.uint8), "x.crop": [0, 0, 2, 2]}
    assert_allclose(session.run(None, feeds)[0], 2, atol=1e-5)
    assert_allclose(session.run(None, feeds | {"gain": [7]})[0], 7, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 6, 5, 3), (1, 3, 6, 5)])
def test_an_arm_nn_input(shape):
    given = noise("yuyv", 13, 11)
    model = armnn_files.single("Abs", [random_array(*shape)]).serialise()
    session = redpoll.InferenceSession(model, "cpu", frames=Frame("yuyv", 13, 11, mean=128, std=1))
    (actual,) = session.run(None, {"x0": given.data})
    image = actual[0] if shape[3] == 3 else actual[0].transpose(1, 2, 0)
    assert_allclose(image, abs(fitted(given.rgb, 5, 6) - 128), atol=1)


@pytest.mark.parametrize(("turn", "mirror"), [(0, False), (90, False), (180, True)])
@pytest.mark.gpu_sample(3)
def test_a_convolution_reads_the_sample_where_it_lies(fast_device, turn, mirror):
    given = noise("rgb", 31, 22)
    conv = node("Conv", "x w", pads=[1, 1, 1, 1], strides=[2, 2])
    model = make_model(
        [conv], {"x": (np.float32, [1, 3, 12, 14])}, constants={"w": random_array(8, 3, 3, 3)}
    )
    session = redpoll.InferenceSession(
        model, fast_device, frames=Frame("rgb", 31, 22, turn=turn, mirror=mirror)
    )
    x = fitted(given.rgb, 14, 12, turn=turn, mirror=mirror).transpose(2, 0, 1)[None] / 255
    assert_close(session.run(None, {"x": given.data})[0], run_onnxruntime(model, {"x": x})[0])
    layers = session.profile({"x": given.data})
    assert [layer.primitive for layer in layers[:2]] == ["sample", "conv"]


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.gpu_sample(3)
def test_a_crop_that_moves_and_grows_is_planned_once(device, fit, caplog):
    caplog.set_level(logging.DEBUG, "redpoll")
    given = noise("i420", 45, 31)
    frame = Frame("i420", 45, 31, moving_crop=True, fit=fit, padding=7, **LEVELS)
    session = redpoll.InferenceSession(identity([12, 17, 3]), device, frames=frame)
    random = np.random.default_rng(0)
    for _ in range(12):
        corner = random.integers(-10, 30, 2)
        crop = [*corner.tolist(), *(corner + random.integers(1, 50, 2)).tolist()]
        (actual,) = session.run(None, {"x": given.data, "x.crop": crop})
        assert_allclose(actual, fitted(given.rgb, 17, 12, fit, crop, padding=7), atol=1)
    for crop in ([5, 5, 5, 9], [9, 0, 2, 4], [0, np.nan, 4, 4], [0, 0, np.inf, 4], [99, 0, 120, 9]):
        assert_array_equal(session.run(None, {"x": given.data, "x.crop": crop})[0], 7)
    assert caplog.text.count("planning for new") == 1


def test_a_moving_crop_may_be_antialiased(device):
    given = noise("grey", 50, 40)
    frame = Frame("grey", 50, 40, moving_crop=True, antialias=True, **LEVELS)
    session = redpoll.InferenceSession(identity([1, 1, 6, 7]), device, frames=frame)
    picture = Image.fromarray(np.float32(given.rgb[..., 0]))
    for crop in [(0, 0, 50, 40), (8, 9, 11, 30), (-20, -10, 70, 60)]:
        (actual,) = session.run(None, {"x": given.data, "x.crop": crop})
        assert_allclose(actual[0, 0], picture.crop(crop).resize((7, 6), Image.BILINEAR), atol=5e-3)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(("turn", "mirror"), TURNS)
def test_points_map_back_to_where_their_pixels_came_from(fit, turn, mirror):
    """A pixel of this frame holds its own coordinates, which the filter interpolates exactly."""
    rows, columns = np.indices((90, 120))
    ramps = np.uint8(np.dstack([columns, rows, np.full_like(rows, 255)]))
    crop = (10.5, 21, 101, 70.25)
    frame = Frame("rgb", 120, 90, moving_crop=True, fit=fit, turn=turn, mirror=mirror, **LEVELS)
    session = redpoll.InferenceSession(identity([16, 19, 3]), "cpu", frames=frame)
    (image,) = session.run(None, {"x": ramps, "x.crop": crop})
    shown = image[..., 2] > 254
    centres = np.indices((16, 19))[::-1].transpose(1, 2, 0) + 0.5
    points = session.map_points(centres, crop=crop)
    assert shown.sum() > 100
    assert_allclose(points[shown], image[shown][:, :2] + 0.5, atol=1e-3)
    assert_array_equal(((crop[:2] < points) & (points < crop[2:])).all(-1), shown)

    box = np.concatenate([centres[3, 4], centres[9, 12]]) / [19, 16, 19, 16]
    corners = points[[3, 9], [4, 12]]
    mapped = session.map_boxes([box], "fractions", crop=crop)
    assert_allclose(mapped, [[*corners.min(0), *corners.max(0)]], atol=1e-3)


def test_two_frames_beside_state_survive_a_pickle():
    image = (np.float32, [1, 3, 5, 6])
    nodes = [node("Sub", "left right", "d"), node("Add", "d sum")]
    model = make_model(nodes, {"left": image, "right": image, "sum": image})
    left, right = noise("rgb", 12, 10), noise("grey", 9, 9)
    frames = [
        Frame("rgb", 12, 10, input="left", moving_crop=True),
        Frame("grey", 9, 9, input="right"),
    ]
    session = redpoll.InferenceSession(model, "cpu", frames=frames, states={"sum": "y"})
    feeds = {"left": left.rgb, "left.crop": [0, 0, 12, 10], "right": right.data}
    session.run(None, feeds)
    copy = pickle.loads(pickle.dumps(session))
    copy.run(None, feeds)
    step = (fitted(left.rgb, 6, 5) - fitted(right.rgb, 6, 5)) / 255
    assert_allclose(copy.read_state("sum")[0].transpose(1, 2, 0), 2 * step, atol=1e-5)
    assert_allclose(copy.clone().map_points([6, 5], input="right"), [9, 9])
    with pytest.raises(redpoll.ArgumentError, match="several frames"):
        copy.map_points([0, 0])
    with pytest.raises(redpoll.ArgumentError, match="crop moves"):
        copy.map_points([0, 0], input="left")


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ({"format": "nv13"}, None, "'nv12' or 'nv21'"),
        ({"width": 0}, None, "cannot have 0x6 pixels"),
        ({"stride": 7}, None, "a row takes 8 bytes"),
        ({"byte_size": 71}, None, "take 72 bytes"),
        ({"plane_offsets": [40]}, None, "plane 2 starts at byte 40"),
        ({"width": 1 << 20, "height": 1 << 20}, None, "under 2 GiB"),
        ({"crop": (4, 0, 2, 2)}, None, "left, top, right and bottom"),
        ({"crop": (0, 0, 2, 2), "moving_crop": True}, None, "either fixed or moving"),
        ({"turn": 45}, None, "got 45"),
        ({"mean": [1, 2]}, None, "the mean has 2 values, but the input has 3"),
        ({"std": 0}, None, "the std cannot be 0"),
        ({"scale": 0.5}, None, "float32 cannot have the scale"),
        ({"input": "z"}, None, "expected an input named 'x'"),
        ({"shape": (1, 3, 9, 9)}, None, r"expected the shape \[1, 3, 5, 5\]"),
        ({}, [2, 3, 5, 5], "one batch"),
        ({}, [1, 784], "one batch"),
        ({}, ["n", 5, 5], "channels or a batch"),
    ],
)
def test_refusals(settings, shape, message):
    frame = Frame(**{"format": "nv12", "width": 8, "height": 6} | settings)
    with pytest.raises(redpoll.Error, match=message):
        redpoll.InferenceSession(identity(shape or [1, 3, 5, 5]), "cpu", frames=frame)


@pytest.mark.parametrize("shape", [(71,), (8, 9), (6, 8, 3)])
def test_an_array_that_is_some_other_frame(shape):
    session = redpoll.InferenceSession(identity([1, 3, 5, 5]), "cpu", frames=Frame("nv12", 8, 6))
    session.run(None, {"x": np.zeros((9, 8), np.uint8)})
    with pytest.raises(redpoll.ArgumentError, match="a frame of 8x6 nv12 is 72 of uint8"):
        session.run(None, {"x": np.zeros(shape, np.uint8)})
