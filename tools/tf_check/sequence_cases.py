"""Cases for tensor lists, and for the functions that TensorFlow 2 loops and branches with."""

from collections.abc import Callable
from functools import partial

import tensorflow.compat.v1 as tf

from tools.tf_check.recorder import Built, Recorder, Tensor, f32, given, i32, i64, raw, words
from tools.tf_check.state_cases import in_form

ROWS = f32([[1, 2], [3, 4], [5, 6.5]])
UNKNOWN = i32(-1)


def listed() -> Tensor:
    return raw("TensorListFromTensor", given(ROWS), given(i32([2])))


def stacked(items: Tensor, dtype: object = tf.float32) -> Tensor:
    return raw("TensorListStack", items, given(UNKNOWN), element_dtype=dtype)


def item(items: Tensor, index: int) -> Tensor:
    return raw("TensorListGetItem", items, given(index), given(UNKNOWN), element_dtype=tf.float32)


def reserved(shape: object) -> Tensor:
    return raw("TensorListReserve", given(i32(shape)), given(3), element_dtype=tf.float32)


def reading() -> Built:
    items = listed()
    return [
        item(items, 2),
        raw("TensorListGather", items, given(i32([2, 0])), given(UNKNOWN), element_dtype=tf.float32),
        raw("TensorListLength", items),
        raw("TensorListElementShape", items, shape_type=tf.int64),
    ]


def versions() -> Built:
    """A list is a value: each of these sees only its own changes."""
    first = listed()
    second, third = (raw("TensorListSetItem", first, given(k), given(f32([k, 9]))) for k in (0, 1))
    longer = raw("TensorListSetItem", third, given(4), given(f32([7, 8])), resize_if_index_out_of_bounds=True)
    return [stacked(items) for items in (first, second, third, longer)]


def unset_items() -> Built:
    partly = raw("TensorListSetItem", reserved([-1]), given(1), given(f32([1, 2])))
    resized = [raw("TensorListResize", listed(), given(size)) for size in (0, 2, 4)]
    return [item(reserved([2]), 0), stacked(partly), *map(stacked, resized)]


def stack() -> Built:
    items = raw("EmptyTensorList", given(UNKNOWN), given(2), element_dtype=tf.float32)
    for row in (ROWS[0], ROWS):
        items = raw("TensorListPushBack", items, given(row))
    rest, last = raw("TensorListPopBack", items, given(UNKNOWN), element_dtype=tf.float32)
    return [last, stacked(rest)]


def scattering() -> Built:
    rows, places, shape = given(ROWS), given(i32([3, 0, 1])), given(i32([2]))
    return [
        stacked(raw("TensorListScatter", rows, places, shape)),
        stacked(raw("TensorListScatterV2", rows, places, shape, given(5))),
        stacked(raw("TensorListScatterIntoExistingList", listed(), rows[:2], given(i32([2, 0])))),
    ]


def splitting() -> Built:
    items = raw("TensorListSplit", given(ROWS), given(i32([-1, 2])), given(i64([1, 0, 2])))
    joined = raw("TensorListConcatV2", items, given(UNKNOWN), given(i64([])), element_dtype=tf.float32)
    return [item(items, 2), *joined, *raw("TensorListConcat", items, element_dtype=tf.float32)]


def arithmetic() -> Built:
    return [stacked(raw("AddN", [listed(), listed()])), stacked(raw("ZerosLike", listed()))]


def of_strings() -> Built:
    items = raw("TensorListFromTensor", given(words(["a", "bc"])), given(i32([])))
    return stacked(raw("TensorListPushBack", items, tf.strings.as_string(given(7))), tf.string)


def mapping() -> Built:
    return tf.map_fn(lambda row: row * tf.reduce_sum(row), given(ROWS))


def scanning() -> Built:
    return tf.scan(lambda state, row: tf.tanh(0.3 * state + 0.1 * row), given(ROWS), reverse=True)


def projecting(transposes: bool) -> Built:
    """The product of each step with fixed weights can leave the loop, unless it transposes."""
    steps, weights = (tf.ensure_shape(given(x), x.shape) for x in (ROWS[:, None], ROWS[:2] / 9))
    return tf.scan(
        lambda state, row: tf.tanh(tf.matmul(row, weights, transpose_b=transposes) - state), steps, steps[0]
    )


def projecting_by_variable(writes: bool) -> Built:
    v = tf.Variable(ROWS[:2], use_resource=True)

    def step(row: Tensor) -> Tensor:
        product = row @ v
        with (
            tf.control_dependencies([product]),
            tf.control_dependencies([v.assign_add(ROWS[1:])] if writes else []),
        ):
            return tf.identity(product)

    return [
        v.initializer,
        tf.map_fn(step, tf.ensure_shape(given(ROWS[:, None]), [3, 1, 2]), parallel_iterations=1),
    ]


def choosing(index: int) -> Built:
    x = given(ROWS)
    return tf.switch_case(given(index), [lambda: x * x, lambda: -x, lambda: x + 1])


def choosing_effects() -> Built:
    v = tf.Variable(1.0, use_resource=True)
    step = tf.switch_case(given(1), [partial(v.assign_add, amount) for amount in (1.0, 10.0)])
    return [v.initializer, step.op, v.read_value()]


def choosing_reads() -> Built:
    v, x = tf.Variable(3.0, use_resource=True), given(ROWS)
    return [v.initializer, tf.switch_case(given(1), [lambda: x + v, lambda: x * x * v])]


def sequence(r: Recorder) -> None:
    for script in (reading, versions, unset_items, stack, scattering, splitting, arithmetic, of_strings):
        r.script(script.__name__, script)
    faults: list[Callable[[], Built]] = [
        lambda: item(listed(), 3),
        lambda: item(reserved(-1), 0),
        lambda: stacked(raw("TensorListSetItem", listed(), given(0), given(ROWS))),
        lambda: stacked(raw("TensorListResize", listed(), given(-1))),
        lambda: stacked(raw("TensorListSplit", given(ROWS), given(UNKNOWN), given(i64([1, 1])))),
    ]
    for fault in faults:
        r.script("bad_list", fault, must_fail=True)
    for script in (mapping, scanning, choosing_effects, choosing_reads):
        r.script(script.__name__, partial(in_form, True, script))
    for flag in (False, True):
        for looping in (projecting, projecting_by_variable):
            r.script("projecting", partial(in_form, True, partial(looping, flag)))
    for index in (0, 1, 2, -1):
        r.script("choosing", partial(in_form, True, partial(choosing, index)))
