"""The oracle of the parity checks: torchvision's models, and the MNIST ones that engines/ has."""

import sys
from collections.abc import Iterable
from pathlib import Path

import torch
import torchvision
from torch import nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "engines"))
import pytorch_models

TORCHVISION_MODELS = ("resnet50", "densenet121", "squeezenet1_1")
MODELS = (*TORCHVISION_MODELS, "mnist-cnn", "mnist-mlp")


def image_shape(model: str, size: int | None = None) -> tuple[int, int, int]:
    channels, usual = (3, 224) if model in TORCHVISION_MODELS else (1, 28)
    return channels, size or usual, size or usual


def class_count(model: str) -> int:
    return 1000 if model in TORCHVISION_MODELS else 10


def build(model: str) -> nn.Module:
    if model not in TORCHVISION_MODELS:
        return pytorch_models.build(model, 28, 28, 1, 10)
    network: nn.Module = torchvision.models.get_model(model)
    return network


def optimizer(model: str, parameters: Iterable[nn.Parameter], rate: float) -> torch.optim.Optimizer:
    """The model's default optimiser."""
    if model == "mnist-cnn":
        return torch.optim.Adadelta(parameters, rate)
    return torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=1e-4)
