"""Small decoders with random weights, in the forms that exporters give them."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

WORDS, WIDTH, HEADS, HEAD_SIZE, LAYERS, POSITIONS = 50, 32, 4, 16, 2, 600


class Graph:
    """`g.Add(x, y)` adds a node and returns its output's name. An array becomes a constant."""

    def __init__(self, dtype):
        self.dtype, self.rng = dtype, np.random.default_rng(0)
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []

    def __getattr__(self, op):
        def add(*inputs, outputs=None, **attributes):
            names = [self.name_of(x) for x in inputs]
            results = outputs or [f"{op}_{len(self.nodes)}"]
            self.nodes.append(helper.make_node(op, names, results, **attributes))
            return outputs or results[0]

        return add

    def name_of(self, x):
        if isinstance(x, str):
            return x
        x = np.asarray(x)
        x = x.astype(self.dtype) if x.dtype.kind == "f" else x
        self.constants.append(numpy_helper.from_array(x, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def port(self, ports, name, shape, dtype=None):
        number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        ports.append(helper.make_tensor_value_info(name, number, shape))
        return name

    def cache(self, name, *leading):
        """Declares a past and its present, and returns their names."""
        return (
            self.port(self.inputs, f"past_key_values.{name}", [*leading, "past", HEAD_SIZE]),
            self.port(self.outputs, f"present.{name}", [*leading, "total", HEAD_SIZE]),
        )

    def weights(self, *shape):
        return self.rng.standard_normal(shape) / np.sqrt(shape[0])

    def linear(self, x, inputs, outputs):
        return self.MatMul(x, self.weights(inputs, outputs))


def angles(g):
    turns = np.arange(POSITIONS)[:, None] * 100.0 ** (-np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    return g.name_of(np.cos(turns)), g.name_of(np.sin(turns))


def group_query(g, window=-1, **attributes):
    """As ONNX Runtime's model builder writes it. Only the first layer has the window."""
    last = g.Sub(g.ReduceSum("attention_mask", [1], keepdims=0), [1])
    total = g.Gather(g.Shape("attention_mask"), 1)
    shared = [g.Cast(x, to=TensorProto.INT32) for x in (last, total)] + [*angles(g)]

    def attend(x, layer):
        keys, values = (g.cache(f"{layer}.{part}", "batch", 2) for part in ("key", "value"))
        return g.GroupQueryAttention(
            *(g.linear(x, WIDTH, (HEADS + 4) * HEAD_SIZE), "", "", keys[0], values[0], *shared),
            outputs=[f"attended_{layer}", keys[1], values[1]],
            domain="com.microsoft",
            num_heads=HEADS,
            kv_num_heads=2,
            do_rotary=1,
            local_window_size=-1 if layer else window,
            **attributes,
        )[0]

    return attend


def concatenated(g):
    """As PyTorch exports it: the mask comes from the shapes, and shared heads are copied."""
    past = g.Gather(g.Shape("past_key_values.0.key"), 2)
    total = g.Add(past, g.Gather(g.Shape("input_ids"), 1))
    places = g.Range(past, total, 1)
    is_earlier = g.LessOrEqual(g.Range(0, total, 1), g.Unsqueeze(places, [1]))
    is_token = g.Unsqueeze(g.Cast("attention_mask", to=TensorProto.BOOL), [1, 2])
    bias = g.Where(g.And(is_earlier, is_token), 0.0, -1e4)
    cosines, sines = (g.Tile(g.Gather(table, places), [1, 2]) for table in angles(g))

    def heads(x, count, turns=True):
        x = g.Reshape(g.linear(x, WIDTH, count * HEAD_SIZE), [0, 0, count, HEAD_SIZE])
        x = g.Transpose(x, perm=[0, 2, 1, 3])
        low, high = (g.Slice(x, [i], [i + HEAD_SIZE // 2], [3]) for i in (0, HEAD_SIZE // 2))
        swapped = g.Concat(g.Neg(high), low, axis=-1)
        return g.Add(g.Mul(x, cosines), g.Mul(swapped, sines)) if turns else x

    def cached(x, name, turns):
        past, present = g.cache(name, "batch", 2)
        g.Concat(past, heads(x, 2, turns), axis=-2, outputs=[present])
        repeated = g.Expand(g.Unsqueeze(present, [2]), [1, 1, HEADS // 2, 1, 1])
        return g.Reshape(repeated, [0, HEADS, -1, HEAD_SIZE])

    def attend(x, layer):
        keys = g.Transpose(cached(x, f"{layer}.key", True), perm=[0, 1, 3, 2])
        scores = g.Add(g.Mul(g.MatMul(heads(x, HEADS), keys), 0.25), bias)
        y = g.MatMul(g.Softmax(scores), cached(x, f"{layer}.value", False))
        return g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, -1])

    return attend


def fused_gpt(g):
    """As ONNX Runtime's optimiser writes GPT-2, with a layer's keys and values in one tensor."""
    mask = g.Cast("attention_mask", to=TensorProto.INT32)

    def attend(x, layer):
        past, present = g.cache(str(layer), 2, "batch", HEADS)
        width = 3 * HEADS * HEAD_SIZE
        return g.Attention(
            *(x, g.weights(WIDTH, width), g.weights(width), mask, past),
            outputs=[f"attended_{layer}", present],
            domain="com.microsoft",
            num_heads=HEADS,
            unidirectional=1,
        )[0]

    return attend


def standard(g):
    """With ONNX's own Attention, which needs no mask."""

    def attend(x, layer):
        keys, values = (g.cache(f"{layer}.{part}", "batch", 1) for part in ("key", "value"))
        parts = [g.linear(x, WIDTH, count * HEAD_SIZE) for count in (HEADS, 1, 1)]
        return g.Attention(
            *(*parts, "", keys[0], values[0]),
            outputs=[f"attended_{layer}", keys[1], values[1]],
            q_num_heads=HEADS,
            kv_num_heads=1,
            is_causal=1,
        )[0]

    return attend


@dataclass
class Decoder:
    model: bytes
    empty_cache: dict

    @staticmethod
    def of(form, dtype=np.float32, **options):
        g = Graph(dtype)
        g.port(g.inputs, "input_ids", ["batch", "tokens"], np.int64)
        g.port(g.inputs, "attention_mask", ["batch", "total"], np.int64)
        g.port(g.outputs, "logits", ["batch", "tokens", WORDS])
        attend = form(g, **options)
        x = g.Gather(g.weights(WORDS, WIDTH), "input_ids")
        for layer in range(LAYERS):
            y = attend(g.SimplifiedLayerNormalization(x, 1 + g.weights(WIDTH)), layer)
            y, _, _, x = g.SkipSimplifiedLayerNormalization(
                *(x, g.linear(y, HEADS * HEAD_SIZE, WIDTH), 1 + g.weights(WIDTH)),
                outputs=[f"normed_{layer}", "", "", f"sum_{layer}"],
                domain="com.microsoft",
            )
            gate = g.linear(y, WIDTH, WIDTH)
            x = g.Add(x, g.Mul(g.Mul(gate, g.Sigmoid(gate)), g.linear(y, WIDTH, WIDTH)))
        g.MatMul(x, g.weights(WIDTH, WORDS), outputs=["logits"])

        graph = helper.make_graph(g.nodes, "decoder", g.inputs, g.outputs, g.constants)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        shapes = {port.name: port.type.tensor_type.shape.dim for port in g.inputs[2:]}
        empty = {
            name: np.zeros([dim.dim_value or int(dim.dim_param == "batch") for dim in dims], dtype)
            for name, dims in shapes.items()
        }
        return Decoder(model.SerializeToString(), empty)


def steps(*counts):
    """Yields the feeds, but for the cache, of runs with so many tokens each."""
    rng, total = np.random.default_rng(1), 0
    for count in counts:
        total += count
        ids = rng.integers(0, WORDS, (1, count))
        yield {"input_ids": ids, "attention_mask": np.ones((1, total), np.int64)}


def feed_by_hand(session, decoder, all_feeds):
    """Returns each run's logits, and the last cache. The session may be ONNX Runtime's."""
    cache, results = decoder.empty_cache, []
    for feeds in all_feeds:
        logits, *presents = session.run(None, feeds | cache)
        cache = dict(zip(cache, presents, strict=True))
        results.append(logits)
    return results, cache
