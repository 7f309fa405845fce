"""Times odd tensors through Python and the command line, beside a plain copy and the best peer.

A cell is one round trip, or one conversion. Its limit is a copy of its bytes between warm buffers,
or for a file, a synced write of them. A peer gets the same checksums, compressor or base.
"""

import argparse
import math
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorwire as tw

from bench import sweep_peers as peers
from bench.harness import BUILD
from bench.sweep_inputs import DTYPES, LAYOUTS, Maker, scale, size_of

Job = Callable[[], object]

NATIVE = ("wire", "wire", "protobuf", "iobuf")
FOREIGN = ("safetensors", "npy", "npz", "torch-rpc", "tf-tensor", "paddle")
FILTERS = ("none", "none", "none", "compress", "zstd", "lz4", "delta")
HEADER = (
    "| Cell | Work | Layout | First tensor | Tensors | Bytes | µs | Over the limit | Peer "
    "| Over the peer |\n" + "|---" * 10 + "|"
)


@dataclass
class Work:
    name: str
    ours: Job
    peers: dict[str, Job]
    writes_file: bool


def seconds(*jobs: Job) -> list[float]:
    """Each job's best batch of at least 2 ms. They take turns, so that noise hits all alike."""
    least = [math.inf] * len(jobs)
    for turn in range(4):
        for index, job in enumerate(jobs):
            if turn > 0 and least[index] > max(0.5, 3 * min(least[:2])):
                continue
            start, calls = time.perf_counter(), 0
            while calls == 0 or time.perf_counter() - start < 0.002:
                job()
                calls += 1
            least[index] = min(least[index], (time.perf_counter() - start) / calls)
    return least


def limit(size: int, writes_file: bool, folder: Path) -> float:
    source, target = np.ones(size, "u1"), np.ones(size, "u1")
    if writes_file:
        return seconds(partial(peers.write_synced, folder / "limit", source))[0]
    pieces = [np.array_split(each, tw.thread_count()) for each in (target, source)]
    with ThreadPoolExecutor(tw.thread_count()) as pool:
        alone = partial(np.copyto, target, source)
        return min(seconds(alone, lambda: list(pool.map(np.copyto, *pieces))))


def holds(format: str, tree: peers.Tree) -> bool:
    try:
        tw.dump_frames(tree, format=format)
    except tw.Error as error:
        if error.code != "unsupported":
            raise
        return False
    return True


def older(array: Any) -> Any:
    """A copy in which one value in a hundred differs."""
    copy = array.copy()
    copy.flat[::100] += 1
    return copy


def in_python(draw: random.Random, tree: peers.Tree, folder: Path) -> Work:
    first = tree["0"]
    format, filter = draw.choice(NATIVE), draw.choice(FILTERS)
    to_file, checksum, copy = (draw.random() < chance for chance in (0.1, 0.3, 0.3))
    if draw.random() < 0.25 and holds(foreign := draw.choice(FOREIGN), tree):
        format, filter, checksum = foreign, "none", False
    if filter == "delta" and not (isinstance(first, np.ndarray) and first.dtype.kind in "uifc"):
        filter = "none"
    copy |= to_file  # So that every byte is read, as by the peers.

    both: dict[str, Any] = {"format": format}
    codecs = peers.codecs(first, format, to_file or checksum or copy or filter != "none")
    if filter in ("zstd", "lz4"):
        level = ", level = 1" if filter == "zstd" else ""
        rules = folder / "rules.toml"
        rules.write_text(f'[[rule]]\nfilters = [{{ name = "{filter}"{level} }}]\n')
        both["registry"] = tw.Registry.from_file(rules)
    if filter == "delta":
        both["base"] = {name: older(array) for name, array in tree.items()}
        codecs = {"NumPy": peers.against(both["base"])}
    elif filter != "none":
        compressor = "lz4" if filter == "lz4" else "zstd"
        codecs = {name: peers.compressed(codec, compressor) for name, codec in codecs.items()}
    if checksum:
        codecs = {name: peers.summed(codec) for name, codec in codecs.items()}
    writing = both | {"checksum": checksum, "compress": filter == "compress"}
    reading = both | {"copy": copy}
    if format in FOREIGN and type(first).__module__ == "torch":
        reading["framework"] = "torch"

    def ours() -> object:
        if not to_file:
            return tw.loads(tw.dumps(tree, **writing), **reading)
        tw.save(folder / "ours", tree, **writing)
        return tw.load(folder / "ours", **reading)

    trip = partial(peers.through_file, folder / "peer") if to_file else peers.in_memory
    traits = {"file": to_file, filter: filter != "none", "checksums": checksum, "copies": copy}
    return Work(
        ", ".join([format, *(trait for trait, present in traits.items() if present)]),
        ours,
        {name: partial(trip, codec, tree) for name, codec in codecs.items()},
        to_file,
    )


def in_command(draw: random.Random, tree: peers.Tree, folder: Path) -> Work:
    extensions = ["tw", "twpb", *(each for each in ("safetensors", "npz") if holds(each, tree))]
    source, target = (draw.choice(extensions) for _ in range(2))
    flags = ["--compress"] if target.startswith("tw") and draw.random() < 0.3 else []
    ours = [folder / f"in.{source}", folder / f"out.{target}"]
    tw.save(ours[0], tree)
    run = partial(subprocess.run, check=True)
    jobs: dict[str, Job] = {}
    if "safetensors" in extensions and not flags:
        # The peer's own format stands in for ours.
        theirs = [
            each if each.suffix == ".npz" else each.with_suffix(".safetensors") for each in ours
        ]
        tw.save(theirs[0], tree)
        jobs["a script"] = partial(run, [sys.executable, "-c", peers.CONVERT, *theirs])
    command = partial(run, [BUILD / "bin" / "tensorwire", "convert", *ours, *flags])
    return Work(" ".join([f"convert {source} to {target}", *flags]), command, jobs, True)


def run_cell(cell: int, flags: argparse.Namespace, folder: Path) -> tuple[float, str]:
    """Our time over the best peer's, or 0 with none, and the cell's row."""
    draw = random.Random(f"{flags.seed} {cell}")
    layout, dtype = draw.choice(list(LAYOUTS)), draw.choice(DTYPES)
    wanted = scale(draw, 16, flags.most_bytes)
    tensors = scale(draw, 1, min(wanted // 16, flags.most_tensors)) if draw.random() < 0.4 else 1
    maker = Maker(draw, wanted // tensors // np.dtype(dtype).itemsize, dtype)
    tree = {str(index): LAYOUTS[layout](maker) for index in range(tensors)}
    by_command = isinstance(tree["0"], np.ndarray) and draw.random() < 0.1
    work = (in_command if by_command else in_python)(draw, tree, folder)

    ours, *theirs = seconds(work.ours, *work.peers.values())
    best, peer = min(zip(theirs, work.peers, strict=True), default=(math.inf, ""))
    size = sum(map(size_of, tree.values()))
    first = tree["0"].values if isinstance(tree["0"], tw.SelectedRows) else tree["0"]
    shown = f"{first.dtype} {tuple(first.shape)}".lstrip("|")
    return ours / best, (
        f"| {cell} | {work.name} | {layout} | {shown} | {tensors} "
        f"| {size} | {ours * 1e6:.1f} | {ours / limit(size, work.writes_file, folder):.1f} "
        f"| {peer} | {f'{ours / best:.2f}' if peer else ''} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cells", type=int, default=300)
    parser.add_argument("--most-bytes", type=int, default=1 << 30)
    parser.add_argument("--most-tensors", type=int, default=1_000_000)
    parser.add_argument("--only", type=int, nargs="+", help="cells to rerun, with the same bounds")
    flags = parser.parse_args()
    print(HEADER)
    rows = []
    # Not in /tmp, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        for cell in flags.only or range(flags.cells):
            rows.append(run_cell(cell, flags, Path(folder)))
            print(rows[-1][1], flush=True)
    slower, compared = (sum(ratio > bound for ratio, _ in rows) for bound in (1, 0))
    print(f"\n{slower} of the {compared} cells with a peer are slower than it. The worst:\n")
    print(HEADER, *(row for _, row in sorted(rows, reverse=True)[:10]), sep="\n")


if __name__ == "__main__":
    main()
