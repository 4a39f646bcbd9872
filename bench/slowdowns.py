"""Slows a stand-in for an image in three real ways, and checks that a suite explains each.

The Python that runs it must have PyTorch. The exit status is 1 if a slowdown passes, or is put down
to the wrong cause or layer, or if a like image fails.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# A tracer that a base image might gain: it sorts each module's output, as for a histogram.
HOOK = """
import sys

def trace(module, inputs, output):
    output.detach().flatten().sort()

if "-c" not in sys.orig_argv:
    import torch
    torch.nn.modules.module.register_module_forward_hook(trace)
"""
# Each image's variables, and the cause and layer that its PyTorch run must be given.
IMAGES = {
    "same": ("", None, None),
    "sse41": ("ONEDNN_MAX_CPU_ISA=SSE41", "environment.onednn_max_cpu_isa", "framework"),
    "one-thread": ("OMP_NUM_THREADS=1", "settings.threads", "system"),
    "traced": ("PYTHONPATH=site", "libraries.layer-tracer", "framework"),
}


def prepare(folder: Path, trainbench: str) -> None:
    metadata = folder / "site/layer_tracer-0.3.dist-info/METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Metadata-Version: 2.1\nName: layer-tracer\nVersion: 0.3\n")
    (folder / "site/layer_tracer.py").write_text(HOOK)
    (folder / "site/sitecustomize.py").write_text("import layer_tracer\n")
    cases = "".join(f"{name}) export _=1 {image[0]};; " for name, image in IMAGES.items())
    enter = f'case $0 in {cases} esac; exec "$@"'
    suite = {
        "schema": 1,
        "models": "mnist-cnn",
        "engines": ["native", "pytorch"],
        "options": ["--device=cpu", "--batch-size=16", "--warmup=2", "--python", sys.executable],
        "launcher": {"kind": "container", "command": ["sh", "-c", enter], "program": trainbench},
    }
    for name in IMAGES:
        # Without AVX2, a step of PyTorch's takes some sixty times as long.
        entry = {"options": ["--steps", {"sse41": 4, "traced": 20}.get(name, 300)]}
        (folder / f"{name}.json").write_text(json.dumps({**suite, "entries": [entry]}))


def is_explained(folder: Path, trainbench: str, name: str) -> bool:
    words = [trainbench, "suite", f"{name}.json", "--image=stable=stable", f"--image={name}={name}"]
    words += ["--baseline=stable", f"--output={name}", "--report=verdict.json"]
    subprocess.run(words, cwd=folder, stderr=subprocess.DEVNULL, check=False)
    _, found = json.loads((folder / "verdict.json").read_text())["comparisons"]
    _, cause, layer = IMAGES[name]
    if cause is None:
        return bool(found["verdict"] != "fail")
    given = (found["verdict"], (found["cause"] or {}).get("field"), found.get("layer"))
    return given == ("fail", cause, layer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="*", default=list(IMAGES))
    parser.add_argument(
        "--trainbench", type=Path, default=HERE.parent / "build/release/bin/trainbench"
    )
    options = parser.parse_args()
    trainbench = str(options.trainbench.resolve())
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), trainbench)
        missed = [
            name for name in options.images if not is_explained(Path(folder), trainbench, name)
        ]
    if missed:
        sys.exit(f"not rightly explained: {', '.join(missed)}")


if __name__ == "__main__":
    main()
