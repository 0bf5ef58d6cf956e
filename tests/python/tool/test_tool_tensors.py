"""Tensor files, as people really save them."""

import io
import os
import resource
import signal

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

from oracle import node, random_array

X = random_array(2, 3, 5)
TABLE = np.float32([[1.5, -2, 300], [0.25, 5e-3, 6]])


def npz_bytes(*arrays, save=np.savez, **named):
    stream = io.BytesIO()
    save(stream, *arrays, **named)
    return stream.getvalue()


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("plain.npy", npy_bytes(X)),
        ("big endian.npy", npy_bytes(X.astype(">f4"))),
        ("fortran.npy", npy_bytes(np.asfortranarray(X))),
        ("DOUBLES É.NPY", npy_bytes(np.asfortranarray(X, ">f8"))),
        ("version=2.npy", npy_bytes(X, (2, 0))),
        ("tensor.pb", numpy_helper.from_array(X).SerializeToString()),
        ("bytes.raw", X.tobytes()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_binary_forms(tool, name, contents):
    tool.write(name, contents)
    assert_array_equal(tool.read(name, ["n", 3, 5]), X, strict=True)


TEXTS = {
    "flat": "1.5 -2 300 0.25 5e-3 6",
    "column": "1.5\n-2\n+300\n.25\n5E-3\n6.\n",
    "windows": "\ufeff1.5,-2,300\r\n\r\n0.25,0.005,6\r\n,,\r\n",
    "old mac": "1.5,-2,300\r0.25,0.005,6\r",
    "headings": "Readings of 2024\nfirst one,b,c3\n1.5, -2, 300,\n0.25, 0.005, 6,\n",
    "comments": "# 2 rows\n1.5 -2 300 # a\n0.25 0.005 6\n",
    "tabs": "1.5\t-2\t300\n0.25\t0.005\t6\n",
    "semicolons": "1.5;-2;300\n0.25;0.005;6\n",
    "decimal commas": "1,5;-2;300\n0,25;0,005;6\n",
    "quoted": '"1,5","-2","300"\n"0,25","0,005","6"\n',
    "typeset minus": "1.5 \u22122 300\n0.25 0.005 6\n",
    "json": "[[1.5, -2, 300],\n [0.25, 0.005, 6]]",
    "utf-16": "a\tb\tc\r\n1.5\t-2\t300\r\n0.25\t0.005\t6\r\n".encode("utf-16"),
    "utf-16 big endian": "\ufeff1.5 -2 300\n0.25 0.005 6".encode("utf-16-be"),
    "utf-32": "1.5 -2 300\n0.25 0.005 6".encode("utf-32"),
    "json on one line": "[[1.5, -2, 300], [0.25, 0.005, 6]]",
    "savetxt": "# a,b,c\n1.5e+00,-2.0e+00,3.0e+02\n2.5e-01,5.0e-03,6.0e+00\n",
    "pandas": ",a,b,c\n0,1.5,-2.0,300.0\n1,0.25,0.005,6.0\n",
    "pandas unnamed": ",0,1,2\n0,1.5,-2.0,300.0\n1,0.25,0.005,6.0\n",
    "pandas shuffled": "\t0\t1\t2\n17\t1.5\t-2.0\t300.0\n4\t0.25\t0.005\t6.0\n",
    "pandas dates": ",a,b b,c\n2024-01-01 10:00,1.5,-2,300\n2024-01-02 10:00,0.25,0.005,6\n",
    "pandas names": ",a,b,c\nthe first of two,1.5,-2,300\nlast,0.25,0.005,6\n",
    "write.csv": '"","V1","V2","V3"\n"1",1.5,-2,300\n"2",0.25,0.005,6\n',
    "write.csv2": '"";"V1";"V2";"V3"\n"1";1,5;-2;300\n"2";0,25;0,005;6\n',
    "excel": "\ufeffsep=;\r\n;;;;\r\n;a;b;c;notes\r\n;1,5;-2;300;\r\n;0,25;0,005;6;\r\n",
    "semicolon in a title": "Run 3; final\n1.5,-2,300\n0.25,0.005,6\n",
}


@pytest.mark.parametrize("kind", TEXTS)
def test_text_forms(tool, kind):
    assert_array_equal(tool.read(tool.write("x.csv", TEXTS[kind]), ["n", 3]), TABLE, strict=True)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("x.txt", "1 2 3 4 5", "expected 6 values for the shape 2x3, but got 5"),
        ("x.txt", "1 2 3 4 5 6 7", "expected 6 values for the shape 2x3, but got 7"),
        ("x.txt", "", "but got 0"),
        ("x.txt", "only words", "found only words"),
        ("x.txt", "1 2 3\n4 five 6", "line 2: expected a number, but got 'five'"),
        ("x.txt", "l.5 2 3\n1 2 3\n4 5 6", "line 1: expected a number, but got 'l.5'"),
        ("x.txt", "1 2 3 4 5 1e39", "value number 6 is 1e+39, which does not fit"),
        ("x.csv", "1,(2),3\n4,5,6", "line 1: expected a number, but got '(2)'"),
        ("x.csv", "#DIV/0!,2,3\n1,2,3\n4,5,6", "line 1: expected a number, but got '#DIV/0!'"),
        ("x.csv", "1,,3\n4,5,6,7", "line 1 has an empty field"),
        ("x.csv", "1,2\n3,4\n5,6", "3 rows of 2 values do not match the shape 2x3"),
        ("x.csv", "1;2;3\n4;1,500;6", "line 2: the comma in '1,500' could mark"),
        ("x.csv", "1,5;2;3\n4;1.500;6", "line 2: the point in '1.500' could mark"),
        ("x.csv", "1,2,3\n,5,6", "but got 5: line 2 does not have the 3 of the first row"),
        ("x.csv", "0,1,2\n1.0,2.0,3.0\n4.0,5.0,6.0", "the first row may be a heading"),
        ("x.txt", TABLE.tobytes(), "binary"),
        ("x.raw", TABLE.astype(float).tobytes(), "48 bytes of float32: expected 6 values"),
        ("x.raw", b"12345", "no whole number"),
        ("x.npy", npy_bytes(TABLE.T), "expected the shape 2x3, but got 3x2"),
        ("x.npy", npy_bytes(TABLE.astype(np.int16)), "expected float32, but got int16"),
        ("x.npy", npy_bytes(TABLE.astype(complex)), "'<c16'"),
        ("x.npy", npy_bytes(TABLE.astype(object)), "pickled"),
        ("x.npy", npy_bytes(TABLE)[:-1], "expected 24 bytes for float32 of shape 2x3"),
        ("x.npy", npy_bytes(TABLE)[:40], "ends inside its header"),
        (
            "x.npy",
            npy_bytes(TABLE).replace(b"(2, 3), }" + b" " * 20, b"(%d, %d)" % (9**13, 9**12)),
            "too large",
        ),
        ("x.npy", b"PK\3\4" + bytes(40), "numpy.savez"),
        ("x.npy", "1 2 3 4 5 6 7 8", "expected a NumPy array"),
        ("x.pb", "1 2 3 4 5 6", "x.pb"),
        ("x.mp3", "", ".npy, .npz, .pb, .txt, .csv, .tsv, .raw, .bin, .png"),
        ("x.npz", npy_bytes(TABLE), "expected an archive"),
        (
            "x.npz",
            npz_bytes(a=TABLE, b=TABLE),
            "named 'x', or only one array, but the archive has a, b",
        ),
        ("x.npz", npz_bytes(TABLE)[:-30], "ends early"),
        ("x.npz", npz_bytes(TABLE).replace(TABLE.tobytes(), bytes(24)), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tool, name, contents, message):
    assert message in tool.refusal(tool.write(name, contents), [2, 3])


@pytest.mark.parametrize(
    ("contents", "shape", "message"),
    [
        ("1,2,3,4\n5,6,7,8\n9,8,7,6\n", [4, 3], "3 rows of 4 values do not match the shape 4x3"),
        ("1,2,3,4\n5,6,7,8\n9,8,7,6\n", [1, "n", 3], "3 rows of 4 values do not match"),
        ("[[1,2,3,4],[5,6,7,8],[9,8,7,6]]", [4, 3], "3 rows of 4 values do not match"),
        ("1,2,3\n5,6,7\n", ["n", 1], "2 rows of 3 values do not match"),
        ("0,.5,6,7\n1,.5,6,7\n2,.5,6,7\n", ["n", 3], "the first column may be an index"),
        ("id,a,b,c\n1,5,6,7\n2,5,6,7\n", [2, 3], "the first column may be an index"),
        ("0,.5,6,7\n1,.5,6,7\n", [2, "n"], "may be an index"),
        ('"V1"\n"1" 1.5\n"2" 2.5\n', ["n"], "may be an index"),
        (",a,b\n0,5,6\n1,7,8\n2,9,9\n", ["n", 3], "left out as an index"),
        (",a\n0,5\n1,7\n", ["n", 2], "left out as an index"),
        ("0,1,2\n7,0.5,3\n", ["n", 3], "may be a heading"),
        ("0,1,2\n7,5,3\n", ["n", 3], "may be a heading"),
        ("0\n1.0\n2.5\n", ["n"], "may be a heading"),
        ("1,5\n2,25\n7,5\n", ["n"], "decimal commas"),
        ("a,b,c,d\n5,6,7,8\n", ["n", 2], "1 rows of 4 values do not match"),
        ("a,b\n5,\n7,\n", ["n", 2], "2 rows of 1 values do not match"),
        (",2\n4,\n", ["n", 2], "line 1 has an empty field"),
        (",a\n0,1.5\n1,\n", ["n"], "line 3 has an empty field"),
        ('a\n1.5\n""\n2.5\n', ["n"], "line 3 has an empty field"),
        ('"x"\nNA\n1.5\n', ["n"], "line 2: expected a number, but got 'NA'"),
        ("#VALUE!\n1.5\n", ["n"], "line 1: expected a number, but got '#VALUE!'"),
        ("a,b\noops,2\n3,4\n", ["n", 2], "line 2: expected a number, but got 'oops'"),
    ],
)
def test_a_table_is_never_regrouped_or_cut_short(tool, contents, shape, message):
    assert message in tool.refusal(tool.write("x.csv", contents), shape)


@pytest.mark.parametrize(
    ("contents", "shape", "expected"),
    [
        ("1,2\n5,6\n", [1, 4], [[1, 2, 5, 6]]),
        ("1,2\n5,6\n", ["n", 4], [[1, 2, 5, 6]]),
        ("1,2,3\n5,6,7\n", [2, "n"], [[1, 2, 3], [5, 6, 7]]),
        ("1,2,3,4\n5,6,7,8\n", ["n", 2, 2], [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]),
        ("1 2 3 4\n5 6", [2, 3], [[1, 2, 3], [4, 5, 6]]),
        ("0,1\n2,3\n", ["n", 2], [[0, 1], [2, 3]]),
        ("[[0,1],[1,0]]", ["n", 2], [[0, 1], [1, 0]]),
        ("t,v\n0,5.5\n1,3\n", ["n", 2], [[0, 5.5], [1, 3]]),
        ("0\n0.5\n1\n", ["n"], [0, 0.5, 1]),
        (",0\n0,1.5\n1,2.5\n", ["n"], [1.5, 2.5]),
        ('"";"x"\n"one row";1,5\n"and two";2,5\n', ["n", 1], [[1.5], [2.5]]),
        (",0,1\n,7,3\n", [2, 2], [[0, 1], [7, 3]]),
        ("Run 3; final\n1,2\n5,6\n", ["n", 2], [[1, 2], [5, 6]]),
    ],
)
def test_tables_that_fit(tool, contents, shape, expected):
    assert tool.read(tool.write("x.csv", contents), shape).tolist() == expected


@pytest.mark.parametrize("encoding", ["latin1", "utf-16le"])
def test_other_encodings_must_be_named(tool, encoding):
    file = tool.write("x.csv", "größe,b\n1.5,-2\n".encode(encoding))
    assert "--encoding" in tool.refusal(file, [2])
    for source in (file, "1.5,-2", tool.write("marked.csv", "\ufeff1.5,-2")):
        assert tool.read(source, [2], "--encoding", encoding).tolist() == [1.5, -2]


def test_open_shapes(tool):
    file = tool.write("x.txt", "1 2 3 4 5 6")
    assert "3 values on line 2" in tool.refusal(tool.write("x.csv", "1,2,3\n4,5,\n,,6"), ["a", 3])
    numbered = tool.write("x.csv", "0,1,2\n0.5,2.0,3.0")
    assert "may be a heading" in tool.refusal(numbered, ["a", 3])
    assert tool.read(numbered, ["a", 3], "--shape", "2x3").tolist() == [[0, 1, 2], [0.5, 2, 3]]
    assert "give it with --shape" in tool.refusal(file, ["a", "b"])
    assert "a multiple of 4 values" in tool.refusal(file, ["a", 4])
    assert tool.read(file, ["a", "b"], "--shape", "x=3x2").shape == (3, 2)
    assert "shape <a>x2, but --shape gives 2x3" in tool.refusal(file, ["a", 2], "--shape", "2x3")


def test_integers_are_exact_or_refused(tool):
    values = [2**63 - 1, -(2**53) - 1, 7]
    file = tool.write("x.txt", f"{values[0]} {values[1]} 7.0")
    assert tool.read(file, [3], dtype=np.int64).tolist() == values
    assert "does not fit" in tool.refusal(file, [3], dtype=np.int32)
    assert "expected an integer, but got '0.5'" in tool.refusal("0.5", [], dtype=np.int64)
    assert "the point in '4.000'" in tool.refusal("1;4.000", [2], dtype=np.int64)
    assert "does not fit" in tool.refusal("-1", [], dtype=np.uint8)
    assert tool.read(tool.save("x.npy", np.int64([5])), [1], dtype=np.uint8).tolist() == [5]


@pytest.mark.parametrize("name", ["x.npy", "x.raw"])
def test_any_byte_but_zero_is_true(tool, name):
    # Pillow gives a one-bit picture's pixels in this way.
    mask = np.uint8([0, 1, 255]).view(bool)
    file = tool.write(name, npy_bytes(mask) if name == "x.npy" else mask.tobytes())
    assert tool.read(file, [3], dtype=bool).view(np.uint8).tolist() == [0, 1, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int8, np.uint64, bool])
def test_saved_outputs_read_back_exactly(tool, dtype):
    x = np.abs(random_array(3, 4, dtype=np.float64) * 30).astype(dtype)
    readers = {
        "y.npy": np.load,
        "y.pb": lambda path: numpy_helper.to_array(onnx.load_tensor(path)),
        "y.raw": lambda path: np.fromfile(path, dtype).reshape(x.shape),
        "y.txt": lambda path: np.loadtxt(path).astype(dtype),
        "y.tsv": lambda path: np.loadtxt(path, delimiter="\t").astype(dtype),
        "y.csv": lambda path: np.loadtxt(path, delimiter=",").astype(dtype),
    }
    model = tool.model([node("Identity", "x", [name]) for name in readers], {"x": x}, list(readers))
    tool("run", model, "-d", "cpu", "-i", tool.save("x.npy", x), "-o", *readers)
    for name, read in readers.items():
        assert_array_equal(read(tool.folder / name), x, strict=True)


@pytest.mark.parametrize("shape", [(), (4,), (0, 2)])
def test_npy_of_unusual_rank(tool, shape):
    x = random_array(*shape)
    assert_array_equal(tool.read(tool.save("x.npy", x), shape), x, strict=True)


def test_an_output_never_replaces_an_input(tool):
    model, source = tool.identity(X.shape), tool.save("x.npy", X)
    (tool.folder / "soft.npy").symlink_to(source)
    os.link(source, tool.folder / "hard.npy")
    os.link(model, tool.folder / "model.pb")
    before = source.read_bytes(), model.read_bytes()
    for target in ("x.npy", "./x.npy", "soft.npy", "hard.npy", "model.pb"):
        message = tool.error("run", model, "-d", "cpu", "-i", source, "-o", target, status=2)
        assert "would overwrite the input" in message
    assert "overwrite" in tool.error("bench", model, "-d", "cpu", "--trace", model, status=2)
    for file in (model, source):
        assert "overwrite" in tool.error(
            "tune", model, "-i", source, "--tuning-file", file, status=2
        )
    assert (source.read_bytes(), model.read_bytes()) == before


def test_external_data_is_an_input_and_stays_in_its_folder(tool):
    model = onnx.load(tool.model([node("Add", "x w")], {"x": X}, constants={"w": X}))
    onnx.save(
        model,
        tool.folder / "m.onnx",
        save_as_external_data=True,
        location="w.raw",
        size_threshold=0,
    )
    run = ["run", "m.onnx", "-d", "cpu", "-i", tool.save("x.npy", X)]
    assert "would overwrite the input" in tool.error(*run, "-o", "w.raw", status=2)
    assert (tool.folder / "w.raw").read_bytes() == X.tobytes()

    (tool.folder / "inner").mkdir()
    run[1] = (tool.folder / "m.onnx").rename(tool.folder / "inner/m.onnx")
    tool(*run, "--data-folder", ".")
    (tool.folder / "inner/w.raw").symlink_to("../w.raw")
    assert "outside the model's folder" in tool.error(*run)
    tool(*run, "--data-root", ".", "-o", "y.npy")
    assert_array_equal(np.load(tool.folder / "y.npy"), 2 * X)


def test_a_failed_write_keeps_the_old_file(tool):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    arguments = ["run", tool.identity(X.shape), "-d", "cpu", "-i", tool.save("x.npy", X), "-o"]
    old = tool.write("y.npy", "precious")
    assert "cannot write 'y.npy'" in tool.error(*arguments, "y.npy", preexec_fn=fill_disk)
    assert old.read_text() == "precious"
    assert sorted(os.listdir(tool.folder)) == ["model.onnx", "x.npy", "y.npy"]
    assert "cannot write 'absent/y.npy'" in tool.error(*arguments, "absent/y.npy")


@pytest.mark.parametrize(
    "line", ["--help", "run M -i x.npy", "run M -i x.npy --json", "run M -i .", "inspect M --dot"]
)
def test_a_full_standard_output_is_reported(tool, line):
    x = random_array(3000)
    tool.save("x.npy", x)
    words = line.replace("M", f"{tool.identity(x.shape).name} -d cpu").split()
    with open("/dev/full", "w") as full:
        message = tool(*words, stdout=full, status=1).stderr
    assert "cannot write the results: No space left" in message


def test_a_closed_pipe_ends_the_command_quietly(tool):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        assert not tool("--help", stdout=pipe, status=-signal.SIGPIPE).stderr


@pytest.mark.parametrize("extension", ["npy", "pb", "txt", "raw", "png", "jpg", "bmp"])
def test_a_full_disk_is_reported_for_each_format(tool, extension):
    x = np.abs(random_array(90, 90)) / 4
    (tool.folder / f"y.{extension}").symlink_to("/dev/full")
    run = ["run", tool.identity(x.shape), "-d", "cpu", "-i", tool.save("x.npy", x)]
    assert f"'y.{extension}': No space left" in tool.error(*run, "-o", f"y.{extension}")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives(tool, save):
    large = np.tile(TABLE, (500, 1))
    assert_array_equal(tool.read(tool.write("x.npz", npz_bytes(large, save=save)), ["n", 3]), large)
    model = tool.model([node("Sub", "a b")], {"a": TABLE, "b": TABLE})
    both = tool.write("both.npz", npz_bytes(b=TABLE, other=large, a=TABLE * 3, save=save))
    tool("run", model, "-d", "cpu", "-i", both, "-o", "y.npy")
    assert_array_equal(np.load(tool.folder / "y.npy"), TABLE * 2)
    only = tool.write("b.npz", npz_bytes(b=TABLE, save=save))
    assert "also needs 'b'" in tool.error("run", model, "-d", "cpu", "-i", only)
    assert (
        ".npz" not in tool.error("run", model, "-i", both, "-o", "y.npz", status=2).split("but")[0]
    )


def test_bin_files_are_raw_but_a_folder_prefers_other_tensors(tool):
    (tool.folder / "all").mkdir()
    assert_array_equal(tool.read(tool.write("all/x.bin", TABLE.tobytes()), [2, 3]), TABLE)
    tool.save("all/y.npy", TABLE)
    files = tool.json("run", tool.identity([2, 3]), "-d", "cpu", "-i", "all")["files"]
    assert [each["file"] for each in files] == ["all/y.npy"]


def test_an_array_may_lack_a_batch_of_one(tool):
    file = tool.save("x.npy", TABLE)
    for batch in (1, "n"):
        assert tool.read(file, [batch, 2, 3]).tolist() == [TABLE.tolist()]
    assert "expected the shape 2x2x3, but got 2x3" in tool.refusal(file, [2, 2, 3])
