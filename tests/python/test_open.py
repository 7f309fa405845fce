"""A file that stays open between reads."""

import json
import os
import struct

import numpy as np
import pytest
import tensorwire as tw
from support import fails

NAMED = [".tw", ".twpb", ".safetensors", ".npz"]
VALUES = np.arange(5000, dtype="u1")


@pytest.mark.parametrize("extension", NAMED)
def test_a_file_that_is_rewritten_in_place_is_refused(tmp_path, extension):
    path, other = tmp_path / f"a{extension}", tmp_path / f"b{extension}"
    tw.save(path, {"w": VALUES})
    tw.save(other, {"w": VALUES + 1})
    os.utime(path, (0, 0))
    file = tw.open(path)
    file["w"]
    path.write_bytes(other.read_bytes())
    for call in (lambda: file["w"], file.read, file.verify):
        with fails("io", "changed in place"):
            call()


@pytest.mark.parametrize("extension", NAMED)
def test_changing_a_tensor_is_not_mistaken_for_damage(tmp_path, extension):
    path = tmp_path / f"a{extension}"
    tw.save(path, {"w": VALUES})
    file = tw.open(path)
    file["w"][:] = 7
    file.verify()
    assert file["w"].flags.writeable
    assert file.read()["w"].flags.writeable
    assert np.array_equal(file.read(copy=True)["w"], VALUES)
    assert np.array_equal(file.read(into={"w": np.zeros_like(VALUES)})["w"], VALUES)


def test_a_delta_does_not_replace_its_own_base(tmp_path):
    path = tmp_path / "a.tw"
    tree = {"w": VALUES, "rng": b"x" * 300}
    tw.save(path, tree)
    with fails("invalid_argument", "its own base"):
        tw.save(path, tree, base=tw.load(path))
    assert np.array_equal(tw.load(path)["w"], VALUES)


def test_an_unreadable_tensor_leaves_the_others_readable(tmp_path):
    header = json.dumps(
        {
            "six": {"dtype": "F6_E2M3", "shape": [4], "data_offsets": [0, 3]},
            "ok": {"dtype": "U8", "shape": [2], "data_offsets": [3, 5]},
        }
    ).encode()
    path = tmp_path / "a.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header + bytes(range(5)))
    file = tw.open(path)
    assert file["ok"].tolist() == [3, 4]
    with fails("unsupported", "six"):
        file["six"]
