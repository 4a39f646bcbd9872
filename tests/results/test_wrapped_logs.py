"""However a log is wrapped, prefixed or cut, it gives its own record or no sound one."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from support import wrappers
from support.program import record, refusal, trainbench, write
from support.wrappers import PREFIXES, TERMINALS, WRAPPERS

LOGS = {
    path.stem: path.read_bytes().decode()
    for path in sorted((Path(__file__).parent / "logs").iterdir())
}
FORMS = TERMINALS | PREFIXES | WRAPPERS
ROUNDS = int(os.environ.get("TRAINBENCH_LOG_ROUNDS", "12"))
DIVERGED = LOGS["tf"].replace("7.800", "nan")


def outcome(log, *options):
    """The record, less the date that a wrapper may add; None for a refusal."""
    result = trainbench("import", write("log", log), *options, status=None)
    assert result.returncode in (0, 2, 3), result.stderr
    if result.returncode == 2:
        return None
    return {key: value for key, value in json.loads(result.stdout).items() if key != "started_at"}


def is_sound(result):
    return result is not None and result["status"] == "ok"


def wrapped(text, names, chance):
    for name in names:
        text = FORMS[name](text, chance)
    return text


def nesting(chance):
    names = chance.sample(list(TERMINALS), chance.randrange(2))
    names += chance.sample(list(PREFIXES), chance.randrange(2))
    names += chance.sample(list(WRAPPERS), chance.randrange(3))
    # A collector's prefix may stand outside the wrappers too.
    if not {"mpirun-writes", "escaped-newlines"} & set(names):
        names += chance.sample(["kubectl", "timestamp", "aws-logs-tail"], chance.randrange(2))
    return names


def without_line_numbers(result):
    return result and result | {"problems": [each["code"] for each in result["problems"]]}


@pytest.mark.parametrize("name", LOGS)
def test_a_wrapped_log_gives_the_plain_logs_record(name):
    plain = outcome(LOGS[name])
    assert is_sound(plain)
    chance = random.Random(name)
    for names in [[each] for each in FORMS] + [nesting(chance) for _ in range(ROUNDS)]:
        result = outcome(wrapped(LOGS[name], names, chance))
        assert without_line_numbers(result) == without_line_numbers(plain), names


@pytest.mark.parametrize("name", LOGS)
def test_a_cut_never_gives_another_sound_record(name):
    # A log that stops between two lines can be a whole, shorter one; only --epochs can tell.
    lines = wrappers.lines_of(LOGS[name])
    whole_logs = [outcome("".join(lines[: count + 1])) for count in range(len(lines))]
    chance = random.Random(name)
    for _ in range(3 * ROUNDS):
        names = nesting(chance) if chance.random() < 0.6 else []
        text = wrapped(LOGS[name], names, chance).encode()
        # The figures that count are near the end.
        length = len(text) - 1 - int(chance.random() ** 3 * len(text))
        result = outcome(text[:length])
        assert not is_sound(result) or result in whole_logs, (names, text[:length][-80:])


@pytest.mark.parametrize("name", LOGS)
def test_no_cut_of_the_last_line_gives_another_sound_record(name):
    *lines, last = wrappers.lines_of(LOGS[name])
    start = "".join(lines)
    whole_logs = [outcome(start), outcome(start + last)]
    for length in range(max(1, len(last) - 80), len(last)):
        result = outcome(start + last[:length])
        assert not is_sound(result) or result in whole_logs, last[:length]


@pytest.mark.parametrize("form", FORMS)
def test_no_form_hides_a_nan(form):
    result = outcome(FORMS[form](DIVERGED, random.Random(0)))
    assert [each["code"] for each in result["problems"]] == ["non_finite_loss"]


@pytest.mark.parametrize("form", FORMS)
def test_patterns_see_the_jobs_own_lines(form):
    log = FORMS[form]('rate\t"1,2"\t950.5\nrate\t"3,4"\t960.5\n', random.Random(0))
    assert outcome(log, "--metric", r'rate=^rate\t"\d,\d"\t(\S+)$')["metrics"] == {"rate": 960.5}


def test_a_pattern_may_spell_out_a_prefix():
    log = "[1,0]<stdout>:rate 5\n[1,1]<stdout>:rate 6\n"
    assert outcome(log, "--metric", r"r=\[1,0\]<stdout>:rate (\d+)")["metrics"] == {"r": 5}
    log = "2026-03-01 02:00:00 7 done\n2026-03-01 02:00:01 bye\n"
    assert outcome(log, "--metric", r"r=^(\d+)")["metrics"] == {"r": 7}


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
@pytest.mark.parametrize("options", [["--tag-output"], ["--tag-output", "--timestamp-output"]])
def test_a_number_that_the_real_mpirun_splits(options):
    script = "printf 'total images/sec: 81'; sleep 0.3; echo hm >&2; sleep 0.3; echo 2.25"
    command = ["mpirun", "--allow-run-as-root", "-np", "1", *options, "sh", "-c", script]
    log = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True)
    assert outcome(log.stdout)["metrics"] == {"images_per_sec": 812.25}


@pytest.mark.parametrize("form", [each for each in WRAPPERS if each != "message-list"])
def test_a_wrapper_dates_a_log_that_has_no_date(form):
    def date_of(log):
        path = write("log", WRAPPERS[form](log, random.Random(1)))
        return json.loads(trainbench("import", path, env={"TZ": "JST-9"}).stdout)["started_at"]

    assert date_of(LOGS["tf"]) == "2026-03-01T02:00:00Z"
    assert date_of("2020-01-01T00:00:00Z start\n" + LOGS["tf"]) == "2020-01-01T00:00:00Z"


@pytest.mark.parametrize("form", ["journal", "get-log-events", "insights-csv"])
def test_a_record_is_found_inside_a_wrapper(form):
    for indent in (None, 2):
        log = json.dumps(record(log="x.log"), indent=indent) + "\n"
        assert outcome(WRAPPERS[form](log, random.Random(0))) == outcome(log)


def events(times, text=LOGS["tf"]):
    return [
        e | {"timestamp": wrappers.millis(times(i))} for i, e in enumerate(wrappers.events_of(text))
    ]


def query(**members):
    whole = json.loads(wrappers.get_query_results(LOGS["tf"], random.Random(0)))
    return json.dumps(whole | members)


DOCKER = wrappers.docker(LOGS["tf"], random.Random(0))
CSV = "timestamp,message\n1772330400000,total images/sec: 812.25\n"


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (query(status="Running"), "status is 'Running'"),
        (query(statistics={"recordsMatched": 99.0}), "only 14 of its 99 events"),
        (json.dumps({"events": events(int), "nextToken": "Bx"}), "nextToken"),
        (json.dumps({"events": events(int)})[:-1], "middle of an entry"),
        (DOCKER + '{"log":"Trace', "middle of an entry"),
        (wrappers.cri(LOGS["tf"], random.Random(0)) + "2026-03-01T0", "middle of an entry"),
        (CSV + '1772330400001,"Trace', "middle of an entry"),
        (CSV[:-2], "cut short"),
        (wrappers.docker(LOGS["tf"][:-2], random.Random(0)), "cut short"),
    ],
    ids=range(9),
)
def test_an_export_that_lacks_a_part_is_invalid(log, message):
    (problem,) = outcome(log)["problems"]
    assert (problem["code"], problem["severity"]) == ("log_incomplete", "error")
    assert message in problem["message"]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (json.dumps(events(lambda i: -(i // 2))), "oldest first"),
        (json.dumps(events(lambda i: i % 9)), "out of order"),
        (json.dumps(events(int)[7:]) + json.dumps(events(int)[:7]), "follows a later one"),
        (json.dumps([*events(int), {"timestamp": 1}]), "has no message"),
        ('{"log":"a\\n"}\n{"log":"10\\tnan\n' + DOCKER, "log:2: the wrapper's JSON is damaged"),
        ('{"log":"\\q"}\n' + DOCKER, "not valid JSON"),
        ('{"events": [{"message": "' + "x" * (5 << 20), "limit of 4 MiB"),
        (CSV + "1772330400001,loss 1,nan\n", "log:3: a CSV row has more"),
        (CSV + "nan\n", "has 1 of its header's 2 fields"),
        (wrapped("a\n", ["event-lines"] * 7, None), "limit of 6 wrappers"),
    ],
    ids=range(10),
)
def test_a_damaged_export_is_refused(log, message):
    assert message in refusal("import", write("log", log))


def test_events_of_one_millisecond_and_of_several_streams_keep_their_order():
    plain = outcome(LOGS["tf"])
    assert outcome(json.dumps(events(lambda i: i // 5))) == plain
    assert outcome(json.dumps(events(lambda _: 0))) == plain
    other = [each | {"logStreamName": "algo-2"} for each in events(int, "ready\nbye\n")]
    assert outcome(json.dumps(events(int) + other)) == plain


def test_an_export_on_one_line_may_be_of_any_length():
    log = LOGS["tf"].replace("==========\n", "==========\n" + "a line of no interest\n" * 60_000)
    assert outcome(json.dumps({"events": wrappers.events_of(log)})) == outcome(log)


def test_a_script_may_print_around_an_export():
    export = wrappers.filter_log_events(LOGS["tf"], random.Random(0))
    assert outcome(f"+ aws logs filter-log-events\n{{\n{export}done\n") == outcome(LOGS["tf"])


@pytest.mark.parametrize(
    ("log", "pattern"),
    [
        ('{"timestamp": 1772330400, "message": "step", "rate": 5}\n', r'"rate": (\d+)'),
        ('{"log": "a.txt", "rate": "5"}\n', r'"rate": "(\d+)'),
        ('{"results": [\n{"rate": 4},\n{"rate": 5}]}\n', r'"rate": (\d+)'),
        ('["rate", 5]\n', r'"rate", (\d+)'),
        ('{"rate": 4, "note": "mixed with\n{"rate": 5}\n', r'"rate": (\d+)'),
        ("timestamp,rate,message\n1772330400,5,fine\n", r"^\d+,(\d+),"),
        ("Epoch #011: 5\n", r"Epoch #\d+: (\d+)"),
    ],
)
def test_a_jobs_own_json_and_csv_stay_as_they_are(log, pattern):
    assert outcome(log, "--metric", f"rate={pattern}")["metrics"] == {"rate": 5}
