import csv
import json

import pytest

from support.program import refusal, trainbench

FIELDS = ["framework", "version", "processor", "cuda", "python"]


def described(reference):
    result = trainbench("import", "-", "--image", reference, stdin="Test accuracy: 0.9\n")
    build = json.loads(result.stdout)["build"]
    assert build["image"] == reference
    return " ".join(build.get(field, "-") for field in FIELDS)


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("example.com/pytorch-training:2.10.0-gpu-py311-cu121", "pytorch 2.10.0 gpu 12.1 3.11"),
        ("pytorch-inference:1.4.0-cpu-py36", "pytorch 1.4.0 cpu - 3.6"),
        ("example.com/mxnet-training:1.3-cu92", "mxnet 1.3 gpu 9.2 -"),
        ("mxnet/python:1.9.1_gpu_cu112_py3", "mxnet 1.9.1 gpu 11.2 3"),
        ("tensorflow/tensorflow:2.16.0rc0-jupyter", "tensorflow 2.16.0rc0 - - -"),
        ("tensorflow/tensorflow:latest-gpu", "tensorflow - gpu - -"),
        ("nvcr.io/nvidia/tensorflow:24.01-tf2-py3", "tensorflow - gpu - 3"),
        ("mirror.example.com:5000/ngc/pytorch:24.01-py3", "pytorch - - - 3"),
        ("rocm/pytorch:rocm6.0_ubuntu22.04_py3.10", "pytorch - - - 3.10"),
        ("team/my-pytorch-app:3.1", "- - - - -"),
        ("pytorch/pytorch:20260301", "pytorch - - - -"),
        ("ubuntu:22.04", "- - - - -"),
        ("pytorch/pytorch@sha256:" + "0" * 64, "pytorch - - - -"),
    ],
)
def test_only_what_the_name_states(reference, expected):
    assert described(reference) == expected


@pytest.mark.parametrize("reference", ["a b", "a:", ":1", "a//b", "a@sha256:12", "a" * 2000])
def test_what_is_not_a_reference(reference):
    assert "is not an image reference" in refusal("import", "-", "--image", reference)


def test_published_names(test_data):
    with (test_data / "image-references.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert rows
    for row in rows:
        assert described(row["reference"]) == " ".join(row[field] for field in FIELDS)
