"""A night's runs, and how they are judged."""

import json
import xml.etree.ElementTree as ElementTree
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support.program import record, trainbench, verdict, write
from support.runs import MPIRUN, idx_folder
from support.suites import (
    RATED,
    TINY,
    a_day_passes,
    night,
    nights_at,
    prints,
    reasons,
    records,
    suite,
    verdicts,
)


def test_a_matrix_keeps_every_record_and_log():
    suite(
        {"models": ["mnist-mlp", "mnist-cnn"], "precisions": "fp32", "repeats": 2},
        options=[*TINY, "--batch-size", 2],
        images="team/pytorch-training:2.6.0-cpu-py312",
        labels={"team": "a b"},
        thresholds=str(write("t.json", {"schema": 1, "tables": [{"metric": "steps", "above": 2}]})),
    )
    result = night("--commit", "abc", "--label", "by=ci", "--instance-type", "ml.c5.large")
    assert list(verdicts(result)) == [
        f"{model} fp32, run {repeat}" for repeat in (1, 2) for model in ("mnist-mlp", "mnist-cnn")
    ]
    assert len(result["checks"]) == 4
    folder = Path("results", result["group"])
    for stored in records(result):
        assert stored["group"] == folder.name
        assert "throughput" in (folder / stored["log"]).read_text()
        assert (stored["build"]["version"], stored["build"]["commit"]) == ("2.6.0", "abc")
        assert stored["labels"] == {"team": "a b", "by": "ci"}
        assert stored["hardware"]["instance_type"] == "c5.large"
    assert json.loads((folder / "report.json").read_text()) == result
    assert [path.name for path in folder.glob(".*")] == [".lock"]
    assert len(verdict("check", "results", "--thresholds", "t.json")["checks"]) == 4


def test_one_failure_does_not_stop_the_rest():
    suite(
        {"name": "slow", "command": prints(50)},
        {"name": "crash", "command": f"({prints(500)}; echo out of memory; exit 9) | cat"},
        {"name": "silent", "command": ["true"]},
        {"name": "absent", "command": ["no-such-program"]},
        {"name": "bad data", "models": "mnist-mlp", "options": ["--data", "nowhere"]},
        {"name": "good", "command": prints(500)},
    )
    result = night("--report", "r.xml", status=1)
    assert list(verdicts(result).values()) == ["fail", *["invalid"] * 4, "pass"]
    for cause in ("status 9; the log ends: out of memory", "no results", "no-such-prog", "nowhere"):
        assert cause in reasons(result)
    assert [stored["status"] == "ok" for stored in records(result)] == [1, 0, 0, 0, 0, 1]
    counts = ElementTree.parse("r.xml").getroot().attrib
    assert (counts["failures"], counts["errors"]) == ("1", "4")


def test_a_command_is_imported_with_its_matrix_and_options():
    command = [
        "sh",
        "-c",
        'echo "$0 $1 $2 speed=$((300 * $2))"',
        "{model}",
        "{precision}",
        "{nodes}",
    ]
    reading = ["--metric", r"images_per_sec=speed=(\d+)", "--batch-size", 8]
    entry = {"models": "bert", "precisions": "fp16", "nodes": 2, "import": reading}
    suite({"name": "own", "command": command, **entry})
    result = night()
    [stored] = records(result)
    assert Path(result["entries"][0]["log"]).read_text() == "bert fp16 2 speed=600\n"
    assert stored["metrics"]["images_per_sec_per_node"] == 300
    assert {"model": "bert", "precision": "fp16", "batch_size": 8}.items() <= stored[
        "workload"
    ].items()


@pytest.mark.parametrize(("ranks", "status"), [(2, 0), (1, 3)])
def test_a_log_must_show_the_size_that_was_launched(ranks, status):
    line = f"Total img/sec on {ranks} GPU(s): 2484.0 +-12.1"
    launcher = {"kind": "mpirun", "ranks_per_node": 2, "options": MPIRUN[1:]}
    suite({"name": "h", "command": ["echo", line], "models": "resnet50", "launcher": launcher})
    [stored] = records(night(status=status))
    assert [problem["code"] for problem in stored["problems"]] == ["wrong_size"] * (status == 3)


def test_an_earlier_runs_record_is_stale():
    suite({"name": "cat", "command": ["cat", "r.json"]})
    write("r.json", record(started_at="2020-01-01T00:00:00Z"))
    assert "dates from 2020-01-01" in reasons(night(status=3))
    write("r.json", record(started_at=datetime.now(UTC).isoformat()))
    night()


def test_an_earlier_runs_log_is_stale():
    def stamp(hours_ago):
        time = datetime.now(UTC) - timedelta(hours=hours_ago)
        write("train.log", f"{time:%Y-%m-%dT%H:%M:%SZ} total images/sec: 500\n")

    suite({"name": "x", "command": "false; cat train.log"})
    for hours in (24, 50000):
        stamp(hours)
        assert "the run is stale: its log dates" in reasons(night("--max-age", "20h", status=3))
        assert "[old_log]" in night()["notes"][0]
    for hours in (9, 0, -9):  # A fresh log from another time zone.
        stamp(hours)
        night("--max-age", "20h")
        assert records(night())[0].get("problems", []) == []


def test_skipping_by_version():
    images = {"old": "a/pytorch:1.13.1", "new": "a/pytorch:2.6.0"}
    command = f"echo {{image}} >> ran; {prints(500)}"
    suite({"name": "x", "command": command, "versions": ">=2"}, images=images)
    result = night()
    assert verdicts(result) == {"x, old": "skipped", "x, new": "pass"}
    assert "version 1.13.1 is not in '>=2'" in result["entries"][0]["reason"]
    assert "every entry is skipped" in reasons(night("--framework-version", "1.0", status=2))
    assert Path("ran").read_text() == "a/pytorch:2.6.0\n"


def test_nothing_unjudged_passes():
    suite({"name": "x", "command": prints(500), "thresholds": []})
    assert "no 'thresholds'" in night(status=4)["series"][0]["reason"]
    night("--thresholds", "floor.json")
    assert "nodes=4" in reasons(
        night("--thresholds", "floor.json", "--require", "nodes=4", status=3)
    )
    assert "no table applies" in reasons(night("--thresholds", "quickstart", status=2))
    scored = {"name": "x", "command": "echo 7", "import": ["--metric", r"score=(\d)"]}
    suite(scored, thresholds=[])
    assert "nothing judges 'x'" in reasons(night(status=2))
    suite(
        scored,
        thresholds=str(write("t", {"schema": 1, "tables": [{"metric": "score", "above": 6}]})),
    )
    night()


@pytest.mark.parametrize("launcher", ["local", {"kind": "mpirun", "options": MPIRUN[1:]}])
def test_a_runs_own_target_is_a_threshold(launcher):
    options = [*TINY, "--data", idx_folder(), "--lr", 0, "--target-accuracy", 0.9]
    suite({"models": "mnist-mlp", "options": options}, launcher=launcher, thresholds=[])
    result = night(status=1)
    assert [check["table"] for check in result["checks"]] == ["--target-accuracy"]
    assert (result["problems"], result["series"][0]["verdict"]) == ([], "skipped")


def test_scaling_efficiency():
    rate = "$(({nodes} == 1 ? 1000 + {repeat} : 3006))"
    entry = {"name": "x", "command": prints(rate), "nodes": [1, 4], "repeats": 3}
    suite(entry)
    [scaling] = night("--report", "r.html")["scaling"]
    assert (scaling["nodes"], scaling["value"], scaling["limit"]) == (4, 0.75, None)
    assert "75% of linear at 4 nodes" in Path("r.html").read_text()
    suite(entry, min_efficiency="75%")
    night()
    suite(entry, min_efficiency="80%")
    assert "must be at least 80.0%" in night(status=1)["scaling"][0]["reason"]


def test_a_young_series_is_judged_by_thresholds_alone_and_a_grown_one_by_history_too():
    suite(RATED)
    [series] = nights_at(1000, 500)["series"]
    assert (series["verdict"], series["young"]) == ("skipped", True)
    nights_at(50, status=1)
    suite({**RATED, "name": "y"})
    assert nights_at(1000, 1001, 999, 1002, 1000)["series"][0]["verdict"] == "pass"
    [series] = nights_at(900, status=1)["series"]
    assert series["ratio"] == pytest.approx(0.9, abs=0.002)
    # Running the suite again that night hides nothing.
    nights_at(1000, status=1, wait=lambda: None)
    nights_at(1000)


@pytest.mark.parametrize("wait", [a_day_passes, lambda: None], ids=["nights", "one day"])
def test_max_slowdown_fails_a_drop_until_it_is_fixed(wait):
    suite(RATED, history={"max_slowdown": "30%"})
    nights_at(1000, 700, 1000, wait=wait)
    [series] = nights_at(*[500] * 7, status=1, wait=wait)["series"]
    assert series["baseline"] > 850
    assert verdict("history", "results", "--max-slowdown", "30%", status=1)["series"][0][
        "baseline"
    ] == pytest.approx(series["baseline"])
    wait()
    write("rate", "1000")
    night("--commit", "the fix")


def test_accepting_a_drop_moves_the_maximum_slowdown():
    suite(RATED, history={"max_slowdown": "30%"})
    nights_at(1000, 1000)
    nights_at(500, status=1)
    a_day_passes()
    trainbench("history", "accept", "results", "--series", "x", "--reason", "meant")
    nights_at(500, wait=lambda: None)
    nights_at(300, status=1, wait=lambda: None)


def test_max_slowdown_on_a_time():
    entry = {"name": "x", "command": "cat rate", "import": ["--metric", r"train_seconds=(\d+)"]}
    suite(entry, history={"max_slowdown": "30%"}, thresholds=[])
    nights_at(100, status=4)
    assert nights_at(130)["series"][0]["limit"] == pytest.approx(130)
    nights_at(200, status=1)


def test_images_and_other_suites_keep_their_own_histories():
    command = "case {image} in *:2.5) r=1000;; *) r=400;; esac; " + prints("$r")
    history = {"max_slowdown": "10%"}
    suite({"name": "broken", "command": ["false"]})
    night(status=3)
    suite(
        {"name": "x", "command": command},
        images=["a/pytorch:2.5", "a/pytorch:2.6"],
        history=history,
    )
    night()
    assert sorted(round(series["baseline"]) for series in night()["series"]) == [400, 1000]
    # A named image's history goes on from tag to tag.
    night("--image", "nightly=a/pytorch:2.5")
    night("--image", "nightly=a/pytorch:2.6", status=1)


def test_a_broken_first_try_is_noted_while_the_series_is_young():
    suite({"name": "x", "command": f"{prints(500)}; test -e mended"})
    night(status=3)
    write("mended", "")
    assert any("earlier this night" in note for note in night()["notes"])


def test_an_earlier_report_does_not_stand_while_the_night_runs():
    write("last.json", {"verdict": "pass"})
    suite({"name": "copy", "command": ["cp", "last.json", "seen"]})
    night("--report=last.json", status=3)
    assert json.loads(Path("seen").read_text())["verdict"] == "invalid"


def test_a_history_that_is_only_read():
    suite(RATED, history={"max_slowdown": "10%"})
    nights_at(1000)
    write("rate", "800")
    night("--output", "branch")
    night("--output", "other", "--history", "results", status=1)
    assert len(list(Path("results").glob("*/report.json"))) == 1
