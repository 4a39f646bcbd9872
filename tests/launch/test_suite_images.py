"""A suite compares its images."""

import json
from pathlib import Path

import pytest

from support.program import record, refusal, trainbench, write
from support.suites import night, prints, reasons, suite, verdicts

IMAGES = {"stable": "a/pytorch:2.5", "nightly": "a/pytorch:2.6"}


def entry(nightly, stable=1000, **more):
    """Each repeat is 3% faster than the last, as on a machine that drifts."""
    choose = f"case {{image}} in *:2.5) r={stable};; *) r={nightly};; esac"
    rate = "$((r * (100 + 3 * {repeat}) / 100 + {repeat} % 2))"
    return {"name": "x", "command": f"{choose}; {prints(rate)}", **more}


@pytest.mark.parametrize(("rate", "status"), [(500, 1), (930, 1), (1000, 0), (1500, 0)])
def test_each_image_is_alternated_with_the_baseline_and_judged(rate, status):
    suite(entry(rate), images=IMAGES, baseline="stable", thresholds=[])
    result = night("--report", "r.html", status=status)
    assert [name.split(", ")[1] for name in verdicts(result)] == [
        *["stable", "nightly", "nightly", "stable"] * 3
    ]
    [comparison] = result["comparisons"]
    assert comparison["method"] == "paired"
    assert comparison["low"] <= comparison["ratio"] == pytest.approx(rate / 1000, abs=0.001)
    assert verdicts(result)["x, stable, run 1"] == "pass"
    assert verdicts(result)["x, nightly, run 6"] == comparison["verdict"]
    assert "Builds side by side" in Path("r.html").read_text()


def test_without_a_baseline_the_ratio_is_shown():
    suite(entry(500), images=IMAGES)
    [comparison] = night()["comparisons"]
    assert (comparison["verdict"], round(comparison["ratio"], 2)) == ("skipped", 0.5)
    assert "of stable's (-50.0%)" in trainbench("suite", "suite.json").stdout


def test_one_run_each_never_passes_but_fails_past_the_maximum_slowdown():
    suite(entry(500, repeats=1), images=IMAGES, baseline="stable")
    night(status=4)
    suite(entry(500, repeats=1), images=IMAGES, baseline="stable", history={"max_slowdown": "10%"})
    assert "maximum slowdown" in night(status=1)["comparisons"][0]["reason"]


def test_the_command_line_can_name_the_images_and_the_baseline():
    suite(entry(500, nodes=[1, 2], command=entry(500)["command"] + " # {nodes}"))
    images = [word for name, ref in IMAGES.items() for word in ("--image", f"{name}={ref}")]
    assert len(night(*images, "--baseline", "stable", status=1)["comparisons"]) == 2
    night(*images, "--baseline", "a/pytorch:2.6")


@pytest.mark.parametrize(
    ("changes", "status", "cause"),
    [
        ({"workload": {"device": "cpu"}, "metrics": {"images_per_sec": 200}}, 1, "workload.device"),
        ({"workload": {"revision": 4}}, 4, "did different work: workload.revision"),
        ({"status": "failed"}, 3, "failed"),
    ],
)
def test_an_image_that_ran_something_else_does_not_pass(changes, status, cause):
    write("a/pytorch:2.5", json.dumps(record()))
    write("a/pytorch:2.6", json.dumps(record(**changes)))
    suite({"name": "x", "command": ["cat", "{image}"]}, images=IMAGES, baseline="stable")
    assert cause in trainbench("suite", "suite.json", status=status).stdout


def test_an_image_does_not_pass_against_a_baseline_that_did_not_run():
    suite(entry(500, versions=">=2.6"), images=IMAGES, baseline="stable")
    assert "baseline has no run" in json.dumps(night(status=4))
    suite(entry(1000, stable="bad*"), images=IMAGES, baseline="stable")
    assert reasons(night(status=3))


@pytest.mark.parametrize(
    ("top", "own", "cause"),
    [
        ({"images": IMAGES, "baseline": "stabel"}, {}, "is none of the images: stable, nightly"),
        ({"images": "a/pytorch:2.5", "baseline": "stable"}, {}, "two or more 'images'"),
        ({}, {"baseline": "stable"}, "two or more 'images'"),
    ],
)
def test_a_baseline_that_would_judge_nothing_is_refused(top, own, cause):
    suite(entry(500, **own), **top)
    assert cause in refusal("suite", "suite.json")
