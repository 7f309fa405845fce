"""The Python half of the fuzzer's target python-tree. Any exception is a finding."""

from collections import Counter, OrderedDict

import ml_dtypes
import numpy as np
import scipy.sparse
import tensorwire as tw

LIMITS = tw.Limits(max_allocation=2 << 20)


def read(data):
    try:
        tree = tw.loads(data, limits=LIMITS)
    except tw.Error as error:
        if error.code in ("invalid_argument", "plugin", "out_of_memory"):
            raise
        assert not any(ord(letter) < 32 for letter in str(error)), repr(str(error))
        return False
    try:
        written = tw.dumps(tree)
    except tw.Error:  # Such as for paths that give two tensors one name.
        return True
    assert tw.dumps(tw.loads(written)) == written, "it changes when it is written and read again"
    return True


def seeds():
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    state = OrderedDict(w=array, b=array[0])
    state._metadata = OrderedDict([("", {"version": 1})])
    strings = np.array(["one", None], np.dtypes.StringDType(na_object=None))
    trees = [
        [None, True, False, 0, -(2**63), 2**80, -(2**70), 0.5, float("nan"), 1 - 2j],
        ("text", "é\ud800", b"\xff\0", bytearray(b"ab"), np.str_("s"), np.bytes_(b"b")),
        {1: "a", (2, "b"): [], 2.5: {}, None: (), b"k": Counter("aab")},
        {"a": array, "b": bytes(70), "c": 1},
        [array, array.T, 1],
        OrderedDict(a=1, b=state["b"]),
        state,
        array,
        {"a": np.float16(1), "b": array.astype(ml_dtypes.bfloat16)},
        {"a": np.array([b"ab", b""]), "b": np.array([["é", "xyz"]])},
        {"a": np.array(["one", b"two"], object), "b": strings},
        {"a": scipy.sparse.csr_array(array), "b": scipy.sparse.coo_matrix(array)},
        {"a": tw.SelectedRows(np.array([0, 2]), array, 5)},
        {"a": tw.SparseCoo(np.array([[0, 2]]), array, (3, 3), True)},
    ]
    return [tw.dumps(tree) for tree in trees]
