"""Holds each folder's includes to the table in docs/architecture.md."""

import re

from support.program import ROOT

ROW = re.compile(r"^\| `(\w+)/` \|.*\|(.*)\|$", re.MULTILINE)


def test_folders_include_only_what_they_may():
    rows = ROW.findall((ROOT / "docs/architecture.md").read_text())
    allowed = {folder: {folder, "base", *re.findall(r"\w+", names)} for folder, names in rows}
    sources = [path for pattern in ("*.h", "*.cpp") for path in ROOT.glob(f"*/{pattern}")]
    assert {path.parent.name for path in sources} <= allowed.keys()
    for folder, names in allowed.items():
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".h", ".cpp", ".cu", ".cuh") and "any" not in names:
                included = re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE)
                assert set(included) <= names, path
