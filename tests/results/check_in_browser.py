"""Opens the HTML reports of made-up results in headless Chromium, and leaves screenshots.

Usage: python tests/results/check_in_browser.py FOLDER
Needs `chromium` on the PATH and the `playwright` package; it is not part of the default tests.
"""

import os
import random
import shutil
import sys
from datetime import date, timedelta
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.program import record, trainbench, write

HOSTILE = "<img src=x onerror=alert(1)>" + "W" * 120
VIEWS = {
    "light": {"viewport": {"width": 1100, "height": 680}},
    "dark": {"viewport": {"width": 1100, "height": 680}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True},
    "grey": {"viewport": {"width": 1100, "height": 680}},
}
# What a reader would trip over: sideways scrolling, text that is tiny, cut off or faint.
FAULTS = """(width) => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const faults = document.documentElement.scrollWidth > width ? ['the page scrolls sideways'] : [];
  for (const element of document.querySelectorAll('body *')) {
    const box = element.getBoundingClientRect();
    if (element.children.length || !element.textContent || !box.width) continue;
    const style = getComputedStyle(element);
    const ink = light(element.tagName == 'text' ? style.fill : style.color);
    const paper = light(getComputedStyle(element.closest('figure, body')).backgroundColor);
    if (Math.max(ink / paper, paper / ink) < 4.5) faults.push('faint: ' + element.textContent);
    if (box.height < 11) faults.push('tiny: ' + element.textContent);
    if (box.left < 0 || box.right > width) faults.push('cut off: ' + element.textContent);
  }
  return faults;
}"""


def nightly_run(chance, night, nodes):
    """A faster cuDNN arrives on night 20, and an NCCL that slows several nodes on night 52."""
    compute = (310 if night < 20 else 292) * chance.gauss(1, 0.004)
    allreduce = 2 * nodes + (22 if night >= 52 and nodes > 1 else 0)
    step = compute + allreduce + 2
    rate = 1000 * 128 * 8 * nodes / step
    return record(
        rate,
        started_at=f"{date(2026, 1, 1) + timedelta(days=night)}T02:00:00Z",
        workload={"precision": "fp16", "nodes": nodes},
        build={"image": f"example.com/train:nightly-{night if night < 52 else 52}"},
        libraries={
            "cudnn": "9.1" if night < 20 else "9.5",
            "nccl": "2.21" if night < 52 else "2.23",
        },
        hosts=[{"name": f"node{n}", "ranks": [*range(8 * n, 8 * n + 8)]} for n in range(nodes)],
        ranks=[{"rank": r, "host": "node0", "compute_ms": compute + r % 3} for r in range(4)],
        metrics={
            "step_ms_p50": step,
            "step_ms_p99": 1.04 * step,
            "compute_ms": compute,
            "allreduce_ms": allreduce,
        },
    )


def write_reports():
    chance = random.Random(1)
    for night in range(58):
        side = "candidate" if night >= 52 else "baseline" if night >= 46 else "earlier"
        for nodes in (1, 4):
            write(f"runs/{side}/{night}-{nodes}.json", nightly_run(chance, night, nodes))
    table = {"name": HOSTILE, "metric": "images_per_sec", "above": 3400}
    write("limits.json", {"schema": 1, "tables": [table]})
    newest = [f"runs/candidate/57-{nodes}.json" for nodes in (1, 4)]
    trainbench("history", "runs", "--report", "history.html", status=1)
    trainbench("compare", "runs/baseline", "runs/candidate", "--report", "compare.html", status=1)
    trainbench("check", *newest, "--thresholds", "limits.json", "--report", "check.html")


def faults_of(browser, report, view):
    page = browser.new_page(offline=True, **VIEWS[view])
    faults, address = [], report.resolve().as_uri()
    page.on("request", lambda request: request.url == address or faults.append(request.url))
    page.on("console", lambda message: faults.append(message.text))
    if view == "grey":
        session = page.context.new_cdp_session(page)
        session.send("Emulation.setEmulatedVisionDeficiency", {"type": "achromatopsia"})
    page.goto(address)
    faults += page.evaluate(FAULTS, VIEWS[view]["viewport"]["width"])
    if not page.inner_text("body").split("\n")[0].endswith(("pass", "fail")):
        faults.append("the verdict is not first")
    page.screenshot(path=f"{report.stem}-{view}.png", full_page=True)
    page.screenshot(path=f"{report.stem}-{view}-top.png")
    return [f"{report.stem}, {view}: {fault}" for fault in faults]


def main(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    write_reports()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        reports = [Path(f"{name}.html") for name in ("check", "compare", "history")]
        faults = [
            f for report in reports for view in VIEWS for f in faults_of(browser, report, view)
        ]
    print("\n".join(faults) or f"no faults; the screenshots are in {folder}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
