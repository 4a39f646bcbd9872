"""Runs trainbench's photo loader and torchvision's in alternation, and prints their ratios.

Both load a tree of links to the JPEGs in PHOTOS, on the same cores. torchvision runs the usual
ImageNet transforms twice over: ending in normalised floats, and ending in bytes as ours does.
The exit status is 1 if a ratio to the usual form misses --min-speedup.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader
from torchvision import datasets, transforms

ROOT = Path(__file__).resolve().parents[1]
SPLITS = {"train": "train", "evaluation": "val"}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs in it, at any depth")
    parser.add_argument("--trainbench", default=ROOT / "build/release/bin/trainbench")
    parser.add_argument("--images", type=int, default=1280, help="timed in each split and round")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--min-speedup", type=float, default=2)
    return parser.parse_args()


def link_tree(root: Path, photos: Path, images: int) -> None:
    files = sorted(path for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        sys.exit(f"{photos}: has no JPEGs")
    for folder in SPLITS.values():
        for index in range(images):
            link = root / folder / str(index % 10) / f"{index}.jpg"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(files[index * len(files) // images].resolve())


def peer(root: Path, split: str, form: str, options: argparse.Namespace) -> DataLoader[Any]:
    steps = [transforms.Resize(256), transforms.CenterCrop(224)]
    if split == "train":
        steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    if form == "bytes":
        steps.append(transforms.PILToTensor())
    else:
        normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        steps += [transforms.ToTensor(), normalise]
    folder = datasets.ImageFolder(root / SPLITS[split], transforms.Compose(steps))
    loader: DataLoader[Any] = DataLoader(
        folder, options.batch_size, True, num_workers=options.threads, persistent_workers=True
    )
    peer_rate(loader)  # Warm up, so that starting the workers is not timed.
    return loader


def peer_rate(loader: DataLoader[Any]) -> float:
    start = time.perf_counter()
    images = sum(len(labels) for _, labels in loader)
    return images / (time.perf_counter() - start)


def our_rates(root: Path, options: argparse.Namespace) -> dict[str, float]:
    command = [options.trainbench, "data", "check", root, "--json", f"--threads={options.threads}"]
    command += [f"--batch-size={options.batch_size}", f"--timed-images={options.images}"]
    findings = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return {name: split["images_per_sec"] for name, split in findings["splits"].items()}


def main() -> None:
    options = parse()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        link_tree(root, options.photos, options.images)
        kinds = [(split, form) for split in SPLITS for form in ("floats", "bytes")]
        peers = {kind: peer(root, *kind, options) for kind in kinds}
        rates: dict[tuple[str, str], list[float]] = {}
        for _ in range(options.rounds):
            for split, rate in our_rates(root, options).items():
                rates.setdefault((split, "ours"), []).append(rate)
            for kind, loader in peers.items():
                rates.setdefault(kind, []).append(peer_rate(loader))
    print(f"{options.threads} threads or workers; medians of {options.rounds}")
    speedups = []
    for split in SPLITS:
        ours, floats, raw = (
            statistics.median(rates[split, s]) for s in ("ours", "floats", "bytes")
        )
        speedups.append(ours / floats)
        print(
            f"{split}: {ours:.0f} images/s against {floats:.0f} for torchvision: "
            f"{ours / floats:.2f}x; against {raw:.0f} if it ends in bytes: {ours / raw:.2f}x"
        )
    sys.exit(0 if min(speedups) >= options.min_speedup else 1)


if __name__ == "__main__":
    main()
