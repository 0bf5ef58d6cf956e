"""Frames in each format, and what OpenCV makes of them."""

from dataclasses import dataclass

import cv2
import numpy as np

cv2.setNumThreads(1)

YUV_FORMATS = ("nv12", "nv21", "i420", "yuyv")
FORMATS = (*YUV_FORMATS, "grey", "rgb", "bgr", "rgba", "bgra")
_TO_RGB = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
    "grey": cv2.COLOR_GRAY2RGB,
    "bgr": cv2.COLOR_BGR2RGB,
    "rgba": cv2.COLOR_RGBA2RGB,
    "bgra": cv2.COLOR_BGRA2RGB,
}
_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


@dataclass
class Noise:
    """A frame of noise, most of whose colours lie outside RGB's gamut."""

    data: np.ndarray
    stride: int
    rgb: np.ndarray


def noise(kind, width, height, gap=0, seed=0):
    """`gap` is the bytes after each row of the first plane, which are noise too."""
    random = np.random.default_rng([seed, width, height])

    def draw(rows, columns, least=0):
        return random.integers(least, 256, (rows, columns), np.uint8)

    def spaced(plane, stride):
        return np.hstack([plane, draw(len(plane), stride - plane.shape[1])]).ravel()

    if kind not in YUV_FORMATS:
        pixels = draw(height, width * (1 if kind == "grey" else len(kind)))
        stride, image = pixels.shape[1] + gap, pixels.reshape(height, width, -1)
        rgb = image if kind == "rgb" else cv2.cvtColor(image, _TO_RGB[kind])
        return Noise(spaced(pixels, stride), stride, rgb)

    # OpenCV takes only even sizes, so it converts a frame with one more row or column. It also
    # raises a Y below 16 to 16, which the standards do not.
    across, down = (width + 1) // 2, (height + 1) // 2
    if kind == "yuyv":
        pixels = draw(height, 4 * across)
        pixels[:, ::2] = draw(height, 2 * across, 16)
        stride, even = pixels.shape[1] + gap, pixels.reshape(height, -1, 2)
        data = spaced(pixels, stride)
    else:
        luma, stride = draw(2 * down, 2 * across, 16), width + gap
        chroma = draw(2 * down, across) if kind == "i420" else draw(down, 2 * across)
        chroma_stride = (stride + 1) // 2 if kind == "i420" else max(stride, 2 * across)
        even = np.vstack([luma, chroma.reshape(down, -1)])
        data = np.concatenate(
            [spaced(luma[:height, :width], stride), spaced(chroma, chroma_stride)]
        )
    return Noise(data, stride, cv2.cvtColor(even, _TO_RGB[kind])[:height, :width])


def fitted(rgb, width, height, fit="stretch", crop=None, turn=0, mirror=False, padding=0):
    """Crops, turns, mirrors and resizes. The crop's edges are whole numbers."""
    image = np.float32(rgb)
    if crop:
        margin = max(map(abs, crop))
        image = cv2.copyMakeBorder(image, *[margin] * 4, cv2.BORDER_CONSTANT, value=[padding] * 3)
        left, top, right, bottom = (edge + margin for edge in crop)
        image = image[top:bottom, left:right]
    image = cv2.rotate(image, _TURNS[turn]) if turn else image
    image = cv2.flip(image, 1) if mirror else image
    rows, columns = image.shape[:2]
    if fit == "stretch":
        return cv2.resize(image, (width, height))
    if fit == "crop":
        step = min(columns / width, rows / height)
        for axis, size in enumerate((height, width)):
            # OpenCV's warps round each position to 1/32 of a pixel, so NumPy does this one.
            length = image.shape[axis]
            places = (np.arange(size) + 0.5 - size / 2) * step + length / 2 - 0.5
            shares = [np.interp(places, np.arange(length), unit) for unit in np.eye(length)]
            image = np.moveaxis(np.tensordot(shares, image, (0, axis)), 0, axis)
        return image
    scale = min(width / columns, height / rows)
    size = [max(int(length * scale + 0.5), 1) for length in (columns, rows)]
    left, top = (width - size[0]) // 2, (height - size[1]) // 2
    result = np.full((height, width, 3), padding, np.float32)
    result[top : top + size[1], left : left + size[0]] = cv2.resize(image, size)
    return result
