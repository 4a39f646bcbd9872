"""A framework does the same work as our kernels, and is held to the same checks.

The framework is PyTorch, unless scripts/check-tensorflow.sh names TensorFlow's Python.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.program import PROGRAM, refusal, trainbench, verdict, write
from support.pythons import on_each_step, plant
from support.runs import (
    batch_with_nan,
    codes,
    damped_weights,
    distance,
    idx_folder,
    mpirun,
    run,
    stored_record,
)
from support.suites import is_running, wait_for

PYTHON = os.environ.get("TENSORFLOW_PYTHON", sys.executable)
NAME = "tensorflow" if "TENSORFLOW_PYTHON" in os.environ else "pytorch"
LIBRARY = {"pytorch": "torch", "tensorflow": "tensorflow"}[NAME]
ENGINE = (f"--engine={NAME}", f"--python={PYTHON}")
QUICK = ("mnist-mlp", "--steps=5", "--warmup=0", "--threads=1")


@pytest.mark.parametrize("ranks", [None, 2])
def test_it_learns_mnist(test_data, ranks):
    words = ("mnist-mlp", "--data", test_data / "mnist", "--epochs=2", "--threads=1")
    record = run(*words, *ENGINE, ranks=ranks)
    assert record["workload"]["engine"] == f"trainbench-{NAME}"
    assert (record["workload"]["ranks"], record["metrics"]["images"]) == (ranks or 1, 120000)
    assert record["metrics"]["eval_accuracy"] >= 0.95


def test_the_cnn_learns_mnist(test_data):
    words = ("mnist-cnn", "--data", test_data / "mnist", "--epoch-size=6400")
    assert run(*words, *ENGINE)["metrics"]["eval_accuracy"] >= 0.9


# 101 images leave the last step of 25 a rank one image, and the other rank none.
@pytest.mark.parametrize(
    ("ranks", "more"), [(None, ["--optimizer=adadelta", "--label-smoothing=0.1"]), (2, [])]
)
def test_it_ends_with_the_native_weights(ranks, more):
    words = ("mnist-mlp", "--data", idx_folder(), "--epochs=2", "--batch-size=25", "--warmup=3")
    words += ("--threads=1", *more)
    native = run(*words, "--save=native", ranks=ranks)
    record = run(*words, "--save=framework", *ENGINE, ranks=ranks)
    assert distance("native", "framework") < 2e-5
    for metric in ("images", "steps", "train_loss", "train_accuracy", "eval_top5_accuracy"):
        assert record["metrics"][metric] == pytest.approx(native["metrics"][metric], rel=1e-4)
    assert record["workload"] == {
        **native["workload"],
        "engine": f"trainbench-{NAME}",
        "revision": 1,
    }
    assert (record["hardware"], record["hosts"]) == (native["hardware"], native["hosts"])


def test_the_cnn_is_the_native_one():
    words = ("mnist-cnn", "--data", idx_folder(), "--lr=0")
    losses = [run(*words, *more)["metrics"]["eval_loss"] for more in ((), ENGINE)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_a_step_of_resnet50_is_the_native_one():
    words = ("resnet50", "--image-size=64", "--batch-size=4", "--classes=10")
    before = damped_weights(*words)
    words += ("--steps=1", "--warmup=1", "--lr=0.1", "--weights=damped")
    native = run(*words, "--save=native")["metrics"]["train_loss"]
    assert run(*words, "--save=ours", *ENGINE)["metrics"]["train_loss"] == pytest.approx(
        native, 1e-4
    )
    one, other = load_file("native"), load_file("ours")
    for name in ("conv1.weight", "layer2.0.conv2.weight", "layer3.0.bn1.running_var", "fc.bias"):
        moved = np.linalg.norm(one[name] - before[name])
        assert np.linalg.norm(other[name] - one[name]) < 0.03 * moved, name


def test_the_record_has_the_real_version_and_warns_of_a_wrong_tag():
    program = f"import {LIBRARY}; print({LIBRARY}.__version__)"
    real = subprocess.check_output([PYTHON, "-c", program], text=True).strip()
    variables = {"MKL_DYNAMIC": "false", "TORCH_API_TOKEN": "hunter2", "HF_TOKEN": "hunter2"}
    record = run(*QUICK, *ENGINE, "--precision=bf16", f"--image=a/{NAME}:1.2.0", env=variables)
    assert record["build"]["version"] == record["libraries"][LIBRARY] == real
    assert "version_mismatch" in codes(record, "warning")
    assert any(package.startswith("numpy==") for package in record["packages"])
    assert record["environment"]["MKL_DYNAMIC"] == "false"
    assert "hunter2" not in json.dumps(record)
    assert record["settings"]["compile"] is False
    assert "compiled_steps" not in record["metrics"]


def test_compilation_is_proved():
    words = ("mnist-mlp", "--steps=5", "--warmup=0", "--threads=1")
    record = run(*words, *ENGINE, "--compile", ranks=2)
    assert record["settings"]["compile"] is True
    assert record["metrics"]["compiled_steps"] == 5
    assert record["metrics"]["compiled_graphs"] >= 1
    # Even with no warm-up, compiling is not timed.
    assert record["metrics"]["train_seconds"] < record["metrics"]["startup_seconds"]
    native = run(*words, ranks=2)["metrics"]["train_loss"]
    assert record["metrics"]["train_loss"] == pytest.approx(native, rel=1e-4)


def test_a_compiler_that_is_turned_off_is_caught():
    variables = {"TORCHDYNAMO_DISABLE": "1"}
    if NAME == "tensorflow":
        code = "import tensorflow; tensorflow.config.run_functions_eagerly(True)"
        variables = {"PYTHONPATH": plant("site", "eager", code=code)}
    assert codes(run(*QUICK, *ENGINE, "--compile", env=variables, status=3)) == ["not_compiled"]


def test_a_loss_that_is_not_finite_is_invalid():
    record = run(*QUICK, *ENGINE, "--data", batch_with_nan(8, 3), "--batch-size=8", status=3)
    assert codes(record) == ["non_finite_loss"]


def test_a_dead_network_is_never_right():
    run(*QUICK, "--save=dead")
    weights = {name: np.zeros_like(values) for name, values in load_file("dead").items()}
    save_file(weights, "dead")
    record = run(*QUICK, *ENGINE, "--weights=dead", "--lr=0")
    assert record["metrics"]["train_accuracy"] == 0


@pytest.mark.parametrize(
    ("statement", "code", "cause"),
    [
        ("count > 3 and os.kill(os.getpid(), 9)", "framework_died", "by signal 9"),
        ("count > 3 and os._exit(0)", "framework_died", "exited with status 0"),
        ("count > 3 and 1 / 0", "framework_error", "ZeroDivisionError"),
    ],
)
def test_a_worker_that_breaks_leaves_a_record(statement, code, cause):
    site = plant("site", "breaks", code=on_each_step(statement))
    record = run(*QUICK, *ENGINE, env={"PYTHONPATH": site}, status=3)
    assert codes(record) == [code]
    assert cause in record["problems"][0]["message"]


def test_a_worker_that_dies_on_one_rank_ends_the_job():
    site = plant("site", "breaks", code=on_each_step("count > 3 and os._exit(7)"))
    words = ("run", *QUICK, *ENGINE, "--device=cpu", "--output=record.json")
    mpirun(words, ({"PYTHONPATH": site}, *words), status=3)
    assert stored_record()["status"] == "failed"


@pytest.mark.parametrize(("ending", "status"), [("--timeout=2s", 124), ("--stall-timeout=2s", 3)])
def test_a_worker_that_hangs_is_ended(ending, status):
    script = "case $1 in -c) exit;; esac; sleep 600 & echo $! >pid; wait"
    write("python", f"#!/bin/sh\n{script}\n").chmod(0o755)
    run(*QUICK, ENGINE[0], "--python=./python", ending, status=status)
    wait_for(lambda: not is_running(int(Path("pid").read_text())))


def test_a_worker_does_not_outlive_a_killed_run():
    note = "count == 3 and print(os.getpid(), file=open('pid', 'w'), flush=True)"
    site = plant("site", "notes", code=on_each_step(f"{note}; count > 3 and time.sleep(600)"))
    words = [PROGRAM, "run", *QUICK, *ENGINE, "--device=cpu"]
    with subprocess.Popen(words, env={**os.environ, "PYTHONPATH": site}) as job:
        wait_for(lambda: Path("pid").exists() and Path("pid").read_text())
        time.sleep(0.2)
        job.send_signal(signal.SIGKILL)
    wait_for(lambda: not is_running(int(Path("pid").read_text())))


def test_a_planted_package_is_named_and_its_chatter_stays_out_of_the_record():
    plant("site", "aaa-unused")
    site = plant("site", "slow-hook", code=on_each_step("print('hello'); time.sleep(0.2)"))
    command = " ".join([PROGRAM, "run", *QUICK, *ENGINE, "--device=cpu", "--output=- 2>errors"])
    sides = ("--baseline", command, "--candidate", f"PYTHONPATH={site} {command}")
    [comparison] = verdict("ab", *sides, "--pairs=1", "--noise=10%", status=1)["comparisons"]
    assert comparison["cause"] == {
        "field": "libraries.slow-hook",
        "before": "(none)",
        "after": "1.0",
    }
    assert "packages.aaa-unused" in [each["field"] for each in comparison["differences"]]
    assert "hello" in Path("errors").read_text()


def test_a_gpu_that_is_missing_is_never_a_cpu_run():
    record = run(*QUICK, *ENGINE, device="cuda", status=3, env={"CUDA_VISIBLE_DEVICES": ""})
    assert codes(record) == ["no_gpu"]


def test_a_missing_framework_or_python_is_an_error():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    words = ("run", *QUICK, ENGINE[0], "--output=record.json")
    assert f"has no module '{LIBRARY}'" in refusal(*words, "--python=bare/bin/python")
    assert stored_record()["status"] == "failed"
    assert "cannot start" in refusal(*words, "--python=./absent")
    assert "needs Python" in refusal(*words, env={"PATH": "/nowhere"})
    trainbench("run", *QUICK, "--output=record.json", env={"PATH": "/nowhere"})
    assert "packages" not in stored_record()


@pytest.mark.parametrize(
    "option",
    [
        *["--no-fuse", "--fusion=none", "--no-graph", "--no-tune", "--cpu-conv=direct"],
        *["--profile", "--trace=t", "--checkpoint=c", "--capture=c", "--comm=mpi"],
        *["--mode=infer", "--allreduce-16bit", "--tuning-cache=off"],
    ],
)
def test_an_option_that_it_cannot_honour_is_refused(option):
    message = refusal("run", *QUICK, *ENGINE, option)
    assert "cannot honour" in message
    assert option.split("=")[0] in message


@pytest.mark.parametrize("option", ["--compile", "--cuda-graph", "--no-channels-last"])
def test_a_frameworks_option_is_refused_in_a_native_run(option):
    assert f"{option} needs --engine pytorch" in refusal("run", *QUICK, option)
