"""Random operators: their distributions, and the sequences that seeds give."""

import numpy as np
import pytest

import oracle
import redpoll
from oracle import make_model, node, parse_model

X = np.full((2, 200), 0.5, np.float32)
SEEDED = [
    "RandomUniform<seed = 7.0, shape = [2, 200]>()",
    "RandomNormal<seed = 7.0, shape = [2, 200]>()",
    "RandomUniformLike<seed = 0.0>(x)",
    "RandomNormalLike<seed = 7.0>(x)",
    "Bernoulli<seed = 7.0>(x)",
    "Multinomial<seed = 7.0, sample_size = 200>(x)",
    "Dropout<seed = -1>(x, half, yes)",
]
CONSTANTS = "<float half = {0.5}, bool yes = {1}, int64 three = {3}>"


def draw_runs(model, device, count=3, **options):
    session = redpoll.InferenceSession(model, device, **options)
    return np.array([session.run(None, {"x": X})[0] for _ in range(count)])


def assert_all_differ(draws):
    draws = draws.reshape(-1, X.size)
    for i, draw in enumerate(draws):
        assert ((draws[:i] != draw).mean(1) > 0.3).all()


def test_random_numbers_have_their_distribution_and_change_with_each_run(fast_device):
    count = 40000
    nodes = [
        node("RandomNormalLike", "x", "normal", mean=2.0, scale=3.0),
        node("RandomUniform", "", "uniform", shape=[count], low=-1.0, high=5.0),
        node("Bernoulli", "x", "hits"),
        node("Multinomial", "logits", "classes", sample_size=count),
    ]
    chances = np.float32([0.1, 0, 0.6, 0.3])
    with np.errstate(divide="ignore"):
        feeds = {"x": np.full(count, 0.2, np.float32), "logits": np.log(chances)[None]}
    model = make_model(nodes, feeds, ["normal", "uniform", "hits", "classes"])
    session = redpoll.InferenceSession(model, fast_device)
    normal, uniform, hits, classes = session.run(None, feeds)

    # Each margin is six standard errors or more.
    assert (normal.mean(), normal.std()) == pytest.approx((2, 3), abs=0.1)
    assert (uniform.min(), uniform.mean(), uniform.max()) == pytest.approx((-1, 2, 5), abs=0.06)
    assert hits.mean() == pytest.approx(0.2, abs=0.015)
    assert np.bincount(classes[0]) / count == pytest.approx(chances, abs=0.015)
    assert not np.array_equal(session.run(None, feeds)[0], normal)


def test_a_seed_starts_with_the_numbers_of_numpy():
    model = parse_model(f"g (float[2, 200] x) => (float[2, 200] y) {{ y = {SEEDED[0]} }}")
    oracle.assert_close(
        draw_runs(model, "cpu")[0],
        np.random.RandomState(7).random(X.shape).astype(np.float32),
        1e-6,
    )


@pytest.mark.parametrize("draw", SEEDED, ids=lambda draw: draw.split("<")[0])
@pytest.mark.gpu_sample(6)
def test_a_seeded_sequence_advances_with_each_run_and_trip_alike_on_every_device(draw, device):
    model = parse_model(f"""
        g (float[2, 200] x) => (float[3, 2, 2, 200] y) {CONSTANTS} {{
            y = Loop(three, yes) <body = b (int64 i, bool on) => (bool again, float[2, 2, 200] z) {{
                again = Identity(on)
                z = Scan(x) <num_scan_inputs = 1, body = s (float[200] row) => (float[2, 200] e) {{
                    drawn = {draw}
                    e = Cast<to = 1>(drawn)
                }}>
            }}>
        }}""")
    draws = draw_runs(model, device)
    assert_all_differ(draws)
    np.testing.assert_allclose(draws, draw_runs(model, "reference"), atol=1e-4)


def test_later_draws_are_uniform_and_independent():
    model = parse_model(f"g (float[2, 200] x) => (float[2, 200] y) {{ y = {SEEDED[0]} }}")
    draws = draw_runs(model, "cpu", 1600).reshape(1600, -1)
    # Each margin is six standard errors.
    assert np.abs(draws.mean(0) - 0.5).max() < 6 * (1 / 12 / 1600) ** 0.5
    correlations = np.corrcoef(draws[1:].T, draws[:-1].T) - np.eye(2 * X.size)
    assert np.abs(correlations).max() < 6 / 1600**0.5


def test_nodes_with_no_seed_differ_by_call_run_and_session():
    model = parse_model("""
        g (float[2, 200] x) => (float[6, 200] y) {
            a = local.Noise(x)
            b = local.Noise(x)
            c = RandomUniformLike(x)
            y = Concat<axis = 0>(a, b, c)
        }
        <domain: "local", opset_import: ["": 18]>
        Noise (x) => (y) { y = RandomUniformLike(x) }""")
    assert_all_differ(np.array([draw_runs(model, "cpu"), draw_runs(model, "cpu")]))


def staged(seed=""):
    """The number of results is an answer that ends a stage. A bad index fails the last stage."""
    return parse_model(f"""
        g (float[N] x, int64 at) => (int64[1, M] places, float picked)
                <float half = {{0.5}}> {{
            noise = RandomUniformLike{seed}(x)
            is_low = Less(noise, half)
            places = NonZero(is_low)
            picked = Gather(x, at)
        }}""")


def feeds_of(size, at=0):
    return {"x": np.zeros(size, np.float32), "at": np.array(at)}


def test_the_sequence_does_not_depend_on_plans_trials_or_failed_runs(device, tmp_path):
    model, sizes = staged("<seed = 5.0>"), [50, 60, 50, 50, 60]
    plain = redpoll.InferenceSession(model, "cpu")
    expected = [plain.run(["places"], feeds_of(size)) for size in sizes]
    assert not np.array_equal(expected[2], expected[3])

    chosen = "auto" if device == "reference" else device
    session = redpoll.InferenceSession(model, chosen, plan_limit=1, tuning_file=tmp_path / "tuning")
    for size, places in zip(sizes, expected, strict=True):
        with pytest.raises(redpoll.ArgumentError):
            session.run(None, feeds_of(size, at=size))
        np.testing.assert_equal(session.run(["places"], feeds_of(size)), places)


def test_an_inner_tensor_that_is_asked_for_is_computed_once(device):
    session = redpoll.InferenceSession(staged(), device, outputs=["noise", "places"])
    for _ in range(3):
        noise, places = session.run(None, feeds_of(99))
        np.testing.assert_array_equal(places[0], np.flatnonzero(noise < 0.5))
    assert [layer.primitive for layer in session.profile(feeds_of(99))].count("custom") == 1


def dropout_model(**seed):
    nodes = [node("Mul", "x w", "z"), node("Dropout", "z half yes", **seed)]
    constants = {"w": np.ones(200, np.float32), "half": np.float32(0.5), "yes": True}
    return make_model(nodes, {"x": X}, constants=constants)


@pytest.mark.parametrize("seed", [{}, {"seed": 3}])
def test_gradients_use_the_mask_of_the_latest_run(seed, device):
    session = redpoll.InferenceSession(dropout_model(**seed), device)
    for runs in (2, 1, 0):
        for _ in range(runs):
            (y,) = session.run(None, {"x": X})
        np.testing.assert_array_equal(session.gradients({"x": X}, {"y": X}, ["x"])["x"], y)


def test_each_training_step_has_a_new_mask_and_a_checkpoint_goes_on_from_its_own(device, tmp_path):
    def start():
        options = {"loss": "mean_squared_error", "optimizer": "sgd", "learning_rate": 10}
        return redpoll.Trainer(dropout_model(seed=3), device, **options)

    def train(trainer, steps):
        for _ in range(steps):
            trainer.step({"x": X}, np.zeros_like(X))
        return trainer.weights()["w"]

    straight, resumed = start(), start()
    train(straight, 6)
    straight.save_checkpoint(tmp_path / "checkpoint")
    resumed.load_checkpoint(tmp_path / "checkpoint")
    weights = train(straight, 6)
    assert (weights < 1).all()  # With one mask, a quarter would never learn.
    np.testing.assert_array_equal(train(resumed, 6), weights)
