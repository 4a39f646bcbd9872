"""A command leaves today's outcome at each of its outputs, or nothing, and loses nobody's file."""

import gzip
import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from support.program import PROGRAM, ROOT, record, refusal, trainbench, write
from support.runs import codes, mpirun, stored_record

RUN = ("run", "mnist-mlp", "--device=cpu", "--steps=2", "--warmup=0")
JOB = ("job", "kubernetes", "--image=team/trainer:1")
CHECK = ("check", "fast.json", "--thresholds", "limits.json")
FORMATS = [f"out.{kind}" for kind in ("json", "md", "xml", "csv", "html")]
REPORTS = [word for path in FORMATS for word in ("--report", path)]
LIMITS = {"schema": 1, "tables": [{"metric": "images_per_sec", "above": 500}]}


@pytest.fixture(autouse=True)
def yesterday(in_scratch_folder):
    """A record and five reports that pass."""
    write("limits.json", LIMITS)
    write("fast.json", record(1000))
    write("slow.json", record(10))
    trainbench("import", write("good.log", "total images/sec: 900\n"), "--output", "r.json")
    trainbench("check", "r.json", "--thresholds", "limits.json", *REPORTS)


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_reports_say(verdict):
    texts = {path: Path(path).read_text() for path in FORMATS}
    assert json.loads(texts["out.json"])["verdict"] == verdict
    assert texts["out.md"].splitlines()[0].endswith(f": {verdict}")
    assert f'<error type="{verdict}"' in texts["out.xml"]
    assert texts["out.csv"].splitlines()[1].startswith(f"{verdict},")
    assert f"<title>{verdict}:" in texts["out.html"]


@pytest.mark.parametrize(
    "words",
    [
        ("import", "empty.log", "--output", "r.json"),
        ("import", "absent.log", "--output", "r.json"),
        ("import", "idle.log", "--output=r.json"),
        ("import", "--output", "r.json"),
        ("import", "good.log", "--nodes", 0, "--output", "r.json"),
        ("import", "good.log", "--output", "r.json", "--output", "other.json"),
        ("import", "good.log", "--metric-definitions", "absent", "--output", "r.json"),
        ("imprt", "good.log", "--output", "r.json"),
        ("--output", "r.json", *RUN),
        (*RUN, "--image", "", "--output", "run/../r.json"),
        (*RUN, "--image", "--output", "r.json"),
        (*RUN, "--stpes", 3, "--output=r.json"),
        (*RUN, "--output", "r.json", "--strict=yes"),
        (*RUN, "--output", "r.json", "-x"),
        (*RUN, "--series", "r.json", "--lr", "fast", "--output", "r.json"),
        (*RUN, "--data", "absent", "--output", "link.json"),
        ("allreduce", "--factor", 1, "--output", "r.json"),
        (*JOB, "--submit", "--nodes", 0, "--output", "r.json", "resnet50"),
        (*JOB, "--submit", "--", "run", "resnet50", "--stpes=1", "--output", "r.json"),
    ],
    ids=lambda words: " ".join(map(str, words)),
)
def test_an_error_leaves_a_failed_record(words):
    write("run/file", "")
    write("empty.log", "")
    write("idle.log", "Starting...\n")
    Path("link.json").symlink_to("r.json")
    line = refusal(*words)
    left = stored_record("r.json")
    assert (left["status"], codes(left), left["metrics"]) == ("failed", ["bad_input"], {})
    assert line.endswith(left["problems"][0]["message"])
    trainbench("check", "r.json", "--thresholds", "limits.json", status=3)


@pytest.mark.parametrize("words", [("import", "absent.log"), (*RUN, "-x"), (*RUN, "--data=absent")])
def test_a_failure_only_adds_to_a_folder(words):
    trainbench("import", "good.log", "--output", "nights/")
    refusal(*words, "--output", "nights")
    statuses = [stored_record(path)["status"] for path in Path("nights").iterdir()]
    assert sorted(statuses) == ["failed", "ok"]


def test_a_usage_error_makes_no_new_record():
    before = snapshot()
    refusal(*RUN, "-x", "--output", "new.json")
    refusal("chek", "--report", "new.xml")
    assert snapshot() == before


def test_train_fails_its_record_too():
    kept = write("ml/output/data/record.json", Path("r.json").read_text())
    refusal("train", "--epochs=1", env={"SAGEMAKER_BASE_DIR": "ml"})
    assert stored_record(kept)["status"] == "failed"


@pytest.mark.parametrize(
    ("words", "members"),
    [
        ((*CHECK, "--max-age", "soon"), "checks"),
        ((*CHECK, "--report", "out.txt"), "checks"),
        ((*CHECK, "--report", "absent/out.xml"), "checks"),
        (("chek", "fast.json"), "checks"),
        (("compare", "fast.json"), "comparisons"),
        (("ab", "--baseline", "true"), "comparisons"),
        (("history", ".", "--tolerence=1%"), "series"),
        (("suite", "laptop", "--resume", "--fresh"), "checks"),
        (("suite", "absent.json"), "checks"),
    ],
)
def test_an_error_replaces_every_report(words, members):
    refusal(*words, *REPORTS)
    assert_reports_say("error")
    assert json.loads(Path("out.json").read_text())[members] == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_leaves_nothing_that_passes(number):
    trainbench("thresholds", "derive", "fast.json", "--margin=5%", "--output=derived.json")
    os.mkfifo("pipe")
    for words in (
        ("import", "pipe", "--output", "r.json"),
        ("check", "pipe", "--thresholds", "limits.json", *REPORTS),
        ("thresholds", "derive", "pipe", "--output=derived.json"),
    ):
        # Opening the pipe returns once the command has begun to read it.
        with subprocess.Popen([PROGRAM, *words]) as process, open("pipe", "w"):
            process.send_signal(number)
            assert process.wait(60) == -number
    assert stored_record("r.json")["status"] == "failed"
    assert_reports_say("invalid")
    assert not Path("derived.json").exists()


def with_room_for(size, *words):
    """The exit status when no file may grow past `size` bytes."""
    return subprocess.run(
        [PROGRAM, *words],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        capture_output=True,
        check=False,
    ).returncode


@pytest.mark.parametrize("words", [("import", "good.log"), RUN, (*RUN, "-x")])
def test_a_record_that_cannot_be_replaced_is_removed(words):
    os.link("r.json", "archived.json")
    assert with_room_for(10, *words, "--output", "r.json") == 2
    assert not Path("r.json").exists()
    assert stored_record("archived.json")["status"] == "ok"
    assert not list(Path().glob(".*"))


def in_own_mounts(script):
    """What a script prints, run where it may mount, and cannot override permissions."""
    shell = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if subprocess.run([*shell, "mount -t tmpfs none /mnt"], check=False).returncode != 0:
        pytest.skip("needs a mount namespace")
    return subprocess.check_output([*shell, script, PROGRAM], text=True)


def test_a_full_disk_keeps_no_green_report():
    printed = in_own_mounts("""
        mkdir disk; mount -t tmpfs -o size=64k none disk
        cp out.xml disk/; cat /dev/zero >disk/rest || true
        "$0" check slow.json --thresholds limits.json --report disk/out.xml >&2 || echo failed
        cat disk/out.xml || true
    """)
    assert printed.startswith("failed\n")
    assert 'failures="0" errors="0"' not in printed


def test_reports_that_cannot_be_replaced_are_removed():
    assert with_room_for(10, "check", "slow.json", "--thresholds", "limits.json", *REPORTS) == 2
    assert not [path for path in FORMATS if Path(path).exists()]


def test_a_record_in_a_read_only_folder_is_emptied():
    printed = in_own_mounts("""
        mkdir fixed; touch fixed/r.json; mount --bind fixed fixed; mount -o remount,bind,ro fixed
        mount --bind r.json fixed/r.json
        "$0" import good.log --output fixed/r.json || echo $?
    """)
    assert (printed, Path("r.json").read_text()) == ("2\n", "")


ONE_LINE = json.dumps(record()) + "\n"
FOREIGN = {
    "train.log": "total images/sec: 900\n",
    "table.json": json.dumps(LIMITS),
    "mine.json": '{"verdict": "pass", "jury": 12}',
    "list.json": json.dumps([record(), record()]),
    "theirs.json": '{"schema": 1, "status": "ok", "workload": {"model": "a"}, "metrics": {}}',
    "noted.json": "// The release's.\n" + ONE_LINE,
    "deep.json": "[" * 200000,
    "nights.json": ONE_LINE * 2,
    "history.jsonl": ONE_LINE,
    "packed.json": gzip.compress(ONE_LINE.encode()),
    "pytest.xml": '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="pytest"/>\n',
    "README.md": "### trainbench at our site\n",
    "sheet.csv": "verdict,case\r\nguilty,1\r\n",
    "index.html": "<!DOCTYPE html>\n<title>Us: trainbench</title>",
}


@pytest.mark.parametrize("name", FOREIGN)
def test_a_failure_spares_what_trainbench_did_not_write(name):
    write(name, FOREIGN[name])
    before = snapshot()
    refusal("import", "absent.log", "--output", name)
    refusal(*RUN, "--image", "", "--output", name)
    refusal(*RUN, "--data", "absent", "--output", name)
    refusal(*CHECK, "--jsn", "--report", name)
    refusal("check", "fast.json", "--thresholds", "absent.json", "--report", name)
    refusal("thresholds", "derive", "absent", "--output", name)
    assert with_room_for(10, "import", "absent.log", "--output", name) == 2
    assert snapshot() == before


def test_a_failure_spares_trainbenchs_files_of_another_kind():
    before = snapshot()
    refusal("check", "--thresholds", "limits.json", "--report", "r.json")
    trainbench(
        "check", "absent.json", "--thresholds", "limits.json", "--report=r.json", status=None
    )
    refusal("import", "absent.log", "--output", "out.json")
    refusal(*CHECK, "--output", "r.json")
    assert snapshot() == before


def test_a_result_keeps_the_foreign_file_that_it_replaces():
    for text, backup in (("one", "mine.json.bak"), ("two", "mine.json.2.bak")):
        write("mine.json", text)
        assert backup in trainbench(*RUN, "--output", "mine.json").stderr
        assert (Path(backup).read_text(), stored_record("mine.json")["status"]) == (text, "ok")
    trainbench(*RUN, "--output", "mine.json")
    trainbench(*CHECK, *REPORTS, "--report", write("empty.xml", ""))
    assert len(list(Path().glob("*.bak"))) == 2


@pytest.mark.parametrize(
    "words",
    [
        ("import", "r.json", "--output", "./r.json"),
        ("import", "r.json", "--output", "r.json", "--nodes=0"),
        ("import", "good.log", "--metric-definitions=r.json", "--output=r.json"),
        ("import", "good.log", "r.json", "--output=r.json"),
        ("imprt", "r.json", "--output=r.json"),
        ("check", "r.json", "--thresholds", "limits.json", "--report", "r.json"),
        (*CHECK, "--report", "limits.json"),
        ("compare", "fast.json", "out.json", "--report", "out.json"),
        ("suite", "limits.json", "--report", "limits.json"),
        ("thresholds", "derive", "fast.json", "--margin=5%", "--output", "fast.json"),
        (*RUN, "--thresholds", "limits.json", "--output", "limits.json"),
    ],
)
def test_an_output_that_is_also_an_input_is_left_alone(words):
    before = snapshot()
    refusal(*words)
    assert snapshot() == before


def test_an_input_is_known_through_a_second_mount():
    printed = in_own_mounts("""
        mkdir again; mount --bind . again
        "$0" import r.json --output again/r.json || echo $?
    """)
    assert (printed, stored_record("r.json")["status"]) == ("2\n", "ok")


@pytest.mark.parametrize("path", sorted((ROOT / "tests/stored/v1/records").iterdir()))
def test_an_earlier_releases_record_is_replaced_too(path):
    refusal("import", "absent.log", "--output", write("old.json", path.read_bytes()))
    assert codes(stored_record("old.json")) == ["bad_input"]


def test_standard_input_is_an_input_too():
    with open("r.json") as source:
        words = [PROGRAM, "import", "-", "--output", "r.json"]
        assert subprocess.run(words, stdin=source, check=False).returncode == 2
    assert stored_record("r.json")["status"] == "ok"


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ((*RUN, "--output", "r.json", "--help"), 0),
        ((*CHECK, *REPORTS, "-h"), 0),
        (("--complete", *RUN, "--output", "r.json", "--"), 0),
        (("suite", "laptop", "--dry_run", *REPORTS), 0),
        (("suite", "absent", "--dry-run", *REPORTS), 2),
        ((*JOB, "--output", "r.json", "resnet50"), 0),
        ((*JOB, "--", "resnet5", "--output", "r.json"), 2),
    ],
)
def test_help_and_dry_runs_touch_nothing(words, status):
    before = snapshot()
    trainbench(*words, status=status)
    assert snapshot() == before


def test_a_failed_derivation_moves_the_earlier_table_aside():
    derive = ("thresholds", "derive", "fast.json", "--output=derived.json")
    trainbench(*derive, "--margin=9%")
    trainbench(*derive, "--margin=5%")
    [table] = Path().glob("derived.*")
    text = table.read_text()
    assert "derived.json.bak" in trainbench(*derive, status=4).stderr
    assert not table.exists()
    assert Path("derived.json.bak").read_text() == text


def test_of_several_ranks_one_writes():
    words = (*RUN, "--image=", "--output=nights/")
    Path("nights").mkdir()
    assert mpirun(words, words, words, status=2).stderr.count("needs a value") == 1
    assert len(list(Path("nights").iterdir())) == 1


@pytest.mark.parametrize(
    "variables",
    [
        {"WORLD_SIZE": "2", "RANK": "1"},
        {"WORLD_SIZE": "1", "RANK": "-1"},
        {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"},
        {"PMI_SIZE": "2", "PMI_RANK": "1"},
        {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"},
        {"PMIX_RANK": "1"},
    ],
    ids=lambda variables: list(variables)[-1],
)
def test_a_rank_with_no_launcher_says_so(variables):
    name, value = list(variables.items())[-1]
    for words in (("doctor",), ("allreduce",), (*RUN, "--output=r.json")):
        assert f"{name} is {value}" in trainbench(*words, status=3, env=variables).stderr
    assert codes(stored_record("r.json")) == ["launcher_mismatch"]
    assert "--steps" in refusal("run", "mnist-mlp", "--steps=0", env=variables)


@pytest.mark.parametrize(
    ("size", "rank"), [("WORLD_SIZE", "RANK"), ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")]
)
def test_rank_0_with_no_launcher_says_so_too(size, rank):
    assert size in trainbench(*RUN, status=3, env={size: "2", rank: "0"}).stderr


def test_a_rank_of_a_launcher_that_has_gone_fails_the_record():
    trainbench(*RUN, "--output=r.json", status=3, env={"PMIX_NAMESPACE": "old", "PMIX_RANK": "1"})
    assert codes(stored_record("r.json")) == ["launcher_mismatch"]


@pytest.mark.parametrize("name", ["RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"])
def test_a_stray_rank_variable_silences_nothing(name):
    assert "total images/sec" in trainbench(*RUN, "--log-format=tf", env={name: "1"}).stdout
    assert "--steps" in refusal("run", "mnist-mlp", "--steps=0", env={name: "1"})
