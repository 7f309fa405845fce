"""Files that NumPy writes, and NumPy reading ours."""

import io
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def random_array(code, shape):
    dtype = np.dtype(code)
    size = int(np.prod(shape)) * dtype.itemsize
    bits = np.random.default_rng(size).integers(0, 2 if code[-2:] == "b1" else 256, size, "u1")
    return bits.view(dtype).reshape(shape)


def every_layout():
    arrays = {}
    for code in CODES:
        for order in "<>":
            for shape in [(), (0, 3), (1,), (5,), (2, 3, 4)]:
                arrays[f"{order}{code} {shape}"] = random_array(order + code, shape)
            arrays[f"{order}{code} Fortran"] = random_array(order + code, (2, 3, 4)).T
    text = np.array([["", "a\0b", "héllo"], ["漢字", "😀", "\ud800"]], dtype="U9")
    binary = np.array([[b"", b"a\0b"], [b"\xff", b"plain"]], dtype="S20")
    arrays |= {"U": text, ">U": text.astype(">U9"), "U Fortran": text.T, "U scalar": np.array("x")}
    arrays |= {"S": binary, "S Fortran": binary.T, "S text": np.array([b"ascii"])}
    arrays |= {"U empty": np.empty((0, 2), "U3"), "folder/名前": np.arange(3), "": np.arange(2)}
    arrays["large"] = random_array(">f4", (700, 900))
    arrays["compressible"] = np.arange(3_000_000, dtype="i4") % 251
    return arrays


def assert_same(actual, expected):
    little = expected.byteswap().view(expected.dtype.newbyteorder())
    expected = little if expected.dtype.byteorder == ">" else expected
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def npy_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def write_npy(header, data=b""):
    Path("in.npy").write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_every_layout_survives(cli, save, flags):
    arrays = every_layout()
    save("in.npz", **arrays)
    cli("convert", "in.npz", "mid.tw")
    cli("convert", "mid.tw", "out.npz", *flags)
    assert zipfile.ZipFile("out.npz").testzip() is None
    with np.load("out.npz") as loaded:
        assert loaded.files == list(arrays)
        for name, array in arrays.items():
            assert_same(loaded[name], array)
    cli("diff", "in.npz", "out.npz")
    assert (Path("out.npz").stat().st_size < 4 << 20) == bool(flags)


def test_arrays_have_numpys_bytes(cli):
    arrays = {name: a for name, a in every_layout().items() if a.dtype.byteorder != ">"}
    del arrays["U Fortran"], arrays["S Fortran"]
    arrays |= {f"rank {rank}": np.zeros((1,) * rank, "u1") for rank in range(65)}
    np.savez("in.npz", **arrays)
    cli("convert", "in.npz", "mid.tw")
    cli("convert", "mid.tw", "out.npz")
    archive = zipfile.ZipFile("out.npz")
    for name, array in arrays.items():
        assert archive.read(name + ".npy") == npy_bytes(array), name


@pytest.mark.parametrize("array", [np.array(["a", "bé"], "U7"), np.array([b"a", b"bc"], "S5")])
def test_strings_come_back_as_they_left(cli, array):
    np.save("in.npy", array)
    cli("convert", "in.npy", "mid.tw")
    cli("convert", "mid.tw", "out.npy")
    assert Path("out.npy").read_bytes() == Path("in.npy").read_bytes()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_header_versions(cli, version):
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, np.array([1 + 2j], ">c8"), version)
    cli("convert", "in.npy", "out.npy")
    assert_same(np.load("out.npy"), np.array([1 + 2j], "<c8"))


@pytest.mark.parametrize(
    "header",
    [
        b"{'descr': '<i2', 'fortran_order': False, 'shape': (2L, 1L), }       \n",
        b'{"shape":(2,1),"fortran_order":False,"descr":"<i2"}\r\n',
        b" { 'descr' : '=i2' ,\t'fortran_order' : True , 'shape' : ( 2 , 1 , ) }",
    ],
)
def test_headers_of_other_writers(cli, header):
    write_npy(header, b"\1\0\2\0")
    cli("convert", "in.npy", "out.npy")
    assert np.load("out.npy").tolist() == [[1], [2]]


def test_arrays_saved_one_after_another_are_all_read(cli):
    Path("in.npy").write_bytes(npy_bytes(np.arange(3, dtype="u1")) + npy_bytes(np.eye(2)))
    cli("convert", "in.npy", "out.npz")
    assert_same(np.load("out.npz")["1"], np.eye(2))


def test_zip64_records(cli, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    np.savez_compressed("in.npz", a=np.arange(100), b=np.eye(3))
    assert b"PK\6\6" in Path("in.npz").read_bytes()
    cli("convert", "in.npz", "out.npy", "--only", "b")
    assert_same(np.load("out.npy"), np.eye(3))


def test_more_members_than_plain_zip_counts(cli):
    Path("in.npy").write_bytes(npy_bytes(np.array(7, "u1")) * 65_537)
    cli("convert", "in.npy", "out.npz")
    with np.load("out.npz") as loaded:
        assert len(loaded.files) == 65_537
        assert loaded["65536"] == 7
    cli("diff", "in.npy", "out.npz")


def test_archive_with_a_comment_and_a_folder(cli):
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.comment = b"made by hand"
        archive.writestr("folder/", "")
        archive.writestr("folder/a.npy", npy_bytes(np.arange(3)))
    assert [each["name"] for each in cli.inspect("in.npz")["tensors"]] == ["folder/a"]


def test_archive_that_macos_zipped_again(cli):
    with zipfile.ZipFile("in.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("b.npy", npy_bytes(np.arange(3)))
        archive.writestr("__MACOSX/", "")
        for name in ["__MACOSX/._b", "__MACOSX/._b.npy", ".DS_Store", "folder/.DS_Store"]:
            archive.writestr(name, b"\0\5\26\7" + bytes(100))
    assert [each["name"] for each in cli.inspect("in.npz")["tensors"]] == ["b"]
    cli("convert", "in.npz", "out.npy")
    assert_same(np.load("out.npy"), np.arange(3))

    with zipfile.ZipFile("in.npz", "a") as archive:
        archive.writestr("notes.txt", "this is no array")
    assert "'notes.txt'" in cli.fails("inspect", "in.npz")
    assert "'notes.txt'" in cli.fails("convert", "in.npz", "out.tw")


def test_a_name_that_would_be_skipped_is_not_written(cli):
    save_file({"__MACOSX/a": np.zeros(1)}, "in.safetensors")
    assert "'__MACOSX/a'" in cli.fails("convert", "in.safetensors", "out.npz")


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.array([{}], object), "object array"),
        (np.zeros(2, [("it's", "f4"), ("y]", "i1", (2,))]), "records"),
        (np.array(["2020-01-01"], "M8[D]"), "dates"),
        (np.zeros(1, np.longdouble), "no dtype matches"),
    ],
)
def test_types_with_no_dtype_are_refused_by_name(cli, array, reason):
    np.savez_compressed("in.npz", good=np.arange(3), odd=array)
    message = cli.fails("convert", "in.npz", "out.tw")
    assert "'odd'" in message and reason in message
    assert reason in cli("inspect", "in.npz").stdout
    cli("convert", "in.npz", "out.tw", "--only", "good")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (b"'descr': '<f4', 'shape': (2,)", "takes 8 bytes, and there are 4"),
        (b"'descr': '<f2', 'shape': (1,)", "what follows the array"),
        (b"'descr': '<f4', 'shape': (-1,)", "where a length belongs"),
        (b"'descr': '<f4', 'shape': (4294967296, 4294967296)", "overflows"),
        (b"'descr': '<f4', 'shape': (" + b"1," * 65 + b")", "rank 65"),
        (b"'descr': '<f4'", "lacks"),
        (b"'descr': '<f4', 'descr': '<i4', 'shape': (1,)", "repeated key 'descr'"),
        (b"'descr': '<U1', 'shape': (1,)", "no Unicode character"),
        (b"'descr': '|S0', 'shape': (1000000000000000,)", "max_allocation"),
        (b"'descr': '|b1', 'shape': (4,)", "neither 0 nor 1"),
    ],
)
def test_bad_arrays(cli, fields, reason):
    write_npy(b"{'fortran_order': False, " + fields + b"}", b"\xff" * 4)
    assert reason in cli.fails("convert", "in.npy", "out.tw")


def test_other_compression_is_refused_by_name(cli):
    with zipfile.ZipFile("in.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.npy", npy_bytes(np.arange(3)))
    assert "'a.npy': it is compressed by ZIP method 12" in cli.fails("verify", "in.npz")
