"""Seeded random graphs on hostile data, each with bounds on what a right result may be.

NumPy computes each node by its plain definition, in float64. Beside each element it keeps the error
that float32 arithmetic could have, from the inputs that define that element and no others. Where
the arithmetic is exact, as on whole numbers and zeros, that error is zero.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oracle import make_model, node

STEP_ERROR = 4e-6  # Of one element-wise step, relative to its operands.
SUM_ERROR = 1e-4  # Of a product, relative to the magnitudes of its terms.
LARGEST = float(np.finfo(np.float32).max)
HAZARDS = ("zeros", "whole numbers", "a huge value", "a NaN", "the lowest float")


@dataclass
class Bounded:
    """A tensor of the graph. An error that is not finite allows any result."""

    name: str
    value: np.ndarray
    error: np.ndarray

    def allows(self, actual):
        both_nan = np.isnan(actual) & np.isnan(self.value)
        return ~np.isfinite(self.error) | both_nan | (abs(actual - self.value) <= self.error)


def windows_of(image, size):
    padded = np.pad(image, [(0, 0), (0, 0), *[(size // 2,) * 2] * 2])
    return sliding_window_view(padded, (size, size), (2, 3))


class BoundedGraph:
    """Two convs, each followed by a few random steps."""

    def __init__(self, seed, shape, window):
        self.rng = np.random.default_rng(seed)
        self.hazard = HAZARDS[seed % len(HAZARDS)]
        self.nodes, self.constants = [], {}
        self.feeds = {"x": self.hostile_image(shape)}
        x = Bounded("x", self.feeds["x"].astype(float), np.zeros(shape))
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        self.outputs = []
        with np.errstate(all="ignore"):
            for size in window, self.pick([1, 3]):
                self.skipped = x
                x = self.conv(x, size)
                if self.hazard == "whole numbers" and self.pick([False, True]):
                    x = self.step_quotient(x)
                for _ in range(self.rng.integers(0, 4)):
                    x = self.pick(steps)(x)
                self.outputs.append(x)

    def model(self):
        return make_model(self.nodes, self.feeds, [y.name for y in self.outputs], self.constants)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def numbers(self, shape, scale=1):
        """Whole numbers stay whole only through whole weights."""
        if self.hazard == "whole numbers":
            return self.rng.integers(1, 4, shape) * self.rng.choice([-1, 1], shape)
        return self.rng.standard_normal(shape) * scale

    def hostile_image(self, shape):
        x = self.numbers(shape).astype(np.float32)
        at = tuple(self.rng.integers(shape))
        if self.hazard == "zeros":
            x[:, :, at[2] // 2 :, at[3] // 2 :] = 0
        odd_ones = {"a huge value": 1e9, "a NaN": np.nan, "the lowest float": -LARGEST}
        x[at] = odd_ones.get(self.hazard, x[at])
        return x

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value = np.float32(value)
        return Bounded(name, value.astype(float), np.zeros(value.shape))

    def add(self, op, operands, value, error, **attributes):
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(node(op, [x.name for x in operands], [name], **attributes))
        return Bounded(name, value, error)

    def rounded(
        self, op, operands, value, carried, size, unit=STEP_ERROR, can_be_exact=True, **more
    ):
        """`carried` is the error from the operands, and `size` the magnitude of the terms."""
        is_exact = can_be_exact & (carried == 0) & (value.astype(np.float32) == value)
        rounding = unit * (size + carried) + 1e-30 * (size > 0)  # The least results may underflow.
        error = carried + np.where(is_exact | np.isnan(value), 0, rounding)
        # A scale may be folded into the terms of an earlier sum, so those must be in range too.
        may_overflow = size + carried / SUM_ERROR > LARGEST
        return self.add(op, operands, value, np.where(may_overflow, np.inf, error), **more)

    def linear(self, op, x, w, apply, **attributes):
        size = apply(abs(x.value), abs(w.value))
        has_fractions = apply(1.0 * (x.value % 1 != 0), 1.0 * (w.value != 0)) > 0
        is_whole = (w.value % 1 == 0).all() & ~has_fractions & (size < 2**24)
        value, carried = apply(x.value, w.value), apply(x.error, abs(w.value))
        return self.rounded(op, [x, w], value, carried, size, SUM_ERROR, is_whole, **attributes)

    def conv(self, x, size):
        channels = x.value.shape[1]
        w = self.numbers((channels, channels, size, size), (channels * size * size) ** -0.5)

        def convolve(image, filters):
            return np.einsum("nchwij,ocij->nohw", windows_of(image, size), filters, optimize=True)

        return self.linear("Conv", x, self.constant(w), convolve, pads=[size // 2] * 4)

    def step_matmul(self, x):
        width = x.value.shape[-1]
        w = self.constant(self.numbers((width, width), width**-0.5))
        return self.linear("MatMul", x, w, np.matmul)

    def operand_for(self, x):
        """A number, or one for each channel."""
        return self.constant(self.pick([3, 7, 49, 0.5, self.numbers((x.value.shape[1], 1, 1))]))

    def plus(self, x, y):
        op, function = self.pick([("Add", np.add), ("Sub", np.subtract)])
        size = abs(x.value) + abs(y.value)
        return self.rounded(op, [x, y], function(x.value, y.value), x.error + y.error, size)

    def step_shift(self, x):
        return self.plus(x, self.operand_for(x))

    def step_residual(self, x):
        return self.plus(x, self.skipped)

    def scaled(self, x, op, function):
        y = self.operand_for(x)
        value = function(x.value, y.value)
        return self.rounded(op, [x, y], value, function(x.error, abs(y.value)), abs(value))

    def step_multiply(self, x):
        return self.scaled(x, "Mul", np.multiply)

    def step_batch_norm(self, x):
        rows = self.rng.standard_normal((4, x.value.shape[1]))
        rows[3] = rows[3] ** 2 + 0.5
        operands = [self.constant(row) for row in rows]
        gain, bias, mean, variance = (row.value[:, None, None] for row in operands)
        scale = gain / np.sqrt(variance + 1e-5)
        value = (x.value - mean) * scale + bias
        size = (abs(x.value) + abs(mean)) * abs(scale) + abs(bias)
        carried = x.error * abs(scale)
        op = "BatchNormalization"
        return self.rounded(op, [x, *operands], value, carried, size, can_be_exact=False)

    def rising(self, op, x, function):
        """A function that never falls, and rounds nothing."""
        low, value, high = (function(x.value + side * x.error) for side in (-1, 0, 1))
        error = np.nan_to_num(np.maximum(high - value, value - low))
        return self.add(op, [x], value, np.where(np.isfinite(x.error), error, np.inf))

    def step_relu(self, x):
        return self.rising("Relu", x, lambda value: np.maximum(value, 0))

    def step_quotient(self, x):
        op, function = self.pick([("Floor", np.floor), ("Ceil", np.ceil)])
        return self.rising(op, self.scaled(x, "Div", np.divide), function)

    def step_threshold(self, x):
        limit = self.constant(self.pick([0, 1]))
        op, compare = self.pick([("Greater", np.greater), ("GreaterOrEqual", np.greater_equal)])
        low, value, high = (compare(x.value + side * x.error, limit.value) for side in (-1, 0, 1))
        error = 1.0 * ((low != high) | ~np.isfinite(x.error))
        truth = self.add(op, [x, limit], value, error)
        return self.add("Cast", [truth], 1.0 * value, error, to=1)

    def step_average(self, x):
        value, carried, size = (
            windows_of(each, 3).sum((4, 5)) for each in (x.value, x.error, abs(x.value))
        )
        is_whole = windows_of(x.value % 1 == 0, 3).all((4, 5)) & (size < 2**24)
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}
        return self.rounded(
            "AveragePool", [x], value / 9, carried / 9, size, can_be_exact=is_whole, **window
        )
