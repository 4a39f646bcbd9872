"""Rate schedules, label smoothing, top-5, time to accuracy, and inference."""

import math

import pytest
import torch
from safetensors.torch import load_file, save_file

import torch_models
from support.program import refusal, trainbench, verdict, write
from support.runs import batch_file, codes, distance, idx_folder, run

MLP = ("mnist-mlp", "--warmup=0", "--threads=1")
STEPS = 12


def cosine(step):
    return (step + 1) / 3 if step < 3 else (1 + math.cos(math.pi * (step - 3) / 9)) / 2


@pytest.mark.parametrize(
    ("words", "factor"),
    [
        (("--lr-schedule=cosine", "--lr-warmup-epochs=1.5"), cosine),
        (("--lr-drops=2,4",), lambda step: 0.1 ** (step // 4)),
        (("--lr-schedule=constant", "--lr-warmup-epochs=2"), lambda step: min((step + 1) / 4, 1)),
    ],
)
def test_a_recipe_matches_pytorch(words, factor):
    network = torch_models.build("mnist-mlp")
    save_file(network.state_dict(), "start")
    data = load_file(batch_file(8))
    recipe = ("--lr=0.1", "--label-smoothing=0.1", "--epochs=6", "--batch-size=4", *words)
    record = run(*MLP, *recipe, "--data=batch.safetensors", "--weights=start", "--save=ours")

    optimizer = torch_models.optimizer("mnist-mlp", network.parameters(), 0.1)
    losses = []
    for step in range(STEPS):
        half = slice(step % 2 * 4, step % 2 * 4 + 4)
        optimizer.param_groups[0]["lr"] = 0.1 * factor(step)
        optimizer.zero_grad()
        logits = network(data["images"][half])
        loss = torch.nn.functional.cross_entropy(logits, data["labels"][half], label_smoothing=0.1)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    save_file(network.state_dict(), "theirs")
    assert distance("ours", "theirs") < 1e-5
    assert record["metrics"]["train_loss"] == pytest.approx(sum(losses[-2:]) / 2, 1e-5)
    assert record["metrics"]["learning_rate"] == pytest.approx(0.1 * factor(STEPS - 1))


@pytest.mark.parametrize("ranks", [None, 3])
def test_predictions_and_top_five_match_pytorch(ranks):
    network = torch_models.build("mnist-mlp")
    save_file(network.state_dict(), "weights")
    data = load_file(batch_file(49))  # The last step leaves two of three ranks with no image.
    words = ("--mode=infer", "--data=batch.safetensors", "--weights=weights", "--batch-size=8")
    metrics = run(*MLP, *words, "--predictions=out", ranks=ranks)["metrics"]
    logits, ours = network(data["images"]).detach(), load_file("out")
    torch.testing.assert_close(ours["logits"], logits)
    assert ours["labels"].equal(data["labels"])
    hits = logits.topk(5).indices == data["labels"][:, None]
    assert metrics["eval_accuracy"] == pytest.approx(hits[:, 0].sum().item() / 49)
    assert metrics["eval_top5_accuracy"] == pytest.approx(hits.sum().item() / 49)
    assert 0 < metrics["eval_accuracy"] < metrics["eval_top5_accuracy"] < 1


def test_folded_norms_give_pytorch_s_logits_and_are_saved_unfolded():
    torch.manual_seed(0)
    network = torch_models.build("resnet50").eval()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.data.uniform_(0.2, 1)
            module.bias.data.uniform_(-0.3, 0.3)
            module.running_mean.uniform_(-0.3, 0.3)
            module.running_var.uniform_(0.5, 2)
    images = torch.randn(3, 3, 32, 32)
    save_file(network.state_dict(), "weights")
    save_file({"images": images, "labels": torch.arange(3)}, "batch")
    words = ("run", "resnet50", "--mode=infer", "--data=batch", "--weights=weights", "--warmup=1")
    words += ("--device=cpu", "--batch-size=2", "--predictions=out", "--profile")
    for more, has_norms in (("--save=saved", False), ("--no-fuse", True)):
        assert ("norm_from_running" in trainbench(*words, more).stdout) == has_norms
        torch.testing.assert_close(load_file("out")["logits"], network(images), atol=1e-4, rtol=0)
    assert distance("weights", "saved") == 0


def test_latency_is_reported_from_batch_one_up():
    metrics = run(*MLP, "--mode=infer", "--batch-size=6", "--steps=100")["metrics"]
    found = {name for name in metrics if name.startswith("latency_ms_p99_")}
    assert found == {f"latency_ms_p99_batch_{batch}" for batch in (1, 2, 4, 6)}
    assert 0 < metrics["latency_ms_p50"] <= metrics["latency_ms_p90"] <= metrics["latency_ms_p99"]
    assert metrics["latency_ms_p50"] == metrics["latency_ms_p50_batch_6"]
    assert metrics["images"] == 600


def test_training_stops_at_the_target():
    words = (*MLP, "--data", idx_folder(train=400), "--batch-size=16", "--lr=0.01")
    metrics = run(*words, "--target-accuracy=90%")["metrics"]
    epochs = metrics["epochs_to_target"]
    assert 1 < epochs == metrics["epochs"] < 20
    assert metrics["eval_accuracy"] >= 0.9
    assert metrics["time_to_accuracy_seconds"] > metrics["train_seconds"]

    missed = run(*words, "--target-accuracy=0.9", "--epochs", int(epochs) - 1, status=1)
    assert "time_to_accuracy_seconds" not in missed["metrics"]
    assert (missed["status"], codes(missed)) == ("ok", [])
    # The record alone must carry the miss, since a launcher hides the exit status.
    assert verdict("check", "record.json", status=1)["checks"][0]["limit"] == 0.9
    write("limits", {"schema": 1, "tables": [{"metric": "images", "above": 0}]})
    assert verdict("check", "record.json", "--thresholds=limits", status=1)["verdict"] == "fail"


def test_a_diverged_model_gets_nothing_right():
    words = ("--data", idx_folder(), "--steps=1", "--lr=1e30", "--log-format=pytorch")
    result = trainbench("run", *MLP, "--device=cpu", *words, "--target-accuracy=0.9", status=3)
    assert "Accuracy: 0/37" in result.stdout
    assert "reached" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--target-accuracy=75.9",), "such as 0.759 or 75.9%"),
        (("--target-accuracy=0.9",), "needs evaluation images"),
        (("--mode=infer", "--label-smoothing=0.1"), "needs --mode train"),
        (("--lr-schedule=cosine", "--lr-drops=3"), "needs --lr-schedule step"),
        (("--lr-drops=3,x",), "not 'x'"),
        (("--predictions=out",), "needs --mode infer"),
        (
            ("--mode=infer", "--data=same", "--predictions=same"),
            "--predictions and --data both name same",
        ),
    ],
)
def test_contradictions_are_refused(words, cause):
    assert cause in refusal("run", *MLP, "--device=cpu", *words)


def test_a_dead_network_is_no_sound_run():
    words = ("squeezenet1_1", "--image-size=32", "--batch-size=2", "--classes=7", "--steps=2")
    run(*words, "--save=alive")
    alive = run(*words, "--weights=alive", "--mode=infer")
    assert "constant_outputs" not in codes(alive, "warning")
    weights = load_file("alive")
    weights["classifier.1.bias"] -= 1e4
    save_file(weights, "dead")
    assert "no_gradient" in codes(run(*words, "--weights=dead", status=3))
    assert "no_gradient" in codes(run(*words, "--weights=dead", ranks=2, status=3))
    assert "constant_outputs" in codes(run(*words, "--weights=dead", "--mode=infer"), "warning")
