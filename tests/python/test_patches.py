"""`into` with a `base`: an error leaves every target as it was."""

import asyncio
import socket
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import tensorwire as tw
from support import assert_same, fails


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
