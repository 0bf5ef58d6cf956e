"""Seeded random ONNX graphs of the operators that networks are made of."""

from dataclasses import dataclass

import numpy as np

from oracle import make_model, node


@dataclass(frozen=True)
class Sizes:
    """The most of each that a step chooses."""

    batch: int
    channels: int
    side: int
    window: int
    tokens: int
    elements: int


SMALL = Sizes(batch=2, channels=12, side=9, window=3, tokens=40, elements=5000)
# Enough for threads, tiles, Winograd and the groups of layers that stay in the cache.
LARGE = Sizes(batch=4, channels=144, side=72, window=7, tokens=300, elements=1_000_000)


class RandomGraph:
    """Each step adds a few nodes after a recent tensor, whose shape it follows with NumPy."""

    def __init__(self, seed, most=SMALL):
        self.rng, self.most = np.random.default_rng(seed), most
        self.opset = self.pick([9, 11, 13, 17, 19, 21])
        self.nodes, self.constants, self.shapes = [], {}, {}
        sides = [self.int(3, most.side) for _ in range(self.pick([1, 2, 2, 2]))]
        batch = self.pick([1, self.int(1, most.batch)])
        self.feeds = {"x": self.floats((batch, self.width(most.channels), *sides))}
        self.shapes["x"] = self.feeds["x"].shape
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        while len(self.nodes) < 14:
            name = list(self.shapes)[-1 if self.int(0, 4) else self.int(0, len(self.shapes) - 1)]
            self.pick(steps)(name, list(self.shapes[name]))

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def pick(self, choices):
        return choices[self.int(0, len(choices) - 1)]

    def width(self, most):
        """Real networks mostly have multiples of 8, for which kernels have their own paths."""
        width = self.int(1, max(most, 1))
        return width - width % 8 if width > 8 and self.int(0, 1) else width

    def divisor(self, number):
        candidates = np.arange(1, number + 1)
        return int(self.pick(candidates[number % candidates == 0]))

    def fits(self, shape):
        return min(shape) > 0 and np.prod(shape) <= self.most.elements

    def floats(self, shape, scale=1):
        return np.asarray(self.rng.standard_normal(shape) * scale, np.float32)

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = np.asarray(value)
        return name

    def add(self, op, inputs, shape, since=None, **attributes):
        """`since` maps an attribute to the opset from which it is an input instead."""
        for key, opset in (since or {}).items():
            if self.opset >= opset:
                inputs = [*inputs, self.constant(attributes.pop(key))]
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(node(op, inputs, [name], **attributes))
        self.shapes[name] = tuple(shape)
        return name

    def operand_for(self, shape):
        """An earlier tensor, an input or a constant that broadcasts to `shape`."""
        earlier = [name for name, other in self.shapes.items() if list(other) == shape]
        if self.int(0, 1):
            return self.pick(earlier)
        value = self.floats([self.pick([1, size]) for size in shape][self.int(0, len(shape)) :])
        if self.int(0, 2):
            return self.constant(value)
        self.feeds[name := f"x{len(self.feeds)}"] = value
        return name

    def step_activation(self, x, shape):
        self.add(
            self.pick(["Relu", "LeakyRelu", "Tanh", "HardSigmoid", "Elu", "Erf", "Neg"]), [x], shape
        )

    def step_gate(self, x, shape):
        self.add("Mul", [x, self.add("Sigmoid", [x], shape)], shape)

    def step_binary(self, x, shape):
        inputs = [x, self.operand_for(shape)][:: self.pick([1, -1])]
        self.add(self.pick(["Add", "Sub", "Mul", "Max"]), inputs, shape)

    def step_prelu(self, x, shape):
        self.add("PRelu", [x, self.operand_for(shape)], shape)

    def step_batch_norm(self, x, shape):
        if len(shape) > 1:
            rows = [self.floats(shape[1]) for _ in range(3)] + [self.floats(shape[1]) ** 2 + 0.5]
            self.add("BatchNormalization", [x, *map(self.constant, rows)], shape)

    def window(self, shape, most_dilation):
        sizes = [self.int(1, self.most.window) for _ in shape[2:]]
        dilations = [self.int(1, most_dilation) for _ in sizes]
        strides = [self.int(1, 2) for _ in sizes]
        is_usual = self.int(0, 1)
        if is_usual:
            usual = min(self.pick([1, 3, 3, 5]), self.most.window), 1, self.pick([1, 1, 2])
            sizes, dilations, strides = ([each] * len(sizes) for each in usual)
        sizes = np.minimum(sizes, shape[2:]).tolist()
        pads = [size // 2 if is_usual else self.int(0, size - 1) for size in sizes * 2]
        reach = np.subtract(sizes, 1) * dilations + 1 - np.reshape(pads, (2, -1)).sum(0)
        attributes = {"kernel_shape": sizes, "strides": strides, "pads": pads}
        return attributes | ({"dilations": dilations} if most_dilation > 1 else {}), reach

    def step_conv(self, x, shape):
        if not 3 <= len(shape) <= 5:
            return
        window, reach = self.window(shape, 2)
        groups = self.pick([1, 1, 1, shape[1], self.divisor(shape[1])])
        filters = groups * self.width(self.most.channels // groups)
        if self.int(0, 3):
            op, weights = "Conv", (filters, shape[1] // groups, *window["kernel_shape"])
            sizes = (shape[2:] - reach) // window["strides"] + 1
        else:
            op, weights = "ConvTranspose", (shape[1], filters // groups, *window["kernel_shape"])
            sizes = np.subtract(shape[2:], 1) * window["strides"] + reach
        result = [shape[0], filters, *sizes.tolist()]
        if self.fits(result) and self.fits(weights):
            operands = [self.floats(weights, np.prod(weights[1:]) ** -0.5), self.floats(filters)]
            inputs = [x, *map(self.constant, operands[: self.int(1, 2)])]
            self.add(op, inputs, result, group=groups, **window)

    step_another_conv = step_third_conv = step_conv

    def step_pool(self, x, shape):
        if 3 <= len(shape) <= 5:
            window, reach = self.window(shape, 1)
            shape[2:] = ((shape[2:] - reach) // window["strides"] + 1).tolist()
            op, more = self.pick(
                [("MaxPool", {}), ("AveragePool", {"count_include_pad": self.int(0, 1)})]
            )
            self.add(op, [x], shape, **window, **more)

    def step_matmul(self, x, shape):
        columns = self.width(2 * self.most.channels)
        if self.fits([*shape[:-1], columns]) and self.fits([shape[-1], columns]):
            weights = self.constant(self.floats((shape[-1], columns), shape[-1] ** -0.5))
            self.add("MatMul", [x, weights], [*shape[:-1], columns])

    def step_attention(self, x, shape):
        if len(shape) > 1 and shape[-2] < self.most.tokens and self.fits([*shape[:-1], shape[-2]]):
            order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
            bounded = self.add("Tanh", [x], shape)
            keys = self.add("Transpose", [bounded], [shape[axis] for axis in order], perm=order)
            scores = self.add("MatMul", [bounded, keys], square := [*shape[:-1], shape[-2]])
            self.add(
                "MatMul", [self.add("Softmax", [scores], square, axis=len(shape) - 1), x], shape
            )

    def step_softmax(self, x, shape):
        self.add(self.pick(["Softmax", "LogSoftmax"]), [x], shape, axis=self.int(0, len(shape) - 1))

    def step_reduce(self, x, shape):
        axes = sorted({self.int(0, len(shape) - 1) for _ in range(2)})
        reduced = [1 if axis in axes else size for axis, size in enumerate(shape)]
        op = self.pick(["ReduceMean", "ReduceMax"])
        self.add("Add", [x, self.add(op, [x], reduced, {"axes": 18}, axes=axes)], shape)

    def step_norm(self, x, shape):
        if self.opset >= 17 and shape[-1] > 2:
            rows = [self.constant(self.floats(shape[-1])) for _ in range(2)]
            self.add("LayerNormalization", [x, *rows], shape, epsilon=0.01)

    def step_excite(self, x, shape):
        if len(shape) == 4 and self.fits([shape[1], self.most.channels]):
            gate = self.add("GlobalAveragePool", [x], [*shape[:2], 1, 1])
            for width, op in (self.width(self.most.channels), "Relu"), (shape[1], "Sigmoid"):
                depth, pixel = self.shapes[gate][1], [shape[0], width, 1, 1]
                operands = self.floats((width, depth, 1, 1), depth**-0.5), self.floats(width)
                product = self.add("Conv", [gate, *map(self.constant, operands)], pixel)
                gate = self.add(op, [product], pixel)
            self.add("Mul", [x, gate], shape)

    def step_transpose(self, x, shape):
        order = self.rng.permutation(len(shape)).tolist()
        self.add("Transpose", [x], [shape[axis] for axis in order], perm=order)

    def step_reshape(self, x, shape):
        axis = self.int(0, len(shape) - 1)
        joined = int(np.prod(shape[axis : axis + self.int(1, 2)]))
        end = axis + (1 if joined == shape[axis] else 2)
        part = self.divisor(joined)
        shape[axis:end] = (
            [joined] if len(shape) > 4 else self.pick([[joined], [part, joined // part]])
        )
        self.add("Reshape", [x, self.constant(shape)], shape)

    def step_slice(self, x, shape):
        axis = self.int(0, len(shape) - 1)
        start, step = self.int(0, shape[axis] // 2), self.pick([1, 2, -1]) if self.opset > 9 else 1
        start, end = (start, 99999) if step > 0 else (-1 - start, -99999)
        shape[axis] = len(range(shape[axis])[start:end:step])
        bounds = {"starts": [start], "ends": [end], "axes": [axis]}
        bounds |= {"steps": [step]} if self.opset > 9 else {}
        self.add("Slice", [x], shape, dict.fromkeys(bounds, 10), **bounds)

    def step_gather(self, x, shape):
        axis = self.int(0, len(shape) - 1)
        indices = self.rng.integers(0, shape[axis], self.int(1, 6))
        shape[axis] = len(indices)
        self.add("Gather", [x, self.constant(indices)], shape, axis=axis)

    def step_concat(self, x, shape):
        axis = self.int(0, len(shape) - 1)
        rest = shape[:axis] + shape[axis + 1 :]
        fitting = [
            n
            for n, s in self.shapes.items()
            if len(s) == len(shape) and [*s[:axis], *s[axis + 1 :]] == rest
        ]
        parts = [self.pick(fitting), x][:: self.pick([1, -1])]
        shape[axis] = sum(self.shapes[part][axis] for part in parts)
        if self.fits(shape):
            self.add("Concat", parts, shape, axis=axis)

    def step_pad(self, x, shape):
        pads = [
            self.int(0, min(2, size - 1)) * (axis >= len(shape) - 2)
            for axis, size in enumerate(shape)
        ]
        pads += [self.int(0, before) for before in pads]
        padded = (shape + np.reshape(pads, (2, -1)).sum(0)).tolist()
        mode = self.pick(["constant", "constant", "reflect", "edge"])
        self.add("Pad", [x], padded, {"pads": 11}, pads=pads, mode=mode)

    def step_resize(self, x, shape):
        shape[2:] = [self.int(2, self.most.side + 3) for _ in shape[2:]]
        if len(shape) == 4 and self.opset >= 13 and self.fits(shape):
            self.add("Resize", [x, "", "", self.constant(shape)], shape, mode="linear")

    def model(self):
        """The last tensor is an output, and so are some that lead to it."""
        names = list(self.shapes)[1:]
        outputs = sorted({names[-1], self.pick(names), self.pick(names)})
        return make_model(self.nodes, self.feeds, outputs, self.constants, self.opset)
