"""Training models as their makers published them."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import redpoll
from oracle import assert_close, make_model, node, random_array, run_onnxruntime

X, CLASSES = random_array(6, 4), np.int64([0, 2, 1, 1, 0, 2])
WEIGHTS = {"w": random_array(4, 3), "scale": random_array(3), "bias": random_array(3, seed=1)}
WEIGHTS |= {"mean": random_array(3, seed=2), "variance": np.float32([1, 2, 3])}


def classifier(in_nodes):
    """The weights that `in_nodes` names are in Constant nodes, as is a factor of one element."""
    held = {name: WEIGHTS[name] for name in in_nodes} | {"factor": np.float32([0.5])}
    nodes = [
        node("Constant", "", n, name=f"holds {n}", value=numpy_helper.from_array(v))
        for n, v in held.items()
    ]
    nodes += [
        node("MatMul", "x w", "sums"),
        node("BatchNormalization", "sums scale bias mean variance", "normal"),
        node("Mul", "normal factor"),
    ]
    rest = {name: values for name, values in WEIGHTS.items() if name not in in_nodes}
    return make_model(nodes, {"x": X}, constants=rest)


def stored_values(path):
    graph = onnx.load(path).graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def train(trainer, path, steps=2):
    for _ in range(steps):
        trainer.step({"x": X}, CLASSES)
    trainer.save_model(path)
    return stored_values(path)


def test_weights_in_nodes_train_as_initializers_do(device, tmp_path):
    expected = train(redpoll.Trainer(classifier([]), device), tmp_path / "plain.onnx", 3)
    first, second = (redpoll.Trainer(classifier(WEIGHTS), device) for _ in range(2))
    first.step({"x": X}, CLASSES)
    first.save_checkpoint(tmp_path / "checkpoint")
    second.load_checkpoint(tmp_path / "checkpoint")
    actual = train(second, tmp_path / "nodes.onnx")
    for name, values in WEIGHTS.items():
        assert not np.array_equal(actual[name], values)
        assert_close(actual[name], expected[name], 1e-6, name)
    assert actual["factor"] == 0.5

    saved = onnx.load(tmp_path / "nodes.onnx")
    onnx.checker.check_model(saved)
    assert (len(saved.graph.initializer), saved.graph.node[0].name) == (0, "holds w")


@pytest.mark.parametrize(("patterns", "trains"), [([], False), (["*"], False), (["w"], True)])
def test_a_node_among_initializers_trains_only_if_it_is_named(tmp_path, patterns, trains):
    trainer = redpoll.Trainer(classifier(["w"]), "cpu", trained=patterns)
    assert np.array_equal(train(trainer, tmp_path / "m.onnx")["w"], WEIGHTS["w"]) != trains


def test_equal_nodes_stay_apart():
    ones = numpy_helper.from_array(np.ones(4, np.float32))
    nodes = [node("Constant", "", name, value=ones) for name in ("scale", "shift")]
    nodes += [node("Mul", "x scale", "scaled"), node("Add", "scaled shift")]
    session, dy = (
        redpoll.InferenceSession(make_model(nodes, {"x": X}), "cpu"),
        random_array(6, 4, seed=1),
    )
    assert_close(session.gradients({"x": X}, {"y": dy}, ["scale"])["scale"], (X * dy).sum(0))


def test_the_gradient_of_a_weight_in_a_node():
    dy = random_array(6, 3)
    sessions = (redpoll.InferenceSession(classifier(held), "cpu") for held in (["w"], []))
    actual, expected = (session.gradients({"x": X}, {"y": dy}, ["w"]) for session in sessions)
    assert_close(actual["w"], expected["w"])


def test_inspect_lists_the_weights(tool, models):
    path = models / "ppocr_text_direction.onnx"
    stored = stored_values(path).items()
    expected = {name: list(v.shape) for name, v in stored if v.dtype == np.float32 and v.size > 1}
    assert {w["name"]: w["shape"] for w in tool.json("inspect", path)["weights"]} == expected
    assert f"of {len(expected)}: --weights lists all" in tool("inspect", path).stdout
    assert set(expected) <= set(tool("inspect", path, "--weights").stdout.split())


@pytest.mark.parametrize(
    ("name", "options", "prepare"),
    [
        ("mnist_cntk", "--steps 30", lambda x: x / 255),
        (
            "ppocr_text_direction",
            "--steps 20 --learning-rate 0.03 --size 192 48 --mean 127.5 --std 127.5 "
            "--also conv2d_52.w_0",
            lambda x: x / 127.5 - 1,
        ),
        ("squeezenet_fp16", "--steps 4 --mean 0 --std 1 --bgr", lambda x: x[:, ::-1]),
    ],
    ids=["mnist", "ppocr", "squeezenet"],
)
def test_fine_tuning_a_real_classifier(python_example, models, tmp_path, name, options, prepare):
    """ONNX Runtime must then tell the classes apart, in pictures that are cropped otherwise."""
    sources = {"cat": "cat_chelsea.png", "digit": "digit_7.png", "face": "face_astronaut.png"}

    def cropped(label, margin):
        picture = Image.open(models / sources[label]).convert("RGB").resize((240, 240))
        return picture.crop((margin, margin, 240 - margin, 240 - margin))

    for label in sources:
        (tmp_path / label).mkdir()
        for margin in (0, 10):
            cropped(label, margin).save(tmp_path / label / f"{margin}.png")
    model = models / f"{name}.onnx"
    python_example("training/fine_tune.py", model, tmp_path, "out.onnx", *options.split())

    tuned = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(tuned)
    (port,) = tuned.graph.input
    _, channels, height, width = (dim.dim_value for dim in port.type.tensor_type.shape.dim)
    mode, size = "RGB" if channels == 3 else "L", (width or 192, height or 48)
    pixels = [np.atleast_3d(cropped(label, 5).convert(mode).resize(size)) for label in sources]
    feeds = {port.name: np.ascontiguousarray(prepare(np.float32(pixels).transpose(0, 3, 1, 2)))}
    assert run_onnxruntime(tmp_path / "out.onnx", feeds)[0].argmax(1).tolist() == [0, 1, 2]
    if "--also" in options:
        before, after = (
            stored_values(m)[options.split()[-1]] for m in (model, tmp_path / "out.onnx")
        )
        assert not np.array_equal(before, after)
