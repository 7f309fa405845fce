"""The peers, each in a conda environment of its own."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from bench.harness import ROOT, Program

HOME = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tensorwire" / "peers"


def conda(name: str, *packages: str) -> Path:
    """The environment's prefix. It is created with `packages` if it is not there."""
    prefix = HOME / name
    if not (prefix / "conda-meta").exists():
        if shutil.which("micromamba") is None:
            raise SystemExit("Installing the peers needs micromamba: see mamba.readthedocs.io")
        command = ["micromamba", "create", "--yes", "--prefix", str(prefix), "-c", "conda-forge"]
        subprocess.run([*command, *packages], check=True, stdout=2)
    return prefix


def torch() -> Path:
    return conda(
        "torch",
        "python=3.12",
        "pytorch-cpu",
        "safetensors",
        "ml_dtypes",
        "scipy",
        "pyarrow",
        "huggingface_hub",
    )


def tensorflow() -> Path:
    return conda("tensorflow", "python=3.12", "tensorflow-cpu")


def _linking(prefix: Path) -> list[str]:
    return [f"-isystem{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]


def torch_flags() -> list[str]:
    return ["-std=c++20", *_linking(torch()), "-ltorch_cpu", "-lc10"]


def tensorflow_flags() -> list[str]:
    prefix = tensorflow()
    return [
        "-std=c++17",
        *_linking(prefix),
        f"-isystem{prefix}/lib/python3.12/site-packages/tensorflow/include",
        "-Wl,--copy-dt-needed-entries",
        "-ltensorflow_cc",
        "-ltensorflow_framework",
        "-lgrpc++",
        "-lprotobuf",
    ]


def compile_peer(source: Path, flags: list[str]) -> Path:
    """Compiles a program of one file, unless it and the headers it names are unchanged."""
    headers = re.findall(r'#include "(.+)"', source.read_text())
    text = "".join((source.parent / name).read_text() for name in (source.name, *headers))
    digest = hashlib.sha256((text + " ".join(flags)).encode()).hexdigest()[:12]
    program = HOME / "bin" / f"{source.stem}-{digest}"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["g++", "-O2", "-DNDEBUG", str(source), "-o", str(program), *flags], check=True
        )
    return program


def cxx_peer(name: str, flags: Callable[[], list[str]]) -> Program:
    """The program bench/peers/`name`.cc."""
    source = ROOT / "bench" / "peers" / f"{name}.cc"
    return Program(lambda: [compile_peer(source, [*flags(), "-lbenchmark", "-pthread"])])


def python_peer(module: str, environment: Callable[[], Path] = torch) -> Program:
    """A module, such as "bench.peers.arrow", that is run by the environment's Python."""
    return Program(lambda: [environment() / "bin" / "python", "-m", module])


LIBTORCH = cxx_peer("libtorch", torch_flags)
TENSORFLOW = cxx_peer("tensorflow", tensorflow_flags)
