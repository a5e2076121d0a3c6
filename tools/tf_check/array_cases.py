"""Cases for the ops that make, move and pick elements."""

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.compiler.tf2xla.python import xla

from tools.tf_check.recorder import Attrs, Recorder, data, f32, fixed, given, i32, i64, raw

WORDS = np.array([[b"a", b"", b"b\n\xff"], [b"long " * 5, b"a", b"c"]], object)


def layouts(r: Recorder) -> None:
    x = r.real(2, 3, 4)
    for op in "Identity OnesLike PreventGradient Rank Shape Size Snapshot StopGradient ZerosLike".split():
        r.op(op, r.real(2, 1))
    r.op("Size", r.real(2, 0), out_type=tf.int64, sweep=False)
    r.op("IdentityN", [r.real(2), i32(3)])
    r.op("ShapeN", [r.real(2), r.real()], out_type=tf.int64)
    r.op("EnsureShape", r.real(2, 1), shape=[None, 1])
    r.op("Reshape", x, i64([4, -1]))
    r.op("Reshape", r.real(0, 6), i32([0, -1, 2]), sweep=False)
    r.op("Transpose", x, i32([2, 0, 1]))
    r.op("Transpose", WORDS, i32([1, 0]))
    r.op("Transpose", r.real(*[1, 2] * 5), i32(range(9, -1, -1)), sweep=False)
    r.op("ConjugateTranspose", (r.real(2, 3) * 1j).astype(np.complex128).view(np.ndarray), i32([1, 0]))
    r.op("ExpandDims", r.real(2), -1)
    r.op("Squeeze", r.real(1, 2, 1), axis=[-1])
    r.op("BroadcastTo", r.real(2, 1), i32([2, 2, 3]))
    r.op("Fill", i64([2, 1]), r.real())
    r.op("Fill", i32([2]), np.array(b"text"))
    for a, b in (([2, 1, 3], [4, 1]), ([1, 1], [1, 1]), ([], [2, 1]), ([0, 1], [1, 3])):
        r.op("BroadcastArgs", i32(a), i32(b))
        r.op("BroadcastGradientArgs", i64(a), i64(b))
    r.op("ConcatOffset", -1, [i32([2, 3]), i32([2, 0]), i32([2, 5])])
    r.op("Concat", 1, [r.real(2, 1), r.real(2, 2)])
    r.op("ConcatV2", [r.real(2, 1), r.real(2, 0), r.real(2, 2)], -1)
    r.op("ConcatV2", [WORDS, WORDS], 1)
    r.op("Pack", [r.real(2), r.real(2)], axis=-1)
    r.op("Unpack", r.real(2, 3), num=3, axis=-1)
    r.op("Split", -1, x, num_split=2)
    r.op("SplitV", x, i64([1, -1, 0, 1]), 2, num_split=4)
    r.op("SplitV", r.real(15), i32([1] * 13 + [-1]), 0, num_split=14, sweep=False)
    r.op("Slice", x, i32([1, 0, 1]), i32([1, -1, 2]))
    r.op("Slice", x, i64([2, 0, 0]), i64([0, -1, -1]), sweep=False)
    bounds = (i32([1, 0, -1]), i32([2, 0, 0]), i32([1, 1, -2]))
    masks: Attrs = {"shrink_axis_mask": 1, "ellipsis_mask": 2, "end_mask": 4}
    r.op("StridedSlice", x, *bounds, **masks)
    r.op("StridedSliceGrad", i32([2, 3, 4]), *bounds, r.real(3, 2), **masks)
    r.op("TensorStridedSliceUpdate", x, *bounds, r.real(3, 2), **masks)
    r.op("ReverseV2", x, i32([0, -1]))
    r.op("Reverse", x, np.array([False, True, True]))
    r.op("ReverseSequence", x, i64([4, 0, 3]), seq_dim=2, batch_dim=1)
    r.op("Roll", x, i32([1, -6, 1]), i32([1, -1, 1]))
    r.op("Bitcast", f32([1, -2]), type=tf.uint16)
    r.op("Bitcast", i32([[1, 2]]), type=tf.int64)
    r.op("Tile", r.real(2, 1, 2), i32([3, 2, 1]))
    r.op("Tile", r.real(2), i64([0]), sweep=False)
    r.op("Pad", r.real(2, 2), i32([[1, 0], [0, 2]]))
    r.op("Pad", r.real(), i32(np.zeros((0, 2))), sweep=False)
    r.op("PadV2", r.real(0, 2), i64([[1, 1], [1, 0]]), r.real())
    for mode in ("REFLECT", "SYMMETRIC"):
        r.op("MirrorPad", r.real(2, 3, 2), i32([[1, 1], [2, 1], [0, 0]]), mode=mode)
        r.op("MirrorPadGrad", r.real(4, 6), i32([[1, 1], [2, 1]]), mode=mode)
    for op, shape in (("SpaceToDepth", (1, 2, 4, 2)), ("DepthToSpace", (1, 1, 2, 8))):
        image = r.real(*shape)
        r.op(op, image, block_size=2)
        r.script(
            op,
            lambda: raw(op, given(image.transpose(0, 3, 1, 2)), block_size=2, data_format="NCHW"),
            lambda: tf.transpose(raw(op, image, block_size=2), [0, 3, 1, 2]),
        )
    r.op("SpaceToBatchND", r.real(2, 3, 2, 2), fixed(i32([2, 3])), i32([[1, 0], [4, 0]]))
    r.op("BatchToSpaceND", r.real(6, 2, 2), fixed(i64([3])), i64([[4, 1]]))
    r.fails("Tile", r.real(2), i32([-1]))
    r.fails("MirrorPad", r.real(2), i32([[2, 0]]), mode="REFLECT")
    r.fails("SplitV", r.real(4), i32([1, 2]), 0, num_split=2)
    r.fails("Unpack", r.real(2), num=3)
    r.fails("ReverseSequence", r.real(1, 2), i32([3]), seq_dim=1)
    r.fails("SpaceToDepth", r.real(1, 3, 2, 1), block_size=2)
    r.fails("BroadcastArgs", i32([2]), i32([3]))


def indices(r: Recorder) -> None:
    x = r.real(2, 3, 4)
    r.op("Gather", r.real(3, 2), i64([[2], [0]]))
    r.op("Gather", WORDS, i32([1, 1]))
    r.op("GatherV2", x, i32([[3, 0], [1, 1]]), -1, batch_dims=1)
    r.op("GatherV2", x, i32([[[0], [1], [2]]] * 2), 2, batch_dims=-1, sweep=False)
    r.op("GatherV2", x, i32([]), 1, sweep=False)
    r.op("GatherNd", x, i32([[[1, 2]], [[0, 0]]]))
    r.op("GatherNd", r.real(2), i64(np.zeros((3, 0))), sweep=False)
    r.op("GatherNd", r.real(2), i32([[5], [1]]), bad_indices_policy="IGNORE", sweep=False)
    r.op("InvertPermutation", i64([2, 0, 1]))
    r.op("OneHot", i32([[0, 3], [-1, 2]]), 3, r.real(), r.real(), axis=1)
    r.op("ScatterNd", i32([[1], [1], [0]]), r.real(3, 2), i32([3, 2]))
    r.op("ScatterNd", i32([[1], [7]]), f32([1, 2]), i32([2]), bad_indices_policy="IGNORE")
    for kind in ("Update", "Add", "Sub", "Min", "Max"):
        r.op(f"TensorScatter{kind}", r.real(2, 2, 2), i64([[1, 0], [0, 1], [1, 0]]), r.real(3, 2))
    r.op("SparseToDense", i32([[0, 1], [1, 0]]), i32([2, 2]), r.real(2), r.real())
    r.op("SparseToDense", i64([2, 0]), i64([3]), r.real(), r.real(), validate_indices=False, sweep=False)
    r.op("DynamicPartition", r.real(2, 2, 2), i32([[2, 0], [2, 2]]), num_partitions=3)
    r.op("DynamicPartition", r.real(2), 1, num_partitions=2, sweep=False)
    r.op("DynamicStitch", [i32(2), i32([[0, 1], [3, 0]])], [r.real(2), r.real(2, 2, 2)])
    r.op("Where", data([[0, 2], [3, 0]]))
    r.op("Where", np.zeros((2, 2), bool))
    r.op("Unique", data([3, 1, 3, 0, 1]))
    r.op("Unique", WORDS.ravel())
    r.op("UniqueWithCounts", data([3, 1, 3, 3]), out_idx=tf.int64)
    r.op("ListDiff", data([1, 2, 3, 2]), data([3, 1]))
    for op in ("LowerBound", "UpperBound"):
        r.op(op, data([[1, 2, 2], [0, 5, 9]]), data([[2, 3], [0, 10]]), out_type=tf.int64)
    r.op("Bucketize", data([[0, 1], [2, 9]]), boundaries=[1, 2.5])
    r.op("Range", data(7), data(-2), data(-3))
    r.op("Range", i64(2), i64(2), i64(1))
    r.op("LinSpace", r.real(), r.real(), 4)
    r.op("LinSpace", r.real(), r.real(), 1, sweep=False)
    r.fails("InvertPermutation", i32([0, 0]))
    r.fails("SparseToDense", i32([1, 0]), i32([2]), f32(1), f32(0))
    r.fails("DynamicPartition", r.real(2), i32([0, 2]), num_partitions=2)
    r.fails("TensorScatterAdd", r.real(2), i32([[2]]), r.real(1))
    r.fails("Range", 3, 0, 1)


def diagonals(r: Recorder) -> None:
    r.op("Diag", r.real(2, 1))
    r.op("DiagPart", r.real(2, 1, 2, 1))
    r.op("MatrixDiag", r.real(2, 2))
    r.op("MatrixDiagPart", r.real(2, 2, 3))
    r.op("MatrixSetDiag", r.real(2, 3, 2), r.real(2, 2))
    r.op("MatrixBandPart", r.real(2, 4, 3), i64(1), i64(-1))
    r.op("MatrixBandPart", r.real(5, 2), 0, 1, sweep=False)
    for align in ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"):
        r.op("MatrixDiagPartV3", r.real(3, 4), i32([-2, 2]), r.real(), align=align, sweep=False)
        r.op("MatrixSetDiagV3", r.real(4, 3), r.real(4, 3), i32([-2, 1]), align=align, sweep=False)
        r.op("MatrixDiagV3", r.real(3, 2), i32([-1, 1]), -1, -1, r.real(), align=align, sweep=False)
    r.op("MatrixDiagV3", r.real(2, 2), 1, -1, 4, r.real())
    r.op("MatrixDiagPartV3", r.real(2, 3, 2), -1, r.real())
    r.op("MatrixSetDiagV3", r.real(2, 3), r.real(1), 2)
    r.fails("MatrixDiagPartV3", r.real(2, 2), 2, r.real())
    r.fails("MatrixDiagV3", r.real(3), 0, 2, 2, r.real())


def array(r: Recorder) -> None:
    layouts(r)
    indices(r)
    diagonals(r)
    r.op("ConjugateTranspose", r.real(2, 3), i32([1, 0]), sweep=False)
    r.op("DynamicStitch", [i32(2), i32([1, 0])], [r.real(2), r.real(2, 2)], sweep=False)
    r.op("TensorScatterUpdate", r.real(3, 2), i32([[2], [0]]), r.real(2, 2), sweep=False)
    r.op("DeepCopy", r.real(2, 3))
    r.op("GuaranteeConst", r.real(2))
    r.op("MatrixDiagPartV2", r.real(3, 3), i32([-1, 1]), data(9))
    r.op("MatrixSetDiagV2", r.real(3, 3), r.real(3, 3), i32([-1, 1]))
    r.op("MatrixDiagV2", r.real(3, 3), i32([-1, 1]), 3, 3, data(9))
    r.script(
        "ParallelConcat",
        lambda: tf.parallel_stack([tf.ensure_shape(given(f32([k, 2])), [2]) for k in (0, 5)]),
    )
    r.op("ParallelDynamicStitch", [i32([2, 0]), i32(1)], [r.real(2, 2), r.real(2)])
    r.op("SpaceToBatch", r.real(1, 3, 2, 2), i32([[1, 0], [0, 2]]), block_size=2)
    r.op("BatchToSpace", r.real(4, 2, 1, 2), i32([[1, 0], [0, 1]]), block_size=2)
    x, patch = f32(r.real(3, 4)), f32(r.real(2, 2))
    for start, kept in (
        ([1, 0], [1, 0]),
        ([5, -1], [1, 0]),
        ([0, 2], [0, 2]),
    ):  # It moves a patch that is outside.
        wanted = x.copy()
        wanted[kept[0] : kept[0] + 2, kept[1] : kept[1] + 2] = patch
        r.script(
            "XlaDynamicUpdateSlice",
            lambda: xla.dynamic_update_slice(given(x), given(patch), given(i32(start))),
            lambda: tf.constant(wanted),
        )
