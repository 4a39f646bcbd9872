"""The program over the emulated CUDA module: ranks, tuning, NVML and unusable stacks."""

import json
import os
import re
from pathlib import Path

import pytest

from support.emulated import emulating, on_gpu
from support.program import trainbench
from support.runs import codes, distance, idx_folder, mpirun, run

TINY = ("mnist-mlp", "--batch-size", 4, "--warmup", 1)
QUICK = (*TINY, "--steps", 2, "--no-tune")


@pytest.mark.parametrize(
    ("words", "emulate", "limit"),
    [
        (("--precision=fp32",), "streams=early", 1e-6),
        (("--precision=fp32", "--no-graph"), "streams=late", 1e-6),
        (("--precision=fp32", "--comm=mpi"), "gpus=1", 1e-6),
        (("--precision=fp16",), "streams=late", 5e-3),
        (("--precision=fp16", "--allreduce-16bit"), "streams=early", 5e-3),
    ],
)
def test_two_gpu_ranks_train_like_one_cpu_rank(words, emulate, limit):
    # The last step leaves rank 1 with no image.
    data = ("--data", idx_folder(train=25), "--epochs", 2, "--lr", 0.01)
    expected = run("mnist-mlp", *data, "--batch-size", 8, "--warmup", 0, "--save", "cpu")
    processes = {"NVML_PROCESSES": "2" if emulate == "gpus=1" else "1"}
    record = on_gpu(
        *TINY, *data, *words, "--no-tune", "--save=gpu", ranks=2, emulate=emulate, env=processes
    )
    assert distance("cpu", "gpu") < limit
    assert record["metrics"]["eval_loss"] == pytest.approx(
        expected["metrics"]["eval_loss"], 10 * limit
    )
    assert record["settings"]["graph"] == (len({"--no-graph", "--comm=mpi"} & set(words)) == 0)


def test_large_batches_are_staged_beside_the_step():
    words = ("mnist-mlp", "--data", idx_folder(train=1100), "--batch-size=350", "--warmup=0")
    run(*words, "--save", "cpu")
    for order in ("early", "late"):
        on_gpu(*words, "--precision=fp32", "--no-tune", "--save=gpu", emulate=f"streams={order}")
        assert distance("cpu", "gpu") < 1e-5


def test_the_record_describes_the_stack():
    record = on_gpu(*QUICK, "--profile", "--trace=trace.json", ranks=2, emulate="memory_mb=40")
    assert record["hardware"]["name"] == "Emulated GPU"
    assert record["libraries"].keys() >= {"driver", "cuda", "cudnn", "nccl", "mpi"}
    assert len(set(record["hosts"][0]["devices"])) == 2
    assert record["environment"]["transport"] == "NET/Socket, P2P/IPC"
    assert "NCCL_DEBUG" not in record["environment"]
    wanted = {"gpu_clock_mhz": 1500, "gpu_power_watts": 300, "joules_per_image": 1}
    assert record["metrics"].items() >= {**wanted, "loss_scale": 1024, "skipped_steps": 0}.items()


def test_tuning_is_shared_cached_and_rebuilt():
    words = (*TINY, "--steps", 1)
    first = on_gpu(*words, ranks=2, emulate="wrong_engine=3")
    assert first["tuning"]["cached"] is False
    assert first["tuning"]["conv 4x1x1x784 1x1/1+0 128"] == "engine 1 k2=7"
    assert "candidate_rejected" in codes(first, "warning")
    second = on_gpu(*words)
    assert second["tuning"] == {**first["tuning"], "cached": True}
    assert "candidate_rejected" in codes(second, "warning")
    (cache,) = Path("cache").iterdir()
    cache.write_text(cache.read_text().replace("engine 1", "engine 3", 1))
    assert on_gpu(*words)["tuning"]["cached"] is False
    assert on_gpu(*words)["tuning"]["cached"] is True
    assert on_gpu(*words, emulate="cudnn=90501")["tuning"]["cached"] is False


def test_reversed_walks_are_recorded_and_cached_and_change_no_result():
    words = (*TINY, "--steps=2", "--precision=fp32")
    first = on_gpu(*words, "--save=tuned", ranks=2, emulate="l2_bytes=100")
    walks = {key: way for key, way in first["tuning"].items() if key.startswith("walk ")}
    assert walks["walk activate 1x1x128 after conv 1x1x784 1x1/1 128"] == "reverse"
    assert "candidate_rejected" not in codes(first, "warning")
    assert on_gpu(*words)["tuning"] == {**first["tuning"], "cached": True}
    plain = on_gpu(*words, "--no-tune", "--save=plain", ranks=2)
    assert distance("tuned", "plain") < 1e-6
    assert first["metrics"]["train_loss"] == pytest.approx(plain["metrics"]["train_loss"])


@pytest.mark.parametrize(
    ("emulate", "code", "remedy"),
    [
        ("driver=0,error=35", "no_driver", "--device cpu"),
        ("driver=11080,error=35", "driver_too_old", "install driver"),
        ("error=100", "cuda_error", "CUDA_VISIBLE_DEVICES"),
        ("driver=0,error=34", "cuda_error", "stub"),
        ("error=802", "cuda_error", "fabricmanager"),
        ("sm=70,runtime=13000,cudnn=91002", "gpu_unsupported", "CUDA 12.9 and cuDNN 9.10.2"),
        ("sm=70,runtime=12090,cudnn=91900", "gpu_unsupported", "CUDA 12.9 and cuDNN 9.10.2"),
        ("runtime=13000,cudnn_runtime=12090", "libraries_disagree", "cuDNN 9 for CUDA 13"),
    ],
)
def test_an_unusable_stack_names_its_remedy(emulate, code, remedy):
    record = on_gpu(*QUICK, emulate=emulate, status=3)
    assert codes(record) == [code]
    assert remedy in record["problems"][0]["message"]


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has an NVIDIA driver")
def test_the_real_module_loads_and_finds_no_driver():
    real = {"TRAINBENCH_CUDA_MODULE": os.environ["REAL_MODULE"]}
    assert codes(run(*QUICK, device="cuda", env=real, status=3)) == ["no_driver"]


def test_a_v100_runs_with_its_own_stack_but_not_in_bf16():
    v100 = "sm=70,runtime=12090,cudnn=91002"
    assert codes(on_gpu(*QUICK, emulate=v100)) == []
    assert codes(on_gpu(*QUICK, "--precision=bf16", emulate=v100, status=2)) == ["bad_input"]


def test_an_engine_that_will_not_launch_is_passed_over():
    assert codes(on_gpu(*QUICK, emulate="refused_engine=1")) == []
    tuned = on_gpu(*TINY, "--steps=1", emulate="refused_engine=3")["tuning"]
    assert tuned["conv 4x1x1x784 1x1/1+0 128"] == "engine 1 k2=7"


def test_a_batch_too_large_for_the_gpu_is_refused():
    record = on_gpu("resnet50", "--batch-size=256", emulate="memory_mb=4000", status=2)
    assert "--batch-size" in record["problems"][0]["message"]


def test_a_small_shortage_of_memory_is_not_rounded_to_nothing():
    record = on_gpu(
        "mnist-mlp", "--no-tune", "--batch-size=50000", emulate="memory_mb=40", status=2
    )
    assert re.search(
        r"needs [1-9][\d.]+ MB .* but [1-9][\d.]+ MB", record["problems"][0]["message"]
    )


def test_a_cpu_option_on_a_gpu_is_only_a_warning():
    result = trainbench("run", *QUICK, "--device=cuda", "--cpu-conv=direct", env=emulating())
    assert "warning: --cpu-conv has no effect" in result.stderr


@pytest.mark.parametrize(
    ("emulate", "code"), [("gpus=1", "gpu_shared"), ("nccl_wrong=1", "weights_differ")]
)
def test_unsound_gpu_ranks_are_caught(emulate, code):
    assert codes(on_gpu(*QUICK, ranks=2, emulate=emulate, status=3)) == [code]


def test_an_asynchronous_nccl_error_ends_the_job():
    record = on_gpu(*TINY, "--no-tune", "--steps", 10**9, ranks=2, emulate="nccl_error=9", status=3)
    assert codes(record) == ["nccl_error"]


@pytest.mark.parametrize(
    ("words", "emulate", "status"),
    [
        (("run", *QUICK, "--output=-"), "", 0),
        (("run", *TINY, "--no-tune", "--steps", 10**9, "--output=-"), "nccl_error=9", 3),
        (("allreduce", "--max-bytes=2K", "--iterations=1", "--output=-"), "", 0),
        (("doctor", "--json", "--precision=fp32"), "memory_mb=40", 0),
    ],
)
def test_nccl_s_log_stays_out_of_a_printed_record(words, emulate, status):
    command = (*words, "--device=cuda")
    result = mpirun(command, command, env=emulating(emulate, NCCL_DEBUG="INFO"), status=status)
    assert json.loads(result.stdout)["workload"]["ranks"] == 2
    moments = ("Init", "AllReduce") if status else ("Init", "AllReduce", "Destroy", "Exit")
    assert all(f"NCCL INFO {moment}" in result.stderr for moment in moments)


def test_ranks_with_other_libraries_are_refused():
    words = ("run", *QUICK, "--device=cuda")
    other = ({"TRAINBENCH_EMULATE": "cudnn=90501"}, *words)
    assert "cudnn 9.5.1" in mpirun(words, other, env=emulating(), status=3).stderr


REASONS = "nvmlDeviceGetCurrentClocksEventReasons"
OLD_REASONS = "nvmlDeviceGetCurrentClocksThrottleReasons"
TWO_WINDOWS = (*TINY, "--no-tune", "--epochs=2", "--epoch-size=4")


@pytest.mark.parametrize(
    ("nvml", "found"),
    [
        ({"NVML_REASONS": "0x4"}, []),
        ({"NVML_REASONS": "0x20"}, ["gpu_thermal"]),
        ({"NVML_REASONS": "0x8"}, ["gpu_slowdown"]),
        ({"NVML_REASONS": "0x20", REASONS: "13"}, ["gpu_thermal"]),
        ({"NVML_REASONS": "0x20", OLD_REASONS: "26"}, ["gpu_thermal"]),
        ({"NVML_ECC": "2"}, ["gpu_ecc"]),
        ({"nvmlDeviceGetTotalEccErrors": "3"}, []),
        ({"NVML_PROCESSES": "2"}, ["gpu_busy"]),
    ],
)
def test_nvml_findings(nvml, found):
    record = on_gpu(*TWO_WINDOWS, env=nvml, status=3 if found else 0)
    assert codes(record) == found
    assert "gpu_unmonitored" not in codes(record, "warning")


@pytest.mark.parametrize(
    ("nvml", "unseen"),
    [
        ({REASONS: "3", OLD_REASONS: "26"}, "throttling (Not Supported)"),
        ({REASONS: "13", OLD_REASONS: "3"}, "throttling (Not Supported)"),
        ({REASONS: "15", OLD_REASONS: "15", "NVML_FAILS_FROM": "2"}, "throttling (Unknown Error)"),
        ({"nvmlDeviceGetTotalEccErrors": "15"}, "memory errors (Unknown Error)"),
        ({"nvmlDeviceGetComputeRunningProcesses_v3": "4"}, "other processes (Unknown Error)"),
        ({"NVML_PROCESSES": "0"}, "other processes (it does not even list this one)"),
    ],
)
def test_a_failed_nvml_call_is_no_sign_of_health(nvml, unseen):
    problems = on_gpu(*TINY, "--no-tune", "--epochs=3", "--epoch-size=4", env=nvml)["problems"]
    (message,) = (each["message"] for each in problems if each["code"] == "gpu_unmonitored")
    assert message.endswith(f" for {unseen}")


def test_energy_that_was_read_for_only_some_windows_is_left_out():
    assert on_gpu(*TWO_WINDOWS)["metrics"]["joules_per_image"] == 2
    nvml = {"nvmlDeviceGetTotalEnergyConsumption": "999", "NVML_FAILS_FROM": "4"}
    assert "joules_per_image" not in on_gpu(*TWO_WINDOWS, env=nvml)["metrics"]


@pytest.mark.parametrize(
    ("fault", "found"), [("no_fusion=1", set()), ("wrong_engine=1", {"op_wrong"})]
)
def test_doctor_runs_every_op(fault, found):
    env = emulating(f"memory_mb=40,{fault}")
    result = trainbench(
        "doctor", "--device=cuda", "--comm=nccl", "--json", env=env, status=3 if found else 0
    )
    findings = json.loads(result.stdout)
    assert set(codes(findings)) == found
    assert (findings["metrics"]["ops_not_offered"] > 0) == (fault == "no_fusion=1")


def test_allreduce_catches_wrong_sums():
    words = ("allreduce", "--device=cuda", "--max-bytes=2K", "--iterations=1", "--output=-")
    result = mpirun(words, words, env=emulating("nccl_wrong=1"), status=3)
    assert codes(json.loads(result.stdout)) == ["allreduce_wrong"]


def test_a_gpu_run_resumes_with_its_loss_scale_and_captures_unscaled_gradients():
    words = (*TINY, "--no-tune", "--lr=0.01")
    watching = ("--capture-collections=gradients,losses", "--capture-steps=3")
    on_gpu(*words, "--steps=4", "--save=unbroken")
    on_gpu(*words, "--steps=2", "--checkpoint=saved")
    on_gpu(*words, "--steps=4", "--checkpoint=saved", "--resume", "--save=resumed")
    assert distance("unbroken", "resumed") == 0
    on_gpu(*words, "--steps=4", "--capture=gpu", *watching, emulate="streams=late")
    run(*words, "--steps=4", "--capture=cpu", *watching)
    trainbench("tensors", "gpu", "--against=cpu", "--tolerance=0.02")


def test_the_loss_scale_grows_with_the_global_batch_and_a_stored_one_stands():
    words = ("mnist-mlp", "--batch-size=256", "--warmup=1", "--no-tune", "--lr=0.01")
    watching = ("--capture-collections=gradients", "--capture-steps=0")
    on_gpu(*words, "--steps=1", "--capture=wide", *watching, ranks=2)
    words = (*words, "--allreduce-16bit", "--checkpoint=saved")
    first = on_gpu(*words, "--steps=1", "--capture=narrow", *watching, ranks=2)
    assert first["metrics"].items() >= {"loss_scale": 2048, "skipped_steps": 0}.items()
    trainbench("tensors", "narrow", "--against=wide", "--tolerance=0.002")
    # As an earlier release, which began every run at 1,024, would have left it.
    checkpoint = Path("saved/checkpoint.safetensors")
    stored = checkpoint.read_bytes()
    assert stored.count(b'"2048"') == 1
    checkpoint.write_bytes(stored.replace(b'"2048"', b'"1024"'))
    resumed = on_gpu(*words, "--steps=2", "--resume", ranks=2)["metrics"]
    assert resumed.items() >= {"loss_scale": 1024, "resumed_at_step": 1}.items()


def test_gpu_inference_gives_the_cpu_s_answers_and_latencies():
    words = (*TINY, "--mode=infer", "--no-tune", "--data", idx_folder(test=9))
    run(*words, "--predictions=cpu")
    metrics = on_gpu(*words, "--predictions=gpu", emulate="streams=late")["metrics"]
    assert distance("cpu", "gpu") < 1e-3
    assert metrics["latency_ms_p50_batch_1"] > 0
