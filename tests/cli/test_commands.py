import os
import pty
import re
import resource
import signal
import subprocess
import termios
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

SANITIZED = bool(os.environ.get("TENSORWIRE_SANITIZE"))


@pytest.fixture
def model(cli):
    arrays = {
        "fc.weight": np.random.default_rng(1).normal(size=(200, 100)).astype("f4"),
        "fc.bias": np.zeros(10_000, "f4"),
        "ids[0]": np.arange(5),
    }
    save_file(arrays, "model.safetensors", {"format": "np"})
    cli("convert", "model.safetensors", "model.tw")
    return arrays


def names(cli, path):
    return {tensor["name"] for tensor in cli.inspect(path)["tensors"]}


def flip_bit(path, offset):
    data = bytearray(Path(path).read_bytes())
    data[offset] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["convrt", "a.tw", "b.tw"], "there is no command 'convrt'"),
        (["convert", "a.tw"], "OUT is required"),
        (["convert", "a.tw", "b.bin"], "name it with --to"),
        (["convert", "a.tw", "b.tw", "--to", "pickle"], "the formats are wire"),
        (["convert", "a.tw", "b.tw", "--base", ""], "empty"),
        (["inspect", "a"], "name it with --from"),
        (["verify", "a.tw", "--fast"], "--fast"),
    ],
)
def test_wrong_usage(cli, arguments, reason):
    assert reason in cli.fails(*arguments, status=2)


def test_help_and_version(cli):
    assert "convert" in cli(status=2).stderr
    assert "--drop-metadata" in cli("convert", "--help").stdout
    assert re.fullmatch(r"tensorwire \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_formats_by_extension_or_name_in_any_case(cli, model):
    cli("convert", "model.tw", "MODEL.SafeTensors")
    cli("convert", "MODEL.SafeTensors", "blob", "--to", "Protobuf")
    assert cli.inspect("blob", "--from", "protobuf")["checksums"]
    cli("diff", "blob", "model.tw", "--from", "protobuf")


def test_diff_from_overrides_two_known_extensions(cli, model):
    for name in ("a.tw", "b.npz"):
        cli("convert", "model.tw", name, "--to", "protobuf")
    cli("diff", "a.tw", "b.npz", "--from", "protobuf")


def test_pipes(cli, model):
    convert = f"'{cli.path}' convert --from wire --to wire"
    subprocess.run(
        f"{convert} model.tw /dev/stdout | {convert} /dev/stdin out.tw", shell=True, check=True
    )
    assert Path("out.tw").read_bytes() == Path("model.tw").read_bytes()


def test_a_dash_is_standard_input_or_output(cli, model):
    script = """
        "$0" convert model.safetensors - --to wire | "$0" convert - - --from wire --to wire >out.tw
        "$0" inspect - --from wire <out.tw
        cat out.tw | "$0" verify - --from wire
        cat out.tw | "$0" diff - model.tw --from wire
        "$0" diff model.tw - --from wire <out.tw
    """
    subprocess.run(["sh", "-ec", script, cli.path], check=True)
    assert not Path("-").exists()
    cli("convert", "model.tw", "./-", "--to", "wire")
    assert Path("-").read_bytes() == Path("out.tw").read_bytes()


def test_an_empty_pipe_is_no_message(cli):
    assert "empty" in cli.fails("convert", "/dev/stdin", "out.tw", "--from", "protobuf", input="")


def test_only(cli, model):
    cli("convert", "model.tw", "out.tw", "--only", "*.bias", "--only", "ids[0]")
    assert names(cli, "out.tw") == {"fc.bias", "ids[0]"}
    cli("convert", "--only", "[f]*[t]", "model.tw", "out.tw")
    assert names(cli, "out.tw") == {"fc.weight"}
    assert "matches 'fx.*'" in cli.fails("convert", "model.tw", "out.tw", "--only", "fx.*")


def test_only_selects_a_subtree(cli):
    arrays = {name: np.zeros(1) for name in ["model/w", "model/0/b", "models", "ema[0]/w"]}
    save_file(arrays, "in.safetensors")
    for pattern, expected in [
        ("model", {"model/w", "model/0/b"}),
        ("m*l/[0-9]", {"model/0/b"}),
        ("ema[0]", {"ema[0]/w"}),
    ]:
        cli("convert", "in.safetensors", "out.tw", "--only", pattern)
        assert names(cli, "out.tw") == expected


def test_metadata_goes_only_on_request(cli, model):
    message = cli.fails("convert", "model.tw", "out.npz")
    assert "metadata key 'format'" in message and "--drop-metadata" in message
    cli("convert", "model.tw", "out.npz", "--drop-metadata")
    assert set(np.load("out.npz")) == set(model)


def save_tree(path, step):
    """What Python writes for {"step": step, "w": np.zeros(1)}."""
    save_file({"w": np.zeros(1)}, path, {"tensorwire.tree": f"1{{s4:stepi{step};s1:wTs1:w."})


def test_the_advice_says_what_a_python_tree_would_lose(cli):
    save_tree("in.safetensors", 1)
    assert re.search(
        "--drop-metadata.*plain values", cli.fails("convert", "in.safetensors", "o.npz")
    )


def test_converting_a_file_onto_itself(cli, model):
    cli("convert", "model.tw", "model.tw", "--compress")
    cli("diff", "model.tw", "model.safetensors")


def test_a_failed_convert_leaves_the_old_output(cli, model):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    Path("out.safetensors").write_text("old")
    before = sorted(os.listdir())
    convert = ["convert", "model.tw", "out.safetensors"]
    assert "compressed" in cli.fails(*convert, "--compress")
    assert "File too large" in cli.fails(*convert, preexec_fn=limit_file_size)
    flip_bit("model.tw", 5000)
    assert "checksum" in cli.fails(*convert)
    assert Path("out.safetensors").read_text() == "old"
    assert sorted(os.listdir()) == before


def test_compress(cli, model):
    cli("convert", "model.safetensors", "small.tw", "--compress")
    report = cli.inspect("small.tw")
    assert report["stored_size"] < 0.7 * report["raw_size"]
    assert re.search(r"^fc.bias .* 0\.\d% ", cli("inspect", "small.tw").stdout, re.MULTILINE)
    cli("diff", "small.tw", "model.safetensors")


@pytest.mark.parametrize("delta", ["delta.tw", "delta.twpb"])
def test_base_writes_a_delta_and_reads_one(cli, model, delta):
    model["fc.weight"][3, 4] = 7
    save_file(model, "new.safetensors")
    cli("convert", "new.safetensors", delta, "--base", "model.tw")
    assert Path(delta).stat().st_size < 2000
    assert "needs its base" in cli("inspect", delta).stdout
    assert "not decoded" in cli("verify", delta).stdout
    assert "not decoded" not in cli("verify", delta, "--base", "model.tw").stdout
    assert "--base" in cli.fails("convert", delta, "out.safetensors")

    cli("convert", delta, "out.safetensors", "--base", "model.safetensors")
    assert load_file("out.safetensors")["fc.weight"].tobytes() == model["fc.weight"].tobytes()
    cli("convert", delta, "whole.tw", "--base", "model.tw")
    assert not cli.inspect("whole.tw")["needs_base"]
    cli("diff", delta, "whole.tw", "--base", "model.tw")
    assert "base" in cli.fails("verify", delta, "--base", "whole.tw")


def test_a_base_cannot_be_a_delta(cli, model):
    cli("convert", "model.safetensors", "delta.tw", "--base", "model.tw")
    message = cli.fails("convert", "model.safetensors", "next.tw", "--base", "delta.tw")
    assert "'delta.tw'" in message and "a base cannot itself be a delta" in message


def test_a_delta_never_replaces_its_base(cli, model):
    message = cli.fails(
        "convert", "model.safetensors", "model.tw", "--base", "./model.tw", status=2
    )
    assert "its own base" in message


def test_inspect(cli, model):
    lines = cli("inspect", "model.tw").stdout.splitlines()
    assert "wire" in lines[0] and "with checksums" in lines[0]
    assert lines[1] == "metadata: 'format' = 'np'"
    rows = [re.split(r"  +", line) for line in lines[3:]]
    assert rows[0] == ["NAME", "KIND", "DTYPE", "SHAPE", "CODEC", "RAW", "STORED", "VALUES"]
    assert rows[1] == [
        "ids[0]",
        "dense",
        "int64",
        "(5,)",
        "dense",
        "40 B",
        "40 B",
        "[0, 1, 2, ...]",
    ]
    assert rows[-1] == ["3 tensors", "117.2 KiB", "117.2 KiB"]

    report = cli.inspect("model.safetensors")
    assert report["metadata"] == {"format": "np"}
    assert report["raw_size"] == sum(array.nbytes for array in model.values())
    assert {each["name"]: tuple(each["shape"]) for each in report["tensors"]} == {
        name: array.shape for name, array in model.items()
    }


def test_values_are_cut_to_fit_a_terminal(cli, model):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([cli.path, "inspect", "model.tw"], stdout=terminal, check=True)
    with open(screen) as lines:
        line = next(line for line in lines if line.startswith("fc.weight")).rstrip()
    assert len(line) == 80 and line.endswith("...")


def test_names_cannot_drive_the_terminal(cli):
    name = "a\x1b[2J\n\x9b\u202e"
    save_file({name: np.zeros(1)}, "in.safetensors", {name: name})
    save_file({}, "empty.safetensors")
    for text in [
        cli("inspect", "in.safetensors").stdout,
        cli("inspect", "in.safetensors", "--json").stdout,
        cli("diff", "in.safetensors", "empty.safetensors", status=1).stdout,
        cli.fails("convert", "in.safetensors", "out.npz"),
        cli.fails("verify", name + ".tw"),
    ]:
        assert "[2J" in text and text.replace("\n", "").isprintable()
    assert names(cli, "in.safetensors") == {name}


def test_verify(cli, model):
    assert "every checksum matches" in cli("verify", "model.tw").stdout
    assert "no checksums" in cli("verify", "model.safetensors").stdout
    flip_bit("model.tw", 100_000)
    assert re.search("'model.tw'.*'fc.weight'.*checksum", cli.fails("verify", "model.tw"))
    assert "fc.bias" in cli("inspect", "model.tw", status=1).stdout


def test_diff_lists_every_difference(cli, model):
    model["fc.bias"][7] = -0.0
    model["new"] = model.pop("ids[0]")
    save_file(model, "other.safetensors", {"format": "pt"})
    assert cli("diff", "model.tw", "other.safetensors", status=1).stdout.splitlines() == [
        "metadata 'format': 'np' against 'pt'",
        "tensor 'ids[0]': only in the first",
        "tensor 'fc.bias': 0 against -0 at (7,)",
        "tensor 'new': only in the second",
        "4 differences",
    ]


def test_diff_shows_where_long_text_differs(cli, model):
    for name in "ab":
        save_file(model, f"{name}.safetensors", {"config": "x" * 1000 + name})
    output = cli("diff", "a.safetensors", "b.safetensors", status=1).stdout
    assert "metadata 'config': 'a' against 'b' from byte 1000\n" in output


def test_diff_does_not_print_the_text_of_python_trees(cli):
    save_tree("a.safetensors", 1)
    save_tree("b.safetensors", 2)
    assert cli("diff", "a.safetensors", "b.safetensors", status=1).stdout.splitlines() == [
        "Python trees: they differ in structure, order or plain values",
        "1 difference",
    ]


def test_diff_goes_by_position_where_there_are_no_names(cli):
    np.save("a.npy", np.eye(2))
    np.savez("b.npz", weight=np.eye(2))
    cli("diff", "a.npy", "b.npz")


def test_codecs_and_the_registry(cli, model):
    Path("rules.toml").write_text(
        '[[rule]]\nname = "*.bias"\nfilters = [{ name = "zstd", level = 3 }]\n'
    )
    assert re.search(r"^sparse_coo .*/libtensorwire_sparse_coo.so$", cli("codecs").stdout, re.M)
    assert "zstd(level=3)" in cli("codecs", "--registry", "rules.toml").stdout
    cli("convert", "model.tw", "out.tw", env=os.environ | {"TENSORWIRE_REGISTRY": "rules.toml"})
    assert [each["filters"] for each in cli.inspect("out.tw")["tensors"]] == [[], ["zstd"], []]
    assert "missing.toml" in cli.fails("codecs", "--registry", "missing.toml")


def test_a_moved_install_that_lacks_a_plugin(cli, model):
    Path("rules.toml").write_text('[[rule]]\nname = "*.bias"\nfilters = ["lz4"]\n')
    cli("convert", "model.tw", "out.tw", "--registry", "rules.toml")
    install = ["cmake", "--install", cli.build, "--prefix", "first"]
    subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    cli.path = Path("first").rename("moved").resolve() / "bin/tensorwire"
    assert str(cli.path.parents[1]) in cli("codecs").stdout
    cli("diff", "out.tw", "model.tw")

    next(Path("moved").rglob("libtensorwire_lz4.so")).unlink()
    assert re.search("'fc.bias'.*'lz4'", cli.fails("convert", "out.tw", "back.tw"))
    assert [bool(each["values"]) for each in cli.inspect("out.tw")["tensors"]] == [
        True,
        False,
        True,
    ]
    assert re.search("1 tensor not decoded.*'lz4'", cli("verify", "out.tw").stdout)
    flip_bit("out.tw", Path("out.tw").read_bytes().index(model["fc.weight"].tobytes()) - 100)
    cli.fails("verify", "out.tw")


def test_progress_shows_on_a_terminal_and_is_wiped(cli, model):
    os.mkfifo("slow.tw")
    screen, terminal = pty.openpty()
    with subprocess.Popen([cli.path, "convert", "model.tw", "slow.tw"], stderr=terminal) as process:
        os.close(terminal)
        shown = os.read(screen, 1000)
        Path("slow.tw").read_bytes()
        while not shown.endswith(b"\r\x1b[K"):
            shown += os.read(screen, 1000)
    assert process.returncode == 0
    assert re.search(rb"\[-+\] +0% +writing slow.tw", shown)


def write_zeros(path, size):
    with open(path, "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (size,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + size)


def peak_private_memory(*command, **options):
    peak = 0
    with subprocess.Popen(command, **options) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) << 10 if found else 0)
            time.sleep(0.002)
    assert process.returncode == 0
    return peak


@pytest.mark.skipif(SANITIZED, reason="sanitizers keep memory of their own")
def test_large_compressed_input_takes_little_private_memory(cli):
    write_zeros("zeros.npy", 400 << 20)
    cli("convert", "zeros.npy", "zeros.tw", "--compress")
    assert (
        0
        < peak_private_memory(cli.path, "convert", "zeros.tw", "out.npz", "--compress")
        < 256 << 20
    )
    assert cli.inspect("out.npz")["raw_size"] == 400 << 20
    assert sorted(os.listdir()) == ["out.npz", "zeros.npy", "zeros.tw"]


@pytest.mark.skipif(SANITIZED, reason="sanitizers keep memory of their own")
def test_a_long_pipe_takes_little_private_memory(cli):
    write_zeros("zeros.npy", 300 << 20)
    convert = [cli.path, "convert", "/dev/stdin", "out.tw", "--from", "npy", "--compress"]
    with subprocess.Popen(["cat", "zeros.npy"], stdout=subprocess.PIPE) as source:
        assert 0 < peak_private_memory(*convert, stdin=source.stdout) < 256 << 20
    assert sorted(os.listdir()) == ["out.tw", "zeros.npy"]


@pytest.mark.parametrize("size", [(16 << 20) - 128, 33 << 20])
def test_a_long_pipe_arrives_whole(cli, size):
    np.save("in.npy", np.random.default_rng(0).integers(256, size=size, dtype="u1"))
    with subprocess.Popen(["cat", "in.npy"], stdout=subprocess.PIPE) as source:
        cli("diff", "/dev/stdin", "in.npy", "--from", "npy", stdin=source.stdout)
