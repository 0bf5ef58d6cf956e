"""Loading: the ways in which a file may hold a model, and the files that are not models."""

import io
import pickle
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import oracle
import redpoll

X = oracle.random_array(2, 5)
WEIGHTS = oracle.random_array(5, 3)
MODEL = oracle.make_model([oracle.node("MatMul", "x w")], {"x": X}, constants={"w": WEIGHTS})


def check_runs(source, **options):
    (y,) = redpoll.InferenceSession(source, "cpu", **options).run(None, {"x": X})
    oracle.assert_close(y, X @ WEIGHTS)


def zip_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 9\n", "Git LFS pointer"),
        (zip_archive(), "PyTorch checkpoint"),
        (pickle.dumps({"weights": [1.0]}), "pickle"),
        (struct.pack("<Q", 8) + b'{"a":{}}', "safetensors"),
        (b"\x89HDF\r\n\x1a\n" + bytes(20), "HDF5"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html></html>", "HTML"),
        (b"ir_version: 7\ngraph {}\n", "plain text"),
        (bytes(range(200, 256)) + bytes(8), "no format that Redpoll knows"),
        (numpy_helper.from_array(X).SerializeToString(), "has no graph"),
        (MODEL[:-30], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_a_model_is_told_by_its_content(tmp_path, content, kind):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    with pytest.raises(redpoll.FormatError, match=kind) as caught:
        redpoll.InferenceSession(path, "cpu")
    assert str(path) in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(redpoll.FileError, match=r"absent\.onnx.*No such file"):
        redpoll.InferenceSession(tmp_path / "absent.onnx", "cpu")


def test_every_truncation_is_refused():
    for size in range(len(MODEL)):
        with pytest.raises(redpoll.FormatError):
            redpoll.InferenceSession(MODEL[:size], "cpu")


def external_model(location, offset=12):
    model = onnx.load_from_string(MODEL)
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=str(location))
    tensor.external_data.add(key="offset", value=str(offset))
    return model.SerializeToString()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model" / "data").mkdir(parents=True)
    (tmp_path / "model" / "data" / "w.bin").write_bytes(bytes(13) + WEIGHTS.tobytes())
    (tmp_path / "outside.bin").write_bytes(bytes(12) + WEIGHTS.tobytes())
    return tmp_path / "model"


def test_external_data_is_found_beside_the_model_or_in_a_named_folder(folder):
    model = external_model("data/w.bin", offset=13)
    (folder / "m.onnx").write_bytes(model)
    check_runs(folder / "m.onnx")
    check_runs(model, data_folder=folder)
    with pytest.raises(redpoll.ArgumentError, match=r"data/w\.bin.*data_folder"):
        check_runs(model)


def test_missing_or_short_external_data_is_named(folder):
    with pytest.raises(redpoll.FileError, match=r"tensor 'w'.*gone\.bin"):
        check_runs(external_model("gone.bin"), data_folder=folder)
    for offset in (14, 2**64 - 1):
        with pytest.raises(redpoll.FormatError, match=r"w\.bin' is too short"):
            check_runs(external_model("data/w.bin", offset), data_folder=folder)


def test_external_data_stays_in_the_folder(folder):
    outside = folder.parent / "outside.bin"
    (folder / "link.bin").symlink_to(outside)
    (folder / "up").symlink_to("..")
    climbs = ("../outside.bin", "../absent.bin", "data/../../outside.bin")
    for location in (*climbs, outside, "link.bin", "up/outside.bin"):
        (folder / "m.onnx").write_bytes(external_model(location))
        with pytest.raises(redpoll.FormatError, match="outside the model's folder"):
            check_runs(folder / "m.onnx")


def test_a_data_root_allows_what_is_under_it_and_no_more(folder):
    outside = folder.parent / "outside.bin"
    (folder / "link.bin").symlink_to(outside)
    (folder.parent / "out").mkdir()
    for location in ("../outside.bin", outside, "link.bin"):
        (folder / "m.onnx").write_bytes(external_model(location))
        check_runs(folder / "m.onnx", data_root=folder.parent)
        with pytest.raises(redpoll.FormatError, match=r"and outside '.*/out'"):
            check_runs(folder / "m.onnx", data_root=folder.parent / "out")


def test_a_saved_model_holds_all_its_external_data(tmp_path):
    table = numpy_helper.from_array(oracle.random_array(3))
    codes = helper.make_tensor("codes", onnx.TensorProto.INT4, [3], b"\x21\x0f", raw=True)
    nodes = [
        oracle.node("MatMul", "x w", "product"),
        oracle.node("Constant", "", "table", value=table),
        oracle.node("Cast", "codes", "steps", to=onnx.TensorProto.FLOAT),
        oracle.node("Sum", "product table steps"),
    ]
    model = onnx.load_from_string(oracle.make_model(nodes, {"x": X}, None, {"w": WEIGHTS}, 21))
    model.graph.initializer.append(codes)
    placing = {"size_threshold": 0, "convert_attribute": True, "location": "data"}
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, **placing)
    redpoll.Trainer(tmp_path / "m.onnx", "cpu").save_model(tmp_path / "whole.onnx")
    (y,) = oracle.run_onnxruntime((tmp_path / "whole.onnx").read_bytes(), {"x": X})
    oracle.assert_close(y, X @ WEIGHTS + oracle.random_array(3) + np.float32([1, 2, -1]))


def test_a_download_cache_may_link_both_files_to_one_other_folder(folder):
    (folder.parent / "blob").write_bytes(external_model("m.data"))
    (folder / "m.onnx").symlink_to("../blob")
    (folder / "m.data").symlink_to("../outside.bin")
    check_runs(folder / "m.onnx")


def constant_model(tensor):
    graph = helper.make_graph([], "g", [], [helper.make_empty_tensor_value_info("w")])
    (graph.sparse_initializer if hasattr(tensor, "indices") else graph.initializer).append(tensor)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "name",
    sorted(
        set(onnx.TensorProto.DataType.keys()) - {"UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"}
    ),
)
def test_each_way_of_writing_a_tensor(name, raw):
    number = getattr(onnx.TensorProto, name)
    values = np.array([1, 0, 3, 2, -2, 1, -1]).astype(helper.tensor_dtype_to_np_dtype(number))
    tensor = helper.make_tensor("w", number, [7], values, raw=raw)
    (y,) = redpoll.InferenceSession(constant_model(tensor), "cpu").run(None, {})
    expected = values.astype(y.dtype) if "INT" in name else values.view(y.dtype)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_tensor(indices):
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    tensor = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    (y,) = redpoll.InferenceSession(constant_model(tensor), "cpu").run(None, {})
    np.testing.assert_array_equal(y, [[0, 7, 0], [0, 0, 9]])


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ([4, 5], "takes 80 bytes, but the file has 60"),
        ([-5, -3], "negative"),
        ([2**40] * 2, "large"),
    ],
)
def test_a_tensor_whose_shape_is_wrong(dims, message):
    tensor = numpy_helper.from_array(WEIGHTS, "w")
    tensor.dims[:] = dims
    with pytest.raises(redpoll.Error, match=f"tensor 'w'.*{message}"):
        redpoll.InferenceSession(constant_model(tensor), "cpu")


def model_of(*nodes, opset=17):
    return oracle.make_model(nodes, {"x": X}, ["y"], {"w": WEIGHTS}, opset)


def test_nodes_may_be_in_any_order():
    nodes = oracle.node("Neg", "b"), oracle.node("MatMul", "a w", "b"), oracle.node("Neg", "x", "a")
    check_runs(model_of(*nodes))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("Neg", "a", "y"), ("Neg", "y", "a")], "depends on itself"),
        ([("Neg", "nowhere", "y")], "nothing defines the tensor 'nowhere'"),
        ([("Neg", "x", "y"), ("Abs", "x", "y")], "'y' is defined twice"),
    ],
)
def test_a_graph_that_cannot_run(nodes, message):
    with pytest.raises(redpoll.FormatError, match=message):
        check_runs(model_of(*(oracle.node(*node) for node in nodes)))


def test_all_unsupported_operators_are_listed_at_once():
    branch = helper.make_graph(
        [oracle.node("StringSplit", "x", "s")], "b", [], [helper.make_empty_tensor_value_info("s")]
    )
    model = model_of(
        oracle.node("Frob", "x", "a", domain="my.ops"),
        oracle.node("Frob", "a", "b", domain="my.ops"),
        oracle.node("Gelu", "b", "c"),
        oracle.node("If", "c", "y", then_branch=branch, else_branch=branch),
    )
    with pytest.raises(redpoll.UnsupportedError) as caught:
        redpoll.InferenceSession(model, "cpu")
    for part in (
        "3 unsupported",
        "my.ops.Frob (node 'a' and 1 more)",
        "opset 20 on",
        "StringSplit",
    ):
        assert part in str(caught.value)


def test_a_later_opset_is_refused():
    model = onnx.load_from_string(MODEL)
    model.opset_import[0].version = 99
    with pytest.raises(redpoll.UnsupportedError, match="its opset is 99"):
        check_runs(model.SerializeToString())


def test_symbolic_dimensions_follow_the_input():
    nodes = [
        oracle.node("Shape", "x", "rows", end=1),
        oracle.node("Concat", "rest rows", "shape", axis=0),
        oracle.node("Reshape", "x shape"),
    ]
    model = oracle.make_model(nodes, {"x": (np.float32, ["batch", None])}, constants={"rest": [-1]})
    session = redpoll.InferenceSession(model, "cpu")
    assert session.get_inputs()[0].shape == ["batch", None]
    for x in (X, WEIGHTS, X):
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x.reshape(-1, len(x)))


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize(
    "imports",
    ['"": 11, "": 13', '"": 13, "": 11', '"": 1, "ai.onnx": 13, "": 7', '"ai.onnx": 11, "": 13'],
)
def test_the_highest_import_of_a_domain_binds(imports, in_function):
    """Softmax flattens its input until opset 13."""
    text = f"""
        <ir_version: 10, opset_import: [{'"": 13' if in_function else imports}, "local": 1]>
        g (float[1, 2, 5] x) => (float[1, 2, 5] y) {{
            y = {"local.Soft" if in_function else "Softmax<axis = 1>"}(x)
        }}
        <domain: "local", opset_import: [{imports}]>
        Soft (x) => (y) {{ y = Softmax<axis = 1>(x) }}"""
    model = onnx.parser.parse_model(text).SerializeToString()
    (y,) = redpoll.InferenceSession(model, "cpu").run(None, {"x": X[None]})
    oracle.assert_close(y[0], np.exp(X) / np.exp(X).sum(0))


def test_external_data_is_found_at_its_offset(tmp_path, monkeypatch):
    x, w = oracle.random_array(2, 3), oracle.random_array(3, 4)
    model = onnx.load_from_string(
        oracle.make_model([oracle.node("MatMul", "x w")], {"x": x}, constants={"w": w})
    )
    onnx.external_data_helper.set_external_data(
        model.graph.initializer[0], "side.bin", 13, w.nbytes
    )
    model.graph.initializer[0].ClearField("raw_data")
    path, side = tmp_path / "model.onnx", tmp_path / "side.bin"
    path.write_bytes(model.SerializeToString())
    monkeypatch.chdir("/")

    for content in (None, bytes(13) + w.tobytes()[:-1]):
        if content:
            side.write_bytes(content)
        with pytest.raises(redpoll.Error, match=r"side\.bin"):
            redpoll.InferenceSession(path, "cpu")

    side.write_bytes(bytes(13) + w.tobytes())
    in_memory = redpoll.InferenceSession(path.read_bytes(), "cpu", data_folder=tmp_path)
    for session in (redpoll.InferenceSession(path, "cpu"), in_memory):
        oracle.assert_close(session.run(None, {"x": x})[0], x @ w)
