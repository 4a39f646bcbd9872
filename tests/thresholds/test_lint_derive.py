import json
import random
import re

import pytest

from support.program import ROOT, record, trainbench, verdict, write


def problems(*options, **table):
    table = {"when": {"hardware": "T4"}, "metric": "images_per_sec", "above": 1, **table}
    result = trainbench(
        "thresholds",
        "lint",
        write("t.json", {"schema": 1, "tables": [table]}),
        *options,
        status=None,
    )
    codes = re.findall(r"^t.json:\d+: problem: .* \[(.*)\]$", result.stdout, re.MULTILINE)
    assert result.returncode == (1 if codes else 0)
    return codes


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["<2.0", ">=2.0"], []),
        ([">=2.4", ">=2.0"], []),
        (["==2.4.0+cu121", "==2.4.0", "==2.4.*", "*"], []),
        ([">=0.dev0", "*"], []),
        ([">=2.0", ">=2.4"], ["unreachable-row"]),
        (["*", "<1"], ["unreachable-row"]),
        ([">2,<1", "*"], ["unreachable-row"]),
        (["==2.4.*", "==2.5.*", ">=2.4,<2.6", "*"], ["unreachable-row"]),
        (["<2.0", ">=2.1"], ["version-gap"]),
        (["<=2.3", ">=2.4"], ["version-gap"]),
        (["<2.0", ">2.0"], ["version-gap"]),
        (["~=2.0"], ["version-gap"]),
    ],
)
def test_lint_rows(rows, expected):
    assert problems(above=dict.fromkeys(rows, 1)) == expected


def test_lint_names():
    assert problems(metric="image_per_sec") == ["unknown-metric"]
    assert problems("--known", "bleu", metric="bleu") == []
    assert problems(when={"hardware": "T4", "modle": "x", "labels.any": 1}) == ["unknown-key"]
    assert problems(version_of="cudn") == ["unknown-library"]
    assert problems(when={"model": "resnet50"}) == ["no-hardware"]
    assert problems(when={}, metric="eval_accuracy", above=97) == ["not-a-fraction"]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "thresholds/tables").iterdir()), ids=lambda p: p.stem
)
def test_shipped_tables_are_clean(path):
    assert "0 problems" in trainbench("thresholds", "lint", path.stem).stdout


def derive(runs, *options, status=0):
    write("runs.jsonl", "\n".join(map(json.dumps, runs)))
    trainbench("thresholds", "derive", "runs.jsonl", "--output", "t.json", *options, status=status)
    with open("t.json") as file:
        return json.load(file)["tables"]


def test_derived_limits_follow_the_spread():
    # exp(mean - t(0.99, 4) * sd * sqrt(1 + 1/5)) of the logarithms, with t = 3.747.
    [table] = derive(record(rate) for rate in (960, 980, 1000, 1020, 1040))
    assert table["at_least"] == {">=2.6": 877.8}
    [table] = derive([record(1000)] * 3)
    assert table["at_least"] == {">=2.6": 980}
    [table] = derive(
        [record(metrics={"epoch_seconds": 100})], "--metric", "epoch_seconds", "--margin", "5%"
    )
    assert table["at_most"] == {">=2.6": 105}


def test_derived_tables_pass_their_runs_and_fail_slower_ones():
    chance = random.Random(0)
    runs = [
        record(
            rate * nodes * chance.gauss(1, 0.01),
            build={"version": version},
            workload={"nodes": nodes},
            settings={"tuned": 1},
        )
        for version, rate in [("2.9.1", 1000), ("2.10.0rc1", 2000)]
        for nodes in (1, 4)
        for _ in range(6)
    ]
    assert [list(table["at_least"]) for table in derive(runs)] == [[">=2.10.dev0", ">=2.9"]] * 2
    trainbench("thresholds", "lint", "t.json")
    assert len(verdict("check", "runs.jsonl", "--thresholds", "t.json")["checks"]) == len(runs)
    write("next.json", record(1800, build={"version": "2.11"}, settings={"tuned": 1}))
    trainbench("check", "next.json", "--thresholds", "t.json", status=1)


def test_derive_takes_only_enough_good_runs():
    bad = [
        record(1, status="invalid"),
        *(record(1, settings={s: True}) for s in ("profile", "capture")),
    ]
    assert [table["at_least"] for table in derive([record()] * 3 + bad * 3)] == [{">=2.6": 980}]
    assert len(derive([record()] * 3 + [record(workload={"nodes": 2})] * 2, status=4)) == 1
