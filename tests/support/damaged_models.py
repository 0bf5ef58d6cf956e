"""Models that once crashed, hung or swelled, each with what its refusal says.

The fuzzers start from these too, so they also run under the sanitizers.
"""

import numpy as np

from oracle import parse_model, random_array
from tflite_oracle import Graph, constant, options, output, single, state

HUGE = 2**40
UNROLLS = "unrolls past the node limit"


def onnx_model(body, inputs="", constants="", opset=22):
    constants = f"<{constants}>" if constants else ""
    return parse_model(f"g ({inputs}) => (float y) {constants} {{ {body} }}", opset)


def ones(name, *shape, value="float[1] {1}"):
    """Nodes for a constant of any size, which takes no memory."""
    return f"""{name}_shape = Constant<value_ints = {list(shape)}>()
        {name} = ConstantOfShape<value = {value}>({name}_shape) """


ONNX = {
    "a step that is 0 in the start's type": (
        onnx_model("y = Range(a, b, c)", "", "int32 a = {1}, int32 b = {5}, float c = {0.5}"),
        "its inputs differ in type",
    ),
    "a window whose size overflows": (
        onnx_model(
            f'y = MaxPool<kernel_shape = {[2**24] * 3}, auto_pad = "SAME_UPPER">(x)',
            "float[1, 1, 1, 1, 1] x",
        ),
        "too large",
    ),
    "repeated indices whose result overflows": (
        onnx_model(ones("x", 2, HUGE) + ones("i", HUGE, value="int64[1] {0}") + "y = Gather(x, i)"),
        "too large",
    ),
    "columns of an empty matrix, sorted one by one": (
        onnx_model(ones("x", 0, HUGE) + "y = Unique<axis = 0>(x)"),
        UNROLLS,
    ),
    "eliminating in no matrices": (onnx_model(ones("x", 0, 2000, 2000) + "y = Det(x)"), UNROLLS),
    "the taps of a volume": (
        onnx_model(ones("x", 0, 1, 2**24, 1, 1) + ones("w", 1, 1, 2**24, 1, 1) + "y = Conv(x, w)"),
        UNROLLS,
    ),
    "the taps of a block": (
        onnx_model(
            ones("x", 0, 2**24, 1) + "y = Col2Im(x, size, size)", "", f"int64[1] size = {{{2**24}}}"
        ),
        UNROLLS,
    ),
    "the phases of a stride": (
        onnx_model(
            ones("x", 0, 1, 2, 2)
            + ones("w", 1, 1, 1, 1)
            + f"y = ConvTranspose<strides = {[2**20] * 2}>(x, w)"
        ),
        UNROLLS,
    ),
    "the lengths of a batch that is only broadcast": (
        onnx_model(
            ones("x", 1, HUGE, 1)
            + ones("w", 1, 1, 1)
            + ones("lengths", HUGE, value="int32[1] {1}")
            + 'y = RNN(x, w, w, "", lengths)'
        ),
        "memory limit",
    ),
    "scales that are only broadcast": (
        onnx_model(
            ones("w", 1, HUGE, value="int8[1] {1}")
            + ones("scales", HUGE)
            + "a = DequantizeLinear(x, one) b = DequantizeLinear(w, scales) y = MatMul(a, b)",
            "int8[1, 1] x",
            "float one = {1}",
        ),
        "memory limit",
    ),
}


def without_inputs(op):
    graph = single(op, [random_array(2)])
    graph.graph.operators[0].inputs = []
    return graph.serialise()


def lstm_of_empty_steps():
    graph = Graph()
    weights = [constant(random_array(1, 1))] * 8
    biases = [constant(random_array(1))] * 4
    x = constant(np.zeros((2**30, 0, 1), np.float32))
    inputs = [x, *weights, *[None] * 3, *biases, None, None, state(0, 1), state(0, 1)]
    table = options("UnidirectionalSequenceLSTM", timeMajor=True)
    graph.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, table, [output()])
    return graph.serialise()


def one_table_many_times():
    """FlatBuffers lets each of 500 operators be the same one, with its 500 operands."""
    graph = single("ADD_N", [random_array(1)])
    (operator,) = graph.graph.operators
    operator.inputs = [0] * 500
    pack, offsets = operator.Pack, {}
    operator.Pack = lambda builder: offsets.get(0) or offsets.setdefault(0, pack(builder))
    graph.graph.operators *= 500
    return graph.serialise()


def names_that_stay_alike():
    graph = single("ADD", [random_array(3), random_array(3)])
    for tensor, name in zip(graph.graph.tensors, ["x", "x", "x#1"], strict=True):
        tensor.name = name
    return graph.serialise()


TFLITE = {
    "a constant of the type of no input": (without_inputs("RELU_0_TO_1"), "input is missing"),
    "one table many times": (one_table_many_times(), "truncated or damaged"),
    "a made-up name that is taken": (names_that_stay_alike(), "'x#1' is taken too"),
}
