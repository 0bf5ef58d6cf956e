"""One-node models for what ONNX's own tests leave out: old opsets, mixed attributes, awkward sizes.

An input is an array, a shape for random floats, or None. Those after the first `fed` are constants.
"""

import itertools
from dataclasses import dataclass, field

import numpy as np

import oracle

F = np.float32
BIG = np.array([1, 2**63 + 5, 2**64 - 1, 7], np.uint64)


@dataclass
class Case:
    op: str
    inputs: list
    attributes: dict = field(default_factory=dict)
    opset: int = 21
    fed: int = 1
    outputs: int = 1

    def build(self):
        """Returns the model and its feeds."""
        arrays = {
            f"x{i}": oracle.random_array(*x, seed=i) if isinstance(x, tuple) else np.asarray(x)
            for i, x in enumerate(self.inputs)
            if x is not None
        }
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        feeds = {name: arrays.pop(name) for name in names[: self.fed] if name}
        outputs = [f"y{i}" for i in range(self.outputs)]
        nodes = [oracle.node(self.op, names, outputs, **self.attributes)]
        return oracle.make_model(nodes, feeds, constants=arrays, opset=self.opset), feeds


def positive(*shape):
    return np.abs(oracle.random_array(*shape)) + F(0.1)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def some(random, low, high, count):
    return random.integers(low, high + 1, count).tolist()


def window_attributes(random, rank):
    kernel = some(random, 1, 3, rank)
    attributes = {"kernel_shape": kernel, "strides": some(random, 1, 2, rank)}
    if random.random() < 0.3 and min(kernel) > 1:
        return attributes | {"auto_pad": pick(random, "SAME_UPPER", "SAME_LOWER", "VALID")}
    pads = [int(random.integers(size)) for size in kernel * 2]
    return attributes | {"pads": pads, "dilations": some(random, 1, 2, rank)}


def convolutions(random):
    for rank, op, _ in itertools.product((1, 2, 3), ("Conv", "ConvTranspose"), range(8)):
        attributes = window_attributes(random, rank)
        groups, depth, width = some(random, 1, 3, 3)
        sides = (groups * width, depth) if op == "Conv" else (groups * depth, width)
        if op == "ConvTranspose":
            attributes["output_padding"] = [int(random.integers(s)) for s in attributes["strides"]]
        image = (2, groups * depth, *some(random, 5, 8, rank))
        inputs = [
            image,
            (*sides, *attributes["kernel_shape"]),
            pick(random, (groups * width,), None),
        ]
        yield Case(op, inputs, attributes | {"group": groups}, fed=pick(random, 1, 1, 3))
    for size in ([9, 11], [10, 10], [7, 8]):
        attributes = {"strides": [2, 2], "output_shape": size}
        yield Case("ConvTranspose", [(1, 2, 4, 5), (2, 3, 3, 3)], attributes)


def pools(random):
    for rank, _ in itertools.product((1, 2, 3), range(6)):
        image = (2, 3, *some(random, 5, 8, rank))
        shared = window_attributes(random, rank)
        shared["ceil_mode"] = int("pads" in shared and random.random() < 0.5)
        yield Case("MaxPool", [image], shared | {"storage_order": pick(random, 0, 1)}, outputs=2)
        yield Case("AveragePool", [image], shared | {"count_include_pad": pick(random, 0, 1)})
        yield Case("LpPool", [image], shared | {"p": pick(random, 1, 2, 3)})


def resizes(random):
    transformations = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    for mode, transformation in itertools.product(("nearest", "linear", "cubic"), transformations):
        attributes = {"mode": mode, "coordinate_transformation_mode": transformation}
        rounding = pick(random, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        attributes["nearest_mode"] = rounding
        yield Case("Resize", [(2, 3, 5, 7), None, F([1, 1, 2, 0.75])], attributes)
        yield Case(
            "Resize", [(1, 3, 6, 9), None, None, [1, 3, *some(random, 2, 20, 2)]], attributes
        )
    for mode, scales in itertools.product(("nearest", "linear"), ([1, 1, 2, 3], [1, 1, 1.5, 2.5])):
        yield Case("Upsample", [(1, 2, 3, 5)], {"mode": mode, "scales": F(scales).tolist()}, 7)
        yield Case("Upsample", [(1, 2, 3, 5), F(scales)], {"mode": mode}, 9)
    for mode in ("nearest", "linear"):
        yield Case("Resize", [(1, 2, 9, 7), F([1, 1, 0.6, 2])], {"mode": mode}, 10)
        yield Case("Resize", [(1, 2, 4, 7), F([]), F([1, 1, 2, 2])], {"mode": mode}, 11)
    yield Case("Resize", [(1, 2, 10, 10), None, F([1, 1, 0.7, 0.9])])
    yield Case("Resize", [np.arange(24, dtype=np.uint8).reshape(1, 2, 3, 4), None, F([1, 1, 2, 3])])
    shrink = {"mode": "linear", "antialias": 1, "exclude_outside": 1}
    yield Case("Resize", [(1, 3, 23, 17), None, None, [1, 3, 7, 5]], shrink)


def recurrent_layers(random):
    kinds = {"RNN": 1, "GRU": 3, "LSTM": 4}
    for (op, gates), direction in itertools.product(
        kinds.items(), ("forward", "reverse", "bidirectional")
    ):
        count, size = 1 + (direction == "bidirectional"), 5
        weights = [(4, 3, 6), (count, gates * size, 6), (count, gates * size, size)]
        attributes = {"direction": direction, "hidden_size": size}
        outputs = 3 if op == "LSTM" else 2
        yield Case(op, weights, attributes, 7, outputs=outputs)

        rest = [(count, 2 * gates * size), np.int32([4, 1, 3]), (count, 3, size)]
        rest += [(count, 3, size), (count, 3 * size)] if op == "LSTM" else []
        functions = ["HardSigmoid", "Softsign", "Tanh"][: max(gates - 1, 1)] * count
        attributes = attributes | {"activations": functions, "clip": 2.5}
        attributes |= {"activation_alpha": [0.3] * count, "activation_beta": [0.4] * count}
        option = {"GRU": "linear_before_reset", "LSTM": "input_forget"}.get(op)
        attributes |= {option: int(direction != "forward")} if option else {}
        yield Case(op, weights + rest, attributes, fed=pick(random, 1, 5), outputs=outputs)


def slices(random):
    for _ in range(12):
        starts, ends = some(random, -9, 9, 2), some(random, -9, 9, 2)
        steps = [pick(random, 1, 2, -1, -3) for _ in range(2)]
        yield Case("Slice", [(5, 2, 7), starts, ends, [2, -3], steps])
    yield Case("Slice", [(5, 7), [-1], [-(2**63)], [1], [-1]])
    yield Case("Slice", [(5, 7), [-1, 4], [2**63 - 1, 2**31 - 1], [0, 1], [-1, -2]])
    yield Case("Slice", [(5, 7)], {"starts": [1, -3], "ends": [2**62, 6]}, 9)


def samplers(random):
    for mode, edge in itertools.product(
        ("linear", "nearest", "cubic"), ("zeros", "border", "reflection")
    ):
        attributes = {"mode": mode, "padding_mode": edge, "align_corners": pick(random, 0, 1)}
        yield Case("GridSample", [(2, 3, 5, 6), (2, 4, 7, 2)], attributes, fed=2)
    boxes = F([[1, 2, 14, 9], [-3, 0.5, 4, 30], [6, 6, 6.5, 7]])
    for mode, ratio in (("avg", 0), ("avg", 2), ("max", 1)):
        attributes = {"mode": mode, "sampling_ratio": ratio, "output_height": 3, "output_width": 2}
        inputs = [(2, 3, 9, 8), boxes, [1, 0, 1]]
        yield Case("RoiAlign", inputs, attributes | {"spatial_scale": 0.5}, 16, fed=3)
    yield Case("RoiAlign", [(2, 3, 9, 8), boxes, [1, 0, 1]], {"output_width": 3}, 10, fed=3)
    regions = np.hstack([F([[1], [0], [1]]), boxes])
    yield Case(
        "MaxRoiPool", [(2, 3, 9, 8), regions], {"pooled_shape": [3, 2], "spatial_scale": 0.5}, fed=2
    )
    deformation = {"offset_group": 2, "group": 2, "pads": [1, 0, 1, 0], "strides": [2, 1]}
    inputs = [(2, 4, 5, 6), (6, 2, 3, 2), (2, 24, 3, 5), (6,), (2, 12, 3, 5)]
    yield Case("DeformConv", inputs, deformation, fed=3)


def einsums(_):
    for equation, *shapes in [
        ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("ij,jk,kl->li", (3, 4), (4, 5), (5, 2)),
        ("...ij,...j->...i", (2, 1, 3, 4), (1, 5, 4)),
        ("iij,k->kj", (3, 3, 2), (4,)),
        ("ba,dc", (2, 3), (4, 5)),
        ("ab,ab->", (3, 4), (3, 4)),
    ]:
        yield Case("Einsum", shapes, {"equation": equation}, fed=len(shapes))


def old_opsets(_):
    yield Case("Softmax", [(2, 3, 4)], {"axis": 1}, 11)
    yield Case("LogSoftmax", [(2, 3, 4)], {}, 11)
    yield Case("Hardmax", [(2, 3, 4)], {}, 11)
    yield Case("Clip", [(3, 5)], {"min": -0.5}, 7)
    yield Case("Pad", [(2, 3)], {"pads": [1, 2, 0, -1], "value": 1.5}, 7)
    yield Case("Pad", [(4, 5)], {"pads": [1, 2, 3, 1], "mode": "reflect"}, 7)
    yield Case("Split", [(2, 7)], {"axis": -1, "split": [3, 0, 4]}, 11, outputs=3)
    yield Case("Squeeze", [(1, 3, 1, 2)], {"axes": [-2]}, 11)
    yield Case("Unsqueeze", [(3, 2)], {"axes": [3, 0]}, 11)
    yield Case("TopK", [(3, 9)], {"k": 4}, 9, outputs=2)
    yield Case("ReduceSum", [(3, 4, 5)], {"axes": [0, 2], "keepdims": 0}, 11)
    yield Case("Affine", [(3, 4)], {"alpha": 2.0, "beta": -1.0}, 8)
    yield Case("ScaledTanh", [(3, 4)], {"alpha": 2.0, "beta": 0.3}, 8)
    yield Case("ImageScaler", [(2, 3, 4, 5)], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}, 8)
    yield Case("Crop", [(2, 3, 6, 7)], {"border": [1, 2, 3, 0]}, 8)
    yield Case("Crop", [(2, 3, 6, 7)], {"border": [1, 2, 0, 0], "scale": [3, 2]}, 8)
    yield Case("Dropout", [(3, 4)], {"ratio": 0.3}, 7)
    yield Case("Gemm", [(5, 3), (4, 5), (4,)], {"transA": 1, "transB": 1, "alpha": 0.5}, 7)
    statistics = [(3, 4), (3, 4), (3, 4), positive(3, 4)]
    yield Case("BatchNormalization", [(2, 3, 4), *statistics], {"spatial": 0}, 7)
    yield Case("GroupNormalization", [(2, 6, 5), (6,), (6,)], {"num_groups": 3})


def others(random):
    yield Case("BatchNormalization", [(5, 3), (3,), (3,), (3,), positive(3)])
    yield Case("InstanceNormalization", [(2, 3, 4, 5, 2), (3,), (3,)])
    yield Case("LayerNormalization", [(2, 3, 5), (5,), (3, 5)], {"axis": 1}, outputs=3)
    yield Case("LRN", [(2, 7, 3, 3)], {"size": 5, "alpha": 0.1})
    yield Case("PRelu", [(2, 3, 4, 5), (3, 1, 1)])
    yield Case("MatMul", [(2, 1, 3, 4), (5, 4, 6)], fed=2)
    yield Case("Det", [(3, 6, 6)])
    for mode in ("DCR", "CRD"):
        yield Case("DepthToSpace", [(2, 18, 2, 3)], {"blocksize": 3, "mode": mode})
    yield Case("Tile", [(2, 1, 3), [2, 3, 0]])
    yield Case("Reshape", [(0, 3, 4), [-1, 0, 4]])
    yield Case("Gather", [(4, 7), [5, 3, 1]], {"axis": 1})
    yield Case("GatherND", [(2, 3, 4, 5), [[[-1, 2]], [[0, -4]]]], {"batch_dims": 1}, fed=2)
    yield Case("NonZero", [random.integers(0, 2, (3, 4, 5)).astype(F)])
    yield Case("NonZero", [np.zeros((2, 3), F)])
    yield Case("Unique", [random.integers(0, 2, (9, 3))], {"axis": 0, "sorted": 0}, outputs=4)
    corners = np.cumsum(random.random((2, 60, 2, 2), F), axis=2).reshape(2, 60, 4)
    yield Case("NonMaxSuppression", [corners, (2, 3, 60), [2**62], F([0.3]), F([-0.5])], fed=2)
    pool = {
        "pool_int64s": [1, 2, 0, 1, 2, 2],
        "ngram_counts": [0, 2],
        "ngram_indexes": [3, 0, 1, 2],
    }
    lengths = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1}
    for mode, shortest in (("IDF", 1), ("TFIDF", 2)):
        weighting = {"mode": mode, "weights": [0.5, 2.0, 3.0, 4.0], "min_gram_length": shortest}
        yield Case("TfIdfVectorizer", [random.integers(0, 3, (3, 6))], pool | lengths | weighting)
    yield Case("STFT", [(2, 700, 1), 160, (256,)])
    for op in ("Softplus", "Mish", "Sinh", "Asinh", "Elu", "Tan"):
        yield Case(op, [F([-30, -3, -0.2, -1e-4, 0, 1e-6, 0.3, 1.2, 25])])
    yield Case("Max", [F([1, np.nan, 3]), F([np.nan, 2, 1])], fed=2)
    yield Case("Pow", [np.int32([2, -3, 5, 9]), F([5, 3, 2, 0.5])], fed=2)
    yield Case("Trilu", [(3, 4), np.int64(2**63 - 1)])
    yield Case("Mod", [BIG, BIG[::-1]], fed=2)
    yield Case("Add", [np.float16([0.1, 300, -2]), np.float16([0.7])])


def collect():
    cases = {}
    families = convolutions, pools, resizes, recurrent_layers, slices, samplers, einsums
    for family in (*families, old_opsets, others):
        for number, case in enumerate(family(np.random.default_rng(1))):
            cases[f"{family.__name__}-{number}-{case.op}"] = case
    return cases
