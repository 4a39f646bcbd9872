"""`data fetch` against a server on loopback. It serves real data, so the real checksums apply."""

import gzip
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.photos import check
from support.program import PROGRAM, trainbench, write

FASHION = Path("/usr/share/datasets/fashion-mnist")
FIRST = "train-images-idx3-ubyte.gz"
NO_PROXY = {"no_proxy": "*"}
needs_fashion = pytest.mark.skipif(not FASHION.exists(), reason="needs dataset-fashion-mnist")


class Mirror(BaseHTTPRequestHandler):
    """The first folder in the path says how to answer."""

    def do_GET(self):
        _, way, name = self.path.split("/")
        self.server.requests.append((way, self.headers["User-Agent"]))
        if way == "busy":
            way = "503" if len(self.server.requests) == 1 else "good"
        if way.isdigit():
            self.send_error(int(way))
            return
        source = self.server.source / name
        body = source.read_bytes() if source.exists() else gzip.compress(bytes(9999))
        others = {"html": b"<!DOCTYPE html>Sign in", "other": gzip.compress(b"other"), "moved": b""}
        body = others.get(way, body)
        self.send_response(302 if way == "moved" else 200)
        self.send_header("Location", f"/good/{name}")
        if way not in ("unsized", "endless"):
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        try:
            while way == "endless":
                self.wfile.write(bytes(1 << 20))
            self.wfile.write(
                body[: len(body) // 2] if way in ("half", "unsized", "stall") else body
            )
        except ConnectionError:
            return
        if way == "stall":
            self.server.stalled.set()
            self.server.closing.wait(60)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.source = [], FASHION
        server.stalled, server.closing = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


def words(server, ways, name="fashion-mnist"):
    assert ways, "without --mirror, it would ask the real ones"
    mirrors = [f"--mirror=http://127.0.0.1:{server.server_port}/{way}" for way in ways.split()]
    return ["data", "fetch", name, *mirrors]


def fetch(server, ways, *more, name="fashion-mnist", status=0):
    return trainbench(*words(server, ways, name), *more, status=status, env=NO_PROXY)


@needs_fashion
def test_mirrors_are_tried_in_turn(server):
    ways = "403 503 html half unsized other endless moved"
    result = fetch(server, ways)
    causes = ["status 403", "status 503", "HTML", "cut off", "truncated", "wrong checksum", "limit"]
    warnings = [line for line in result.stderr.splitlines() if "warning" in line]
    assert all(cause in line for cause, line in zip(causes, warnings, strict=True))
    assert [way for way, _ in server.requests] == [*ways.split(), "good", *["moved", "good"] * 3]
    assert all(agent.startswith("trainbench/") for _, agent in server.requests)
    assert result.stdout == "fashion-mnist\n"
    assert sorted(os.listdir("fashion-mnist")) == sorted(os.listdir(FASHION))
    assert check("fashion-mnist")["data"] == "fashion-mnist"


def test_mnist_is_verified_though_zipped_anew(server, test_data):
    server.source = test_data / "mnist"
    fetch(server, "busy", "--output", "my data/digits", name="mnist")
    findings = check("my data/digits")
    assert (findings["data"], findings["classes"]) == ("mnist", 10)
    assert [split["images"] for split in findings["splits"].values()] == [60000, 10000]


@pytest.mark.parametrize(
    ("name", "ways", "requests"),
    [("mnist", "403 html 503 half", 8), ("mnist", "good", 1), ("cifar10", "good", 1)],
)
def test_a_failure_leaves_no_file(server, name, ways, requests):
    assert "no mirror gave" in fetch(server, ways, name=name, status=3).stderr.splitlines()[-1]
    assert (os.listdir(name), len(server.requests)) == ([], requests)


def test_being_killed_leaves_no_file(server):
    with subprocess.Popen([PROGRAM, *words(server, "stall")], env=os.environ | NO_PROXY) as child:
        assert server.stalled.wait(60)
        child.kill()
    assert os.listdir("fashion-mnist") == []


def test_a_silent_mirror_is_left(server):
    server.source = Path("nowhere")
    result = fetch(server, "stall 404", "--stall-timeout", "1s", status=3)
    assert "too slow" in result.stderr
    assert [way for way, _ in server.requests] == ["stall", "404"]


@needs_fashion
def test_only_what_is_missing_or_damaged_is_fetched(server):
    for path in FASHION.iterdir():
        write(Path("fashion-mnist", path.name), path.read_bytes())
    labels = Path("fashion-mnist/t10k-labels-idx1-ubyte.gz")
    whole = labels.read_bytes()
    write(labels, whole[:999])
    assert "fetching it again" in fetch(server, "good").stderr
    assert (labels.read_bytes(), len(server.requests)) == (whole, 1)


@pytest.mark.parametrize("name", [FIRST, FIRST.removesuffix(".gz")])
def test_other_data_of_the_same_name_is_kept(server, name):
    contents = gzip.compress(b"my own digits")
    path = write(Path("fashion-mnist", name), contents)
    assert "holds other data" in fetch(server, "good", status=2).stderr
    assert (path.read_bytes(), server.requests) == (contents, [])


def test_bad_usage_asks_no_server(server):
    assert "cifar10" in fetch(server, "good", name="imagenet", status=2).stderr
    assert "does not start with" in fetch(server, "good", "--mirror=folder", status=2).stderr
    assert "cannot make" in fetch(server, "good", "--output", write("file", ""), status=2).stderr
    assert server.requests == []


def test_a_password_stays_out_of_the_log(server):
    mirror = f"--mirror=http://me:secret@127.0.0.1:{server.server_port}/403"
    log = trainbench("data", "fetch", "mnist", mirror, status=3, env=NO_PROXY).stderr
    assert "http://127.0.0.1" in log
    assert "secret" not in log
