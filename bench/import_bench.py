"""How long `import tensorwire` takes in a new interpreter that has imported NumPy."""

import os
import subprocess
import sys

from bench import timing
from bench.harness import BUILD

PROGRAM = """
import time, numpy
start = time.perf_counter()
import tensorwire
print(time.perf_counter() - start)
"""


class Import:
    times_itself = True

    def __call__(self) -> float:
        # From compiled bytecode, as after `pip install`.
        cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(BUILD / "bytecode")}
        command = [sys.executable, "-c", PROGRAM]
        return float(subprocess.check_output(command, env=os.environ | cached))


if __name__ == "__main__":
    timing.main({"import": Import})
