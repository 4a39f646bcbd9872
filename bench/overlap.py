"""Measures how much of the allreduce overlaps with backward, on links of limited speed. Needs root.

Two one-thread ranks of ResNet-50 run on two hosts made of network namespaces. For each share, the
link is shaped so that the allreduce alone takes about that share of a step. The step time is then
compared with the model in docs/scaling.md. The exit status is 1 if, at the first share, under 70%
of the allreduce is overlapped.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from cluster import Cluster

GRADIENT_BYTES = 4 * 25_557_032
BACKWARD_SHARE = 2 / 3
# The fraction of the gradients in the last bucket, whose allreduce cannot overlap with backward.
TAIL_SHARE = 0.02
TARGET = 0.7


def metrics(cluster: Cluster, *words: str) -> dict[str, float]:
    command = [*cluster.mpirun(), "-np", "2", *words, "--device=cpu", "--output=-"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found: dict[str, float] = json.loads(output)["metrics"]
    return found


def step_seconds(cluster: Cluster, options: argparse.Namespace) -> float:
    words = ("--threads=1", f"--batch-size={options.batch_size}", "--steps=3", "--warmup=1")
    return metrics(cluster, options.trainbench, "run", "resnet50", *words)["step_ms_p50"] / 1000


def predicted_seconds(compute: float, allreduce: float) -> float:
    return compute + max(TAIL_SHARE * allreduce, allreduce - BACKWARD_SHARE * compute)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[1] / "build/release/bin/trainbench"
    parser.add_argument("--trainbench", default=str(built))
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--shares", type=float, nargs="+", default=[0.5, 1, 2])
    options = parser.parse_args()
    hidden = []
    with Cluster(2) as cluster:
        compute = step_seconds(cluster, options)
        print(f"a step on an unshaped link takes {compute:.2f} s")
        print("link (MB/s)  allreduce alone (s)  step (s)  model (s)  hidden")
        for share in options.shares:
            rate = GRADIENT_BYTES / (share * compute)
            cluster.shape(rate)
            size = [f"--{end}-bytes={GRADIENT_BYTES}" for end in ("min", "max")]
            alone = metrics(cluster, options.trainbench, "allreduce", *size, "--iterations=1")
            allreduce = alone["latency_us"] / 1e6
            step = step_seconds(cluster, options)
            hidden.append(1 - (step - compute) / allreduce)
            model = predicted_seconds(compute, allreduce)
            print(f"{rate / 1e6:11.1f}{allreduce:21.2f}{step:10.2f}{model:11.2f}{hidden[-1]:8.0%}")
    sys.exit(0 if hidden[0] >= TARGET else 1)


if __name__ == "__main__":
    main()
