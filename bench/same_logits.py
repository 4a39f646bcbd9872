"""Compares inference on a device with the CPU's, from the same weights and images.

The exit status is 1 if the logits are further off than --tolerance.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

IMAGES = 5  # A full batch and a partial one.


def logits(options: argparse.Namespace, device: str, folder: Path) -> np.ndarray:
    command = [options.trainbench, "run", options.model, "--mode=infer", f"--device={device}"]
    command += [f"--data={folder}/images", f"--predictions={folder}/{device}"]
    command += ["--batch-size=3", "--warmup=1", "--no-tune"]
    subprocess.run(command, stdout=sys.stderr, check=True)
    return load_file(folder / device)["logits"].astype(np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--trainbench", required=True)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tolerance", type=float, required=True)
    options = parser.parse_args()
    shape = (1, 28, 28) if options.model.startswith("mnist") else (3, 64, 64)
    images = np.random.default_rng(0).standard_normal((IMAGES, *shape), "f")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file({"images": images, "labels": np.arange(IMAGES)}, folder / "images")
        actual, expected = (logits(options, each, folder) for each in (options.device, "cpu"))
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    print(f"{options.model}: the logits are off the CPU's by {error:.1e}")
    sys.exit(0 if error <= options.tolerance else 1)


if __name__ == "__main__":
    main()
