"""Fuzzes each target for a while, and prints what it did. See docs/fuzzing.md."""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROW = "{:<20} {:>8} {:>12} {:>11} {:>9}  {}"


class Result(NamedTuple):
    target: str
    seconds: int
    cpu_seconds: int
    executions: int
    coverage: int
    finding: str


def last_number(pattern: str, log: str) -> int:
    return int(["0", *re.findall(pattern, log)][-1])


def fuzz(program: Path, target: str, folder: Path, flags: list[str]) -> Result:
    corpus = folder / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    log = folder / f"{target}.log"
    command = [str(program), target, str(corpus), f"-artifact_prefix={folder / target}-", *flags]
    if target.startswith("python"):
        # Its caches grow with most inputs, and each would cost a search. The one at exit remains.
        command.append("-detect_leaks=0")
    start = time.monotonic()
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    text = log.read_text(errors="replace")
    result = Result(
        target,
        round(time.monotonic() - start),
        round(usage.ru_utime + usage.ru_stime),
        last_number(r"number_of_executed_units: (\d+)", text),
        last_number(r" cov: (\d+)", text),
        f"see {log}" if status else "none",
    )
    print(ROW.format(*result), flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to libFuzzer.")
    parser.add_argument("program", type=Path)
    parser.add_argument("targets", nargs="*", help="all, unless some are named")
    parser.add_argument("--folder", type=Path, required=True, help="for inputs, logs and findings")
    parser.add_argument("--jobs", type=int, default=1)
    options, flags = parser.parse_known_args()
    # After each exception ASan sweeps its record of returned frames, which is large by default.
    os.environ.setdefault("ASAN_OPTIONS", "max_uar_stack_size_log=16")
    flags += ["-print_final_stats=1", "-print_funcs=0"]
    targets = options.targets or subprocess.check_output([options.program], text=True).split()
    print(ROW.format(*Result._fields), flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(
            pool.map(lambda target: fuzz(options.program, target, options.folder, flags), targets)
        )
    failed = [result.target for result in results if result.finding != "none"]
    executions = sum(result.executions for result in results)
    print(f"{executions:,} executions of {len(results)} targets, {len(failed)} with a finding")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
