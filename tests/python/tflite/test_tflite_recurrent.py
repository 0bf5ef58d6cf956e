"""TFLite's recurrent layers, over several runs that carry their state."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

import redpoll
from test_tflite_operators import RELU, TANH, floats, lstm_inputs, weights
from tflite_oracle import (
    Operand,
    assert_streams_as_litert,
    constant,
    options,
    output,
    quantised,
    single,
    state,
)


def integer_lstm(
    op, coupled=False, peepholes=False, projected=False, cell_bits=11, inner=None, **settings
):
    cells, outputs = 16, 8 if projected else 16
    x = quantised((2, 6) if op == "LSTM" else (2, 7, 6), np.int8, 0.03, 5)

    def per_gate(shape, dtype, scale, seed, present=True):
        gates = [constant(quantised(shape, dtype, scale, seed=seed + g)) for g in range(4)]
        return [None if coupled else gates[0], *gates[1:]] if present else [None] * 4

    projection = [
        constant(quantised((outputs, cells), np.int8, 0.004)),
        constant(quantised((outputs,), np.int32, 1e-4)),
    ]
    inputs = [
        x,
        *per_gate((cells, 6), np.int8, 0.005, 0),
        *per_gate((cells, outputs), np.int8, 0.004, 4),
        *per_gate((cells,), np.int16, 0.0003, 8, peepholes)[:3],
        *per_gate((cells,), np.int32, 1e-4, 12),
        *(projection if projected else [None, None]),
        Operand(np.zeros((2, outputs), np.int8), "state", 0.007, -3),
        Operand(np.zeros((2, cells), np.int16), "state", 2.0**-cell_bits),
        *[None] * 4,
    ]
    kind = "LSTM" if op == "LSTM" else "UnidirectionalSequenceLSTM"
    table = options(kind, fusedActivationFunction=TANH, **settings)
    hidden = output(np.int8, 0.007, -3)
    inner = inner or hidden
    return op, inputs, table, [hidden], [*[output(np.int16, 2.0**-12)] * 4, inner]


def bidirectional_lstm(time_major, merged, second=None):
    x, batch = floats(3, 4, 6), 4 if time_major else 3
    forward = lstm_inputs(x, batch, peepholes=True, projected=True)
    backward = lstm_inputs(x, batch, coupled=second is None, projected=True)
    extra = [weights(5, 6, seed=20 + i) if second == "joined" else None for i in range(8)]
    inputs = [*forward[:18], *backward[1:18], *forward[18:20], *backward[18:20]]
    inputs += [second and floats(3, 4, 6, seed=1), *extra]
    settings = {"fusedActivationFunction": TANH, "timeMajor": time_major, "mergeOutputs": merged}
    table = options("BidirectionalSequenceLSTM", **settings)
    return "BIDIRECTIONAL_SEQUENCE_LSTM", inputs, table, [output()] * (1 if merged else 2)


def diagonal_lstm():
    inputs = lstm_inputs(floats(3, 4, 6), 3)
    inputs[5:9] = [weights(5, seed=gate) for gate in range(4)]
    settings = {"fusedActivationFunction": TANH, "diagonalRecurrentTensors": True}
    return SEQUENCE, inputs, options("UnidirectionalSequenceLSTM", **settings)


def basic_lstm(is_quantised):
    table = options("LSTM", fusedActivationFunction=TANH, kernelType=1)
    if not is_quantised:
        inputs = [floats(3, 6), state(3, 5), weights(20, 11), weights(20), state(3, 5)]
        return "LSTM", inputs, table, [output()] * 4
    inputs = [
        quantised((3, 6), np.uint8, 2.0**-7, 128),
        Operand(np.zeros((3, 17), np.uint8), "state", 2.0**-7, 128),
        constant(quantised((68, 23), np.uint8, 0.02, 121)),
        constant(quantised((68,), np.int32, 0.02 * 2.0**-7)),
        Operand(np.zeros((3, 17), np.int16), "state", 2.0**-11),
    ]
    hidden = output(np.uint8, 2.0**-7, 128)
    outputs = [hidden, output(np.int16, 2.0**-11), hidden, output(np.int16, 2.0**-12)]
    return "LSTM", inputs, table, outputs


def plain(batch, seed=0):
    return [weights(5, 6, seed=seed), weights(5, 5, seed=seed), weights(5), state(batch, 5)]


def plain_sequence(time_major):
    table = options("SequenceRNN", timeMajor=time_major, fusedActivationFunction=TANH)
    return "UNIDIRECTIONAL_SEQUENCE_RNN", [floats(3, 4, 6), *plain(3 + time_major)], table


def bidirectional_plain(merged, second):
    settings = {"fusedActivationFunction": TANH, "timeMajor": merged, "mergeOutputs": merged}
    inputs = [floats(3, 4, 6), *plain(3 + merged), *plain(3 + merged, 1), *second]
    table = options("BidirectionalSequenceRNN", **settings)
    return "BIDIRECTIONAL_SEQUENCE_RNN", inputs, table, [output()] * (1 if merged else 2)


SVDF = options("SVDF", rank=2, fusedActivationFunction=RELU)
SEQUENCE = "UNIDIRECTIONAL_SEQUENCE_LSTM"
CASES = {
    "int8 lstm": integer_lstm(SEQUENCE),
    "int8 lstm, one step": integer_lstm("LSTM", cell_bits=9),
    "int8 lstm, coupled": integer_lstm(SEQUENCE, coupled=True, cell_bits=15),
    "int8 lstm, peepholes": integer_lstm(SEQUENCE, peepholes=True, cellClip=0.8),
    "int8 lstm, projected": integer_lstm(SEQUENCE, projected=True, cell_bits=12, projClip=0.6),
    **{
        f"int8 lstm, saturated about {zero} and projected": integer_lstm(
            "LSTM", projected=True, inner=output(np.int8, 0.002, zero)
        )
        for zero in (-128, 127)
    },
    "diagonal lstm": diagonal_lstm(),
    "basic lstm": basic_lstm(False),
    "uint8 basic lstm": basic_lstm(True),
    "bidirectional lstm": bidirectional_lstm(False, False),
    "bidirectional lstm, joined inputs": bidirectional_lstm(True, True, "joined"),
    "bidirectional lstm, separate inputs": bidirectional_lstm(True, False, "separate"),
    "rnn": ("RNN", [floats(3, 6), *plain(3)], options("RNN", fusedActivationFunction=RELU)),
    "rnn by batch": plain_sequence(False),
    "rnn by time": plain_sequence(True),
    "bidirectional rnn": bidirectional_plain(False, [None] * 3),
    "bidirectional rnn, joined inputs": bidirectional_plain(
        True, [floats(3, 4, 6, seed=2), weights(5, 6, seed=2), weights(5, 6, seed=3)]
    ),
    "svdf": ("SVDF", [floats(2, 7), weights(6, 7), weights(6, 3), weights(3), state(2, 18)], SVDF),
    "int8 svdf": (
        "SVDF",
        [
            quantised((2, 7), np.int8, 0.05, -9),
            constant(quantised((6, 7), np.int8, 0.01)),
            constant(quantised((6, 3), np.int16, 0.001)),
            constant(quantised((3,), np.int32, 1e-6)),
            replace(quantised((2, 18), np.int16, 0.001), role="state"),
        ],
        SVDF,
        [output(np.int8, 0.2, 4)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_layer_matches_litert_from_run_to_run(name, device):
    graph = single(*CASES[name])
    stream = [{n: np.roll(x, run) for n, x in graph.feeds.items()} for run in range(5)]
    session = redpoll.InferenceSession(graph.serialise(), device)
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    assert_streams_as_litert(session, graph.serialise(), stream, 0, resolver)


def test_an_int8_lstm_that_normalises_is_within_a_step(device):
    op, inputs, *rest = integer_lstm("LSTM")
    inputs[20:] = [constant(quantised((16,), np.int16, 0.001, seed=gate)) for gate in range(4)]
    for bias in inputs[12:16]:
        bias.array *= 300
    graph = single(op, inputs, *rest)
    session = redpoll.InferenceSession(graph.serialise(), device)
    assert_streams_as_litert(session, graph.serialise(), [graph.feeds] * 3, 1)
