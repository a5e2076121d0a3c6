"""Each framework's fastest way to run a formula on one thread. A framework is imported only when used.

Every function takes the formula's name, its inputs, and how many leading inputs the results replace.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.python.formulas import Array, Formula, Formulas, Tensor


@dataclass(frozen=True)
class Variant:
    step: Callable[[], object]
    first_results: list[Tensor]  # of one step from the given inputs


def jax_variants(formula: str, inputs: list[Array], state: int, waits: bool = True) -> dict[str, Variant]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    formulas = Formulas(
        **{
            name: getattr(jnp, name)
            for name in ("exp", "log", "sqrt", "square", "tanh", "transpose", "where")
        },
        conv_bias=lambda x, w, bias: (
            jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
            + bias
        ),
        erf=jax.lax.erf,
        relu=jax.nn.relu,
        rsqrt=jax.lax.rsqrt,
        reduce_max=jnp.max,
        reduce_mean=jnp.mean,
        reduce_sum=jnp.sum,
    )
    compute: Formula = getattr(formulas, formula)
    compiled = jax.jit(compute, donate_argnums=tuple(range(state)))
    arguments = [jnp.array(array) for array in inputs]

    def step() -> Tensor:
        results = compiled(*arguments)
        if waits:
            results[0].block_until_ready()
        arguments[:state] = results[:state]
        return results

    return {"jax": Variant(step, step())}


def torch_variants(formula: str, inputs: list[Array], state: int, device: str = "cpu") -> dict[str, Variant]:
    import torch
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if device == "cpu" and not pick_vec_isa():
        raise RuntimeError("torch.compile cannot build SIMD code here, so its times would mislead")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    names = ("erf", "exp", "log", "relu", "rsqrt", "sqrt", "square", "tanh", "where")
    formulas = Formulas(
        **{name: getattr(torch, name) for name in names},
        conv_bias=lambda x, w, bias: torch.conv2d(
            x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), bias, padding=w.shape[0] // 2
        ).permute(0, 2, 3, 1),
        transpose=torch.t,
        reduce_max=torch.amax,
        reduce_mean=torch.mean,
        reduce_sum=torch.sum,
    )
    compute: Formula = getattr(formulas, formula)

    def update(*arguments: Tensor) -> list[Tensor]:
        results = compute(*arguments)
        return [old.copy_(new) for old, new in zip(arguments, results, strict=False)] if state else results

    # torch keeps its compilations on the code object. Shared, each call would search all workloads' guards.
    update.__code__ = update.__code__.replace()
    compiled = torch.compile(update, fullgraph=True, dynamic=False)
    tensors = [torch.tensor(array, device=device) for array in inputs]
    return {"torch": Variant(lambda: compiled(*tensors), compiled(*tensors))}


def one_thread_session() -> tuple[Any, Any]:
    """TensorFlow 1's API, and a Session on a new graph that runs kernels on the calling thread."""
    import tensorflow.compat.v1 as tf

    config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    return tf, tf.Session(graph=tf.Graph(), config=config)


def tensorflow_variants(formula: str, inputs: list[Array], state: int) -> dict[str, Variant]:
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    tf, session = one_thread_session()
    names = ("erf", "exp", "log", "rsqrt", "sqrt", "square", "tanh", "transpose")
    formulas = Formulas(
        **{name: getattr(tf, name) for name in (*names, "reduce_max", "reduce_mean", "reduce_sum")},
        conv_bias=lambda x, w, bias: tf.nn.bias_add(tf.nn.conv2d(x, w, 1, "SAME"), bias),
        relu=tf.nn.relu,
        where=tf.where_v2,
    )
    compute: Formula = getattr(formulas, formula)
    with session.graph.as_default():
        variables = [tf.Variable(array) for array in inputs[:state]]
        feeds = {tf.placeholder(tf.float32, array.shape): array for array in inputs[state:]}
        results = compute(*(variable.read_value() for variable in variables), *feeds)
        with tf.control_dependencies(results):
            writes = [old.assign(new, read_value=False) for old, new in zip(variables, results, strict=False)]
        session.run(tf.variables_initializer(variables))

    # The public make_callable falls back to Session.run when there are feeds.
    call = session._make_callable_from_options(
        CallableOptions(
            feed=[placeholder.name for placeholder in feeds],
            fetch=[] if state else [result.name for result in results],
            target=[write.name for write in writes],
        )
    )
    fed = list(feeds.values())
    first_results = call(*fed) or session.run(variables)
    variants = {"tf": Variant(lambda: call(*fed), first_results)}
    if formula == "scalar_diamond":
        variants["tf_run"] = Variant(lambda: session.run(results, feeds), session.run(results, feeds))
    return variants


def tensorflow_model(graph: Path, feeds: dict[str, Array], fetches: list[str]) -> Variant:
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    tf, session = one_thread_session()
    with session.graph.as_default():
        tf.import_graph_def(tf.GraphDef.FromString(graph.read_bytes()), name="")
    call = session._make_callable_from_options(CallableOptions(feed=list(feeds), fetch=fetches))
    fed = list(feeds.values())
    return Variant(lambda: call(*fed), call(*fed))


def tensorflow_chain(ops: int) -> dict[str, float]:
    """Microseconds to build a chain of scalar ops, and to run it for the first time."""
    tf, session = one_thread_session()
    with session.graph.as_default(), session:
        start = time.perf_counter()
        offset, factor = tf.placeholder(tf.float32, ()), tf.placeholder(tf.float32, ())
        value = offset
        for _ in range(ops // 2):
            value = value * factor + offset
        built = time.perf_counter()
        session.run(value, {offset: 1.0, factor: 0.5})
        ran = time.perf_counter()
    return {"tf_build": (built - start) * 1e6, "tf_first_run": (ran - built) * 1e6}


FRAMEWORKS: dict[str, Callable[[str, list[Array], int], dict[str, Variant]]] = {
    "jax": jax_variants,
    "torch": torch_variants,
    "tensorflow": tensorflow_variants,
}
