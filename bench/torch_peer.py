"""Trains a model on synthetic data in one of PyTorch's modes, and prints one line of JSON.

Under mpirun it uses DistributedDataParallel over Gloo, meeting through the file --rendezvous.
"""

import argparse
import json
import os
import resource
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn

import torch_models

MODES = ("eager", "channels-last", "compile", "compile-channels-last", "cuda-graph")
AUTOCAST_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=torch_models.MODELS)
    parser.add_argument("--mode", choices=MODES, required=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), required=True)
    parser.add_argument("--precision", required=True)
    for name in ("--batch-size", "--steps", "--warmup", "--threads"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--image-size", type=int)
    parser.add_argument("--rendezvous")
    return parser.parse_args()


def make_step(options: argparse.Namespace) -> Callable[[], None]:
    is_nhwc = options.mode not in ("eager", "compile")
    layout = torch.channels_last if is_nhwc else torch.contiguous_format
    shape = torch_models.image_shape(options.model, options.image_size)
    images = torch.randn(options.batch_size, *shape).to(options.device, memory_format=layout)
    labels = torch.randint(torch_models.class_count(options.model), (options.batch_size,))
    labels = labels.to(options.device)
    network = torch_models.build(options.model).to(options.device)
    network = network.to(memory_format=layout)
    optimizer = torch_models.optimizer(options.model, network.parameters(), 0.01, fastest=True)
    if dist.is_initialized():
        network = nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)
    forward = torch.compile(network) if options.mode.startswith("compile") else network
    cast = AUTOCAST_TYPES.get(options.precision)
    # GradScaler syncs with the host unless the optimiser is fused; CUDA graphs cannot capture that.
    can_scale = options.mode != "cuda-graph" or options.model != "mnist-cnn"
    scaler = torch.GradScaler(options.device, 1024, enabled=cast == torch.float16 and can_scale)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(options.device, cast, cast is not None, cache_enabled=False):
            loss = nn.functional.cross_entropy(forward(images), labels)
        torch.autograd.backward(scaler.scale(loss))
        scaler.step(optimizer)
        scaler.update()

    return step


def captured(step: Callable[[], None]) -> Callable[[], None]:
    side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def main() -> None:
    options = parse()
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = options.precision != "fp32"
    torch.backends.cuda.matmul.allow_tf32 = options.precision != "fp32"
    ranks = int(os.environ.get("OMPI_COMM_WORLD_SIZE", "1"))
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0"))
    if ranks > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", f"file://{options.rendezvous}", world_size=ranks, rank=rank)
    eager_step = make_step(options)  # Holds the tensors that a graph replays on.
    step = captured(eager_step) if options.mode == "cuda-graph" else eager_step

    def run(steps: int) -> float:
        for _ in range(steps):
            step()
        if options.device == "cuda":
            torch.cuda.synchronize()
        if ranks > 1:
            dist.barrier()
        return time.perf_counter()

    run(options.warmup)
    if options.device == "cuda":
        # The workspaces that autotuning tried do not count towards a step's memory.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        run(1)
    start = run(0)
    seconds = run(options.steps) - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    metrics = {
        "images_per_sec": options.steps * options.batch_size * ranks / seconds,
        "peak_memory_bytes": torch.cuda.max_memory_reserved() if options.device == "cuda" else peak,
    }
    if rank == 0:
        print(json.dumps({"metrics": metrics, "libraries": {"torch": torch.__version__}}))
    if ranks > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
