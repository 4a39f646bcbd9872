"""Files that earlier releases stored must open, whole, in this one.

v1/ was written by the release that write_v1.sh names. early/ has older samples of the same version,
and a suite that uses every key. Add to these folders, but never change or replace a file in them:
when a test here fails, users' files have stopped opening too.
"""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from support.program import refusal, trainbench, verdict, write
from support.runs import distance, mpirun, run, stored_record
from support.spellings import ENCODINGS
from support.suites import prints, suite

EARLY = Path(__file__).parent / "early"
V1 = Path(__file__).parent / "v1"
TINY = ("--threads=1", "--warmup=0", "--batch-size=4")
MLP = ("mnist-mlp", *TINY, "--image-size=2", "--classes=3")
SOUND = ("ok", "infer", "two-ranks", "allreduce", "imported")
UNSOUND = {"failed": 3, "invalid": 3, "timeout": 124}
CHECKPOINTS = ("cnn", "mlp-adadelta", "mlp-explicit")


@pytest.fixture(autouse=True)
def _copy_of_v1(in_scratch_folder):
    shutil.copytree(V1, ".", dirs_exist_ok=True)


def leaves(value, path=()):
    """Each number and text of a JSON value, by its path. Keys are read in any letter case."""
    if isinstance(value, dict):
        members = [(key.lower(), member) for key, member in value.items()]
    elif isinstance(value, list):
        members = enumerate(value)
    else:
        return {path: value}
    return {
        at: leaf for key, member in members for at, leaf in leaves(member, (*path, key)).items()
    }


def table_file(*tables):
    return write("table.json", {"schema": 1, "tables": tables})


# Records


@pytest.mark.parametrize("name", [*SOUND, *UNSOUND])
def test_every_field_of_a_record_is_read(name):
    """`import` parses a record and writes it again, so it shows all that the reader kept."""
    path = f"records/{name}.json"
    again = json.loads(trainbench("import", path, status=UNSOUND.get(name, 0)).stdout)
    assert leaves(stored_record(path)).items() <= leaves(again).items()


@pytest.mark.parametrize("name", SOUND)
def test_check_finds_a_record_by_each_field_and_judges_each_metric(name):
    path = f"records/{name}.json"
    stored = stored_record(path)
    when = {
        f"{section}.{field}": value
        for section in ("workload", "settings", "build", "hardware", "labels")
        for field, value in stored[section].items()
    }
    limits = [{"when": when, "metric": metric, "at_least": 0} for metric in stored["metrics"]]
    checks = verdict("check", path, "--thresholds", table_file(*limits))["checks"]
    assert {check["metric"]: check["value"] for check in checks} == stored["metrics"]


@pytest.mark.parametrize(("name", "status"), UNSOUND.items())
def test_a_broken_run_still_fails_for_its_own_reason(name, status):
    path = f"records/{name}.json"
    table = table_file({"metric": "images_per_sec", "above": 0})
    [problem] = verdict("check", path, "--thresholds", table, status=status)["problems"]
    [error] = [each for each in stored_record(path)["problems"] if each["severity"] == "error"]
    assert error["message"] in problem["reason"]


@pytest.mark.parametrize("name", SOUND)
def test_compare_takes_a_record_as_its_baseline(name):
    path = f"records/{name}.json"
    slower = stored_record(path)
    slower["metrics"] = {metric: value / 2 for metric, value in slower["metrics"].items()}
    slower["build"]["commit"] = "later"
    words = ("compare", path, write("slower.json", slower), "--noise=1%")
    [found] = verdict(*words, status=1)["comparisons"]
    assert found["baseline"] == pytest.approx(stored_record(path)["metrics"][found["metric"]])
    assert found["ratio"] == pytest.approx(0.5)
    assert [difference["field"] for difference in found["differences"]] == ["build.commit"]


@pytest.mark.parametrize("name", SOUND)
def test_history_dates_a_record(name):
    stored = stored_record(f"records/{name}.json")
    write("alone/run.json", Path(f"records/{name}.json").read_bytes())
    [series] = verdict("history", "alone", status=4)["series"]
    assert series["started_at"] == stored["started_at"]
    assert series["value"] == pytest.approx(stored["metrics"][series["metric"]])


# Threshold tables


def tables_in(path):
    lines = Path(path).read_text().splitlines()
    return json.loads("".join(line for line in lines if not line.strip().startswith("//")))[
        "tables"
    ]


def record_for(table, version):
    """A record that `table` applies to, with no metric but the table's."""
    fields = {"model": "any", "data": "any", "epoch_size": 1}
    for name, value in table["when"].items():
        first = value[0] if isinstance(value, list) else value
        fields[name] = first.replace("*", "x") if isinstance(first, str) else first
    return {
        "schema": 1,
        "status": "ok",
        "build": {"framework": fields.pop("framework", "any"), "version": version},
        "hardware": {
            "name": fields.pop("hardware", "any"),
            "instance_type": fields.pop("instance_type", "any"),
        },
        "workload": {"engine": "any", **fields},
        "metrics": {table["metric"]: 0.5},
    }


@pytest.mark.parametrize("name", sorted(path.name for path in (V1 / "tables").iterdir()))
def test_every_row_of_a_table_still_applies(name):
    path = f"tables/{name}"
    trainbench("thresholds", "lint", path)
    for table in tables_in(path):
        [comparison] = table.keys() & {"above", "below", "at_least", "at_most"}
        limits = table[comparison]
        for row, limit in limits.items() if isinstance(limits, dict) else [("*", limits)]:
            write("run.json", record_for(table, "1.15" if row == "<2.0" else "2.2"))
            checks = verdict("check", "run.json", "--thresholds", path, status=None)["checks"]
            [check] = [check for check in checks if check["table"] == table["name"]]
            assert check["metric"] == table["metric"]
            assert (check["comparison"], check["limit"]) == (comparison, limit)


def test_a_derived_table_passes_its_own_run_and_no_other_workload():
    words = ("--thresholds", "tables/derived.json")
    [check] = verdict("check", "records/imported.json", *words)["checks"]
    assert (check["value"], check["limit"], check["row"]) == (10400, 10190, ">=2.2")
    for section, field, value in [
        ("workload", "engine", "horovod"),
        ("workload", "model", "bert"),
        ("workload", "nodes", 1),
        ("hardware", "instance_type", "c5.large"),
        ("build", "framework", "pytorch"),
    ]:
        other = stored_record("records/imported.json")
        other[section][field] = value
        trainbench("check", write("other.json", other), *words, status=2)


# History's decisions


def series_in(folder, status):
    return {series["id"]: series for series in verdict("history", folder, status=status)["series"]}


def test_decisions_still_name_their_series_and_change_its_verdict():
    """Four series fell from 1,000 to 800 images/s. The pinned one's earlier records are gone."""
    stored = [stored_record(path) for path in Path("history/decisions").iterdir()]
    decisions = {decision["decision"]: decision for decision in stored}
    found = series_in("history", status=1)
    assert decisions["retire"]["series"] not in found
    for kind, outcome, level in [("accept", "pass", 801), ("pin", "fail", 1001)]:
        series = found.pop(decisions[kind]["series"])
        assert (series["verdict"], series["baseline"]) == (outcome, pytest.approx(level, abs=1))
        [listed] = series["decisions"]
        for key in ("decision", "decided_at", "reason"):
            assert listed[key] == decisions[kind][key]
    [undecided] = found.values()
    assert (undecided["verdict"], undecided["nights"]) == ("fail", 9)
    assert [change["started_at"] for change in undecided["changes"]] == ["2026-03-07T02:00:00Z"]

    shutil.rmtree("history/decisions")
    found = series_in("history", status=1)
    without = {kind: found[decision["series"]]["verdict"] for kind, decision in decisions.items()}
    assert without == {"accept": "fail", "pin": "inconclusive", "retire": "fail"}


# Suites and their nights


def dry_run(*words):
    """The heading of each run, and the words of each command."""
    lines = trainbench("suite", *words, "--dry-run").stdout.splitlines()
    commands = [" ".join(shlex.split(line)) for line in lines if not line.startswith("#")]
    return [line for line in lines if line.startswith("#")], commands


def test_the_laptop_suite():
    headings, commands = dry_run("suites/laptop.jsonc")
    assert all(heading.endswith("within 10m") for heading in headings)
    expected = [
        ("run mnist-mlp", "--steps 6000 --warmup 100"),
        ("run mnist-cnn", "--batch-size 16 --steps 120 --warmup 5"),
        ("run resnet50", "--image-size 64 --batch-size 4 --steps 12 --warmup 2"),
    ]
    for command, (model, options) in zip(commands, expected, strict=True):
        assert model in command
        assert f"--device cpu {options}" in command


def test_the_p3_suite():
    _, commands = dry_run("suites/p3-nightly.jsonc", "--hostfile", write("hosts", "a slots=8\n"))
    for command, ranks in zip(commands, [8, 32] * 3, strict=True):
        for words in (
            f"-np {ranks} ",
            "ppr:8:node",
            "-x LD_LIBRARY_PATH --mca btl_tcp_if_exclude lo,docker0",
            "NCCL_SOCKET_IFNAME=^lo,docker0",
            "run resnet50",
            "fp16",
            "p3.16xlarge",
            "--device cuda --batch-size 128 --steps 1001",
        ):
            assert words in command


def test_a_suite_with_every_key_opens_however_it_was_saved():
    sample = EARLY / "suite-1.jsonc"
    expected, _ = dry_run(sample)
    assert len(expected) == 19
    assert expected[-1] == "# 19/19 in a container, mnist-mlp: within 30m"
    assert sum("skipped" in line for line in expected) == 1
    for name, encode in ENCODINGS.items():
        assert dry_run(write(name, encode(sample.read_text())))[0] == expected


def test_a_stored_night_keeps_its_runs_and_series():
    [report] = [stored_record(path) for path in Path("nights").glob("*/report.json")]
    found = series_in("nights", status=4)
    assert len(report["series"]) == 2
    assert {name: series["value"] for name, series in found.items()} == pytest.approx(
        {series["id"]: series["value"] for series in report["series"]}
    )
    [pin] = [stored_record(path) for path in Path("nights/decisions").iterdir()]
    assert found[pin["series"]]["decisions"][0]["reason"] == "first night"


@pytest.mark.parametrize(("rate", "judged", "status"), [(460, "pass", 4), (440, "fail", 1)])
def test_a_stored_night_is_the_baseline_of_the_next(rate, judged, status, monkeypatch):
    """The stored night's script ran at 500 images/s, and the suite allows a drop of 10%."""
    for path in Path("nights").glob("2*/2*.json"):  # Whatever today's date is, it was earlier.
        write(path, {**stored_record(path), "started_at": "2020-01-01T00:00:00Z"})
    shutil.rmtree("nights/decisions")  # The pin holds another machine's speed.
    monkeypatch.setenv("RATE", str(rate))
    result = verdict("suite", "suites/own.jsonc", "--output=nights", status=status)
    assert [check["limit"] for check in result["checks"]] == [0, 0]
    [script] = [series for series in result["series"] if "script" in series["name"]]
    assert (script["nights"], script["verdict"]) == (2, judged)
    [native] = [series for series in result["series"] if series is not script]
    assert "not compared" in native["reason"]
    assert "workload.revision: 2 ->" in native["reason"]


def test_the_state_of_an_interrupted_night_is_read():
    suite({"name": "a", "command": prints(500)})
    state = (EARLY / "unfinished-1.json").read_text()
    write("results/night/.unfinished.json", state)
    assert "results/night is not resumed" in refusal("suite", "suite.json", "--resume")
    write("results/night/.unfinished.json", state.replace('"schema": 1', '"schema": 2'))
    assert "upgrade trainbench" in refusal("suite", "suite.json", "--resume")


# Checkpoints and weights


def metadata_of(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()


def resume(name, *words, status=0):
    """Repeats the command that wrote a checkpoint, without its --steps. Returns the record."""
    folder = Path("checkpoints", name)
    ranks = stored_record(folder / "unbroken.json")["workload"]["ranks"]
    command = ("run", *(folder / "options").read_text().split(), *words, "--output=record.json")
    command += ("--checkpoint", folder, "--resume")
    if ranks > 1:
        mpirun(*[command] * ranks, status=status)
    else:
        trainbench(*command, status=status)
    return stored_record()


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_resumes_to_the_weights_that_its_release_reached(name):
    folder = Path("checkpoints", name)
    before = metadata_of(folder / "checkpoint.safetensors")
    metrics = resume(name, "--save=resumed")["metrics"]
    assert metrics["resumed_at_step"] == int(before["steps"])

    weights, expected = load_file("resumed"), load_file(folder / "unbroken-weights.safetensors")
    assert weights.keys() == expected.keys()
    for key, tensor in weights.items():
        sample = tensor.ravel()[:: 13 if tensor.size > 1000 else 1]
        np.testing.assert_allclose(sample, expected[key], rtol=0, atol=2e-6, err_msg=key)

    # The MLPs stopped inside their last epoch, so its means need the checkpoint's running totals.
    unbroken = stored_record(folder / "unbroken.json")["metrics"]
    for metric in ("train_loss", "train_accuracy", "train_top5_accuracy", "learning_rate"):
        assert metrics[metric] == pytest.approx(unbroken[metric], rel=1e-5), metric
    after = metadata_of(folder / "checkpoint.safetensors")
    assert float(after["seconds"]) > float(before["seconds"])


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_gives_back_every_weight_exactly(name):
    path = f"checkpoints/{name}/checkpoint.safetensors"
    stored = {key: each for key, each in load_file(path).items() if "optimizer/" not in key}
    save_file(stored, "stored")
    resume(name, "--steps", metadata_of(path)["steps"], "--save=saved")
    assert distance("saved", "stored") == 0


def test_every_setting_in_a_checkpoint_is_still_compared():
    """Only the settings that a file names are compared, so a renamed one would go unchecked."""
    path = "checkpoints/mlp-adadelta/checkpoint.safetensors"
    tensors, metadata = load_file(path), metadata_of(path)
    settings = [key for key in metadata if key.startswith("run.")]
    assert len(settings) == 18
    for key in settings:
        save_file(tensors, path, {**metadata, key: "12345"})
        [problem] = resume("mlp-adadelta", status=2)["problems"]
        assert "12345" in problem["message"], key


def test_a_checkpoint_of_the_default_sgd_recipe_resumes():
    words = ("mnist-mlp", "--warmup=0", "--threads=1", "--batch-size=8", "--image-size=1")
    words += ("--classes=2", "--steps=6")
    write("saved/checkpoint.safetensors", (EARLY / "checkpoint-1.safetensors").read_bytes())
    resumed = run(*words, "--checkpoint=saved", "--resume", "--save=resumed")
    assert resumed["metrics"]["resumed_at_step"] == 3
    run(*words, "--save=unbroken")
    assert distance("resumed", "unbroken") < 1e-6


def test_saved_weights_give_the_logits_that_they_gave():
    words = (*MLP, "--data=digits", "--weights=weights/mlp.safetensors")
    run(*words, "--mode=infer", "--predictions=logits")
    assert distance("logits", "weights/mlp-logits.safetensors") < 1e-6
    run(*words, "--steps=1", "--lr=1e-30", "--save=again")
    assert distance("again", "weights/mlp.safetensors") < 1e-20


# Captures


@pytest.mark.parametrize(
    ("name", "ranks", "steps", "words"),
    [
        (
            "tensors",
            2,
            [0, 2],
            "--steps=3 --capture-interval=2 --capture-workers=all "
            "--capture-collections=inputs,losses --capture-regex=fc3",
        ),
        (
            "reductions",
            1,
            [0],
            "--steps=1 --capture-collections=all --capture-reductions=l2,abs_max",
        ),
    ],
)
def test_a_capture_is_listed_whole_and_agrees_with_a_new_one(name, ranks, steps, words):
    folder = Path("captures", name)
    stored = load_file(folder / "worker_0/step_000000000.safetensors")
    found = verdict("tensors", folder)
    assert (found["workers"], found["steps"]) == ([f"worker_{i}" for i in range(ranks)], steps)
    shapes = {tensor["name"]: tuple(tensor["shape"]) for tensor in found["tensors"]}
    assert shapes == {key: tensor.shape for key, tensor in stored.items()}

    run(*MLP, *words.split(), "--capture=new", ranks=ranks if ranks > 1 else None)
    compared = verdict("tensors", "new", "--against", folder, "--tolerance=1e-4")
    assert compared["agreeing"] == len(stored) * len(steps) * ranks


def test_an_early_capture_agrees_with_a_new_one():
    stored = EARLY / "capture-1"
    names = [tensor["name"] for tensor in verdict("tensors", stored)["tensors"]]
    assert names == ["fc3.bias", "loss", "gradient/fc3.bias"]
    run("mnist-mlp", *TINY, "--steps=1", "--capture=new", r"--capture-regex=fc3\.bias$")
    trainbench("tensors", "new", "--against", stored, "--tolerance=1e-5")
