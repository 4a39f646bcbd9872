"""Runs on photos."""

import shutil

from support.photos import tree
from support.program import refusal
from support.runs import mpirun, run

SMALL = ("mnist-mlp", "--threads", 1, "--warmup", 0, "--batch-size", 2)
NAMES = [f"{split}/{kind}/{n}.jpg" for split in ("train", "val") for kind in "abc" for n in (1, 2)]


def test_the_tree_decides_the_classes_unless_more_are_asked_for():
    workload = run(*SMALL, "--data", tree(*NAMES))["workload"]
    assert (workload["data"], workload["classes"], workload["image_size"]) == ("photos", 3, 28)
    workload = run(*SMALL, "--data=photos", "--classes=7", "--image-size=9")["workload"]
    assert (workload["classes"], workload["image_size"]) == (7, 9)
    line = refusal("run", *SMALL, "--device=cpu", "--data=photos", "--classes=2")
    assert "photos/train has 3 class folders" in line


def test_ranks_with_different_trees_are_refused():
    shutil.copytree(tree(*NAMES), "other")
    shutil.copy("other/val/a/1.jpg", "other/val/a/2.jpg")
    start = ("run", *SMALL, "--device", "cpu", "--data")
    assert "data checksum" in mpirun((*start, "photos"), (*start, "other"), status=3).stderr
