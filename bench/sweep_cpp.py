"""Times messages of odd shapes through C++, beside a plain copy and the best peer."""

import argparse
import math
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.environments import compile_peer, torch_flags
from bench.harness import BUILD, ROOT, built


@dataclass(frozen=True)
class Cell:
    fields: list[str]
    ours: float
    limit: float
    peers: dict[str, float]

    def row(self) -> str:
        peer, seconds = min(self.peers.items(), key=lambda item: item[1])
        versus = f"{seconds / self.ours:.2f}x {peer}" if math.isfinite(seconds) else ""
        columns = [*self.fields, f"{self.ours * 1e6:.2f}", f"{self.ours / self.limit:.1f}", versus]
        return f"| {' | '.join(columns)} |"


def libtorch_program() -> Path:
    ours = [f"-I{ROOT}/core/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-ltensorwire"]
    return compile_peer(ROOT / "bench" / "peers" / "libtorch_sweep.cc", [*torch_flags(), *ours])


def table_of(command: Sequence[str | Path]) -> list[list[str]]:
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [line.split("\t") for line in output.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--most-bytes", type=int, default=1 << 30)
    parser.add_argument("--cells", type=int, default=500)
    parser.add_argument("--only", type=int, nargs="+", help="run just these cells")
    flags = parser.parse_args()

    ours, libtorch = built("sweep").prepare(), libtorch_program()
    arguments = [
        str(n) for n in (flags.seed, flags.most_bytes, *(flags.only or range(flags.cells)))
    ]
    by_libtorch = dict(table_of([libtorch, *arguments]))
    cells = [
        Cell(
            fields,
            float(seconds),
            float(limit),
            {"generated code": float(peer), "libtorch": float(by_libtorch.get(fields[0], "inf"))},
        )
        for *fields, seconds, limit, peer in table_of([*ours, *arguments])
    ]
    print(
        "| Cell | Work | Filter | Layout | First tensor | Tensors | Bytes | µs | Over the limit "
        "| The best peer's time over ours |\n" + "|---" * 10 + "|"
    )
    for cell in sorted(cells, key=lambda cell: cell.limit / cell.ours):
        print(cell.row())


if __name__ == "__main__":
    main()
