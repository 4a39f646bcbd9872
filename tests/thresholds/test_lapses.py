"""A limit that stops applying must not leave the verdict to a looser one in silence."""

import json

import pytest

from support.program import record, trainbench, verdict, write
from support.suites import night, prints, suite

FLOOR = {"when": {"model": "resnet50", "hardware": "*"}, "above": 0.05}
WHEN = {"model": "resnet50", "device": "cuda", "instance_type": "p3.16xlarge", "labels.tier": "a"}
LIMIT = {"when": WHEN, "above": 900}


def tables(*limits):
    return write(
        "t.json", {"schema": 1, "tables": [{"metric": "images_per_sec", **t} for t in limits]}
    )


def check(run, *limits, status=0):
    return verdict("check", write("r.json", run), "--thresholds", tables(*limits), status=status)


def moved(rate):
    return record(rate, labels={"tier": "a"}, hardware={"instance_type": "p2.xlarge"})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"labels": {"tier": "b"}}, "labels.tier is 'b', not a"),
        ({"hardware": {"instance_type": "p2.xlarge"}}, "instance_type is 'p2.xlarge', not p3"),
        ({"workload": {"device": "cpu"}}, "device is 'cpu', not cuda"),
    ],
)
def test_a_sanity_floor_alone_does_not_pass_what_a_lapsed_limit_would_fail(change, cause):
    changes = {"labels": {"tier": "a"}, **change}
    [problem] = check(record(300, **changes), FLOOR, LIMIT, status=4)["problems"]
    assert cause in problem["reason"]
    assert "300 would miss the limit of 900" in problem["reason"]
    assert check(record(1000, **changes), FLOOR, LIMIT)["notes"] == []


def test_a_label_under_another_key_is_an_error():
    check(record(300, labels={"level": "a"}), FLOOR, LIMIT, status=2)


def test_a_ceiling_lapses_as_a_floor_does():
    loose = {"when": {"hardware": "*"}, "metric": "epoch_seconds", "below": 1e6}
    tight = {"when": {"hardware": "*H100*"}, "metric": "epoch_seconds", "below": 100}
    check(record(metrics={"epoch_seconds": 300}), loose, tight, status=4)
    check(record(metrics={"epoch_seconds": 90}), loose, tight)


@pytest.mark.parametrize("other", [{**FLOOR, "above": 200}, {"metric": "steps", "above": 1}])
def test_beside_a_real_limit_the_lapse_is_a_warning(other):
    run = moved(300)
    run["metrics"]["steps"] = 10
    [note] = check(run, other, LIMIT)["notes"]
    assert "would miss the limit of 900 on images_per_sec" in note
    assert note in trainbench("check", "r.json", "--thresholds", "t.json").stderr


def test_a_table_for_the_new_machine_or_another_model_is_no_lapse():
    own = {"when": {"instance_type": "p2.xlarge"}, "above": 250}
    assert check(moved(300), FLOOR, LIMIT, own)["notes"] == []
    assert check(moved(300), FLOOR, {**LIMIT, "when": {**WHEN, "model": "vgg"}})["notes"] == []


def test_the_nearest_of_many_tables_is_the_one_that_lapsed():
    far = [{"when": {**WHEN, "nodes": nodes}, "above": 5000} for nodes in range(2, 200)]
    assert "limit of 900" in json.dumps(check(moved(300), FLOOR, *far, LIMIT, status=4))
    check(moved(1000), FLOOR, *far, LIMIT)


def test_a_version_that_became_unknown_is_a_warning():
    rows = {"above": {">=2": 900, "*": 1}}
    [note] = check(record(300, build={"version": None}), rows)["notes"]
    assert "the version is unknown" in note
    assert check(record(300, build={"version": "1.0"}), rows)["notes"] == []


def test_a_suite_reports_lapses():
    limit = {"when": {"labels.tier": "a"}, "above": 900}
    suite({"name": "a", "command": prints(300)}, thresholds="t.json")
    tables({"when": {"hardware": "*"}, "above": 1}, limit)
    night("--label", "tier=b", status=4)
    tables({"above": 200}, limit)
    assert "would miss the limit of 900" in "".join(night("--label", "tier=b")["notes"])


def test_an_upgrade_does_not_leave_the_verdict_to_a_looser_table():
    run = record(workload={"revision": 3}, settings={"cpu_conv": "winograd"})
    floor = {"above": 1}
    old = {"when": {"model": "resnet50", "revision": 2, "cpu_conv": "onednn"}, "above": 5000}
    assert "derive it again" in json.dumps(check(run, floor, old, status=2))
    check(run, floor, old, {"when": {"revision": 3}, "above": 900})
    check(run, floor, old, {"when": {"revision": 3}, "above": 1100}, status=1)
    check(run, floor, {**old, "when": {"model": "mnist-cnn", "revision": 2}})
    check(run, floor, {**old, "when": {"revision": 4}})
