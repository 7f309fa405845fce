"""`send` and `receive`, on loopback and on Unix sockets in the test's own folder."""

import os
import re
import resource
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

WEIGHTS = np.arange(5_000_000, dtype=np.float32)


@pytest.fixture
def receive(cli):
    """Starts a receiver, with in.npy and in.tw ready to send."""
    np.save("in.npy", WEIGHTS)
    cli("convert", "in.npy", "in.tw")
    started = []

    def start(*arguments, address="tcp://:0", **options):
        command = [cli.path, "receive", address, *arguments]
        receiver = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)
        started.append(receiver)
        receiver.address = receiver.stderr.readline().removeprefix("listening on ").strip()
        return receiver

    yield start
    for receiver in started:
        receiver.kill()
        receiver.communicate()


def finish(receiver, status=0):
    errors = receiver.communicate(timeout=60)[1]
    assert receiver.returncode == status and "Sanitizer" not in errors, errors
    return errors


def connect(receiver):
    return socket.create_connection(("127.0.0.1", int(receiver.address.rsplit(":", 1)[1])))


def relay(receiver, at, damage):
    """The address of a relay that passes the sender's bytes through `damage` from offset `at`."""
    listener = socket.create_server(("127.0.0.1", 0))

    def pump(source, sink, change):
        passed = 0
        with suppress(OSError):
            while data := source.recv(1 << 16):
                hit = passed <= at < passed + len(data)
                passed += len(data)
                if not (data := change(data) if hit and change else data):
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def run():
        with listener, listener.accept()[0] as near, connect(receiver) as far:
            back = threading.Thread(target=pump, args=(far, near, None))
            back.start()
            pump(near, far, damage)
            back.join()

    address = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    threading.Thread(target=run, daemon=True).start()
    return address


@pytest.mark.parametrize("address", ["tcp://:0", "unix://s.sock"])
def test_a_wire_file_arrives_byte_for_byte(cli, receive, address):
    receiver = receive("out.tw", address=address)
    cli("send", "in.tw", receiver.address)
    # The sender has exited, so the file is there whether or not the receiver has.
    assert Path("out.tw").read_bytes() == Path("in.tw").read_bytes()
    finish(receiver)
    assert sorted(os.listdir()) == ["in.npy", "in.tw", "out.tw"]


@pytest.mark.parametrize("name", ["/dev/stdout", "-"])
def test_receiving_into_redirected_output(cli, receive, name):
    with open("out.tw", "wb") as output:
        receiver = receive(name, "--to", "wire", stdout=output)
    with open("in.tw", "rb") as source:
        cli(
            "send",
            "-" if name == "-" else "in.tw",
            receiver.address,
            "--from",
            "wire",
            stdin=source,
        )
    finish(receiver)
    assert Path("out.tw").read_bytes() == Path("in.tw").read_bytes()


def test_damaged_bytes_never_reach_redirected_output(cli, receive):
    with open("out.tw", "wb") as output:
        receiver = receive("/dev/stdout", "--to", "wire", stdout=output)
    cli.fails("send", "in.tw", relay(receiver, 12_000_000, lambda data: b""))
    finish(receiver, status=1)
    assert Path("out.tw").stat().st_size == 0


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_pipe_gets_the_bytes_whatever_the_temporary_folder_holds(cli, receive, make):
    cli("convert", "in.tw", "small.tw", "--compress")
    os.mkdir("tmp")
    make("tmp/tensorwire")
    os.mkfifo("out.tw")
    # It listens before the pipe has a reader.
    receiver = receive("out.tw", env=os.environ | {"TMPDIR": "tmp"})
    assert receiver.address.startswith("tcp://")
    with subprocess.Popen([cli.path, "send", "small.tw", receiver.address]):
        assert Path("out.tw").read_bytes() == Path("small.tw").read_bytes()
    finish(receiver)
    assert os.listdir("tmp") == ["tensorwire"]


def test_a_delta_goes_only_as_it_is(cli, receive):
    cli("convert", "in.npy", "delta.tw", "--base", "in.tw")
    receiver = receive("out.tw")
    message = cli.fails("send", "delta.tw", receiver.address, "--compress")
    assert "--compress" in message and "--base" not in message
    cli("send", "delta.tw", receiver.address)
    cli("diff", "out.tw", "in.tw", "--base", "in.tw")


def test_formats_may_differ(cli, receive):
    receiver = receive("out.npy")
    cli("send", "in.npy", receiver.address, "--compress")
    finish(receiver)
    np.testing.assert_array_equal(np.load("out.npy"), WEIGHTS)


def test_the_registry_filters_apply(cli, receive):
    Path("rules.toml").write_text('[[rule]]\nfilters = ["shuffle", "lz4"]\n')
    receiver = receive("out.tw")
    cli("send", "in.tw", receiver.address, "--registry", "rules.toml")
    assert cli.inspect("out.tw")["tensors"][0]["filters"] == ["shuffle", "lz4"]
    cli("diff", "in.tw", "out.tw")


def test_the_sender_may_start_first(cli, receive):
    with subprocess.Popen([cli.path, "send", "in.tw", "unix://s.sock"]) as sender:
        finish(receive("out.tw", address="unix://s.sock"))
    assert sender.returncode == 0


def test_strangers_do_not_stop_the_receiver(cli, receive):
    receiver = receive("out.tw")
    with connect(receiver), connect(receiver) as noisy:
        noisy.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert "stray connection" in receiver.stderr.readline()
        cli("send", "in.tw", receiver.address)
    finish(receiver)


@pytest.mark.parametrize(
    ("damage", "words"),
    [(lambda data: bytes([data[0] ^ 1]) + data[1:], "checksum"), (lambda data: b"", "closed")],
)
def test_damage_on_the_way_leaves_the_old_file(cli, receive, damage, words):
    Path("out.tw").write_text("old")
    receiver = receive("out.tw")
    assert words in cli.fails("send", "in.tw", relay(receiver, 12_000_000, damage))
    assert words in finish(receiver, status=1)
    assert Path("out.tw").read_text() == "old"
    assert sorted(os.listdir()) == ["in.npy", "in.tw", "out.tw"]


def test_the_sender_learns_why_the_receiver_failed(cli, receive):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    receiver = receive("out.tw", preexec_fn=little_room)
    assert "the receiver failed: cannot write" in cli.fails("send", "in.tw", receiver.address)
    finish(receiver, status=1)
    assert not Path("out.tw").exists()


def test_a_stopped_receiver_times_out(cli, receive):
    receiver = receive("out.tw")
    receiver.send_signal(signal.SIGSTOP)
    assert "timed out" in cli.fails("send", "in.tw", receiver.address, "--timeout", "0.2")


def test_tls_admits_only_its_own(cli, receive):
    def identity(name):
        request = "openssl req -x509 -newkey ed25519 -noenc -addext subjectAltName=IP:127.0.0.1"
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*request.split(), *files], check=True, capture_output=True)
        return ["--tls-cert", f"{name}.pem", "--tls-key", f"{name}.key", "--tls-ca", "ours.pem"]

    ours, theirs = identity("ours"), identity("theirs")
    receiver = receive("out.tw", *ours)
    assert "TLS" in cli.fails("send", "in.tw", receiver.address, *theirs)
    cli.fails("send", "in.tw", receiver.address)
    cli("send", "in.tw", receiver.address, *ours)
    cli("diff", "in.tw", "out.tw")


def test_the_documented_certificates_work(cli, receive):
    page = (Path(__file__).parents[2] / "docs/transport.md").read_text()
    commands = re.search(r"```sh\n(openssl .*?)```", page, re.DOTALL)[1]
    subprocess.run(["sh", "-ec", commands.replace("node1", "localhost")], check=True)
    tls = ["--tls-cert", "localhost.pem", "--tls-key", "localhost.key", "--tls-ca", "ca.pem"]
    receiver = receive("out.tw", *tls)
    cli("send", "in.tw", receiver.address.replace("127.0.0.1", "localhost"), *tls)
    cli("diff", "in.tw", "out.tw")


@pytest.mark.usefixtures("receive")
def test_insecure_listens_beyond_loopback(cli):
    # The two commands get a network of their own, which nothing else can reach or be reached from.
    isolate = ["unshare", "--net", *([] if os.getuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*isolate, "true"]).returncode != 0:
        pytest.skip("this system gives no network namespace")
    script = """
        PATH=$PATH:/usr/sbin
        ip link set lo up
        ip address add 192.0.2.1/32 dev lo
        timeout 60 "$0" receive 0.0.0.0:9000 out.tw --insecure &
        "$0" send in.tw 192.0.2.1:9000
        wait $!
    """
    subprocess.run([*isolate, "sh", "-ec", script, cli.path], check=True)
    cli("diff", "in.tw", "out.tw")


def test_wrong_usage_and_unsafe_addresses(cli):
    assert "port" in cli.fails("receive", "nowhere", "out.tw", status=2)
    assert "--tls-key" in cli.fails("receive", ":0", "out.tw", "--tls-cert", "a.pem", status=2)
    # The port is taken, so a bind could only fail, and with another message.
    with socket.create_server(("127.0.0.1", 0)) as holder:
        assert "insecure" in cli.fails("receive", f"0.0.0.0:{holder.getsockname()[1]}", "out.tw")
    assert os.listdir() == []
