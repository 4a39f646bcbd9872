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
        (["<2.0", "===2.0", ">2.0"], []),
        ([">=1", "===2.0"], ["unreachable-row"]),
        ([f">={minor}.1.2.3.4.5" for minor in range(200, 0, -1)], []),
    ],
)
def test_lint_rows(rows, expected):
    assert problems(above=dict.fromkeys(rows, 1)) == expected


def test_lint_names():
    assert problems(metric="image_per_sec") == ["unknown-metric"]
    assert problems("--known", "bleu", metric="bleu") == []
    assert problems(metric="bleu", own_metric=True) == []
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


def test_derive_states_the_smallest_drop_that_each_limit_catches():
    write("runs.json", [record(rate) for rate in (960, 980, 1000, 1020, 1040)])
    stated = "images_per_sec at least 877.8 catches a drop of over 12.2% from 999.6"
    result = trainbench("thresholds", "derive", "runs.json", "--output", "t.json")
    assert (stated in result.stdout, result.stderr) == (True, "")
    result = trainbench("thresholds", "derive", "runs.json")
    assert stated in result.stderr
    assert "a drop of over 12.2%" in json.loads(result.stdout)["tables"][0]["name"]
    for drop, status in [(0.121, 0), (0.123, 1)]:
        write("r.json", record(999.6 * (1 - drop)))
        trainbench("check", "r.json", "--thresholds", "t.json", status=status)


@pytest.mark.parametrize(
    ("values", "options", "warning"),
    [
        ((8000, 9300, 10800), [], r"too loose .* a drop of over 70\.\d%; derive it from more"),
        ((8000, 9300, 10800), ["--metric", "train_seconds"], r"too loose .* a rise of over 2\d\d"),
        ((9300,), ["--margin", "30%"], r"too loose .* 30\.0%; give a smaller margin"),
        ((9300,), ["--margin", "20%"], r"\A\Z"),
        ((8000, 9300, 10800), ["--margin", "5%"], r"do not all pass this table \(1 fail\)"),
    ],
)
def test_derive_warns_of_a_limit_of_no_use(values, options, warning):
    write("runs.json", [record(value, metrics={"train_seconds": value}) for value in values])
    result = trainbench("thresholds", "derive", "runs.json", "--output", "t.json", *options)
    assert re.search(warning, result.stderr)


def test_a_table_from_imported_logs_passes_lint_and_gates_them():
    def imported(rate):
        log = f"total images/sec: {rate}\n"
        return json.loads(trainbench("import", "-", stdin=log).stdout)

    [table] = derive(imported(rate) for rate in (990, 1000, 1010))
    assert table["when"]["hardware"] == "*"
    trainbench("thresholds", "lint", "t.json")
    trainbench("check", "runs.jsonl", "--thresholds", "t.json")
    trainbench("check", write("r.json", imported(800)), "--thresholds", "t.json", status=1)


# None leaves the field out. The values of a field all mean different things.
CHOICES = {
    "workload": {
        "model": ["resnet50", "unknown"],
        "engine": [None, "tf"],
        "revision": [None, 1, 2],
        "device": [None, "cpu", "cuda"],
        "batch_size": [None, 32, 64],
        "Own Field": [None, "é", [1, 2]],
    },
    "hardware": {"name": [None, "T4", "T4G"], "instance_type": [None, "ml.g4dn.xlarge"]},
    "settings": {"threads": [None, 1, 16], "fuse": [None, True, False], "OMP_PLACES": [None, "0"]},
    "build": {"framework": [None, "pytorch", "jax"]},
}
METRICS = {"images_per_sec": 1, "train_seconds": -1, "eval_accuracy": 1, "frames_per_sec": 1}
VERSIONS = [None, "nightly", "1.15.5", "2.9.1+cu121", "2.10.0rc1", "3"]


def random_series(chance):
    """Records with no metrics, which differ from a first in a field or two."""
    fields = [(section, name) for section in CHOICES for name in CHOICES[section]]
    first = {field: chance.choice(CHOICES[field[0]][field[1]]) for field in fields}
    found = []
    for _ in range(chance.randint(1, 8)):
        run = {"schema": 1, "status": "ok", "series": chance.choice(["", "", "", "nightly"])}
        changed = chance.sample(fields, chance.randint(0, 2))
        for section, name in fields:
            value = chance.choice(CHOICES[section][name])
            run.setdefault(section, {})[name] = (
                value if (section, name) in changed else first[section, name]
            )
        if run not in found:
            found.append(run)
    return found


@pytest.mark.parametrize("seed", range(60))
def test_derive_lint_and_check_agree(seed):
    chance = random.Random(seed)
    runs, worse = [], []
    metric, sign = chance.choice(list(METRICS.items()))
    for series in random_series(chance):
        for version in chance.sample(VERSIONS[chance.randint(0, 1) :: 2], chance.randint(1, 3)):
            run = {**series, "build": {**series["build"], "version": version}}
            level = (
                chance.uniform(0.01, 0.9) if "accuracy" in metric else 10 ** chance.uniform(-3, 6)
            )
            runs += [{**run, "metrics": {metric: level * chance.gauss(1, 0.005)}} for _ in range(4)]
            worse.append({**run, "metrics": {metric: level * (1 - 0.2 * sign)}})
    derive(runs)
    trainbench("thresholds", "lint", "t.json")
    result = verdict("check", "runs.jsonl", "--thresholds", "t.json")
    assert len(result["checks"]) == len(runs)
    assert [note for note in result["notes"] if "version is unknown" not in note] == []
    result = verdict("check", write("worse.json", worse), "--thresholds", "t.json", status=1)
    assert [check["verdict"] for check in result["checks"]] == ["fail"] * len(worse)
