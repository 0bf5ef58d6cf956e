"""MediaPipe's face mesh operators. LiteRT lacks them, so NumPy and Pillow are the oracles."""

import array

import numpy as np
import pytest
from flatbuffers import flexbuffers
from PIL import Image

import redpoll
from oracle import assert_close, random_array
from tflite_oracle import single

POINTS = random_array(1, 300, 3) * 20
SUBSET = [3, 299, 17, 40, 41]
MATRIX = np.float32([[[0.8, -0.3, 0, 1.7], [0.3, 0.9, 0, -1.4], [0, 0, 1, 0], [0, 0, 0, 1]]])
SIZES = {"output_height": 7, "output_width": 9}
CROP = {"left_rotation_idx": 5, "right_rotation_idx": 260, "target_rotation_radians": 0.25}
CROP |= {"scale_x": 1.5, "scale_y": 2.0, "subset_idxs": array.array("h", SUBSET), **SIZES}
CASES = [
    ("Landmarks2TransformMatrix", [POINTS], bytes(flexbuffers.Dumps(CROP))),
    (
        "TransformTensorBilinear",
        [random_array(1, 8, 6, 3), MATRIX],
        bytes(flexbuffers.Dumps(SIZES)),
    ),
    ("TransformLandmarks", [POINTS[:, :5], MATRIX]),
    ("TransformLandmarks", [POINTS[:, :5, :2], MATRIX]),
]


def run(case, device):
    graph = single(*case)
    return redpoll.InferenceSession(graph.serialise(), device).run(None, graph.feeds)[0]


def test_a_crop_is_turned_and_bounds_its_landmarks(device):
    (matrix,) = run(CASES[0], device)
    x, y = np.linalg.solve(matrix, np.c_[POINTS[0], np.ones(300)].T)[:2]
    for along, size, scale in (x, 9, 1.5), (y, 7, 2):
        bounds = [along[SUBSET].min(), along[SUBSET].max()]
        assert bounds == pytest.approx(size / 2 + np.array([-0.5, 0.5]) * size / scale, abs=1e-3)
    axes = matrix[:2, :2] / np.linalg.norm(matrix[:2, :2], axis=0)
    dx, dy = (POINTS[0, 260, :2] - POINTS[0, 5, :2]) @ axes
    assert (np.arctan2(dy, dx), np.linalg.det(axes)) == pytest.approx((0.25, 1), abs=1e-4)


def test_an_image_is_warped_as_pillow_warps_it(device):
    (image,), affine = CASES[1][1][0], MATRIX[0, :2][:, [0, 1, 3]]
    warp = (9, 7), Image.AFFINE, affine.ravel().tolist(), Image.BILINEAR
    planes = [Image.fromarray(image[..., c]).transform(*warp) for c in range(3)]
    y, x = np.mgrid[:7, :9] + 0.5
    places = np.stack([x, y, np.ones_like(x)], -1) @ affine.T - 0.5
    is_inside = ((places >= 0) & (places <= [5, 7])).all(-1, keepdims=True)
    assert 0.2 < is_inside.mean() < 0.8
    assert_close(run(CASES[1], device)[0], np.stack(planes, -1) * is_inside)


@pytest.mark.parametrize("case", CASES[2:])
def test_landmarks_are_mapped_and_keep_their_depths(case, device):
    expected = case[1][0].copy()
    expected[..., :2] = expected[..., :2] @ MATRIX[0, :2, :2].T + MATRIX[0, :2, 3]
    assert_close(run(case, device), expected)
