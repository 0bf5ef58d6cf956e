"""The time from a camera's NV12 frame to a model's normalised input, on one core.

Usage: frames.py [--seconds 2] [--write]

It needs `pip install opencv-python-headless ncnn`. Every contender resizes with the bilinear filter
on 2x2 pixels, and is called from Python. The frames take turns, as a camera's buffers do.
"""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

import cv2
import ncnn
import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

import page
import redpoll

# Each case is the frame's width and height, and then the input's.
CASES = [(1280, 720, 320, 240), (1280, 720, 224, 224), (640, 480, 320, 320), (1920, 1080, 640, 384)]
MEAN, STD = 127, 128
BUFFERS = 4

Array = NDArray[Any]
# A contender gives its result in its own form, and says how that becomes [height, width, 3].
Contender = tuple[Callable[[Array], Any], Callable[[Any], Array]]


def ours(width: int, height: int, to_width: int, to_height: int) -> Contender:
    """The result has its channels last, which is how Redpoll's convolutions read any model's."""
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [to_height, to_width, 3])]
        for name in "xy"
    ]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", *ports)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    frame = redpoll.Frame("nv12", width, height, mean=MEAN, std=STD)
    session = redpoll.InferenceSession(model.SerializeToString(), "cpu", threads=1, frames=frame)
    return lambda data: session.run(None, {"x": data})[0], np.asarray


def opencv(width: int, height: int, to_width: int, to_height: int) -> Contender:
    """Its channels stay last too, and every buffer is reused."""
    rgb, small = (
        np.empty((height, width, 3), np.uint8),
        np.empty((to_height, to_width, 3), np.uint8),
    )
    result = np.empty(small.shape, np.float32)

    def run(data: Array) -> Any:
        cv2.cvtColor(data, cv2.COLOR_YUV2RGB_NV12, rgb)
        cv2.resize(rgb, (to_width, to_height), small)
        return cv2.addWeighted(small, 1 / STD, small, 0, -MEAN / STD, result, cv2.CV_32F)

    return run, np.asarray


def ncnn_given_rgb(width: int, height: int, to_width: int, to_height: int) -> Contender:
    """ncnn's wheel cannot convert NV12, so that is done once for it, and is not timed."""
    converted: dict[int, Array] = {}

    def run(data: Array) -> Any:
        if id(data) not in converted:
            converted[id(data)] = cv2.cvtColor(data, cv2.COLOR_YUV2RGB_NV12)
        rgb, kind = converted[id(data)], ncnn.Mat.PixelType.PIXEL_RGB
        mat = ncnn.Mat.from_pixels_resize(rgb, kind, width, height, to_width, to_height)
        mat.substract_mean_normalize([MEAN] * 3, [1 / STD] * 3)
        return mat

    return run, lambda mat: np.asarray(mat).transpose(1, 2, 0)


def make_frames(width: int, height: int) -> list[Array]:
    """The demo's photograph, as NV12."""
    picture = cv2.resize(cv2.imread(str(page.DOCS.parent / "demo/cat.png")), (width, height))
    planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
    chroma = planes[height:].reshape(2, -1).T.reshape(-1, width)
    return [np.vstack([planes[:height], chroma]) for _ in range(BUFFERS)]


def measure(contenders: list[Contender], frames: list[Array], seconds: float) -> list[float]:
    """Gives each one's median. They take turns, so that a busy machine slows all alike."""
    results = [arrange(run(frames[0])).copy() for run, arrange in contenders]
    for result in results:
        assert np.abs(result - results[0]).mean() * STD < 2, "the contenders disagree"
    times: list[list[float]] = [[] for _ in contenders]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for (run, _), own in zip(contenders, times, strict=True):
            for frame in frames * 4:
                start = time.perf_counter()
                run(frame)
                own.append(time.perf_counter() - start)
    return [float(np.median(own)) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="for each case")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)

    makers = {"Redpoll": ours, "OpenCV": opencv, "ncnn, given RGB": ncnn_given_rgb}
    rows = []
    for case in CASES:
        contenders = [make(*case) for make in makers.values()]
        medians = measure(contenders, make_frames(*case[:2]), arguments.seconds)
        rows.append(["{}x{} to {}x{}".format(*case), *(f"{1e3 * t:.2f} ms" for t in medians)])
    table = page.table(["NV12 frame to input", *makers], rows)
    print(table)
    if arguments.write:
        page.rewrite({"frames": table})


if __name__ == "__main__":
    main()
