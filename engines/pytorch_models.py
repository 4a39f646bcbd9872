"""The models in PyTorch, with the names that trainbench's weight files have."""

from __future__ import annotations

from collections import OrderedDict

import torch
from torch import nn


class Chain(nn.Sequential):
    """Inside DistributedDataParallel, torch.compile passes over a forward of PyTorch's own."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self:
            x = layer(x)
        return x


def sequence(**layers: nn.Module) -> nn.Module:
    return Chain(OrderedDict(layers))


def conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = conv(width, 4 * width, 1), nn.BatchNorm2d(4 * width)
        self.downsample: nn.Module = nn.Identity()
        if inputs != 4 * width:
            shortcut = conv(inputs, 4 * width, 1, stride)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(4 * width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.bn1(self.conv1(x)).relu_()
        y = self.bn2(self.conv2(y)).relu_()
        y = self.bn3(self.conv3(y))
        y += self.downsample(x)
        return torch.relu_(y)


def resnet50(channels: int, classes: int) -> nn.Module:
    """Written out, so that it needs no torchvision and is the same work in every image."""
    stages: dict[str, nn.Module] = {}
    inputs = 64
    for stage, count in enumerate((3, 4, 6, 3)):
        width = 64 << stage
        blocks = [Bottleneck(inputs, width, 2 if stage else 1)]
        inputs = 4 * width
        blocks += [Bottleneck(inputs, width, 1) for _ in range(count - 1)]
        stages[f"layer{stage + 1}"] = nn.Sequential(*blocks)
    return sequence(
        conv1=conv(channels, 64, 7, 2),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
        **stages,
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(inputs, classes),
    )


def build(model: str, height: int, width: int, channels: int, classes: int) -> nn.Module:
    if model == "resnet50":
        return resnet50(channels, classes)
    if model == "mnist-cnn":
        return sequence(
            conv1=nn.Conv2d(channels, 32, 3),
            relu1=nn.ReLU(inplace=True),
            conv2=nn.Conv2d(32, 64, 3),
            relu2=nn.ReLU(inplace=True),
            pool=nn.MaxPool2d(2),
            dropout1=nn.Dropout(0.25),
            flatten=nn.Flatten(),
            fc1=nn.Linear(64 * (height // 2 - 2) * (width // 2 - 2), 128),
            relu3=nn.ReLU(inplace=True),
            dropout2=nn.Dropout(0.5),
            fc2=nn.Linear(128, classes),
        )
    if model == "mnist-mlp":
        return sequence(
            flatten=nn.Flatten(),
            fc1=nn.Linear(channels * height * width, 128),
            relu1=nn.ReLU(inplace=True),
            fc2=nn.Linear(128, 64),
            relu2=nn.ReLU(inplace=True),
            fc3=nn.Linear(64, classes),
        )
    import torchvision

    network: nn.Module = getattr(torchvision.models, model)(num_classes=classes)
    return network
