"""The pattern that PyTorch's exporters write for atan2."""

import numpy as np
import pytest

import oracle
import redpoll

BODY = """
    slope = Div(y, x)
    angle = Atan(slope)
    is_above = Greater(y, zero)
    above = Add(angle, pi)
    below = Sub(angle, pi)
    left = Where(is_above, above, below)
    is_left = Less(x, zero)
    z = Where(is_left, left, angle)"""
HEAD = "g (float[N] y, float[N] x) => (float[N] z)"
CONSTANTS = "<float zero = {0}, float pi = {3.14159274}>"
FORMS = {
    "initialisers": f"{HEAD} {CONSTANTS} {{ {BODY} }}",
    "constant nodes and a cast": f"""{HEAD} {{
        nothing = Constant<value = int64 {{0}}>()
        zero = Cast<to = 1>(nothing)
        pi = Constant<value = float {{3.14159274}}>()
        {BODY} }}""",
    "a function": f"""{HEAD} {{ z = local.aten_atan2(y, x) }}
        <domain: "local", opset_import: ["": 18]>
        aten_atan2 (y, x) => (z) {{
            nothing = Constant<value_float = 0.0>()
            zero = CastLike(nothing, y)
            half_turn = Constant<value = double {{3.141592653589793}}>()
            pi = CastLike(half_turn, y)
            {BODY} }}""",
    "zeros in place of NaN": f"""{HEAD} {CONSTANTS} {{ {BODY.replace("z =", "result =")}
        is_nan = IsNaN(result)
        z = Where(is_nan, zero, result) }}""",
}
VALUES = np.float32([0, -0.0, 1, -1, 0.3, -7, 1e-20, -1e20, np.inf, -np.inf, np.nan])
FEEDS = dict(zip("yx", (grid.ravel() for grid in np.meshgrid(VALUES, VALUES)), strict=True))


def run(text, device):
    return redpoll.InferenceSession(oracle.parse_model(text), device).run(None, FEEDS)[0]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.gpu_sample(8)
def test_the_pattern_is_atan2(form, device):
    expected = np.arctan2(FEEDS["y"], FEEDS["x"])
    expected = np.nan_to_num(expected) if "NaN" in form else expected
    np.testing.assert_allclose(run(FORMS[form], device), expected, atol=1e-6)


def test_the_pattern_in_float16_has_that_type_s_pi():
    text = FORMS["a function"].replace("float[N]", "float16[N]")
    feeds = {"y": np.float16([0, 0, -1]), "x": np.float16([0, -2, -1])}
    (z,) = redpoll.InferenceSession(oracle.parse_model(text), "cpu").run(None, feeds)
    np.testing.assert_array_equal(z, np.arctan2(feeds["y"], feeds["x"]))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Where(is_left, left, angle)", "Identity(angle)"),
        ("3.14159274", "3.1415"),
        ("zero = {0}", "zero = {0.5}"),
        ("Less(x, zero)", "Less(y, zero)"),
        ("Greater(y, zero)", "Greater(x, zero)"),
        ("Add(angle, pi)", "Add(slope, pi)"),
        ("Sub(angle, pi)", "Sub(pi, angle)"),
        ("above, below", "below, above"),
    ],
)
def test_what_only_resembles_it_keeps_its_own_meaning(old, new):
    text = FORMS["initialisers"].replace(old, new)
    (expected,) = oracle.run_onnxruntime(oracle.parse_model(text), FEEDS)
    np.testing.assert_allclose(run(text, "cpu"), expected, atol=1e-6)


def test_its_gradient_is_finite_at_the_origin(device):
    feeds = {"y": np.float32([0, 0, 1, -2]), "x": np.float32([0, -2, 1, -1])}
    session = redpoll.InferenceSession(oracle.parse_model(FORMS["initialisers"]), device)
    gradients = session.gradients(feeds, {"z": np.ones(4, np.float32)}, ["y", "x"])
    np.testing.assert_allclose(gradients["y"], [0, -0.5, 0.5, -0.2], atol=1e-6)
    np.testing.assert_allclose(gradients["x"], [0, 0, -0.5, 0.4], atol=1e-6)
