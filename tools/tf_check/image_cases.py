"""Cases for resampling, colours, boxes and fake quantisation."""

import numpy as np
import tensorflow.compat.v1 as tf

from tools.tf_check.recorder import Attrs, Recorder, data, f32, fixed, i32


def resampling(r: Recorder) -> None:
    attrs: Attrs
    images = r.real(1, 3, 4, 2)
    for size in (i32([5, 3]), i32([1, 7])):
        grads = r.real(1, *size, 2)
        for attrs in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
            r.op("ResizeBicubic", images, size, **attrs)
            r.op("ResizeBicubicGrad", f32(grads), images, in_float32=True, **attrs)
        for aligns in (False, True):
            r.op("ResizeArea", images, size, align_corners=aligns)
    r.fails("ResizeBicubic", images, i32([0, 2]))
    r.fails("ResizeArea", r.real(3, 4), i32([2, 2]))
    scale, shift = fixed(f32([1.5, 0.6])), fixed(f32([0.3, -0.2]))
    for kernel in (
        "lanczos1",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "box",
        "triangle",
        "keyscubic",
        "mitchellcubic",
    ):
        attrs = {"kernel_type": kernel, "antialias": kernel != "lanczos5"}
        r.op("ScaleAndTranslate", images, i32([4, 3]), scale, shift, **attrs)
    r.op("ScaleAndTranslate", data(np.arange(6).reshape(1, 2, 3, 1), np.uint8), i32([3, 2]), scale, shift)
    r.op("ScaleAndTranslateGrad", f32(r.real(1, 4, 3, 2)), f32(images), scale, shift)
    r.fails("ScaleAndTranslate", images, i32([2, 2]), f32([0, 1]), shift)


def warping(r: Recorder) -> None:
    images = r.real(2, 3, 4, 1)
    boxes, owners = f32([[0.1, 0.2, 0.8, 0.7], [0.9, 1.2, 0.2, -0.3]]), i32([1, 0])
    for size in (i32([2, 3]), i32([1, 1])):
        grads = f32(r.real(2, *size, 1))
        r.op("CropAndResize", images, boxes, owners, size, extrapolation_value=7)
        r.op("CropAndResize", images, fixed(boxes), owners, size, method="nearest")
        r.op("CropAndResizeGradBoxes", grads, images, boxes, owners)
        for method in ("bilinear", "nearest"):
            r.op(
                "CropAndResizeGradImage", grads, boxes, owners, i32(images.shape), T=tf.float32, method=method
            )
    r.op("CropAndResize", images, boxes[:0], owners[:0], i32([2, 2]))
    r.fails("CropAndResize", images, boxes, i32([0, 2]), i32([2, 2]))
    transforms = fixed(f32([[0.8, 0.6, -1.3, -0.6, 0.8, 1.1, 0.02, 0], [2.1, 0, -4.2, 0, 1.7, -2.9, 0, 0]]))
    for interpolation in ("NEAREST", "BILINEAR"):
        for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
            attrs: Attrs = {"interpolation": interpolation, "fill_mode": mode}
            r.op(
                "ImageProjectiveTransformV3",
                images,
                transforms,
                i32([4, 5]),
                fixed(f32(2)),
                in_float32=True,
                **attrs,
            )
        r.op("ImageProjectiveTransformV2", images, transforms[:1], i32([2, 2]), interpolation=interpolation)
    r.fails("ImageProjectiveTransformV2", images, f32(np.ones((3, 8))), i32([2, 2]), interpolation="NEAREST")


def colors(r: Recorder) -> None:
    pixels = data([[[[0.9, 0.2, 0.5], [0.1, 0.7, 0.3]], [[0.2, 0.45, 0.8], [0.95, 0.6, 0.15]]]])
    ties = fixed(f32([[[0, 0, 0], [1, 1, 1], [1, 1, 0], [0, 0.5, 0.5], [0.5, 0, 0.5], [1, 0, 0]]]))
    for images in (pixels, ties, pixels[:, :0]):
        r.op("RGBToHSV", images)
        r.op("HSVToRGB", images)
        for amount in (0.3, -0.9):
            r.op("AdjustHue", images, f32(amount))
        for amount in (0.4, 3):
            r.op("AdjustSaturation", images, f32(amount))
        r.op("AdjustContrastv2", images, f32(1.7))
    r.fails("RGBToHSV", r.real(2, 4))
    r.fails("AdjustHue", r.real(1, 2, 2), f32(0.1))
    canvas = data(np.zeros((1, 5, 6, 3)))
    boxes = f32([[[0.1, 0.2, 0.8, 0.9], [-0.5, 0.5, 0.5, 1.5], [0.9, 0.9, 0.1, 0.1], [2, 2, 3, 3]]])
    r.op("DrawBoundingBoxes", canvas, boxes)
    r.op("DrawBoundingBoxesV2", canvas[..., :1], boxes, f32([[0.5], [0.25]]))
    r.op("DrawBoundingBoxesV2", canvas, boxes[:, :0], f32([[1, 2, 3]]))
    r.fails("DrawBoundingBoxes", canvas[..., :2], boxes)


def suppression(r: Recorder) -> None:
    corners = r.real(12, 2, low=0, high=0.7)
    boxes = data(np.hstack([corners, corners + r.real(12, 2, low=0.2, high=0.5)]))
    boxes[3], boxes[5] = boxes[3, [2, 3, 0, 1]], boxes[5, [0, 1, 0, 1]]  # One is flipped, and one is empty.
    scores = data(np.round(r.real(12, low=0, high=1), 1))  # Some are tied.
    r.op("NonMaxSuppression", f32(boxes), f32(scores), 20, iou_threshold=0.2)
    r.op("NonMaxSuppressionV2", boxes, scores, 3, f32(0.1))
    r.op("NonMaxSuppressionV3", boxes, scores, 20, f32(0.3), f32(0.3))
    r.op("NonMaxSuppressionV3", boxes[:0], scores[:0], 2, f32(0.3), f32(0))
    for pads in (False, True):
        r.op("NonMaxSuppressionV4", boxes, scores, 9, f32(0.1), f32(0.2), pad_to_max_output_size=pads)
        for sigma in (0, 0.4):
            r.op(
                "NonMaxSuppressionV5",
                f32(boxes),
                f32(scores),
                10,
                f32(0.3),
                f32(0.1),
                f32(sigma),
                pad_to_max_output_size=pads,
            )
        for shape in ((2, 6, 1, 4), (2, 2, 3, 4)):
            ranked = f32(r.random.permutation(6 * shape[1]).reshape(2, -1, 3) / 40)
            attrs = {"pad_per_class": pads, "clip_boxes": pads}
            r.op(
                "CombinedNonMaxSuppression",
                f32(boxes).reshape(shape),
                ranked,
                2,
                8,
                f32(0.2),
                f32(0.1),
                **attrs,
            )
    r.fails("NonMaxSuppressionV2", boxes, scores, 3, f32(1.5))
    r.fails("NonMaxSuppressionV2", boxes, scores[1:], 3, f32(0.5))
    r.fails("NonMaxSuppressionV2", boxes[:, :3], scores, 3, f32(0.5))


def quantization(r: Recorder) -> None:
    x, grads = f32(r.real(4, 3)), f32(r.real(4, 3))
    lows, highs = f32([-2, 0.5, -2.5]), f32([1.7, 2, -0.3])
    settings: list[Attrs] = [{}, {"num_bits": 3, "narrow_range": True}]
    for attrs in settings:
        r.op("FakeQuantWithMinMaxArgs", x, min=-1.1, max=2, **attrs)
        r.op("FakeQuantWithMinMaxArgsGradient", grads, x, min=-1.1, max=2, **attrs)
        for op, limits in (("Vars", (lows[0], highs[0])), ("VarsPerChannel", (lows, highs))):
            r.op(f"FakeQuantWithMinMax{op}", x, *limits, **attrs)
            r.op(f"FakeQuantWithMinMax{op}Gradient", grads, x, *limits, **attrs)
    r.op("FakeQuantWithMinMaxArgs", f32([0.5, 1.5, 2.5, -0.5]), min=-128, max=127)
    r.op("FakeQuantWithMinMaxArgs", x[:0])
    r.op("FakeQuantWithMinMaxVars", x, f32(0), f32(0))
    r.fails("FakeQuantWithMinMaxArgs", x, num_bits=17)
    r.fails("FakeQuantWithMinMaxVarsPerChannel", x, lows[1:], highs[1:])


def image(r: Recorder) -> None:
    for part in (resampling, warping, colors, suppression, quantization):
        part(r)
