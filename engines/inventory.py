"""Prints this Python's packages as a line of JSON."""

from __future__ import annotations

import sys

# As `python -c`, it must not take a module from the working folder.
sys.path = [folder for folder in sys.path if folder]

import json
import re
from importlib import metadata


def distributions() -> dict[str, metadata.Distribution]:
    """By their normal names. Of two with one name, the first on the path is the one imported."""
    found: dict[str, metadata.Distribution] = {}
    for each in metadata.distributions():
        name = each.metadata["Name"]
        if name:
            found.setdefault(re.sub(r"[-_.]+", "-", name).lower(), each)
    return found


def imported() -> dict[str, str]:
    """The versions of the packages whose modules this process has loaded."""
    modules = {name.partition(".")[0] for name in sys.modules}
    found = {}
    for name, each in distributions().items():
        listed = each.read_text("top_level.txt") or each.read_text("RECORD") or ""
        if modules & {name.replace("-", "_"), *re.findall(r"^\w+", listed, re.MULTILINE)}:
            found[name] = each.version
    return found


if __name__ == "__main__":
    packages = sorted(f"{name}=={each.version}" for name, each in distributions().items())
    print(json.dumps({"packages": packages}))
