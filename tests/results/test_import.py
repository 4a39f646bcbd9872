import gzip
import json
import random
from pathlib import Path

import pytest

from support.program import record, refusal, trainbench, write
from support.spellings import ENCODINGS

LOGS = {path.stem: path.read_text() for path in (Path(__file__).parent / "logs").iterdir()}
EXPECTED = {
    "tf": {
        "images_per_sec": 812.25,
        "images_per_sec_per_rank": 406.125,
        "train_loss": 7.7,
        "steps": 21,
    },
    "horovod": {"images_per_sec": 2444, "images_per_sec_per_rank": 305.5},
    "mxnet": {
        "images_per_sec": 1050,
        "epoch_seconds": 115,
        "train_accuracy": 0.91,
        "eval_accuracy": 0.75,
    },
    "pytorch": {"train_loss": 0.1, "eval_loss": 0.026, "eval_accuracy": 0.9912, "epochs": 2},
    "keras": {"eval_loss": 0.03, "eval_accuracy": 0.9925, "epochs": 2},
    "huggingface": {"train_seconds": 512.5, "images_per_sec": 21.5, "eval_accuracy": 0.71},
    "nccl-tests": {"busbw_gb_per_sec": 3.125, "peak_busbw_gb_per_sec": 4.5},
    "mlperf": {"images_per_sec": 90, "epoch_seconds": 2, "train_seconds": 3},
}
DECORATIONS = {
    "mpirun": lambda line: "[1,mpirank:0,algo-1]<stdout>:" + line,
    "srun": lambda line: " 3: " + line,
    "timestamp": lambda line: "2026-03-01T02:00:00.123Z " + line,
    "logger": lambda line: "INFO:root:" + line,
    "colour": lambda line: "\x1b[34m" + line.replace(": ", ": \x1b[1m") + "\x1b[0m",
    "progress": lambda line: " 45%|████▌ | 9/20 [00:01<00:01]\r" + line,
    "noise": lambda line: line + "\nwarning: caf\xe9 is deprecated\n",
    "spaces": lambda line: line + "  ",
}


def imported(log, *options, status=0, **more):
    return json.loads(
        trainbench("import", write("log", log), *options, status=status, **more).stdout
    )


def problem(log, *options):
    result = imported(log, *options, status=3)
    assert result["status"] == "invalid"
    return result["problems"][0]["message"]


@pytest.mark.parametrize("name", EXPECTED)
def test_formats_are_recognised_however_they_are_saved(name):
    clean = imported(LOGS[name])
    assert clean["workload"]["engine"] == name
    assert {key: clean["metrics"][key] for key in EXPECTED[name]} == EXPECTED[name]
    chance = random.Random(name)
    mixes = [[each] for each in DECORATIONS] + [
        chance.sample(list(DECORATIONS), 3) for _ in range(8)
    ]
    for mix in mixes:
        lines = LOGS[name].splitlines()
        for decoration in mix:
            lines = map(DECORATIONS[decoration], lines)
        # With no final newline, the last figure may be cut short.
        encoding = chance.choice([each for each in ENCODINGS if each != "no-final-newline"])
        result = imported(ENCODINGS[encoding]("\n".join(lines) + "\n"))
        assert (result["metrics"], result["workload"]) == (clean["metrics"], clean["workload"]), mix


@pytest.mark.parametrize("name", EXPECTED)
def test_a_log_without_its_last_line_is_invalid(name):
    assert "the log stops" in problem("".join(LOGS[name].splitlines(keepends=True)[:-1]))


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOGS["tf"].replace("7.800", "nan"), [], "line 12: train_loss is nan"),
        (LOGS["pytorch"].replace("1.200000", "inf"), [], "train_loss is inf"),
        (LOGS["keras"].replace("0.2400", "nan"), [], "line 2: train_loss is nan"),
        (LOGS["huggingface"].replace("0.6", "nan"), [], "the loss is nan"),
        ("loss=NaN, rate 5\n", ["--metric", r"rate=rate (\S+)"], "the loss is nan"),
        ("{'train_runtime': 15", [], "cut short"),
        (LOGS["tf"].rstrip()[:-1], [], "cut short"),
        ("rate nan\nrate 5\n", ["--metric", r"rate=rate (\S+)"], "rate is nan"),
        (LOGS["tf"] + "1\timages/sec: 700.0\n", [], "the log stops at line 15"),
        (LOGS["tf"], ["--steps", 22], "21 of 22 steps"),
        (LOGS["mxnet"], ["--epochs", 3], "2 of 3 epochs"),
        (LOGS["horovod"], ["--epochs", 1], "no count of epochs"),
        (LOGS["tf"], ["--exit-status", 137], "exited with status 137"),
        ("", ["--exit-status", -9], "exited with status -9"),
        (LOGS["mxnet"] + "Traceback (most recent call last):\n", [], "crashed"),
        (LOGS["nccl-tests"].replace("4.50  0", "4.50  3"), [], "wrong values"),
        (LOGS["nccl-tests"].replace("0 OK", "2 FAILED"), [], "wrong values"),
        (LOGS["mlperf"].replace("success", "aborted"), [], "'aborted'"),
    ],
)
def test_a_broken_run_is_invalid(log, options, message):
    assert message in problem(log, *options)


def test_complete_logs_meet_their_length():
    imported(LOGS["tf"], "--steps", 21)
    imported(LOGS["tf"].replace("Num batches: 21\n", ""), "--steps", 21)
    imported(LOGS["huggingface"], "--epochs", 3)


def test_every_rank_may_print_the_total():
    log = "total images/sec: 1000.00\n" * 7 + "total images/sec: 1001.00\n"
    assert imported(log, "--nodes", 4)["metrics"] == {
        "images_per_sec": 1000,
        "images_per_sec_per_node": 250,
    }


def test_what_the_log_does_not_say_stays_absent():
    result = imported(LOGS["horovod"])
    assert "started_at" not in result
    assert "nodes" not in result["workload"]
    assert not {"images_per_sec_per_node", "epoch_seconds"} & set(result["metrics"])


def test_accuracy_in_percent_becomes_a_fraction():
    assert imported("Test accuracy: 50.0\n")["metrics"]["eval_accuracy"] == 0.5
    assert imported("Test accuracy: 0.5%\n")["metrics"]["eval_accuracy"] == 0.005


def test_dates():
    log = "Built on 2019-01-01 00:00:00\n[2026-03-01 11:00:00,5] start\n" + LOGS["keras"]
    assert imported(log, env={"TZ": "JST-9"})["started_at"] == "2026-03-01T02:00:00Z"
    zoned = log.replace(",5]", "-01:00]")
    assert imported(zoned, env={"TZ": "JST-9"})["started_at"] == "2026-03-01T12:00:00Z"
    assert imported(log, "--started-at", "2026-04-01")["started_at"] == "2026-04-01T00:00:00Z"


def test_options_win_over_the_image_and_the_image_over_the_log():
    image = "tensorflow/tensorflow:2.15.0-gpu"
    assert imported(LOGS["tf"])["build"]["version"] == "2.2"
    assert imported(LOGS["tf"], "--image", image)["build"]["version"] == "2.15.0"
    result = imported(
        LOGS["tf"],
        "--framework-version",
        "2.16",
        "--image",
        image,
        "--instance-type",
        "ml.P3.16xlarge",
        "--label",
        "Team=a=b",
        "--series",
        "s",
        "--model",
        "VGG",
    )
    assert result["build"]["version"] == "2.16"
    assert result["hardware"] == {"instance_type": "p3.16xlarge"}
    assert (result["labels"], result["series"], result["workload"]["model"]) == (
        {"team": "a=b"},
        "s",
        "vgg",
    )


def test_several_mxnet_figures_on_one_line():
    log = "Epoch[0]\tSpeed: 50.5 samples/s\tTime cost=2.5\tTrain-accuracy=0.5\n"
    expected = {"images_per_sec": 50.5, "epoch_seconds": 2.5, "train_accuracy": 0.5, "epochs": 1}
    assert imported(log)["metrics"] == expected


def test_a_column_of_a_csv_log():
    assert imported("3,0.25,17\n", "--metric", "loss=^[0-9]+,([^,]+),")["metrics"] == {"loss": 0.25}


def test_tensorflows_logger_is_not_the_benchmarks_header():
    assert imported(LOGS["tf"] + "INFO:tensorflow:  Saved 3 files\n")["build"]["version"] == "2.2"


def test_own_metrics():
    write("d.json", {"MetricDefinitions": [{"Name": "val:acc", "Regex": r"acc.*=\D*(.*?)$"}]})
    options = [
        "--metric",
        r"rate=(\S+) it/s",
        "--metric-definitions",
        "d.json",
        "--metric",
        "x=x(1)",
    ]
    result = imported("Epoch 1/2\r\n5 it/s\r\nacc = 0.5\r\n7e1 it/s\r\n", *options)
    assert result["workload"]["engine"] == "custom"
    assert result["metrics"] == {"rate": 70, "val:acc": 0.5}
    assert result["problems"][0]["code"] == "metric_missing"


@pytest.mark.parametrize(
    "log",
    [
        "// kept\n" + json.dumps(record(), indent=2),
        "starting\n[1,0]<stdout>:" + json.dumps(record()) + "\n" + LOGS["tf"],
    ],
)
def test_our_own_records(log):
    result = imported(log, "--commit", "abc")
    assert result["workload"] == record()["workload"]
    assert (result["metrics"]["images_per_sec"], result["build"]["commit"]) == (1000, "abc")


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        ("", [], "log: no results found"),
        ("hello\n", ["--metric", "a=b(1)"], "no line matches"),
        (LOGS["keras"], ["--format", "tf"], "no results found (tried tf)"),
        (LOGS["tf"] + LOGS["mxnet"], [], "choose with --format"),
        (LOGS["tf"] + "total images/sec: 400\n", [], "log:15: a total of 400 follows"),
        ("total images/sec: 1,234.5\n", [], "log:1: '1,234.5' is ambiguous"),
        ("t=1,234\n", ["--metric", "t=t=([0-9.]+)"], "only a part of the number"),
        ("\nt=fast\n", ["--metric", "t=t=(.*)"], "log:2: 't' matches 'fast'"),
        ("", ["--metric", "t=t"], "needs a group"),
        ("", ["--metric", r"t=(a)\1"], "not an RE2 expression"),
        (gzip.compress(LOGS["tf"].encode())[:-9], [], "damaged or cut short"),
        (LOGS["tf"].encode("utf-16")[:-1], [], "not valid UTF-16"),
        ("a\ud83d\n".encode("utf-16", "surrogatepass"), [], "not valid UTF-16"),
        ("a\ud83d".encode("utf-16", "surrogatepass"), [], "not valid UTF-16"),
        (json.dumps(record(), indent=1)[:-9], [], "not valid JSON"),
        (json.dumps(record(1)) + "\n" + json.dumps(record(2)), [], "more than one record"),
        (LOGS["tf"], ["--output", "./log"], "would overwrite the log"),
    ],
    ids=range(17),
)
def test_refusals(log, options, message):
    assert message in refusal("import", write("log", log), *options)


def test_huge_lines_and_exponential_expressions_are_harmless():
    log = "x" * 5_000_000 + "\n" + "a" * 500_000 + "\nab5\n"
    result = imported(log, "--metric", r"n=(?:a*)*b(\d)")
    assert result["metrics"] == {"n": 5}
    assert result["problems"][0]["code"] == "long_lines"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_characters_that_straddle_a_read(encoding):
    log = "\ufeff" + "😀" * 50_000 + "\n" + LOGS["keras"]
    assert imported(log.encode(encoding))["status"] == "ok"


@pytest.mark.parametrize(
    ("name", "expected", "status"),
    [
        ("tf-cnn-2080ti-tf1.15", {"images_per_sec": 597.08}, 0),
        ("tf-cnn-2080ti-tf2.2", {"images_per_sec": 623.78}, 0),
        ("tf-cnn-8xv100", {"images_per_sec": 4676.54}, 0),
        ("tf-cnn-nan-loss", {}, 3),
        ("mxnet-dgx1-run0", {"eval_accuracy": 0.76432}, 0),
        ("mxnet-dgx1-run1", {"eval_accuracy": 0.75936}, 0),
        ("nccl-tests-2xk80", {"busbw_gb_per_sec": 0.565546}, 0),
    ],
)
def test_published_logs(test_data, name, expected, status):
    metrics = imported((test_data / f"logs/{name}.log").read_bytes(), status=status)["metrics"]
    assert {key: metrics[key] for key in expected} == expected
    if name.startswith("mxnet"):
        assert round(metrics["images_per_sec"], -2) == 11200
        assert round(metrics["epoch_seconds"]) == 114
