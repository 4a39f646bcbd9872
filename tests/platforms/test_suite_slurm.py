"""Suites on the real Slurm, through srun and through `job slurm`."""

import json

import pytest

from platforms.test_slurm import nothing_is_left, slurm  # noqa: F401
from support.jobs import ENDLESS, QUICK, limit
from support.program import PROGRAM
from support.suites import records, suite


@pytest.mark.parametrize("launcher", ["srun", "slurm"])
def test_a_night_on_one_node_and_two(slurm, launcher):  # noqa: F811
    suite(
        {"name": "endless", "nodes": 2, "options": ENDLESS[1:], "timeout": "5s"},
        {"nodes": [1, 2], "options": QUICK[1:]},
        models=QUICK[0],
        launcher=launcher,
        thresholds=str(limit(1)),
    )
    result = json.loads(slurm.run(PROGRAM, "suite", "suite.json", "--json", status=124).stdout)
    assert [stored["status"] for stored in records(result)] == ["timeout", "ok", "ok"]
    assert [stored["workload"]["nodes"] for stored in records(result)[1:]] == [1, 2]
    assert [scaling["nodes"] for scaling in result["scaling"]] == [2]
