"""Builds small ONNX models, and compares Redpoll's results with ONNX Runtime's."""

import os

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

import redpoll

FP32_TOLERANCE = 5e-4
FP16_TOLERANCE = 2e-2


def random_array(*shape, dtype=np.float32, seed=0):
    """Normal values that depend on the shape and the seed alone."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def node(op, inputs, outputs="y", **attributes):
    """node("Conv", "x w", "y", pads=[1, 1, 1, 1]). Names are a list, or words in a string."""
    inputs, outputs = (n.split() if isinstance(n, str) else n for n in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, **attributes)


def _declare(name, example):
    dtype, shape = example if isinstance(example, tuple) else (example.dtype, example.shape)
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def make_model(nodes, inputs, outputs=None, constants=None, opset=17):
    """Returns a serialised model.

    `inputs` maps each name to an example array, or to (dtype, shape), whose shape may hold symbols.
    `outputs` lists names, by default those of the last node; their types are inferred.
    `constants` maps names to arrays.
    """
    graph = helper.make_graph(
        nodes,
        "test",
        [_declare(name, example) for name, example in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs or nodes[-1].output if name],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(domain, 1) for domain in {n.domain for n in nodes} - {""}]
    ir_version = max(4, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
    model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
    return onnx.shape_inference.infer_shapes(model).SerializeToString()


def parse_model(text, opset=18):
    """Returns a serialised model from ONNX's text form. Its functions go in the domain "local"."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return parser.parse_model(header + text).SerializeToString()


def run_nodes(device, nodes, feeds, constants=None, opset=17, **settings):
    """Runs a model of these nodes in Redpoll, and returns its first output."""
    model = make_model(nodes, feeds, constants=constants, opset=opset)
    return redpoll.InferenceSession(model, device, **settings).run(None, feeds)[0]


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model if isinstance(model, bytes) else os.fspath(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return session.run(None, feeds)


def relative_l2(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    scale = max(np.linalg.norm(expected.ravel()), np.finfo(np.float32).tiny)
    return np.linalg.norm((actual - expected).ravel()) / scale


def assert_close(actual, expected, tolerance=FP32_TOLERANCE, name="the output"):
    """Shapes, types, integers and non-finite values are equal, and floats near in relative L2."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite], err_msg=name)
    error = relative_l2(actual[finite], expected[finite])
    assert error <= tolerance, f"{name} has a relative L2 error of {error:.2e}"


def assert_matches_onnxruntime(model, feeds, device, tolerance=FP32_TOLERANCE, **options):
    """Runs a model, from its path or bytes, in both runtimes. Returns Redpoll's session."""
    session = redpoll.InferenceSession(model, device, **options)
    results = session.run(None, feeds), run_onnxruntime(model, feeds)
    for output, actual, expected in zip(session.get_outputs(), *results, strict=True):
        assert_close(actual, expected, tolerance, f"output '{output.name}'")
    return session
