"""Python's values and tensors, held to the types that a kernel declares."""

import numpy as np
import pytest

import redpoll
from redpoll import compute

SHOW = """
    y[0] = SCALE; y[1] = to_float(SHIFT); y[2] = p.gain; y[3] = to_float(p.count);
    y[4] = p.pair[0]; y[5] = p.pair[1];
"""
FORMS = {
    "dialect": {
        "portable": """
            RP_FLOAT_CONSTANT(0, SCALE)
            RP_CONSTANT(1, SHIFT)
            RP_PARAMETERS(float gain; int count; float pair[2];)
            RP_KERNEL RP_OUTPUT(0, float, y) RP_BEGIN"""
        + SHOW
        + "RP_END"
    },
    "native": {
        "glsl": """#version 450
            #define to_float float
            layout(constant_id = 0) const float SCALE = 0;
            layout(constant_id = 1) const int SHIFT = 0;
            layout(push_constant) uniform P { float gain; int count; vec2 pair; } p;
            layout(binding = 0) buffer Y { float y[]; };
            void main() {"""
        + SHOW
        + "}",
        "opencl": """kernel void f(global float *y, float gain, int count, float2 pair) {
            y[0] = RP_FLOAT_CONSTANT_0; y[1] = RP_CONSTANT_1; y[2] = gain; y[3] = count;
            y[4] = pair.x; y[5] = pair.y; }""",
    },
}


@pytest.fixture
def gpu(gpu_device, tmp_path_factory):
    return compute.Device(gpu_device, cache_folder=tmp_path_factory.getbasetemp() / "kernels")


@pytest.mark.parametrize("form", FORMS)
def test_numbers_take_the_declared_types(gpu, form):
    y = gpu.empty(6)
    for _ in ("compiled", "loaded from the cache"):
        kernel = gpu.kernel(**FORMS[form], constants=[-2, 7.0])
        sequence = gpu.sequence().dispatch(kernel, [y], [3, -4.0, 2**40, True], groups=1).run()
        assert y.numpy().tolist() == [-2, 7, 3, -4, 2**40, 1]
        sequence.set_parameters(0, [np.int64(5), 6.0, np.int32([8, 9])]).run()
        assert y.numpy().tolist() == [-2, 7, 5, 6, 8, 9]
        del kernel, sequence


@pytest.mark.parametrize("form", FORMS)
def test_unsigned_numpy_values_pass_as_bits(gpu, form):
    y, bits = gpu.empty(6), np.float32(1.5).view(np.uint32)
    # The same words, as a number and as bits, are two kernels.
    kernels = [gpu.kernel(**FORMS[form], constants=[each, 1]) for each in (int(bits), bits)]
    for kernel, scale in zip(kernels, (int(bits), 1.5), strict=True):
        gpu.sequence().dispatch(kernel, [y], [bits, 2, np.float32([3, 4])], groups=1).run()
        assert y.numpy().tolist() == [scale, 1, 1.5, 2, 3, 4]


@pytest.mark.parametrize("form", FORMS)
def test_an_integer_takes_no_fraction(gpu, form):
    with pytest.raises(redpoll.ArgumentError, match="needs a whole number"):
        gpu.kernel(**FORMS[form], constants=[1, 0.5])
    kernel = gpu.kernel(**FORMS[form], constants=[-2, 7.0])
    for wrong in (0.5, 2**32, np.inf, np.nan):
        with pytest.raises(redpoll.ArgumentError, match="32-bit integer as parameter 1"):
            gpu.sequence().dispatch(kernel, [gpu.empty(6)], [1, wrong, 1, 1])


def test_a_tensor_of_integers_takes_no_fraction(gpu):
    counts = gpu.tensor([1, 2])
    with pytest.raises(redpoll.ArgumentError, match="whole number"):
        counts.write([0.5, 2])
    with pytest.raises(redpoll.ArgumentError, match="whole number"):
        gpu.sequence().fill(counts, 0.5)
    counts.write([3.0, 4])
    assert counts.numpy().tolist() == [3, 4]


def test_padding_and_wide_members(gpu):
    if "float64" not in gpu.info.features:
        pytest.skip("the device has no doubles")
    body = """{ y[0] = p.n; y[1] = p.v.x; y[2] = p.v.w; y[3] = p.s[0].k; y[4] = p.s[1].k;
                y[5] = float(p.s[1].d); }"""
    kernel = gpu.kernel(
        glsl="""#version 450
            struct S { int k; double d; };
            layout(push_constant) uniform P { uint n; vec4 v; S s[2]; } p;
            layout(binding = 0) buffer Y { float y[]; };
            void main() """
        + body,
        opencl="""typedef struct { int k; double d; } S;
            typedef struct { uint n; float4 v; S s[2]; } P;
            kernel void f(global float *y, P p) """
        + body.replace("float(", "("),
    )
    y = gpu.empty(6)
    for head in ([1], [1, 0, 0, 0]):
        tail = [6, 0, 7, 8, 0, 9] if len(head) > 1 else [6, 7, 8, 9]
        gpu.sequence().fill(y, 0).dispatch(kernel, [y], [*head, 2, 3, 4, 5, *tail], groups=1).run()
        assert y.numpy().tolist() == [1, 2, 5, 6, 8, 9]


def test_a_tensor_must_have_its_bindings_type(gpu):
    kernel = gpu.kernel("""
        RP_STRUCT(pair) { float a; float b; };
        RP_KERNEL_WITHOUT_PARAMETERS
        RP_INPUT(0, float4, x) RP_INPUT(1, pair, pairs) RP_OUTPUT(2, uint, y)
        RP_BEGIN y[0] = as_uint(x[0].w + pairs[0].b); RP_END""")
    x, y = gpu.tensor([1.0, 2, 3, 4]), gpu.empty(4)
    pairs = gpu.tensor(np.float32([5, 6]).view(np.uint8))

    def dispatch(first, last):
        return gpu.sequence().dispatch(kernel, [first, pairs, last], groups=1)

    for dtype in ("int32", "uint32", "float64", "float16", "uint8"):
        with pytest.raises(redpoll.ArgumentError, match=f"0 as float32, but the tensor is {dtype}"):
            dispatch(gpu.empty(16, dtype), y.bits())
    for wrong in (y, y[:2], gpu.empty(4, "int64")):
        with pytest.raises(redpoll.ArgumentError, match="binding 2 as uint32"):
            dispatch(x, wrong)
    for right in (y.bits(), y[:2].bits(), *(gpu.empty(4, t) for t in ("i4", "u4", "u1", "f2"))):
        tensor = getattr(right, "tensor", right)
        dispatch(x, right).run()
        assert tensor.numpy().view(np.float32)[0] == 10
