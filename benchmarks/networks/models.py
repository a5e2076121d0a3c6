"""Networks of the sizes that people deploy, with random weights. Each has one input."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers

Model = Any
Tensor = Any


def classifier(name: str) -> Model:
    return getattr(keras.applications, name)(
        weights=None, input_shape=(224, 224, 3), classifier_activation=None
    )


def normalized(layer: Any, x: Tensor) -> Tensor:  # noqa: ANN401
    return layers.ReLU()(layers.BatchNormalization()(layer(x)))


def unet() -> Model:
    def level(x: Tensor, width: int) -> Tensor:
        x = normalized(layers.Conv2D(width, 3, padding="same"), x)
        if width == 128:
            return x
        coarse = level(layers.MaxPooling2D()(x), 2 * width)
        joined = layers.Concatenate()([x, layers.Conv2DTranspose(width, 2, 2)(coarse)])
        return normalized(layers.Conv2D(width, 3, padding="same"), joined)

    image = keras.Input((192, 192, 3))
    return keras.Model(image, layers.Conv2D(2, 1)(level(image, 16)))


def encoder() -> Model:
    """Six transformer layers of MiniLM's size, on 128 embedded tokens."""
    tokens = x = keras.Input((128, 384))
    for _ in range(6):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(12, 32)(x, x))
        wide = layers.Dense(1536, activation=partial(keras.activations.gelu, approximate=True))(x)
        x = layers.LayerNormalization()(x + layers.Dense(384)(wide))
    return keras.Model(tokens, x)


def keywords() -> Model:
    """Separable convolutions on a second of spectra."""
    spectra = keras.Input((49, 40, 1))
    x = normalized(layers.Conv2D(172, (10, 4), (2, 1), "same"), spectra)
    for stride in (2, 1, 1, 1):
        x = normalized(layers.Conv2D(172, 1), normalized(layers.DepthwiseConv2D(3, stride, "same"), x))
    return keras.Model(spectra, layers.Dense(12)(layers.GlobalAveragePooling2D()(x)))


def recurrent(cell: Any) -> Model:  # noqa: ANN401
    return keras.Sequential(
        [keras.Input((100, 64)), cell(192, return_sequences=True), cell(192), layers.Dense(10)]
    )


MODELS: dict[str, Callable[[], Model]] = {
    "mobilenet_v2": partial(classifier, "MobileNetV2"),
    "mobilenet_v3_large": partial(classifier, "MobileNetV3Large"),
    "efficientnet_v2_b0": partial(classifier, "EfficientNetV2B0"),
    "resnet50_v2": partial(classifier, "ResNet50V2"),
    "densenet121": partial(classifier, "DenseNet121"),
    "unet": unet,
    "encoder": encoder,
    "keywords": keywords,
    "lstm": partial(recurrent, layers.LSTM),
    "gru": partial(recurrent, layers.GRU),
}


def sample(model: Model, batch: int) -> np.ndarray:
    return np.random.default_rng(batch).normal(size=(batch, *model.inputs[0].shape[1:])).astype(np.float32)


def build(name: str) -> Model:
    """Its normalisations have the statistics of a batch, so that no layer works on zeros or denormals."""
    keras.utils.set_random_seed(0)
    model = MODELS[name]()
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0
            layer.beta.assign(np.full(layer.beta.shape, 0.5, np.float32))
    model(sample(model, 2), training=True)
    return model
