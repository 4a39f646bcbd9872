"""`job --submit` when things go wrong, with scripts in the place of the platforms' clients."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.jobs import IMAGE, QUICK, ROLE, eventually, limit, started
from support.program import PROGRAM, record, trainbench, write
from support.runs import codes, stored_record

POD = {
    "metadata": {"name": "p", "labels": {"trainbench/role": "launcher"}},
    "status": {"phase": "Running"},
}
KUBECTL = """#!/bin/sh
echo "$1" >>calls
[ -e "$1.sh" ] && . "./$1.sh"
case "$1 $2" in
  "get pods") cat pods ;;
  get*) cat job ;;
  logs*) cat log ;;
esac
"""
SUBMIT = ("job", "kubernetes", "--submit", "--image", IMAGE, "--output", "record.json")
SOUND = record(workload={"ranks": 1})


@pytest.fixture(autouse=True)
def kubectl(in_scratch_folder, monkeypatch):
    write("bin/kubectl", KUBECTL).chmod(0o755)
    write("pods", {"items": [POD]})
    write("record.json", SOUND)  # Last night's, which must never stand.
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")


def job(ending, *lines):
    conditions = [{"type": ending, "status": "True", "reason": "Why"}] if ending else []
    write("job", {"status": {"conditions": conditions}})
    texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    write("log", "\n".join(texts))


def calls():
    return Path("calls").read_text().split() if Path("calls").exists() else []


@pytest.mark.parametrize(
    ("lines", "code", "message"),
    [
        (["all is well", "total images/sec: 9"], "no_record", "ends: total images/sec: 9"),
        ([json.dumps(SOUND)[:-9]], "no_record", "left no record"),
        ([SOUND, record(2000)], "no_record", "more than one record"),
        ([record(workload={"ranks": 2})], "wrong_size", "to have 1 ranks, but the run had 2"),
        ([record(status="failed", problems=[{"code": "stalled", "message": "m"}])], "stalled", "m"),
    ],
)
def test_a_job_that_succeeds_without_a_sound_record_fails(lines, code, message):
    job("Complete", *lines)
    trainbench(*SUBMIT, "--", *QUICK, status=3)
    assert codes(stored_record()) == [code]
    assert message in stored_record()["problems"][0]["message"]
    assert (calls().count("create"), calls().count("delete")) == (1, 1)


def test_log_lines_are_no_record():
    result = trainbench("run", *QUICK, "--log-format", "tf")
    job("Complete", result.stdout, '"metrics"')
    trainbench(*SUBMIT, "--", *QUICK, status=3)
    assert codes(stored_record()) == ["no_record"]


@pytest.mark.parametrize(("rate", "status"), [(999, 0), (1000, 1)])
def test_the_record_is_the_authority(rate, status):
    job("Failed", "first", SOUND, "last")
    result = trainbench(*SUBMIT, "--", *QUICK, "--thresholds", limit(rate), status=status)
    assert result.stdout.startswith("first\nlast\n")
    assert stored_record()["metrics"]["images_per_sec"] == 1000
    assert codes(stored_record(), "warning") == ["job_failed"]


def test_a_missed_target_fails_without_a_table():
    missed = record(workload={"ranks": 1, "target_accuracy": 0.9}, metrics={"eval_accuracy": 0.5})
    job("Complete", missed)
    trainbench(*SUBMIT, "--", *QUICK, "--target-accuracy", 0.9, status=1)


def test_by_default_the_record_is_standard_output():
    job("Complete", "first", SOUND)
    result = trainbench(*SUBMIT[:-2], "--", *QUICK)
    assert json.loads(result.stdout)["status"] == "ok"
    assert "first\n" in result.stderr
    assert "schema" not in result.stderr


def test_a_control_plane_may_be_away():
    job("Complete", SOUND)
    for verb in ("get", "logs", "delete"):
        write(f"{verb}.sh", f"rm {verb}.sh; echo connection refused >&2; exit 1")
    trainbench(*SUBMIT, "--", *QUICK)
    assert stored_record()["problems"] == []
    assert calls().count("delete") == 2


def test_a_failed_record_says_what_was_meant_to_run():
    write("create.sh", "echo quota exceeded >&2; exit 1")
    trainbench(*SUBMIT, "--nodes", 4, "--", *QUICK, "--series", "s", "--label", "a=b", status=3)
    failed = stored_record()
    assert codes(failed) == ["job_refused"]
    assert "quota exceeded" in failed["problems"][0]["message"]
    assert failed["workload"] == {"engine": "trainbench", "model": "mnist-mlp", "nodes": 4}
    assert (failed["build"]["version"], failed["series"], failed["labels"]) == (
        "2.6.0",
        "s",
        {"a": "b"},
    )


@pytest.mark.parametrize(
    ("words", "client"),
    [
        (["slurm"], "sbatch"),
        (["kubernetes"], "kubectl"),
        (["sagemaker", "--role", ROLE, "--s3-output", "s3://a", "--instance-type", "a.b"], "aws"),
    ],
)
def test_a_missing_client_is_named(words, client):
    result = trainbench("job", *words, *SUBMIT[2:], "--", *QUICK, status=2, env={"PATH": "/absent"})
    assert f"cannot start '{client}'" in result.stderr
    assert codes(stored_record()) == ["bad_input"]
    assert not list(Path().glob(".trainbench*"))


def test_a_client_that_hangs_is_timed_out():
    write("get.sh", "sleep 999")
    trainbench(*SUBMIT, "--timeout", "2s", "--", *QUICK, status=124)
    assert stored_record()["status"] == "timeout"
    assert "delete" in calls()


@pytest.mark.parametrize("verb", ["create", "get"])
def test_interruptions_do_not_stop_the_cleaning_up(verb):
    write(f"{verb}.sh", "sleep 999")
    write("delete.sh", "rm delete.sh; sleep 999")
    with started([PROGRAM, *SUBMIT, "--", *QUICK], "out") as process:
        eventually(lambda: verb in calls())
        assert codes(stored_record()) == ["unfinished"]
        process.send_signal(signal.SIGTERM)
        eventually(lambda: not Path("delete.sh").exists())
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 3
    assert calls().count("delete") == 2
    assert [problem["code"] for problem in stored_record()["problems"]] == ["interrupted"]


def test_a_closed_pipe_loses_nothing():
    job("Complete", "first", SOUND)
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([PROGRAM, *SUBMIT, "--", *QUICK], stdout=writer, stderr=writer, check=True)
    os.close(writer)
    assert "delete" in calls()


def test_a_job_that_cannot_be_removed_is_reported():
    job("Complete", SOUND)
    write("delete.sh", "echo forbidden >&2; exit 1")
    result = trainbench(*SUBMIT, "--namespace", "n", "--", *QUICK)
    assert "remove it with: kubectl delete jobs.batch/trainbench-mnist-mlp-" in result.stderr
    assert codes(stored_record(), "warning") == ["job_not_stopped"]
