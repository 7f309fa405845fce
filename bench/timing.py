"""Times Python callables, with the flags and output of a Google Benchmark program."""

import argparse
import json
import re
import time
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

Setup = Callable[[], Callable[[], object]]


def _seconds_per_call(call: Callable[[], object], calls: int) -> float:
    if getattr(call, "times_itself", False):
        return sum(cast(float, call()) for _ in range(calls)) / calls
    if before := getattr(call, "before", None):
        return sum(timeit.repeat(call, before, repeat=calls, number=1)) / calls
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def main(cases: Mapping[str, Setup]) -> None:
    """Each case prepares its input and returns the call to time, whose `counters` are reported.

    If the call has a method `before`, that runs untimed ahead of each one. If it has
    `times_itself` set, it returns its own seconds.
    """
    parser = argparse.ArgumentParser()
    parser.add_argument("--benchmark_filter", default="")
    parser.add_argument("--benchmark_out", type=Path)
    parser.add_argument("--benchmark_repetitions", type=int, default=7)
    parser.add_argument("--benchmark_min_time", type=float, default=0.03)
    flags = parser.parse_args()

    runs = []
    for name, setup in cases.items():
        if not re.search(flags.benchmark_filter, name):
            continue
        call = setup()
        call()
        calls = max(1, int(flags.benchmark_min_time / _seconds_per_call(call, 1)))
        times = [_seconds_per_call(call, calls) for _ in range(flags.benchmark_repetitions)]
        print(f"{name:50} {sorted(times)[len(times) // 2] * 1e6:12.2f} us")
        run = {"name": name, "run_type": "iteration", "time_unit": "s"}
        runs += [{**run, **getattr(call, "counters", {}), "real_time": each} for each in times]
    if flags.benchmark_out:
        flags.benchmark_out.write_text(json.dumps({"benchmarks": runs}))
