"""Fixtures for the tests that drive the built program."""

import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def test_data():
    """The folder of outside data; a test that asks for it is skipped without it."""
    folder = os.environ.get("TRAINBENCH_TEST_DATA")
    if not folder:
        pytest.skip("TRAINBENCH_TEST_DATA is not set")
    return Path(folder)
