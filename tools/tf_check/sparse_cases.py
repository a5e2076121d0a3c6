"""Cases for ragged and sparse tensors, and for histograms."""

import numpy as np
import tensorflow.compat.v1 as tf

from tools.tf_check.recorder import Recorder, data, f32, i32, i64, words


def ragged(r: Recorder) -> None:
    r.op("RaggedRange", data([2, 5, 8], np.int32), data([6, 5, 1], np.int32), data([1, 1, -3], np.int32))
    r.op("RaggedRange", f32(0), f32([1, -1]), f32(0.4), Tsplits=tf.int32)
    r.op("RaggedRange", i64([]), i64([]), i64(1))
    r.fails("RaggedRange", 0, 3, 0)
    outer, inner, values = i64([0, 2, 2, 3]), i64([0, 1, 4, 5]), r.real(5, 2)
    r.op("RaggedGather", [outer, inner], values, i32([2, 0, 0]), OUTPUT_RAGGED_RANK=2)
    r.op("RaggedGather", [inner], words(list("abcde")), i64([[1], [2]]), OUTPUT_RAGGED_RANK=2)
    r.fails("RaggedGather", [inner], values, i32([3]), OUTPUT_RAGGED_RANK=1)
    r.op("RaggedTensorToSparse", [outer, inner], values)
    r.op("RaggedTensorToSparse", [i32([0])], words([]))
    r.fails("RaggedTensorToSparse", [i64([0, 9])], values)
    splits = ["ROW_SPLITS"] * 2
    for shape in (-1, [2, 3, 2, 2], [-1, 1, -1, 2]):
        r.op("RaggedTensorToTensor", i64(shape), values, data(9), [outer, inner], row_partition_types=splits)
    r.op("RaggedTensorToTensor", i64(-1), values, r.real(2), [inner], row_partition_types=splits[:1])
    r.op(
        "RaggedTensorToTensor",
        i32([-1, 2]),
        words(list("abcd")),
        words(""),
        [i32(4), i32([0, 0, 0, 2])],
        row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
    )


def histograms(r: Recorder) -> None:
    bins, weights = i32([[1, 1, 5], [0, 2, 1]]), r.real(2, 3)
    places = i64([[0, 0], [0, 2], [1, 0], [1, 1], [2, 0], [2, 2]])
    for is_binary, given in ((False, weights), (False, data(np.zeros(0), np.int64)), (True, data([]))):
        flat = given.ravel()
        r.op("DenseBincount", bins, 3, given, binary_output=is_binary)
        r.op("DenseBincount", i64(bins.ravel()), i64(6), flat, binary_output=is_binary)
        r.op("RaggedBincount", i64([0, 2, 2, 6]), bins.ravel(), 3, flat, binary_output=is_binary)
        r.op("SparseBincount", places, bins.ravel(), i64([3, 3]), 3, flat, binary_output=is_binary)
    r.op("DenseBincount", i32([]), 2, f32([]))
    r.fails("DenseBincount", i32([-1]), 2, f32([]))
    r.op("HistogramFixedWidth", data([[-1, 0, 1.5], [2, 5, 15]]), data([0, 5]), 5)
    r.op("HistogramFixedWidth", i32([1, 2, 3, 7]), i32([0, 7]), 3, dtype=tf.int64)
    r.op("HistogramFixedWidth", f32([]), f32([0, 1]), 2)
    r.fails("HistogramFixedWidth", f32([1]), f32([2, 2]), 2)
    r.fails("HistogramFixedWidth", f32([1]), f32([0, 2]), 0)


def sparse(r: Recorder) -> None:
    places, values, shape = i64([[2, 1], [0, 1], [0, 0]]), r.real(3), i64([4, 2])
    r.op("SparseReorder", places, values, shape)
    for start, size in (([0, 1], [9, 1]), ([5, 0], [1, 2])):
        r.op("SparseSlice", places, values, shape, i64(start), i64(size))
    r.op("SparseReshape", places, shape, i64([2, -1, 2]))
    r.fails("SparseReshape", places, shape, i64([3, 3]))
    r.op("SparseFillEmptyRows", places, values, shape, data(7))
    r.op("SparseFillEmptyRows", i64(np.zeros((0, 2))), words([]), i64([2, 1]), words("?"))
    r.op("SparseTensorDenseAdd", places, values, shape, r.real(4, 2))
    r.op("SparseTensorDenseAdd", i32([[1], [1]]), r.real(2), i32([3]), r.real(3))
    r.fails("SparseTensorDenseAdd", places, values, i64([2, 2]), r.real(2, 2))
    r.op("SparseTensorDenseMatMul", places, values, shape, r.real(2, 3))
    r.op("SparseTensorDenseMatMul", places, values, shape, r.real(3, 4), adjoint_a=True, adjoint_b=True)
    r.fails("SparseTensorDenseMatMul", places, values, i64([2, 2]), r.real(2, 3))
    columns = ([i64([[0, 0], [0, 1], [2, 0]])], [words(list("abc"))], [i64([3, 2])], [i64([[1, 2]] * 3)])
    for is_hashed, buckets in ((False, 0), (True, 0), (True, 100)):
        dtype = tf.int64 if is_hashed else tf.string
        r.op(
            "SparseCross",
            *columns,
            hashed_output=is_hashed,
            num_buckets=buckets,
            hash_key=0xDECAFCAFFE,
            out_type=dtype,
            internal_type=tf.int64,
        )
    ragged(r)
    histograms(r)
