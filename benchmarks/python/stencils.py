"""Time the `blur` and `harris` of benchmarks/loops/images.cpp in Halide, on one thread.

For each name on the command line, it tries several schedules and prints the microseconds of the fastest.
"""

import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import halide as hl
import numpy as np

SIDE = 2048
LANES = hl.get_host_target().natural_vector_size(hl.Float(32))
x, y = hl.Var("x"), hl.Var("y")

Siblings = list[hl.Func]  # Stages that one loop can compute.

# A pipeline's output, and each choice of the stages to keep in rings. The other stages are inlined.
Stages = tuple[hl.Func, list[list[Siblings]]]


def stage(value: hl.Expr) -> hl.Func:
    function = hl.Func()
    function[x, y] = value
    return function


def blur(image: hl.ImageParam) -> Stages:
    sums = stage((image[x, y] + image[x + 1, y] + image[x + 2, y]) * hl.f32(1 / 3))
    return stage((sums[x, y] + sums[x, y + 1] + sums[x, y + 2]) * hl.f32(1 / 3)), [[], [[sums]]]


def harris(image: hl.ImageParam) -> Stages:
    def smoothed(tap: Callable[[int], hl.Expr]) -> hl.Func:
        return stage(tap(0) + 2 * tap(1) + tap(2))

    dx = smoothed(lambda i: image[x + 2, y + i] - image[x, y + i])
    dy = smoothed(lambda j: image[x + j, y + 2] - image[x + j, y])
    products = [stage(dx[x, y] * dx[x, y]), stage(dy[x, y] * dy[x, y]), stage(dx[x, y] * dy[x, y])]
    columns = [stage(each[x, y] + each[x, y + 1] + each[x, y + 2]) for each in products]
    xx, yy, xy = (each[x, y] + each[x + 1, y] + each[x + 2, y] for each in columns)
    response = stage(xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy))
    return response, [[[dx, dy]], [products], [[dx, dy], columns], [products, columns]]


PIPELINES = {"blur": (blur, 2), "harris": (harris, 4)}  # with how much larger the input is


def schedules(define: Callable[[hl.ImageParam], Stages]) -> Iterator[hl.Callable]:
    image = hl.ImageParam(hl.Float(32), 2)
    for choice, lanes in product(range(len(define(image)[1])), (LANES, 2 * LANES)):
        output, choices = define(image)
        output.vectorize(x, lanes)
        for first, *others in choices[choice]:
            for ring in (first, *others):
                ring.store_root().compute_at(output, y).vectorize(x, lanes)
            for ring in others:
                ring.compute_with(first, x)
        yield output.compile_to_callable([image])


def main() -> None:
    for name in sys.argv[1:]:
        define, halo = PIPELINES[name]
        image = np.random.default_rng(0).random((SIDE + halo, SIDE + halo), dtype=np.float32)
        memory = np.empty(SIDE * SIDE + LANES, dtype=np.float32)
        aligned = memory[-memory.ctypes.data // 4 % LANES :][: SIDE * SIDE].reshape(SIDE, SIDE)
        calls = (partial(schedule, hl.Buffer(image), hl.Buffer(aligned)) for schedule in schedules(define))
        print(name, "halide", min(min(timeit.repeat(call, number=1, repeat=15)) for call in calls) * 1e6)


if __name__ == "__main__":
    main()
