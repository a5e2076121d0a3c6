"""Cases for the neural network ops."""

from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf

from tools.tf_check.recorder import (
    Array,
    Attr,
    Attrs,
    Built,
    Recorder,
    built,
    data,
    evaluate,
    f32,
    fixed,
    given,
    i32,
    i64,
    raw,
)


def both_layouts(
    r: Recorder,
    op: str,
    *inputs: Array,
    images: tuple[int, ...] = (0,),
    sizes: int = -1,
    results: int = 9,
    **attrs: Attr,
) -> None:
    """The op as given and with its channels first. Input number `sizes` is the shape of an image."""
    rank = inputs[images[0]].ndim
    order = [0, rank - 1, *range(1, rank - 1)]
    moved = [
        x.transpose(order) if i in images else x[order] if i == sizes else x for i, x in enumerate(inputs)
    ]
    moved_attrs = {
        name: np.reshape(value, (rank, -1))[order].ravel().tolist() if isinstance(value, list) else value
        for name, value in attrs.items()
    }

    def as_given() -> list[Built]:
        extra = {"data_format": "NDHWC"} if rank == 5 else {}
        return list(tf.nest.flatten(raw(op, *map(given, inputs), **attrs, **extra))[:results])

    def reference() -> Built:
        first, *rest = as_given()
        return [first if "Filter" in op or op == "BiasAddGrad" else tf.transpose(first, order), *rest]

    def channels_first() -> Built:
        layout = "NCDHW" if rank == 5 else "NCHW"
        return tf.nest.flatten(raw(op, *map(given, moved), **moved_attrs, data_format=layout))[:results]

    r.script(op, as_given) if results < 9 else r.op(op, *inputs, **attrs)
    r.script(op, channels_first, reference)


def convolutions(r: Recorder) -> None:
    x, w = r.real(2, 4, 5, 2), r.real(2, 3, 2, 3)
    settings: list[tuple[Attrs, tuple[int, int]]] = [
        ({"strides": [1, 2, 2, 1], "padding": "SAME"}, (2, 3)),
        (
            {"strides": [1, 1, 1, 1], "padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 0, 0, 1, 0, 0]},
            (5, 4),
        ),
    ]
    for attrs, pixels in settings:
        for forward, backward, channels in (
            ("Conv2D", "Conv2DBackprop", 3),
            ("DepthwiseConv2dNative", "DepthwiseConv2dNativeBackprop", 6),
        ):
            dy = r.real(2, *pixels, channels)
            both_layouts(r, forward, x, w, **attrs)
            both_layouts(r, f"{backward}Input", i32(x.shape), w, dy, images=(2,), sizes=0, **attrs)
            both_layouts(r, f"{backward}Filter", x, i32(w.shape), dy, images=(0, 2), **attrs)
    unit: Attrs = {"strides": [1, 1, 1, 1], "sweep": False}
    r.op("Conv2D", x, w, padding="SAME", dilations=[1, 2, 3, 1], **unit)
    r.op("Conv2D", r.real(1, 3, 3, 4), r.real(2, 2, 2, 6), padding="VALID", **unit)
    r.op("Conv2D", x, r.real(1, 1, 2, 3), padding="VALID", **unit)
    r.op("Conv2D", r.real(0, 3, 3, 2), w, padding="SAME", **unit)
    r.op("Conv2DBackpropInput", i32([4, 5]), w, r.real(1, 3, 3, 3), padding="VALID", **unit)
    r.op("DepthwiseConv2dNative", r.real(1, 2, 2, 37), r.real(2, 2, 37, 1), padding="SAME", **unit)
    volume, cube, dy = r.real(1, 3, 3, 2, 2), r.real(2, 2, 2, 2, 2), r.real(1, 2, 3, 2, 2)
    solid: Attrs = {"strides": [1, 2, 1, 1, 1], "padding": "SAME"}
    both_layouts(r, "Conv3D", volume, cube, **solid)
    both_layouts(r, "Conv3DBackpropInputV2", i32(volume.shape), cube, dy, images=(2,), sizes=0, **solid)
    both_layouts(r, "Conv3DBackpropFilterV2", volume, i32(cube.shape), dy, images=(0, 2), **solid)
    r.op(
        "ExtractImagePatches",
        r.real(1, 3, 4, 2),
        ksizes=[1, 2, 2, 1],
        strides=[1, 2, 1, 1],
        rates=[1, 1, 2, 1],
        padding="SAME",
    )
    r.fails("Conv2D", r.real(1, 1, 1, 2), r.real(4, 4, 2, 1), strides=[1, 1, 1, 1], padding="VALID")
    r.fails("Conv2DBackpropInput", i32(x.shape), w, r.real(2, 2, 2, 3), strides=[1, 1, 1, 1], padding="VALID")


def pools(r: Recorder) -> None:
    for suffix, shape, pooled in (("", (1, 3, 5, 2), (1, 2, 3, 2)), ("3D", (1, 3, 2, 3, 2), (1, 2, 1, 2, 2))):
        spatial = len(shape) - 2
        attrs: Attrs = {
            "ksize": [1, *[3] * spatial, 1],
            "strides": [1, *[2] * spatial, 1],
            "padding": "SAME",
        }
        x, dy = data(r.random.permutation(int(np.prod(shape))).reshape(shape)), r.real(*pooled)
        both_layouts(r, f"MaxPool{suffix}", x, **attrs)
        both_layouts(r, f"AvgPool{suffix}", x, **attrs)
        y = data(evaluate(*built("y", partial(raw, f"MaxPool{suffix}", x, **attrs)))[0])
        both_layouts(r, f"MaxPool{suffix}Grad", x, y, dy, images=(0, 1, 2), **attrs)
        both_layouts(r, f"MaxPool{suffix}GradGrad", x, y, r.real(*shape), images=(0, 1, 2), **attrs)
        both_layouts(r, f"AvgPool{suffix}Grad", i32(shape), dy, images=(1,), sizes=0, **attrs)
    x = r.real(1, 3, 3, 1)
    r.op("MaxPoolV2", x, i32([1, 2, 1, 1]), i32([1, 1, 2, 1]), padding="VALID")
    r.op(
        "MaxPool",
        x,
        ksize=[1, 2, 2, 1],
        strides=[1, 1, 1, 1],
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 1, 0, 0, 1, 0, 0],
    )
    for corners, centers in ((False, False), (True, False), (False, True)):
        grid: Attrs = {"align_corners": corners, "half_pixel_centers": centers}
        for op in ("ResizeBilinear", "ResizeNearestNeighbor"):
            r.op(op, r.real(1, 2, 5, 2), i32([5, 3]), **grid)
        r.op("ResizeBilinearGrad", f32(r.real(1, 5, 3, 2)), r.real(1, 2, 5, 2), **grid)


def normalizations(r: Recorder) -> None:
    x, scale, offset, mean, variance = r.real(2, 2, 1, 3), r.real(3), r.real(3), r.real(3), r.positive(3)
    both_layouts(r, "BiasAdd", x, offset)
    both_layouts(r, "BiasAddGrad", x)
    r.op("BiasAddV1", x, offset)
    for version in ("", "V2", "V3"):
        for training in (False, True):
            both_layouts(
                r,
                f"FusedBatchNorm{version}",
                x,
                scale,
                offset,
                mean,
                variance,
                results=5 if training else 3,
                is_training=training,
            )
            spare = [f32(0)] if version == "V3" else []
            both_layouts(
                r,
                f"FusedBatchNormGrad{version}",
                r.real(*x.shape),
                x,
                scale,
                mean,
                variance,
                *spare,
                images=(0, 1),
                results=3,
                is_training=training,
            )
    both_layouts(
        r,
        "FusedBatchNormV3",
        r.real(2, 1, 2, 1, 3),
        scale,
        offset,
        mean,
        variance,
        results=3,
        exponential_avg_factor=0.25,
        epsilon=0.01,
    )
    r.op("LRN", r.real(1, 2, 1, 5), depth_radius=1, bias=2, alpha=0.3, beta=0.75)
    r.fails("BiasAdd", x, r.real(1))


def nn(r: Recorder) -> None:
    for op in "Elu L2Loss LeakyRelu LogSoftmax Relu Relu6 Selu Softmax Softplus Softsign".split():
        r.op(op, data([[-2, 0, 0.5], [7, 3, -0.25]]))
    for op in "Elu LeakyRelu Relu Relu6 Selu Softplus Softsign".split():
        r.op(f"{op}Grad", r.real(5), data([-0.5, 0, 2, 6, 7]))
    r.op("LeakyRelu", r.real(4), alpha=1.5)
    r.op("SoftmaxCrossEntropyWithLogits", r.real(2, 3), r.positive(1, 3))
    r.op("SoftmaxCrossEntropyWithLogits", r.real(1, 3), r.positive(2, 3), sweep=False)
    r.op("SparseSoftmaxCrossEntropyWithLogits", r.real(2, 3), i64([2, 0]))
    r.op("SparseSoftmaxCrossEntropyWithLogits", f32([[0, -np.inf]]), i32([0]))
    r.op("SparseSoftmaxCrossEntropyWithLogits", f32(np.zeros((0, 3))), i32([]))
    convolutions(r)
    pools(r)
    normalizations(r)
    r.op("SoftmaxCrossEntropyWithLogits", r.real(2, 3), f32([[0.25, 0, 0.75]]), sweep=False)
    window = fixed(i32([1, 2, 1, 1]))
    r.op("MaxPoolV2", r.real(1, 4, 2, 1), window, window, padding="VALID", sweep=False)
    for padding, has_batch in (("VALID", False), ("SAME", True)):
        pool: Attrs = {"ksize": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "padding": padding}
        r.op(
            "MaxPoolWithArgmax",
            data(r.random.permutation(48).reshape(2, 3, 4, 2)),
            include_batch_in_index=has_batch,
            **pool,
        )
        r.op("MaxPoolWithArgmax", i32(np.ones((1, 3, 4, 1))), **pool)
    margins = fixed(i32([[0, 0], [1, 1], [0, 1], [0, 0]]))
    fused: Attrs = {"strides": [1, 1, 2, 1], "padding": "VALID", "sweep": False}
    r.op("FusedPadConv2D", fixed(r.real(1, 3, 3, 1)), margins, r.real(2, 2, 1, 2), mode="REFLECT", **fused)
    r.op(
        "FusedResizeAndPadConv2D",
        fixed(r.real(1, 2, 2, 1)),
        fixed(i32([3, 4])),
        margins,
        r.real(2, 2, 1, 2),
        mode="SYMMETRIC",
        **fused,
    )


def cells(r: Recorder) -> None:
    real = partial(r.real, low=-1, high=1)
    state = (real(2, 2), real(2, 2), real(3, 8), real(2), real(2), real(2), real(8))
    for attrs in ({"cell_clip": -1}, {"cell_clip": 0.4, "use_peephole": True}):
        r.op("LSTMBlockCell", real(2, 1), *state, forget_bias=0.5, **attrs)
    r.op("BlockLSTM", i64(2), real(2, 2, 1), *state, use_peephole=True)
    r.op("BlockLSTMV2", i64(2), real(2, 2, 1), *state)
    # Past the last step, TensorFlow sets only these outputs.
    r.script(
        "BlockLSTM",
        lambda: raw("BlockLSTM", *map(given, (i64(1), np.ones((2, 2, 1), np.float32), *state)))[1::5],
    )
    r.fails("LSTMBlockCell", real(2, 3), *state)
    r.op("GRUBlockCell", real(2, 1), real(2, 2), real(3, 4), real(3, 2), real(4), real(2))
    r.fails("GRUBlockCell", real(2, 1), real(2, 2), real(3, 4), real(3, 2), real(4), real(3))
