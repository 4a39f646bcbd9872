"""Runs the built program, and writes the files that it reads."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = str(Path(os.environ.get("TRAINBENCH", ROOT / "build/release/bin/trainbench")).resolve())


def trainbench(*words, status=0, stdin="", env=None):
    """Runs the program, and asserts its exit status unless `status` is None."""
    result = subprocess.run(
        [PROGRAM, *map(str, words)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        timeout=300,
        check=False,
    )
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def verdict(*words, status=0):
    """The JSON verdict of a judging command."""
    return json.loads(trainbench(*words, "--json", status=status).stdout)


def refusal(*words, **options):
    """The one line on standard error with which the program exits with status 2."""
    lines = trainbench(*words, status=2, **options).stderr.splitlines()
    lines = [line for line in lines if not line.startswith("trainbench: note: this CPU lacks")]
    assert len(lines) == 1, lines
    return lines[0]


def write(path, contents):
    """Writes text, bytes or a JSON value, making the folders above it."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(contents, str | bytes):
        contents = json.dumps(contents, indent=2)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def record(rate=1000.0, **changes):
    """A sound record. A dictionary among `changes` is merged into the section of that name."""
    result = {
        "schema": 1,
        "status": "ok",
        "workload": {"engine": "trainbench", "model": "resnet50", "device": "cuda", "nodes": 1},
        "build": {"framework": "pytorch", "version": "2.6.0"},
        "hardware": {"name": "Tesla V100", "instance_type": "p3.16xlarge"},
        "metrics": {"images_per_sec": rate},
    }
    for key, value in changes.items():
        result[key] = {**result.get(key, {}), **value} if isinstance(value, dict) else value
    return result
