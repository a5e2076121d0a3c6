"""Cases for variables, optimizers and control flow."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import function

from tools.tf_check.recorder import Array, Built, Recorder, Tensor, f32, given, i32, i64, raw, words


def variable(value: Array, resource: bool) -> Tensor:
    return tf.Variable(np.asarray(value), use_resource=resource, name="v")


def handle(v: Tensor) -> Tensor:
    return v.handle if hasattr(v, "handle") else v._ref()


def updated(
    op: str, resource: bool, values: list[Array], inputs: tuple[object, ...], attrs: dict[str, object]
) -> Built:
    """The variables after two steps."""
    variables = [variable(value, resource) for value in values]
    step = tf.group(raw(op, *map(handle, variables), *map(given, inputs), **attrs))
    return [tf.variables_initializer(variables), step, step, *(v.read_value() for v in variables)]


def update(r: Recorder, op: str, values: list[Array], *inputs: object, **attrs: object) -> None:
    on_resources = f"{op}VariableOp" if op.startswith("Assign") else f"Resource{op}"
    for name, resource in ((op, False), (on_resources, True)):
        r.script(name, partial(updated, name, resource, values, inputs, attrs))


def unordered_scatters(resource: bool) -> Built:
    v = variable(f32([1, 2, 3]), resource)
    both = [tf.scatter_add(v, i32([index]), f32([10])) for index in (0, 2)]
    return [v.initializer, tf.group(both), v.read_value()]


def initialized(resource: bool) -> Built:
    a, b = variable(f32(1), resource), variable(f32(2), resource)
    return [a.initializer, tf.is_variable_initialized(a), tf.is_variable_initialized(b)]


def resource_queries() -> Built:
    v = variable(f32([[1, 2, 3], [4, 5, 6]]), True)
    gather = partial(raw, "ResourceGather", v.handle, dtype=tf.float32)
    return [
        v.initializer,
        raw("VariableShape", v.handle),
        gather(given(i32([1, 1]))),
        gather(i32([[2], [0]]), batch_dims=1),
        raw("ResourceGatherNd", v.handle, given(i32([[1, 2], [0, 0]])), dtype=tf.float32),
    ]


def shared_name() -> Built:
    first, second = (raw("VarHandleOp", dtype=tf.float32, shape=[], shared_name="shared") for _ in range(2))
    return [raw("AssignVariableOp", first, f32(5)), raw("ReadVariableOp", second, dtype=tf.float32)]


def old_variable() -> Built:
    v = raw("Variable", shape=[], dtype=tf.float32)
    chained = raw(
        "AssignAdd", raw("Assign", raw("RefIdentity", v), f32([1, 2]), validate_shape=False), f32([3, 4])
    )
    return [chained.op, tf.identity(v)]


def state(r: Recorder) -> None:
    w, slot, g = r.real(3, 2), r.positive(3, 2), r.real(3, 2)
    rate, decay, tiny = f32(0.1), f32(0.9), f32(1e-3)
    for op in ("Assign", "AssignAdd", "AssignSub"):
        update(r, op, [w], g)
    for kind in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
        update(r, f"Scatter{kind}", [w], i32([2, 0, 2]), r.positive(3, 2))
    update(r, "Assign", [words(["a", "b"])], words(["longer", ""]))
    update(r, "ScatterDiv", [i32([100, -100])], i64([[1]]), i32(3))
    for kind in ("Update", "Add", "Sub"):
        update(r, f"ScatterNd{kind}", [w], i32([[2, 1], [0, 0]]), r.real(2))
    update(r, "StridedSliceAssign", [w], i32([2]), i32([0]), i32([-1]), r.real(2, 2))
    update(r, "ApplyGradientDescent", [w], rate, g)
    update(r, "ApplyAdadelta", [w, slot, slot], rate, decay, tiny, g)
    update(r, "ApplyRMSProp", [w, slot, g], rate, decay, f32(0.5), tiny, g)
    update(r, "SparseApplyRMSProp", [w, slot, g], rate, decay, f32(0.5), tiny, g, i32([1, 0, 1]))
    for flag in (False, True):
        update(r, "ApplyMomentum", [w, slot], rate, g, decay, use_nesterov=flag)
        update(r, "ApplyAdagrad", [w, slot], rate, g, update_slots=flag)
        update(
            r, "ApplyAdam", [w, g, slot], decay, f32(0.8), rate, decay, f32(0.99), tiny, g, use_nesterov=flag
        )
        update(r, "ApplyFtrl", [w, slot, g], g, rate, f32(2), rate, f32(-0.6), multiply_linear_by_lr=flag)
        update(r, "SparseApplyMomentum", [w, slot], rate, g, i32([1, 0, 1]), decay, use_nesterov=flag)
        update(r, "SparseApplyAdagrad", [w, slot], rate, g, i64([1, 0, 1]), update_slots=flag)
        r.script("unordered_scatters", partial(unordered_scatters, flag))
        r.script("initialized", partial(initialized, flag))
    for script in (resource_queries, shared_name, old_variable):
        r.script(script.__name__, script)
    r.script(
        "ApplyGradientDescent",
        partial(updated, "ApplyGradientDescent", False, [w], (rate, r.real(1, 2)), {}),
        must_fail=True,
    )


def nested() -> Built:
    def outer(i: Tensor, x: Tensor) -> Built:
        inner = lambda: tf.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, y * 1.5), (0, x))[1]  # noqa: E731
        return i + 1, tf.cond(tf.equal(i % 2, 0), inner, lambda: x - 1)

    return tf.while_loop(lambda i, _: i < 5, outer, (0, given(f32([1, 2]))))


def no_iterations() -> Built:
    divisor = tf.reshape(given(0), [])
    return tf.while_loop(lambda i: i < divisor, lambda i: (i + 1 // divisor,), (0,))


def swapping() -> Built:
    return tf.while_loop(
        lambda i, *_: i < 3, lambda i, a, b, _: (i + 1, b, a, 7.0), (0, given(f32(1)), given(f32(2)), 0.0)
    )


def counting() -> Built:
    v = variable(f32(0), True)

    def body(i: Tensor) -> Built:
        bump = tf.cond(i > 1, lambda: v.assign_add(1.0).read_value(), lambda: v.read_value())
        with tf.control_dependencies([bump]):
            return (i + 1,)

    return [v.initializer, tf.group(tf.while_loop(lambda i: i < 5, body, (0,))), v.read_value()]


def loop_gradient() -> Built:
    x, w = tf.constant(f32([[1, 2], [3, 4], [5, 6]])), given(f32([0.5, -0.25]))

    def step(h: Tensor, row: Tensor) -> Tensor:
        return tf.cond(row[0] > 2, lambda: tf.tanh(h * w + row), lambda: h * row)

    states = tf.scan(lambda h, row: tf.reshape(step(h, row), [2]), x, tf.ones(2))
    return [states, *tf.gradients(states * states, [x, w])]


def arrays() -> Built:
    empty = tf.TensorArray(tf.float32, 0, element_shape=[2])
    growing = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[2]).write(2, given(f32([1, 2])))
    pieces = tf.TensorArray(tf.int32, 3, infer_shape=False).split(given(i32([[1], [2], [3]])), [2, 0, 1])
    return [empty.stack(), growing.size(), growing.stack(), pieces.concat()]


def rows() -> Built:
    items = tf.TensorArray(tf.float32, 2).unstack(given(f32([[1, 2], [3, 4]])))
    return items.read(0) * items.read(1)


def powers() -> Built:
    v = variable(f32(1.5), True)
    body = lambda i, x: (i + 1, tf.sin(x * v))  # noqa: E731
    return [v.initializer, tf.while_loop(lambda i, _: i < 3, body, (0, given(f32([1, 2]))))[1]]


def closing() -> Built:
    stack = raw("StackV2", 1, elem_type=tf.int32)
    with tf.control_dependencies([raw("StackPushV2", stack, given(4))]):
        popped = raw("StackPopV2", stack, elem_type=tf.int32)
    with tf.control_dependencies([popped]):
        closed = [raw("StackCloseV2", stack), tf.TensorArray(tf.int32, 1).close()]
    with tf.control_dependencies(closed):
        return tf.identity(popped)


def reference_in_loop() -> Built:
    v = variable(f32(1), False)

    def body(i: Tensor) -> Built:
        with tf.control_dependencies([tf.cond(i > 0, lambda: tf.assign_add(v, 2.0), lambda: 0.0)]):
            return (i + 1,)

    return [v.initializer, tf.group(tf.while_loop(lambda i: i < 3, body, (0,))), v.read_value()]


def calls() -> Built:
    v = variable(f32([3, 1, 2]), True)

    def best(x: Tensor) -> Built:
        values, places = tf.math.top_k(x, 2)
        return values, places, tf.split(x, 3)[2]

    def outer(x: Tensor) -> Built:
        v.assign_add(x)
        return tf.function(best)(v.read_value())

    double = function.Defun(tf.float32, func_name="double")(lambda x: x * 2)
    return [v.initializer, tf.function(outer)(given(f32([0, 5, 0]))), double(given(f32(4)))]


def branching() -> Built:
    v, x = variable(f32(2), True), given(f32([1, 2]))
    pure = tf.cond(x[0] > 0, lambda: x * 3, lambda: -x)
    return [v.initializer, pure, tf.cond(x[0] < 0, lambda: x, lambda: x * v.assign_add(1.0))]


def pure_call() -> Built:
    return tf.function(lambda x: x + 1)(given(f32(1)))


def in_form(functional: bool, script: Callable[[], Built]) -> Built:
    tf.enable_control_flow_v2() if functional else tf.disable_control_flow_v2()
    try:
        return script()
    finally:
        tf.disable_control_flow_v2()


def control(r: Recorder) -> None:
    for script in (nested, no_iterations, swapping, counting, branching, powers):
        for functional in (False, True):
            r.script(script.__name__, partial(in_form, functional, script))
    for script in (loop_gradient, arrays, rows, closing, reference_in_loop, calls, pure_call):
        r.script(script.__name__, script)
    for value in (f32(0), i32(2), np.array(b""), f32([0]), f32([])):
        r.op("ToBool", value)
    r.op("CheckNumerics", r.real(2), message="fine")
    r.fails("CheckNumerics", f32([1, np.inf]), message="broken")
    r.fails("Assert", np.array(False), [np.array(b"broken"), f32([1, 2])])
    twice = lambda: tf.TensorArray(tf.int32, 1).write(0, 1).write(0, 2).read(0)  # noqa: E731
    r.script("written_twice", twice, must_fail=True)
