"""Several CPU ranks on one host."""

import json
import os
import platform
from pathlib import Path

import pytest

from support.program import write
from support.runs import MPIRUN, codes, distance, idx_folder, mpirun, run, stored_record

START = ("run", "mnist-mlp", "--device=cpu", "--warmup=0", "--output=record.json")


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_equal_one_rank_with_their_whole_batch(ranks):
    # The last step has one image, which leaves the other ranks none.
    words = ("mnist-mlp", "--data", idx_folder(train=97), "--epochs", 2, "--warmup", 1)
    alone = run(*words, "--batch-size", 24, "--save", "alone")["metrics"]
    shared = run(*words, "--batch-size", 24 // ranks, "--save", "shared", ranks=ranks)["metrics"]
    assert distance("alone", "shared") < 1e-6
    for name in ("images", "steps", "train_loss", "eval_loss", "eval_accuracy"):
        assert shared[name] == pytest.approx(alone[name], 1e-5)


def test_resnet50_sums_every_bucket():
    small = ("--image-size", 32, "--batch-size", 2, "--steps", 2, "--warmup", 0)
    record = run("resnet50", *small, "--thresholds=quickstart", "--trace=trace.json", ranks=2)
    assert codes(record) == []
    events = stored_record("trace.json")["traceEvents"]
    assert {(event["pid"], event["tid"]) for event in events if event["ph"] == "X"} == {
        (rank, lane) for rank in (0, 1) for lane in (0, 2)
    }


def test_thirty_two_ranks():
    words = ("--data", idx_folder(), "--batch-size", 2, "--warmup", 0, "--rank-files", "ranks")
    record = run("mnist-mlp", *words, ranks=32)
    assert (record["metrics"]["images"], len(record["ranks"])) == (101, 32)
    assert record["ranks"][31].keys() >= {"input_ms", "compute_ms", "allreduce_ms", "update_ms"}
    assert stored_record("ranks/rank-31") == {"rank": 31, "size": 32}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--data", "absent"), "absent"),
        (("--data", "digits"), "2 images is fewer than the 3 ranks"),
        (("--batch-size", 0), "--batch-size"),
        (("--weights", "absent"), "absent"),
        (("--save", "absent/w"), "absent/w"),
    ],
)
def test_bad_input_is_reported_once(words, cause):
    idx_folder(train=2)
    (line,) = mpirun(*[(*START, *words)] * 3, status=2).stderr.splitlines()
    assert cause in line


def test_bad_input_on_one_rank_names_it():
    result = mpirun((*START, "--data", idx_folder()), (*START, "--data", "absent"), status=2)
    (line,) = result.stderr.splitlines()
    assert "rank 1 on" in line


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (("--cpu-conv=direct",), "cpu_conv direct"),
        (("--batch-size=5",), "batch_size 5"),
        (("--seed=2",), "--seed"),
        (("--data=less",), "100"),
    ],
)
def test_ranks_that_differ_are_refused(other, cause):
    idx_folder("less", train=100)
    data = () if other[0].startswith("--data") else ("--data=digits",)
    result = mpirun((*START, "--data", idx_folder()), (*START, *data, *other), status=3)
    assert codes(stored_record()) == ["ranks_differ"]
    assert cause in result.stderr


def test_only_rank_0_prints_and_its_verdict_is_the_status():
    write("t.json", {"schema": 1, "tables": [{"metric": "images_per_sec", "above": 1e12}]})
    words = ("run", "mnist-mlp", "--device=cpu", "--steps=3", "--warmup=0", "--output=-")
    (line,) = mpirun(*[(*words, "--thresholds=t.json")] * 2, status=1).stdout.splitlines()
    assert json.loads(line)["environment"]["OMPI_MCA_pml"] == "ob1"


@pytest.mark.skipif(not Path("/sys/devices/system/cpu/cpu1").exists(), reason="needs two CPUs")
def test_binding_to_one_core_is_noticed():
    bound = ["core" if word == "none" else word for word in MPIRUN]
    mpirun((*START, "--steps=1", "--threads=2"), launcher=bound)
    assert "bound_to_one_core" in codes(stored_record(), "warning")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="slows a rank in an x86 way")
def test_a_slow_rank_is_named_as_a_straggler():
    words = ("run", "mnist-cnn", "--device=cpu", "--steps=4", "--warmup=1", "--output=record.json")
    words += ("--cpu-conv=onednn", "--threads=1")
    # Held to old instructions, oneDNN is several times slower.
    mpirun(words, ({"DNNL_MAX_CPU_ISA": "SSE41"}, *words))
    found = [each for each in stored_record()["problems"] if each["code"] == "straggler"]
    assert [each["rank"] for each in found] == [1]


def test_allreduce_gives_a_record_that_can_be_gated():
    write("t.json", {"schema": 1, "tables": [{"metric": "busbw_gb_per_sec", "above": 1e6}]})
    words = ("allreduce", "--device=cpu", "--min-bytes=6", "--max-bytes=8M", "--factor=1024")
    result = mpirun(
        *[(*words, "--iterations=2", "--output=record.json", "--thresholds=t.json")] * 3, status=1
    )
    rows = [line.split() for line in result.stdout.splitlines()[1:4]]
    assert [(row[0], row[4]) for row in rows] == [("8", "0"), ("6144", "0"), ("6291456", "0")]
    assert "\x1b" not in result.stdout
    metrics = stored_record()["metrics"]
    assert metrics["peak_busbw_gb_per_sec"] == pytest.approx(
        metrics["peak_algbw_gb_per_sec"] * 4 / 3
    )


def test_a_sum_of_more_uneven_pieces_than_can_travel_at_once():
    size = 4 * 7_000_003
    words = ("allreduce", "--device=cpu", f"--min-bytes={size}", f"--max-bytes={size}")
    row = mpirun(*[(*words, "--iterations=1")] * 3).stdout.splitlines()[1].split()
    assert (row[0], row[4]) == (str(size), "0")


@pytest.mark.skipif(
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") > 96 << 30, reason="it may fit here"
)
def test_a_sweep_that_cannot_fit_is_refused_before_its_first_size():
    result = mpirun(*[("allreduce", "--device=cpu", "--max-bytes=16G")] * 2, status=2)
    assert (result.stdout, "lower --max-bytes" in result.stderr) == ("", True)


def test_doctor_checks_the_allreduce():
    findings = json.loads(mpirun(*[("doctor", "--device=cpu", "--json")] * 2).stdout)
    assert (findings["verdict"], findings["metrics"]["allreduce_wrong"]) == ("pass", 0)
