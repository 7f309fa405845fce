"""Uses an install that has been moved, from folders outside the checkout."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tomllib
from conftest import BUILD, ROOT


def test_the_tutorial_works_from_an_empty_folder(install, tmp_path):
    page = (ROOT / "docs/plugins.md").read_text()
    tutorial = page[: page.index("## The C++ SDK")]
    files = dict(re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)^```", tutorial, re.M | re.S))
    example = ROOT / "docs/examples/plugin"
    assert files == {path.name: path.read_text() for path in example.iterdir()}

    project = tmp_path / "acme"
    project.mkdir()
    for name, text in files.items():
        (project / name).write_text(text)
    arrays = {"labels": np.arange(9, dtype="i4").repeat(1000), "depth": np.linspace(1, 2, 9000)}
    np.savez(project / "scene.npz", **arrays)
    script = "".join(re.findall(r"^```sh\n(.*?)^```", tutorial, re.M | re.S))
    output = install.shell(script, project)
    assert " 0 failed" in output and "[  PASSED  ]" in output
    assert install.exports(project / "build/libacme.so") == ["tensorwire_plugin"]

    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    registry = "--registry ../acme/tensorwire.toml"
    install.shell(f"tensorwire convert ../acme/scene.tw back.npz {registry}", elsewhere)
    for name, array in np.load(elsewhere / "back.npz").items():
        np.testing.assert_array_equal(array, arrays.pop(name), strict=True)
    assert not arrays
    listing = json.loads(install.shell("tensorwire inspect --json scene.tw", project))
    assert [(each["codec"], each["filters"]) for each in listing["tensors"]] == [
        ("acme.rle", []),
        ("dense", ["acme.xor", "zstd"]),
    ]


def test_a_c_plugin_needs_the_installed_header_alone(install, tmp_path):
    shutil.copy(ROOT / "plugins/example/planar.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(planar C)\n"
        "find_package(tensorwire REQUIRED)\ntensorwire_add_plugin(planar planar.c)\n"
    )
    output = install.shell(
        """cc -std=c99 -Wall -Wextra -pedantic -Werror -shared -fPIC \
             $(pkg-config --cflags tensorwire) planar.c -o libplanar.so
           tensorwire conformance libplanar.so --rounds 8
           cmake -B build && cmake --build build
           tensorwire conformance build/libplanar.so --rounds 8""",
        tmp_path,
    )
    assert output.count(" 0 failed") == 2


@pytest.mark.parametrize(
    "build",
    [
        "cmake -B . && cmake --build .",
        "c++ -std=c++20 main.cc $(pkg-config --cflags --libs tensorwire) "
        "-Wl,-rpath,$(pkg-config --variable=libdir tensorwire) -o program",
    ],
    ids=["find_package", "pkg-config"],
)
def test_a_program_finds_the_moved_plugins(install, tmp_path, build):
    shutil.copytree(Path(__file__).parent / "program", tmp_path, dirs_exist_ok=True)
    install.shell(build, tmp_path)
    assert install.shell("./program", tmp_path) == f"4096 weights from {install.plugins}\n"


def test_shipped_plugins_export_their_entry_point_alone(install):
    libraries = list(install.plugins.iterdir())
    assert install.plugins / "libtensorwire_dense.so" in libraries
    for library in libraries:
        assert install.exports(library) == ["tensorwire_plugin"], library
        assert "libtensorwire.so" not in install.shell(f"readelf -d '{library}'", "/"), library


def test_everything_states_one_version(install):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    pattern = project["tool"]["scikit-build"]["metadata"]["version"]["regex"]
    version = re.search(pattern, (ROOT / "CMakeLists.txt").read_text())["value"]
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == version
    assert install.shell("tensorwire --version", "/") == f"tensorwire {version}\n"
    assert install.shell("pkg-config --modversion tensorwire", "/") == f"{version}\n"
    soname = f"libtensorwire.so.{version.rpartition('.')[0]}"
    assert f"soname: [{soname}]" in install.shell("readelf -d libtensorwire.so", install.libraries)
    if (BUILD / "python").exists():
        script = "import tensorwire; print(tensorwire.__version__)"
        assert (
            install.shell(f"'{sys.executable}' -Bc '{script}'", BUILD / "python") == f"{version}\n"
        )
