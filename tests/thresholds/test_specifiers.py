"""Seeded random versions and specifiers, with Python's `packaging` as the oracle."""

import json
import random
import re

import pytest
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from support.program import record, trainbench, verdict, write

OPERATORS = ["==", "!=", "<", "<=", ">", ">=", "~=", "==="]


def random_version(chance):
    """Drawn from few numbers, so that versions often differ only in a suffix."""

    def maybe(share, *parts):
        return "".join(map(chance.choice, parts)) if chance.random() < share else ""

    joint, number = ["", "", ".", "-", "_"], ["", "0", "1", "2", "01"]
    release = [
        chance.choice(["0", "0", "1", "9", "10"]) for _ in range(chance.choice([0, 1, 1, 2, 3]))
    ]
    return (
        maybe(0.05, "vV")
        + maybe(0.05, ["0!", "1!"])
        + ".".join([chance.choice("1222"), *release])
        + maybe(0.3, joint, ["a", "b", "rc", "c", "Alpha", "beta", "pre", "preview"], joint, number)
        + (maybe(0.25, joint, ["post", "rev", "r"], joint, number) or maybe(0.03, ["-1"]))
        + maybe(0.25, joint, ["dev", "DEV"], [*number, "9" * 25])
        + maybe(0.2, "+", ["cu121", "CU121", "cpu", "1", "01.a", "a-1", "a_10"])
    )


def random_specifier(chance):
    clauses = []
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        star = ".*" if chance.random() < 0.2 else ""
        clauses.append(
            chance.choice(OPERATORS) + chance.choice(["", " "]) + random_version(chance) + star
        )
    return chance.choice([",", ", "]).join(clauses)


def is_valid(specifier):
    try:
        SpecifierSet(specifier)
    except InvalidSpecifier:
        return False
    return True


def valid_specifiers(chance, count):
    return [s for s in (random_specifier(chance) for _ in range(count * 4)) if is_valid(s)][:count]


def tables(limits):
    return write(
        "t.json",
        {"schema": 1, "tables": [{"metric": "eval_loss", "below": rows} for rows in limits]},
    )


@pytest.mark.parametrize("seed", range(4))
def test_containment(seed):
    chance = random.Random(seed)
    specifiers = valid_specifiers(chance, 200)
    versions = [random_version(chance) for _ in range(100)] + ["latest", "1..2"]
    versions += [s.lstrip("=!<>~ ") for s in specifiers if "," not in s][:25]
    lines = [json.dumps(record(build={"version": v}, metrics={"eval_loss": 0})) for v in versions]
    table = tables({s: 1, "*": 2} for s in specifiers)
    checks = verdict("check", write("r.jsonl", "\n".join(lines)), "--thresholds", table)["checks"]
    sets = {s: SpecifierSet(s) for s in specifiers}
    cases = [(s, v) for v in versions for s in specifiers]
    expected = [sets[s].contains(v, prereleases=True) for s, v in cases]
    assert 0.1 < sum(expected) / len(expected) < 0.9
    answers = zip(cases, expected, checks, strict=True)
    assert [case for case, inside, check in answers if inside != (check["limit"] == 1)] == []


def test_the_same_specifiers_are_refused():
    chance = random.Random(0)
    for specifier in [random_specifier(chance) for _ in range(150)] + [
        "2.0",
        "=2",
        ">=1 <2",
        "~=2",
    ]:
        result = trainbench("thresholds", "lint", tables([{specifier: 1}]), status=None)
        assert (result.returncode != 2) == is_valid(specifier), specifier


def test_lint_never_calls_a_reachable_row_dead():
    chance = random.Random(1)
    versions = [random_version(chance) for _ in range(300)]
    limits = [dict.fromkeys(valid_specifiers(chance, 4), 1) for _ in range(60)]
    table = tables(limits)
    lines = table.read_text().splitlines()
    output = trainbench("thresholds", "lint", table, status=1).stdout.splitlines()
    dead = {int(line.split(":")[1]) for line in output if line.endswith("[unreachable-row]")}
    assert dead
    starts = [number for number, line in enumerate(lines, 2) if '"below"' in line]
    for start, rows in zip(starts, limits, strict=True):
        sets = [SpecifierSet(row) for row in rows]
        for version in versions:
            first = next(
                (i for i, s in enumerate(sets) if s.contains(version, prereleases=True)), None
            )
            assert first is None or start + first not in dead, (rows, version)


def test_no_row_holds_the_version_that_lint_gives_for_a_gap():
    chance = random.Random(2)
    limits = [dict.fromkeys(valid_specifiers(chance, 4), 1) for _ in range(200)]
    table = tables(limits)
    lines = table.read_text().splitlines()
    starts = [number for number, line in enumerate(lines) if '"metric"' in line]
    output = trainbench("thresholds", "lint", table, status=1).stdout
    gaps = re.findall(r":(\d+): .* such as (\S+) \[version-gap\]", output)
    assert len(gaps) > 100
    for line, version in gaps:
        rows = limits[starts.index(int(line))]
        assert [r for r in rows if SpecifierSet(r).contains(version, prereleases=True)] == []
