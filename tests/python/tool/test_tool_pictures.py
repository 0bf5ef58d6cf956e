"""Pictures in and out, against Pillow."""

import io
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from oracle import node

PIXELS = np.random.default_rng(0).integers(0, 256, (13, 19, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)
ANY_SIZE = [1, 3, "height", "width"]
UNSCALED = ("--mean", 0, "--std", 1)


def encoded(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def as_tensor(picture):
    return np.atleast_3d(picture).transpose(2, 0, 1)[None].astype(np.float32)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        *[("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")],
        *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
        *[("PPM", mode, {}) for mode in ("RGB", "L")],
        ("JPEG", "RGB", {"progressive": True}),
    ],
)
def test_pixel_formats(tool, kind, mode, options):
    file = tool.write(f"Été 1.{kind}", encoded(PICTURE.convert(mode), kind, **options))
    expected = as_tensor(Image.open(file).convert("RGB"))
    assert_allclose(tool.read(file, ANY_SIZE, *UNSCALED), expected, atol=1.5 * (kind == "JPEG"))


def test_sixteen_bits_keep_their_depth(tool):
    deep = np.random.default_rng(1).integers(0, 65536, (5, 7), np.uint16)
    file = tool.write("deep.png", encoded(Image.fromarray(deep), "PNG"))
    assert_allclose(tool.read(file, [1, 1, 5, 7])[0, 0], deep / 65535, atol=1e-6)


def test_grey_stays_exact(tool):
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    file = tool.write("grey.png", encoded(Image.fromarray(levels).convert("RGB"), "PNG"))
    assert_array_equal(tool.read(file, [1, 1, 16, 16], *UNSCALED)[0, 0], levels)


def test_alpha_is_kept_or_warned_of(tool):
    picture = Image.fromarray(np.dstack([PIXELS, PIXELS[::-1, :, 0]]))
    file = tool.write("alpha.png", encoded(picture, "PNG"))
    assert_array_equal(tool.read(file, [1, 4, 13, 19], *UNSCALED), as_tensor(picture))
    assert "transparent" in tool("run", tool.identity(ANY_SIZE), "-d", "cpu", "-i", file).stderr


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_exif_orientation(tool, kind, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x10F], exif[0x112] = "maker", orientation
    file = tool.write("photo.jpg", encoded(PICTURE, kind, exif=exif))
    upright = ImageOps.exif_transpose(Image.open(file))
    assert_allclose(tool.read(file, ANY_SIZE, *UNSCALED), as_tensor(upright), atol=1.5)


@pytest.mark.parametrize("size", [(7, 5), (40, 31), (1, 26)])
def test_resizing(tool, size):
    file = tool.write("x.png", encoded(PICTURE, "PNG"))
    planes = [plane.convert("F").resize(size, Image.BILINEAR) for plane in PICTURE.split()]
    actual = tool.read(file, [1, 3, size[1], size[0]], *UNSCALED)
    assert_allclose(actual[0], np.stack(planes), atol=1e-3)


def test_layouts_and_scales(tool):
    file = tool.write("x.png", encoded(PICTURE, "PNG"))
    assert_allclose(tool.read(file, ["n", 13, 19, 3])[0], PIXELS / 255, atol=1e-6)
    assert_array_equal(tool.read(file, [13, 19, 3], dtype=np.uint8), PIXELS)
    assert_array_equal(tool.read(file, [13, 19, 3], dtype=np.int8), PIXELS.astype(int) - 128)
    grey = tool.read(file, [1, 1, 13, 19], *UNSCALED)
    assert_allclose(grey, as_tensor(PICTURE.convert("F")), atol=1e-3)
    scaled = tool.read(file, [1, 13, 19, 3], "--bgr", "--mean", "1,20,300", "--std", "2,3,4")
    assert_allclose(scaled[0], (PIXELS[..., ::-1] - [1, 20, 300]) / [2, 3, 4], atol=1e-4)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (encoded(PICTURE, "PNG")[:200], "PNG picture: the file ends early"),
        (encoded(PICTURE, "JPEG")[:-60], "JPEG picture: Premature end"),
        (encoded(PICTURE, "BMP")[:-1], "BMP picture: the file ends early"),
        (encoded(PICTURE, "PPM")[:-1], "PPM picture: the file ends early"),
        (encoded(PICTURE, "PPM") * 2, "several pictures"),
        (b"P2 1 1 9 10", "a sample is 10"),
        (b"P5 99999999999 1 255 ", "its header is damaged"),
        (encoded(PICTURE, "GIF"), "the file is a GIF"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"", "the file is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pictures(tool, contents, message):
    assert message in tool.refusal(tool.write("x.png", contents), ANY_SIZE)


def test_a_picture_that_does_not_suit_the_model(tool):
    file = tool.write("x.png", encoded(PICTURE, "PNG"))
    assert "the tensor's shape is 1x784" in tool.refusal(file, [1, 784])
    assert "or a batch of grey pictures" in tool.refusal(file, ["n", 13, 19])
    assert "--mean has 2 values, but the input has 3" in tool.refusal(
        file, ANY_SIZE, "--mean", "1,2"
    )


@pytest.mark.parametrize("extension", ["png", "bmp", "jpg", "ppm"])
@pytest.mark.parametrize(("mode", "shape"), [("RGB", ANY_SIZE), ("L", [1, 13, 19, 1])])
def test_saving(tool, extension, mode, shape):
    ramps = np.add.outer(np.arange(13) * 5, np.arange(19) * 4)[..., None] + [0, 50, 100]
    smooth = Image.fromarray(ramps.astype(np.uint8)).convert(mode)
    file = tool.write("x.png", encoded(smooth, "PNG"))
    tool("run", tool.identity(shape), "-d", "cpu", "--bgr", "-i", file, "-o", f"y.{extension}")
    saved = Image.open(tool.folder / f"y.{extension}").convert(mode)
    assert_allclose(as_tensor(saved), as_tensor(smooth), atol=4 * (extension == "jpg"))


def test_output_range(tool):
    file = tool.write("x.png", encoded(PICTURE, "PNG"))
    arguments = ["run", tool.identity(ANY_SIZE), "-d", "cpu", "-i", file, *UNSCALED, "-o", "y.png"]
    assert "give their range with --output-range" in tool(*arguments).stderr
    assert "warning" not in tool(*arguments, "--output-range", "0,255").stderr
    assert_array_equal(Image.open(tool.folder / "y.png"), PIXELS)


def test_a_warning_cannot_land_in_a_file_when_standard_error_is_closed(tool):
    file = tool.write("x.png", encoded(PICTURE, "PNG"))
    arguments = ["run", tool.identity(ANY_SIZE), "-d", "cpu", "-i", file, *UNSCALED, "-o", "y.png"]
    tool(*arguments, preexec_fn=lambda: os.close(2))
    assert Image.open(tool.folder / "y.png").size == PICTURE.size


def test_scaling_without_a_picture_is_warned_of(tool):
    done = tool("run", tool.identity([2]), "-d", "cpu", "-i", "1,2", "--mean", 5)
    assert "no input is a picture" in done.stderr


def test_an_output_that_is_no_picture(tool):
    model = tool.model([node("Relu", "x")], {"x": (np.float32, [3])})
    assert "shape is 3" in tool.error("run", model, "-d", "cpu", "-i", "1,2,3", "-o", "y.png")
    assert not list(tool.folder.glob("y.png*"))


@pytest.mark.parametrize("size", [(8, 8), (30, 12)])
def test_fits(tool, size):
    file = tool.write("x.png", encoded(PICTURE, "PNG"))
    planes = [plane.convert("F") for plane in PICTURE.split()]
    shape = [1, 3, size[1], size[0]]
    cropped = [ImageOps.fit(plane, size, Image.BILINEAR) for plane in planes]
    assert_allclose(tool.read(file, shape, "--fit", "crop", *UNSCALED)[0], cropped, atol=1e-3)

    expected = np.full(shape[1:], 114, np.float32)
    for plane, target in zip(planes, expected, strict=True):
        inner = ImageOps.contain(plane, size, Image.BILINEAR)
        left, top = (size[0] - inner.width) // 2, (size[1] - inner.height) // 2
        target[top : top + inner.height, left : left + inner.width] = inner
    boxed = tool.read(file, shape, "--fit", "letterbox", "--padding", 114, *UNSCALED)
    assert_allclose(boxed[0], expected, atol=1e-3)


def test_an_open_size_follows_the_crop_and_the_turn(tool):
    file = tool.write("x.png", encoded(PICTURE, "PNG"))
    actual = tool.read(file, ANY_SIZE, "--crop", "2,3,12,9", "--turn", 90, "--mirror", *UNSCALED)
    assert_array_equal(actual, as_tensor(PIXELS[3:9, 2:12].transpose(1, 0, 2)))


@pytest.mark.parametrize(
    "contents",
    [
        b"P5 2 2 255\n\n \x00\xff",
        b"P5\n# Made by GIMP\n2 2\n255# Its samples look like spaces.\n\n \x00\xff",
        b"P5 2 2 65535\n\n\n  \x00\x00\xff\xff",
        b"P2\r\n2 2\r\n510\r\n20 64 # A row.\r\n0 510\r\n",
        b"P3 2 2 255 10 10 10 32 32 32 0 0 0 255 255 255",
    ],
)
def test_netpbm_headers(tool, contents):
    actual = tool.read(tool.write("x.pgm", contents), [1, 1, 2, 2], *UNSCALED)
    assert_allclose(actual.ravel(), [10, 32, 0, 255], atol=1e-3)
