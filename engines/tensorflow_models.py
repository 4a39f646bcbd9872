"""The models in TensorFlow's own ops, so that they are the same work under Keras 2, 3 or none."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

NORM_MOMENTUM, NORM_EPSILON = 0.1, 1e-5


class Layers:
    """One pass over variables that have PyTorch's names. Activations are NHWC."""

    def __init__(self, variables: dict[str, Any], training: bool) -> None:
        self.variables, self.training = variables, training
        self.statistics: dict[str, Any] = {}  # The running statistics after this pass.

    def weight(self, name: str, like: Any) -> Any:
        return tf.cast(self.variables[name], like.dtype)

    def conv(self, name: str, x: Any, stride: int = 1, pad: int = 0) -> Any:
        # TensorFlow's "SAME" pads unevenly at a stride of 2, and PyTorch evenly.
        padding: Any = [[0, 0], [pad, pad], [pad, pad], [0, 0]] if stride > 1 else "SAME"
        y = tf.nn.conv2d(x, self.weight(f"{name}.weight", x), stride, padding if pad else "VALID")
        bias = f"{name}.bias"
        return tf.nn.bias_add(y, self.weight(bias, x)) if bias in self.variables else y

    def dense(self, name: str, x: Any) -> Any:
        y = tf.matmul(x, self.weight(f"{name}.weight", x), transpose_b=True)
        return tf.nn.bias_add(y, self.weight(f"{name}.bias", x))

    def norm(self, name: str, x: Any) -> Any:
        names = [f"{name}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        y, *running = tf.compat.v1.nn.fused_batch_norm(
            x,
            *(self.variables[each] for each in names),
            epsilon=NORM_EPSILON,
            is_training=self.training,
            exponential_avg_factor=NORM_MOMENTUM if self.training else 1.0,
        )
        self.statistics.update(zip(names[2:], running))
        return y

    def dropout(self, x: Any, rate: float) -> Any:
        return tf.nn.dropout(x, rate) if self.training else x


def flatten(x: Any) -> Any:
    """In PyTorch's order, channels first, which is that of the next layer's weights."""
    return tf.reshape(tf.transpose(x, [0, 3, 1, 2]), [x.shape[0], -1])


def bottleneck(net: Layers, name: str, x: Any, stride: int) -> Any:
    y = tf.nn.relu(net.norm(f"{name}.bn1", net.conv(f"{name}.conv1", x)))
    y = tf.nn.relu(net.norm(f"{name}.bn2", net.conv(f"{name}.conv2", y, stride, 1)))
    y = net.norm(f"{name}.bn3", net.conv(f"{name}.conv3", y))
    if x.shape[-1] != y.shape[-1]:
        x = net.norm(f"{name}.downsample.1", net.conv(f"{name}.downsample.0", x, stride))
    return tf.nn.relu(y + x)


def resnet50(net: Layers, x: Any) -> Any:
    x = tf.nn.relu(net.norm("bn1", net.conv("conv1", x, 2, 3)))
    # After a ReLU, zeros pad a maximum as well as minus infinity does.
    x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")
    for stage, count in enumerate((3, 4, 6, 3)):
        for block in range(count):
            x = bottleneck(net, f"layer{stage + 1}.{block}", x, 2 if stage and not block else 1)
    return net.dense("fc", tf.reduce_mean(x, [1, 2]))


def mnist_cnn(net: Layers, x: Any) -> Any:
    x = tf.nn.relu(net.conv("conv2", tf.nn.relu(net.conv("conv1", x))))
    x = net.dropout(tf.nn.max_pool2d(x, 2, 2, "VALID"), 0.25)
    return net.dense("fc2", net.dropout(tf.nn.relu(net.dense("fc1", flatten(x))), 0.5))


def mnist_mlp(net: Layers, x: Any) -> Any:
    x = tf.nn.relu(net.dense("fc1", flatten(x)))
    return net.dense("fc3", tf.nn.relu(net.dense("fc2", x)))


MODELS = {"resnet50": resnet50, "mnist-cnn": mnist_cnn, "mnist-mlp": mnist_mlp}
