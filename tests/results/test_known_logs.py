"""Each program's log is read with no options, and no broken one is ok."""

import json
import re
from pathlib import Path

import pytest

from support.program import refusal, trainbench, write

LOGS = {p.stem: p.read_bytes().decode() for p in (Path(__file__).parent / "logs").glob("*.log")}


def figures(text):
    return {name: float(value) for name, value in (pair.split("=") for pair in text.split())}


DLLOGGER = (
    "dllogger",
    "images_per_sec=1712.5 train_loss=4.875 eval_loss=5.05 eval_accuracy=0.0095 "
    "eval_top5_accuracy=0.045",
    {"model": "efficientnet-b0", "batch_size": 96},
)
# The engine, every metric, and a part of the workload.
EXPECTED = {
    "keras-3": (
        "keras",
        "epochs=3 epoch_seconds=7 train_loss=0.47 train_accuracy=0.83 eval_loss=0.52 "
        "eval_accuracy=0.815",
        {},
    ),
    "keras-2": (
        "keras",
        "epochs=2 epoch_seconds=5 train_loss=0.46 train_accuracy=0.84 eval_loss=0.43 "
        "eval_accuracy=0.855",
        {},
    ),
    "huggingface-5": (
        "huggingface",
        "epochs=3 train_seconds=240 images_per_sec=80 train_loss=0.7903 eval_loss=0.512 "
        "eval_accuracy=0.835",
        {},
    ),
    "huggingface-results": (
        "huggingface",
        "epochs=5 train_seconds=310.25 images_per_sec=70.911 train_loss=0.341 eval_loss=0.287 "
        "eval_accuracy=0.9125",
        {},
    ),
    "pytorch-imagenet": (
        "pytorch-imagenet",
        "epochs=2 epoch_seconds=32 train_loss=4.5 train_accuracy=0.1125 eval_accuracy=0.1575 "
        "eval_top5_accuracy=0.36125",
        {"model": "vgg16"},
    ),
    "torchvision": (
        "torchvision",
        "epochs=2 epoch_seconds=15 train_seconds=36 images_per_sec=1642 "
        "images_per_sec_per_rank=410.5 train_loss=5.25 train_accuracy=0.075 eval_accuracy=0.1225 "
        "eval_top5_accuracy=0.295",
        {"model": "mobilenet_v2", "batch_size": 48, "ranks": 4},
    ),
    "timm": (
        "timm",
        "epochs=2 epoch_seconds=30 images_per_sec=768 train_loss=5.5 eval_loss=5.25 "
        "eval_accuracy=0.0925 eval_top5_accuracy=0.235",
        {"model": "convnext_tiny"},
    ),
    "lightning": (
        "lightning",
        "epochs=3 epoch_seconds=64 train_loss=0.385 eval_loss=0.44 eval_accuracy=0.862",
        {},
    ),
    "lightning-rich": (
        "lightning",
        "epochs=5 epoch_seconds=83 train_loss=0.254 eval_loss=0.301 eval_accuracy=0.875",
        {},
    ),
    "dllogger": (DLLOGGER[0], DLLOGGER[1] + " epochs=2", DLLOGGER[2]),
    "dllogger-json": DLLOGGER,
    "gluoncv": (
        "gluoncv",
        "epochs=2 epoch_seconds=45 images_per_sec=2150 train_accuracy=0.35 eval_accuracy=0.3 "
        "eval_top5_accuracy=0.55",
        {"model": "resnet18_v1"},
    ),
    "gluonnlp": (
        "gluonnlp",
        "epochs=2 epoch_seconds=32.5 train_loss=0.3 train_accuracy=0.91 eval_accuracy=0.79",
        {},
    ),
    "dgl": ("dgl", "epochs=5 epoch_seconds=0.0305 train_loss=1.29 eval_accuracy=0.703", {}),
    "mlperf-llama": ("mlperf", "train_seconds=180 eval_loss=0.922", {"model": "llama2_70b_lora"}),
    "nccl-tests-columns": (
        "nccl-tests",
        "busbw_gb_per_sec=0.1925 peak_busbw_gb_per_sec=0.27",
        {"ranks": 2, "nodes": 2, "min_bytes": 4096, "max_bytes": 8192, "precision": "half"},
    ),
}
# A file of results is no stream of lines that ranks could share.
STREAMS = sorted(set(LOGS) - {"huggingface-results"})
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py"\nRuntimeError: CUDA error\n'


def imported(log, *options, status=0):
    return json.loads(
        trainbench("import", write("log", log.encode()), *options, status=status).stdout
    )


def metrics(log, *options):
    return imported(log, *options)["metrics"]


def problems(log, *options):
    return " ".join(each["message"] for each in imported(log, *options, status=3)["problems"])


def lines_of(name):
    return [line + "\n" for line in LOGS[name].split("\n")[:-1]]


def before(name, text):
    """The log's lines before the last one that holds `text`."""
    return LOGS[name][: LOGS[name].rindex("\n", 0, LOGS[name].rindex(text)) + 1]


def changed(name, old, new):
    assert old in LOGS[name]
    return LOGS[name].replace(old, new)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_log_is_read_with_no_options(name):
    engine, expected, workload = EXPECTED[name]
    record = imported(LOGS[name])
    assert record["metrics"] == pytest.approx(figures(expected))
    assert record["workload"].items() >= {"engine": engine, **workload}.items()
    assert not record.get("problems")
    assert imported(LOGS[name], "--format", engine) == record


@pytest.mark.parametrize("name", STREAMS)
def test_two_runs_are_refused(name):
    assert "a second run starts" in refusal("import", write("log", LOGS[name] * 2))
    tagged = "".join("[1,0]<stdout>:" + line for line in lines_of(name))
    assert "a second run starts" in refusal("import", write("log", tagged * 2))


@pytest.mark.parametrize(
    ("name", "cut_at"),
    [
        ("tf", "total images"),
        ("horovod", "Total"),
        ("mxnet", "Epoch[1] Train"),
        ("pytorch", "Test set"),
        ("keras-3", "Epoch 3/3"),
        ("huggingface-5", "train_runtime"),
        ("mlperf", "run_stop"),
        ("nccl-tests-columns", "Out of bounds"),
        ("pytorch-imagenet", "Test:"),
        ("torchvision", "Training time"),
        ("timm", "Best metric"),
        ("lightning", "stopped"),
        ("dllogger", "Summary"),
        ("dllogger-json", '"step": []'),
        ("gluoncv", "validation"),
        ("gluonnlp", "validation metrics"),
        ("dgl", "Test accuracy"),
    ],
)
def test_a_cut_run_is_invalid_and_is_not_hidden_by_a_second(name, cut_at):
    cut = before(name, cut_at)
    assert "the log stops" in problems(cut)
    assert "the job crashed" in problems(cut + TRACEBACK)
    assert "a second run starts" in refusal("import", write("log", cut + LOGS[name]))


# Only Lightning's rank 0 prints.
@pytest.mark.parametrize("name", [name for name in STREAMS if "lightning" not in name])
def test_ranks_that_print_the_same_run_are_one_run(name):
    lines = lines_of(name)
    tag = "[1,{}]<stdout>:{}".format
    logs = [
        "".join(tag(rank, line) for line in lines for rank in range(3)),
        "".join(tag(rank, line) for rank in range(3) for line in lines),
        "".join(line * 3 for line in lines),
    ]
    expected = metrics(LOGS[name])
    for log in logs:
        found = metrics(log)
        assert found.keys() == expected.keys()
        # A median of several ranks' rates holds more of the slow first ones.
        for key in expected.keys() - ({"images_per_sec", "epochs"} if "ml" in name else set()):
            assert found[key] == pytest.approx(expected[key], rel=0.05), key


def test_an_untagged_rank_may_lag():
    lines = lines_of("mxnet")
    assert metrics("".join(lines[:5] * 2 + lines[5:] * 2))["epoch_seconds"] == 115
    spread = changed("tf", "'/gpu:", "'horovod/gpu:")
    assert metrics(spread * 2)["images_per_sec"] == 812.25
    assert "a second run" in refusal("import", write("log", spread * 3))


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOGS["mxnet"] + changed("mxnet", "[0-20]", "[0-30]").replace("20-40", "30-90"), "second"),
        ("Epoch[0] Time cost=5\nEpoch[1] Time cost=5\n" * 2, "second run"),
        ("{'train_runtime': 90.0}\n{'train_runtime': 30.0}\n", "of 30 follows one of 90"),
        (LOGS["huggingface-results"] + changed("huggingface-results", "70.9", "35.9"), "follows"),
        (LOGS["timm"] + LOGS["torchvision"], "choose with --format"),
        (LOGS["tf"] + LOGS["lightning"], "choose with --format"),
    ],
    ids=range(6),
)
def test_runs_that_differ_are_refused(log, message):
    assert message in refusal("import", write("log", log))


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (before("keras-3", "Epoch 3/3"), "after 2 of its 3 epochs"),
        (LOGS["keras-3"][: LOGS["keras-3"].rindex("\r")] + "\n", "the log stops"),
        (LOGS["keras-3"] + TRACEBACK, "crashed"),
        (LOGS["keras-3"] + " 3/40 ━━━━ 1s 9ms/step - loss: 0.5\n", "the log stops"),
        (changed("keras-2", "val_loss: 0.5500", "val_loss: inf"), "eval_loss is inf"),
        (LOGS["keras-2"] + "Batch 7: Invalid loss, terminating training\n", "Invalid loss"),
        (before("gluoncv", "Epoch[1] Batch [19]"), "after 1 of its 2 epochs"),
        (before("gluonnlp", "Epoch 2 Batch 50"), "after 1 of its 2 epochs"),
        ("start with arguments Namespace(a=1, num_epochs=5)\n" + LOGS["mxnet"], "2 of its 5"),
        (changed("timm", "epochs: 2", "epochs: 90"), "after 2 of its 90 epochs"),
        (LOGS["huggingface-results"][:-2], "the log stops"),
        (LOGS["huggingface-5"] + "***** Running Evaluation *****\n" + TRACEBACK, "crashed"),
        (LOGS["huggingface-5"] + "***** eval metrics *****\n", "the log stops"),
        (LOGS["huggingface-5"] + "  train_loss = 0.7", "cut short"),
        (changed("huggingface-results", "0.341", "0.0"), "diverged"),
        (before("timm", "Test: [   9/9]") + "*** Best metric: 0.8 (epoch 0)\n", "the log stops"),
        (LOGS["pytorch-imagenet"] + "Killed\n", "crashed"),
        (LOGS["pytorch-imagenet"] + "run.sh: line 4:  812 Killed    python main.py\n", "crashed"),
        (LOGS["pytorch-imagenet"] + "error: *** JOB 5 ON n1 CANCELLED AT 02:00 ***\n", "crashed"),
        (LOGS["pytorch-imagenet"] + "srun: error: n1: task 0: Bus error\n", "crashed"),
        (changed("lightning-rich", "0.301", "inf"), "eval_loss is inf"),
        (changed("lightning-rich", "`Trainer.fit` stopped", "stopped"), "the log stops"),
        ("***** train metrics *****\n train_loss = 0.5\n train_runtime = 0:01:00\n", "stops"),
        (changed("huggingface-results", "0.341", "NaN"), "train_loss is nan"),
        (changed("pytorch-imagenet", "Loss 4.4000e+00", "Loss inf"), "train_loss is inf"),
        (changed("torchvision", "(5.7500)", "(nan)"), "train_loss is nan"),
        (changed("timm", "Loss: 6.20", "Loss: -inf"), "train_loss is -inf"),
        (changed("lightning", "train_loss=1.100", "train_loss=nan.0"), "is nan"),
        (LOGS["lightning"] + "Detected KeyboardInterrupt, attempting", "KeyboardInterrupt"),
        (changed("dllogger-json", '"train.loss": 5.1,', '"train.loss": NaN,'), "is nan"),
        (changed("gluoncv", "accuracy=0.200000", "rmse=nan"), "is nan"),
        (changed("gluonnlp", "loss=0.5000", "loss=inf"), "train_loss is inf"),
        (changed("dgl", "0.0305", "nan"), "is nan"),
        (changed("dgl", "1.6650", "inf"), "train_loss is inf"),
        (changed("nccl-tests-columns", "0.27       0", "0.27   1e+06"), "wrong values"),
        (changed("nccl-tests-columns", "Rank  1", "Rank  0"), "two processes are rank 0"),
    ],
    ids=lambda text: text if len(text) < 30 else "log",
)
def test_a_broken_run_is_invalid(log, message):
    assert message in problems(log)


@pytest.mark.parametrize(
    ("bar", "seconds"),
    [
        ("90/90 - 8s - 89ms/step - accuracy: 0.7500 - loss: 0.6000", 8),
        ("90/90 - 8s - loss: 0.6000 - accuracy: 0.7500 - 8s/epoch - 89ms/step", 8),
        (" - 8s - loss: 0.6000 - acc: 0.7500", 8),
        ("5000/5000 [======] - 8s 2ms/sample - loss: 0.6000 - acc: 0.7500", 8),
        ("90/90 ━━━━━━ 0s 4ms/step - binary_accuracy: 0.7500 - loss: 6.0000e-01", 0.36),
        ("  7/Unknown 1s 9ms/step\r90/90 ━━━━━━ 130s 1s/step - acc: 0.7500 - loss: 0.6000", 130),
    ],
)
def test_every_form_of_keras_bar(bar, seconds):
    expected = {"epochs": 1, "epoch_seconds": seconds, "train_loss": 0.6, "train_accuracy": 0.75}
    assert metrics(f"Epoch 1/1\n{bar}\n") == pytest.approx(expected)


def test_keras_does_not_announce_a_single_epoch():
    bar = "90/90 - 8s - 89ms/step - loss: 0.6000"
    expected = figures("epochs=1 epoch_seconds=8 train_loss=0.6 eval_loss=0.7")
    assert metrics(bar + " - val_loss: 0.7000\n") == expected
    assert "no results" in refusal("import", write("log", bar + "\n"))


def test_what_follows_keras_fit():
    plain = metrics(LOGS["keras-3"])
    evaluation = "{0}/{0} ━━━━━━ 2s 8ms/step - accuracy: 0.8000 - loss: 0.5500\n".format
    tested = {**plain, "eval_accuracy": 0.8, "eval_loss": 0.55}
    assert metrics(LOGS["keras-3"] + evaluation(40)) == tested
    assert metrics(LOGS["keras-3"] + evaluation(40) + "Test accuracy: 0.8\n") == tested
    assert metrics(LOGS["keras-3"] + evaluation(250)) == plain
    assert metrics(LOGS["keras-3"] + "1/1 ━━━━━━ 0s 30ms/step\n") == plain
    assert metrics(before("keras-3", "Epoch 3/3") + "Epoch 2: early stopping\n")["epochs"] == 2


def trainer_log(*steps, runtime=50.0, train_loss=0.5, head=""):
    keys = ("epoch", "loss", "grad_norm")
    lines = [{"loss": 0, **dict(zip(keys, step, strict=False))} for step in steps]
    speed = {"train_samples_per_second": 160.0, "train_steps_per_second": 10.0}
    lines.append({"train_runtime": runtime, **speed, "train_loss": train_loss, "epoch": 5.0})
    return head + "".join(f"{line}\n" for line in lines)


def test_a_diverged_trainer_is_told_from_a_sound_one():
    nan = float("nan")
    assert "diverged" in problems(trainer_log((1, 0.9, 3.0), (2, 0.0, nan)))
    assert "diverged" in problems(trainer_log((1, 0.9, nan), (2, 0.8, nan)))
    assert "diverged" in problems(trainer_log((1, 0.9), (2, 0.0), (3, 0.0)))
    assert "diverged" in problems(trainer_log((1, 0.0), (2, 0.0)))
    assert "diverged" in problems(trainer_log((1, 0.9, 3.0), (2, 0.0, 0.0), (3, 0.0, 0.0)))
    imported(trainer_log((1, 0.9, nan), (2, 0.8, nan), (3, 0.7, 2.0), (4, 0.6, nan)))
    imported(trainer_log((1, 0.9), (2, 0.0003), (3, 0.0), (4, 0.0)))
    imported(trainer_log((1, 0.9, 3.0), (2, 0.0, 0.001), (3, 0.0, 0.001)))


@pytest.mark.parametrize(
    "words",
    [
        "Continuing training from global step",
        "Resuming training from checkpoint with epoch 4 and global step",
    ],
)
def test_a_resumed_trainer_overstates_its_rate(words):
    start = "***** Running training *****\n  Total optimization steps = 2,500\n"
    head = start + "{'loss': 0.9, 'epoch': 0.5}\n" + start + f"  {words} 2000\n"
    steps = (4.5, 0.5), (5.0, 0.5)
    assert "was resumed" in problems(trainer_log(*steps, runtime=250.0, head=head))
    # The latest versions count only the steps that they ran.
    found = metrics(trainer_log(*steps, runtime=50.0, head=head))
    assert (found["images_per_sec"], "train_seconds" in found) == (160, False)


def test_a_trainer_that_resumes_silently_is_told_from_the_tail_of_a_log():
    steps = (4.5, 0.5), (5.0, 0.5)
    assert "was resumed" in problems(trainer_log(*steps, train_loss=0.1))
    assert metrics(trainer_log(*steps, train_loss=0.8))["train_seconds"] == 50
    # The latest versions time and count only the last part, as the bar's length shows.
    found = metrics(trainer_log(*steps, head="  0%|     | 0/2500 [00:00<?, ?it/s]\r"))
    assert (found["images_per_sec"], "train_seconds" in found) == (160, False)


def test_a_trainer_that_stops_early_overstates_its_rate():
    head = "***** Running training *****\n  Num Epochs = {}\n  Total optimization steps = {}\n"
    assert "images_per_sec" not in metrics(trainer_log(head=head.format(20, 500)))
    assert metrics(trainer_log(head=head.format(20, 2000)))["images_per_sec"] == 160
    assert metrics(trainer_log(head=head.format(5, 500)))["images_per_sec"] == 160


def test_the_trainers_saved_state_is_no_result():
    state = {"log_history": [{"epoch": 1.0, "eval_loss": 0.5, "eval_runtime": 2.0}]}
    assert "saved state" in refusal("import", write("log", json.dumps(state, indent=2)))


def test_the_trainers_table_and_its_results_on_one_line():
    table = """***** train metrics *****
  epoch                    =                2.0
  train_loss               =             1.0625
  train_runtime            = 2 days, 0:00:07.25
  train_samples_per_second =              3.125
"""
    expected = figures("epochs=2 train_loss=1.0625 train_seconds=172807.25 images_per_sec=3.125")
    assert metrics(table) == expected
    results = LOGS["huggingface-results"]
    assert metrics(json.dumps(json.loads(results))) == metrics(results)


def test_a_resumed_run_is_one_run():
    later = changed("torchvision", "Epoch: [1]", "Epoch: [3]").replace("Epoch: [0]", "Epoch: [2]")
    found = metrics(LOGS["torchvision"] + later.replace("0:00:36", "0:00:41"))
    assert (found["epochs"], "train_seconds" in found) == (4, False)
    resumed = before("keras-3", "accuracy: 0.8300") + LOGS["keras-3"].split("\n", 2)[2]
    assert metrics(resumed) == metrics(LOGS["keras-3"])


def test_hogwilds_processes_are_one_run():
    step = "{}\tTrain Epoch: {} [{}/60000 (0%)]\tLoss: 0.5\n".format
    log = (
        step(71, 1, 0) + step(71, 2, 0) + step(72, 1, 0) + step(72, 2, 0) + lines_of("pytorch")[-1]
    )
    assert metrics(log)["epochs"] == 2
    assert "a second run" in refusal("import", write("log", log * 2))


@pytest.mark.parametrize("name", ["dllogger", "dllogger-json"])
def test_dllogger_dates_its_run(name):
    result = trainbench("import", write("log", LOGS[name]), env={"TZ": "UTC0"})
    assert json.loads(result.stdout)["started_at"] == "2026-04-07T22:10:00Z"


def test_torchvisions_rate_is_one_ranks():
    log = "".join(lines_of("torchvision")[1:])
    assert metrics(log)["images_per_sec"] == 410.5
    assert metrics(log, "--ranks", 2)["images_per_sec"] == 821


def test_lightning_stopped_within_an_epoch():
    bar = "Epoch 3:  10%|█    | 32/320 [00:06<00:54,  5.33it/s, v_num=7]\n"
    stop = "`Trainer.fit` stopped: `max_steps=992` reached.\n"
    log = re.sub("`Trainer.*\n.*\n", "\n", LOGS["lightning"]) + bar + stop + bar
    assert metrics(log) == metrics(LOGS["lightning"])
    # Version 2 shortens the last bar instead.
    short = "Epoch {}: 100%|██| {}/{} [00:{}<00:00,  5.00it/s]\n".format
    assert metrics(short(0, 250, 250, 50) + short(1, 50, 50, 10) + stop)["epoch_seconds"] == 50


@pytest.mark.parametrize(
    ("benchmark", "metric"),
    [("gpt3", "eval_loss"), ("rnnt", "word_error_rate"), ("bert", "eval_accuracy")],
)
def test_mlperfs_target_is_not_always_an_accuracy(benchmark, metric):
    found = metrics(changed("mlperf-llama", "llama2_70b_lora", benchmark))
    assert found == {"train_seconds": 180, metric: 0.922}


def test_a_batch_size_printed_as_a_real_number():
    assert imported(changed("tf", "128 per", "128.0 per"))["workload"]["batch_size"] == 128


def test_dgls_closing_line_is_not_taken_for_keras():
    log = changed("dgl", "Test accuracy 70.30%", "Test Accuracy: 0.7030")
    assert imported(log) == imported(LOGS["dgl"])


def test_own_patterns_keep_a_scripts_log_custom():
    """Tables and histories select such runs by `engine: custom`, and people alter these scripts."""
    log = before("pytorch-imagenet", "Test:") + "took time: 612.5\n"
    record = imported(log, "--metric", "epoch_seconds=took time: *([0-9.]+)")
    assert (record["workload"]["engine"], record["metrics"]) == ("custom", {"epoch_seconds": 612.5})


def test_logs_that_were_once_misread(test_data):
    folder = test_data / "misread"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        status = {"ok": 0, "refused": 2, "invalid": 3}[expected["status"]]
        result = trainbench("import", folder / name, status=status)
        if status == 0:
            record = json.loads(result.stdout)
            found = {key: record["metrics"].get(key) for key in expected["metrics"]}
            assert found == pytest.approx(expected["metrics"]), name
            assert record["workload"].items() >= expected.get("workload", {}).items(), name
            assert not record["metrics"].keys() & expected.get("absent", []), name
