"""A large result of `dumps` that has been dropped may be filled again."""

import sys
import time

import numpy as np
import pytest
import tensorwire as tw
from support import run_python

SIZE = 33 << 20


@pytest.mark.parametrize("format", ["wire", "safetensors"])
def test_only_a_dropped_result_is_filled_again(format):
    def dumps(value, size=SIZE):
        return tw.dumps({"a": np.full(size, value, "u1")}, format=format)

    held, viewed = dumps(1), tw.loads(dumps(2), format=format)["a"]
    hash(dumps(3))
    for size in (SIZE, SIZE - 5000, SIZE + 5000):
        blob = dumps(4, size)
        assert type(blob) is bytes and hash(blob) == hash(bytes(bytearray(blob)))
        assert np.array_equal(tw.loads(blob, format=format)["a"], np.full(size, 4, "u1"))
        del blob
    assert (tw.loads(held, format=format)["a"] == 1).all() and (viewed == 2).all()


def test_a_result_is_let_go():
    blob, unshared = tw.dumps(np.zeros(SIZE, "u1")), bytes(9)
    deadline = time.monotonic() + 60
    while sys.getrefcount(blob) != sys.getrefcount(unshared):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_forked_child_keeps_none_and_exit_does_not_wait():
    program = f"""
import os, sys, threading, numpy as np, tensorwire as tw
blob, unshared = tw.dumps(np.zeros({SIZE}, "u1")), bytes(9)
if os.fork() == 0:
    os._exit(sys.getrefcount(blob) - sys.getrefcount(unshared))
print(os.wait()[1], sum(not thread.daemon for thread in threading.enumerate()))
"""
    assert run_python(program) == "0 1"
