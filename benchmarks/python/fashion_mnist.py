"""examples/fashion_mnist in TensorFlow: the same networks, scoring and checkpoints, to time it against."""

import argparse
import gzip
import tempfile
import time
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import tensorflow.compat.v1 as tf

Tensor: TypeAlias = Any  # TensorFlow's or NumPy's
BATCH = 128


def read(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    def body(kind: str, header: int) -> Tensor:
        return np.frombuffer(
            gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes())[header:], np.uint8
        )

    return body("images-idx3", 16).reshape(-1, 784), body("labels-idx1", 8)


def parameters(name: str, *shape: int) -> tuple[Tensor, Tensor]:
    weights = tf.get_variable(f"{name}/weights", shape, initializer=tf.glorot_uniform_initializer())
    return weights, tf.get_variable(f"{name}/bias", shape[-1:], initializer=tf.zeros_initializer())


def dense(name: str, x: Tensor, width: int) -> Tensor:
    weights, bias = parameters(name, x.shape[1], width)
    return tf.nn.bias_add(x @ weights, bias)


def convolve(name: str, x: Tensor, channels: int) -> Tensor:
    weights, bias = parameters(name, 3, 3, x.shape[3], channels)
    pooled = tf.nn.max_pool(tf.nn.conv2d(x, weights, 1, "SAME"), 2, 2, "VALID")
    return tf.nn.relu(tf.nn.bias_add(pooled, bias))


def network(x: Tensor, is_convolutional: bool) -> Tensor:
    if not is_convolutional:
        return dense("output", tf.nn.relu(dense("hidden", x, 256)), 10)
    features = convolve("second", convolve("first", tf.reshape(x, [-1, 28, 28, 1]), 16), 32)
    return dense("output", tf.reshape(features, [-1, 7 * 7 * 32]), 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--conv", action="store_true")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    (images, labels), (test_images, test_labels) = read(options.data, "train"), read(options.data, "t10k")

    tf.disable_v2_behavior()
    tf.set_random_seed(1)
    pixels, classes = tf.placeholder(tf.uint8, [None, 784]), tf.placeholder(tf.uint8, [None])
    logits = network(tf.cast(pixels, tf.float32) * (1 / 255), options.conv)
    wanted = tf.cast(classes, tf.int64)
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=wanted, logits=logits))
    right = tf.reduce_sum(tf.cast(tf.equal(tf.argmax(logits, 1), wanted), tf.int32))
    train = tf.train.AdamOptimizer(0.001).minimize(loss)
    saver = tf.train.Saver()

    config = tf.ConfigProto(intra_op_parallelism_threads=options.threads, inter_op_parallelism_threads=1)
    with tf.Session(config=config) as session, tempfile.TemporaryDirectory() as log:
        session.run(tf.global_variables_initializer())
        step, score = (session.make_callable(fetch, [pixels, classes]) for fetch in ([loss, train], right))
        start = time.perf_counter()
        for epoch in range(options.epochs):
            order = np.random.default_rng(epoch).permutation(len(images))
            for first in range(0, len(images), BATCH):
                chosen = order[first : first + BATCH]
                step(images[chosen], labels[chosen])
            firsts = range(0, len(test_images), BATCH)
            total = sum(score(test_images[at : at + BATCH], test_labels[at : at + BATCH]) for at in firsts)
            saver.save(session, f"{log}/model", epoch)
        print(
            f"test accuracy {100 * total / len(test_images):.2f}% after {time.perf_counter() - start:.2f} s"
        )


if __name__ == "__main__":
    main()
