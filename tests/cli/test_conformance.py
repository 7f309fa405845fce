import json
import shlex
from pathlib import Path


def plugin(cli, name):
    return cli.build / f"lib/test_plugins/lib{name}.so"


def test_a_sound_plugin_gives_a_matrix(cli):
    lines = cli("conformance", plugin(cli, "planar"), "--rounds", "4").stdout.splitlines()
    rows = [line.split() for line in lines]
    assert ["example.planar"] in rows
    assert ["round_trip", "ok"] in rows and ["zero_copy", "-"] in rows
    assert " 0 failed" in lines[-1] and "wire, protobuf, iobuf" in lines[-1]


def test_a_failure_says_how_to_repeat_it(cli):
    library = plugin(cli, "broken_filters")
    chosen = ["--only", "filter.round_trip", "--check", "claims", "--check", "round_trip"]
    first = cli("conformance", library, *chosen, "--seed", "7", status=1).stdout
    failure = first[first.index("\nFAIL ") :].split("\n\n")[0]
    again = shlex.split(failure.split("repeat with: ")[1])
    assert failure in cli("conformance", library, *again, status=1).stdout


def test_json_stays_json_when_a_plugin_prints(cli):
    chosen = ["--only", "codec.round_trip.exit", "--check", "scalars", "--json"]
    report = json.loads(cli("conformance", plugin(cli, "broken_codecs"), *chosen, status=1).stdout)
    assert (report["passed"], report["seed"]) == (False, 1)
    load, *rest = [(each["check"], each["backend"], each["verdict"]) for each in report["results"]]
    assert load == ("load", "abi", "passed")
    assert {(check, verdict) for check, _, verdict in rest} == {("scalars", "failed")}
    assert {backend for _, backend, _ in rest} >= {"wire", "protobuf", "iobuf"}
    assert "giving up" in report["results"][1]["detail"]


def test_a_registry_whose_plugin_crashes_is_a_failed_check(cli, monkeypatch):
    Path("r.toml").write_text(f"plugins = '{plugin(cli, 'crashes')}'")
    assert "FAIL r.toml load" in cli("conformance", "--registry", "r.toml", status=1).stdout
    monkeypatch.setenv("TENSORWIRE_REGISTRY", "r.toml")
    assert "signal 6" in cli("conformance", status=1).stdout


def test_wrong_usage(cli):
    assert "'strides'?" in cli.fails("conformance", "--check", "stride", status=2)
    assert "whole number" in cli.fails("conformance", "--seed", "1.5", status=2)
    assert "one round" in cli.fails("conformance", "--rounds", "0", status=2)
