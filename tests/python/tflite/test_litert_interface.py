"""redpoll.litert: each script is run on it and on LiteRT, and must see the same things."""

import importlib.util
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import interpreter as theirs

import redpoll.litert as ours
import test_tflite_graphs as graphs
from oracle import assert_close, make_model, node, random_array
from test_tflite_recurrent import CASES
from tflite_oracle import Graph, constant, options, output, quantised, single

X = random_array(2, 5)


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setenv("REDPOLL_DEVICE", "cpu")


def assert_alike(actual, expected):
    if isinstance(expected, dict):
        assert_alike(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, np.ndarray):
        assert_close(actual, expected)
    else:
        assert (type(actual), actual) == (type(expected), expected)


def compare(script, graph, **settings):
    def observe(module):
        resolver = module.OpResolverType.BUILTIN_REF
        content = graph.serialise()
        return list(script(module.Interpreter(None, content, None, None, resolver, **settings)))

    assert_alike(observe(ours), observe(theirs))


def failure(call, *arguments, **keywords):
    with pytest.raises((ValueError, RuntimeError)) as caught:
        call(*arguments, **keywords)
    return caught.type


def layer():
    """Its tensors are the weights (0), the input (1), the product (2) and the output (3)."""
    graph = Graph()
    weights = graph.tensor(constant(random_array(3, 5)))
    product = graph.add("FULLY_CONNECTED", [X, weights, None], options("FullyConnected"))
    graph.add("NEG", [product], None, [output()])
    graph.graph.tensors[1].shapeSignature = [-1, 5]
    graph.sign("serving_default", ["x"], ["t2"])  # That is also the name of another tensor.
    return graph


def test_the_usual_cycle():
    def script(it):
        yield it.get_tensor_details(), it.get_tensor(0), failure(it.invoke)
        yield failure(it.set_tensor, 1, X), failure(it.get_tensor, 3), failure(it.get_tensor, 9)
        it.allocate_tensors()
        yield it.get_input_details(), it.get_output_details()
        yield failure(it.set_tensor, 1, X.astype(float)), failure(it.set_tensor, 1, X.T)
        it.set_tensor(np.int32(1), np.asfortranarray(X))
        it.invoke()
        first = it.get_tensor(3)
        it.tensor(1)()[0] = 7
        it.invoke()
        yield first, it.tensor(3)().copy(), it.get_tensor(1)

        yield failure(it.resize_tensor_input, 1, [5, 2], strict=True)
        for shape, strict in ([7, 5], True), ([2, 1, 10], False):
            it.resize_tensor_input(1, shape, strict)
            yield failure(it.invoke)
            it.allocate_tensors()
            it.set_tensor(1, random_array(*shape))
            it.invoke()
            yield it.get_output_details(), it.get_tensor(3)
        yield it.get_signature_list(), it.get_signature_runner()(x=X)

    compare(script, layer())


def test_the_details_of_quantised_tensors():
    weights = constant(quantised((3, 5), np.int8, [0.1, 0.2, 0.3]))
    inputs = [quantised((2, 5), np.int8, 0.05, -7), weights, None]
    graph = single("FULLY_CONNECTED", inputs, options("FullyConnected"))
    for tensor in graph.graph.tensors:
        tensor.name = "same"
    compare(lambda it: it.get_tensor_details(), graph)


def test_inner_tensors_may_be_kept():
    def script(it):
        it.allocate_tensors()
        it.set_tensor(1, X)
        it.invoke()
        yield it.get_tensor(2), it.get_tensor(3)

    compare(script, layer(), experimental_preserve_all_tensors=True)
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        list(script(ours.Interpreter(model_content=layer().serialise())))


def test_an_output_whose_shape_depends_on_the_data():
    def script(it):
        it.allocate_tensors()
        for bound in 0, 1, 1, -1:
            it.set_tensor(0, bound < X)
            it.invoke()
            yield it.get_tensor(1), it.get_output_details()

    compare(script, single("WHERE", [X > 0], None, [output(np.int64)]))


@pytest.mark.parametrize("graph", [single(*CASES["int8 lstm"]), graphs.running_total()])
def test_a_reset_reaches_variable_tensors_and_not_resources(graph):
    def script(it):
        (source,), (result,) = it.get_input_details(), it.get_output_details()
        for step in it.allocate_tensors, it.allocate_tensors, it.reset_all_variables:
            step()
            it.set_tensor(source["index"], *graph.feeds.values())
            it.invoke()
            yield it.get_tensor(result["index"])
        yield [it.get_tensor(i) for i, t in enumerate(graph.graph.tensors) if t.isVariable]

    compare(script, graph)


def test_signatures_share_variables_with_the_first_subgraph():
    def script(it):
        add, peek = it.get_signature_runner("serving_default"), it.get_signature_runner("peek")
        yield it.get_signature_list(), add.get_input_details(), peek.get_output_details()
        yield failure(it.get_signature_runner), failure(add, x=graphs.X), failure(add)
        yield peek(), add(step=graphs.X), add(step=graphs.X), peek()
        yield it.get_output_details()[0]["index"], it.get_input_details()

    compare(script, graphs.two_signatures())


def test_what_cannot_be_loaded_says_why(tmp_path):
    onnx_model = make_model([node("Relu", "x")], {"x": X})
    for arguments, message in [
        ({}, "model_path"),
        ({"model_path": tmp_path / "absent.tflite"}, "absent.tflite"),
        ({"model_content": onnx_model}, "its format is onnx"),
        ({"model_content": layer().serialise(), "num_threads": 0}, "num_threads"),
    ]:
        with pytest.raises(ValueError, match=message):
            ours.Interpreter(**arguments)
    delegates = [ours.load_delegate("libedgetpu.so.1")]
    compiled = ours.Interpreter(None, single("edgetpu-custom-op", [X]).serialise(), delegates)
    with pytest.raises(RuntimeError, match="edgetpu-custom-op"):
        compiled.allocate_tensors()


def test_the_environment_picks_the_device(monkeypatch):
    monkeypatch.setenv("REDPOLL_DEVICE", "abacus")
    with pytest.raises(RuntimeError, match="abacus"):
        ours.Interpreter(model_content=layer().serialise()).allocate_tensors()


SCRIPT = """
import multiprocessing
import tflite_runtime.interpreter as tflite
from ai_edge_litert.interpreter import Interpreter

def who():
    assert tflite.Interpreter is Interpreter
    return Interpreter.__module__.split(".")[0]

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(who(), pool.apply(who))
"""


def test_a_script_and_its_workers_get_the_stand_in(tmp_path):
    (tmp_path / "main.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "redpoll.litert", tmp_path / "main.py"]
    assert subprocess.check_output(command, text=True) == "redpoll redpoll\n"


# openwakeword imports these only to train, and they take longer to install than all else here.
WITHOUT_TRAINING = """
import sys, unittest.mock
for name in "scipy sklearn sklearn.linear_model sklearn.pipeline sklearn.preprocessing".split():
    sys.modules[name] = unittest.mock.Mock()
"""


@pytest.mark.parametrize(
    ("client", "package"),
    [("pymicro-wakeword", "pymicro_wakeword"), ("openwakeword-tflite", "openwakeword")],
)
def test_a_package_gives_its_own_results(client, package, root, models, tmp_path, monkeypatch):
    """The table's run() fails if Redpoll's turn loads the real runtime, or the peer's does not."""
    if not (found := importlib.util.find_spec(package)):
        pytest.skip(f"{package} is not installed")
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_TRAINING)
    monkeypatch.setenv("PYTHONPATH", f"{root / 'python'}:{tmp_path}")
    monkeypatch.setattr(sys, "path", [*sys.path])
    table = runpy.run_path(root / "bench/clients/table.py")
    chosen, folder = table["CLIENTS"][client], Path(found.origin).parents[1]
    actual, expected = (table["run"](chosen, folder, device) for device in ("cpu", None))
    assert table["largest_error"](actual, expected) <= chosen.tolerance
