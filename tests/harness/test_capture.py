"""Captured tensors: what is saved, when and by whom, and finding where two runs first differ."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

import torch_models
from support.program import refusal, trainbench, verdict, write
from support.runs import batch_file, distance, run

QUICK = ("--warmup=0", "--threads=1", "--batch-size=4")
MLP = ("mnist-mlp", *QUICK)
THIRTEEN = "--capture-collections=weights,gradients,losses"


def listing(folder="out"):
    found = verdict("tensors", folder)
    return found["workers"], found["steps"], [tensor["name"] for tensor in found["tensors"]]


def path_of(step, folder="out", worker=0):
    return Path(folder, f"worker_{worker}", f"step_{step:09}.safetensors")


def collection(name, **parameters):
    return {"CollectionName": name, "CollectionParameters": parameters}


def configure(*collections, **hook):
    config = {"LocalPath": "out", "HookParameters": hook, "CollectionConfigurations": collections}
    return write("hook.json", config)


@pytest.mark.parametrize(("workers", "count"), [("one", 1), ("all", 2)])
@pytest.mark.parametrize("source", ["options", "configuration"])
def test_the_cnn_has_thirteen_tensors(source, workers, count):
    words, env = ("--capture=out", THIRTEEN, f"--capture-workers={workers}"), {}
    if source == "configuration":
        names = [{"CollectionName": name} for name in ("weights", "gradients", "losses")]
        words, env = (
            (),
            {"SMDEBUG_CONFIG_FILE_PATH": str(configure(*names, include_workers=workers))},
        )
    record = run("mnist-cnn", *QUICK, "--steps=2", *words, ranks=2, env=env)
    assert record["settings"]["capture"] is True
    assert listing()[:2] == ([f"worker_{rank}" for rank in range(count)], [0])
    assert [len(load_file(path_of(0, worker=rank))) for rank in range(count)] == [13] * count


def test_the_values_are_pytorch_s_and_training_is_unchanged():
    words = (*MLP, "--data", batch_file(8), "--steps=2")
    run(*words, "--save=plain")
    run(*words, "--save=watched", "--capture=out", "--capture-collections=all", "--capture-steps=1")
    assert distance("plain", "watched") == 0
    first, saved = load_file(path_of(0)), load_file(path_of(1))
    network = torch_models.build("mnist-mlp")
    network.load_state_dict({name: torch.tensor(saved[name]) for name in network.state_dict()})
    labels = torch.tensor(saved["input/labels"]).long()
    assert labels.tolist() == load_file("batch.safetensors")["labels"][4:].tolist()
    loss = torch.nn.functional.cross_entropy(network(torch.tensor(saved["input/images"])), labels)
    loss.backward()
    assert saved["loss"] == pytest.approx(loss.item(), 1e-6)
    for name, parameter in network.named_parameters():
        np.testing.assert_allclose(saved[f"gradient/{name}"], parameter.grad, atol=1e-6)
        moved = first[name] - 0.05 * first[f"optimizer/{name}.momentum_buffer"]
        np.testing.assert_allclose(saved[name], moved, atol=1e-7)


def test_reductions():
    names = "min,max,mean,sum,std,variance,l1,l2,abs_min,abs_max,abs_mean,abs_std,prod"
    config = configure(
        collection(
            "mine", include_regex=r"^fc[3]{1,2}\.bias", reductions=names, save_raw_tensor=True
        ),
        collection("weights", reductions=["l2"]),
        collection("losses", reductions="max"),
    )
    run(*MLP, "--steps=1", "--capture-config", config)
    saved = load_file(path_of(0))
    x = saved.pop("fc3.bias").astype(np.float64)
    size = np.abs(x)
    expected = [
        x.min(),
        x.max(),
        x.mean(),
        x.sum(),
        x.std(),
        x.var(),
        size.sum(),
        np.linalg.norm(x),
    ]
    expected += [size.min(), size.max(), size.mean(), size.std(), x.prod()]
    found = [saved.pop(f"fc3.bias:{name}") for name in names.split(",")]
    np.testing.assert_allclose(found, expected, 1e-6)
    assert saved.keys() == {"loss", "fc1.weight:l2", "fc2.weight:l2", "fc3.weight:l2"}


@pytest.mark.parametrize(
    ("hook", "words", "steps"),
    [
        ({}, (), [0, 500]),
        ({"save_interval": "200", "save_steps": "1, 7"}, (), [0, 1, 7, 200, 400]),
        ({"save_interval": 100, "start_step": 150, "end_step": "400"}, (), [200, 300]),
        ({"train.save_interval": 300, "eval.save_interval": 1, "save_interval": 2}, (), [0, 300]),
        ({"save_interval": 1, "save_steps": [3]}, ("--capture-interval=250",), [0, 3, 250, 500]),
    ],
)
def test_which_steps_are_saved(hook, words, steps):
    run(*MLP, "--steps=501", "--capture-config", configure(**hook), *words)
    assert listing() == (["worker_0"], steps, ["loss"])


def test_a_collection_has_its_own_interval_and_workers():
    biases = collection("biases", save_interval="2", include_workers="all")
    config = configure(biases, collection("losses"), collection("metrics"), save_interval=3)
    run(*MLP, "--steps=4", "--capture-config", config, ranks=2)
    counts = {str(path): len(load_file(path)) for path in Path("out").glob("*/*")}
    expected = {(0, 0): 4, (2, 0): 3, (3, 0): 1, (0, 1): 3, (2, 1): 3}
    assert counts == {str(path_of(step, worker=rank)): n for (step, rank), n in expected.items()}


def test_a_configuration_as_people_save_it():
    text = json.dumps({"localpath": "out", "HookParameters": {"Save_All": "True"}}, indent=1)
    write("hook.json", ("// ours\n" + text).replace("\n", "\r\n").encode("utf-16"))
    run(*MLP, "--steps=1", "--capture-config=hook.json")
    assert len(listing()[2]) == 2 + 6 + 1 + 6 + 6


def test_off_overrides_the_environment():
    env = {"SMDEBUG_CONFIG_FILE_PATH": str(configure())}
    assert "capture" not in run(*MLP, "--steps=1", "--capture=off", env=env)["settings"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (
            lambda: configure(save_intervall=3),
            "hook.json:4: 'save_intervall': no such parameter; did",
        ),
        (lambda: configure(save_interval=0), "at least 1, not '0'"),
        (lambda: configure(include_workers="some"), "expected one or all"),
        (lambda: configure(reductions="median"), "no reduction 'median'"),
        (lambda: configure(include_regex="("), "not a regular expression"),
        (lambda: configure(include_regex="conv"), "no tensor's name matches 'conv'"),
        (lambda: configure(collection("gradient")), "did you mean 'gradients'"),
        (lambda: configure(collection("buffers")), "has no 'buffers'"),
        (lambda: write("hook.json", {}), "--capture DIR, or LocalPath"),
        (lambda: write("hook.json", []), "hook.json:1"),
        (lambda: write(path_of(3), "") and configure(), "holds an earlier run's tensors"),
    ],
)
def test_a_bad_capture_is_refused(make, cause):
    assert cause in refusal("run", *MLP, "--device=cpu", "--steps=1", "--capture-config", make())


def capture(folder, *words, ranks=None):
    every = ("--capture-collections=all", "--capture-interval=1", "--capture-workers=all")
    run(*MLP, "--steps=3", "--capture", folder, *every, *words, ranks=ranks)
    return folder


def first_difference(one, other, *words):
    found = verdict("tensors", one, "--against", other, *words, status=1)["first_difference"]
    return found["step"], found["worker"], found["tensor"]


def test_where_two_runs_first_differ():
    assert verdict("tensors", capture("a"), "--against", capture("b"))["agreeing"] == 3 * 21
    assert first_difference("a", capture("faster", "--lr=0.0501")) == (1, "worker_0", "fc1.weight")
    trainbench("tensors", "a", "--against=faster", "--tolerance=0.5")
    assert first_difference("a", capture("smooth", "--label-smoothing=0.1")) == (
        0,
        "worker_0",
        "loss",
    )
    assert first_difference("a", capture("wider", "--classes=11")) == (
        0,
        "worker_0",
        "input/labels",
    )
    assert (
        "first differ at step 1, in fc1.weight"
        in trainbench("tensors", "a", "--against=faster", status=1).stdout
    )


def test_the_worker_with_the_earliest_tensor_is_named():
    images = load_file(batch_file(16))["images"].copy()
    images[13] += 1
    other = batch_file(16, "other", images=images)
    one = capture("a", "--data=batch.safetensors", ranks=2)
    assert first_difference(one, capture("b", "--data", other, ranks=2)) == (
        1,
        "worker_1",
        "input/images",
    )


def test_a_nan_differs_at_any_tolerance_and_a_gap_does_not_pass():
    shutil.copytree(capture("a"), "b")
    path_of(2, "b").unlink()
    assert verdict("tensors", "a", "--against=b", status=4)["first_difference"] is None
    save_file({**load_file(path_of(1, "a")), "loss": np.array(np.nan, np.float32)}, path_of(1, "b"))
    assert first_difference("a", "b", "--tolerance=1e9") == (1, "worker_0", "loss")
    write(path_of(0, "b"), path_of(0, "a").read_bytes()[:-5])
    assert "truncated" in refusal("tensors", "a", "--against=b")
    assert "no captured tensors" in refusal("tensors", ".")


def test_a_captured_run_is_no_baseline():
    capture("out")
    assert "captured" in trainbench("thresholds", "derive", "record.json", status=2).stderr
