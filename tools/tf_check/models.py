"""TensorFlow's reading of the files that the tests write."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.compat import v1

WEIGHTS = np.array([[1, 2], [3, 4]], np.float32)
BIAS = np.array([0.5, -0.5], np.float32)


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

    resaved = tf.train.load_checkpoint(str(folder / "../resaved/model"))
    np.testing.assert_equal(resaved.get_tensor("w"), np.arange(200).reshape(2, 100))
    np.testing.assert_equal(resaved.get_tensor("words").tolist(), [b"a", b""])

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
