import csv
import json
import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support.program import record, refusal, trainbench, verdict, write

FIRST_NIGHT = datetime(2020, 1, 1, 23, 30, tzinfo=UTC)


def stamp(night, hours=0):
    return (FIRST_NIGHT + timedelta(days=night, hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")


class Nights:
    """One series in the folder `h`, with seeded noise of 0.3%."""

    def __init__(self, name="run", first=0, **changes):
        self.name, self.count, self.changes = name, first, changes
        self.chance = random.Random(name)

    def add(self, rate, nights=1, **changes):
        for _ in range(nights):
            self.count += 1
            self.retry(rate, hours=0, **changes)
        return self

    def retry(self, rate, hours=1, **changes):
        run = record(
            rate * self.chance.gauss(1, 0.003),
            started_at=stamp(self.count - 1, hours),
            **self.changes,
            **changes,
        )
        write(f"h/{self.name}-{self.count}-{hours}.json", run)


def judged(*options, status=0):
    return verdict("history", "h", *options, status=status)["series"]


def decide(kind, *options):
    [series] = json.loads(trainbench("history", "h", "--json", status=None).stdout)["series"]
    trainbench("history", kind, "h", "--series", series["id"], "--reason", "because", *options)


def test_a_lone_bad_night_fails_then_clears_and_is_no_shift():
    nights = Nights().add(1000, 12).add(985)
    judged()
    nights.add(800)
    [series] = judged(status=1)
    assert (series["ratio"], series["changes"]) == (pytest.approx(0.8, abs=0.01), [])
    nights.add(1000)
    assert judged()[0]["changes"] == []
    nights.add(960)
    judged(status=1)


def test_a_lasting_regression_is_dated_and_fails_until_fixed():
    nights = Nights().add(1000, 10, build={"image": "old"}, libraries={"cudnn": "9.1"})
    for _ in range(25):
        nights.add(950, build={"image": "new"}, libraries={"cudnn": "9.2"})
        [series] = judged(status=1)
    [change] = series["changes"]
    assert (change["started_at"], change["ratio"]) == (stamp(10), pytest.approx(0.95, abs=0.005))
    assert (
        "from old to new; libraries.cudnn: 9.1 -> 9.2"
        in trainbench("history", "h", status=1).stdout
    )
    nights.add(1000)
    judged()


@pytest.mark.parametrize("bad_nights", [1, 2, 8])
@pytest.mark.parametrize("pinned", [False, True])
def test_accept_makes_the_new_level_the_baseline(bad_nights, pinned):
    nights = Nights().add(1000, 10)
    if pinned:
        decide("pin")
    nights.add(900, bad_nights)
    judged(status=1)
    decide("accept")
    assert judged()[0]["decisions"][-1]["reason"] == "because"
    nights.retry(900)
    judged()
    for _ in range(6):
        nights.add(900)
        judged()
    nights.add(850)
    judged(status=1)


def test_accept_does_not_cover_a_later_run_of_that_night():
    nights = Nights().add(1000, 10).add(900)
    decide("accept")
    nights.retry(500)
    judged(status=1)


@pytest.mark.parametrize(
    ("first", "status"), [({"rate": 900}, 1), ({"rate": 1000, "status": "failed"}, 3)]
)
def test_a_retry_after_midnight_hides_nothing(first, status):
    nights = Nights().add(1000, 10).add(**first)
    nights.retry(1000)
    nights.retry(1000, hours=9)
    judged(status=status)
    nights.add(1000)
    judged()
    nights.add(960)
    judged(status=1)


def test_a_big_jump_does_not_blind_it():
    Nights().add(1000, 30).add(1300, 10).add(1230)
    [series] = judged(status=1)
    assert series["baseline"] == pytest.approx(1300, rel=0.005)
    judged("--tolerance", "10%")


def test_a_pin_outlives_its_records_and_catches_creep():
    nights = Nights().add(1000, 8)
    decide("pin")
    for path in Path("h").glob("*.json"):
        path.unlink()
    nights.add(995)
    judged()
    nights.add(970, 6)
    judged(status=1)
    shutil.rmtree("h/decisions")
    Path("h/run-9-0.json").unlink()
    judged()


def test_pin_an_earlier_level():
    Nights().add(1000, 2).add(900, 2)
    judged(status=4)
    decide("pin", "--through", stamp(1))
    assert judged(status=1)[0]["baseline"] == pytest.approx(1000, rel=0.01)


def test_a_young_series_names_the_one_it_follows():
    Nights("cnn", workload={"model": "cnn"}).add(1000, 6)
    Nights("far", workload={"nodes": 4}, settings={"fuse": False}).add(1000, 6)
    Nights("old").add(1000, 5)
    new = Nights("new", first=6, workload={"revision": 2}).add(1100, 4)
    [young] = [series for series in judged(status=4) if series["verdict"] != "pass"]
    # Stored decisions name a series by its id, so this must never change.
    assert young["follows"] == "resnet50-ac1dbcc2"
    new.add(1100)
    judged()


def test_a_series_that_stops_is_stale_until_retired():
    today = (datetime.now(UTC) - FIRST_NIGHT).days
    Nights("live", first=today - 5).add(1000, 6)
    gone = Nights("gone", series="p2").add(1000, 6)
    judged("--max-age", "30h", status=3)
    trainbench("history", "retire", "h", "--series", "p2", "--reason", "sold")
    assert len(judged("--max-age", "30h")) == 1
    judged("--require", "series=p2", status=3)
    gone.add(1)
    judged(status=1)


def test_bad_decisions():
    Nights("a").add(1000)
    Nights("b", series="b").add(1000)
    assert "could be 2 series" in refusal(
        "history", "pin", "h", "--series", "resnet50", "--reason", "x"
    )
    assert "no series 'vgg'" in refusal("history", "pin", "h", "--series", "vgg", "--reason", "x")
    assert "--reason is required" in refusal("history", "accept", "h", "--series", "b")
    assert not Path("h/decisions").exists()


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("x.json", 0),
        ("20200102T233000Z-m-1.json", 0),
        ("20200106T233100Z-m-1.json", 3),
        ("decisions/x.json", 3),
    ],
)
def test_a_damaged_file_is_named_and_matters_if_it_may_be_tonights(name, status):
    Nights().add(1000, 6)
    write(f"h/{name}", '{"schema": 1, "sta')
    result = trainbench("history", "h", status=status)
    assert f"h/{name}:1: not valid JSON" in result.stdout + result.stderr
    assert "\npass " in result.stdout


def test_profiled_and_undated_runs_are_left_out():
    Nights("profiled", settings={"profile": True}).add(10, 6)
    write("h/undated.json", record())
    judged(status=2)
    Nights().add(1000, 6)
    assert len(judged()) == 1


def test_a_night_without_the_metric_is_invalid():
    Nights().add(1000, 6).add(1000, metrics={"images_per_sec": None, "eval_loss": 1})
    judged(status=3)


def test_an_early_crash_counts_tonight_but_not_for_ever():
    nights = Nights().add(1000, 6)
    nights.retry(0, status="failed", hardware=None, metrics={"images_per_sec": None})
    judged(status=3)
    nights.add(1000)
    judged()


@pytest.mark.parametrize("one_a_night", [False, True])
@pytest.mark.parametrize(
    ("name", "shifts"),
    [("runs1", [1365019665]), ("runs2", [1357704596, 1358971894, 1365014104]), ("runs5", [])],
)
def test_firefox_series(test_data, name, shifts, one_a_night):
    with (test_data / f"series/mozilla-{name}.csv").open() as file:
        points = sorted((int(time), float(value)) for time, value in list(csv.reader(file))[1:])
    stamps = [
        stamp(i)
        if one_a_night
        else datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for i, (time, _) in enumerate(points)
    ]
    runs = [
        record(None, started_at=at, metrics={"step_ms_p50": p[1]})
        for at, p in zip(stamps, points, strict=True)
    ]
    write("h/runs.jsonl", "\n".join(map(json.dumps, runs)))
    [series] = json.loads(trainbench("history", "h", "--json", status=None).stdout)["series"]
    found = [stamps.index(change["started_at"]) for change in series["changes"]]
    times = [time for time, _ in points]
    errors = [min(abs(index - times.index(shift)) for index in found) for shift in shifts]
    assert all(error <= 3 for error in errors)
    assert shifts or all(abs(change["ratio"] - 1) <= 0.1 for change in series["changes"])


@pytest.mark.parametrize("changes", [{}, {"settings": {"fuse": False}}])
def test_a_record_from_the_future_cannot_stand_for_tonight(changes):
    Nights().add(1000, nights=12)
    judged()
    write("h/later.json", record(1000, started_at="2999-01-01T00:00:00Z", **changes))
    result = trainbench("history", "h", status=3)
    assert "h/later.json" in result.stdout
    assert "in the future" in result.stdout
    Nights(first=12).add(500)
    assert trainbench("history", "h", status=None).returncode in (1, 3)


def test_a_pass_states_the_smallest_drop_that_it_could_have_seen():
    nights = Nights()
    for rate in [950, 1050] * 10:
        nights.add(rate)
    nights.add(905)
    [series] = judged()
    assert series["smallest_drop"] == pytest.approx(1 - series["limit"] / series["baseline"])
    assert series["smallest_drop"] == pytest.approx(0.125, abs=0.01)
    expected = f"could not have seen a drop of less than {series['smallest_drop']:.1%}"
    assert expected in trainbench("history", "h").stdout
    assert judged("--max-slowdown", "11%")[0]["smallest_drop"] == pytest.approx(0.11)
