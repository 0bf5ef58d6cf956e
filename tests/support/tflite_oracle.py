"""Builds small TFLite models, and compares Redpoll's results with LiteRT's reference kernels."""

from dataclasses import dataclass, replace

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

import redpoll
from oracle import assert_close

SAME, VALID = 0, 1


@dataclass
class Operand:
    """An input with its example, a constant, a layer's state, or an output with its type."""

    array: np.ndarray
    role: str = "input"
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    fields: object = None
    """Other values for the tensor's fields in the schema."""


def constant(array, dtype=None):
    if isinstance(array, Operand):
        return replace(array, role="constant")
    return Operand(np.asarray(array, dtype), "constant")


def integers(*values):
    return constant(values, np.int32)


def state(*shape):
    return Operand(np.zeros(shape, np.float32), "state")


def output(dtype=np.float32, scale=None, zero_point=0):
    return Operand(np.zeros((), dtype), "output", scale, zero_point)


def resource():
    return Operand(np.zeros((), np.int32), "output", fields={"type": schema.TensorType.RESOURCE})


def quantised(shape, dtype, scale, zero_point=0, axis=0, seed=0):
    """Random stored values, with as many of the type's as fit."""
    low, high = max(np.iinfo(dtype).min, -1000), min(np.iinfo(dtype).max, 1000)
    values = np.resize(np.arange(low, high + 1), max(int(np.prod(shape)), high - low + 1))
    values = np.random.default_rng([seed, *shape]).permutation(values)[: int(np.prod(shape))]
    return Operand(values.reshape(shape).astype(dtype), "input", scale, zero_point, axis)


def options(kind, **fields):
    """options("Conv2D", strideW=2) is the schema's Conv2DOptions."""
    table = getattr(schema, f"{kind}OptionsT")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


class Graph:
    """Operators added in order. The outputs are those of the last."""

    def __init__(self, main=None):
        """With `main`, this is another subgraph of that graph's model."""
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.feeds = {}
        if main:
            self.model = main.model
        else:
            self.model = schema.ModelT()
            self.model.version, self.model.subgraphs, self.model.signatureDefs = 3, [], []
            self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)

    def tensor(self, operand):
        if operand is None or isinstance(operand, int):
            return -1 if operand is None else operand
        operand = operand if isinstance(operand, Operand) else Operand(operand)
        index = len(self.graph.tensors)
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{index}", list(operand.array.shape)
        tensor.type = getattr(schema.TensorType, operand.array.dtype.name.upper())
        tensor.isVariable = operand.role == "state"
        if operand.scale is not None:
            tensor.quantization = q = schema.QuantizationParametersT()
            q.scale, q.quantizedDimension = np.atleast_1d(operand.scale).tolist(), operand.axis
            q.zeroPoint = np.broadcast_to(operand.zero_point, len(q.scale)).tolist()
        if operand.role == "constant":
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(operand.array.tobytes(), np.uint8)
        if operand.role == "input":
            self.graph.inputs.append(index)
            self.feeds[tensor.name] = operand.array
        for name, value in (operand.fields or {}).items():
            setattr(tensor, name, value)
        self.graph.tensors.append(tensor)
        return index

    def add(self, op, inputs, table=None, outputs=None, intermediates=()):
        """An input is an array, an Operand, None, or the index that an earlier call returned.

        The output is like the first input unless `outputs` says otherwise. `table` holds the
        options: one of the schema's, or bytes for a custom operator.
        """
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if op == "BROADCAST_TO" else 1  # LiteRT has no first version of it.
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode, operator.customOptions = op, list(table or b"")
        elif table and hasattr(schema.BuiltinOptions2, type(table).__name__[:-1]):
            operator.builtinOptions2 = table
            operator.builtinOptions2Type = getattr(
                schema.BuiltinOptions2, type(table).__name__[:-1]
            )
        elif table:
            operator.builtinOptions = table
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(table).__name__[:-1])

        if outputs is None:
            first = inputs[0] if isinstance(inputs[0], Operand) else Operand(np.asarray(inputs[0]))
            outputs = [output(first.array.dtype, first.scale, first.zero_point)]
        operator.inputs = [self.tensor(operand) for operand in inputs]
        operator.outputs = [self.tensor(operand) for operand in outputs]
        operator.intermediates = [self.tensor(operand) for operand in intermediates] or None
        self.graph.outputs = list(operator.outputs or self.graph.outputs)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0] if outputs else None

    def sign(self, key, inputs, outputs):
        """Makes this graph a signature, whose ports have these names."""

        def entries(names, indices):
            pairs = zip(names, indices, strict=True)
            return [schema.TensorMapT(name=name, tensorIndex=index) for name, index in pairs]

        signature = schema.SignatureDefT(signatureKey=key, subgraphIndex=self.index)
        signature.inputs = entries(inputs, self.graph.inputs)
        signature.outputs = entries(outputs, self.graph.outputs)
        self.model.signatureDefs.append(signature)

    def serialise(self, with_defaults=False):
        builder = flatbuffers.Builder()
        builder.ForceDefaults(with_defaults)
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def single(op, inputs, table=None, outputs=None, intermediates=()):
    graph = Graph()
    graph.add(op, inputs, table, outputs, intermediates)
    return graph


def stream_litert(model, stream, resolver=OpResolverType.BUILTIN_REF):
    """Yields the outputs for each set of feeds, from one interpreter."""
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    inputs = {port["name"]: port["index"] for port in interpreter.get_input_details()}
    for name, array in stream[0].items():
        interpreter.resize_tensor_input(inputs[name], array.shape)
    interpreter.allocate_tensors()
    for feeds in stream:
        for name, array in feeds.items():
            interpreter.set_tensor(inputs[name], array)
        interpreter.invoke()
        yield [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def run_litert(model, feeds, resolver=OpResolverType.BUILTIN_REF):
    return next(stream_litert(model, [feeds], resolver))


def assert_streams_as_litert(session, model, stream, steps=0, resolver=OpResolverType.BUILTIN_REF):
    """Floats are near in relative L2, and integers no more than `steps` apart."""
    for feeds, results in zip(stream, stream_litert(model, stream, resolver), strict=True):
        for actual, expected in zip(session.run(None, feeds), results, strict=True):
            if steps and expected.dtype.kind in "iu":
                assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
                assert np.abs(actual.astype(np.int64) - expected).max() <= steps
            else:
                assert_close(actual, expected)


def assert_matches_litert(model, feeds, device, steps=0, resolver=OpResolverType.BUILTIN_REF):
    session = redpoll.InferenceSession(model, device)
    assert_streams_as_litert(session, model, [feeds], steps, resolver)


def example_input(models, port):
    """A photograph for a model that takes pictures, so that its outputs are not saturated."""
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    values = np.random.default_rng(0).integers(96, 160, shape)
    if len(shape) == 4 and shape[1] == shape[2]:
        picture = Image.open(models / "face_astronaut.png").resize(shape[1:3])
        values = np.asarray(picture.convert("RGB" if shape[3] == 3 else "L")).reshape(shape)
    if port.dtype == "float32":
        return (values / 255).astype(np.float32)
    return (values.astype(int) + np.iinfo(port.dtype).min).astype(port.dtype)


def with_bias_axes_repaired(content):
    """LiteRT refuses a bias that an old converter gave its filter's quantised axis."""
    graph = Graph()
    graph.model = schema.ModelT.InitFromPackedBuf(content, 0)
    for tensor in graph.model.subgraphs[0].tensors:
        if tensor.quantization and tensor.shape is not None and len(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0
    return graph.serialise()
