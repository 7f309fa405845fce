"""Holds every #include to the table of folders in docs/architecture.md."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ROWS = re.findall(r"^\| ((?:`\w+/`,? )+)\|", (ROOT / "docs/architecture.md").read_text(), re.M)
HEIGHTS = {
    name: height for height, row in enumerate(ROWS[::-1]) for name in re.findall(r"\w+", row)
}
SOURCES = [
    path.relative_to(ROOT)
    for folder in HEIGHTS
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".c", ".cc", ".h")
]
PLUGIN_ABI = Path("core/include/tensorwire/plugin.h")


def spelling(header):
    """As in "core/output.h", or "tensorwire/buffer.h" for a public header."""
    return str(header).rpartition("/include/")[2]


@pytest.fixture(scope="module")
def includes():
    headers = {spelling(path): path for path in SOURCES}
    pairs = []
    for source in SOURCES:
        for name in re.findall(r'^\s*#\s*include ["<](.+)[">]', (ROOT / source).read_text(), re.M):
            if name in headers or (ROOT / name).is_file():
                pairs.append((source, headers.get(name, Path(name))))
            assert ".." not in name, source
    return pairs


def test_the_table_has_every_folder():
    built = {path.parent.name for path in ROOT.glob("*/CMakeLists.txt")}
    assert built - {"bench", "tests"} == set(HEIGHTS)


def test_includes_run_downward(includes):
    def height(path):
        return HEIGHTS.get(path.parts[0], len(ROWS))

    assert [
        (source, header) for source, header in includes if height(header) > height(source)
    ] == []


def test_plugins_see_the_abi_alone(includes):
    seen = {header for source, header in includes if source.parts[0] in ("codecs", "plugins")}
    assert {header for header in seen if header.parts[0] == "core"} == {PLUGIN_ABI}
