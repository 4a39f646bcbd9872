"""Trees of photos: their layouts, their order, and what `data check` says of them."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from support.photos import centre_crop, check, encode, load, picture, tree
from support.program import refusal, trainbench, write

RUN = ("run", "mnist-mlp", "--device", "cpu", "--threads", 1, "--data")


def counts(findings):
    return {name: split["images"] for name, split in findings["splits"].items()}


def test_order_labels_and_pixels_are_torchvisions():
    from torchvision import datasets, transforms

    classes = ("b", "B", "a10", "a9", "é", "a b", "_")
    files = ("z.jpg", "10.JPG", "9.Jpeg", ".x.png", "s/1.jpg", "s/t/1.jpg", "s-t/1.jpg", "A/1.jpg")
    tree(*(f"{name}/{file}" for name in classes for file in files))
    Path("photos/linked").symlink_to(Path(tree("1.jpg", root="elsewhere")).resolve())
    Path("photos/b/linked").symlink_to("../../elsewhere")
    Path("photos/b/linked.jpg").symlink_to("../B/z.jpg")
    steps = transforms.Compose([transforms.Resize(64), transforms.CenterCrop(56)])
    theirs = datasets.ImageFolder("photos", steps)
    labels, pixels = load("photos")
    assert labels == theirs.targets
    assert np.abs(pixels - np.array([image for image, _ in theirs])).max() <= 1
    assert np.array_equal(centre_crop(theirs.samples[0][0]), theirs[0][0])


def test_augmentation_follows_the_seed_and_the_epoch_but_not_the_threads():
    for index in range(12):
        write(f"photos/a/{index}.jpg", encode(picture()))
    first = load("photos", split="train", threads=1)[1]
    assert len({image.tobytes() for image in first}) == 12
    assert np.array_equal(first, load("photos", split="train", threads=5)[1])
    for change in ({"seed": 2}, {"epoch": 1}):
        assert (first != load("photos", split="train", **change)[1]).any(axis=(1, 2, 3)).all()
    assert np.array_equal(load("photos")[1], load("photos", seed=2, epoch=1)[1])


@pytest.mark.parametrize(
    ("names", "classes", "expected"),
    [
        ("train/a train/b val/a", 2, {"train": 2, "evaluation": 1}),
        ("Train/a Validation/a test", 1, {"train": 1, "evaluation": 1}),
        ("train/a train/b test/b", 2, {"train": 2, "evaluation": 1}),
        ("train/a train/b test/unknown", 2, {"train": 2}),
        ("val/a val/b", 2, {"evaluation": 2}),
        ("bus car train", 3, {"train": 3}),
        ("invalid valid", 2, {"train": 2}),
    ],
)
def test_layouts(names, classes, expected):
    findings = check(tree(*(f"{name}/1.jpg" for name in names.split())) + "/")
    assert (findings["classes"], counts(findings)) == (classes, expected)


def test_evaluation_keeps_the_training_numbers():
    tree("train/a/1.jpg", "train/c/1.jpg", "train/d/1.jpg", "val/c/1.jpg", "val/d/1.jpg")
    Path("photos/train/b").mkdir()
    assert load("photos")[0] == [2, 3]
    assert "such as b, have no images" in check("photos")["warnings"][0]


@pytest.mark.parametrize(
    ("names", "explanation"),
    [
        ("train/a/1.jpg val/1.JPEG", "photos/val: 1 images, such as 1.JPEG, are not in class"),
        ("train/a/1.jpg val/a/1.jpg val/2.jpg val/3.jpg", "validation archive unpacks flat"),
        ("1.jpg", "move each to photos/CLASS/"),
        ("train/cat.1.jpg test/1.jpg", "move each to photos/train/CLASS/"),
        ("train/a/1.jpg val/images/1.jpg", "photos/val/images: no training class"),
        ("train/a/1.jpg val/a/1.txt", "photos/val: has no class folders with"),
        ("train/n01.tar val/a/1.jpg", "such as photos/train/n01.tar; unpack"),
        ("Data/LOC/train/a/1.jpg Notes/1.xml", "did you mean photos/Data/LOC?"),
        ("a/1.txt", "no data set here"),
    ],
)
def test_a_wrong_layout_is_explained(names, explanation):
    assert explanation in refusal(*RUN, tree(*names.split()))
    assert explanation in refusal("data", "check", "photos")


def test_strays_and_loops_change_nothing():
    clean = check(tree("train/a/1.jpg", "train/b/1.jpg"))
    strays = (".DS_Store", "a/._1.jpg", "a/Thumbs.db", "a/.ipynb_checkpoints/1.jpg")
    tree(*strays, "__MACOSX/a/1.jpg", ".git/1.png", root="photos/train")
    os.mkfifo("photos/train/a/pipe.jpg")
    Path("photos/train/a/s").mkdir()
    links = {"up": "..", "a/self": ".", "a/up": "..", "a/s/back": "..", "a/s/top": "../../.."}
    for name, target in (links | {"a/knot": "knot", "a/twice": "s"}).items():
        Path("photos/train", name).symlink_to(target)
    findings = check("photos")
    assert (findings["digest"], findings["classes"]) == (clean["digest"], 2)
    assert (clean["stray_files"], findings["stray_files"]) == (0, 14)


@pytest.mark.parametrize("form", ["WEBP", "BMP", "TIFF", "PPM"])
def test_a_format_that_only_torchvision_reads_is_refused_at_the_start(form):
    tree("train/a/1.jpg", f"train/a/really-a-jpeg.{form}", "val/a/1.jpg")
    write(f"photos/train/a/x.{form}", encode(picture(), form))
    line = refusal(*RUN, "photos", "--mode", "infer")  # Which would never load it.
    assert f"x.{form}: in {form} format".lower() in line.lower()
    assert len(check("photos", status=2)["bad_files"]) == 1


def test_the_digest_follows_the_contents_and_not_the_place():
    digests = [check(tree("a/1.jpg", "a/2.jpg", "b/3.jpg"))["digest"]]
    assert check(shutil.copytree("photos", "copy"))["digest"] == digests[0]
    for change in (
        lambda: os.rename("photos/a/2.jpg", "photos/b/2.jpg"),
        lambda: os.rename("photos/b/3.jpg", "photos/b/4.jpg"),
        lambda: write("photos/a/1.jpg", encode(picture(40, 30))),
        lambda: os.mkdir("photos/aa"),
    ):
        change()
        digests.append(check("photos")["digest"])
    assert len(set(digests)) == 5


def test_check_lists_every_bad_file_as_text():
    tree("a/1.jpg", "a/2.jpg", "b/1.jpg", "cover.jpg")
    write("photos/a/\x1b[2J\n.jpg", b"")
    write(os.fsdecode(b"photos/b/\xff.png"), b"text")
    lines = trainbench("data", "check", "photos", "--threads", 3, status=2).stdout.splitlines()
    assert [line.split()[0] for line in lines] == [
        *("data", "train", "loads", "kinds", "warning", "bad", "bad", "verdict")
    ]
    assert "5 images, 2 to 3 a class" in lines[1]
    assert "(timed on 3, with 3 threads)" in lines[2]
    assert "\x1b" not in lines[5]
    findings = check("photos", "--timed-images", 2, status=2)
    assert (findings["verdict"], findings["splits"]["train"]["timed_images"]) == ("error", 2)
