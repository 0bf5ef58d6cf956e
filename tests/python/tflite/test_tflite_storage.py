"""TFLite's tensors that are not plain arrays: sparse, narrow, blockwise and complex ones."""

from functools import partial

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

import redpoll
from oracle import assert_close, random_array
from tflite_oracle import (
    Graph,
    Operand,
    assert_matches_litert,
    constant,
    integers,
    options,
    output,
    quantised,
    schema,
    single,
)

X = random_array(3, 64)
NIBBLES = np.random.default_rng(0).integers(-8, 8, (5, 64))
BLOCK_SCALES = np.float16(np.abs(random_array(5, 2)) + 0.1)


def compressed(is_set, kind):
    level = schema.DimensionMetadataT(format=schema.DimensionType.SPARSE_CSR)
    level.arraySegmentsType = level.arrayIndicesType = getattr(schema.SparseIndexVector, kind)
    vector = getattr(schema, f"{kind}T")
    level.arraySegments = vector(values=[0, *np.cumsum(is_set.sum(1)).tolist()])
    level.arrayIndices = vector(values=np.nonzero(is_set)[1].tolist())
    return level


def sparse(block, kind, dtype=np.float32):
    blocks = (20 * random_array(6 // block[0], 12 // block[1], *block)).astype(dtype)
    is_set = random_array(*blocks.shape[:2], seed=1) > 0.2
    axes = [axis for axis in (0, 1) if block[axis] > 1]
    levels = [schema.DimensionMetadataT(denseSize=len(blocks)), compressed(is_set, kind)]
    levels += [schema.DimensionMetadataT(denseSize=block[axis]) for axis in axes]
    sparsity = schema.SparsityParametersT(list(range(len(levels))), axes, levels)
    stored = Operand(blocks[is_set], "constant", fields={"shape": [6, 12], "sparsity": sparsity})
    return single("DENSIFY", [stored])


def packed(values, bits, scale):
    fields = np.resize(values, (-(-values.size * bits // 8), 8 // bits)) % (1 << bits)
    stored = (fields << np.arange(0, 8, bits)).sum(1).astype(np.uint8)
    declared = {"shape": list(values.shape), "type": getattr(schema.TensorType, f"INT{bits}")}
    return Operand(stored, "constant", scale, fields=declared)


def narrow_product():
    inputs = [quantised((3, 64), np.int8, 0.1, 3), packed(NIBBLES, 4, np.arange(1, 6) / 50), None]
    return single("FULLY_CONNECTED", inputs, options("FullyConnected"), [output(np.int8, 2.0)])


def narrow_values(bits):
    return single("DEQUANTIZE", [packed(NIBBLES[:, :7], bits, 0.5)], None, [output()])


def blockwise(op):
    graph = Graph()
    details = schema.BlockwiseQuantizationT(graph.tensor(constant(BLOCK_SCALES)), -1, 32)
    weights = packed(NIBBLES, 4, None)
    weights.fields["quantization"] = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization, details=details
    )
    if op == "EMBEDDING_LOOKUP":
        graph.add(op, [np.int32([4, 0, 4]), weights], None, [output()])
    else:
        graph.add(op, [X, weights, None], options("FullyConnected"))
    return graph


def spectrum(lengths, part):
    graph, complex64 = Graph(), [output(np.complex64)]
    z = graph.add("RFFT2D", [random_array(2, 5, 11), integers(*lengths)], None, complex64)
    z = graph.add("RESHAPE", [z, integers(-1, 2)], None, complex64)
    z = graph.add("MUL", [z, constant([1 + 2j, -3j], np.complex64)], options("Mul"), complex64)
    graph.add(part, [z], None, [output()])
    return graph


GRAPHS = {
    "sparse": partial(sparse, (1, 1), "Int32Vector"),
    "sparse rows of halves": partial(sparse, (1, 4), "Uint16Vector", np.float16),
    "sparse blocks of bytes": partial(sparse, (2, 3), "Uint8Vector", np.int8),
    "4-bit product": narrow_product,
    "4-bit values": partial(narrow_values, 4),
    "2-bit values": partial(narrow_values, 2),
    "magnitudes": partial(spectrum, (4, 16), "COMPLEX_ABS"),
    "real parts": partial(spectrum, (8, 8), "REAL"),
    "imaginary parts": partial(spectrum, (1, 16), "IMAG"),
    "cast of complex": partial(spectrum, (2, 4), "CAST"),
    "blockwise product": partial(blockwise, "FULLY_CONNECTED"),
    "blockwise table": partial(blockwise, "EMBEDDING_LOOKUP"),
}


@pytest.mark.parametrize("name", [name for name in GRAPHS if "blockwise" not in name])
def test_a_stored_form_matches_litert(name, device):
    graph = GRAPHS[name]()
    assert_matches_litert(graph.serialise(), graph.feeds, device, 0, OpResolverType.BUILTIN_REF)


@pytest.mark.parametrize("op", ["FULLY_CONNECTED", "EMBEDDING_LOOKUP"])
def test_blockwise_weights_mean_the_numbers_they_stand_for(op, device):
    graph, meant = blockwise(op), np.float32(NIBBLES * np.repeat(BLOCK_SCALES, 32, 1))
    (actual,) = redpoll.InferenceSession(graph.serialise(), device).run(None, graph.feeds)
    assert_close(actual, X @ meant.T if op == "FULLY_CONNECTED" else meant[[4, 0, 4]])


@pytest.mark.parametrize("bits", [4, 8])
def test_weight_only_layers_keep_their_codes(bits):
    codes = np.random.default_rng(0).integers(-8, 8, (131, 127))
    scales, x = np.float32(np.arange(1, 132) / 997), random_array(3, 127)
    inputs = [x, packed(codes, bits, scales), None]
    graph = single("FULLY_CONNECTED", inputs, options("FullyConnected"), [output()])
    session = redpoll.InferenceSession(graph.serialise(), "cpu")
    assert_close(session.run(None, graph.feeds)[0], np.float32(x @ codes.T * scales), 2e-6)
    assert "gemm_narrow" in [layer.kernel for layer in session.profile(graph.feeds)]


@pytest.mark.parametrize(("field", "value"), [("arrayIndices", 12), ("arraySegments", 200)])
def test_a_sparse_index_out_of_range_is_refused(field, value):
    graph = sparse((1, 1), "Int32Vector")
    getattr(graph.graph.tensors[0].sparsity.dimMetadata[1], field).values[1] = value
    with pytest.raises(redpoll.Error, match="tensor 't0': its sparse indices do not fit"):
        redpoll.InferenceSession(graph.serialise(), "cpu")
