"""Tensors that offer DLPack alone."""

import asyncio
import ctypes
import gc
import socket
import threading

import numpy as np
import pytest
import tensorwire as tw
from support import assert_same, fails, round_trip


class Producer:
    """It claims to be on `device`."""

    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, dl_device=None, **options):
        assert self.device == 1 or dl_device == (1, 0)
        return self.array.__dlpack__(**options)


class Managed(ctypes.Structure):
    """DLManagedTensorVersioned, with its DLTensor laid out in place."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


class Altered(Producer):
    """Exports the array with other values in some fields."""

    def __init__(self, array, **fields):
        super().__init__(array)
        self.fields = fields

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(max_version=(1, 0))
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address_of = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        managed = Managed.from_address(address_of(capsule, b"dltensor_versioned"))
        for name, value in self.fields.items():
            setattr(managed, name, value)
        return capsule


@pytest.mark.parametrize("dtype", "?bHlefdFD")
@pytest.mark.parametrize("device", [1, 2])
def test_any_producer_loads_as_numpy(dtype, device):
    array = np.arange(12).reshape(3, 4).astype(dtype)[::-1, 1:]
    assert_same(round_trip(Producer(array, device)), array)


def test_read_only_and_misaligned_memory():
    array = np.frombuffer(b"." + np.arange(6.0).tobytes(), offset=1).reshape(2, 3)[::-1, ::2]
    assert_same(round_trip(Producer(array)), array)


def test_a_producer_from_before_version_1():
    class Old(Producer):
        def __dlpack__(self):
            return self.array.__dlpack__()

    assert_same(round_trip(Old(np.arange(3))), np.arange(3))


def test_a_byte_offset_and_no_strides():
    values = np.arange(4)
    assert_same(round_trip(Altered(values[:2], byte_offset=16, strides=None)), values[2:])


def test_pairs_of_four_bit_floats():
    back = round_trip(Altered(np.arange(3, dtype="u1"), code=17, bits=4, lanes=2))
    assert (back.dtype, back.numpy().tolist()) == ("float4_e2m1fn_x2", [0, 1, 2])


@pytest.mark.parametrize(
    ("producer", "reason"),
    [
        (Altered(np.ones(2), major=2), "version is 2"),
        (Altered(np.ones(2), lanes=2), "2 lanes"),
        (Altered(np.ones(2), device=(2, 0)), "host's memory"),
        (Producer(np.ones(2, ">f4")), "BufferError.*byte order"),
    ],
)
def test_a_refusal_names_its_cause(producer, reason):
    with fails("unsupported", reason):
        tw.dumps(producer)


def test_no_thread_of_the_library_runs_the_deleter():
    threads = []

    class Watched(np.ndarray):
        def __del__(self):
            threads.append(threading.get_ident())

    async def main():
        left, right = map(tw.AsyncChannel.from_socket, socket.socketpair())
        sending = left.send(Producer(np.ones(1_000_000).view(Watched)))
        await asyncio.gather(sending, right.receive())
        del sending
        while not threads:
            gc.collect()
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(main(), 60))
    assert threads == [threading.get_ident()]


def test_a_producer_is_no_target():
    with fails("unsupported", "cannot be filled"):
        round_trip(np.ones(2), into=Producer(np.ones(2)))
