"""What a user sees of the CUDA stem and of fallbacks: records, caches and stored files."""

import json
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from support.emulated import on_gpu
from support.program import ROOT, trainbench
from support.runs import batch_file, codes, damped_weights, distance, run

RESNET = ("resnet50", "--image-size=35", "--classes=3", "--batch-size=2")
FUSED = (*RESNET, "--warmup=0", "--steps=1", "--no-tune", "--fusion=full")
NEW_KEYS = ("fallbacks", "faulty")


def test_every_rank_falls_back_alike_and_the_record_says_where():
    record = on_gpu(*FUSED, "--no-graph", ranks=2, emulate="sm=80")
    tuning = record["tuning"]
    fallbacks = {key: why for key, why in tuning.items() if key.startswith("fallback ")}
    assert (tuning["fusion"], record["settings"]["fusion"]) == ("full", "full")
    assert tuning["fallbacks"] == len(fallbacks) == 18
    assert sum(key.endswith("conv1 residual_prologue") for key in fallbacks) == 15
    assert (
        "no fp16 engine for conv 2x9x9x256" in tuning["fallback layer1.1.conv1 residual_prologue"]
    )
    assert "another form" in tuning["fallback layer2.0.conv1 epilogue"]


def test_a_level_that_no_layer_can_use_is_an_error():
    assert codes(on_gpu(*FUSED, emulate="sm=75", status=3)) == ["unsupported"]


def test_a_cache_from_before_fallbacks_is_rebuilt():
    words = ("mnist-mlp", "--batch-size=4", "--warmup=0", "--steps=1")
    first = on_gpu(*words)
    (cache,) = Path("cache").iterdir()
    old = {
        key: value for key, value in json.loads(cache.read_text()).items() if key not in NEW_KEYS
    }
    cache.write_text(json.dumps({**old, "schema": 1}, indent=2) + "\n")
    assert on_gpu(*words)["tuning"]["cached"] is first["tuning"]["cached"] is False
    assert on_gpu(*words)["tuning"]["cached"] is True


def test_format_1_resumes_on_a_gpu():
    words = (
        "mnist-mlp",
        "--batch-size=8",
        "--warmup=0",
        "--image-size=1",
        "--classes=2",
        "--steps=6",
    )
    Path("saved").mkdir()
    shutil.copy(
        ROOT / "tests/stored/early/checkpoint-1.safetensors", "saved/checkpoint.safetensors"
    )
    resuming = ("--precision=fp32", "--no-tune", "--checkpoint=saved", "--resume", "--save=resumed")
    assert on_gpu(*words, *resuming)["metrics"]["resumed_at_step"] == 3
    run(*words, "--save=unbroken")
    assert distance("resumed", "unbroken") < 1e-5


def test_files_hold_the_stem_in_pytorch_s_layout():
    damped_weights(*RESNET)
    words = (*RESNET, "--warmup=0", "--weights=damped", "--lr=1e-12", "--precision=fp32")
    words += ("--no-tune", "--no-graph")
    watching = (
        "--capture-regex=^(gradient/)?conv1.weight$",
        "--capture-steps=1",
        "--resume",
        "--steps=2",
    )
    run(*words, "--steps=1", "--checkpoint=cpu")
    shutil.copytree("cpu", "gpu")
    run(*words, *watching, "--checkpoint=cpu", "--capture=cpu-tensors")
    record = on_gpu(*words, *watching, "--checkpoint=gpu", "--capture=gpu-tensors")
    assert record["metrics"]["resumed_at_step"] == 1
    trainbench("tensors", "gpu-tensors", "--against=cpu-tensors", "--tolerance=0.1")
    (captured,) = Path("gpu-tensors/worker_0").glob("*1.safetensors")
    assert load_file(captured)["gradient/conv1.weight"].shape == (64, 3, 7, 7)
    cpu, gpu = (load_file(f"{folder}/checkpoint.safetensors") for folder in ("cpu", "gpu"))
    for name in ("conv1.weight", "optimizer/conv1.weight.momentum_buffer"):
        assert gpu[name].shape == (64, 3, 7, 7)
        assert np.linalg.norm(gpu[name] - cpu[name]) < 0.1 * np.linalg.norm(cpu[name])


def test_folded_inference_gives_the_cpu_s_logits():
    random = np.random.default_rng(0)
    images = random.normal(size=(1, 3, 33, 38)).astype(np.float32)
    words = ("resnet50", "--mode=infer", "--classes=3", "--batch-size=1", "--warmup=0")
    words += ("--data", batch_file(1, images=images, labels=np.array([2])), "--precision=fp32")
    run(*words, "--predictions=cpu")
    on_gpu(*words, "--no-tune", "--no-graph", "--predictions=gpu")
    assert distance("cpu", "gpu") < 1e-3 * np.abs(load_file("cpu")["logits"]).max()
