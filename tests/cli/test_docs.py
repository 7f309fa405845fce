"""The examples of docs/cli.md, run as they are written."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

PAGE = (Path(__file__).parents[2] / "docs/cli.md").read_text()


def test_the_shell_examples(cli):
    weights = {"lm_head.weight": np.arange(1000.0), "other": np.ones(2)}
    save_file(weights, "model.safetensors", {"format": "np"})
    save_file(weights, "step1.safetensors")
    weights["lm_head.weight"][3] = -1
    save_file(weights, "step2.safetensors")
    script = "".join(re.findall(r"^```sh\n(.*?)^```$", PAGE, re.M | re.S))
    path = f"{cli.path.parent}:{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", script], check=True, env=os.environ | {"PATH": path})
    assert list(np.load("head.npz")) == ["lm_head.weight"]
    assert cli.inspect("delta.tw")["needs_base"]
    assert load_file("step2.safetensors")["lm_head.weight"][3] == -1


def test_the_output_of_inspect(cli):
    subprocess.run([cli.build / "bin/demo", "demo.tw"], check=True, capture_output=True)
    shown = re.search(r"^\$ tensorwire inspect demo.tw\n(.*?)^```$", PAGE, re.M | re.S)[1]
    assert cli("inspect", "demo.tw").stdout == shown


def test_the_synopsis_has_every_option(cli):
    for command in ("convert", "inspect", "verify", "diff", "codecs"):
        synopsis = re.search(rf"^tensorwire {command}\b.*", PAGE, re.M)[0]
        options = set(re.findall(r"--[a-z-]+", cli(command, "--help").stdout))
        assert set(re.findall(r"--[a-z-]+", synopsis)) == options - {"--help", "--registry"}
