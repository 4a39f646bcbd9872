"""Data and weight files as people really have them, and as they get damaged."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.program import refusal, write
from support.runs import batch_file, distance, idx, idx_files, idx_folder, run

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def two_members(data):
    return gzip.compress(data[:9]) + gzip.compress(data[9:])


@pytest.mark.parametrize(
    ("place", "encode"),
    [
        (lambda name: name, bytes),
        (lambda name: name.replace("-idx", ".idx"), bytes),
        (lambda name: f"MNIST/raw/{name}.gz", gzip.compress),
        (lambda name: f"{name}/{name}", bytes),
        (lambda name: f"{name.upper()}.GZ", bytes),
        (lambda name: name, two_members),
    ],
)
def test_every_usual_layout_reads_alike(place, encode):
    for name, contents in idx_files().items():
        write(Path("other", place(name)), encode(contents))
        write(Path("other", f"._{name}"), b"resource fork")
    clean = run("mnist-mlp", "--data", idx_folder(), "--warmup", 0)["metrics"]
    other = run("mnist-mlp", "--data", "other", "--warmup", 0)["metrics"]
    assert (other["images"], other["eval_loss"]) == (101, clean["eval_loss"])


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (IMAGES, lambda data: data[:-5], "truncated"),
        (IMAGES, lambda data: data[:6], "truncated"),
        (IMAGES, lambda data: gzip.compress(data)[:-100], "truncated"),
        (IMAGES, lambda data: gzip.compress(data)[:-8] + bytes(8), "damaged gzip"),
        (IMAGES, lambda data: data + b"x", "more data"),
        (IMAGES, lambda _: b"\n<!DOCTYPE html><title>403</title>", "HTML"),
        (IMAGES, lambda _: b"", "empty"),
        (IMAGES, lambda data: data[:4] + b"\xff" * 12, "limit"),
        (IMAGES, lambda _: idx(np.zeros(101, np.uint8)), "dimensions"),
        (LABELS, lambda _: idx(np.zeros(100, np.uint8)), "101 images"),
        (LABELS, lambda data: data[:-1] + b"\x0a", "image 100 has label 10"),
    ],
)
def test_a_damaged_idx_file_is_named(name, damage, cause):
    write(Path(idx_folder(), f"{name}.gz"), damage(idx_files()[name]))
    line = refusal("run", "mnist-mlp", "--data", "digits", "--device", "cpu")
    assert name in line
    assert cause in line


def test_missing_data_never_becomes_synthetic():
    start = ("run", "mnist-mlp", "--device", "cpu", "--data")
    assert "absent" in refusal(*start, "absent")
    assert "no data set" in refusal(*start, ".")
    Path(idx_folder(), f"{LABELS}.gz").unlink()
    assert f"{LABELS} is missing" in refusal(*start, "digits")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"labels": np.zeros(7, np.int64)}, "8 images but 7 labels"),
        ({"labels": np.full(8, -1)}, "label -1"),
        ({"labels": np.zeros(8, np.float32)}, "not an integer"),
        ({"images": np.zeros((8, 28, 28, 1), np.float32)}, "N x C x H x W"),
    ],
)
def test_a_bad_batch_is_named(changes, cause):
    line = refusal("run", "mnist-mlp", "--device", "cpu", "--data", batch_file(**changes))
    assert "batch.safetensors" in line
    assert cause in line


@pytest.fixture
def weights():
    run("mnist-mlp", "--steps", 1, "--warmup", 0, "--save", "good")
    return load_file("good")


def test_wrapped_and_narrow_weights_load(weights):
    save_file({f"module.{name}": value.astype(np.float16) for name, value in weights.items()}, "w")
    run("mnist-mlp", "--mode", "infer", "--steps", 1, "--warmup", 0, "--weights=w", "--save=again")
    assert 0 < distance("good", "again") < 1e-4


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"fc3.weight": np.zeros((9, 64), np.float32)}, "'fc3.weight' has shape [9, 64]"),
        ({"fc3.bias": None}, "'fc3.bias' is missing"),
        ({"fc4.bias": np.zeros(1, np.float32)}, "'fc4.bias' is no part"),
        ({"fc3.bias": np.full(10, np.nan, np.float32)}, "not finite"),
    ],
)
def test_wrong_weights_are_named(weights, changes, cause):
    save_file({key: value for key, value in (weights | changes).items() if value is not None}, "w")
    assert cause in refusal("run", "mnist-mlp", "--device", "cpu", "--weights", "w")


@pytest.mark.usefixtures("weights")
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data.replace(b'"shape"', b'"shope"'), "header is damaged"),
        (lambda _: b"PK\x03\x04" + bytes(40), "torch.save"),
        (lambda _: b"version 1 of a large-file pointer", "Git LFS"),
        (lambda _: b"<html></html>", "not a safetensors file"),
    ],
)
def test_a_damaged_weights_file_is_named(damage, cause):
    write("w", damage(Path("good").read_bytes()))
    assert cause in refusal("run", "mnist-mlp", "--device", "cpu", "--weights", "w")
