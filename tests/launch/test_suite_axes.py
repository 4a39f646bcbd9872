"""A suite's engines, ranks and batch sizes, and its entries that have only an exit status."""

import sys

import pytest

from support.program import refusal, trainbench, write
from support.suites import TINY, a_day_passes, night, prints, reasons, records, suite, verdicts

LOOPBACK = {
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm_rsh_agent": "/bin/false",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def work_of(result, *fields):
    return [tuple(each["workload"][field] for field in fields) for each in records(result)]


def test_ranks_and_batch_sizes():
    entry = {"models": "mnist-mlp", "ranks": [1, 2], "batch_sizes": [8, 16], "options": TINY}
    suite(entry, environment=LOOPBACK)
    result = night()
    assert work_of(result, "batch_size", "ranks") == [(8, 1), (8, 2), (16, 1), (16, 2)]
    assert "mnist-mlp, batch 16, 2 ranks" in verdicts(result)


def test_engines():
    options = [*TINY, "--python", sys.executable]
    suite({"models": "mnist-mlp", "options": options}, engines=["native", "PyTorch"])
    assert work_of(night(), "engine") == [("trainbench",), ("trainbench-pytorch",)]


def test_a_python_for_each_image_is_enough_to_tell_them_apart():
    options = ["--python", "envs/{image}/bin/python"]
    entry = {"models": "mnist-mlp", "engines": "pytorch", "options": options}
    suite(entry, images={"old": "old", "new": "new"}, baseline="old")
    assert "--python envs/new/bin/python" in trainbench("suite", "suite.json", "--dry-run").stdout


@pytest.mark.parametrize(
    ("axis", "placeholder", "values"),
    [
        ("batch_sizes", "batch_size", [8, 16]),
        ("ranks", "ranks", [8, 16]),
        ("engines", "engine", ["a", "b"]),
    ],
)
def test_each_value_has_its_own_past(axis, placeholder, values):
    def nights_at(*rates, status=0):
        a_day_passes()
        for value, rate in zip(values, rates, strict=True):
            write(f"rate-{value}", str(rate))
        return verdicts(night(status=status))

    entry = {"name": "x", "command": prints(f"$(cat rate-{{{placeholder}}})"), axis: values}
    suite(entry, history={"max_slowdown": "10%"})
    for _ in range(3):
        nights_at(1000, 200)
    assert list(nights_at(500, 200, status=1).values()) == ["fail", "pass"]


def test_an_edited_axis_does_not_escape_its_past():
    for batch, rate, status in ((8, 1000, 0), (8, 1000, 0), (16, 500, 1)):
        a_day_passes()
        suite(
            {"name": "x", "command": prints(rate), "batch_sizes": batch},
            history={"max_slowdown": "10%"},
        )
        night(status=status)


def test_without_its_axis_a_placeholder_is_the_commands_own_text():
    suite({"name": "x", "command": "echo {ranks} {engine} | grep -q '}' && " + prints(500)})
    night()


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"models": "mnist-mlp", "engines": "pytoch"}, "pytorch"),
        ({"models": "mnist-mlp", "engines": "pytorch", "options": ["--no-fuse"]}, "cannot honour"),
        (
            {"models": "mnist-mlp", "batch_sizes": 8, "options": ["--batch-size=4"]},
            "more than once",
        ),
        ({"models": "mnist-mlp", "ranks": [2, 2]}, "in the suite already"),
        ({"models": "mnist-mlp", "ranks": 0}, "ranks"),
        ({"name": "x", "command": "true", "batch_sizes": [1, 2]}, "{batch_size}"),
    ],
)
def test_a_matrix_that_cannot_work_is_refused(entry, cause):
    suite(entry)
    assert cause in refusal("suite", "suite.json")


def test_an_entry_is_judged_by_its_exit_status():
    suite({"name": "smoke", "command": "echo all is well; exit $(cat status)", "import": False})
    write("status", "0")
    [record] = records(night())
    assert (record["workload"]["engine"], list(record["metrics"])) == ("command", ["wall_seconds"])
    write("status", "7")
    assert "status 7; the log ends: all is well" in reasons(night(status=3))


def test_a_launcher_cannot_hide_the_exit_status():
    launcher = {"kind": "container", "command": ["env"], "options": ["IMAGE={image}"]}
    suite({"name": "x", "command": ["false"], "import": False, "launcher": launcher}, images="a")
    night(status=3)


def test_and_by_its_wall_time():
    write("time.json", {"schema": 1, "tables": [{"metric": "wall_seconds", "below": 0.2}]})
    entry = {"name": "x", "command": "sleep 0.3", "import": False}
    suite({**entry, "thresholds": "time.json"})
    night(status=1)
    suite({**entry, "timeout": "0.1s"})
    night("--output=elsewhere", status=124)
