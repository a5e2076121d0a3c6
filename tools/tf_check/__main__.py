"""Compare fuseflow with TensorFlow. `./dev tensorflow` installs it and calls this.

record FOLDER [--all-dtypes]   write the cases that tests/catalog runs, with TensorFlow's results
models FOLDER                  write the SavedModels and the checkpoints that tests/train loads
replay FOLDER                  run and read in TensorFlow the graphs and files that the tests exported
"""

import argparse
import os
import sys
from pathlib import Path

os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf import text_format

from tools.tf_check import (
    array_cases,
    image_cases,
    math_cases,
    models,
    nn_cases,
    random_cases,
    saved_models,
    sequence_cases,
    sparse_cases,
    state_cases,
    text_cases,
)
from tools.tf_check.recorder import Recorder, evaluate

FAMILIES = (
    math_cases.math,
    math_cases.reduce,
    math_cases.linalg,
    array_cases.array,
    nn_cases.nn,
    nn_cases.cells,
    state_cases.state,
    state_cases.control,
    sequence_cases.sequence,
    image_cases.image,
    random_cases.stateless,
    sparse_cases.sparse,
    text_cases.text,
    text_cases.tables,
)


def record(folder: Path, all_dtypes: bool) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    for family in FAMILIES:
        recorder = Recorder(all_dtypes)
        family(recorder)
        (folder / f"{family.__name__}.pb").write_bytes(
            recorder.graph_def.SerializeToString(deterministic=True)
        )
    return 0


def disagreement(path: Path) -> str | None:
    """An exported graph marks its results as the recorded cases do."""
    graph_def = tf.GraphDef()
    text_format.Parse(path.read_text(), graph_def) if path.suffix == ".pbtxt" else graph_def.ParseFromString(
        path.read_bytes()
    )
    marks = [node for node in graph_def.node if "_of" in node.attr]
    try:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(graph_def, name="")
        steps = [name.decode() for name in marks[0].attr["_steps"].list.s]
        results = evaluate(graph, steps, [mark.attr["_of"].s.decode() for mark in marks])
    except (ValueError, tf.errors.OpError) as error:
        return str(error)[:500]
    for mark, result in zip(marks, results, strict=True):
        theirs, ours = np.asarray(result), tf.make_ndarray(mark.attr["value"].tensor)
        is_inexact = np.issubdtype(ours.dtype, np.inexact)
        if theirs.shape != ours.shape or not (
            np.allclose(theirs, ours, 1e-4, 1e-5, True) if is_inexact else (theirs == ours).all()
        ):
            return f"{mark.attr['_of'].s.decode()} is {theirs}, but fuseflow gives {ours}"
    return None


def replay(folder: Path) -> int:
    models.check_files(folder / "files")
    paths = sorted(folder.glob("*.pb*"))
    faults = [f"{path.name}: {fault}" for path in paths if (fault := disagreement(path))]
    print(*faults, f"{len(paths) - len(faults)} passed, {len(faults)} failed", sep="\n")
    return int(bool(faults) or not paths)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=("record", "models", "replay"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--all-dtypes", action="store_true")
    arguments = parser.parse_args()
    if arguments.command == "models":
        saved_models.write(arguments.folder)
        return 0
    tf.disable_v2_behavior()
    return (
        record(arguments.folder, arguments.all_dtypes)
        if arguments.command == "record"
        else replay(arguments.folder)
    )


if __name__ == "__main__":
    sys.exit(main())
