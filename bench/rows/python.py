"""The Python package."""

import subprocess
from functools import partial
from pathlib import Path

from bench.frameworks import python_with
from bench.harness import BUILD, Comparison, Program


def prepare(module: str) -> list[str | Path]:
    build = ["cmake", "--build", str(BUILD), "--target", "tensorwire_python", "tensorwire_cli"]
    subprocess.run(build, check=True, stdout=2)
    python = python_with("huggingface_hub", "pyarrow", "safetensors", "tenso")
    return ["env", f"PYTHONPATH={BUILD / 'python'}", python, "-m", module]


PYTHON = Program(partial(prepare, "bench.python_bench"))
IMPORT = Program(partial(prepare, "bench.import_bench"))
GROWTH = Program(partial(prepare, "bench.python_growth_bench"))
TENFOLD = {
    "bytes": "640 MiB",
    "tensors": "1,000,000 tensors",
    "names": "names of 1,000 bytes",
    "pieces": "100,000 pieces",
    "convert": "converting 1,000,000 tensors",
}
ARRAY_PEERS = ("pickle 5", "safetensors", "Arrow IPC", "tenso")
MANY_PEERS = ARRAY_PEERS[:-1]  # tenso holds at most 255 arrays.
MODELS = ("MiniLM", "ResNet-50")


def compare(
    row: int, work: str, case: str, peers: tuple[str, ...], goal: float, ours: str = "ours"
) -> Comparison:
    theirs = {peer: PYTHON(f"{case}/{peer}") for peer in peers}
    return Comparison(row, f"Python: {work}", PYTHON(f"{case}/{ours}"), theirs, goal)


COMPARISONS = [
    compare(18, "dumps + loads, two small arrays", "small", ARRAY_PEERS, 3),
    compare(18, "the same, to copies", "small", ARRAY_PEERS, 1, "ours, copies"),
    compare(18, "dumps + loads, 1,000 of 1 KiB", "many", MANY_PEERS, 3),
    compare(18, "the same, to copies", "many", MANY_PEERS, 1, "ours, copies"),
    compare(19, "dumps of 64 MiB to bytes", "64 MiB", ("Arrow IPC",), 1.25),
    compare(19, "dumps of 64 MiB to bytes", "64 MiB", ("pickle 5", "safetensors", "tenso"), 9),
    compare(19, "the same, to fresh pages", "64 MiB kept", ("Arrow IPC",), 1.25),
    compare(19, "the same, to fresh pages", "64 MiB kept", ("pickle 5", "safetensors", "tenso"), 9),
    Comparison(
        24, "Python: `import tensorwire`, after NumPy", IMPORT("import"), {"budget": 0.02}, 1
    ),
]
for model in MODELS:
    COMPARISONS += [
        compare(20, f"dumps + loads, {model}", model, ("safetensors", "torch.save"), 5),
        compare(21, f"save {model}, synced", f"{model} save", ("safetensors",), 1),
        compare(21, f"load {model}, and sum it", f"{model} load", ("safetensors",), 1),
    ]
for case, work in TENFOLD.items():
    tenth = {"a tenth, ten times": GROWTH(f"{case}/small")}
    COMPARISONS.append(
        Comparison(24, f"Python growth: {work}", GROWTH(f"{case}/large"), tenth, 0.67)
    )
COMPARISONS.append(
    Comparison(
        24,
        "Python: two callers at once",
        GROWTH("callers/2"),
        {"one caller": GROWTH("callers/1")},
        0.8,
    )
)
