"""`job slurm` on a real Slurm: a controller and two nodes, each in a network namespace."""

import contextlib
import json
import os
import re
import signal
from pathlib import Path

import pytest

from cluster import Cluster
from platforms.machines import Machine, address
from support.jobs import (
    AWKWARD,
    ENDLESS,
    LABELS,
    QUICK,
    SHARED_CORES,
    eventually,
    is_training,
    limit,
    sound_node_counts,
    started,
    two_node_suite,
)
from support.program import PROGRAM, trainbench, write
from support.runs import codes, stored_record

CONFIG = """ClusterName=test
SlurmctldHost=head({head})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
TmpFS=/dev/shm
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
GresTypes=gpu
NodeName=node1 NodeAddr={one} CPUs=2 Gres=gpu:2
NodeName=node2 NodeAddr={two} CPUs=2 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES
PartitionName=closed Nodes=ALL State=DOWN
"""
SUBMIT = (PROGRAM, "job", "slurm", "--submit", "--output", "record.json")


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    addresses = {"head": address("head"), "one": address(1), "two": address(2)}
    config = write(folder / "slurm.conf", CONFIG.format(folder=folder, **addresses))
    # Any device serves for Slurm to count and hand out.
    write(folder / "gres.conf", "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
    # No control group is used, but slurmd would fail to detect their version in a namespace.
    write(folder / "cgroup.conf", "CgroupPlugin=cgroup/v1\n")
    write(folder / "munge.key", os.urandom(128)).chmod(0o600)
    with (
        Cluster(2) as cluster,
        contextlib.ExitStack() as stack,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [
            name for name in os.environ if name.startswith(("SLURM", "SBATCH", "SQUEUE", "SCANCEL"))
        ]:
            patch.delenv(name)
        for name, value in {
            "SLURM_CONF": str(config),
            "OMPI_MCA_pml": "ob1",
            **SHARED_CORES,
        }.items():
            patch.setenv(name, value)
        names = {"head": "head", 1: "node1", 2: "node2"}
        machines = {
            host: Machine(cluster, host, name, folder / name) for host, name in names.items()
        }
        head = machines["head"]
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        munged = head.words(
            "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files
        )
        stack.enter_context(started(munged, folder / "munged.log"))
        eventually((folder / "munge.socket").exists)
        for host, machine in machines.items():
            daemon = "slurmctld" if host == "head" else "slurmd"
            stack.enter_context(
                started(machine.words(daemon, "-D"), folder / f"{machine.name}.log")
            )
        eventually(
            lambda: (
                head.run("sinfo", "-hp", "main", "-o", "%D %t", status=None).stdout == "2 idle\n"
            ),
            40,
        )
        yield head


@pytest.fixture(autouse=True)
def nothing_is_left(slurm):
    yield
    eventually(lambda: slurm.run("squeue", "--noheader").stdout == "", 30)
    assert not list(Path().rglob(".trainbench*"))


def shown(slurm, log):
    number = re.search(r"number (\d+)", log)[1]
    return slurm.run("scontrol", "show", "job", number).stdout


@contextlib.contextmanager
def endless(slurm):
    with started(slurm.words(*SUBMIT, "--nodes", 2, "--", *ENDLESS), "log") as process:
        eventually(lambda: any(map(is_training, Path().glob(".trainbench-*/record.json"))))
        yield process


def test_a_printed_script_runs(slurm):
    write("job.sh", trainbench("job", "slurm", "--nodes", 2, "--", "run", *QUICK).stdout)
    slurm.run("sbatch", "--wait", "job.sh")
    (path,) = Path().glob("*.json")
    assert stored_record(path)["workload"]["nodes"] == 2


def test_a_printed_script_can_gate_and_log_its_record(slurm):
    words = ("--nodes", 2, "--output", "-", "--", *QUICK, *LABELS, "--thresholds", limit(1e12))
    write("job.sh", trainbench("job", "slurm", *words).stdout)
    slurm.run("sbatch", "--wait", "--output=log", "job.sh", status=1)
    assert json.loads(trainbench("import", "log").stdout)["labels"] == AWKWARD


def test_submit(slurm, monkeypatch):
    defaults = ("env", "SBATCH_REQUEUE=1", "SQUEUE_PARTITION=closed")
    comment = AWKWARD["shell"] + " #x"
    options = ("--nodes", 2, "--gpus-per-node", 2, "--name", "Night $(1)", "--timeout", "5m")
    extras = ("--sbatch", f"comment={comment}", "--env", f"NCCL_NOTE={AWKWARD['shell']}")
    result = slurm.run(
        *defaults, *SUBMIT, *options, *extras, "--", "run", *QUICK, *LABELS, "--series", ":"
    )
    assert result.stdout.count("throughput") == 1
    record = stored_record()
    assert [(host["name"], host["ranks"]) for host in record["hosts"]] == [
        ("node1", [0, 1]),
        ("node2", [2, 3]),
    ]
    assert (record["labels"], record["series"]) == (AWKWARD, ":")
    assert record["environment"]["nccl_note"] == AWKWARD["shell"]
    job = shown(slurm, result.stderr)
    for field in (
        "JobName=night-1-",
        "Requeue=0",
        "TimeLimit=00:05:00",
        "gpu:2",
        f"Comment={comment}",
    ):
        assert field in job
    assert not Path("injected").exists()


@pytest.mark.parametrize("folder", ["a b%j 'c'", "back\\slash%j"])
def test_a_missed_limit_from_an_awkward_folder(slurm, folder, monkeypatch):
    Path(folder).mkdir()
    monkeypatch.chdir(folder)
    result = slurm.run(*SUBMIT, "--", *QUICK, "--thresholds", limit(1e12), status=1)
    assert "throughput" in result.stdout
    assert stored_record()["status"] == "ok"


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["--partition", "absent", "--", *QUICK], "job_refused", "invalid partition"),
        (["--program", "/absent", "--", *QUICK], "job_failed", "FAILED"),
        (["--program", "/bin/true", "--", *QUICK], "no_record", "COMPLETED"),
        (["--nodes", 2, "--", *QUICK, "--data", "absent"], "bad_input", "absent"),
    ],
)
def test_failures_name_their_cause(slurm, words, code, message):
    slurm.run(*SUBMIT, *words, status=3)
    assert codes(stored_record()) == [code]
    assert message in stored_record()["problems"][0]["message"]


def test_as_a_suites_launcher(slurm):
    slurm.run(PROGRAM, "suite", two_node_suite({"kind": "slurm", "ranks_per_node": 2}))
    assert sound_node_counts() == [1, 2]


def test_a_job_that_never_starts_is_cancelled(slurm):
    result = slurm.run(
        *SUBMIT, "--partition", "closed", "--timeout", "4s", "--", *QUICK, status=124
    )
    assert "PENDING (PartitionDown)" in stored_record()["problems"][0]["message"]
    assert "JobState=CANCELLED" in shown(slurm, result.stderr)


def test_sigterm_cancels_and_keeps_what_was_measured(slurm):
    with endless(slurm) as process:
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 3
    assert codes(stored_record())[0] == "interrupted"
    assert stored_record()["workload"]["ranks"] == 2
    assert "JobState=CANCELLED" in shown(slurm, Path("log").read_text())


def test_a_lost_node_is_not_retried(slurm):
    with endless(slurm) as process:
        slurm.run("scontrol", "update", "NodeName=node2", "State=DOWN", "Reason=test")
        assert process.wait(90) == 3
    slurm.run("scontrol", "update", "NodeName=node2", "State=RESUME", status=None)
    assert stored_record()["status"] == "failed"
    assert "JobState=NODE_FAIL" in shown(slurm, Path("log").read_text())
