"""A verdict says what changed, which ops slowed, and which layer is at fault."""

import itertools

import pytest

from support.program import record, refusal, trainbench, verdict, write

NUMBERS = itertools.count()
NATIVE = {"engine": "trainbench", "device": "cpu", "ranks": 1}
PYTORCH = {**NATIVE, "engine": "trainbench-pytorch"}


def side(folder, rate, workload=PYTORCH, noise=0.001, **changes):
    for run in range(4):
        stored = record(rate * (1 + noise * (run - 1.5)), workload=workload, **changes)
        number = next(NUMBERS)
        stored["started_at"] = f"2026-03-01T02:{number // 60:02}:{number % 60:02}Z"
        write(f"{folder}/{number}.json", stored)


def compared(*options, status=1):
    return verdict("compare", "old", "newer", *options, status=status)["comparisons"]


CHANGES = {
    "settings.threads": {"settings": {"threads": 1}},
    "environment.onednn_max_cpu_isa": {"environment": {"ONEDNN_MAX_CPU_ISA": "SSE41"}},
    "libraries.torch": {"libraries": {"torch": "2.7.0"}},
    "libraries.hook": {"libraries": {"hook": "1.0"}},
    "library_paths.python": {"library_paths": {"python": "/opt/python"}},
}


@pytest.mark.parametrize("first", range(len(CHANGES)))
def test_the_likeliest_cause_comes_first(first):
    changes = {"build": {"image": "b"}, "environment": {"NCCL_ALGO": "Tree"}, "packages": ["a==2"]}
    for change in reversed(list(CHANGES.values())[first:]):
        for section, fields in change.items():
            changes[section] = {**changes.get(section, {}), **fields}
    side("old", 1000, packages=["a==1"])
    side("newer", 500, **changes)
    [comparison] = compared()
    fields = [each["field"] for each in comparison["differences"]]
    assert fields == [*list(CHANGES)[first:], "environment.nccl_algo", "packages.a", "build.image"]
    assert comparison["cause"]["field"] == fields[0]


def test_a_variable_is_spelled_as_it_is_typed():
    side("old", 1000)
    side("newer", 500, environment={"ONEDNN_MAX_CPU_ISA": "SSE41"})
    output = trainbench("compare", "old", "newer", status=1).stdout
    assert "likeliest cause: the variable ONEDNN_MAX_CPU_ISA: (none) -> SSE41" in output


def test_logging_and_another_frameworks_variables_come_after_a_library():
    side("old", 1000, libraries={"torch": "2.5"})
    variables = {"TF_ENABLE_ONEDNN_OPTS": "0", "TORCH_LOGS": "all"}
    side("newer", 500, libraries={"torch": "2.6"}, environment=variables)
    assert compared()[0]["cause"]["field"] == "libraries.torch"


def test_what_a_run_cannot_have_used_is_never_the_cause():
    side("old", 1000, NATIVE, packages=["torch==2.6.0"])
    side("newer", 500, NATIVE, packages=["torch==2.7.0"], environment={"TORCH_X": "1"})
    [comparison] = compared()
    assert (comparison["cause"], len(comparison["differences"])) == (None, 2)


def test_an_imported_job_has_its_framework_first_among_many_packages():
    others = [f"p{number}=={{}}" for number in range(1500)]
    for folder, rate, version in (("old", 1000, 1), ("newer", 500, 2)):
        packages = [each.format(version) for each in (*others, "torch=={}")]
        side(folder, rate, {"engine": "timm"}, packages=packages)
    assert compared()[0]["cause"]["field"] == "packages.torch"
    assert len(trainbench("compare", "old", "newer", status=1).stdout.splitlines()) < 40


def test_a_side_with_no_list_of_packages_has_not_lost_them():
    side("old", 1000)
    side("newer", 500, packages=["a==1"])
    assert compared()[0]["differences"] == []


@pytest.mark.parametrize(
    ("native", "noise", "framework", "layers"),
    [
        (1000, 0.001, 700, [None, "framework"]),
        (750, 0.001, 700, ["system", "system"]),
        (750, 0.001, 1000, ["system", None]),
        (950, 0.001, 500, ["system", "both"]),
        (990, 0.02, 500, [None, "framework"]),
        (950, 0.1, 800, [None, "unknown"]),
    ],
)
def test_the_layer_at_fault(native, noise, framework, layers):
    side("old", 1000, NATIVE, noise)
    side("old", 1000)
    side("newer", native, NATIVE, noise)
    side("newer", framework)
    found = sorted(compared(), key=lambda each: "pytorch" in each["configuration"])
    assert [each.get("layer") for each in found] == layers


def test_one_engine_alone_blames_no_layer():
    side("old", 1000)
    side("newer", 500)
    assert "layer" not in compared()[0]


def test_the_ops_that_account_for_the_loss():
    side("old", 1000, NATIVE, op_ms={"conv": 50, "norm": 20, "pool": 5, "update": 5})
    side("newer", 500, NATIVE, op_ms={"conv": 98, "norm": 20.5, "relu": 30, "update": 6.5})
    ops = compared()[0]["ops"]
    assert [(op["op"], op["share"]) for op in ops] == [("conv", 0.6), ("relu", 0.375)]
    assert "conv 60% (50 -> 98 ms)" in trainbench("compare", "old", "newer", status=1).stdout


def test_no_op_is_blamed_for_a_loss_outside_them():
    side("old", 1000, NATIVE, op_ms={"conv": 50}, metrics={"step_ms_p50": 50})
    side("newer", 500, NATIVE, op_ms={"conv": 51}, metrics={"step_ms_p50": 100})
    assert compared()[0]["ops"] == []


@pytest.mark.parametrize(
    ("key", "old", "new"),
    [
        ("version", {"build": {"version": "1"}}, {"build": {"version": "2"}}),
        ("labels.arm", {"labels": {"arm": "1"}}, {"labels": {"arm": "2"}}),
        (
            "batch_size",
            {"workload": {**PYTORCH, "batch_size": 1}},
            {"workload": {**PYTORCH, "batch_size": 2}},
        ),
        (
            "instance_type",
            {"hardware": {"name": "a", "instance_type": "1"}},
            {"hardware": {"name": "b", "instance_type": "2"}},
        ),
    ],
)
def test_both_sides_are_picked_from_one_folder(key, old, new):
    side("all", 1000, **old)
    side("all", 900, **new)
    side("all", 5)
    words = ("compare", "all", f"--baseline={key}=1", f"--candidate={key}=2")
    [comparison] = verdict(*words, status=1)["comparisons"]
    assert (comparison["ratio"], comparison["candidate_runs"]) == (pytest.approx(0.9), 4)


def test_picking_hides_no_broken_run():
    side("all", 1000, settings={"compile": False})
    side("all", 1000, settings={"compile": True})
    words = ("compare", "all", "--baseline=compile=false")
    verdict(*words, "--candidate=compile=true")
    assert "no record has compile=maybe" in refusal(*words, "--candidate=compile=maybe")
    assert "share runs" in refusal(*words, "--candidate=model=resnet50")
    assert "CANDIDATE is required" in refusal(*words)
    write("all/early.json", record(status="failed"))
    verdict(*words, "--candidate=compile=true", status=3)
