"""The float and delta filters, on real weights."""

import subprocess
from pathlib import Path

from bench import environments
from bench.harness import ROOT, Comparison, Program, built
from bench.weights import DTYPES, MODELS


def weights() -> Path:
    folder = environments.HOME / "weights"
    python = environments.torch() / "bin" / "python"
    subprocess.run([python, "-m", "bench.weights", folder], cwd=ROOT, check=True, stdout=2)
    return folder


def zipnn() -> list[str | Path]:
    python = environments.torch() / "bin" / "python"
    # Its requirements are there already, and pip would replace conda's torch.
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "zipnn"]
    subprocess.run([python, *install], check=True, stdout=2)
    # Its malloc keeps freed pages, as our pool does, so that neither side pays for page faults.
    malloc = ["MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={1 << 33}"]
    return ["env", *malloc, python, "-m", "bench.peers.zipnn", weights()]


FILTERS = Program(lambda: [*built("filters").prepare(), weights()])
ZIPNN = Program(zipnn)
THREADS = {1: "1 thread", 2: "2 threads"}
WEIGHTS = [
    *(f"{model} {dtype}" for model in ("MiniLM", "ResNet-50", "T5-small") for dtype in DTYPES),
    "GPT-2 bfloat16",
]


def compression(model: str, threads: int, step: str) -> list[Comparison]:
    case = f"{model}/{threads}"
    work = f"`float`, {step}: {model}, {THREADS[threads]}"
    ours = FILTERS(f"{case}/float {step}")
    peers = {f"ZipNN, {way}": ZIPNN(f"{case}/{way} {step}") for way in ("in pieces", "whole")}
    lines = [Comparison(22, work, ours, peers, 2)]
    if threads == 1:
        lines.append(Comparison(22, work, ours, {"zstd": FILTERS(f"{case}/zstd {step}")}, 1))
    return lines


def delta(model: str, threads: int, percent: str, step: str) -> Comparison:
    case = f"{model} bfloat16/{threads}"
    work = f"`delta`, {step}: {model} bfloat16, {percent}% replaced, {THREADS[threads]}"
    peers = {"memcpy": FILTERS(f"{case}/memcpy")}
    goal = 1 / 3 if float(percent) <= 1 else 0
    return Comparison(23, work, FILTERS(f"{case}/{percent}% {step}"), peers, goal)


STEPS = ("encode", "decode", "patch")
DELTAS = [
    *((model, threads, "1") for model in MODELS for threads in THREADS),
    *(("GPT-2", 1, percent) for percent in ("0", "0.1", "10", "100")),
]
COMPARISONS = [
    *(
        line
        for model in WEIGHTS
        for threads in THREADS
        for step in STEPS[:2]
        for line in compression(model, threads, step)
    ),
    *(delta(*case, step) for case in DELTAS for step in STEPS),
]
