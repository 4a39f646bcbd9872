"""Launchers, time limits, interruptions, and suites that run at once."""

import contextlib
import json
import os
import signal
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cluster import Cluster
from support.program import PROGRAM, record, refusal, write
from support.runs import MPIRUN, codes
from support.suites import (
    TINY,
    a_day_passes,
    is_running,
    night,
    prints,
    program_on_path,
    reasons,
    records,
    start,
    suite,
    verdicts,
    wait_for,
)

ANY_RATE = {"schema": 1, "tables": [{"metric": "images_per_sec", "above": 0}]}
MPI = {"kind": "mpirun", "ranks_per_node": 2, "options": MPIRUN[1:]}
DAEMON = "(setsid sh -c 'echo $$ >> pids; exec sleep 600' &)"


def pids():
    return Path("pids").read_text().split() if Path("pids").exists() else []


def none_is_left(count):
    assert len(pids()) == count
    return not any(map(is_running, pids()))


def test_a_time_limit_ends_daemons_and_what_ignores_sigterm():
    deaf = "setsid sh -c 'trap \"\" TERM; echo $$ >> pids; exec sleep 600' &"
    suite(
        {"name": "stuck", "command": f"{prints(500)}; {DAEMON}; {deaf} wait", "timeout": "2s"},
        {"name": "next", "command": prints(500)},
    )
    result = night(status=124)
    assert verdicts(result) == {"stuck": "invalid", "next": "pass"}
    assert "time limit of 2s" in reasons(result)
    assert records(result)[0]["status"] == "timeout"
    assert none_is_left(2)


def test_what_a_run_leaves_behind_does_not_slow_the_next():
    suite(
        {"name": "x", "command": f"{DAEMON}; until [ -s pids ]; do sleep .01; done; {prints(500)}"}
    )
    night()
    assert none_is_left(1)


def test_ranks_end_when_mpirun_is_lost():
    rank = 'echo $$ >> pids; until [ "$(wc -l < pids)" = 2 ]; do sleep .01; done; '
    suite({"name": "x", "command": rank + "kill -KILL $PPID; exec sleep 600"}, launcher=MPI)
    assert "status 137" in reasons(night(status=3))
    assert none_is_left(2)


def test_mpirun():
    write("t.json", ANY_RATE)
    write("hosts", "localhost slots=2\n")
    entry = {"models": "mnist-mlp", "options": TINY, "environment": {"NCCL_ALGO": "a b"}}
    suite(entry, launcher={**MPI, "hostfile": "hosts"}, thresholds="t.json")
    result = night()
    [stored] = records(result)
    assert stored["workload"]["ranks"] == 2
    assert "throughput" in Path(result["entries"][0]["log"]).read_text()
    # Oversubscribed or not, two nodes' worth of ranks on one host is no two-node result.
    crowded = {**MPI, "ranks_per_node": 1, "options": [*MPIRUN[1:], "--map-by", "slot"]}
    suite({**entry, "nodes": 2}, launcher=crowded, thresholds="t.json")
    assert "to have 2 nodes, but the run had 1" in reasons(night(status=3))


def test_one_node_and_two_by_a_hostfile():
    with contextlib.ExitStack() as stack:
        try:
            cluster = stack.enter_context(Cluster(2))
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces cannot be made here")
        words = cluster.mpirun(slots=2)
        enter, options = words[:4], words[5:-2]
        launcher = {"kind": "mpirun", "options": options, "hostfile": words[-1]}
        write("t.json", ANY_RATE)
        entry = {"models": "mnist-mlp", "nodes": [1, 2], "options": TINY}
        suite(entry, launcher=launcher, thresholds="t.json")
        ran = subprocess.run(
            [*enter, PROGRAM, "suite", "suite.json", "--json"], capture_output=True
        )
        assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout)
    one, two = records(result)
    assert [host["name"] for host in two["hosts"]] == ["host1", "host2"]
    rates = [stored["metrics"]["images_per_sec_per_node"] for stored in (one, two)]
    assert result["scaling"][0]["value"] == pytest.approx(rates[1] / rates[0])


@pytest.mark.parametrize(
    ("script", "status", "problem"),
    [
        ("cat now; exit 1", 0, "exit_status"),
        ("echo no such partition >&2; exit 1", 3, "no_record"),
        ("echo welcome", 3, "no_record"),
        ("cat now other", 3, "no_record"),
        ("cat old", 3, "stale_record"),
        ("cat undated", 3, "stale_record"),
        ("cat unfinished", 3, "unfinished"),
    ],
)
def test_under_a_launcher_the_record_is_the_authority(script, status, problem, monkeypatch):
    now = datetime.now(UTC).isoformat()
    unfinished = [{"code": "unfinished", "severity": "error", "message": "it has not ended"}]
    for name, contents in {
        "now": record(started_at=now),
        "other": record(999.0, started_at=now),
        "old": record(started_at="2020-01-01T00:00:00Z"),
        "undated": record(),
        "unfinished": record(started_at=now, status="failed", problems=unfinished),
    }.items():
        write(name, json.dumps(contents) + "\n")
    program_on_path("srun", script, monkeypatch)
    suite({"models": "resnet50"}, launcher="srun")
    result = night(status=status)
    assert codes(records(result)[0], "error" if status else "warning") == [problem]
    assert "partition" not in script or "no such partition" in reasons(result)


@pytest.mark.parametrize(("ending", "problem"), [("exit 1", "exit_status"), ("", "unfinished")])
def test_a_local_run_that_dies(ending, problem):
    killed = '& until grep -qs unfinished "${@: -1}"; do sleep .01; done; kill -KILL $!; exit 0'
    body = f"; {ending}" if ending else killed
    write("wrapper", f'#!/bin/bash\n{PROGRAM} "$@" {body}\n').chmod(0o755)
    entry = {"models": "mnist-mlp", "options": TINY if ending else ["--threads", 1]}
    suite(entry, launcher={"kind": "local", "program": "./wrapper"})
    assert codes(records(night(status=3))[0]) == [problem]


DOCKER = """
printf '%s\\n' "$@" > "docker-$1"
[ "$1" = rm ] && exec kill "$(cat container)"
[ -e container ] && exec sleep 600
while [ "$1" != trainbench ]; do shift; done
exec "$TRAINBENCH_PROGRAM" "${@:2}"
"""


def test_a_container_is_named_and_removed_at_its_time_limit(monkeypatch):
    program_on_path("docker", DOCKER, monkeypatch)
    write("t.json", ANY_RATE)
    top = {
        "launcher": {"kind": "container", "options": ["--gpus", "all"]},
        "images": "team/pytorch:2.6.0",
        "environment": {"TRAINBENCH_PROGRAM": PROGRAM},
        "thresholds": "t.json",
    }
    suite({"models": "mnist-mlp", "options": TINY}, **top)
    assert records(night())[0]["build"]["version"] == "2.6.0"
    assert not Path("docker-rm").exists()

    # As under a daemon, the container is no descendant of its client.
    with subprocess.Popen(["sleep", "600"]) as container:
        try:
            write("container", str(container.pid))
            suite({"models": "mnist-mlp", "timeout": "2s"}, **top)
            night(status=124)
            assert container.wait(60) == -signal.SIGTERM
        finally:
            container.kill()
    name = Path("docker-rm").read_text().split()[-1]
    assert Path("docker-run").read_text().split()[:11] == [
        *("run", "--rm", "--name", name, "--env", "TRAINBENCH_PROGRAM", "--gpus", "all"),
        *("team/pytorch:2.6.0", "trainbench", "run"),
    ]


def stalling_suite(first=500, **top):
    """Three entries that note their turns; the second stalls until there is a file `go`."""
    stall = f"[ -e go ] || {{ echo stalled; {DAEMON}; sleep 600; }}; "
    suite(
        {"name": "a", "command": f"printf a >> turns; {prints(first)}"},
        {"name": "b", "command": f"printf b >> turns; {stall}{prints(500)}"},
        {"name": "c", "command": f"printf c >> turns; {prints(500)}"},
        **top,
    )


def interrupt(how=signal.SIGINT):
    with start(start_new_session=True) as process:
        wait_for(pids)
        os.killpg(process.pid, how)
        output = process.communicate(timeout=60)[0]
    wait_for(lambda: none_is_left(1))
    write("go", "")
    return process.returncode, output


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_night_resumes(how):
    stalling_suite()
    status, output = interrupt(how)
    if how != signal.SIGKILL:
        assert status == 3
        assert verdicts(json.loads(output)) == {"a": "pass", "b": "invalid", "c": "invalid"}
    result = night()
    assert Path("turns").read_text() == "abbc"
    [folder] = Path("results").glob("2*")
    [kept] = folder.glob("*.interrupted-1.log")
    assert "stalled" in kept.read_text()
    assert codes(records(result)[1], "warning") == ["restarted"]
    assert night()["group"] != result["group"]


def test_resuming_does_not_try_a_failed_entry_again():
    stalling_suite(first="500; test -e go")
    interrupt()
    assert verdicts(night("--resume", status=3))["a"] == "invalid"
    assert Path("turns").read_text() == "abbc"


def test_a_changed_suite_is_not_mixed_in_but_limits_may_be_mended():
    stalling_suite()
    interrupt()
    stalling_suite(environment={"A": 1})
    assert "another suite file" in refusal("suite", "suite.json", "--resume")
    assert "is not resumed" in night()["notes"][0]
    assert Path("turns").read_text() == "ababc"
    stalling_suite(thresholds=str(write("t.json", ANY_RATE)))
    assert "resumed the interrupted night" in night()["notes"][0]
    assert Path("turns").read_text() == "ababcbc"


@pytest.mark.parametrize(
    ("days", "options", "turns"),
    [(1, [], "ababc"), (1, ["--resume"], "abbc"), (0, ["--fresh"], "ababc")],
)
def test_last_nights_results_are_not_tonights(days, options, turns):
    stalling_suite()
    interrupt()
    if days:
        a_day_passes()
    night(*options)
    assert Path("turns").read_text() == turns
    night()
    assert Path("turns").read_text() == turns + "abc"


def test_suites_share_a_folder_but_one_does_not_run_twice_at_once():
    command = f"echo $$ >> pids; until [ -e go ]; do sleep .02; done; {prints(500)}"
    suite({"name": "x", "command": command})
    processes = [start("--commit", commit) for commit in "aab"]
    try:
        wait_for(lambda: len(pids()) >= 2 and any(p.poll() is not None for p in processes))
    finally:
        write("go", "")
        results = [json.loads(process.communicate(timeout=60)[0]) for process in processes]
    assert sorted(result["verdict"] for result in results[:2]) == ["error", "pass"]
    assert "is running already" in reasons(results[0]) + reasons(results[1])
    commits = [stored["build"]["commit"] for result in results for stored in records(result)]
    assert commits == ["a", "b"]
    assert len(list(Path("results").glob("*/2*.json"))) == 2
