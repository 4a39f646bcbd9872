"""A value is read whole or not at all, in its metric's unit and within its range."""

import json

import pytest

from support.program import record, refusal, trainbench, verdict, write


def imported(log, *metrics, status=0):
    options = [word for metric in metrics for word in ("--metric", metric)]
    return json.loads(trainbench("import", write("log", log), *options, status=status).stdout)


def value(line, metric):
    (result,) = imported(line + "\n", metric)["metrics"].values()
    return result


def problem(log, *metrics):
    return imported(log, *metrics, status=3)["problems"][0]["message"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1 day, 2:03:04.50", 93784.5),
        ("2 days, 0:00:01", 172801),
        ("1 days 02:03:04.500000", 93784.5),
        ("1-02:03:04", 93784),
        ("0:08:32.50", 512.5),
        ("12:03", 723),
        ("1h 2m 3s", 3723),
        ("1h2m3.5s", 3723.5),
        ("1min 30s", 90),
        ("2 hours and 5 minutes", 7500),
        ("1.5 h", 5400),
        ("250ms", 0.25),
        ("1'512.3", 1512.3),
        ("1_512.3", 1512.3),
        ("1\u202f512.3", 1512.3),
        ("1.5e+03", 1500),
    ],
)
def test_durations(text, seconds):
    line = f"  train_runtime = {text}"
    assert imported(line + "\n")["metrics"] == {"train_seconds": seconds}
    assert value(line, "train_seconds== ([0-9.]+)") == seconds
    assert value(line, "train_seconds== (.*)") == seconds


@pytest.mark.parametrize(
    ("line", "metric", "expected"),
    [
        ("acc 50%", "eval_accuracy=acc ([0-9.]+)", 0.5),
        ("acc 0.5 %", "eval_accuracy=acc ([0-9.]+) %", 0.005),
        ("acc 97.1%,", r"val_accuracy=acc (\S+)", 0.971),
        ("acc 97.1%", "accuracy_percent=acc ([0-9.]+)", 97.1),
        ("busy 50%", r"busy=busy (\S+)", 0.5),
        ("busy 50%", r"busy=busy (\d+)%", 50),
        ("rate 41.2K", r"rate=rate (\S+)", 41200),
        ("rate 41.2k img/s", "rate=rate ([0-9.]+)", 41200),
        ("rate 1.5 M", "rate=rate ([0-9.]+)", 1.5e6),
        ("rate 41.2K", "thousands=rate ([0-9.]+)K", 41.2),
        ("used 12MB", r"megabytes=used (\d+)", 12),
        ("lr 5e-05", "lr=lr ([0-9.]+)", 5e-5),
        ("loss tensor(0.25, device='cuda:0')", r"loss=loss (\S+)", 0.25),
        ("The loss is 0.25.", "loss=is ([0-9.]+)", 0.25),
        ("step 10,000", r"steps=step (\d+)", 10000),
        ("took PT1M3S", r"train_seconds=took (\S+)", 63),
        ("took 2 min", "train_seconds=took ([0-9.]+) min", 120),
        ("5s 12ms/step", r"step_ms=(\d+)ms/step", 12),
        ("5s 2s/step", r"step_ms=(\d+)m?s/step", 2000),
        ("5s 12ms/step", r"epoch_seconds=(\d+)s", 5),
        ("latency 12 ms", r"latency=latency (\d+)", 12),
        ("took 1m30s", r"t=took (\S+)", 90),
        ("took 1 day, 2:03:04.50", "train_runtime=took ([0-9.]+)", 93784.5),
        ("took 2 min", r"minutes_of_time=took (\d+) min", 2),
        ("step 10 950.5 img/s", "rate=([0-9.]+) img/s", 950.5),
        ("step 10 950.5 img/s", r"steps=step (\d+)", 10),
        ("50/50 950.5 img/s", "rate=([0-9.]+) img/s", 950.5),
        ("sizes 10 950.5", r"rate=sizes \d+ ([0-9.]+)", 950.5),
        ("3,250,17", r"rate=^\d+,([^,]+),", 250),
        ("Acc@1:76.1", "top1=Acc@1.*?([0-9.]+)$", 76.1),
        ("shard-5 ready", r"shard=(\d+) ready", 5),
        ("inference info 5", r"n=(\d+)", 5),
    ],
)
def test_patterns_read_whole_values(line, metric, expected):
    assert value(line, metric) == expected


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("took 1,234.5 s", "([0-9.]+) s"),
        ("took 1.5e+03 s", "([0-9.]+) s"),
        ("took 1 512.3 s", "([0-9.]+) s"),
        ("took 1_512.3 s", "([0-9.]+) s"),
        ("took 1,234.5 s", "took.*?([0-9.]+) s"),
        ("took 1234.5 s", "took.*([0-9.]+) s"),
        ("took 1234.5 s", r"(\d+) s"),
        ("took 1m 30 s", r"(\d+) s"),
        ("took 0:12:03 s", r"(\d+) s"),
        ("gain -0.5", r"gain\D*([0-9.]+)"),
        ("took 945,2 s", "took ([0-9.]+)"),
        ("took 1 512.3 s", r"took (\S+)"),
        ("took 1,234.5 s", "took ([0-9.]+).* s"),
        ("took 1h 2m", r"took (\d+)"),
    ],
)
def test_a_part_of_a_number_is_refused(line, pattern):
    message = refusal("import", write("log", line + "\n"), "--metric", f"t={pattern}")
    assert "log:1: " in message
    assert "only a part of the number" in message


@pytest.mark.parametrize("text", ["1 512.3", "1,512.3", "1.512,3", "1m30"])
def test_an_ambiguous_number_is_refused(text):
    log = write("log", f"{{'eval_loss': 0.5}}\n  train_runtime = {text}\n")
    assert "is ambiguous" in refusal("import", log)
    assert "is ambiguous" in refusal("import", log, "--metric", "t_seconds== (.*)")


@pytest.mark.parametrize(
    "text",
    [
        *["nan", "-nan", "NaN", "inf", "-Infinity", "+INF", ".nan", "∞", "nan(ind)", "1.#INF00"],
        *["tensor(nan)", "tensor(inf, device='cuda:0')", "np.float32(nan)", "   nan", "1e999"],
    ],
)
def test_a_value_that_is_not_finite_is_never_passed_over(text):
    log = f"Score 0.3000 (0.3)\nScore {text} ({text.strip()})\nScore 0.2000 (0.2)\n"
    patterns = ["([0-9.]+)", r"(\d+\.\d{4})", r"([0-9.]+) \([0-9.]+\)"]
    for pattern in patterns[: 1 if text == "1e999" else None]:
        assert "line 2: score is" in problem(log, f"score=Score {pattern}")


def test_a_pattern_may_spell_out_the_tensor():
    assert "is nan" in problem("x tensor(0.3)\nx tensor(nan)\n", r"x=x tensor\(([0-9.]+)")


def test_another_figures_nan_does_not_count():
    assert value("rate 5 grad_norm inf", r"rate=rate (\d+)") == 5


def test_a_running_mean_of_times_may_start_as_nan():
    metric = r"epoch_seconds=Time\(s\) (\S+)"
    warm_up, timed = "Time(s) nan\n", "Time(s) 0.0147\n"
    assert imported(warm_up + timed, metric)["metrics"] == {"epoch_seconds": 0.0147}
    assert "is nan" in problem(warm_up, metric)
    assert "is nan" in problem(timed + warm_up + timed, metric)


@pytest.mark.parametrize(
    ("end", "pattern"),
    [
        ("took 15", "took ([0-9.]+)"),
        ("took 15.", "took ([0-9.]+)"),
        ("took 1.5e", "took ([0-9.]+)"),
        ("took 15", "took ([0-9.]+) s"),
        ("took ", "took ([0-9.]+)"),
        ("{'t': 15, 'lo", "'t': ([0-9.]+)"),
    ],
)
def test_a_log_that_stops_in_a_value_is_invalid(end, pattern):
    assert "cut short" in problem("took 150.5 s\n" + end, f"t={pattern}")


@pytest.mark.parametrize("end", ["took 15 s", "took 15 s\nDone"])
def test_a_whole_value_needs_no_newline(end):
    assert imported("took 150.5 s\n" + end, "t=took ([0-9.]+) s")["metrics"] == {"t": 15}


def test_a_last_figure_with_decimals_or_from_a_job_that_ended_well_needs_no_newline():
    assert imported("rate 950.5", "r=rate (.*)")["metrics"] == {"r": 950.5}
    assert "cut short" in problem("rate 9.5e+02\nrate 9.5", "r=rate (.*)")
    words = ["import", write("log", "rate 950"), "--metric=r=rate (.*)"]
    trainbench(*words, status=3)
    trainbench(*words, "--exit-status=0")


@pytest.mark.parametrize(
    ("log", "pattern", "rate"),
    [
        ("[00:50<00:00,  5.00s/it]", ", +([0-9.]+)", 0.2),
        ("[4.00it/s]\n[5.00s/it]", "([0-9.]+)it/s", 0.2),
        ("rate 250ms/step", "rate ([0-9.]+)", 4),
        ("rate 600 images/min", "rate ([0-9.]+)", 10),
        ("rate 600 images/sec", "rate ([0-9.]+)", 600),
    ],
)
def test_a_rate_in_another_unit_is_converted(log, pattern, rate):
    assert imported(log + "\n", f"steps_per_sec={pattern}")["metrics"] == {"steps_per_sec": rate}


@pytest.mark.parametrize(
    ("text", "metric"),
    [("90 (min)", "train_seconds"), ("1w2d", "train_seconds"), ("1/10", "eval_accuracy")],
)
def test_a_number_that_means_something_else_is_refused(text, metric):
    assert "changes its meaning" in refusal(
        "import", write("log", f"x {text}\n"), f"--metric={metric}=x ([0-9.]+)"
    )


@pytest.mark.parametrize("text", ["[nan]", "[[-inf]]", '"NaN"', "null"])
def test_a_bad_loss_in_a_list_or_in_json_is_not_passed_over(text):
    assert "line 2" in problem(f"cost: 0.3\ncost: {text}\n", "train_loss=cost: ([0-9.]+)")


def test_which_of_many_values_is_kept():
    log = "".join(f"rate {rate}\n" for rate in (100, 5, 900, 110, 120))
    keeps = {"a": "", "b": ":last", "c": ":median", "d": ":least", "e": ":MOST", "val:f": ":max"}
    metrics = imported(log, *(rf"{name}{keep}=rate (\d+)" for name, keep in keeps.items()))
    assert metrics["metrics"] == {"a": 120, "b": 120, "c": 110, "d": 5, "e": 900, "val:f": 900}


def test_ab_judges_the_value_that_is_kept():
    sides = [
        "--baseline",
        "printf 'r 9\\nr 9\\nr 1\\n'",
        "--candidate",
        "printf 'r 3\\nr 3\\nr 7\\n'",
    ]
    result = verdict("ab", *sides, "--metric", r"rate:median:higher=r (\d+)", status=1)
    (comparison,) = result["comparisons"]
    assert (comparison["metric"], comparison["ratio"]) == ("rate", pytest.approx(1 / 3))


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ([76.1], "eval_accuracy"),
        ([76.1, 0.9], "top1_accuracy"),
        ([-1], "images_per_sec"),
        ([-1], "tokens_per_sec"),
        ([0], "epoch_seconds"),
    ],
)
def test_a_value_outside_its_range_is_invalid(values, name):
    log = "".join(f"x {each}\n" for each in values)
    assert f"{name} is {values[0]}, which is no measurement" in problem(log, rf"{name}=x (\S+)")


def test_a_formats_value_has_a_range_too():
    assert "no measurement" in problem("total images/sec: -5.00\n")
    assert "no measurement" in problem(json.dumps(record(metrics={"eval_accuracy": 12})) + "\n")


@pytest.mark.parametrize("metric", ["eval_accuracy", "top1_accuracy"])
def test_a_percentage_passes_no_judgement(metric):
    def night(day, accuracy):
        return record(started_at=f"2026-03-{day:02}T02:00:00Z", metrics={metric: accuracy})

    for day in range(1, 13):
        write(f"runs/old/{day}.json", night(day, 0.97 + day % 3 / 1000))
    new = write("runs/new.json", night(13, 12))
    table = write("table.json", {"schema": 1, "tables": [{"metric": metric, "at_least": 0.97}]})
    for words in (
        ["check", new, "--thresholds", table],
        ["compare", "runs/old", new, "--metric", metric],
        ["history", "runs", "--metric", metric],
    ):
        assert "is 12, which is no measurement" in json.dumps(verdict(*words, status=3))
