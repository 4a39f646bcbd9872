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


GOOGLE = "europe-docker.pkg.dev/deeplearning-platform-release/gcr.io/"
VERTEX = "asia-docker.pkg.dev/vertex-ai/"


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        (GOOGLE + "pytorch-cu124.2-4.py310:m125", "pytorch 2.4 gpu 12.4 3.10"),
        (GOOGLE + "tf2-cpu.2-10.py37", "tensorflow 2.10 cpu - 3.7"),
        (GOOGLE + "pytorch-gpu:1.9", "pytorch - gpu - -"),
        (GOOGLE + "base-cu118.py310", "- - gpu 11.8 3.10"),
        (
            GOOGLE + "huggingface-pytorch-inference-cu121.2-2.transformers.4-41.ubuntu2204.py311",
            "huggingface_pytorch 2.2 gpu 12.1 3.11",
        ),
        (GOOGLE + "huggingface-text-embeddings-inference-cu122.1-4", "- - gpu 12.2 -"),
        ("gcr.io/deeplearning-platform-release/tf-gpu.1-15", "tensorflow 1.15 gpu - -"),
        (VERTEX + "training/tf-gpu.2-16.py310:latest", "tensorflow 2.16 gpu - 3.10"),
        (VERTEX + "training/pytorch-xla.1-13:latest", "pytorch 1.13 - - -"),
        (VERTEX + "prediction/pytorch-cpu.1-12:3.0", "pytorch 1.12 cpu - -"),
        (VERTEX + "prediction/tf2-tpu.2-15", "tensorflow 2.15 tpu - -"),
        ("mirror.example.com/ml/pytorch-gpu.2-3.py310", "pytorch 2.3 gpu - 3.10"),
        ("team/pytorch-gpu:1.4", "- - - - -"),
        ("runpod/pytorch:1.1.0-cu1300-torch291-ubuntu2204", "pytorch 2.9.1 gpu 13.0.0 -"),
        ("runpod/pytorch:1.2.0-rc.7-cu1290-torch2100-ubuntu2404", "pytorch 2.10.0 gpu 12.9.0 -"),
        ("mirror.example.com/pytorch:0.7.0-cu1241-torch260", "pytorch 2.6.0 gpu 12.4.1 -"),
        ("runpod/pytorch:2.2.0-py3.10-cuda12.1.1-devel", "pytorch 2.2.0 gpu 12.1.1 3.10"),
        ("runpod/pytorch:3.10-2.0.0-117", "pytorch 2.0.0 gpu 11.7 3.10"),
        ("runpod/base:0.6.2-cuda12.4.1", "- - gpu 12.4.1 -"),
        ("vastai/pytorch:2.5.1-cuda-12.1.1", "pytorch 2.5.1 gpu 12.1.1 -"),
        ("rocm/pytorch:rocm6.1_ubuntu22.04_py3.10_pytorch_2.1.2", "pytorch 2.1.2 - - 3.10"),
    ],
)
def test_each_publishers_way_of_naming(reference, expected):
    assert described(reference) == expected


@pytest.mark.parametrize(
    "reference",
    [
        "runpod/pytorch:1.0.3",
        "runpod/pytorch:1.0.3-cu1281-ubuntu2404",
        "runpod/pytorch:0.7.0-cuda12.4.1",
        "runpod/tensorflow:1.0.3",
        "mirror.example.com/pytorch:1.0.3-cu1281-ubuntu2404",
        "team/pytorch:1.4.0-torch210",
        "graphcore/pytorch:3.3.0-ubuntu-20.04",
        "ghcr.io/ai-dock/pytorch:v2-cuda-12.1.1-base-22.04",
    ],
)
def test_a_version_that_may_be_the_images_own_is_unknown(reference):
    framework, version, *_ = described(reference).split()
    assert (framework in reference, version) == (True, "-")


def test_names_that_were_once_misread(test_data):
    names = json.loads((test_data / "misread/images.json").read_text())
    assert names
    for reference, build in names.items():
        assert described(reference) == " ".join(build.get(field, "-") for field in FIELDS)


@pytest.mark.parametrize("reference", ["a b", "a:", ":1", "a//b", "a@sha256:12", "a" * 2000])
def test_what_is_not_a_reference(reference):
    assert "is not an image reference" in refusal("import", "-", "--image", reference)


def test_published_names(test_data):
    with (test_data / "image-references.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert rows
    for row in rows:
        assert described(row["reference"]) == " ".join(row[field] for field in FIELDS)
