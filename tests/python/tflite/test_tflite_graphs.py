"""TFLite's variables, control flow and signatures."""

import json
import pickle

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import redpoll
from oracle import assert_close, random_array
from test_tflite_operators import sequence_lstm
from tflite_oracle import (
    Graph,
    Operand,
    assert_streams_as_litert,
    constant,
    options,
    output,
    resource,
    schema,
    single,
)

X = random_array(3, 5)
COUNT = np.array(0, np.int32)


def like(array):
    return Operand(array, "output")


def handle(graph, name="total"):
    return graph.add("VAR_HANDLE", [], options("VarHandle", sharedName=name), [resource()])


def initialise(graph, value):
    initialiser = Graph(graph)
    initialiser.add("ASSIGN_VARIABLE", [handle(initialiser), constant(value)], None, [])
    initialiser.graph.outputs = []
    table = options("CallOnce", initSubgraphIndex=initialiser.index)
    graph.add("CALL_ONCE", [], table, [])
    return table


def add_to(graph, variable, x):
    before = graph.add("READ_VARIABLE", [variable], None, [like(X)])
    total = graph.add("ADD", [before, x], options("Add"), [like(X)])
    graph.add("ASSIGN_VARIABLE", [variable, total], None, [])
    return before


def running_total():
    graph = Graph()
    initialise(graph, X * 3)
    graph.graph.outputs = [add_to(graph, handle(graph), X)]
    return graph


def growing_history():
    graph = Graph()
    initialise(graph, X)
    past = graph.add("READ_VARIABLE", [variable := handle(graph)], None, [output()])
    whole = graph.add("CONCATENATION", [past, X], options("Concatenation"), [output()])
    graph.add("ASSIGN_VARIABLE", [variable, whole], None, [])
    return graph


def tensor_that_accumulates():
    graph = Graph()
    total = graph.tensor(Operand(X, "state"))
    result = graph.add("ADD", [total, X], options("Add"), [like(X)])
    graph.add("NEG", [result], None, [total])
    graph.graph.outputs = [result]
    return graph


def streaming_lstm():
    return single(*sequence_lstm(False, projected=True))


def is_positive(graph, x):
    corner = [x, constant([0, 0], np.int32), constant([1, 1], np.int32)]
    first = graph.add("SLICE", corner, None, [output()])
    first = graph.add("RESHAPE", [first, constant([1], np.int32)], None, [output()])
    return graph.add("GREATER", [first, constant(np.float32(0))], None, [output(bool)])


def branch_that_assigns():
    graph = Graph()
    initialise(graph, X)
    taken, other = Graph(graph), Graph(graph)
    add_to(taken, taken.tensor(Operand(COUNT, fields=resource().fields)), X)
    other.tensor(Operand(COUNT, fields=resource().fields))
    other.add("TANH", [X], None, [like(X)])
    x = graph.tensor(X)
    table = options("If", thenSubgraphIndex=taken.index, elseSubgraphIndex=other.index)
    graph.add("IF", [is_positive(graph, x), handle(graph), x], table, [like(X)])
    return graph


def loop(graph, condition, body, inputs):
    table = options("While", condSubgraphIndex=condition.index, bodySubgraphIndex=body.index)
    graph.add("WHILE", inputs, table, [like(COUNT), like(X)])
    return graph


def count_up(body):
    return body.add("ADD", [COUNT, constant(COUNT + 1)], options("Add"), [like(COUNT)])


def below(graph, trips):
    condition = Graph(graph)
    condition.add("LESS", [COUNT, constant(COUNT + trips)], None, [output(bool)])
    condition.tensor(X)
    return condition


def counted_loop(trips=9):
    graph = Graph()
    condition, body = below(graph, trips), Graph(graph)
    body.graph.outputs = [count_up(body), body.add("COS", [X], None, [like(X)])]
    return loop(graph, condition, body, [constant(COUNT), X])


def loop_with_no_trips():
    return counted_loop(0)


def loop_that_data_ends():
    graph = Graph()
    condition, body = Graph(graph), Graph(graph)
    condition.tensor(COUNT)
    is_positive(condition, X)
    count = count_up(body)
    less = body.add("SUB", [X, constant(np.float32(0.07))], options("Sub"), [like(X)])
    body.graph.outputs = [count, less]
    return loop(graph, condition, body, [constant(COUNT), X])


def loop_that_assigns():
    graph = Graph()
    initialise(graph, X)
    condition, body = below(graph, 7), Graph(graph)
    body.graph.outputs = [count_up(body), add_to(body, handle(body), X)]
    return loop(graph, condition, body, [constant(COUNT), X])


def composite():
    graph = Graph()
    inner = Graph(graph)
    inner.add("SUB", [X, X], options("Sub"), [like(X)])
    table = options("StableHLOComposite", name="sub", decompositionSubgraphIndex=inner.index)
    table.compositeAttributes = [0, 0, 1, 0, 0, 0x24, 1]  # An empty FlexBuffers map.
    first = graph.add("STABLEHLO_COMPOSITE", [X, X], table, [like(X)])
    graph.add("STABLEHLO_COMPOSITE", [X, first], table, [like(X)])
    return graph


def listed_cases():
    graph = Graph()
    branches = [Graph(graph) for _ in range(3)]
    for branch, op in zip(branches, ("SIN", "COS", "ABS"), strict=True):
        branch.add(op, [X], None, [like(X)])
    table = options("StablehloCase", branchSubgraphIndices=[branch.index for branch in branches])
    index = graph.add("CAST", [np.float32([0]).reshape(())], None, [like(COUNT)])
    graph.add("STABLEHLO_CASE", [index, X], table, [like(X)])
    return graph


def two_signatures():
    peek = Graph()
    table = initialise(peek, X)
    variable = handle(peek)
    peek.add("READ_VARIABLE", [variable], None, [like(X)])
    peek.sign("peek", [], ["total"])
    add = Graph(peek)
    add.add("CALL_ONCE", [], table, [])
    add_to(add, handle(add), X)
    add.sign("serving_default", ["step"], ["sum"])
    return add


STREAMS = [
    running_total,
    growing_history,
    tensor_that_accumulates,
    streaming_lstm,
    branch_that_assigns,
    counted_loop,
    loop_with_no_trips,
    loop_that_data_ends,
    loop_that_assigns,
    composite,
    listed_cases,
]
GRAPHS = [*STREAMS, two_signatures]


def stream_for(graph):
    def draw(array, seed):
        return np.asarray(np.random.default_rng(seed).normal(0, 1.5, array.shape), array.dtype)

    feeds = graph.feeds.items()
    return [{name: draw(x, [run, i]) for i, (name, x) in enumerate(feeds)} for run in range(6)]


@pytest.mark.parametrize("build", STREAMS)
def test_a_stream_matches_litert_before_and_after_a_reset(build, device):
    graph = build()
    session = redpoll.InferenceSession(graph.serialise(), device)
    for _ in range(2):
        assert_streams_as_litert(session, graph.serialise(), stream_for(graph))
        session.reset()


@pytest.mark.parametrize("build", [running_total, streaming_lstm])
def test_a_pickle_goes_on_with_the_stream(build):
    graph = build()
    session = redpoll.InferenceSession(graph.serialise(), "cpu")
    for _ in range(2):
        copy = pickle.loads(pickle.dumps(session))
        assert_close(copy.run(None, graph.feeds)[0], session.run(None, graph.feeds)[0])


@pytest.mark.parametrize(
    ("op", "mean", "variance"), [("RANDOM_UNIFORM", 0.5, 1 / 12), ("RANDOM_STANDARD_NORMAL", 0, 1)]
)
@pytest.mark.parametrize("trips", [3, 12])
def test_each_trip_draws_new_numbers(op, mean, variance, trips):
    graph = Graph()
    condition, body = below(graph, trips), Graph(graph)
    count, table = count_up(body), options("Random", seed=1, seed2=2)
    drawn = body.add(op, [constant([100, 50], np.int32)], table, [like(X)])
    body.graph.outputs = [count, body.add("ADD", [X, drawn], options("Add"), [like(X)])]
    loop(graph, condition, body, [constant(COUNT), constant(np.zeros((100, 50), np.float32))])
    session = redpoll.InferenceSession(graph.serialise(), "cpu")
    _, sums = session.run(None, {})
    assert sums.mean() / trips == pytest.approx(mean, abs=0.03)
    assert sums.var() / trips == pytest.approx(variance, rel=0.1)
    assert not np.array_equal(session.run(None, {})[1], sums)


def test_classes_are_drawn_by_their_chances():
    chances = np.float32([[0.1, 0.6, 0.3]])
    inputs = [np.log(chances), constant(COUNT + 5000)]
    graph = single("MULTINOMIAL", inputs, options("Random", seed=1), [output(np.int64)])
    (drawn,) = redpoll.InferenceSession(graph.serialise(), "cpu").run(None, graph.feeds)
    assert np.bincount(drawn[0]) / 5000 == pytest.approx(chances[0], abs=0.03)


def test_gradients_keep_no_state():
    graph = running_total()
    graph.add("MUL", [graph.graph.outputs[0], graph.graph.inputs[0]], options("Mul"), [like(X)])
    session = redpoll.InferenceSession(graph.serialise(), "cpu")
    seeds, (name,) = {session.get_outputs()[0].name: np.ones_like(X)}, graph.feeds
    for _ in range(2):
        assert_close(session.gradients(graph.feeds, seeds, [name])[name], X * 3)


def test_signatures_share_their_variables(device):
    model = two_signatures().serialise()
    interpreter = Interpreter(model_content=model)
    add = redpoll.InferenceSession(model, device)
    peek = add.with_signature("peek")
    assert add.get_signatures() == ["peek", "serving_default"]
    assert [port.alias for port in add.get_inputs() + add.get_outputs()] == ["step", "sum"]
    for step in (X, 2 * X, -X):
        expected = interpreter.get_signature_runner("serving_default")(step=step)
        assert_close(add.run(["sum"], {"step": step})[0], expected["sum"])
        assert_close(
            peek.run(["total"], {})[0], interpreter.get_signature_runner("peek")()["total"]
        )


def test_a_signature_that_is_not_there_lists_those_that_are():
    with pytest.raises(redpoll.ArgumentError, match="'poke', only 'peek', 'serving_default'"):
        redpoll.InferenceSession(two_signatures().serialise(), signature="poke")


def test_a_variable_that_was_never_assigned_is_named():
    graph = Graph()
    add_to(graph, handle(graph), X)
    with pytest.raises(redpoll.Error, match="variable 'total' has no value"):
        redpoll.InferenceSession(graph.serialise(), "cpu").run(None, graph.feeds)


@pytest.mark.parametrize(("index", "message"), [(0, "calls itself"), (7, "subgraph 7, but has 2")])
def test_a_bad_call_is_refused(index, message):
    graph = composite()
    graph.graph.operators[0].builtinOptions2.decompositionSubgraphIndex = index
    with pytest.raises(redpoll.Error, match=message):
        redpoll.InferenceSession(graph.serialise(), "cpu")


def test_an_unsupported_operator_in_a_subgraph_has_its_name():
    graph = composite()
    graph.model.operatorCodes[0].builtinCode = schema.BuiltinOperator.STABLEHLO_SORT
    with pytest.raises(redpoll.UnsupportedError, match=r"STABLEHLO_SORT \(node 't2'\).*convert"):
        redpoll.InferenceSession(graph.serialise(), "cpu")


def test_the_tool_takes_a_signature_and_its_names(tool):
    tool.write("model.tflite", two_signatures().serialise())
    tool.save("x.npy", X)
    report = json.loads(
        tool("inspect", "model.tflite", "-d", "cpu", "--signature", "peek", "--json").stdout
    )
    assert report["signature"] == "peek"
    assert report["signatures"] == [{"name": "peek"}, {"name": "serving_default"}]
    assert [port["alias"] for port in report["outputs"]] == ["total"]
    printed = tool("run", "model.tflite", "-d", "cpu", "-i", "step=x.npy", "--json").stdout
    assert json.loads(printed)["outputs"][0]["shape"] == list(X.shape)
