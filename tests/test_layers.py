"""Holds each folder's includes to the table in docs/architecture.md, and its size to 16 files."""

import collections
import re

from support.program import ROOT

ROW = re.compile(r"^\| `([\w/]+)/` \|.*\|(.*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'^#include "(\w+/.*)"', re.MULTILINE)
CPP = (".h", ".cpp", ".cu", ".cuh")


def sources(suffixes):
    tops = (top for top in ROOT.iterdir() if top.name != "build" and top.name[0] != ".")
    found = [p.relative_to(ROOT) for top in tops for p in top.rglob("*") if p.suffix in suffixes]
    assert len(found) > 200
    return found


def test_folders_include_only_what_they_may():
    rows = ROW.findall((ROOT / "docs/architecture.md").read_text())
    allowed = {folder: {folder, "base", *re.findall(r"[\w/]+", names)} for folder, names in rows}
    for path in sources(CPP):
        owners = [folder for folder in allowed if path.is_relative_to(folder)]
        assert owners, f"{path} is in no folder of the table"
        names = allowed[max(owners, key=len)]
        for included in INCLUDE.findall((ROOT / path).read_text()):
            is_allowed = "any" in names or any(included.startswith(f"{name}/") for name in names)
            assert is_allowed, f"{path} includes {included}"


def test_no_two_headers_define_one_type():
    # The linker would merge their functions in silence.
    owners = collections.defaultdict(set)
    for path in sources((".h", ".cuh")):
        text = (ROOT / path).read_text()
        spaces = re.findall(r"^namespace ([\w:]+) \{", text, re.MULTILINE)
        for name in re.findall(r"^(?:struct|class) (\w+)(?: final)? [:{]", text, re.MULTILINE):
            owners[tuple(spaces), name].add(str(path))
    assert len(owners) > 200
    assert {name: paths for name, paths in owners.items() if len(paths) > 1} == {}


def test_no_folder_of_the_product_has_more_than_16_sources():
    paths = sources((*CPP, ".py", ".sh"))
    counts = collections.Counter(path.parent for path in paths if path.parts[0] != "tests")
    assert {folder: count for folder, count in counts.items() if count > 16} == {}
