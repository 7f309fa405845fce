"""NumPy, ml_dtypes and SciPy, and the types for what they cannot hold."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import tensorwire as tw
from support import assert_same, fails, round_trip

ML_DTYPES = (
    "bfloat16 int4 uint4 int2 uint2 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2 "
    "float8_e5m2fnuz float8_e8m0fnu float8_e3m4 float8_e4m3 float6_e2m3fn float4_e2m1fn"
)


@pytest.mark.parametrize(
    "dtype", [*"bhilqBHILQefdFD", *(getattr(ml_dtypes, name) for name in ML_DTYPES.split())]
)
def test_every_bit_pattern_of_every_dtype(dtype):
    array = np.arange(256, dtype=np.uint8).view(dtype).reshape(4, -1)
    tree = [array, array.T, array[::2, ::-3]]
    assert_same(round_trip(tree), tree)
    scalar = np.ones((), dtype)[()]
    assert round_trip(scalar).dtype == scalar.dtype
    assert np.isscalar(round_trip(scalar)) == np.isscalar(scalar)


def test_a_field_of_records_travels_without_its_neighbours():
    records = np.array([(1, b"secret"), (2, b"secret")], "i4,S7")
    blob = tw.dumps(records["f0"])
    assert b"secret" not in blob
    assert tw.loads(blob).tolist() == [1, 2]


def test_a_memory_map_is_an_array(tmp_path):
    mapped = np.memmap(tmp_path / "raw", np.int32, "w+", shape=3)
    round_trip(np.arange(3, dtype=np.int32), into=mapped)
    assert_same(round_trip(mapped), np.arange(3, dtype=np.int32))


@pytest.mark.parametrize(
    "array",
    [
        np.array([["a", "é\U0001f600"], ["", "\ud800"]], "U9").T,
        np.array(["big", "end"], ">U3"),
        np.array(["ascii " * 20, "", "a\0b\x7f"]),
        np.array(["ascii " * 20, "then \x80", "ascii"]),
        np.array(["\u0100", "\U00010000"], ">U1"),
        np.array([b"a\0b", b"\xff", b""], "S5")[::-1],
        np.array([b"text"]),
        np.array("scalar"),
        np.empty((0, 2), "U3"),
        np.array(["a\0", "", "\udcff"], object),
        np.array([[b"a\0", b"\xff"], [b"", b"b"]], object).T,
        np.array([b"a", "a"], object),
        np.array("one", object),
        np.empty(0, object),
        np.array([["a\0", "é" * 100]], np.dtypes.StringDType()),
        np.array(["", None], np.dtypes.StringDType(na_object=None)),
        np.array([np.nan, "nan"], np.dtypes.StringDType(na_object=np.nan)),
    ],
    ids=lambda array: str(array.dtype),
)
def test_strings_come_back_as_they_left(array):
    assert_same(round_trip(array), array)


def test_strings_of_no_width_come_back_empty():
    assert round_trip(np.ndarray(50, "S0", b"")).tolist() == [b""] * 50


@pytest.mark.parametrize("dtype", [">u2", ">f4", ">i8", ">c8", ">c16"])
def test_big_endian_in_every_layout(dtype):
    matrix = np.arange(300_000).astype(dtype).reshape(-1, 3)
    before = matrix.tobytes()
    tree = [matrix, matrix.T, matrix[::-2, 1:], matrix[:0], matrix[:1, :1].reshape(())]
    assert_same(round_trip(tree), tree)
    assert matrix.tobytes() == before


def test_padding_of_strings_counts_against_the_budget():
    wide = np.zeros(100, "U1000")
    limits = tw.Limits(max_allocation=600_000)
    assert_same(round_trip([wide], limits=limits), [wide])
    with fails("limit_exceeded", "tensor '1'.*max_allocation"):
        round_trip([wide, wide], limits=limits)


@pytest.mark.parametrize("name", ["coo_array", "coo_matrix", "csr_array", "csr_matrix"])
def test_scipy_keeps_its_class_order_and_duplicates(name):
    if name.startswith("coo"):
        sparse = getattr(scipy.sparse, name)(([1.0, 2, 3], ([1, 0, 1], [2, 0, 2])), shape=(2, 4))
        parts = ("row", "col", "data")
    else:
        sparse = getattr(scipy.sparse, name)(([1.0, 2, 3], [2, 0, 2], [0, 3, 3]), shape=(2, 4))
        sparse.indices, sparse.indptr = sparse.indices.astype("i8"), sparse.indptr.astype("i8")
        parts = ("indptr", "indices", "data")
    back = round_trip(sparse)
    assert (type(back), back.shape) == (type(sparse), sparse.shape)
    assert vars(back).keys() == vars(type(sparse)((2, 4))).keys()
    assert_same((back @ back.T).toarray(), (sparse.copy() @ sparse.copy().T).toarray())
    for part in parts:
        assert_same(getattr(back, part), getattr(sparse, part))
    back.sum_duplicates()
    assert back.nnz == 2
    assert round_trip(back).has_canonical_format
    assert isinstance(round_trip(sparse, framework="numpy"), tw.SparseCoo | tw.SparseCsr)


def test_other_scipy_layouts_are_refused():
    with fails("unsupported", "csc_array.*tocsr"):
        tw.dumps(scipy.sparse.csc_array(np.eye(2)))
    vector = scipy.sparse.csr_array(np.array([1, 0, 2]))
    with fails("unsupported", "two axes.*tocoo"):
        tw.dumps(vector)
    assert round_trip(vector.tocoo()).toarray().tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    "bad",
    [
        tw.SparseCoo([[4]], [1.0], (4,)),
        tw.SparseCoo([[1, 0]], [1.0, 2.0], (4,), coalesced=True),
        tw.SelectedRows([-1], [[1.0]], 2),
        tw.SparseCsr([0, 1], [2], [1.0], (1, 2)),
    ],
)
def test_bad_indices_are_refused(bad):
    with fails("invalid_argument", "'x'"):
        tw.dumps({"x": bad})


def test_what_no_framework_holds_is_a_tensor():
    values = np.arange(4, dtype=np.int8)
    sent = tw.Tensor(values, "qint8").with_quantization([0.5], [1]).with_lod([[0, 1, 4]])
    for framework in (None, "numpy"):
        back = round_trip(sent, framework=framework)
        assert (back.kind, back.dtype, back.shape) == ("dense", "qint8", (4,))
        assert back.lod == [[0, 1, 4]]
        assert_same(back.quantization, (np.array([0.5]), np.array([1]), None))
        assert_same(np.asarray(back), values)
    assert isinstance(round_trip(tw.Tensor(values)), tw.Tensor)
    assert_same(round_trip(tw.Tensor(values), framework="numpy"), values)
    with fails("invalid_argument", "not as wide"):
        tw.Tensor(values, "float32")


@pytest.mark.parametrize("shape", [(1, 4, 5, 3), (2, 1, 5, 3), (2, 4, 1, 3), (1, 1, 4, 1, 3)])
def test_an_axis_of_length_one_keeps_a_channels_last_stride(shape):
    sent = np.moveaxis(np.arange(np.prod(shape)).reshape(shape), -1, 1)
    back = round_trip(sent)
    assert_same(back, sent)
    assert back.strides == sent.strides


def test_views_follow_their_source():
    blob = tw.dumps({"w": np.arange(4.0)})
    assert not tw.loads(blob)["w"].flags.writeable
    assert np.shares_memory(tw.loads(blob)["w"], np.frombuffer(blob, np.uint8))
    assert tw.loads(blob, copy=True)["w"].flags.writeable
    mutable = bytearray(blob)
    view = tw.loads(mutable)["w"]
    assert view.flags.writeable
    with pytest.raises(BufferError):
        mutable.clear()
    del view
    mutable.clear()


def test_a_copy_of_a_broadcast_is_writable():
    back = round_trip(np.broadcast_to(np.arange(2), (2, 2)), copy=True)
    back[0, 0] = 7
    assert back.tolist() == [[7, 1], [0, 1]]


def test_a_read_only_view_cannot_be_made_writable():
    with pytest.raises(ValueError):
        round_trip(np.arange(4.0)).flags.writeable = True


def test_frames_refer_to_large_arrays_and_keep_them_alive():
    array = np.arange(100_000.0)
    alive = weakref.ref(array)
    frames = tw.dump_frames(array)
    assert all(frame.readonly for frame in frames)
    back = tw.loads(frames)
    assert np.shares_memory(back, array)
    del array, frames
    gc.collect()
    assert back[-1] == 99_999 and alive() is not None
    del back
    assert alive() is None


def test_into_fills_arrays_and_returns_them():
    sent = {"a": np.arange(6.0).reshape(2, 3), "b": [np.arange(2, dtype="f4"), np.array(["é"])]}
    target = {"a": np.zeros((3, 2)).T, "b": [np.zeros(2, ">f4"), np.zeros(1, "U4")], "step": 0}
    back = round_trip({**sent, "step": np.int8(5), "new": sent["a"]}, into=target)
    assert back["a"] is target["a"] and back["b"][0] is target["b"][0]
    assert target["a"].tolist() == sent["a"].tolist() == back["new"].tolist()
    assert [each.tolist() for each in target["b"]] == [[0, 1], ["é"]]
    assert back["step"] == 5


@pytest.mark.parametrize(
    ("sent", "target", "code", "reason"),
    [
        (np.ones(2), np.ones(3), "invalid_argument", "does not fit"),
        (np.ones(2), np.ones(2, "f4"), "invalid_argument", "does not fit"),
        (np.ones(2), np.ones(2, ">f4"), "invalid_argument", "does not fit"),
        (np.ones(2), np.frombuffer(bytes(16)), "invalid_argument", "read-only"),
        (np.ones(2), np.frombuffer(bytes(16), ">f8"), "invalid_argument", "read-only"),
        (np.array(["long"]), np.zeros(1, "U2"), "invalid_argument", "do not fit"),
        (tw.Tensor(np.ones(2)).with_lod([[0, 2]]), np.ones(2), "unsupported", "lod"),
        (None, np.ones(2), "not_found", "no tensor"),
        (None, np.ones(2, ">f8"), "not_found", "no tensor"),
    ],
)
def test_a_target_that_does_not_fit_is_refused(sent, target, code, reason):
    with fails(code, reason) as caught:
        round_trip({"x": sent}, into={"x": target})
    assert "'x'" in str(caught.value)
