"""redpoll.jax.jit against JAX itself. These need the extra, and run only with -m jax."""

import numpy as np
import pytest

import redpoll
from oracle import assert_close, random_array

pytestmark = pytest.mark.jax


@pytest.fixture(scope="module", autouse=True)
def _import_jax():
    """JAX takes seconds to import, and may be absent when these tests are not chosen."""
    global jax, jnp, jit
    import jax
    import jax.numpy as jnp

    from redpoll.jax import jit


def assert_trees_close(actual, expected, tolerance=2e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert_close(ours, theirs, tolerance)


def test_a_function_is_traced_once_for_each_set_of_shapes_and_static_arguments():
    traces = []

    def function(x, power, *, scale, activation):
        traces.append(x["a"].shape)
        return {"y": activation(x["a"]) ** power * scale, "count": (x["a"] > 0).sum(), "none": None}

    compiled = jit(function, static_argnums=1, device="cpu")
    for size, power, scale in (3, 2, 0.5), (3, 2, 4.0), (5, 2, 0.5), (3, 3, 0.5), (5, 2, 1.0):
        x = {"a": random_array(size, dtype=np.float64), "unused": jnp.ones(2)}
        actual = compiled(x, power, scale=scale, activation=jnp.tanh)
        expected = function({"a": jnp.asarray(x["a"])}, power, scale=scale, activation=jnp.tanh)
        traces.pop()
        assert_trees_close(actual, expected)
    assert traces == [(3,), (5,), (3,)]
    with pytest.raises(redpoll.ArgumentError, match="hashable"):
        compiled(x, [2], scale=1.0, activation=jnp.tanh)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x, x, 3, jnp.ones(2)),
        lambda x: (),
        lambda x: [jnp.argmax(x, 1), x.astype(jnp.float16), x > 0],
        lambda x: jax.lax.scan(lambda c, row: (jnp.tanh(c + row), c.sum()), x[0], x),
        lambda x: jax.lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x),
        lambda x: jax.vmap(jax.grad(lambda row: jax.nn.logsumexp(jax.nn.gelu(row))))(x),
        lambda x: jax.grad(lambda v: jit(jnp.sin)(v)[jnp.array([2, 0, 2])].sum())(x),
    ],
)
def test_matches_jax(function):
    x = random_array(3, 4)
    assert_trees_close(jit(function, device="cpu")(x), jax.jit(function)(x))


def test_random_numbers_are_refused():
    for function, key in (
        (jax.random.normal, jax.random.PRNGKey(0)),
        (lambda _: 0, jax.random.key(0)),
    ):
        with pytest.raises(redpoll.UnsupportedError, match="draw them outside"):
            jit(function, device="cpu")(key)


def test_the_manuals_sample(root):
    names = {}
    exec((root / "docs/stand-in.md").read_text().split("```py\n")[1].split("```")[0], names)
    arguments = random_array(3, 2), random_array(8, 3), random_array(8, 2)
    assert_close(names["gradient"](*arguments), jax.grad(names["loss"])(*arguments), 2e-5)


def conv(x, w, stride=1, groups=1, **options):
    numbers = "NHWC", "HWIO", "NHWC"
    options |= {"dimension_numbers": numbers, "feature_group_count": groups}
    return jax.lax.conv_general_dilated(x, w, (stride, stride), ((1, 0), (1, 1)), **options)


def pool(x, start, operation, stride):
    return jax.lax.reduce_window(x, start, operation, (1, 3, 2, 1), (1, stride, 2, 1), "SAME")


@pytest.mark.parametrize(
    "layer",
    [
        lambda x, w: conv(x, w, 2),
        lambda x, w: conv(x, w[:, :, :2], groups=2),
        lambda x, w: conv(x, w[:, :, :1], 2, groups=4),
        lambda x, w: conv(x, w, 2, rhs_dilation=(2, 2)),
        lambda x, w: conv(x, w, lhs_dilation=(2, 2), rhs_dilation=(2, 1)),
        lambda x, w: pool(jnp.round(x) + x - jax.lax.stop_gradient(x), -np.inf, jax.lax.max, 1),
        lambda x, w: pool(x, np.inf, jax.lax.min, 2) + pool(x, 0.0, jax.lax.add, 2),
        lambda x, w: x[0, :4, 0] @ w[0, 0, :, :4],
        lambda x, w: jnp.einsum("bhwc,kbco->owbkh", x, w),
        lambda x, w: x[:, 1::3, ::2],
        lambda x, w: jnp.take_along_axis(x, jnp.argsort(x, 2)[:, :, :2], 2),
        lambda x, w: x.at[:, jnp.array([1, 99, 1])].get(mode="fill", fill_value=0),
        lambda x, w: jax.lax.scan(lambda c, v: (c * v[::2, ::2], c), x[0, ::2, ::2], x)[0],
    ],
)
def test_gradients_match_jax(layer):
    gradient = jax.grad(lambda *both: jnp.sin(layer(*both)).sum(), (0, 1))
    arguments = random_array(2, 7, 6, 4), random_array(3, 2, 4, 8) / 4
    assert_trees_close(jit(gradient, device="cpu")(*arguments), jax.jit(gradient)(*arguments))


def test_a_training_step_of_a_small_cnn(fast_device):
    import optax
    from flax import linen as nn

    class Network(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.max_pool(nn.relu(nn.Conv(8, (3, 3))(x)), (2, 2), (2, 2))
            x = nn.relu(nn.Conv(12, (3, 3), strides=2)(x))
            return nn.Dense(10)(nn.avg_pool(x, (2, 2), (2, 2)).reshape(len(x), -1))

    images, labels = random_array(4, 16, 16, 3), np.int32([3, 0, 9, 3])
    parameters, optimiser = Network().init(jax.random.key(0), images), optax.sgd(0.05, 0.9)

    def loss(parameters):
        scores = Network().apply(parameters, images)
        return optax.softmax_cross_entropy_with_integer_labels(scores, labels).mean()

    def step(parameters, state):
        value, gradients = jax.value_and_grad(loss)(parameters)
        updates, state = optimiser.update(gradients, state)
        return optax.apply_updates(parameters, updates), state, value

    ours = theirs = parameters, optimiser.init(parameters), None
    on_redpoll, on_jax = jit(step, device=fast_device), jax.jit(step)
    for _ in range(3):
        ours, theirs = on_redpoll(*ours[:2]), on_jax(*theirs[:2])
        assert_trees_close(ours, theirs)


@pytest.fixture(scope="module")
def resnet50():
    """Returns the function, its weights, a picture and JAX's scores."""
    from flax import linen as nn

    def layer(x, width, size, stride=1):
        x = nn.Conv(width, (size, size), stride, size // 2, use_bias=False)(x)
        return nn.BatchNorm(use_running_average=True)(x)

    class ResNet(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.max_pool(nn.relu(layer(x, 64, 7, 2)), (3, 3), (2, 2), ((1, 1), (1, 1)))
            for stage, blocks in enumerate([3, 4, 6, 3]):
                for block in range(blocks):
                    width, stride = 64 << stage, 2 if stage and not block else 1
                    y = nn.relu(layer(nn.relu(layer(x, width, 1)), width, 3, stride))
                    skip = x if block else layer(x, 4 * width, 1, stride)
                    x = nn.relu(layer(y, 4 * width, 1) + skip)
            return nn.Dense(1000)(x.mean((1, 2)))

    def invent(leaf):
        values = random.standard_normal(leaf.shape, np.float32)
        return (
            values / np.float32(np.prod(leaf.shape[:-1]) ** 0.5)
            if leaf.ndim > 1
            else 0.5 + abs(values) / 4
        )

    picture, random = random_array(1, 224, 224, 3), np.random.default_rng(0)
    weights = jax.tree.map(invent, jax.eval_shape(ResNet().init, jax.random.key(0), picture))
    return ResNet().apply, weights, picture, jax.jit(ResNet().apply)(weights, picture)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_resnet50(device, resnet50, require_device):
    apply, weights, picture, expected = resnet50
    forward = jit(lambda x: apply(weights, x), device=require_device(device))
    assert_close(forward(picture), expected, 2e-5)
