"""Compares blocking runs with three runs in flight, on frames that start on the host.

It also times each stage alone. No overlap can beat the slowest, which is the table's bound. The
exit status is 1 if any run in flight gives other results than the blocking run of its frame.
"""

import argparse
import collections
import itertools
import mmap
import statistics
import sys
import time

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import page
import redpoll
from redpoll import compute

IN_FLIGHT = 3
FRAME_COUNT = 4


def serialise(nodes, weights, input_shape, output_type):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)
    y = helper.make_tensor_value_info("y", output_type, None)
    constants = [numpy_helper.from_array(np.float32(w), name) for name, w in weights.items()]
    graph = helper.make_graph(nodes, "bench", [x], [y], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def convs(source, layers):
    """Returns the nodes and weights of 3x3 convs with ReLUs, which end in "features"."""
    generator, nodes, weights = np.random.default_rng(0), [], {}
    for i, (before, after, stride) in enumerate(layers):
        weights[f"w{i}"] = generator.normal(0, (2 / 9 / before) ** 0.5, (after, before, 3, 3))
        result = "features" if i == len(layers) - 1 else f"h{i}"
        options = {"pads": [1] * 4, "strides": [stride] * 2}
        nodes.append(helper.make_node("Conv", [source, f"w{i}"], [f"c{i}"], **options))
        nodes.append(helper.make_node("Relu", [f"c{i}"], [result]))
        source = result
    return nodes, weights


def detector(width, height, depth):
    """It sees the frame at a third of its size, and gives a small map."""
    layers = [(3, 16, 2), (16, 32, 2), (32, 64, 2), *[(64, 64, 1)] * depth, (64, 8, 2)]
    nodes, weights = convs("x", layers)
    nodes.append(helper.make_node("Identity", ["features"], ["y"]))
    return serialise(nodes, weights, [1, 3, height // 3, width // 3], TensorProto.FLOAT)


def picture_filter(width, height, depth):
    """It works at half of the frame's size, and gives back a picture of bytes at the full size."""
    nodes, weights = convs("x", [(3, 12, 2), *[(12, 12, 1)] * (depth // 8)])
    nodes += [
        helper.make_node("DepthToSpace", ["features"], ["picture"], blocksize=2),
        helper.make_node("Tanh", ["picture"], ["unit"]),
        helper.make_node("Mul", ["unit", "white"], ["levels"]),
        helper.make_node("Cast", ["levels"], ["y"], to=TensorProto.UINT8),
    ]
    return serialise(nodes, weights | {"white": 255}, [1, 3, height, width], TensorProto.UINT8)


# Each job has a model, a format of frame, and that format's bytes for a pixel.
JOBS = {
    "detector-nv12": (detector, "nv12", 1.5),
    "detector-rgb": (detector, "rgb", 3),
    "filter-nv12": (picture_filter, "nv12", 1.5),
}


def make_frames(size):
    """Each starts on a page, so that it can be imported."""
    frames = [
        np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8) for _ in range(FRAME_COUNT)
    ]
    for seed, frame in enumerate(frames):
        frame[:] = np.random.default_rng(seed).integers(0, 256, size, np.uint8)
    return frames


def for_a_while(items, seconds):
    """Cycles through the items for that long, and at least once."""
    end = time.perf_counter() + seconds
    for count, item in enumerate(itertools.cycle(items)):
        if count >= len(items) and time.perf_counter() > end:
            return
        yield item


def median_ms(work, frames, seconds):
    times = []
    for frame in for_a_while(frames, seconds):
        start = time.perf_counter()
        work(frame)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def time_stages(gpu, session, frames, result, seconds):
    """The milliseconds of each stage alone. A transfer's time includes the wait for it."""
    upload, shared, x = (gpu.tensor(frames[0], memory=m) for m in ("upload", "shared", "device"))
    y, readback = (gpu.tensor(result, memory=m) for m in ("device", "readback"))
    send, fetch = gpu.sequence(), gpu.sequence()
    send.copy(upload, x)
    fetch.copy(y, readback)
    mapped, mapped_on_gpu, returned, kept = (
        upload.view(),
        shared.view(),
        readback.view(),
        result.copy(),
    )
    stages = {
        "Copy in": lambda frame: np.copyto(mapped, frame),
        "Transfer in": lambda _: send.run(),
        "Compute": lambda _: session.run_into({"y": y}, {"x": x}),
        "Transfer out": lambda _: fetch.run(),
        "Copy out": lambda _: np.copyto(kept, returned),
        "Copy into the GPU": lambda frame: np.copyto(mapped_on_gpu, frame),
    }
    return {name: median_ms(work, frames, seconds / 4) for name, work in stages.items()}


def blocking(session, frames):
    for frame in frames:
        yield session.run(None, {"x": frame})[0]


def in_flight(session, frames):
    futures = collections.deque()
    for frame in frames:
        futures.append(session.submit(None, {"x": frame}, copy=False))
        if len(futures) == IN_FLIGHT:
            yield futures.popleft().result()[0]
    while futures:
        yield futures.popleft().result()[0]


def frames_a_second(method, session, frames, seconds):
    start = time.perf_counter()
    count = sum(1 for _ in method(session, for_a_while(frames, seconds)))
    return count / (time.perf_counter() - start)


def agrees(session, frames, expected):
    """This is also the warm-up. Comparing takes as long as a run, so timings leave it out."""
    results = in_flight(session, frames * 2)
    return not sum(not np.array_equal(*pair) for pair in zip(results, expected * 2, strict=True))


def measure(gpu, with_queues, job, options):
    """Returns the job's row in the table of stages, and its rows in the table of rates."""
    make_model, pixel_format, pixel_bytes = JOBS[job]
    width, height = options.size
    model, frame = (
        make_model(width, height, options.depth),
        redpoll.Frame(pixel_format, width, height),
    )
    frames = make_frames(int(width * height * pixel_bytes))
    device = gpu.info.api
    session, queued = (
        redpoll.InferenceSession(model, each.info.spec, frames=frame) for each in (gpu, with_queues)
    )

    expected = list(blocking(session, frames))
    assert not np.array_equal(expected[0], expected[1])
    stages = time_stages(gpu, session, frames, expected[0], options.seconds)
    print(device, job, stages, file=sys.stderr, flush=True)
    bound = 1e3 / max(ms for name, ms in stages.items() if name != "Copy into the GPU")
    base = frames_a_second(blocking, session, frames, options.seconds)
    imported = [gpu.from_dlpack(frame) for frame in frames]
    ways = {
        "default": (session, frames),
        "three queues": (queued, frames),
        "imported, but copied" if imported[0].copy_reason else "imported": (session, imported),
    }
    rows = []
    for way, (runner, feeds) in ways.items():
        is_equal = agrees(runner, feeds, expected)
        rate = frames_a_second(in_flight, runner, feeds, options.seconds)
        figures = (
            f"{base:.0f}",
            f"{rate:.0f}",
            f"{rate / base:.2f}",
            f"{bound:.0f}",
            f"{rate / bound:.0%}",
        )
        rows.append([device, job, way, *figures, "equal" if is_equal else "DIFFER"])
        print(*rows[-1], sep="  ", file=sys.stderr, flush=True)
    return {"Device": device, "Job": job} | {name: f"{ms:.3f}" for name, ms in stages.items()}, rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--devices", nargs="+", default=["vulkan", "opencl"], metavar="DEVICE")
    add("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    add("--size", nargs=2, type=int, default=[1920, 1080], metavar=("WIDTH", "HEIGHT"))
    add(
        "--depth", type=int, default=24, help="the detector's inner convs. The filter has an eighth"
    )
    add("--seconds", type=float, default=0.2, help="the length of one timing")
    options = parser.parse_args()

    gpus = [(compute.Device(name), compute.Device(name, queue_count=3)) for name in options.devices]
    results = [measure(*pair, job, options) for pair in gpus for job in options.jobs]
    rows = [row for _, job_rows in results for row in job_rows]
    print(*(f"{gpu.info.spec}: {gpu.info.name}, {gpu.info.driver}" for gpu, _ in gpus), sep="\n")
    print("\nMilliseconds of each stage alone:\n")
    print(page.table(list(results[0][0]), [list(stages.values()) for stages, _ in results]))
    print("\nFrames a second:\n")
    heading = ["Device", "Job", "Way", "Blocking", "In flight", "Gain", "Bound", "Of the bound"]
    print(page.table([*heading, "Results"], rows))
    return int(any(row[-1] != "equal" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
