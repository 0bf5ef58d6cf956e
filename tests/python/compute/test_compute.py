"""redpoll.compute."""

import gc
import subprocess
import sys
import threading

import numpy as np
import pytest

import redpoll
from oracle import make_model, node, random_array
from redpoll import compute

AXPY = """
RP_CONSTANT(0, SIGN)
RP_PARAMETERS(int count; float scale;)
RP_KERNEL
RP_INPUT(0, float, x)
RP_INOUT(1, float, y)
RP_BEGIN
    if (global_id(0) < p.count)
        y[global_id(0)] += to_float(SIGN) * p.scale * x[global_id(0)];
RP_END
"""


@pytest.fixture(scope="module")
def opened():
    return {}


@pytest.fixture
def gpu(gpu_device, opened):
    if gpu_device not in opened:
        device = compute.Device(gpu_device, queue_count=2)
        opened[gpu_device] = device, device.kernel(AXPY, constants=[-1])
    return opened[gpu_device][0]


@pytest.fixture
def subtract(gpu, gpu_device, opened):
    """y -= scale * x"""
    return opened[gpu_device][1]


def test_devices_are_listed(gpu):
    listed = next(info for info in compute.devices() if info.name == gpu.info.name)
    assert listed.features == gpu.info.features and "int16" in listed.features
    assert listed.limits["group_size"][0] >= 12
    with pytest.raises(redpoll.NoDeviceError, match="no device 98"):
        compute.Device(listed.spec.split(":")[0] + ":98")


@pytest.mark.parametrize("memory", ["device", "shared", "upload", "readback"])
def test_a_sequence_replays_with_new_parameters(gpu, subtract, memory):
    a, b = random_array(7, 11), random_array(7, 11, seed=1)
    x, y = gpu.tensor(a.T.copy().T, memory=memory), gpu.tensor(b, memory=memory)
    sequence = gpu.sequence().timestamp().dispatch(subtract, [x, y], [a.size, 0.5]).timestamp()
    sequence.run().set_parameters(0, [a.size, 2.0]).run()
    np.testing.assert_allclose(y.numpy(), b - 2.5 * a, atol=1e-6)
    assert len(sequence.timestamps()) == 2
    if memory != "device":
        view = y.view()
        del y, sequence
        np.testing.assert_allclose(view, b - 2.5 * a, atol=1e-6)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16", "int64", "float64"])
def test_slices_are_copied_and_filled(gpu, dtype):
    values = (10 * random_array(6, 4)).astype(dtype)
    tensor = gpu.tensor(values)
    fill = 0 if values.itemsize == 8 else 3
    gpu.sequence().copy(tensor[4:], tensor[:2]).fill(tensor[3:5], fill).run()
    values[:2] = values[4:]
    values[3:5] = fill
    np.testing.assert_array_equal(tensor.numpy(), values, strict=True)


def test_each_api_takes_its_own_language(gpu):
    kernel = gpu.kernel(
        glsl="""#version 450
            layout(local_size_x = 5) in;
            layout(binding = 0) buffer Values { int values[]; };
            layout(push_constant) uniform Parameters { int add; };
            void main() { values[gl_GlobalInvocationID.x] += FACTOR * add; }""",
        opencl="kernel void f(global int *v, int add) { v[get_global_id(0)] += FACTOR * add; }",
        defines={"FACTOR": 3},
        group_size=5,
    )
    values = gpu.tensor(range(10))
    gpu.sequence().dispatch(kernel, [values], [-4]).run()
    assert values.numpy().tolist() == list(range(-12, -2))
    assert kernel.bindings == ("read-write",)


def test_an_image(gpu):
    kernel = gpu.kernel("""
        RP_KERNEL_WITHOUT_PARAMETERS
        RP_INPUT_IMAGE(0, rgba8, picture)
        RP_OUTPUT(1, float, green)
        RP_BEGIN
            if (global_id(0) < 5)
                green[global_id(1) * 5 + global_id(0)] =
                    load_pixel(picture, global_id(0), global_id(1)).y;
        RP_END""")
    pixels = np.random.default_rng(0).integers(0, 256, (3, 5, 4), np.uint8)
    green = gpu.empty((3, 5))
    gpu.sequence().dispatch(kernel, [gpu.image(pixels, normalized=True), green]).run()
    np.testing.assert_allclose(green.numpy(), pixels[..., 1] / 255, atol=1e-6)


def test_events_order_fail_and_call_back(gpu, subtract):
    x, y = gpu.tensor([1.0]), gpu.tensor([10.0])
    first, second = (gpu.sequence(q).dispatch(subtract, [x, y], [1, 1.0 + q]) for q in (0, 1))
    gate, heard = compute.Event(), []
    done = compute.Event.join([first.submit(gate), second.submit()])
    done.add_callback(lambda error: heard.append((error, y.numpy()[0])))
    with pytest.raises(redpoll.TimedOutError):
        done.wait(0.01)
    threading.Timer(0.01, gate.signal).start()
    done.wait()
    assert heard == [(None, 7)] and done.is_finished

    gate = compute.Event()
    doomed = second.submit(first.submit(gate))
    doomed.add_callback(heard.append)
    gate.cancel("never mind")
    with pytest.raises(redpoll.CancelledError, match="never mind"):
        doomed.wait()
    assert isinstance(heard[1], redpoll.CancelledError) and y.numpy() == 7

    forgotten = first.submit(compute.Event())
    gc.collect()
    with pytest.raises(redpoll.CancelledError, match="released before"):
        forgotten.wait(60)


def test_a_program_may_exit_with_work_pending(gpu_device, root):
    program = f"""if True:
        from redpoll import compute
        device = compute.Device("{gpu_device}")
        sequence = device.sequence().fill(device.empty(1 << 20), 1)
        gate = compute.Event()
        for _ in range(50):
            sequence.submit()
        sequence.submit(gate).add_callback(print)"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=root / "python")
    assert output == b"the program is exiting\n"


def test_mistakes_are_named(gpu, subtract):
    x = gpu.tensor([1.0, 2.0])
    mistakes = {
        "expected 2 bindings, but got 1": lambda s: s.dispatch(subtract, [x], [1, 1.0]),
        "8 bytes of parameters, but got 4": lambda s: s.dispatch(subtract, [x, x], [1]),
        "but got a ndarray": lambda s: s.dispatch(subtract, [x, np.ones(2)], [1, 1.0]),
        "sizes above 0": lambda s: s.dispatch(subtract, [x, x], [1, 1.0], groups=0),
        "32-bit integer": lambda s: s.dispatch(subtract, [x, x], [2**40, 1.0]),
        "adjacent rows": lambda s: s.fill(x[::-1], 0),
        "cannot make the float64": lambda s: s.fill(gpu.empty(2, "float64"), 1),
        "but got float64": lambda _: x.write(np.ones(2)),
        "cannot address": lambda _: x.view(),
        "32 bits each": lambda _: gpu.kernel(AXPY, constants=[np.int64(1)]),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(redpoll.ArgumentError, match=message):
            mistake(gpu.sequence())
    with pytest.raises(redpoll.FormatError, match=r":3:.*misspelt"):
        gpu.kernel("RP_KERNEL_WITHOUT_PARAMETERS\nRP_BEGIN\nmisspelt = 1;\nRP_END")


def test_without_glslang_only_opencl_compiles(gpu, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("REDPOLL_GLSLANG", raising=False)
    if gpu.info.spec.startswith("opencl"):
        assert gpu.kernel(AXPY, constants=[-1]).parameter_bytes == 8
    else:
        with pytest.raises(redpoll.UnsupportedError, match="glslang on the PATH"):
            gpu.kernel(AXPY, constants=[-1])


@pytest.mark.parametrize("memory", ["device", "shared"])
def test_a_kernel_feeds_a_model_without_waiting(gpu, subtract, memory):
    a, b = random_array(3, 5), random_array(3, 5, seed=1)
    model = make_model([node("Abs", "x")], {"x": a})
    session = redpoll.InferenceSession(model, gpu.info.spec)
    x, y = gpu.tensor(b, memory=memory), gpu.empty(a.shape, memory=memory)
    gate = compute.Event()
    gpu.sequence(1).dispatch(subtract, [gpu.tensor(a), x], [a.size, 1.0]).submit(gate)
    threading.Timer(0.1, gate.signal).start()
    session.run_into({"y": y}, {"x": x})
    np.testing.assert_allclose(y.numpy(), abs(b - a), atol=1e-6)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], y.numpy())


@pytest.mark.parametrize("memory", ["device", "readback"])
def test_a_session_elsewhere_never_races_with_the_device(gpu, subtract, memory):
    a = random_array(4)
    session = redpoll.InferenceSession(make_model([node("Abs", "x")], {"x": a}), "cpu")
    x, y = gpu.tensor(np.zeros_like(a), memory=memory), gpu.empty(4, memory=memory)
    gate = compute.Event()
    gpu.sequence().dispatch(subtract, [gpu.tensor(a), x], [4, 1.0]).submit(gate)
    threading.Timer(0.1, gate.signal).start()
    session.run_into({"y": y}, {"x": x})
    np.testing.assert_array_equal(y.numpy(), abs(a))
