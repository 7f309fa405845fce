"""Channels and groups, over real sockets on this machine."""

import asyncio
import contextlib
import os
import select
import signal
import socket
import ssl
import subprocess
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import tensorwire as tw
from support import assert_same, fails, run_python

TREE = {"step": 1, "w": np.arange(300_000.0).reshape(-1, 3).T, "words": np.array(["é"])}
PATIENCE = 60


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as threads:
        yield threads


@pytest.fixture(params=["tcp", "unix"])
def address(request, tmp_path):
    return "tcp://127.0.0.1:0" if request.param == "tcp" else f"unix://{tmp_path}/s"


def pair(kind=tw.Channel):
    return [kind.from_socket(end) for end in socket.socketpair()]


def test_trees_arrive_in_order_until_the_peer_closes(address, pool):
    def send(to):
        with tw.Channel.connect(to, timeout=PATIENCE) as channel:
            channel.send(TREE)
            channel.send(None)
            channel.send(TREE, compress=True)

    with tw.Listener(address) as listener:
        sending = pool.submit(send, listener.address)
        channel = listener.accept(timeout=PATIENCE)
        assert_same(list(channel), [TREE, None, TREE])
    sending.result()
    assert channel.closed


def test_a_stepped_target_a_base_and_a_payload():
    left, right = pair()
    storage = np.full(200, -1)
    left.send(tw.Message(np.arange(100), b"payload"))
    assert right.receive(into=storage[::2], as_message=True).payload == b"payload"
    left.send(np.arange(100) % 99, base=np.arange(100))
    right.receive(base=storage[::2], into=storage[::2])
    assert storage.tolist() == [each for value in range(100) for each in (value % 99, -1)]


def test_memory_can_be_reused_after_a_send(pool):
    ends = socket.socketpair()
    ends[0].setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    left, right = map(tw.Channel.from_socket, ends)

    def send():
        for size in (128 << 10, 4):
            array = np.ones(size, np.uint8)
            left.send(array)
            array[:] = 0

    sending = pool.submit(send)
    threading.Event().wait(0.05)
    received = [right.receive(timeout=PATIENCE) for _ in range(2)]
    sending.result()
    assert [int(array.sum()) for array in received] == [128 << 10, 4]


@pytest.mark.large
def test_past_4_gib_through_a_socket(pool):
    array = np.zeros(2**32 + 1, np.uint8)
    array[[0, -1]] = 1, 2
    left, right = pair()
    sending = pool.submit(left.send, array)
    back = right.receive(limits=tw.Limits(max_allocation=5 << 30))
    sending.result()
    assert (back.shape, back[0], back[-1], np.count_nonzero(back)) == (array.shape, 1, 2, 2)


def test_a_timeout_or_a_refused_tree_leaves_the_channel_open():
    left, right = pair()
    with fails("timeout") as caught:
        right.receive(timeout=0.01)
    assert isinstance(caught.value, TimeoutError)
    with fails("unsupported"):
        left.send({1})
    with fails("invalid_argument", "timeout"):
        right.receive(timeout=float("nan"))
    left.send(7)
    assert right.receive(timeout=float("inf")) == 7


@pytest.mark.parametrize("kind", [tw.Channel, tw.AsyncChannel])
@pytest.mark.parametrize("size", [50_000, 200_000])
def test_polling_gets_a_message_that_was_sent(kind, size):
    with socket.create_server(("127.0.0.1", 0)) as server:
        left = tw.Channel.from_socket(socket.create_connection(server.getsockname()))
        right = kind.from_socket(server.accept()[0])

    def poll():
        result = right.receive(timeout=0)
        return asyncio.run(result) if kind is tw.AsyncChannel else result

    with fails("timeout"):
        poll()
    left.send(np.arange(size), timeout=PATIENCE)
    threading.Event().wait(0.2)  # After a pause, TCP no longer delivers the rest at once.
    assert_same(poll(), np.arange(size))


@pytest.mark.parametrize("kind", [tw.Channel, tw.AsyncChannel])
def test_a_peer_that_trickles_cannot_put_off_a_timeout(kind, pool):
    peer, end = socket.socketpair()
    channel = kind.from_socket(end)
    data = tw.dumps(np.zeros(PATIENCE * 100, np.uint8))
    peer.sendall(data[:1])

    def trickle():
        with peer, contextlib.suppress(ConnectionError):
            for byte in data[1:]:
                threading.Event().wait(0.01)
                peer.sendall(bytes([byte]))

    pool.submit(trickle)
    with fails("timeout"):
        result = channel.receive(timeout=0)
        if kind is tw.AsyncChannel:
            asyncio.run(result)
    assert channel.closed


def test_ctrl_c_interrupts_waits(tmp_path):
    _, channel = ends = pair()
    listener = tw.Listener("tcp://127.0.0.1:0")
    ranks = tw.Group.in_process(2)
    for wait in (
        channel.receive,
        listener.accept,
        lambda: ranks[0].all_to_all([0, 1]),
        lambda: tw.Group.join(f"unix://{tmp_path}/s", 0, 2),
    ):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
            wait()
    ends[0].send("still open")
    assert channel.receive() == "still open"


def identity(folder, name):
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -addext subjectAltName=IP:127.0.0.1"
    files = ["-subj", f"/CN={name}", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    return tw.Tls(certificate, key, certificate)


def test_tls_needs_a_certificate_from_the_authority(tmp_path, pool):
    ours, stranger = identity(tmp_path, "ours"), identity(tmp_path, "stranger")
    with tw.Listener("tcp://127.0.0.1:0", tls=ours) as listener:
        serving = pool.submit(lambda: listener.accept(timeout=PATIENCE).receive())
        with pytest.raises(tw.Error, match="certificate"):
            tw.Channel.connect(listener.address, tls=stranger, timeout=PATIENCE)
        with tw.Channel.connect(listener.address, tls=ours, timeout=PATIENCE) as channel:
            channel.send(TREE)
        assert_same(serving.result(), TREE)


def test_a_timeout_of_accept_says_who_was_refused(tmp_path):
    with tw.Listener(f"unix://{tmp_path}/s", tls=identity(tmp_path, "ours")) as listener:
        tw.Channel.connect(listener.address).send("not TLS")
        with fails("timeout", r"timed out after 0.01 s \(last refused: a stray connection"):
            listener.accept(timeout=0.01)


def test_asyncio_echo(address):
    async def echo(listener):
        async with await listener.accept() as channel:
            async for tree in channel:
                await channel.send(tree)

    async def main():
        async with tw.AsyncListener(address) as listener:
            server = asyncio.create_task(echo(listener))
            async with await tw.AsyncChannel.connect(listener.address) as channel:
                sends = asyncio.gather(*(channel.send([index, TREE]) for index in range(3)))
                for index in range(3):
                    assert_same(await channel.receive(), [index, TREE])
                await sends
            await server

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_a_cancelled_receive_loses_no_message():
    async def main():
        ends = socket.socketpair()
        sender, receiver = tw.Channel.from_socket(ends[0]), tw.AsyncChannel.from_socket(ends[1])
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(receiver.receive(), 0.01)
        waiting = asyncio.create_task(receiver.receive())
        await asyncio.sleep(0)
        sender.send("first")
        sender.send("second")
        threading.Event().wait(0.1)  # The message arrives while the loop cannot notice.
        waiting.cancel()
        assert [await receiver.receive(), await receiver.receive()] == ["first", "second"]
        with fails("timeout"):
            await receiver.receive(timeout=0.01)
        earlier = asyncio.create_task(receiver.receive())
        await asyncio.sleep(0)
        with fails("timeout", "earlier call"):
            await receiver.receive(timeout=0.01)
        receiver.close()
        with fails("closed"):
            await earlier

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_a_cancelled_receive_loses_no_error():
    async def main():
        ends = socket.socketpair()
        unread = ends[1].dup()
        sender, receiver = tw.Channel.from_socket(ends[0]), tw.AsyncChannel.from_socket(ends[1])
        weights = np.arange(1000.0)
        waiting = asyncio.create_task(receiver.receive(base=weights + 1))
        await asyncio.sleep(0)
        sender.send(weights, base=weights)
        with unread:  # The message is read while the loop cannot notice.
            while select.select([unread], [], [], 0)[0]:
                threading.Event().wait(0.01)
        waiting.cancel()
        await asyncio.wait([waiting])
        sender.send("second")
        with fails("wrong_base"):
            await receiver.receive()
        assert await receiver.receive() == "second"

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_a_cancelled_send_lets_go_of_its_tensors():
    async def main():
        left, _right = pair(tw.AsyncChannel)
        array = np.zeros(10_000_000)
        alive = weakref.ref(array)
        sending = asyncio.create_task(left.send(array))
        del array
        await asyncio.sleep(0.05)
        sending.cancel()
        await asyncio.wait([sending])
        assert left.closed
        del sending
        while alive() is not None:
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_queued_sends_share_a_descriptor_and_keep_their_order_and_timeouts():
    program = """
import asyncio, resource, socket, numpy as np, tensorwire as tw
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
async def main():
    left, right = map(tw.AsyncChannel.from_socket, socket.socketpair())
    sends = asyncio.gather(*(left.send(np.full(2000, index)) for index in range(500)))
    (late,) = await asyncio.gather(left.send("late", timeout=0.01), return_exceptions=True)
    assert late.code == "timeout", late
    for index in range(500):
        assert (await right.receive())[0] == index
    await sends
asyncio.run(asyncio.wait_for(main(), 60))
"""
    run_python(program)


def test_python_exits_cleanly_with_work_pending():
    program = """
import asyncio, socket, sys, threading, numpy as np, tensorwire as tw
left, right = map(tw.AsyncChannel.from_socket, socket.socketpair())
loop = asyncio.new_event_loop()
task = loop.create_task(left.send(np.zeros(10_000_000)))
loop.run_until_complete(asyncio.sleep(0.01))
threading.Thread(target=tw.Listener("tcp://127.0.0.1:0").accept, daemon=True).start()
def encode(array=np.zeros(100_000)):
    while True:
        tw.dumps(array)
threading.Thread(target=encode, daemon=True).start()
class Slow:
    def __del__(self, wait=threading.Event().wait):
        wait(0.2)
sys.slow = Slow()
print("done")
"""
    assert run_python(program) == "done"


@pytest.fixture(params=["threads", "sockets"])
def ranks(request, pool, tmp_path):
    if request.param == "threads":
        return tw.Group.in_process(3, timeout=PATIENCE)
    address = f"unix://{tmp_path}/s"
    return list(
        pool.map(lambda r: tw.Group.join(address, rank=r, size=3, timeout=PATIENCE), range(3))
    )


def test_all_to_all_with_an_idle_rank(ranks, pool):
    def part(sender, receiver):
        return {} if sender == 1 else {"from": sender, "w": np.full(receiver * 100_000, sender)}

    results = pool.map(lambda g: g.all_to_all([part(g.rank, to) for to in range(g.size)]), ranks)
    for receiver, received in enumerate(results):
        assert_same(received, [part(sender, receiver) for sender in range(3)])


def test_all_to_all_of_a_tensor(ranks, pool):
    inputs = np.arange(18.0).reshape(3, 3, 2)
    expected = list(inputs.transpose(1, 0, 2).copy())
    assert_same(list(pool.map(lambda g, x: g.all_to_all_tensor(x), ranks, inputs)), expected)
    list(pool.map(lambda g, x: g.all_to_all_tensor(x, into=x), ranks, inputs))
    assert_same(list(inputs), expected)


def quantized(values, axis, scale=0.5):
    count = 1 if axis is None else values.shape[axis]
    scales, zero_points = scale + np.arange(count), np.arange(count)
    return tw.Tensor(values, "qint8").with_quantization(scales, zero_points, axis)


@pytest.mark.parametrize("axis", [None, 1, 2])
def test_all_to_all_of_a_quantized_tensor(ranks, pool, axis):
    inputs = np.arange(72, dtype=np.int8).reshape(3, 3, 4, 2)
    results = pool.map(lambda g, x: g.all_to_all_tensor(quantized(x, axis)), ranks, inputs)
    for result, rows in zip(results, inputs.transpose(1, 0, 2, 3).copy(), strict=True):
        assert tw.dumps(result) == tw.dumps(quantized(rows, axis))


def test_ranks_must_agree_on_the_scales_of_channels(ranks, pool):
    values = np.zeros((3, 2), np.int8)
    for call in [
        pool.submit(g.all_to_all_tensor, quantized(values, 1, 1.0 + g.rank)) for g in ranks
    ]:
        with fails("invalid_argument", "'quant.scale' differs from the target's"):
            call.result()


def test_quantization_that_all_to_all_cannot_keep():
    values = np.zeros((1, 2), np.int8)
    with fails("invalid_argument", "quantized along axis 0.*a message per peer"):
        tw.Group.in_process(1)[0].all_to_all_tensor(quantized(values, 0))
    with fails("unsupported", "leave out `into`"):
        tw.Group.in_process(1)[0].all_to_all_tensor(quantized(values, None), into=values)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_lossy_rule_treats_every_row_alike(tmp_path, pool, dtype, in_place):
    (tmp_path / "r.toml").write_text('[[rule]]\ncodec = "downcast"')
    registry = tw.Registry.from_file(tmp_path / "r.toml")
    ranks = tw.Group.in_process(2, registry=registry, timeout=PATIENCE)
    inputs = (np.arange(4000) * 1.001).astype(dtype).reshape(2, 2, -1)
    rounded = tw.loads(tw.dumps(inputs, registry=registry))
    assert np.array_equal(rounded, inputs) == (dtype is np.int32)
    results = pool.map(
        lambda g, x: g.all_to_all_tensor(x, into=x if in_place else None), ranks, inputs
    )
    assert_same(list(results), list(rounded.transpose(1, 0, 2)))


@pytest.mark.parametrize(("parts", "reason"), [([0, {1}, 2], r"set is not"), ([0], "1 parts")])
def test_a_rank_that_fails_tells_the_others(ranks, pool, parts, reason):
    calls = [pool.submit(g.all_to_all, parts if g.rank == 2 else [0, 1, 2]) for g in ranks]
    for call in calls:
        with pytest.raises(tw.Error, match=reason):
            call.result()
    with pytest.raises(tw.Error, match=reason):
        ranks[0].all_to_all([0, 1, 2])


@pytest.mark.parametrize("value", [[1, 2], None, "text", {"w": np.zeros(1)}, np.array(["text"])])
def test_all_to_all_tensor_says_what_it_takes(value):
    with fails("unsupported", "takes a dense array or tensor.*all_to_all takes"):
        tw.Group.in_process(1)[0].all_to_all_tensor(value)


def test_all_to_all_tensor_says_what_it_fills():
    with fails("unsupported", "list cannot be filled; pass an array"):
        tw.Group.in_process(1)[0].all_to_all_tensor(np.zeros(1), into=[0])


@pytest.mark.parametrize("tls", [True, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)])
def test_tls_says_what_it_takes(tls, tmp_path):
    for call in (tw.Listener, tw.Channel.connect, partial(tw.Group.join, rank=0, size=1)):
        with fails("invalid_argument", r"tls takes a tensorwire.Tls\(certificate, private_key"):
            call(f"unix://{tmp_path}/s", tls=tls)


def raising(error):
    class Parts(list):
        def __iter__(self):
            raise error

    return Parts()


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        ([0, {1}, 2], "unsupported"),
        (raising(MemoryError), "out_of_memory"),
        (raising(KeyboardInterrupt), "cancelled"),
    ],
    ids=["Error", "MemoryError", "KeyboardInterrupt"],
)
def test_the_others_fail_with_the_code_of_the_rank_that_failed(ranks, parts, code):
    with pytest.raises((tw.Error, MemoryError, KeyboardInterrupt)):
        ranks[2].all_to_all(parts)
    with fails(code, "rank 2 failed"):
        ranks[0].all_to_all([0, 1, 2])


def test_a_timeout_names_the_late_ranks(ranks):
    with fails("timeout", "1.*2"):
        ranks[0].all_to_all([0, 1, 2], timeout=0.05)
    ranks[0].close()
    with fails("closed"):
        ranks[0].all_to_all([0, 1, 2])
