"""Writes rows 22 and 23 of what `bench.run --save` kept into the tables of docs/compression.md."""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from bench.harness import ROOT, Comparison, Result
from bench.rows import filters
from bench.table import Line

PAGE = ROOT / "docs" / "compression.md"


class Run:
    def __init__(self, path: Path) -> None:
        self.lines = [
            Line(**{**line, "ours": Result(**line["ours"]), "peer": Result(**line["peer"])})
            for line in json.loads(path.read_text())
        ]

    def __getitem__(self, comparison: Comparison) -> Line:
        return next(
            line
            for line in self.lines
            if line.work == comparison.work and line.peer_name in comparison.peers
        )


def speed(result: Result) -> float:
    """In GB/s of raw data."""
    return result.counters["MB"] / 1e3 / result.seconds


def rated(line: Line) -> str:
    ratio = f"{line.ratio:.2f}x"
    return f"{speed(line.ours):.1f} ({ratio if line.ratio >= line.goal else f'**{ratio}**'})"


def pays_below(encode: Result, decode: Result) -> str:
    """In Gbit/s."""
    saved = 1 - encode.counters["percent"] / 100
    return f"{8 * saved / (1 / speed(encode) + 1 / speed(decode)):.1f}"


def float_row(run: Run, weights: str) -> list[str]:
    one, two = (
        [run[filters.compression(weights, threads, step)[0]] for step in ("encode", "decode")]
        for threads in filters.THREADS
    )
    zstd = [run[filters.compression(weights, 1, step)[1]].peer for step in ("encode", "decode")]
    sizes = (f"{each.counters['percent']:.2f}%" for each in (one[0].ours, one[0].peer, zstd[0]))
    limits = pays_below(one[0].ours, one[1].ours), pays_below(*zstd)
    return [weights, *sizes, *map(rated, one + two), *limits]


def delta_row(run: Run, model: str, threads: int, percent: str) -> list[str]:
    lines = [run[filters.delta(model, threads, percent, step)] for step in filters.STEPS]
    encode, _, patch = (line.ours for line in lines)
    size = encode.counters["percent"]
    limit = pays_below(encode, patch) if size < 100 else "never"
    return [f"{percent}%", model, str(threads), f"{size:.3f}%", *map(rated, lines), limit]


def with_rows(page: str, first_heading: str, rows: Iterable[list[str]]) -> str:
    body = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    table = re.compile(rf"^(\| {first_heading} \|.*\n.*\n)(\|.*\n)*", re.MULTILINE)
    return table.sub(lambda found: found[1] + body, page, count=1)


def main(path: Path) -> None:
    run = Run(path)
    page = with_rows(PAGE.read_text(), "Weights", (float_row(run, w) for w in filters.WEIGHTS))
    PAGE.write_text(with_rows(page, "Replaced", (delta_row(run, *d) for d in filters.DELTAS)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
