"""Formats, files, plugins and manners."""

import ast
import json
import os
import pickle
import shutil
import subprocess
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tensorwire as tw
from support import assert_same, built, fails, run_python

FLAT = {"w": np.arange(6, dtype="f4").reshape(2, 3), "b": np.arange(3)}
NAMED = [".tw", ".twpb", ".safetensors", ".npz"]


def by_name(tensors):
    return dict(sorted(tensors.items()))


@pytest.mark.parametrize("format", tw.formats())
def test_every_format_in_memory_and_in_a_file(format, tmp_path):
    array = FLAT["w"].T
    tw.save(tmp_path / "file", {"0": array}, format=format)
    blob = tw.dumps({"0": array}, format=format)
    for back in (tw.loads(blob, format=format), tw.load(tmp_path / "file", format=format)):
        assert_same(list(back.values()), [array])
    target = np.empty_like(array)
    tw.loads(blob, format=format, into={next(iter(tw.loads(blob, format=format))): target})
    assert_same(target, array)


def test_the_owners_of_formats_read_our_files_and_we_read_theirs(tmp_path):
    strings = np.array(["é", "abc"], "U5")
    tw.save(tmp_path / "ours.npy", strings)
    tw.save(tmp_path / "ours.npz", FLAT)
    tw.save(tmp_path / "ours.safetensors", FLAT)
    assert_same(np.load(tmp_path / "ours.npy"), strings)
    assert_same(dict(np.load(tmp_path / "ours.npz")), FLAT)
    assert_same(by_name(safetensors.numpy.load_file(tmp_path / "ours.safetensors")), by_name(FLAT))

    np.savez_compressed(tmp_path / "theirs.NPZ.npz", **FLAT, strings=strings)
    assert_same(tw.load(tmp_path / "theirs.NPZ.npz"), {**FLAT, "strings": strings})
    half = {"h": np.ones(2, ml_dtypes.bfloat16)}
    assert_same(tw.loads(safetensors.numpy.save(half), format="safetensors"), half)


def test_a_nested_tree_needs_a_format_with_metadata(tmp_path):
    tree = {"model": FLAT, "step": 1}
    tw.save(tmp_path / "t.safetensors", tree)
    assert_same(tw.load(tmp_path / "t.safetensors"), tree)
    with fails("unsupported", "flat dict of tensors"):
        tw.save(tmp_path / "t.npz", tree)
    assert not (tmp_path / "t.npz").exists()


@pytest.mark.parametrize("extension", NAMED)
def test_a_file_is_listed_and_read_lazily(extension, tmp_path):
    path = tmp_path / f"t{extension}"
    tw.save(path, FLAT)
    with tw.open(os.fsencode(path)) as file:
        assert (set(file), len(file), "w" in file, file.get("x")) == ({"w", "b"}, 2, True, None)
        info = file.tensors["w"]
        assert (info.kind, info.dtype, info.shape, info.raw_size) == (
            "dense",
            "float32",
            (2, 3),
            24,
        )
        weights = file["w"]
        assert_same(file.read(only="b"), {"b": FLAT["b"]})
        file.verify()
        with fails("not_found", "no tensor 'x'"):
            file["x"]
    assert_same(weights, FLAT["w"])
    with fails("closed"):
        file["b"]


ROWS = tw.SelectedRows([7, 3], np.ones((2, 1), "f4"), 10)


@pytest.mark.parametrize(
    ("format", "values", "expected"),
    [
        ("npy", [FLAT["w"].T], [("strided", "float32", (3, 2), 24)]),
        ("npy", [np.array(["abc"])], [("string", "string", (1,), 12)]),
        (
            "paddle",
            [FLAT["b"], ROWS],
            [("dense", "int64", (3,), 24), ("selected_rows", "float32", (10, 1), 24)],
        ),
        (
            "torch-rpc",
            [FLAT["w"].T, tw.SparseCoo([[1]], [1.0], (4,))],
            [("strided", "float32", (3, 2), 24), ("sparse_coo", "float64", (4,), 16)],
        ),
    ],
)
def test_what_foreign_formats_list(format, values, expected, tmp_path):
    tw.save(tmp_path / "t", {str(at): each for at, each in enumerate(values)}, format=format)
    tensors = tw.open(tmp_path / "t", format=format).tensors.values()
    assert [(each.kind, each.dtype, each.shape, each.raw_size) for each in tensors] == expected


@pytest.mark.parametrize("format", ["npy", "npz", "paddle", "safetensors", "torch-rpc", "wire"])
def test_listing_reads_no_values(format, tmp_path):
    path = tmp_path / "t"
    tw.save(path, {"0": np.ones(99, bool)}, format=format)
    path.write_bytes(path.read_bytes().replace(b"\1" * 99, b"\2" * 99))
    file = tw.open(path, format=format)
    assert file.tensors["0"].shape == (99,)
    with pytest.raises(tw.Error):
        file["0"]


@pytest.mark.parametrize("size", [(2 << 20) - 128, (2 << 20) + 1, 19_000_001])
def test_a_file_has_the_bytes_of_dumps(size, tmp_path):
    values = np.random.default_rng(0).integers(256, size=size, dtype="u1")
    for format, tree in [("npy", values), ("wire", np.array_split(values, 7))]:
        tw.save(tmp_path / "t", tree, format=format, checksum=False)
        assert (tmp_path / "t").read_bytes() == tw.dumps(tree, format=format)


def test_damage_to_one_tensor_leaves_the_others_readable(tmp_path):
    path = tmp_path / "t.tw"
    tw.save(path, tw.Message({**FLAT, "tied": FLAT["b"]}, metadata={"k": "v"}))
    path.write_bytes(path.read_bytes().replace(FLAT["w"].tobytes(), bytes(24)))
    file = tw.open(path)
    assert (file.metadata, file.tensors["tied"].shares_with) == ({"k": "v"}, "b")
    assert_same(file["b"], FLAT["b"])
    for read in (lambda: file["w"], file.verify):
        with fails("checksum_mismatch", "'w'"):
            read()


def test_cxx_reads_what_python_wrote_and_the_reverse(tmp_path):
    sent = tw.Message(
        {
            "weights": np.arange(6, dtype="f4").reshape(2, 3).T,
            "words": np.array(["é", ""]),
            "rows": tw.SelectedRows([7, 3], np.ones((2, 1)), 10),
        },
        b"from Python",
    )
    tw.save(tmp_path / "python.tw", sent)
    subprocess.run([built("python_peer"), tmp_path / "python.tw", tmp_path / "cxx.tw"], check=True)
    back = tw.load(tmp_path / "cxx.tw", as_message=True)
    assert (back.payload, back.metadata) == (b"from C++", {"k": "v"})
    assert back.tensors.pop("lod").lod == [[0, 1]]
    assert_same(
        back.tensors,
        {
            "half": np.array([1.0], ml_dtypes.bfloat16),
            "\udcff": np.array([b"a\0", b"\xff"], object),
            "columns": np.array([[0, 2], [1, 3]], np.int32),
        },
    )


def test_the_command_converts_a_file_from_python(tmp_path):
    tw.save(tmp_path / "t.tw", {**FLAT, "scalar": np.float32(1)})
    subprocess.run([built("tensorwire"), "convert", "t.tw", "t.npz"], cwd=tmp_path, check=True)
    assert_same(dict(np.load(tmp_path / "t.npz")), {**FLAT, "scalar": np.array(1, "f4")})


def test_compression_and_deltas():
    base = {"layer": {"w": np.random.default_rng(0).normal(size=100_000).astype("f4")}}
    assert len(tw.dumps(base, compress=True)) < 0.9 * len(tw.dumps(base))
    assert_same(tw.loads(tw.dumps(base, compress=True)), base)
    newer = {"layer": {"w": base["layer"]["w"].copy()}}
    newer["layer"]["w"][::1000] = 0
    delta = tw.dumps(newer, base=base)
    assert len(delta) < 2000
    assert_same(tw.loads(delta, base=base), newer)
    for wrong in (None, newer):
        with fails("wrong_base", "layer/w"):
            tw.loads(delta, base=wrong)
    tw.loads(delta, base=base, into=base)
    assert_same(base, newer)


@pytest.fixture(scope="module")
def registry_file(tmp_path_factory):
    """Names a plugin that is compiled against the package's own header."""
    folder = tmp_path_factory.mktemp("plugin")
    source = Path(__file__).with_name("negate.c")
    compiler = [shutil.which("cc"), "-shared", "-fPIC", f"-I{tw.get_include()}"]
    environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
    subprocess.run([*compiler, source, "-o", folder / "libnegate.so"], check=True, env=environment)
    rule = '[[rule]]\nname = "*/w"\ncodec = "test.negate"\n'
    (folder / "tensorwire.toml").write_text(f'plugins = ["./libnegate.so"]\n{rule}')
    return folder / "tensorwire.toml"


def test_a_plugin_from_a_registry_file_and_a_reader_without_it(registry_file, tmp_path):
    registry = tw.Registry.from_file(registry_file)
    assert ("codec", "test.negate") in [plugin[:2] for plugin in registry.plugins]
    tree = {"model": {"w": np.arange(4, dtype="u1"), "b": FLAT["b"]}}
    tw.save(tmp_path / "t.tw", tree, registry=registry)
    assert b"\xff\xfe\xfd\xfc" in (tmp_path / "t.tw").read_bytes()
    assert_same(tw.load(tmp_path / "t.tw", registry=registry), tree)
    with fails("missing_codec", r"model/w.*test\.negate"):
        tw.load(tmp_path / "t.tw")
    assert_same(tw.open(tmp_path / "t.tw")["model/b"], FLAT["b"])


def test_the_environment_names_the_default_registry(registry_file, monkeypatch):
    tree = {"model": {"w": np.arange(4, dtype="u1")}}
    assert b"test.negate" not in tw.dumps(tree)
    monkeypatch.setenv("TENSORWIRE_REGISTRY", str(registry_file))
    assert b"test.negate" in tw.dumps(tree)


def test_errors_are_also_pythons_own_and_survive_pickling(tmp_path):
    for call in (tw.load, tw.open, tw.Registry.from_file, lambda path: tw.save(path, {})):
        with fails("not_found", r"missing/t\.tw") as caught:
            call(tmp_path / "missing" / "t.tw")
        again = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(again, FileNotFoundError)
        assert (str(again), again.code) == (str(caught.value), "not_found")


@pytest.mark.parametrize(
    ("call", "code", "reason"),
    [
        (lambda: tw.loads("text"), "invalid_argument", "bytes-like object is needed, not str"),
        (lambda: tw.loads(b""), "truncated", None),
        (lambda: tw.loads(tw.dumps(FLAT)[:-1]), "truncated", None),
        (lambda: tw.loads(np.zeros(9, "u1")[::2]), "invalid_argument", "contiguous"),
        (lambda: tw.loads(b"", framework="jax"), "invalid_argument", "'numpy', 'torch' or None"),
        (lambda: tw.dumps({}, format="json"), "invalid_argument", "the formats are wire"),
        (lambda: tw.dumps({}, registry="a.toml"), "invalid_argument", "tensorwire.Registry"),
        (lambda: tw.dumps({}, base=[{1}]), "unsupported", r"the base: tree\[0\]"),
        (lambda: tw.save("model.pt", {}), "invalid_argument", "cannot tell the format"),
    ],
)
def test_wrong_arguments_are_named(call, code, reason):
    with fails(code, reason):
        call()


def test_other_threads_run_while_a_file_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe.tw")
    tree = {"w": np.arange(100_000.0)}
    writer = threading.Thread(target=tw.save, args=(tmp_path / "pipe.tw", tree), daemon=True)
    writer.start()
    assert_same(tw.load(tmp_path / "pipe.tw"), tree)
    writer.join()


def test_importing_loads_no_framework_and_no_pickle_is_used():
    program = """
import json, sys, numpy
before = set(sys.modules)
import tensorwire as tw
tw.loads(tw.dumps({"a": [numpy.ones(2), numpy.float32(1), numpy.array(["a"])]}))
print(json.dumps(sorted({name.split(".")[0] for name in set(sys.modules) - before})))
"""
    heavy = {"asyncio", "jax", "ml_dtypes", "pickle", "scipy", "socket", "tensorflow", "torch"}
    assert not heavy & set(json.loads(run_python(program)))


def test_every_public_name_is_there_without_the_slow_imports():
    program = """
import sys, tensorwire as tw
tw.loads(tw.dumps({}))
print("tensorwire._types" in sys.modules, "tensorwire._channels" in sys.modules)
print(set(tw.__all__) - set(dir(tw)), hasattr(tw, "Closing"))
from tensorwire import *
"""
    assert run_python(program).splitlines() == ["False False", "set() False"]


def test_ssl_can_be_imported_afterwards():
    assert run_python("import tensorwire, ssl; print(ssl.OPENSSL_VERSION)").startswith("OpenSSL")


def test_the_tour_runs():
    tour = Path(__file__).parents[2] / "docs" / "examples" / "tour.py"
    assert "tree['config'][2]: object" in run_python(tour.read_text())


def test_the_stub_names_all_that_the_native_module_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    def declared(body):
        return {
            getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", "_"): node
            for node in body
        }

    stub = declared(
        ast.parse(Path(tw.__file__).resolve().with_name("_native.pyi").read_text()).body
    )
    assert public(stub) == public(vars(tw._native))
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert public(declared(node.body)) == public(vars(getattr(tw._native, name))), name
