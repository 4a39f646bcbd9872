"""A busy machine is named as the cause. The tests make one busy, and never need an idle one."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.program import trainbench
from support.runs import BUSY, codes, mpirun, stored_record

pytestmark = pytest.mark.skipif(
    not Path("/proc/self/schedstat").exists(), reason="this kernel does not count waits"
)

RUN = ("run", "mnist-cnn", "--device=cpu", "--steps=30", "--warmup=0", "--output=record.json")


@pytest.fixture
def crowded_cpu():
    """Confines this process and its children to one CPU, and keeps that busy."""
    permitted = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(permitted)})
    # Each ends by itself if this process is killed.
    spin = ["sh", "-c", "while kill -0 $PPID; do :; done"]
    spinners = [subprocess.Popen(spin) for _ in range(2)]
    yield max(permitted)
    for spinner in spinners:
        spinner.kill()
        spinner.wait()
    os.sched_setaffinity(0, permitted)


def test_a_run_names_it_first(crowded_cpu):
    stderr = trainbench(*RUN, "--threads=1").stderr
    record = stored_record()
    assert record["status"] == "ok"
    assert codes(record, "warning")[0] in BUSY
    assert "of the CPU time that trainbench wanted" in stderr
    [rank] = record["ranks"]
    assert rank["affinity"] == str(crowded_cpu)
    assert 0.3 < rank["cpu_denied_fraction"] == record["metrics"]["cpu_denied_fraction"] < 1


def test_one_rank_speaks_for_its_host(crowded_cpu):
    mpirun(RUN, RUN)
    record = stored_record()
    [problem] = [each for each in record["problems"] if each["code"] in BUSY]
    worst = record["ranks"][problem["rank"]]
    assert worst["cpu_denied_fraction"] == record["metrics"]["cpu_denied_fraction"]
    assert [rank["affinity"] for rank in record["ranks"]] == [str(crowded_cpu)] * 2


@pytest.mark.usefixtures("crowded_cpu")
def test_doctor_does_not_call_it_fit():
    printed = trainbench("doctor", "--device=cpu").stdout
    assert "too busy to measure" in printed
    assert "fit to measure" not in printed
    findings = json.loads(
        trainbench("doctor", "--device=cpu", "--strict", "--json", status=3).stdout
    )
    assert BUSY & set(codes(findings, "warning"))
