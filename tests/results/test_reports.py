import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.program import record, trainbench, write

HOSTILE = (
    '=cmd|"/c" </td><script>alert(1)</script> [a](http://b) ![c](d) `e` @f &amp; ]]> \x1b[31m\n# g'
)
SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\n", r"\x0a")
REPORTS = [
    word for kind in ("json", "md", "xml", "csv", "html") for word in ("--report", f"out.{kind}")
]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def hostile_run(rate, night, nodes):
    return record(
        rate * nodes,
        started_at=f"2026-03-{night + 1:02}T02:00:00Z",
        workload={"model": HOSTILE, "nodes": nodes},
        build={"image": f"{HOSTILE}{rate // 100}"},
        labels={HOSTILE: HOSTILE},
        hosts=[{"name": HOSTILE, "ranks": [0, 1, 2], "devices": [HOSTILE]}],
        ranks=[{"rank": rank, "host": f"night{night}", "compute_ms": 9} for rank in (0, 1)],
        metrics={"step_ms_p50": 1e5 / rate},
    )


@pytest.mark.parametrize(
    ("words", "sections"),
    [
        (["check", "h/b", "--thresholds", "t.json"], ["Margins", "Environment"]),
        (["compare", "h/a", "h/b"], ["Builds side by side", "What changed"]),
        (["history", "h"], ["Results over time", "What changed"]),
    ],
)
def test_every_format_agrees_and_users_text_stays_text(words, sections):
    write(
        "t.json",
        {"schema": 1, "tables": [{"name": HOSTILE, "metric": "images_per_sec", "above": 5000}]},
    )
    for night in range(12):
        for nodes in (1, 2):
            folder, rate = ("a", 1000) if night < 8 else ("b", 800)
            write(f"h/{folder}/{night}-{nodes}.json", hostile_run(rate + night, night, nodes))
    assert "\x1b" not in trainbench(*words, *REPORTS, status=1).stdout
    assert json.loads(Path("out.json").read_text())["verdict"] == "fail"

    with open("out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert all(len(row) == len(header) and row[0] == "fail" for row in rows)
    assert any(cell.startswith("'" + SHOWN) for cell in rows[0])
    assert not [cell for row in rows for cell in row if re.match(r"[=+@]|-\D", cell)]

    suite = ElementTree.parse("out.xml").getroot()[0]
    assert int(suite.get("failures")) == len(suite.findall("testcase/failure")) == len(rows)
    assert SHOWN in suite[0].get("name") + suite[0].find("system-out").text

    markdown = Path("out.md").read_text()
    assert markdown.startswith(f"### trainbench {words[0]}: fail\n")
    assert not re.search(r"[<>`@\[]|://|^# ", markdown, re.MULTILINE)
    assert {line.count("|") for line in markdown.splitlines() if line.startswith("|")} == {
        len(header)
    }

    page = Page("out.html")
    assert SHOWN in page.text
    assert "1 on night11" in page.text
    assert not page.tags & {"script", "link", "img", "a"}
    assert not page.attributes & {"src", "href"}
    for title in [*sections, "Scaling by node count", "Step times", "Ranks"]:
        assert f"<h2>{title}</h2>" in Path("out.html").read_text()


def test_an_error_replaces_an_earlier_report():
    write("r.json", record(workload={"data": "synthetic"}))
    trainbench("check", "r.json", "--thresholds", "quickstart", *REPORTS)
    assert ElementTree.parse("out.xml").getroot().get("errors") == "0"
    trainbench("check", "r.json", "--thresholds", "absent.json", *REPORTS, status=2)
    assert json.loads(Path("out.json").read_text())["verdict"] == "error"
    assert "absent.json" in ElementTree.parse("out.xml").find(".//error").get("message")


def test_inconclusive_is_not_a_junit_success():
    trainbench("compare", write("a.json", record()), write("b.json", record()), *REPORTS, status=4)
    assert ElementTree.parse("out.xml").find(".//error").get("type") == "inconclusive"


def test_markdown_fits_a_pull_request_comment_with_the_worst_first():
    runs = [record(rate, workload={"data": "synthetic"}) for rate in [1000] * 2000 + [0.01]]
    write("r.jsonl", "\n".join(map(json.dumps, runs)))
    trainbench("check", "r.jsonl", "--thresholds", "quickstart", "--report", "out.md", status=1)
    markdown = Path("out.md").read_text()
    assert len(markdown) < 65536
    assert markdown.index("| fail |") < markdown.index("| pass |")
