"""The trainer, against a NumPy one written from PyTorch's formulas, and its examples."""

import gzip
import struct
import subprocess
import time
import zlib

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import redpoll
from oracle import assert_close, make_model, node, random_array, run_onnxruntime

EPSILON, KEPT = 1e-5, 0.8
WEIGHTS = {
    "first.weight": random_array(5, 7),
    "norm.scale": random_array(7, seed=1),
    "norm.bias": random_array(7, seed=2),
    "norm.mean": random_array(7, seed=3),
    "norm.variance": random_array(7, seed=4) ** 2,
    "last.weight": random_array(7, 3),
}
NODES = [
    node("MatMul", "x first.weight", "hidden"),
    node("BatchNormalization", ["hidden", *list(WEIGHTS)[1:5]], "normal", momentum=KEPT),
    node("Tanh", "normal", "active"),
    node("MatMul", "active last.weight", "scores"),
]
MODEL = make_model(NODES, {"x": (np.float32, ["n", 5])}, constants=WEIGHTS)


def batch(step, loss="cross_entropy"):
    classes = np.random.default_rng(step).integers(3, size=9)
    target = classes if loss == "cross_entropy" else random_array(9, 3, seed=step)
    return {"x": random_array(9, 5, seed=step)}, target


def numpy_step(w, x, target):
    """Returns the loss and the gradients, and updates the running statistics."""
    hidden = x @ w["first.weight"]
    deviation = np.sqrt(hidden.var(0) + EPSILON)
    plain = (hidden - hidden.mean(0)) / deviation
    active = np.tanh(plain * w["norm.scale"] + w["norm.bias"])
    scores = active @ w["last.weight"]
    w["norm.mean"] = KEPT * w["norm.mean"] + (1 - KEPT) * hidden.mean(0)
    w["norm.variance"] = KEPT * w["norm.variance"] + (1 - KEPT) * hidden.var(0, ddof=1)

    if target.ndim == 1:
        chances = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
        loss = -np.log(chances[np.arange(len(x)), target]).mean()
        d_scores = (chances - np.eye(3)[target]) / len(x)
    else:
        loss, d_scores = ((scores - target) ** 2).mean(), 2 * (scores - target) / scores.size
    d_normal = d_scores @ w["last.weight"].T * (1 - active**2)
    d_plain = d_normal * w["norm.scale"]
    d_hidden = (d_plain - d_plain.mean(0) - plain * (d_plain * plain).mean(0)) / deviation
    return loss, {
        "first.weight": x.T @ d_hidden,
        "norm.scale": (d_normal * plain).sum(0),
        "norm.bias": d_normal.sum(0),
        "last.weight": active.T @ d_scores,
    }


@pytest.mark.parametrize(
    ("loss", "optimizer", "momentum"),
    [
        ("cross_entropy", "adamw", 0.85),
        ("mean_squared_error", "sgd", 0.7),
        ("cross_entropy", "sgd", 0),
    ],
)
@pytest.mark.gpu_sample(6)
def test_steps_match_numpy(loss, optimizer, momentum, device):
    decay, beta2 = 0.1, 0.95
    trainer = redpoll.Trainer(
        MODEL,
        device,
        loss=loss,
        optimizer=optimizer,
        momentum=momentum,
        beta2=beta2,
        weight_decay=decay,
    )
    w = {name: value.astype(np.float64) for name, value in WEIGHTS.items()}
    velocity, energy = dict.fromkeys(w, 0), dict.fromkeys(w, 0)
    for step in range(1, 6):
        trainer.learning_rate = rate = 0.1 / step
        feeds, target = batch(step, loss)
        expected_loss, gradients = numpy_step(w, feeds["x"], target)
        assert trainer.step(feeds, target) == pytest.approx(expected_loss, rel=1e-4)
        for name, gradient in gradients.items():
            if optimizer == "sgd":
                change = velocity[name] = momentum * velocity[name] + gradient + decay * w[name]
            else:
                velocity[name] = momentum * velocity[name] + (1 - momentum) * gradient
                energy[name] = beta2 * energy[name] + (1 - beta2) * gradient**2
                size = np.sqrt(energy[name] / (1 - beta2**step)) + 1e-8
                change = velocity[name] / (1 - momentum**step) / size + decay * w[name]
            w[name] = w[name] - rate * change

    assert trainer.step_count == 5
    assert trainer.weights().keys() == w.keys()
    for name, actual in trainer.weights().items():
        assert_close(actual, w[name].astype(np.float32), 1e-4, name)


def test_frozen_layers_stay_and_the_saved_model_runs_elsewhere(tmp_path):
    source = onnx.load_from_string(
        make_model([*NODES, node("Softmax", "scores")], {"x": batch(0)[0]["x"]}, constants=WEIGHTS)
    )
    onnx.save(
        source, tmp_path / "in.onnx", save_as_external_data=True, location="side", size_threshold=0
    )
    trainer = redpoll.Trainer(
        tmp_path / "in.onnx", "cpu", frozen=["first.*", "norm.*"], learning_rate=0.1
    )
    losses = [trainer.step(*batch(0)) for _ in range(20)]
    assert losses[-1] < losses[0] / 2

    path = tmp_path / "elsewhere/out.onnx"
    path.parent.mkdir()
    trainer.save_model(path)
    saved = {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    np.testing.assert_equal(saved, WEIGHTS | {"last.weight": trainer.weights()["last.weight"]})
    feeds, classes = batch(0)
    chances = run_onnxruntime(path, feeds)[0][np.arange(len(classes)), classes]
    assert trainer.step(feeds, classes) == pytest.approx(-np.log(chances).mean(), rel=1e-4)


def train(trainer, end):
    while trainer.step_count < end:
        trainer.step(*batch(trainer.step_count))
    return trainer


@pytest.mark.gpu_sample(4)
@pytest.mark.parametrize("second", ["scale bias mean scale", "other bias mean variance"])
def test_a_batch_norm_whose_statistic_was_merged_is_refused(second):
    def model(second):
        nodes = [
            node("MatMul", "x w", "a"),
            node("Identity", "variance", "alias"),
            node("BatchNormalization", "a scale bias mean alias", "b"),
            node("BatchNormalization", f"b {second}"),
        ]
        rows = dict.fromkeys(["scale", "other", "bias", "mean", "variance"], random_array(3) ** 2)
        return make_model(nodes, batch(0)[0], constants=rows | {"w": random_array(5, 3)})

    with pytest.raises(redpoll.UnsupportedError, match="cannot train, since its statistic"):
        redpoll.Trainer(model(second), "cpu")
    assert list(redpoll.Trainer(model(second), "cpu", trained="w").weights()) == ["w"]
    assert "mean" in redpoll.Trainer(model("scale bias mean variance"), "cpu").weights()


def test_a_checkpoint_resumes_exactly(device, tmp_path):
    train(redpoll.Trainer(MODEL, device, learning_rate=0.05), 3).save_checkpoint(tmp_path / "c")
    resumed = redpoll.Trainer(MODEL, device)
    resumed.load_checkpoint(tmp_path / "c")
    straight = train(redpoll.Trainer(MODEL, device, learning_rate=0.05), 6)
    np.testing.assert_equal(train(resumed, 6).weights(), straight.weights())


def test_a_checkpoint_of_version_1_loads(root):
    trainer = redpoll.Trainer(MODEL, "reference")
    trainer.load_checkpoint(root / "tests/data/version_1.checkpoint")
    expected = train(redpoll.Trainer(MODEL, "reference", learning_rate=0.05), 4).weights()
    for name, actual in train(trainer, 4).weights().items():
        assert_close(actual, expected[name], 1e-5, name)


def record(kind, name, values):
    data = np.asarray(values, "<f4").tobytes()
    return struct.pack("<IIQ", kind, len(name), len(data)) + name.encode() + data


def checkpoint(*records):
    """At step 7, as docs/training.md gives the format."""
    content = b"RPTRAIN\n" + struct.pack("<IfQ", 1, 0.25, 7) + b"".join(records)
    return content + struct.pack("<I", zlib.crc32(content))


DOUBLED = {name: 2 * value for name, value in WEIGHTS.items()}
RECORDS = [record(0, name, value) for name, value in DOUBLED.items()]


def test_a_checkpoint_is_as_documented(tmp_path):
    path = tmp_path / "checkpoint"
    learned = [name for name in WEIGHTS if name not in ("norm.mean", "norm.variance")]
    records = RECORDS + [record(k, name, k + WEIGHTS[name]) for k in (3, 2) for name in learned]
    path.write_bytes(checkpoint(record(65536, "from a later version", [1]), *records[::-1]))
    trainer = redpoll.Trainer(MODEL, "cpu")
    trainer.load_checkpoint(path)
    assert (trainer.step_count, trainer.learning_rate) == (7, 0.25)
    np.testing.assert_equal(trainer.weights(), DOUBLED)

    trainer.save_checkpoint(path)
    saved = path.read_bytes()
    assert saved == checkpoint(*sorted(records, key=saved.index))


GOOD = checkpoint(*RECORDS)
WRONG_CHECKPOINTS = {
    "not a Redpoll checkpoint": MODEL,
    "version 2": GOOD[:8] + b"\2" + GOOD[9:],
    "truncated": GOOD[:-5],
    "damaged": GOOD[:99] + bytes([GOOD[99] ^ 1]) + GOOD[100:],
    "truncated or damaged": checkpoint(*RECORDS[:-1], RECORDS[-1][:-4]),
    "lacks the values of 'first.weight'": checkpoint(*RECORDS[1:]),
    "the values of 'first.weight' twice": checkpoint(*RECORDS, RECORDS[0]),
    "expected 28 bytes for 'norm.bias', got 4": checkpoint(record(0, "norm.bias", [1])),
    "has AdamW's first moment of 'norm.bias'": checkpoint(*RECORDS, record(2, "norm.bias", [])),
    "kind 4, which needs a later Redpoll": checkpoint(*RECORDS, record(4, "norm.bias", [])),
}


@pytest.mark.parametrize("message", WRONG_CHECKPOINTS)
def test_a_wrong_checkpoint_changes_nothing(message, tmp_path):
    (tmp_path / "c").write_bytes(WRONG_CHECKPOINTS[message])
    trainer = redpoll.Trainer(MODEL, "cpu", optimizer="sgd")
    with pytest.raises(redpoll.Error, match=f"cannot resume from '.*': .*{message}"):
        trainer.load_checkpoint(tmp_path / "c")
    np.testing.assert_equal(trainer.weights(), WEIGHTS)
    assert trainer.step_count == 0


@pytest.mark.parametrize(("scale", "first_class"), [(np.nan, 0), (1, 3), (1, -1)])
@pytest.mark.gpu_sample(6)
def test_a_bad_batch_changes_nothing(scale, first_class, device):
    trainer = redpoll.Trainer(MODEL, device)
    feeds, classes = batch(0)
    with pytest.raises(redpoll.ArgumentError, match="the weights are unchanged"):
        trainer.step({"x": feeds["x"] * scale}, [first_class, *classes[1:].tolist()])
    np.testing.assert_equal(trainer.weights(), WEIGHTS)
    assert trainer.step_count == 0


def test_a_finite_loss_with_no_finite_gradient_changes_nothing():
    weights = {"w": np.abs(random_array(5, 3))}
    feeds = {"x": np.zeros((2, 5), np.float32)}
    model = make_model([node("MatMul", "x w", "a"), node("Sqrt", "a")], feeds, constants=weights)
    trainer = redpoll.Trainer(model, "cpu", loss="mean_squared_error")
    with pytest.raises(redpoll.ArgumentError, match="gradient of step 1 is not finite"):
        trainer.step(feeds, random_array(2, 3))
    np.testing.assert_equal(trainer.weights(), weights)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"frozen": "lats.*"}, r"no weight of the model matches 'lats\.\*'"),
        ({"frozen": "*"}, "left to train"),
        ({"momentum": 1.5}, "momentum from 0 up to 1"),
        ({"optimizer": "adam"}, "expected 'adamw' or 'sgd'"),
    ],
)
def test_bad_options_are_explained(settings, message):
    with pytest.raises(redpoll.ArgumentError, match=message):
        redpoll.Trainer(MODEL, "cpu", **settings)


def test_the_mnist_example_learns_and_survives_being_killed(build, models, tmp_path):
    files = [models / f"mnist_t10k-{kind}-ubyte.gz" for kind in ("images-idx3", "labels-idx1")]

    def command(name):
        return [build / "examples/training/mnist", "cpu", *files, tmp_path / name, "3"]

    with subprocess.Popen(command("killed.onnx")) as process:
        while process.poll() is None and not (tmp_path / "killed.onnx.checkpoint").exists():
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "killed.onnx").exists()
    subprocess.run(command("killed.onnx"), check=True)
    report = subprocess.run(command("whole.onnx"), check=True, capture_output=True, text=True)
    assert (tmp_path / "killed.onnx").read_bytes() == (tmp_path / "whole.onnx").read_bytes()

    images, labels = (np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8) for f in files)
    digits = (images[-2000 * 784 :].reshape(-1, 28, 28, 1) / 255).astype(np.float32)
    (scores,) = run_onnxruntime(tmp_path / "whole.onnx", {"digits": digits})
    right = (scores.argmax(1) == labels[-2000:]).sum()
    assert report.stdout == f"{right} of 2000 right\n"
    assert right >= 1940


def test_the_fine_tuning_example_learns_new_classes(python_example, tmp_path):
    nodes = [
        node("Conv", "x stem", "features"),
        node("GlobalAveragePool", "features", "pooled"),
        node("Flatten", "pooled", "flat"),
        node("Gemm", "flat head bias", transB=1),
    ]
    weights = {
        "stem": random_array(8, 3, 3, 3),
        "head": random_array(5, 8),
        "bias": random_array(5),
    }
    (tmp_path / "in.onnx").write_bytes(
        make_model(nodes, {"x": random_array(1, 3, 8, 8)}, constants=weights)
    )
    for colour in ("blue", "green", "red"):
        (tmp_path / colour).mkdir()
        Image.new("RGB", (20, 11), colour).save(tmp_path / colour / "picture.PNG")

    python_example("training/fine_tune.py", "in.onnx", tmp_path, "out.onnx")
    assert (tmp_path / "out.txt").read_text().split() == ["blue", "green", "red"]
    reddish = np.broadcast_to(np.array([2, -2, -1.5], np.float32)[:, None, None], (1, 3, 8, 8))
    assert run_onnxruntime(tmp_path / "out.onnx", {"x": reddish.copy()})[0].argmax() == 2


def test_the_upscaling_example_has_no_seams(python_example, models, tmp_path):
    model = models / "waifu2x_vgg7_art_x2.onnx"
    picture = Image.open(models / "kompute_vgg7_input.png").convert("RGB").crop((30, 30, 67, 53))
    picture.save(tmp_path / "in.png")
    python_example("training/upscale.py", model, "in.png", "out.png", "--tile", "32")

    doubled = (np.asarray(picture, np.float32) / 255).repeat(2, 0).repeat(2, 1)
    planes = np.pad(doubled, [(7, 7), (7, 7), (0, 0)], "edge").transpose(2, 0, 1)[None]
    (expected,) = run_onnxruntime(model, {onnx.load(model).graph.input[0].name: planes})
    actual = np.asarray(Image.open(tmp_path / "out.png")).transpose(2, 0, 1)
    assert np.abs(actual - 255 * expected[0].clip(0, 1)).max() < 0.6
