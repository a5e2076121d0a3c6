"""The SavedModels and the checkpoints for tests/train. This needs TensorFlow 2's behaviour."""

import contextlib
import shutil
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from tools.tf_check.models import BIAS, WEIGHTS
from tools.tf_check.recorder import i32, i64

VOCABULARY = Path("vocabulary.txt")


def dense_layers() -> None:
    """Each computes y = relu(x @ WEIGHTS + BIAS)."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        y = tf.nn.relu(x @ v1.Variable(WEIGHTS, use_resource=False) + v1.Variable(BIAS, use_resource=True))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, "v1", {"x": x}, {"y": y})

    module = tf.Module()
    module.w, module.b = tf.Variable(WEIGHTS), tf.Variable(BIAS)
    layer = tf.function(lambda x: tf.nn.relu(x @ module.w + module.b))
    serve = tf.function(lambda x: {"y": layer(x)}, input_signature=[tf.TensorSpec([None, 2], name="x")])
    tf.saved_model.save(module, "v2", serve)


def text_model() -> None:
    """It is in the text format, and has a vocabulary, and only a local variable."""
    with tf.Graph().as_default(), v1.Session() as session:
        words = v1.placeholder(tf.string, [None], "words")
        lines = tf.lookup.TextFileInitializer(str(VOCABULARY), tf.string, -2, tf.int64, -1)
        first = v1.Variable(np.int64(100), collections=[v1.GraphKeys.LOCAL_VARIABLES])
        ids = first + v1.lookup.StaticHashTable(lines, -1).lookup(words)
        v1.add_to_collection("names_of_variables", "first")
        builder = v1.saved_model.Builder("text")
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"ids": v1.saved_model.predict_signature_def({"words": words}, {"ids": ids})},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=tf.group(v1.tables_initializer(), first.initializer),
        )
        builder.save(as_text=True)


def tables() -> None:
    """It has a vocabulary, a mutable table, a variable of strings, and one that is cut up among shards."""
    module = tf.Module()
    lines = tf.lookup.TextFileInitializer(str(VOCABULARY), tf.string, -2, tf.int64, -1)
    module.ids = tf.lookup.StaticHashTable(lines, 3)
    module.prices = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0)
    module.prices.insert(i64([0, 2]), [1.5, 4.0])
    module.rows = tf.Variable(np.arange(40, dtype=np.float32).reshape(4, 10))
    module.unit = tf.Variable(" each")

    def serve(examples: Any) -> dict[str, Any]:  # noqa: ANN401
        ids = module.ids.lookup(
            tf.io.parse_example(examples, {"pet": tf.io.FixedLenFeature([], tf.string)})["pet"]
        )
        price = tf.strings.as_string(module.prices.lookup(ids), precision=1)
        return {"label": price + module.unit, "sum": tf.reduce_sum(tf.gather(module.rows, ids), 1)}

    signature = tf.function(serve, input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    options = tf.saved_model.SaveOptions(
        experimental_sharding_callback=tf.train.experimental.MaxShardSizePolicy(100)
    )
    tf.saved_model.save(module, "tables", signature, options)


def recurrent() -> None:
    """Its folder also has an input and the output for that."""
    keras.utils.set_random_seed(0)
    layers = [
        keras.Input([None], dtype="int32", name="ids"),
        keras.layers.Embedding(6, 3, embeddings_initializer="he_normal", mask_zero=True),
        keras.layers.LSTM(2, return_sequences=True),
        keras.layers.GRU(2, go_backwards=True),
    ]
    model = keras.Sequential(layers)
    ids = i32([[1, 5, 2, 0], [3, 0, 0, 0]])
    serve = tf.function(
        lambda ids: {"state": model(ids)}, input_signature=[tf.TensorSpec([None, None], tf.int32, "ids")]
    )
    module = tf.Module()
    module.values = [weight.value for weight in model.variables]
    tf.saved_model.save(module, "recurrent", serve)
    np.save("recurrent/ids.npy", ids)
    np.save("recurrent/state.npy", model(ids))


def checkpoint(name: str, version: int) -> None:
    """In two shards. `w` counts from 0 in three partitions, and the other variables vary the dtype."""
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        w = v1.get_variable(
            "w",
            [2, 100],
            partitioner=v1.fixed_size_partitioner(3, axis=1),
            initializer=v1.zeros_initializer(),
            use_resource=False,
        )
        tf.identity(tf.convert_to_tensor(w), "whole")
        with tf.device("/cpu:1"):
            others = {
                "words": ["a", ""],
                "flags": [True, False],
                "small": np.int8(-3),
                "half": np.array([1.5], np.float16),
            }
            for key, value in others.items():
                v1.Variable(value, name=key, use_resource=False)
        session.run(v1.global_variables_initializer())
        for part, values in zip(w, np.array_split(np.arange(200).reshape(2, 100), 3, 1), strict=True):
            part.load(values, session)
        saver = v1.train.Saver(sharded=True, write_version=version, save_relative_paths=True)
        Path(name).mkdir()
        saver.save(session, f"{name}/model", write_meta_graph=False)
        if version == 2:
            saver.export_meta_graph(f"{name}/model.meta", clear_devices=True)


def write(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with contextlib.chdir(folder):
        VOCABULARY.write_text("cat\ndog\nnaïve\n")
        for model in (dense_layers, text_model, tables, recurrent):
            model()
        checkpoint("checkpoint_v1", 1)
        checkpoint("checkpoint_v2", 2)
        VOCABULARY.unlink()
    for path in list(folder.glob("*/*")):
        if path.name == "fingerprint.pb":
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()
