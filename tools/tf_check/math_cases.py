"""Cases for the elementwise ops, the reductions and linear algebra."""

import numpy as np
import tensorflow.compat.v1 as tf

from tools.tf_check.recorder import Recorder, data, f32, fixed, given, i32, i64, raw

NAN, INF = float("nan"), float("inf")


def math(r: Recorder) -> None:
    for op in "Abs Ceil Erf Erfc Exp Expm1 Floor Neg Rint Sigmoid Sign Square".split():
        r.op(op, r.real(2, 5))
    for op in "Asinh Atan Cos Cosh Sin Sinh Tanh".split():
        r.op(op, r.real(2, 5))
    r.op("Round", r.real(2, 5), sweep=False)  # TensorFlow rounds every integer to 0.
    for op in "Acosh Digamma Inv Lgamma Log Log1p Reciprocal Rsqrt Sqrt".split():
        r.op(op, r.positive(7))
    for op in "Acos Asin Atanh Erfinv Ndtri Tan".split():
        r.op(op, r.real(7, low=0.05, high=0.9))
    for op in "IsFinite IsInf IsNan".split():
        r.op(op, data([0, NAN, INF, -INF]))
    for op in (
        "Add AddV2 Atan2 Div DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual "
        "Maximum Minimum Mod Mul "
        "MulNoNan NotEqual RealDiv SquaredDifference Sub TruncateDiv TruncateMod Xdivy Xlog1py Xlogy"
    ).split():
        r.op(op, data([[-3.5], [0], [2]]), data([1, 2, 3.25]))
    for op in "DivNoNan MulNoNan Xdivy Xlog1py Xlogy".split():
        r.op(op, f32([0, 0, INF, 1]), f32([0, INF, 0, 0]))
    for op in "Igamma Igammac Pow".split():
        r.op(op, r.positive(2, 1), r.positive(3))
    for op in "InvGrad ReciprocalGrad RsqrtGrad SigmoidGrad SqrtGrad TanhGrad".split():
        r.op(op, r.positive(5), r.real(5))
        r.op(op, np.array([1 + 2j, 3 - 1j], np.complex64), np.array([2 - 1j, 0.5j], np.complex64))
    for op in "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift".split():
        r.op(op, data([-7, 5, 100, 1], np.int32), data([1, 70, 3, -2], np.int32))
    for op in ("LogicalAnd", "LogicalOr"):
        r.op(op, np.array([[True], [False]]), np.array([True, False]))
    r.op("LogicalNot", np.array([True, False]))
    r.op("Invert", data([-7, 5], np.int32))
    r.op("Polygamma", data([0, 1, 3]), r.positive(3))
    r.op("Zeta", data([2, 3.5]), r.positive(2))
    r.op("Betainc", r.positive(3), r.positive(), data([0, 0.3, 1]))
    r.op("ClipByValue", r.real(2, 3), data(-1), r.positive(2, 3))
    r.op("ApproximateEqual", data([1, 2]), data([1.05, 2.5]), tolerance=0.1)
    r.op("AddN", [r.real(3) for _ in range(4)])
    r.op("AddN", [r.real(3)])
    r.script("AccumulateNV2", lambda: raw("AccumulateNV2", given([r.real(3), r.real(3)]), shape=[3]))
    r.op("Equal", np.array([b"a", b"bc"]), np.array(b"bc"))
    for op in ("Equal", "NotEqual"):
        r.op(op, f32([1, 2]), f32([1, 2, 3]), incompatible_shape_error=False)
        r.op(op, f32([[1], [2]]), f32([1, 2, 3]), incompatible_shape_error=False)
    for condition in (True, [True, False], [[True, False, False], [False, True, True]]):
        r.op("Select", np.array(condition), r.real(2, 3), r.real(2, 3))
    r.op("SelectV2", np.array([True, False]), r.real(3, 1), r.real())
    r.op("SelectV2", np.array([True, False]), np.array([b"a", b"b"]), np.array(b"c"))
    r.fails("Select", np.array([True, False, True]), r.real(2, 3), r.real(2, 3))
    r.fails("AddN", [r.real(3), r.real(1)])
    r.fails("ClipByValue", r.real(2, 3), r.real(3), r.real())

    for dtype in (tf.float16, tf.bfloat16, tf.float64, tf.int8, tf.uint32, tf.int64, tf.complex64, tf.bool):
        r.op("Cast", data([0, 1.5, 2.75, 100.3]), DstT=dtype)
    edges = f32(
        [65504, 65519.9, 65520, 6e-8, 2.9e-8, 3.1e-8, 6.1e-5, 1 + 2**-11, 1 + 3 * 2**-11, -0.0, NAN, -INF]
    )
    for dtype in (tf.float16, tf.bfloat16):
        for truncate in (False, True):
            r.script(
                "Cast",
                lambda: tf.bitcast(
                    raw("Cast", given(np.delete(edges, -2)), DstT=dtype, Truncate=truncate), tf.uint16
                ),
            )
        r.script("Cast", lambda: tf.cast(tf.cast(given(edges), dtype), tf.float32))
    z = (r.real(4) + 1j * r.real(4)).astype(np.complex64).view(np.ndarray)
    for op in "Angle ComplexAbs Conj Cos Exp Expm1 Imag Log Real Sign Sqrt Tanh".split():
        r.op(op, z)
    r.op("Real", z.astype(np.complex128), Tout=tf.float64)
    r.op("Complex", r.real(2, 1), r.real(3))
    r.op("Mul", z, z[::-1])


def reduce(r: Recorder) -> None:
    for op in "EuclideanNorm Max Mean Min Prod Sum".split():
        r.op(op, r.real(2, 3, 2), i32([0, -1]), keep_dims=True)
        r.op(op, r.real(2, 0), i64(1), sweep=False)
    r.op("Sum", (r.real(3, 2) * 1j + 1).astype(np.complex64).view(np.ndarray), i32([0]))
    for op in ("All", "Any"):
        r.op(op, np.array([[True, False], [True, True]]), 1)
    for op in ("ArgMax", "ArgMin"):
        r.op(op, data([[1, 3, 2], [5, 0, 4]]), -1, output_type=tf.int32)
        r.op(op, r.real(3, 2), i64(0), sweep=False)
    for op in ("Cumsum", "Cumprod"):
        r.op(op, r.real(2, 3, 2), 1)
        r.op(op, r.real(2, 3), -1, exclusive=True, reverse=True)
        r.op(op, r.real(0, 2), 0, sweep=False)
    for kind in ("Sum", "Mean", "Prod", "Min", "Max"):
        r.op(f"Segment{kind}", r.real(4, 2), i32([1, 1, 3, 3]))
        r.op(f"Segment{kind}", r.real(0, 2), i64([]), sweep=False)
    for kind in ("Sum", "Prod", "Min", "Max"):
        r.op(f"UnsortedSegment{kind}", r.real(2, 2, 2), i64([[2, -1], [0, 2]]), 4)
    for kind in ("Sum", "Mean", "SqrtN"):
        r.op(f"SparseSegment{kind}", r.real(3, 2), i32([2, 2, 0]), i64([0, 0, 2]))
    r.op("Bincount", i32([1, 1, 3, 9]), 5, r.real(4))
    r.op("Bincount", i32([[1, 1], [3, 0]]), 4, data([]))
    r.op("TopKV2", data([[1, 3, 3, 2], [0, 1, 0, 1]]), 3)
    r.op("TopKV2", r.real(3), 0, index_type=tf.int64, sweep=False)
    r.op("InTopKV2", f32([[1, 2, 2], [3, 1, 2], [NAN, 0, 1], [1, 2, 3]]), i32([1, 1, 2, 7]), 1)
    r.fails("UnsortedSegmentSum", r.real(2), i32([0, 2]), 2)
    r.fails("SegmentSum", r.real(3), i32([0, 1]))
    r.fails("SparseSegmentSum", r.real(3), i32([3]), i32([0]))
    r.fails("Bincount", i32([-1]), 2, f32([]))
    r.fails("Cumsum", r.real(2), 1)
    for reverse in (False, True):
        r.op("NthElement", r.real(2, 5), 1, reverse=reverse)
    r.op("NthElement", i32([3, 1, 3, 1]), 2)
    r.op("NthElement", r.real(0, 2), 0)
    r.fails("NthElement", r.real(3), 3)
    r.op("InTopK", f32([[1, 3, 3], [2, 1, np.nan], [0, 1, 2]]), i32([2, 0, 1]), k=1)
    r.op("ArgMax", np.array([[False, True, True], [False, False, False]]), 1)
    r.op("ArgMin", np.array([True, False, False]), 0)


def linalg(r: Recorder) -> None:
    square = data(r.real(2, 3, 3, low=-1, high=1) + 4 * np.eye(3))
    positive = f32(square @ np.swapaxes(square, 1, 2))
    z = (square + 1j * r.real(2, 3, 3)).astype(np.complex64).view(np.ndarray)
    r.op("MatMul", r.real(3, 2), r.real(4, 3), transpose_a=True, transpose_b=True)
    r.op("BatchMatMul", r.real(2, 2, 3), r.real(2, 3, 2))
    r.op("BatchMatMulV2", r.real(2, 1, 3, 2), r.real(3, 3, 2), adj_x=True)
    r.op("BatchMatMulV2", z, z, adj_x=True, adj_y=True)
    r.op("Cross", r.real(2, 3), r.real(2, 3))
    for equation, *shapes in (
        ("ab,bc->ca", (2, 3), (3, 2)), ("...ij,...jk->...ik", (2, 1, 2, 3), (3, 3, 2)),
        ("ii->i", (3, 3)), ("i->ii", (2,)),
        ("iij,k->k", (2, 2, 3), (2,)), ("a...b->...", (2, 3, 2)),
        (",->", (), ()), ("ab,bc->ac", (2, 0), (0, 3)),
        ("bhqd,bkhd->bhqk", (2, 2, 1, 3), (2, 2, 2, 3)),
    ):  # fmt: skip
        r.op("Einsum", [r.real(*shape) for shape in shapes], equation=equation)
    r.fails("Einsum", [r.real(2, 3), r.real(2, 3)], equation="ab,bc->ac")
    r.op("Cholesky", positive)
    r.op("Cholesky", f32([[1, 2], [2, 1]]))
    r.op("Cholesky", z @ np.conj(np.swapaxes(z, 1, 2)))
    for op in ("MatrixDeterminant", "LogMatrixDeterminant", "MatrixInverse"):
        r.op(op, square)
        r.op(op, z)
        r.op(op, f32(np.zeros((2, 0, 0))))
    r.op("LogMatrixDeterminant", f32([[1, 2], [2, 4]]))
    r.op("MatrixInverse", z, adjoint=True)
    r.op("MatrixSolve", square, r.real(2, 3, 2), adjoint=True)
    for lower in (False, True):
        r.op("MatrixTriangularSolve", square, r.real(3, 2), lower=lower, adjoint=lower)
    # Factors are unique only up to their signs.
    for shape in ((2, 4, 2), (2, 3)):
        x = r.real(*shape)
        for full in (False, True):
            r.script("Qr", lambda: tf.matmul(*raw("Qr", given(x), full_matrices=full)))
            r.script("Svd", lambda: list(map(tf.shape, raw("Svd", given(x), full_matrices=full))))
        r.script("Svd", lambda: list(map(tf.abs, raw("Svd", given(x)))))
    r.script("Svd", lambda: raw("Svd", given(z), compute_uv=False)[0])
    r.script("SelfAdjointEigV2", lambda: list(map(tf.abs, raw("SelfAdjointEigV2", given(f32(square))))))
    r.script("SelfAdjointEigV2", lambda: raw("SelfAdjointEigV2", given(positive), compute_v=False)[0])
    for suffix, lengths in (("", [7]), ("2D", [3, 4]), ("3D", [2, 2, 3])):
        r.op(f"FFT{suffix}", z)
        r.op(f"IFFT{suffix}", z)
        signal = f32(r.real(2, 3, 7))
        r.op(f"RFFT{suffix}", signal, i32(lengths))
        spectrum = np.fft.rfftn(signal, lengths, axes=range(-len(lengths), 0)).astype(np.complex64)
        r.op(f"IRFFT{suffix}", spectrum, i32(lengths))
    r.op("FFT", z[:, :, :1])
    r.op("RFFT", np.arange(6.0), i32([4]), Tcomplex=tf.complex128)
    r.op("Lu", r.real(2, 3, 3))
    r.op("Lu", fixed(f32([[0, 1, 2], [1, 0, 3], [-1, 2, 0]])), output_idx_type=tf.int64)
    r.op("Lu", r.real(0, 2, 2))
    r.fails("Lu", f32([[1, 2], [2, 4]]))
    r.fails("Lu", r.real(2, 3))
    r.op("BatchMatMulV3", r.real(2, 2, 3), r.real(1, 2, 3), Tout=tf.float32, adj_y=True, sweep=False)
    small = (40 * r.real(2, 3, 3)).astype(np.int8)
    r.op("BatchMatMulV3", small, small[0], Tout=tf.int32, adj_x=True, sweep=False)
    r.op("BatchMatMulV3", small.view(np.uint8), small, Tout=tf.int32, sweep=False)
