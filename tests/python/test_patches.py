"""`into` with a `base`: an error leaves every target as it was."""

import asyncio
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorwire as tw
from support import assert_same, built, fails


def model(step, **others):
    return {"w": np.arange(99.0) % (99 - step), **others}


def from_memory(tree, folder, **options):
    return tw.loads(tw.dumps(tree, base=model(0)), **options)


def from_a_file(tree, folder, **options):
    tw.save(folder / "t.twpb", tree, base=model(0))
    return tw.load(folder / "t.twpb", **options)


def from_an_open_file(tree, folder, **options):
    tw.save(folder / "t.tw", tree, base=model(0))
    return tw.open(folder / "t.tw").read(**options)


def from_a_channel(tree, folder, **options):
    left, right = map(tw.Channel.from_socket, socket.socketpair())
    left.send(tree, base=model(0))
    return right.receive(timeout=60, **options)


def from_an_async_channel(tree, folder, **options):
    async def main():
        left, right = map(tw.AsyncChannel.from_socket, socket.socketpair())
        await left.send(tree, base=model(0))
        return await right.receive(timeout=60, **options)

    return asyncio.run(main())


@pytest.fixture(
    params=[from_memory, from_a_file, from_an_open_file, from_a_channel, from_an_async_channel]
)
def patch(request, tmp_path):
    return lambda tree, live, **options: request.param(
        tree, tmp_path, base=live, into=live, **options
    )


@pytest.mark.parametrize(
    ("sent", "others", "options", "code", "reason"),
    [
        ({"x": np.ones(2, "f4")}, {"x": np.zeros(3, ">f4")}, {}, "invalid_argument", "'x'"),
        ({"x": np.ones(2, "f4")}, {"x": np.zeros(3, "f4")}, {}, "invalid_argument", "'x'"),
        ({"x": np.array(["long"])}, {"x": np.array(["a"])}, {}, "invalid_argument", "'x'"),
        ({}, {"x": np.array(["a"])}, {}, "not_found", "'x'"),
        ({}, {}, {"only": ["w", "misspelt"]}, "not_found", "'misspelt'"),
        (
            {"x": tw.Tensor(np.ones(1)).with_lod([[0, 1]])},
            {"x": np.zeros(1)},
            {},
            "unsupported",
            "lod",
        ),
    ],
)
def test_a_target_that_does_not_fit(patch, sent, others, options, code, reason):
    live = model(0, **{name: target.copy() for name, target in others.items()})
    with fails(code, reason):
        patch(model(1, **sent), live, **options)
    assert all(np.array_equal(live[name], old) for name, old in model(0, **others).items())


def test_a_missing_framework_for_another_tensor(patch, monkeypatch):
    class Array:
        """Stands in for JAX's, which is gone once it has been sent."""

        def __array__(self, dtype=None, copy=None):
            monkeypatch.setitem(sys.modules, "jax", None)
            return np.ones(1)

    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(Array=Array))
    live = model(0)
    with fails("unsupported", "'x'.*needs jax"):
        patch(model(1, x=Array()), live)
    assert_same(live, model(0))


def test_a_patch_that_fits(patch):
    newer = model(1, names=np.array(["new"]), big=np.ones(2, "f4"), epoch=1)
    live = model(0, names=np.array(["old"]), big=np.zeros(2, ">f4"))
    back = patch(newer, live)
    assert all(back[name] is target for name, target in live.items())
    assert_same(newer, live | {"big": live["big"].astype("f4"), "epoch": back["epoch"]})


def test_a_foreign_format():
    live = model(0, x=np.zeros(3, ">f4"))
    blob = tw.dumps(model(1, x=np.ones(2, "f4")), format="safetensors")
    with fails("invalid_argument", "'x'"):
        tw.loads(blob, format="safetensors", base=live, into=live)
    assert_same(live["w"], model(0)["w"])


def with_bytes(step):
    return model(step, state=bytes([step]) + bytes(range(256)) * 4)


def test_patches_go_on_while_a_bytes_value_changes():
    live = with_bytes(0)
    for step in (1, 2, 3):
        delta = tw.dumps(with_bytes(step), base=with_bytes(step - 1))
        assert_same(tw.loads(delta, base=live, into=live), with_bytes(step))


def test_the_command_s_delta_of_a_bytes_value_is_read(tmp_path):
    old, new, delta = (tmp_path / f"{name}.tw" for name in ("old", "new", "delta"))
    tw.save(old, with_bytes(0))
    tw.save(new, with_bytes(1))
    subprocess.run([built("tensorwire"), "convert", new, delta, "--base", old], check=True)
    assert "delta" in tw.open(delta).tensors["state"].filters[0]
    assert_same(tw.load(delta, base=with_bytes(0)), with_bytes(1))


@pytest.mark.parametrize(
    "base",
    ["old.tw", Path("old.tw"), b"old.tw", tw.dumps(model(0))],
    ids=["str", "Path", "bytes", "message"],
)
def test_a_path_or_an_encoded_message_is_no_base(base):
    with fails("invalid_argument", r"base must be a tree.*tw\.load\(path\)"):
        tw.dumps(model(1), base=base)


def test_a_path_is_no_base_for_a_reader():
    with fails("invalid_argument", "base must be a tree"):
        tw.loads(tw.dumps(model(1), base=model(0)), base="old.tw")
