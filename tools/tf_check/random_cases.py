"""Cases for the stateless random ops, whose bits are TensorFlow's."""

import numpy as np
import tensorflow.compat.v1 as tf

from tools.tf_check.recorder import Built, Recorder, f32, fixed, given, i32, i64, raw

PHILOX = 1


def generator() -> Built:
    state = tf.Variable(i64([-3, 7, 11]), use_resource=True)
    skip = raw("RngReadAndSkip", state.handle, given(PHILOX), given(np.uint64(5)))
    return [state.initializer, skip.op, skip]


def stateless(r: Recorder) -> None:
    shape, seed = i32([3, 7]), i64([2**40 + 1, -9])
    keyed = (np.array([2**63 + 5], np.uint64), np.array([2**64 - 2, 17], np.uint64), PHILOX)
    for op in ("StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"):
        for dtype in (tf.float32, tf.float64, tf.float16, tf.bfloat16):
            r.op(op, shape, seed, dtype=dtype)
            r.op(f"{op}V2", shape, *keyed, dtype=dtype)
        r.op(op, i64([]), i32([-1, 2]))
        r.op(op, i32([0, 2]), seed)
        r.fails(op, shape, i32([1, 2, 3]))
    for dtype in (np.int32, np.int64):
        limits = (dtype(-5), dtype(np.iinfo(dtype).max))
        r.op("StatelessRandomUniformInt", shape, seed, *limits)
        r.op("StatelessRandomUniformIntV2", shape, *keyed, *limits)
    r.fails("StatelessRandomUniformInt", shape, seed, 3, 3)
    for dtype in (tf.int32, tf.uint64):
        r.op("StatelessRandomUniformFullInt", shape, seed, dtype=dtype)
        r.op("StatelessRandomUniformFullIntV2", shape, *keyed, dtype=dtype)
    r.op("StatelessRandomGetKeyCounter", seed)
    r.op("StatelessRandomGetKeyCounterAlg", i32([-1, 2]))
    r.op("StatelessRandomGetAlg")
    r.op("StatelessShuffle", i32(np.arange(18).reshape(9, 2)), *keyed)
    r.op("StatelessMultinomial", fixed(f32([[0, 1, -np.inf, 2], [3, 3, 3, 0]])), 9, seed)
    r.op("StatelessMultinomial", fixed(np.zeros((1, 5))), 4, seed, output_dtype=tf.int32)
    for dtype in (np.float16, np.float32, np.float64):
        alphas = fixed(np.array([0.3, 1, 2.5], dtype))
        r.op("StatelessRandomGammaV2", i32([4, 3]), seed, alphas)
        r.op("StatelessRandomGammaV3", i32([4, 3]), *keyed, alphas)
        r.op(
            "StatelessRandomPoisson", i32([6, 3]), seed, fixed(np.array([0.5, 9, 40], dtype)), dtype=tf.int32
        )
    counts, chances = fixed(f32([[0], [7], [300]])), fixed(f32([0, 0.01, 0.4, 0.9, 1]))
    r.op("StatelessRandomBinomial", i32([8, 3, 5]), seed, counts, chances, dtype=tf.int32)
    r.fails("StatelessRandomBinomial", i32([5, 3]), seed, counts, chances, dtype=tf.int32)
    r.script("RngReadAndSkip", generator)
