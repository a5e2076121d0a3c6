"""Small networks of the kind that programs embed, and one large one. Their weights are random."""

from collections.abc import Callable
from typing import Any

import keras
from keras import layers

Model = Any


def dense(*widths: int) -> Model:
    hidden = [layers.Dense(width, "relu") for width in widths[1:-1]]
    return keras.Sequential([keras.Input(widths[:1], name="x"), *hidden, layers.Dense(widths[-1])])


def lstm(steps: int) -> Model:
    """With one step it keeps its state from call to call."""
    frames = keras.Input((steps, 8), batch_size=1, name="x")
    return keras.Sequential([frames, layers.LSTM(32, stateful=steps == 1), layers.Dense(1)])


def keywords() -> Model:
    """Separable convolutions on a second of cepstra."""
    blocks = [keras.Input((49, 10), name="x"), layers.Reshape((49, 10, 1))]
    for convolution in [layers.Conv2D(64, (10, 4), 2, "same")] + [
        layer for _ in range(4) for layer in (layers.DepthwiseConv2D(3, padding="same"), layers.Conv2D(64, 1))
    ]:
        blocks += [convolution, layers.BatchNormalization(), layers.ReLU()]
    return keras.Sequential([*blocks, layers.GlobalAveragePooling2D(), layers.Dense(12, "softmax")])


def mobilenet_v2() -> Model:
    """Batch normalisation gets the statistics of a batch, so that activations do not vanish."""
    model = keras.applications.MobileNetV2(weights=None, input_tensor=keras.Input((224, 224, 3), name="x"))
    for layer in model.layers:
        layer.momentum = 0.0
    model(keras.random.normal((2, 224, 224, 3)), training=True)
    return model


MODELS: dict[str, Callable[[], Model]] = {
    "dense": lambda: dense(16, 32, 32, 4),
    "wide_dense": lambda: dense(64, 128, 64, 1),
    "lstm_frame": lambda: lstm(1),
    "lstm_sequence": lambda: lstm(64),
    "keywords": keywords,
    "mobilenet_v2": mobilenet_v2,
}

# The type in by_hand.hpp that computes the same.
BY_HAND = {
    "dense": "Dense<16,32,32,4>",
    "wide_dense": "Dense<64,128,64,1>",
    "lstm_frame": "Lstm<8,32,1>",
    "lstm_sequence": "Lstm<8,32,64>",
}
