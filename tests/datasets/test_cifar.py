"""CIFAR-10's binary format."""

from pathlib import Path

import numpy as np
import pytest

from support.photos import check, load
from support.program import refusal, write
from support.runs import run

NAMES = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]


def cifar(folder="cifar", count=20):
    """Returns the records, file by file. An image's brightest row tells its label."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 10, (6, count, 1), np.uint8)
    planes = random.integers(0, 64, (6, count, 3, 32, 32), np.uint8)
    np.put_along_axis(planes, labels[..., None, None], 255, axis=3)
    records = np.concatenate([labels, planes.reshape(6, count, -1)], axis=2)
    for name, contents in zip(NAMES, records, strict=True):
        write(Path(folder, name), contents.tobytes())
    return records


@pytest.mark.parametrize("folder", ["cifar", "cifar/cifar-10-batches-bin"])
def test_planes_become_pixels(folder):
    records = cifar(folder)
    for split, expected in (("train", records[:5].reshape(100, -1)), ("evaluation", records[5])):
        labels, pixels = load("cifar", 32, split)
        assert labels == expected[:, 0].tolist()
        assert np.array_equal(pixels.transpose(0, 3, 1, 2).reshape(-1, 3072), expected[:, 1:])


def test_a_model_made_for_mnist_learns_it():
    cifar(count=100)
    record = run(
        "mnist-mlp", "--data=cifar", "--epochs=5", "--lr=0.02", "--threads=1", "--warmup=0"
    )
    assert record["metrics"]["eval_accuracy"] > 0.9
    workload = record["workload"]
    assert (workload["data"], workload["image_channels"]) == ("cifar10-part", 3)


def test_only_the_whole_set_has_its_name():
    write("cifar/TEST_BATCH.BIN", bytes(3073 * 10000))
    findings = check("cifar")
    assert (findings["data"], findings["splits"]["evaluation"]["images"]) == ("cifar10", 10000)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (bytes(3073 * 2 - 1), "truncated"),
        (b"", "the file is empty"),
        (b"<html>", "an HTML"),
        (bytes(3073) + b"\x0a" * 3073, "image 1 has label 10"),
    ],
    ids=range(4),
)
def test_a_damaged_file_is_named(contents, cause):
    cifar()
    write("cifar/data_batch_3.bin", contents)
    assert f"data_batch_3.bin: {cause}" in refusal("data", "check", "cifar")


def test_a_gap_or_the_wrong_download_is_explained():
    cifar()
    Path("cifar/data_batch_2.bin").unlink()
    assert "data_batch_2.bin is missing" in refusal("data", "check", "cifar")
    write("python/cifar-10-batches-py/data_batch_1", b"pickle")
    assert "Python version" in refusal("data", "check", "python")
    write("packed/cifar-10-binary.tar.gz", b"archive")
    assert "unpack" in refusal("data", "check", "packed")
