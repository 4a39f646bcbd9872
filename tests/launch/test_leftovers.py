"""A job that fails cannot pass with the result that an earlier launch left."""

import json

import pytest

from support.program import PROGRAM, record, trainbench, write
from support.runs import run
from support.suites import a_day_passes, night, prints, suite

OURS = f"{PROGRAM} run mnist-mlp --steps=2 --warmup=0 --device=cpu --output=out.json >/dev/null"
STAMPED = json.dumps(record(started_at="NOW")).replace("NOW", "'$(date -u +%FT%TZ)'")
OTHERS = f"echo '{STAMPED}' >out.json; sleep 1.1"


def command(job, build):
    return f"test {build} = good && {{ {job}; }}; cat out.json"


@pytest.mark.parametrize("job", [OURS, OTHERS])
def test_a_leftover_is_invalid(job):
    sides = ("--baseline", command(job, "good"), "--candidate", command(job, "bad"))
    assert "an earlier launch" in trainbench("ab", *sides, status=3).stdout
    entry = {"name": "x", "command": command(job, "{image}"), "repeats": 2}
    suite(entry, images={"a": "good", "b": "bad"}, baseline="a", thresholds=[])
    assert "an earlier launch" in json.dumps(night(status=3))


def test_an_old_record():
    ours = {**run("mnist-mlp", "--steps=2", "--warmup=0"), "started_at": "2020-01-01T00:00:00Z"}
    write("ours.json", ours)
    write("builds", "a\nb\n")
    trainbench("ab", "--baseline=cat ours.json", "--candidate=cat ours.json", status=3)
    trainbench("bisect", "--builds=builds", "--command=: {build}; cat ours.json", status=3)
    write("other.json", record(started_at="2020-01-01T00:00:00Z"))
    sides = ("--baseline=cat other.json", "--candidate=cat other.json", "--pairs=2")
    assert "--max-age would refuse it" in trainbench("ab", *sides).stderr
    words = ("bisect", "--builds=builds", "--command=: {build}; cat other.json")
    assert "--max-age would refuse it" in trainbench(*words).stderr


def test_a_new_series_name_does_not_escape_the_past():
    for words, rate, status in (([], 1000, 0), (["--series", "y"], 500, 1)):
        a_day_passes()
        suite(
            {"name": "x", "command": prints(rate), "import": words}, history={"max_slowdown": "10%"}
        )
        night(status=status)
