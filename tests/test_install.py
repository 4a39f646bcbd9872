"""An install that has been moved finds its own tables and suites."""

import subprocess
from pathlib import Path

from support.program import PROGRAM, trainbench


def test_a_moved_install_works():
    build = Path(PROGRAM).parents[1]
    subprocess.run(["cmake", "--install", build, "--prefix", Path.cwd() / "first"], check=True)
    prefix = Path("first").rename("second place").resolve()

    def installed(*words):
        command = [prefix / "bin/trainbench", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert installed("--version") == trainbench("--version").stdout
    installed("run", "mnist-mlp", "--device=cpu", "--steps=3", "--warmup=0")
    assert str(prefix) in installed("suite", "laptop", "--dry-run")
    for folder in ("tables", "suites"):
        names = [
            {path.name for path in (top / "share/trainbench" / folder).iterdir()}
            for top in (build, prefix)
        ]
        assert names[0] == names[1]
    installed("thresholds", "lint", "mnist")
    assert (prefix / "share/bash-completion/completions/trainbench").exists()
    assert not list(prefix.rglob("*emulated*"))
