"""How the time of the Python package and the command grows. Cases are named WORK/SIZE.

A "small" case does a tenth of the "large" one's work, ten times.
"""

import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorwire as tw

from bench import timing
from bench.harness import BUILD

Call = Callable[[], object]


def tree(tensors: int, name_bytes: int = 8) -> dict[str, Any]:
    rows = np.ones((tensors, 4), np.float32)
    return {f"{index:0{name_bytes}}": row for index, row in enumerate(rows)}


def round_trip(value: Any) -> Call:
    return lambda: tw.loads(tw.dumps(value))


def from_pieces(count: int) -> Call:
    blob = memoryview(tw.dumps(np.ones(64 * count, np.uint8)))
    return partial(tw.loads, [blob[at : at + 64] for at in range(0, len(blob), 64)])


def convert(folder: Path, tensors: int) -> Call:
    tw.save(source := folder / "in.safetensors", tree(tensors))
    command = [BUILD / "bin" / "tensorwire", "convert", source, folder / "out.tw"]
    return partial(subprocess.run, command, check=True)


def callers(count: int) -> Call:
    """Each compresses the same 512 KiB, a single block that the library does not share out."""
    weights = np.random.default_rng(0).standard_normal(1 << 17, np.float32)
    pool = ThreadPoolExecutor(count)

    def work(_: int) -> None:
        for _ in range(50):
            tw.dumps(weights, compress=True)

    return lambda: list(pool.map(work, range(count)))


def scaled(make: Callable[[int], Call], tenths: int) -> Call:
    call = make(tenths)

    def repeat() -> None:
        for _ in range(10 // tenths):
            call()

    return repeat


def cases(folder: Path) -> dict[str, timing.Setup]:
    by_tenths: dict[str, Callable[[int], Call]] = {
        "bytes": lambda tenths: round_trip(np.ones(tenths << 26, np.uint8)),
        "tensors": lambda tenths: round_trip(tree(tenths * 100_000)),
        "names": lambda tenths: round_trip(tree(10_000, tenths * 100)),
        "pieces": lambda tenths: from_pieces(tenths * 10_000),
        "convert": lambda tenths: convert(folder, tenths * 100_000),
    }
    found: dict[str, timing.Setup] = {f"callers/{n}": partial(callers, n) for n in (1, 2)}
    for work, make in by_tenths.items():
        found[f"{work}/small"] = partial(scaled, make, 1)
        found[f"{work}/large"] = partial(scaled, make, 10)
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        timing.main(cases(Path(scratch)))
