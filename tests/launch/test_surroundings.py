"""The record of a run that we launch says what it ran on and with."""

import json
import sys
from pathlib import Path

import pytest

from support.program import record, refusal, trainbench, verdict, write
from support.pythons import plant
from support.runs import codes, run
from support.suites import a_day_passes, night, prints, program_on_path, records, suite

JOB = "import time; time.sleep(0.5); print('total images/sec: 500')"
QUICK = ("mnist-mlp", "--steps=3", "--warmup=0")


def test_a_native_run_lists_the_packages_and_warns_of_a_wrong_tag():
    plant("site", "Odd_Name.x", "3.10")
    variables = {"PYTHONPATH": plant("site", "torch", "2.5.1+cu121"), "OMP_PROC_BIND": "false"}
    words = (*QUICK, f"--python={sys.executable}")
    wrong = run(*words, "--image=a/pytorch:2.6.0", env=variables)
    assert {"torch==2.5.1+cu121", "odd-name-x==3.10"} <= set(wrong["packages"])
    assert (wrong["build"]["version"], wrong["build"]["installed_version"]) == (
        "2.6.0",
        "2.5.1+cu121",
    )
    assert "version_mismatch" in codes(wrong, "warning")
    assert wrong["environment"]["OMP_PROC_BIND"] == "false"
    assert "version_mismatch" not in codes(
        run(*words, "--image=a/pytorch:2.5", env=variables), "warning"
    )


def test_a_broken_python_does_not_stop_a_native_run(monkeypatch):
    program_on_path("python3", "echo '{\"packages\": ['; exit 1", monkeypatch)
    assert "packages" not in run(*QUICK)


def test_the_working_folder_cannot_run_code():
    write("json.py", "open('hacked', 'w')")
    assert run(*QUICK, f"--python={sys.executable}")["packages"]
    assert not Path("hacked").exists()


def test_a_job_is_described_by_the_python_that_its_script_chose():
    site = plant("site", "chosen")
    variables = f"PYTHONPATH={site} MKL_NUM_THREADS=3 NCCL_KEY=hunter2"
    write("train.sh", f'export {variables}\n{sys.executable} -c "{JOB}"\n')
    suite({"name": "x", "command": "sh train.sh", "import": ["--device", "cpu"]})
    [stored] = records(night())
    assert "chosen==1.0" in stored["packages"]
    assert stored["environment"]["MKL_NUM_THREADS"] == "3"
    assert "hunter2" not in json.dumps(stored)
    native = run(*QUICK)
    assert stored["hardware"]["name"] == native["hardware"]["name"]
    assert stored["hosts"][0]["name"] == native["hosts"][0]["name"]


@pytest.mark.parametrize(("start", "status"), [("import torch; ", 1), ("", 0)])
def test_the_real_version_chooses_the_row_only_if_the_job_loaded_the_framework(start, status):
    rows = {"<2": 100, ">=2": 1000}
    write("rows.json", {"schema": 1, "tables": [{"metric": "images_per_sec", "above": rows}]})
    command = [sys.executable, "-c", start + JOB.replace("0.5", "4")]
    suite({"name": "x", "command": command}, images="a/pytorch:1.13.1", thresholds="rows.json")
    result = night(status=status)
    assert "is named as pytorch 1.13.1" in " ".join(result["notes"])


def test_a_container_is_asked_itself(monkeypatch):
    plant("inside", "torch", "2.4.0")
    program_on_path("nvidia-smi", "echo 'Tesla V100-SXM2-16GB, 535.183.01'", monkeypatch)
    launcher = {"kind": "container", "command": ["env", "PYTHONPATH=inside", "IMAGE={image}"]}
    entry = {
        "name": "x",
        "command": prints(500),
        "launcher": launcher,
        "import": ["--device", "cuda"],
    }
    suite(entry, images="a/pytorch:2.6.0")
    [stored] = records(night())
    assert (stored["hardware"]["name"], stored["libraries"]["driver"]) == (
        "Tesla V100-SXM2-16GB",
        "535.183.01",
    )
    assert stored["build"]["version"] == "2.4.0"


def test_a_job_that_goes_elsewhere_is_not_described_as_this_machine(monkeypatch):
    program_on_path("ssh", prints(500), monkeypatch)
    suite({"name": "x", "command": "ssh host train"})
    [stored] = records(night())
    assert (stored["hardware"], stored["hosts"], "packages" in stored) == ({}, [], False)


def test_detected_hardware_starts_no_new_series():
    suite({"name": "x", "command": prints(500), "import": ["--device", "cpu"]})
    first = night()
    path = Path(first["entries"][0]["record"])
    write(path, {**json.loads(path.read_text()), "hardware": {}})
    a_day_passes()
    second = night()
    assert second["series"][0]["id"] == first["series"][0]["id"]
    verdict("compare", path, second["entries"][0]["record"], "--noise=0.1%")


def test_ab_names_its_images():
    write("a/pytorch:2.5.1", json.dumps(record(1000, build={"version": None})) + "\n")
    write("a/pytorch:2.6.0", json.dumps(record(900, build={"version": None})) + "\n")
    words = ["--baseline=cat {image}", "--candidate=cat '{image}'", "--pairs=2"]
    words += ["--baseline-image=a/pytorch:2.5.1", "--candidate-image=a/pytorch:2.6.0"]
    [comparison] = verdict("ab", *words, status=1)["comparisons"]
    assert comparison["cause"] is None
    assert {"field": "build.version", "before": "2.5.1", "after": "2.6.0"} in comparison[
        "differences"
    ]


def test_naming_an_image_keeps_the_version_that_the_run_found():
    warning = {"code": "version_mismatch", "severity": "warning", "message": "earlier"}
    write("run", record(build={"installed_version": "2.6.0"}, problems=[warning]))
    words = ["--baseline=cat run", "--candidate=cat run", "--pairs=2", "--output=ab"]
    verdict("ab", *words, "--baseline-image=a/pytorch:1.0", "--candidate-image=a/pytorch:1.0")
    stored = json.loads(next(Path("ab/candidate").glob("*.json")).read_text())
    assert (stored["build"]["version"], codes(stored, "warning")) == ("2.6.0", ["version_mismatch"])


def test_two_names_for_one_command_are_refused():
    sides = [f"--{side}={prints(5)}" for side in ("baseline", "candidate")]
    assert "no {image}" in refusal("ab", *sides, "--baseline-image=a", "--candidate-image=b")
    assert "needs both" in refusal(
        "ab", "--baseline=x", "--candidate=x {image}", "--baseline-image=a"
    )


def test_an_unchanged_variable_is_no_difference():
    entry = {"name": "x", "command": prints("$(cat rate)")}
    for threads, rate, status in ((8, 1000, 0), (1, 500, 1)):
        write("rate", str(rate))
        variables = {"OMP_NUM_THREADS": threads, "MKL_DYNAMIC": "false"}
        suite(entry, history={"max_slowdown": "10%"}, environment=variables)
        output = trainbench("suite", "suite.json", status=status).stdout
    assert "the night before: environment.omp_num_threads: 8 -> 1\n" in output


def test_a_native_run_profiles_its_ops():
    stored = run("mnist-cnn", "--steps=10", "--batch-size=8")
    assert {"conv", "update"} & {op.split("_")[0] for op in stored["op_ms"]}
    assert all(ms >= 0 for ms in stored["op_ms"].values())
