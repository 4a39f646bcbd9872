"""Runs that are stopped, in every way, and then go on to the weights of an unbroken one."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from support.program import PROGRAM, refusal, trainbench, write
from support.runs import (
    MPIRUN,
    batch_with_nan,
    codes,
    distance,
    idx_folder,
    rank_words,
    run,
    stored_record,
)

FILE = Path("saved/checkpoint.safetensors")
MLP = ("mnist-mlp", "--warmup=0", "--threads=1", "--batch-size=8")
RESNET = ("resnet50", "--warmup=0", "--threads=1", "--batch-size=2", "--image-size=32")
SAVING = ("--checkpoint=saved", "--resume")


def saved_step():
    with safe_open(FILE, "numpy") as file:
        return int(file.metadata()["steps"])


def start(*words, ranks=None):
    command = ("run", *words, *SAVING, "--device=cpu", "--output=record.json")
    launch = [*MPIRUN, *rank_words(*[command] * ranks)] if ranks else [PROGRAM, *map(str, command)]
    return subprocess.Popen(launch, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


def wait_for(condition, job):
    while not condition():
        assert job.poll() is None
        time.sleep(0.002)


def is_training():
    return Path("record.json").exists() and "images" in stored_record()["metrics"]


def assert_resumes_exactly(*words, ranks=None):
    steps = ("--steps", saved_step() + 2)
    resumed = run(*words, *steps, *SAVING, "--save=resumed", ranks=ranks)["metrics"]
    unbroken = run(*words, *steps, "--save=unbroken", ranks=ranks)["metrics"]
    assert Path("resumed").read_bytes() == Path("unbroken").read_bytes()
    assert resumed["steps"] == 2
    return resumed, unbroken


@pytest.mark.parametrize(("model", "ranks"), [("mnist-cnn", None), ("mnist-mlp", 2)])
def test_a_run_in_three_parts_equals_one(model, ranks):
    words = (model, *MLP[1:], "--data", idx_folder(train=50), "--lr-schedule=cosine", "--epochs=4")
    unbroken = run(*words, "--save=unbroken", ranks=ranks)["metrics"]
    for steps in (unbroken["steps"] // 4, unbroken["steps"] - 2):
        run(*words, *SAVING, "--steps", int(steps), "--checkpoint-steps=3", ranks=ranks)
    resumed = run(*words, *SAVING, "--save=resumed", ranks=ranks)["metrics"]
    assert Path("resumed").read_bytes() == Path("unbroken").read_bytes()
    for name in ("train_loss", "train_accuracy", "eval_loss", "eval_top5_accuracy"):
        assert resumed[name] == pytest.approx(unbroken[name], 1e-12)
    # Speed is this launch's alone, and part of an epoch is no epoch.
    assert (resumed["resumed_at_step"], resumed["steps"]) == (unbroken["steps"] - 2, 2)
    assert "epoch_seconds" not in resumed


def test_sigterm_in_the_middle_of_a_step():
    job = start(*RESNET, "--steps=100000")
    wait_for(is_training, job)
    job.terminate()
    assert (job.wait(100), codes(stored_record())) == (3, ["interrupted"])
    resumed, unbroken = assert_resumes_exactly(*RESNET)
    assert resumed["train_loss"] == pytest.approx(unbroken["train_loss"], 1e-12)


@pytest.mark.parametrize("target", ["mpirun", 0, 1])
def test_sigterm_under_mpirun(target):
    job = start(*MLP, "--steps=1000000000", ranks=2)
    wait_for(is_training, job)
    ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    os.kill(job.pid if target == "mpirun" else int(ranks[target]), signal.SIGTERM)
    assert job.wait(100) != 0
    assert codes(stored_record()) == ["interrupted"]
    assert_resumes_exactly(*MLP, ranks=2)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_timeout_leaves_a_checkpoint(ranks):
    run(*MLP, *SAVING, "--steps=1000000000", "--timeout=4s", ranks=ranks, status=124)
    assert saved_step() > 0


def test_kill_9_during_a_write():
    job = start(*RESNET, "--steps=100000", "--checkpoint-steps=1")
    wait_for(lambda: FILE.exists() and any(Path("saved").glob(".trainbench-partial/.*")), job)
    job.kill()
    job.wait()
    assert_resumes_exactly(*RESNET)
    assert [path.name for path in Path("saved").iterdir()] == [FILE.name]


def test_a_finished_run_gives_its_weights_but_no_speed():
    words = (*MLP, *SAVING, "--data", idx_folder())
    first = run(*words, "--save=first")["metrics"]
    again = run(*words, "--save=again")
    assert distance("first", "again") == 0
    assert codes(again, "warning") == ["already_finished"]
    assert again["metrics"]["eval_loss"] == first["eval_loss"]
    assert "images_per_sec" not in again["metrics"]
    as_weights = run(*MLP, "--data=digits", "--mode=infer", "--weights", FILE)["metrics"]
    assert as_weights["eval_loss"] == first["eval_loss"]


def test_time_to_accuracy_counts_earlier_launches():
    words = (*MLP, *SAVING, "--data", idx_folder(train=400), "--target-accuracy=0.99")
    first = run(*words, "--steps=45", status=1)["metrics"]
    second = run(*words)["metrics"]
    assert second["time_to_accuracy_seconds"] > first["train_seconds"] + second["train_seconds"]
    assert "time_to_accuracy_seconds" not in run(*words)["metrics"]


def test_other_outputs_may_go_in_the_new_folder_and_only_a_resumed_run_adds_to_a_capture():
    words = (*MLP, "--capture=tensors", "--resume", "--save=saved/weights")
    run(*words, "--checkpoint=saved", "--steps=1")
    run(*words, "--checkpoint=saved", "--steps=2")
    assert "earlier run's tensors" in str(run(*words, "--checkpoint=other", status=2)["problems"])


def test_the_log_of_a_resumed_run_imports():
    words = ("run", *MLP, *SAVING, "--device=cpu", "--data", idx_folder(), "--log-format=mxnet")
    trainbench(*words, "--steps=15")
    log = trainbench(*words, "--epochs=4").stdout
    assert [line[:8] for line in log.splitlines() if "Time cost" in line] == [
        "Epoch[2]",
        "Epoch[3]",
    ]
    trainbench("import", write("log", log))


def test_a_diverged_model_does_not_replace_the_checkpoint():
    words = (*MLP, *SAVING, "--data", batch_with_nan(24, 20), "--checkpoint-steps=1")
    assert codes(run(*words, status=3)) == ["non_finite_loss"]
    assert saved_step() == 2


def with_metadata(**changes):
    with safe_open(FILE, "numpy") as file:
        metadata = file.metadata()
    save_file(load_file(FILE), FILE, {**metadata, **changes})


@pytest.mark.parametrize(
    ("damage", "words", "cause"),
    [
        (None, ("--checkpoint=saved",), "add --resume"),
        (None, ("--resume",), "--resume needs --checkpoint DIR"),
        (None, (*SAVING, "--seed=2"), "with --seed 1, not 2"),
        (None, (*SAVING, "--lr=0.3"), "with --lr default, not 0.3"),
        (None, (*SAVING, "--optimizer=adadelta"), "with optimizer sgd, not adadelta"),
        (None, (*SAVING, "--save", FILE), "--save and --checkpoint both name"),
        (None, (*SAVING, "--output", FILE), "--output and --checkpoint both name"),
        (None, ("--checkpoint", FILE), "cannot create the folder"),
        (lambda: write(FILE, FILE.read_bytes()[:-9]), SAVING, "truncated"),
        (lambda: write(FILE, FILE.read_bytes()[:-1] + b"\1"), SAVING, "checksum"),
        (lambda: with_metadata(steps="nan"), SAVING, "'steps' is 'nan'"),
        (lambda: with_metadata(**{"trainbench.checkpoint": "2"}), SAVING, "upgrade trainbench"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(damage, words, cause):
    run(*MLP, *SAVING, "--steps=2")
    if damage:
        damage()
    before = FILE.read_bytes()
    assert cause in refusal("run", *MLP, "--device=cpu", "--steps=4", *words)
    assert FILE.read_bytes() == before
