"""The workloads' formulas and inputs, written once for all three frameworks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Tensor: TypeAlias = Any  # each framework has its own
Array: TypeAlias = NDArray[np.float32]
Formula: TypeAlias = Callable[..., list[Tensor]]
Function: TypeAlias = Callable[..., Tensor]


@dataclass(frozen=True)
class Formulas:
    """Made from one framework's spellings of the ops. Each method is named for a formula of the C++ suite."""

    conv_bias: Function  # channels last, with padding that keeps the size
    erf: Function
    exp: Function
    log: Function
    relu: Function
    rsqrt: Function
    sqrt: Function
    square: Function
    tanh: Function
    transpose: Function
    where: Function
    reduce_max: Function
    reduce_mean: Function
    reduce_sum: Function

    def diamond(self, a: Tensor, b: Tensor) -> list[Tensor]:
        return [a * b + (a + b)]

    scalar_diamond = diamond

    def gelu(self, x: Tensor) -> list[Tensor]:
        return [0.5 * x * (1.0 + self.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))]

    def adam(self, w: Tensor, m: Tensor, v: Tensor, g: Tensor) -> list[Tensor]:
        next_m = 0.9 * m + 0.1 * g
        next_v = 0.999 * v + 0.001 * g * g
        return [w - 0.001 * next_m / (self.sqrt(next_v) + 1e-8), next_m, next_v]

    def black_scholes(self, spot: Tensor, strike: Tensor, years: Tensor) -> list[Tensor]:
        spread = 0.3 * self.sqrt(years)
        d1 = (self.log(spot / strike) + 0.065 * years) / spread
        n1, n2 = (0.5 + 0.5 * self.erf(d * 0.70710678) for d in (d1, d1 - spread))
        discounted = strike * self.exp(-0.02 * years)
        return [spot * n1 - discounted * n2, discounted * (1.0 - n2) - spot * (1.0 - n1)]

    def bias_relu(self, x: Tensor, bias: Tensor) -> list[Tensor]:
        return [self.relu(x + bias)]

    def scale_shift(self, x: Tensor, scale: Tensor, shift: Tensor) -> list[Tensor]:
        return [x * scale + shift]

    def row_scale(self, x: Tensor, scale: Tensor) -> list[Tensor]:
        return [x * scale]

    def transpose_add(self, a: Tensor, b: Tensor) -> list[Tensor]:
        return [self.transpose(a) + b]

    def stencil(self, x: Tensor) -> list[Tensor]:
        before, inner, after = slice(None, -2), slice(1, -1), slice(2, None)
        neighbours = x[before, inner] + x[after, inner] + x[inner, before] + x[inner, after]
        return [neighbours - 4.0 * x[inner, inner]]

    def squared_distance(self, a: Tensor, b: Tensor) -> list[Tensor]:
        return [self.reduce_sum(self.square(a - b), -1)]

    pairwise_distance = squared_distance

    def softmax(self, x: Tensor) -> list[Tensor]:
        e = self.exp(x - self.reduce_max(x, 1, keepdims=True))
        return [e / self.reduce_sum(e, 1, keepdims=True)]

    def layer_norm(self, x: Tensor, gamma: Tensor, beta: Tensor) -> list[Tensor]:
        centred = x - self.reduce_mean(x, 1, keepdims=True)
        variance = self.reduce_mean(centred * centred, 1, keepdims=True)
        return [centred * self.rsqrt(variance + 1e-5) * gamma + beta]

    def column_variance(self, x: Tensor) -> list[Tensor]:
        return [self.reduce_mean(self.square(x - self.reduce_mean(x, 0, keepdims=True)), 0)]

    def dense(self, x: Tensor, w: Tensor, bias: Tensor) -> list[Tensor]:
        return [self.relu(x @ w + bias)]

    def conv(self, x: Tensor, w: Tensor, bias: Tensor) -> list[Tensor]:
        return [self.relu(self.conv_bias(x, w, bias))]

    def tiny_mlp(self, x: Tensor, *layers: Tensor) -> list[Tensor]:
        w1, b1, w2, b2, w3, b3 = layers
        hidden = self.tanh(self.tanh(x @ w1 + b1) @ w2 + b2)
        return [hidden @ w3 + b3]

    def mlp_train_step(self, *inputs: Tensor) -> list[Tensor]:
        w1, b1, w2, b2, x, labels = inputs
        [h] = self.dense(x, w1, b1)
        [probabilities] = self.softmax(h @ w2 + b2)
        dz = (probabilities - labels) * (1 / 128)
        dh = self.where(h > 0.0, dz @ self.transpose(w2), 0.0)
        return [
            w1 - 0.01 * (self.transpose(x) @ dh),
            b1 - 0.01 * self.reduce_sum(dh, 0),
            w2 - 0.01 * (self.transpose(h) @ dz),
            b2 - 0.01 * self.reduce_sum(dz, 0),
        ]


def make_input(seed: int, extents: list[int], low: float, high: float, one_hot: bool) -> Array:
    """The C++ harness's values, on a 64-byte boundary: TensorFlow copies feeds that are not."""
    size = math.prod(extents)
    index = np.arange(size, dtype=np.uint32)
    padded = np.empty(size + 16, np.float32)
    start = -padded.ctypes.data % 64 // padded.itemsize
    values = padded[start : start + size]
    if one_hot:
        values[:] = index // extents[-1] % extents[-1] == index % extents[-1]
    else:
        bits = index * np.uint32(2654435761) + np.uint32(seed * 40503)
        bits = (bits ^ bits >> 15) * np.uint32(2246822519)
        values[:] = low + (high - low) * ((bits ^ bits >> 13) >> 8) * 2.0**-24
    return values.reshape(extents)
