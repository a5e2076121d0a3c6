"""Builds small graphs, and records beside each what TensorFlow makes of it.

A family of cases is one GraphDef. A node `<case>/want_<k>` is a constant whose attribute `_of` names the
tensor that must equal it; a node `<case>/fails` names one that must be an error. Either may list in `_steps`
the ops to run first. Inputs are placeholders of unknown shape that have defaults.
"""

import inspect
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

Array = np.ndarray
Tensor = Any
Attr = Any
Attrs = dict[str, Attr]
Built = Any  # a tensor or an operation, or a nest of them

DTYPES = [
    tf.as_dtype(name).as_numpy_dtype
    for name in "float32 float64 int32 int64 float16 bfloat16 int8 int16 uint8 uint16 uint32 uint64 "
    "complex64 complex128 bool".split()
]
NO_KERNEL = ("No OpKernel", "No registered", "not in list of allowed values")


class Data(np.ndarray):
    """An input of the dtype that a sweep varies."""


class Fixed(np.ndarray):
    """An input that TensorFlow needs to know before a run, or that has no derivative."""


def data(values: object, dtype: type = np.float32) -> Data:
    return np.asarray(values, dtype).view(Data)


def fixed(values: Array) -> Fixed:
    return values.view(Fixed)


def words(values: object) -> Array:
    return np.asarray(values, object)


def i32(values: object) -> Array:
    return np.asarray(values, np.int32)


def i64(values: object) -> Array:
    return np.asarray(values, np.int64)


def f32(values: object) -> Array:
    return np.asarray(values, np.float32)


def given(value: object) -> Tensor:
    if isinstance(value, list):
        return [given(item) for item in value]
    array = i32(value) if type(value) is int else np.asarray(value)
    default = tf.constant(array, tf.string if array.dtype == object else None, name="c")
    return default if isinstance(value, Fixed) else tf.placeholder_with_default(default, None, name="x")


def raw(op: str, *inputs: Tensor, **attrs: object) -> Built:
    """An op with its inputs in order."""
    function = getattr(tf.raw_ops, op)
    return function(**dict(zip(inspect.signature(function).parameters, inputs, strict=False)), **attrs)


class Recorder:
    def __init__(self, all_dtypes: bool) -> None:
        self.all_dtypes = all_dtypes
        self.graph_def = tf.GraphDef()
        self.counts: Counter[str] = Counter()
        self.random = np.random.default_rng(0)

    def real(self, *shape: int, low: float = -3, high: float = 3) -> Data:
        return data(np.round(self.random.uniform(low, high, shape), 2))

    def positive(self, *shape: int) -> Data:
        return self.real(*shape, low=1, high=4)

    def op(
        self, op: str, *inputs: object, sweep: bool = True, in_float32: bool = False, **attrs: object
    ) -> None:
        """With `all_dtypes`, also for each dtype that TensorFlow has the op for.

        `in_float32` is for an op that computes in that dtype, so that a float64 result has no more digits.
        """
        self.script(op, lambda: raw(op, *map(given, inputs), **attrs))
        if not (self.all_dtypes and sweep and any(isinstance(x, Data) for x in tf.nest.flatten(inputs))):
            return
        for dtype in DTYPES:
            converted = tf.nest.map_structure(lambda x: convert(x, dtype), list(inputs))
            name = f"{op}.{tf.as_dtype(dtype).name}"
            # TensorFlow rounds each step of a 16-bit convolution, so its float32 result is truer.
            is_rounded = "Conv" in op and tf.as_dtype(dtype).is_floating and tf.as_dtype(dtype).size == 2
            reference = partial(through_float32, op, converted, dtype, attrs) if is_rounded else None
            build = partial(applied, op, converted, attrs, in_float32 and dtype == np.float64)
            self.script(name, build, reference, optional=True)

    def fails(self, op: str, *inputs: object, **attrs: object) -> None:
        self.script(op, lambda: raw(op, *map(given, inputs), **attrs), must_fail=True)

    def script(
        self,
        name: str,
        build: Callable[[], Built],
        reference: Callable[[], Built] | None = None,
        optional: bool = False,
        must_fail: bool = False,
    ) -> None:
        """`build` gives the operations to run in turn and the tensors to compare.

        TensorFlow runs `reference` in its place, where it has no kernel for it on the CPU.
        """
        self.counts[name] += 1
        scope = f"{name}.{self.counts[name]}"
        try:
            graph, steps, tensors = built(scope, build)
            values = evaluate(*(built(scope, reference) if reference else (graph, steps, tensors)))
        except (TypeError, ValueError, tf.errors.OpError) as error:
            if optional:
                return
            if not (must_fail and isinstance(error, tf.errors.OpError)) or any(
                part in str(error) for part in NO_KERNEL
            ):
                raise RuntimeError(f"{scope}: {error}") from None
            values = None
        if must_fail and values is not None:
            raise RuntimeError(f"{scope} does not fail in TensorFlow")
        with graph.as_default():
            marks = [tf.no_op(f"{scope}/fails")] if values is None else []
            marks += [
                tf.constant(value, tensors[k].dtype.base_dtype, name=f"{scope}/want_{k}").op
                for k, value in enumerate(values or [])
            ]
        for mark, target in zip(marks, tensors or steps[-1:], strict=False):
            mark._set_attr("_of", tf.AttrValue(s=target.name.encode()))
        if steps and tensors:
            names = [step.name.encode() for step in steps]
            marks[0]._set_attr("_steps", tf.AttrValue(list=tf.AttrValue.ListValue(s=names)))
        self.graph_def.MergeFrom(graph.as_graph_def())


def convert(value: object, dtype: type) -> object:
    if not isinstance(value, Data):
        return value
    array = np.asarray(value)
    if tf.as_dtype(dtype).is_complex:
        return (array + 0.5j * np.flip(array)).astype(dtype)
    if not tf.as_dtype(dtype).is_floating:
        array = np.nan_to_num(array, posinf=5, neginf=-5)
    return (np.abs(array) if tf.as_dtype(dtype).is_unsigned else array).astype(dtype)


def applied(op: str, inputs: list[Array], attrs: dict[str, object], narrows: bool) -> Built:
    result = raw(op, *map(given, inputs), **attrs)
    return tf.cast(result, tf.float32) if narrows else result


def through_float32(op: str, inputs: list[Array], dtype: type, attrs: dict[str, object]) -> Tensor:
    widened = (x.astype(np.float32) if x.dtype == dtype else x for x in inputs)
    return tf.cast(raw(op, *widened, **attrs), dtype)


def built(scope: str, build: Callable[[], Built]) -> tuple[Any, list[Any], list[Tensor]]:
    with tf.Graph().as_default() as graph, tf.name_scope(scope):
        results = tf.nest.flatten(build())
    steps = [result for result in results if isinstance(result, tf.Operation)]
    return graph, steps, [result for result in results if not isinstance(result, tf.Operation)]


def evaluate(graph: Any, steps: list[Any], tensors: list[Tensor]) -> list[Array]:  # noqa: ANN401
    config = tf.ConfigProto()
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Session(graph=graph, config=config) as session:
        for step in steps:
            session.run(step)
        return list(session.run(tensors))
