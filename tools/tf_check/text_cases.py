"""Cases for strings, lookup tables and serialized Examples."""

from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf

from tools.tf_check.recorder import Array, Attrs, Built, Recorder, data, f32, given, i32, i64, raw, words

SENTENCES = words([["The  Cat, sat.", " naïve Éclair\t"], ["", "a,b,,c,"]])
NOTHING = words([])


def hashes(r: Recorder) -> None:
    # Each function treats several ranges of lengths differently.
    lengths = (0, 1, 3, 4, 7, 8, 9, 16, 17, 32, 33, 64, 65, 130, 200)
    keys = words([r.random.bytes(length) for length in lengths])
    for op in ("StringToHashBucket", "StringToHashBucketFast"):
        r.op(op, keys, num_buckets=2**63 - 1)
        r.op(op, SENTENCES, num_buckets=7)
    r.op("StringToHashBucketStrong", keys, num_buckets=2**63 - 1, key=[133, -5])
    r.op("StringToHashBucketFast", NOTHING, num_buckets=3)


def patterns(r: Recorder) -> None:
    samples = words(["", "abc", "aab_12 x", "Héllo, wörld!", "a\nb", "<br />x<br>", "3.14e-2", "AAA"])
    for pattern in (
        "a*",
        "[[:punct:]]",
        r"[!-/:-@\[-`{-~]",
        r"(a|ab)(c|bcd)?",
        r"\w+\b",
        r"^.|.$",
        r"(?i)a{2,3}",
        r"(?s)a.b",
        r"(?m)^b",
        r"<.*?>",
        r"[^\d\s]+",
        r"(?:\d+\.)?\d+(e[-+]?\d+)?",
        r"\x{e9}|ö",
        "",
    ):
        r.op("StaticRegexFullMatch", samples, pattern=pattern)
        r.op("StaticRegexReplace", samples, pattern=pattern, rewrite=r"<\0>")
    r.op("RegexFullMatch", SENTENCES, words(".*a.*"))
    r.op("RegexReplace", samples, words(r"(\w)(\w)"), words(r"\2\1\\"), replace_global=False)
    r.op("RegexReplace", NOTHING, words("a"), words("b"))
    for pattern in ("(a", "a**", "[b-a]", r"\1"):
        r.fails("RegexFullMatch", samples, words(pattern))


def numbers(r: Recorder) -> None:
    reals = data([0, -1.5, 3.14159274, 1e6, 1e-7, np.inf])
    r.op("AsString", reals, sweep=False)
    r.op("AsString", reals, precision=2, width=9, fill="0", sweep=False)
    r.op("AsString", reals.astype(np.float64), scientific=True, sweep=False)
    r.op("AsString", reals, shortest=True, sweep=False)
    r.op("AsString", data([0, -17, 100], np.int64))
    r.op("AsString", i32([5, -17]), width=4)
    r.op("AsString", np.array([True, False]))
    for dtype in (tf.float32, tf.float64):
        r.op("StringToNumber", words(["1", " -2.5 ", "+1e3", ".5", "inf"]), out_type=dtype)
    for dtype in (tf.int32, tf.int64):
        r.op("StringToNumber", words([["12", "-7 "]]), out_type=dtype)
    r.fails("StringToNumber", words(["1.5"]), out_type=tf.int32)
    r.fails("StringToNumber", words(["3000000000"]), out_type=tf.int32)
    r.fails("StringToNumber", words([""]))
    for dtype, is_little in ((tf.uint8, True), (tf.int16, False), (tf.float32, True)):
        r.op("DecodeRaw", words([b"\1\2\3\x40", b"abcd"]), out_type=dtype, little_endian=is_little)
    r.fails("DecodeRaw", words(["ab", "c"]), out_type=tf.uint8)
    r.op("StringFormat", [i32(np.arange(16).reshape(2, 8)), f32(0.5)], template="%s and %s", summarize=2)
    r.op("StringFormat", [words(["a", "b"])], template="{}!", placeholder="{}", summarize=-1)
    r.script("PrintV2", lambda: [raw("PrintV2", given(words("")), end=""), given(1)])


def splitting(r: Recorder) -> None:
    lines = SENTENCES.ravel()
    for separator in ("", ",", ", "):
        r.op("StringSplitV2", lines, words(separator))
        r.op("StringSplitV2", lines, words(separator), maxsplit=1)
        r.op("StringSplit", lines, words(separator))
        r.op("StringSplit", lines, words(separator), skip_empty=False)
    r.op("StringSplitV2", NOTHING, words(" "))
    r.fails("StringSplitV2", SENTENCES, words(" "))
    for pad_width, preserves in ((0, False), (0, True), (-1, False), (1, False)):
        r.op(
            "StringNGrams",
            words(list("abcde")),
            i64([0, 4, 4, 5]),
            separator="|",
            ngram_widths=[2, 3],
            left_pad="<",
            right_pad=">",
            pad_width=pad_width,
            preserve_short_sequences=preserves,
        )
    broken = words(["aé😀", b"x\xff\xe2\x82y\1", ""])
    for errors in ("replace", "ignore"):
        r.op("UnicodeDecode", broken, input_encoding="UTF-8", errors=errors)
    r.op("UnicodeDecode", broken, input_encoding="UTF-8", replace_control_characters=True, Tsplits=tf.int32)
    r.fails("UnicodeDecode", broken, input_encoding="UTF-8", errors="strict")
    r.op("UnicodeEncode", i32([97, 233, 0x1F600, 0xD800]), i64([0, 3, 3, 4]), output_encoding="UTF-8")


def text(r: Recorder) -> None:
    for op in ("StringLower", "StringUpper", "StringStrip", "StringLength"):
        r.op(op, SENTENCES)
        r.op(op, NOTHING)
    r.op("StringLower", words(["ABC d"]), encoding="utf-8")
    r.op("StringLength", SENTENCES, unit="UTF8_CHAR")
    r.op("StringJoin", [SENTENCES, words("-"), SENTENCES], separator="/")
    r.op("Add", SENTENCES, words(["!", "?"]))
    r.fails("StringJoin", [SENTENCES, words(["a", "b"])])
    for axes in (0, [1, 0], [-1], []):
        r.op("ReduceJoin", SENTENCES, i32(axes), separator="+", keep_dims=axes == 0)
    for unit in ("BYTE", "UTF8_CHAR"):
        r.op("Substr", words(["naïve", "Éclair"]), 1, 3, unit=unit)
        r.op("Substr", words([["naïve", "Éclair"]]), i32([-2, 0]), i32([9, -1]), unit=unit)
    r.fails("Substr", words(["ab"]), 3, 1)
    for part in (hashes, patterns, numbers, splitting):
        part(r)


def static_table(suffix: str, filler: str, keys: Array, values: Array, otherwise: Array) -> Built:
    table = raw(f"HashTable{suffix}", key_dtype=given(keys).dtype, value_dtype=given(values).dtype)
    fill = raw(filler + suffix, table, given(keys[1:]), given(values))
    found = raw(f"LookupTableFind{suffix}", table, given(keys[::-1, None]), given(otherwise))
    return [fill, fill, found, raw(f"LookupTableSize{suffix}", table)]


def mutable_table(suffix: str, values: Array) -> Built:
    kind, shape = ("OfTensors", {"value_shape": values.shape[1:]}) if values.ndim > 1 else ("", {})
    table = raw(f"MutableHashTable{kind}{suffix}", key_dtype=tf.int64, value_dtype=tf.float32, **shape)
    steps = [
        raw(f"LookupTableImport{suffix}", table, given(i64([4, 5])), given(values)),
        raw(f"LookupTableInsert{suffix}", table, given(i64([5, -6])), given(2 * values)),
        *([raw("LookupTableRemoveV2", table, given(i64([4, 9])))] if suffix else []),
    ]
    keys, _ = raw(f"LookupTableExport{suffix}", table, Tkeys=tf.int64, Tvalues=tf.float32)
    found = raw(f"LookupTableFind{suffix}", table, given(i64([4, 5, -6, 7])), given(0 * values[0]))
    return [*steps, found, tf.reduce_sum(keys)]


def example(**features: list[bytes] | list[float] | list[int]) -> bytes:
    message = tf.train.Example()
    for name, values in features.items():
        kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
        getattr(message.features.feature[name], kind).value.extend(values)
    return bytes(message.SerializeToString(deterministic=True))


def examples(r: Recorder) -> None:
    batch = words(
        [example(size=[1.5, 2.0], tags=[b"a", b"bc"], ids=[7]), example(ids=[-1, 2, 3], other=[0.5]), b""]
    )
    features = {
        "size": tf.io.FixedLenFeature([2], tf.float32, [0, -1]),
        "tags": tf.io.VarLenFeature(tf.string),
        "ids": tf.io.FixedLenSequenceFeature([], tf.int64, True, 9),
        "other": tf.io.RaggedFeature(tf.float32),
    }

    def parsed(serialized: Array, wanted: dict[str, object]) -> Built:
        found = tf.io.parse_example(tf.placeholder_with_default(serialized, [None]), wanted)
        return tf.nest.flatten(found, expand_composites=True)

    r.script("ParseExampleV2", partial(parsed, batch, features))
    r.script("ParseExampleV2", partial(parsed, NOTHING, features))
    for wanted in (
        tf.io.FixedLenFeature([2], tf.float32),
        tf.io.FixedLenFeature([3], tf.float32, [0, 0, 0]),
        tf.io.VarLenFeature(tf.int64),
    ):
        r.script("ParseExampleV2", partial(parsed, batch, {"size": wanted}), must_fail=True)
    r.script("ParseExampleV2", partial(parsed, words([b"\x0a\x05ab"]), features), must_fail=True)
    shapes: Attrs = {"sparse_types": [tf.string], "dense_shapes": [[2]]}
    r.op("ParseExample", batch, NOTHING, [words("tags")], [words("size")], [f32([0, 0])], **shapes)
    r.op(
        "ParseSingleExample",
        words(batch[0]),
        [f32([])],
        num_sparse=1,
        sparse_keys=["tags"],
        dense_keys=["size"],
        **shapes,
    )


def tables(r: Recorder) -> None:
    names, ids = words(["", "cat", "dog"]), i64([3, -700, 2**40])
    for suffix in ("", "V2"):
        r.script("HashTable", partial(static_table, suffix, "LookupTableImport", names, ids[1:], i64(-1)))
        r.script("HashTable", partial(static_table, suffix, "InitializeTable", ids, names[1:], words("?")))
        for values in (f32([1, 2]), f32([[1, 2], [3, 4]])):
            r.script("MutableHashTable", partial(mutable_table, suffix, values))
    r.script("HashTable", partial(static_table, "V2", "InitializeTable", i32([1, 2]), f32([0.5]), f32(0)))
    uneven = partial(static_table, "V2", "LookupTableImport", names, ids, i64(-1))
    r.script("HashTable", uneven, must_fail=True)
    examples(r)
