"""What the tests of `job` and `train` share."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from support.program import trainbench, write

QUICK = ("mnist-mlp", "--device", "cpu", "--threads", "1", "--warmup", "0", "--steps", "5")
ENDLESS = (*QUICK[:-1], "1000000000")
# Each would run a command, end a word or open a directive, were it ever taken for code.
AWKWARD = {
    "shell": "$(touch injected) `touch injected`; 'a' \"b\" \\ * ~ $HOME",
    "lines": "one\n#SBATCH --requeue\r\n#PBS -l nodes=9\ttwo",
    "kubelet": "$(PATH) $$ {{x}}: - é",
    "json": '["a", null]',
}
LABELS = [word for name, text in AWKWARD.items() for word in ("--label", f"{name}={text}")]
# Tests start more ranks than there are cores.
SHARED_CORES = {"OMPI_MCA_mpi_yield_when_idle": "1", "OMP_WAIT_POLICY": "passive"}
LOOPBACK = {
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    **SHARED_CORES,
}
IMAGE = "registry.example/pytorch-training:2.6.0-cpu-py312"
ROLE = "arn:aws:iam::123456789012:role/nightly"
SAGEMAKER = ("--role", ROLE, "--s3-output", "s3://bucket/jobs", "--instance-type", "p3.16xlarge")
NEEDED = {
    "slurm": (),
    "kubernetes": ("--image", IMAGE),
    "sagemaker": ("--image", IMAGE, *SAGEMAKER),
}


def printed(platform, *words):
    return trainbench("job", platform, *NEEDED[platform], *words).stdout


def limit(rate):
    """A table that asks for this many images a second."""
    tables = [{"metric": "images_per_sec", "above": rate}]
    return write(f"above-{rate:.0f}.json", {"schema": 1, "tables": tables})


def two_node_suite(launcher, **more):
    entry = {"models": QUICK[0], "nodes": [1, 2], "options": QUICK[1:]}
    suite = {"launcher": launcher, "thresholds": limit(1).name, "entries": [entry], **more}
    return write("suite.json", {"schema": 1, "name": "night", **suite})


def sound_node_counts():
    """Of the records that a suite left."""
    found = [json.loads(path.read_text()) for path in Path("results").rglob("*.json")]
    return sorted(one["workload"]["nodes"] for one in found if one.get("status") == "ok")


def container(base, hyperparameters, hosts=("algo-1",), host="algo-1", channels=()):
    """Lays out /opt/ml as SageMaker does."""
    config = Path(base, "input/config")
    write(config / "hyperparameters.json", hyperparameters)
    resources = {"current_host": host, "hosts": list(hosts), "network_interface_name": "eth0"}
    write(config / "resourceconfig.json", resources)
    write(
        config / "inputdataconfig.json", {name: {"TrainingInputMode": "File"} for name in channels}
    )
    for folder in ("model", "output/data"):
        Path(base, folder).mkdir(parents=True, exist_ok=True)
    return Path(base).resolve()


def eventually(condition, seconds=90):
    """Waits for `condition` to give something. The limit only tells a hang from a slow machine."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def is_training(record):
    """Whether the run that keeps this record has got past its start."""
    with contextlib.suppress(OSError):
        return '"batch_size"' in Path(record).read_text()
    return False


@contextlib.contextmanager
def started(words, log, env=None):
    """A process, which is stopped with its group on the way out."""
    with Path(log).open("a") as output:
        process = subprocess.Popen(
            [str(word) for word in words],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
            start_new_session=True,
        )
    try:
        yield process
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if process.poll() is None:
                os.killpg(process.pid, number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(10)
