"""Uses the sources through `add_subdirectory`."""

import json
import shlex

import pytest
from conftest import ROOT, run

CONFIGURE = f"cmake -S '{ROOT}/tests/install/parent' -B . -G Ninja"


def test_nothing_leaks_into_the_parent(tmp_path):
    run(f"{CONFIGURE} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON", tmp_path)

    commands = json.loads((tmp_path / "compile_commands.json").read_text())
    (words,) = [
        shlex.split(each["command"]) for each in commands if "program.dir" in each["command"]
    ]
    flags = {word.replace(str(ROOT), "") for word in words if word.startswith("-")}
    folders = {f"-I/{folder}/include" for folder in ("backends", "core", "registry")}
    assert flags == {*folders, "-std=gnu++20", "-c", "-o"}
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (tmp_path / "CMakeCache.txt").read_text()
    assert "Total Tests: 0" in run("ctest -N", tmp_path)
    assert "Installing" not in run("cmake --install . --prefix installed", tmp_path)


@pytest.mark.large
def test_the_parent_runs_and_installs_on_request(tmp_path):
    # With the flags and folder depth of the release build, so that ccache has its objects.
    build = ROOT / "build/parent"
    build.mkdir(parents=True, exist_ok=True)
    options = (
        "-DCMAKE_BUILD_TYPE=Release -DTENSORWIRE_WERROR=ON -DCMAKE_CXX_COMPILER_LAUNCHER=ccache"
    )
    run(f"{CONFIGURE} --fresh {options}\ncmake --build .", build)
    assert (
        run("./program", build) == f"4096 weights from {build}/tensorwire/lib/tensorwire/plugins\n"
    )

    run("cmake . -DTENSORWIRE_INSTALL=ON && cmake --build .", build)
    run(f"cmake --install . --prefix '{tmp_path}'", build)
    assert "dense" in run("bin/tensorwire codecs", tmp_path)
