"""Whole models: those that TensorFlow writes for the tests, and its reading of the files that they write."""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.compat import v1

WEIGHTS = np.array([[1, 2], [3, 4]], np.float32)
BIAS = np.array([0.5, -0.5], np.float32)


def write_saved_models(folder: Path) -> None:
    """Each computes y = relu(x @ WEIGHTS + BIAS). This needs TensorFlow 2's behaviour."""
    shutil.rmtree(folder, ignore_errors=True)
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        y = tf.nn.relu(x @ v1.Variable(WEIGHTS, use_resource=False) + v1.Variable(BIAS, use_resource=True))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder / "v1"), {"x": x}, {"y": y})

    module = tf.Module()
    module.w, module.b = tf.Variable(WEIGHTS), tf.Variable(BIAS)
    layer = tf.function(lambda x: tf.nn.relu(x @ module.w + module.b))
    serve = tf.function(lambda x: {"y": layer(x)}, input_signature=[tf.TensorSpec([None, 2], name="x")])
    tf.saved_model.save(module, str(folder / "v2"), serve, tf.saved_model.SaveOptions(save_debug_info=False))
    (folder / "v2/assets").rmdir()
    (folder / "v2/fingerprint.pb").unlink()


def check_files(folder: Path) -> None:
    """Raises unless TensorFlow reads them as tests/train/models_test.cpp does."""
    feeds = {"x:0": np.eye(2)}
    latest = tf.train.latest_checkpoint(folder)
    np.testing.assert_allclose(tf.train.load_checkpoint(latest).get_tensor("w"), WEIGHTS - 0.75, 1e-4)
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(latest + ".meta").restore(session, latest)
        np.testing.assert_equal([variable.name for variable in v1.trainable_variables()], ["w:0"])
        session.run("Adam", feeds)
        np.testing.assert_allclose(session.run("w:0"), WEIGHTS - 1, atol=1e-4)

    binary = v1.GraphDef.FromString((folder / "frozen.pb").read_bytes())
    for frozen in (binary, text_format.Parse((folder / "frozen.pbtxt").read_text(), v1.GraphDef())):
        with tf.Graph().as_default(), v1.Session() as session:
            tf.import_graph_def(frozen, name="")
            np.testing.assert_allclose(session.run("y:0", feeds), WEIGHTS - 0.75, 1e-4)

    events = list(v1.train.summary_iterator(str(folder / "events.out.tfevents.0")))
    kinds = ["file_version", "graph_def", "meta_graph_def", "summary", "summary", "summary"]
    np.testing.assert_equal([event.WhichOneof("what") for event in events], kinds)
    scalar, histogram, image, text = events[-1].summary.value
    np.testing.assert_allclose([scalar.simple_value, histogram.histo.max], [8, 3.5], 1e-4)
    with tf.Graph().as_default(), v1.Session() as session:
        np.testing.assert_equal(
            session.run(tf.io.decode_png(image.image.encoded_image_string)).ravel(), [51, 255]
        )
    np.testing.assert_equal(
        (text.metadata.plugin_data.plugin_name, text.tensor.string_val[0].decode()), ("text", "é")
    )
