"""The models and their optimisers in PyTorch, as the speed baseline and the test oracle."""

from collections import OrderedDict
from collections.abc import Iterable

import torch
import torchvision
from torch import nn

TORCHVISION_MODELS = ("resnet50", "densenet121", "squeezenet1_1")
MODELS = (*TORCHVISION_MODELS, "mnist-cnn", "mnist-mlp")


def image_shape(model: str, size: int | None = None) -> tuple[int, int, int]:
    channels, usual = (3, 224) if model in TORCHVISION_MODELS else (1, 28)
    return channels, size or usual, size or usual


def class_count(model: str) -> int:
    return 1000 if model in TORCHVISION_MODELS else 10


def sequence(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


def build(model: str) -> nn.Module:
    if model in TORCHVISION_MODELS:
        network: nn.Module = torchvision.models.get_model(model)
        return network
    if model == "mnist-cnn":
        return sequence(
            conv1=nn.Conv2d(1, 32, 3),
            relu1=nn.ReLU(inplace=True),
            conv2=nn.Conv2d(32, 64, 3),
            relu2=nn.ReLU(inplace=True),
            pool=nn.MaxPool2d(2),
            dropout1=nn.Dropout(0.25),
            flatten=nn.Flatten(),
            fc1=nn.Linear(9216, 128),
            relu3=nn.ReLU(inplace=True),
            dropout2=nn.Dropout(0.5),
            fc2=nn.Linear(128, 10),
        )
    return sequence(
        flatten=nn.Flatten(),
        fc1=nn.Linear(784, 128),
        relu1=nn.ReLU(inplace=True),
        fc2=nn.Linear(128, 64),
        relu2=nn.ReLU(inplace=True),
        fc3=nn.Linear(64, 10),
    )


def optimizer(
    model: str, parameters: Iterable[nn.Parameter], rate: float, *, fastest: bool = False
) -> torch.optim.Optimizer:
    """The model's default optimiser. `fastest` picks the fused SGD, or the foreach Adadelta."""
    listed = list(parameters)
    on_gpu = listed[0].is_cuda
    if model == "mnist-cnn":
        return torch.optim.Adadelta(listed, rate, foreach=fastest and on_gpu, capturable=on_gpu)
    return torch.optim.SGD(listed, rate, momentum=0.9, weight_decay=1e-4, fused=fastest)
