"""How a CPU run picks its kernels and precision, and what its record says of them."""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from support.program import PROGRAM, refusal, trainbench
from support.runs import batch_file, codes, distance, idx_folder, mpirun, run, stored_record

QUICK = ("mnist-cnn", "--batch-size=8", "--steps=3", "--warmup=1")


def test_the_default_is_winograd_and_gives_the_same_bytes_every_time():
    assert run(*QUICK, "--save=default")["settings"]["cpu_conv"] == "winograd"
    for conv in ("winograd", "direct", "onednn"):
        assert run(*QUICK, f"--cpu-conv={conv}", f"--save={conv}")["settings"]["cpu_conv"] == conv
    assert distance("default", "winograd") == 0
    assert 0 < distance("default", "direct") < 1e-3
    assert 0 < distance("default", "onednn") < 1e-3


def test_the_weights_do_not_depend_on_which_thread_took_a_task():
    for name in ("one", "other"):
        run("resnet50", "--image-size=64", *QUICK[1:], "--threads=5", f"--save={name}")
    assert distance("one", "other") == 0


def test_bf16_keeps_fp32_master_weights():
    record = run(*QUICK, "--precision=bf16", "--save=narrow")
    assert record["workload"]["precision"] == "bf16"
    assert record["settings"]["cpu_conv"] in ("direct", "onednn")
    run(*QUICK, "--save=wide")
    assert 1e-6 < distance("narrow", "wide") < 2e-2
    weights = load_file("narrow")["conv1.weight"]
    assert weights.shape == (32, 1, 3, 3)
    assert (weights.view("u4") & 0xFFFF != 0).mean() > 0.99


def test_bf16_resumes_and_infers_with_the_weights_that_it_trained():
    words = ("mnist-cnn", "--data", idx_folder(), "--batch-size=16", "--precision=bf16")
    trained = run(*words, "--epochs=3", "--save=whole", ranks=2)["metrics"]
    run(*words, "--epochs=1", "--checkpoint=saved", ranks=2)
    run(*words, "--epochs=3", "--checkpoint=saved", "--resume", "--save=resumed", ranks=2)
    assert distance("whole", "resumed") == 0
    inferred = run(*words, "--mode=infer", "--weights=whole")["metrics"]
    assert inferred["eval_loss"] == pytest.approx(trained["eval_loss"], rel=1e-2)


def test_inference_packs_weights_for_each_way_that_a_batch_size_convolves():
    # At this size some layers take Winograd's kernels in a full batch, but not in the last one.
    words = ("resnet50", "--data", idx_folder(test=9, side=64), "--mode=infer", "--batch-size=8")
    losses = [
        run(*words, f"--cpu-conv={c}")["metrics"]["eval_loss"] for c in ("winograd", "onednn")
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--precision=fp16",), "needs a GPU"),
        (("--precision=tf32",), "needs a GPU"),
        (("--precision=bf16", "--cpu-conv=winograd"), "needs --precision fp32"),
        (("--precision=bf16", "--fusion=full"), "needs a GPU"),
    ],
)
def test_what_a_cpu_cannot_do_is_refused(words, cause):
    assert cause in refusal("run", *QUICK, "--device=cpu", *words)


def test_onednn_without_bf16_names_the_way_round():
    words = ("run", *QUICK, "--device=cpu", "--precision=bf16", "--cpu-conv=onednn")
    result = trainbench(*words, env={"ONEDNN_MAX_CPU_ISA": "AVX2"}, status=2)
    assert "use --cpu-conv direct" in result.stderr


@pytest.mark.parametrize("option", ["--cpu-conv=winograd", "--precision=bf16", "--no-fuse"])
def test_a_max_pool_does_not_hide_a_nan(option):
    images = np.ones((4, 1, 28, 28), np.float32)
    images[0, 0, 0, 0] = np.nan  # It reaches only the first tap of one window.
    words = ("mnist-cnn", "--mode=infer", "--data", batch_file(4, images=images), "--batch-size=4")
    assert codes(run(*words, option, status=3)) == ["non_finite_loss"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_openmps_binding_does_not_put_every_thread_on_one_core():
    words = (
        "run",
        "mnist-mlp",
        "--device=cpu",
        "--threads=2",
        "--steps=100000000",
        "--timeout=30s",
    )
    with subprocess.Popen([PROGRAM, *words], env={**os.environ, "OMP_PROC_BIND": "true"}) as child:
        try:
            bound = set()
            while len(bound) < 2 and child.poll() is None:
                time.sleep(0.1)
                threads = Path(f"/proc/{child.pid}/task").iterdir()
                masks = [os.sched_getaffinity(int(thread.name)) for thread in threads]
                bound = {min(mask) for mask in masks if len(mask) == 1}
        finally:
            child.kill()
    assert len(bound) == 2


def test_doctor_checks_the_bf16_kernels():
    trainbench("doctor", "--device=cpu", "--precision=bf16")


def test_bf16_has_a_revision_of_its_own_and_can_be_profiled():
    assert run(*QUICK, "--precision=bf16", "--profile")["workload"]["revision"] == 4


def test_faster_kernels_leave_the_collectives_series_alone():
    assert run(*QUICK)["workload"]["revision"] == 3
    command = ("allreduce", "--device=cpu", "--max-bytes=1M", "--output=record.json")
    mpirun(command, command)
    assert stored_record()["workload"]["revision"] == 2
