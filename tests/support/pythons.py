"""Makes Python packages that a test can put on PYTHONPATH."""

from pathlib import Path

from support.program import write


def plant(folder, name, version="1.0", code=None):
    """Installs a package's metadata; Python runs `code`, if there is any, as it starts."""
    module = name.replace("-", "_")
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    write(f"{folder}/{module}-{version}.dist-info/METADATA", metadata)
    if code is not None:
        write(f"{folder}/{module}.py", code)
        write(f"{folder}/sitecustomize.py", f"import {module}\n")
    return str(Path(folder).resolve())


def on_each_step(statement):
    """Code for `plant` that runs a statement in the worker, before each step."""
    return f"""
import os, socket, sys, time
send, count = socket.socket.sendall, 0
def sendall(self, data):
    global count
    if sys._getframe(2).f_locals.get("request") == "step":
        count += 1
        {statement}
    return send(self, data)
socket.socket.sendall = sendall
"""
