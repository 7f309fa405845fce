"""Trees that version 1.0 wrote, and that every later version must read.

As a program, it writes those that are missing into the folder that it is given.
"""

import struct
import subprocess
import sys
from collections import Counter, OrderedDict
from pathlib import Path

import numpy as np
import pytest
import tensorwire as tw
from support import assert_same

FOLDER = Path(__file__).parents[1] / "frozen" / "1.0"


def state():
    weights = OrderedDict(weight=np.arange(6, dtype="f4").reshape(2, 3), bias=np.zeros(2, "f2"))
    weights._metadata = {"": {"version": 1}}
    return weights


def nested():
    return {
        "constants": [None, True, False],
        "integers": (0, -1, 2**63 - 1, -(2**63), 2**63, -(2**100)),
        "floats": [0.5, -0.0, float("inf"), struct.unpack(">d", b"\x7f\xf8abcdef")[0], 1 - 2j],
        "text": ["", "é\0\U0001f600", "\udcff\ud800"],
        "bytes": [b"", b"\xff\0", bytes(range(200))],
        "extensions": [bytearray(b"ab"), np.bytes_(b"a"), np.str_("é"), Counter(a=2)],
        "keys": {0: "number", (1, "a"): "tuple", None: np.arange(2, dtype="i1")},
        "state": state(),
        "scalar": np.int16(-7),
        "transposed": np.arange(6, dtype="i8").reshape(2, 3).T,
        "strings": [
            np.array([b"a\0b", b"\xff"], "S5"),
            np.array(["é", ""], "U3"),
            np.array(["text", b"\xff"], object),
        ],
        "a/0": np.ones(1, "?"),
        "a": [np.ones(1, "c8")],
    }


# Each is stored in another way: in the metadata, in a hint, or not at all.
TREES = {
    "tree_nested.tw": nested,
    "tree_nested.twpb": nested,
    "tree_state.tw": state,
    "tree_array.tw": lambda: np.arange(3, dtype="u2"),
    "tree_flat.tw": lambda: {"b": np.arange(3, dtype="f8"), "a": np.zeros((0, 2), "u1")},
}


@pytest.mark.parametrize("name", TREES)
def test_a_frozen_file_holds_its_tree(name):
    assert_same(tw.load(FOLDER / name), TREES[name]())


def test_a_frozen_state_dict_keeps_its_metadata():
    assert tw.load(FOLDER / "tree_state.tw")._metadata == state()._metadata
    assert tw.load(FOLDER / "tree_nested.tw")["state"]._metadata == state()._metadata


def test_freezing_leaves_files_that_exist(tmp_path):
    (tmp_path / "tree_flat.tw").write_bytes(b"old")
    subprocess.run([sys.executable, __file__, tmp_path], check=True)
    assert (tmp_path / "tree_flat.tw").read_bytes() == b"old"
    assert {file.name for file in tmp_path.iterdir()} == set(TREES)


if __name__ == "__main__":
    for file, make in TREES.items():
        if not (path := Path(sys.argv[1]) / file).exists():
            tw.save(path, make())
