"""The examples of README.md and the Python pages, run as they are written."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorwire as tw

ROOT = Path(__file__).parents[2]
PATIENCE = 120


def blocks(page, language):
    """The page's code blocks, by the heading above them."""
    found = {}
    for section in re.split(r"^## ", "top\n" + (ROOT / page).read_text(), flags=re.M):
        if code := re.findall(rf"^```{language}\n(.*?)^```$", section, re.M | re.S):
            found[section.partition("\n")[0]] = code
    return found


class Stateful:
    """Stands in for a model or an optimizer."""

    def __init__(self):
        self.state = {"weight": np.arange(1000.0)}

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs pairs of code and variables at the same time, and returns each one's variables."""
    monkeypatch.chdir(tmp_path)

    def execute(code, variables):
        names = {"tw": tw, "model": Stateful(), "optimizer": Stateful(), **variables}
        exec(code.replace("tcp://127.0.0.1:9000", f"unix://{tmp_path}/s"), names)
        return names

    def together(*programs):
        with ThreadPoolExecutor(len(programs)) as pool:
            return list(pool.map(execute, *zip(*programs, strict=True), timeout=PATIENCE))

    return together


def test_the_readme(run):
    weights = {"old_weights": Stateful().state, "new_weights": Stateful().state}
    for section in blocks("README.md", "python").values():
        for code in section:
            run((code, weights))
    assert list(tw.load("model.tw")) == ["weight"]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_make_has_the_targets_that_are_named(page):
    targets = set(re.findall(r"(?:^|`)make ([a-z-]+)", (ROOT / page).read_text(), re.M))
    assert "packages" in targets
    assert targets <= set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.M))


PAGE = blocks("docs/python.md", "python")


def test_no_example_is_left_out():
    counts = {heading: len(code) for heading, code in PAGE.items()}
    assert counts == {"top": 1, "Channels": 2, "All-to-all": 1}


def test_the_checkpoint(run):
    (names,) = run((PAGE["top"][0], {}))
    assert names["checkpoint"]["step"] == 42


def test_the_channel(run):
    server, _ = run(*((code, {}) for code in PAGE["Channels"]))
    assert list(server["tree"]) == ["weight"]


def test_all_to_all(run):
    def variables(rank):
        trees = {f"tree_for_{to}": (rank, to) for to in range(3)}
        return {"rank": rank, "tensor": np.arange(3) + 10 * rank, **trees}

    ranks = run(*((PAGE["All-to-all"][0], variables(rank)) for rank in range(3)))
    assert ranks[1]["received"] == [(0, 1), (1, 1), (2, 1)]
    assert ranks[1]["rows"].tolist() == [1, 11, 21]


def test_the_tree_of_the_specification():
    page = (ROOT / "docs/python-trees.md").read_text()
    source, text = re.search(r"^`(.*)` is:\n\n```\n(.*)\n```", page, re.M).groups()
    assert text.encode() in tw.dumps(eval(source, {"array": np.ones(1)}))
