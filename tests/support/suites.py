"""Writes suites, runs their nights, and reads what those leave behind."""

import json
import os
import subprocess
import time
from datetime import datetime, timedelta
from pathlib import Path

from support.program import PROGRAM, verdict, write

TINY = ["--steps", 3, "--warmup", 0, "--threads", 1, "--device", "cpu"]


def prints(rate):
    """A shell command whose log has that rate."""
    return f"echo total images/sec: {rate}"


def suite(*entries, path="suite.json", **top):
    """Writes a suite whose one threshold, unless `top` has others, is 100 images/s."""
    write("floor.json", {"schema": 1, "tables": [{"metric": "images_per_sec", "above": 100}]})
    return write(path, {"schema": 1, "thresholds": "floor.json", **top, "entries": list(entries)})


def night(*options, status=0):
    return verdict("suite", "suite.json", *options, status=status)


def verdicts(result):
    return {entry["name"]: entry["verdict"] for entry in result["entries"]}


def records(result):
    return [json.loads(Path(entry["record"]).read_text()) for entry in result["entries"]]


def reasons(result):
    return "\n".join(problem["reason"] for problem in result["problems"])


def a_day_passes(folder="results"):
    """Dates every stored run and decision a day earlier, and changes nothing else."""
    for path in Path(folder).rglob("*.json"):
        stored = json.loads(path.read_text())
        for name in stored.keys() & {"started_at", "decided_at", "from", "through"}:
            stored[name] = (datetime.fromisoformat(stored[name]) - timedelta(days=1)).isoformat()
            write(path, stored)


def nights_at(*rates, status=0, wait=a_day_passes):
    for rate in rates:
        wait()
        write("rate", str(rate))
        result = night(status=status)
    return result


RATED = {"name": "x", "command": prints("$(cat rate)")}


def start(*options, file="suite.json", stdout=subprocess.PIPE, **popen):
    words = [PROGRAM, "suite", file, "--json", *options]
    return subprocess.Popen(words, stdout=stdout, text=True, **popen)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def program_on_path(name, script, monkeypatch):
    """Stands in for a program that this machine cannot run."""
    write(f"bin/{name}", f"#!/bin/bash\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()), prepend=os.pathsep)
