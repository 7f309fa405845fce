import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENSORWIRE_BUILD", ROOT / "build/release"))


def run(script, folder, fails=False, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TENSORWIRE_")}
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    assert (done.returncode != 0) == fails, done.stdout + done.stderr
    return done.stderr if fails else done.stdout


class Install:
    def __init__(self, prefix):
        self.prefix = prefix
        self.libraries = next(prefix.rglob("libtensorwire.so")).parent
        self.plugins = self.libraries / "tensorwire/plugins"

    def shell(self, script, folder, fails=False):
        first = {
            "PATH": self.prefix / "bin",
            "CMAKE_PREFIX_PATH": self.prefix,
            "PKG_CONFIG_PATH": self.libraries / "pkgconfig",
        }
        paths = {k: f"{v}:{os.environ.get(k, '')}".rstrip(":") for k, v in first.items()}
        return run(script, folder, fails, **paths)

    def exports(self, library):
        return self.shell(f"nm -D --defined-only --format=just-symbols '{library}'", "/").split()


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """An install that has been moved."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True)
    return Install((folder / "first").rename(folder / "moved"))
