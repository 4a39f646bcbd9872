"""Makes photos, and gets the loader's pixels and `data check`'s findings for them."""

import csv
import io
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

from support.program import PROGRAM, verdict, write


def picture(width=90, height=70, seed=0):
    """Smooth colours under noise, so that a shift, a blur or aliasing all show."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (6, 6, 3), np.uint8))
    smooth = np.array(coarse.resize((width, height), Image.BICUBIC), np.int16)
    noise = random.integers(-30, 30, smooth.shape, np.int16)
    return Image.fromarray((smooth + noise).clip(0, 255).astype(np.uint8))


def encode(image, form="JPEG", **options):
    stream = io.BytesIO()
    image.save(stream, form, **options)
    return stream.getvalue()


def tree(*names, root="photos"):
    """A different JPEG under each name."""
    for seed, name in enumerate(names):
        write(Path(root, name), encode(picture(seed=seed)))
    return root


def real_photos(test_data):
    """Each ImageNet photo's path and class."""
    with (test_data / "photos/labels.csv").open() as table:
        rows = csv.DictReader(table)
        return [(test_data / "photos" / row["file"], int(row["class_index"])) for row in rows]


def load_images(*words):
    command = [Path(PROGRAM).with_name("load_images"), *map(str, words)]
    result = subprocess.run(command, capture_output=True, timeout=100, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def load(root, side=56, split="evaluation", epoch=0, seed=1, threads=2):
    """The labels and the pixels of a whole split."""
    data = load_images(root, side, split, epoch, seed, threads)
    count = len(data) // (4 + 3 * side * side)
    pixels = np.frombuffer(data, np.uint8, offset=4 * count).reshape(count, side, side, 3)
    return np.frombuffer(data, np.int32, count).tolist(), pixels.astype(int)


def centre_crop(path, side=56):
    """What torchvision's Resize and CenterCrop give, without its slow import."""
    image = Image.open(path).convert("RGB")
    size = [side * 256 // 224 * length // min(image.size) for length in image.size]
    left, top = (round((length - side) / 2) for length in size)
    return np.array(image.resize(size, Image.BILINEAR), int)[top : top + side, left : left + side]


def check(root, *words, status=0):
    return verdict("data", "check", root, *words, status=status)
