"""`hosts` names a host or GPU that is slow across runs."""

import random
from datetime import UTC, datetime, timedelta

from support.program import record, refusal, trainbench, verdict, write

HOSTS = [f"host-{letter}" for letter in "abcdef"]
CHANCE = random.Random()


def store(number, speeds, level=1000, has_ranks=False, build="one"):
    """One job on the (host, GPU) pairs in `speeds`, which runs as fast as the slowest of them."""
    CHANCE.seed(number)
    hosts, ranks = {}, []
    for rank, ((host, gpu), speed) in enumerate(speeds.items()):
        own = hosts.setdefault(host, {"name": host, "ranks": [], "devices": []})
        own["ranks"].append(rank)
        own["devices"] += [gpu] if gpu else []
        ranks.append({"rank": rank, "host": host, "compute_ms": CHANCE.gauss(100, 1) / speed})
    stored = record(level * min(speeds.values()) * CHANCE.gauss(1, 0.01), build={"commit": build})
    stored["started_at"] = (datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=number)).isoformat()
    stored |= {"hosts": list(hosts.values()), "ranks": ranks if has_ranks else []}
    write(f"results/{number:03}.json", stored)


def slow(status=1):
    found = verdict("hosts", "results", status=status)["hosts"]
    return [(each["host"], each["gpu"]) for each in found if each["verdict"] == "fail"]


def test_one_slow_host_among_six():
    for night in range(24):
        host = HOSTS[night % 6]
        store(night, {(host, f"GPU-{host}"): 0.92 if host == "host-d" else 1}, build=str(night))
    assert slow() == [("host-d", None)]
    result = trainbench("history", "results", "--json", status=None)
    assert "host-d is slow" in result.stderr
    assert '"slow_hosts"' in result.stdout


def test_like_hosts_pass():
    for night in range(24):
        store(night, {(HOSTS[night % 6], None): 1})
    assert slow(status=0) == []
    assert len(verdict("hosts", "results")["hosts"]) == 6


def test_a_slow_build_is_not_blamed_on_the_host_that_ran_it():
    for night in range(24):
        host = HOSTS[night % 5] if night < 18 else HOSTS[5]
        store(night, {(host, None): 1}, 1000 if night < 18 else 800, build=str(night))
    assert slow(status=0) == []


def test_a_slow_host_does_not_bring_down_those_that_share_its_jobs():
    for night in range(45):
        hosts = random.Random(night).sample(HOSTS, 2)
        store(night, {(host, None): 0.8 if host == "host-b" else 1 for host in hosts})
    assert slow() == [("host-b", None)]


def test_hosts_that_always_run_together_are_named_together():
    for night in range(18):
        hosts = HOSTS[night % 3 * 2 :][:2]
        store(night, {(host, None): 0.8 if host == "host-d" else 1 for host in hosts})
    assert "host-c: it was" in (output := trainbench("hosts", "results", status=1).stdout)
    assert "always ran with host-d" in output


def test_ranks_tell_a_slow_host_and_a_slow_gpu_in_jobs_that_use_them_all():
    gpus = [(host, f"GPU-{host}-{index}") for host in HOSTS for index in range(4)]
    for night in range(4):
        speeds = {gpu: 0.9 if gpu[0] == "host-e" or gpu[1] == "GPU-host-a-2" else 1 for gpu in gpus}
        store(night, speeds, has_ranks=True)
    assert slow() == [("host-a", "GPU-host-a-2"), ("host-e", None)]


def test_a_host_that_was_mended_is_cleared():
    for night in range(30):
        speeds = {(host, None): 0.8 if host == "host-c" and night < 16 else 1 for host in HOSTS}
        store(night, speeds, has_ranks=True)
    assert slow(status=0) == []


def test_it_is_no_pass_if_most_hosts_are_slow():
    for night in range(24):
        store(night, {(HOSTS[night % 6], None): 1 if night % 6 < 2 else 0.5})
    assert trainbench("hosts", "results", status=None).returncode in (1, 4)


def test_too_little_to_judge_never_passes():
    for night in range(5):
        store(night, {("host-a", None): 1})
    assert slow(status=4) == []
    assert "no such file" in refusal("hosts", "absent")
