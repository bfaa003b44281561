"""What stands for torchvision's two compiled libraries: `_C`, with the ops of detection, and `image`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import jtensor
from jtensor._compat.torchvision import detection, images

_POOLED = "float spatial_scale, int pooled_height, int pooled_width"
_INPUT_SIZE = "int batch_size, int channels, int height, int width"
_DEFORMED = (
    "Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, int stride_h, int stride_w, int pad_h, "
    "int pad_w, int dilation_h, int dilation_w, int groups, int offset_groups, bool use_mask"
)

# Each schema with its implementation. Those without one are defined because torchvision registers rules for them.
_Ops = dict[str, Callable[..., Any] | None]
_DETECTION: _Ops = {
    "_cuda_version() -> int": lambda: -1,  # the value of a build without CUDA, which turns off the check of versions
    "nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor": detection.nms,
    f"roi_align(Tensor input, Tensor rois, {_POOLED}, int sampling_ratio, bool aligned) -> Tensor": detection.roi_align,
    f"_roi_align_backward(Tensor grad, Tensor rois, {_POOLED}, {_INPUT_SIZE}, int sampling_ratio, bool aligned) "
    "-> Tensor": detection.roi_align_backward,
    f"roi_pool(Tensor input, Tensor rois, {_POOLED}) -> (Tensor, Tensor)": None,
    f"ps_roi_pool(Tensor input, Tensor rois, {_POOLED}) -> (Tensor, Tensor)": None,
    f"ps_roi_align(Tensor input, Tensor rois, {_POOLED}, int sampling_ratio) -> (Tensor, Tensor)": None,
    f"deform_conv2d({_DEFORMED}) -> Tensor": None,
    "box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor": None,
    **{
        f"{name}(Tensor input) -> Tensor": None  # only ever reached through the ops above, or a quantized tensor
        for name in [
            "_roi_pool_backward",
            "_ps_roi_pool_backward",
            "_ps_roi_align_backward",
            "_deform_conv2d_backward",
            "qnms",
            "qroi_align",
        ]
    },
}
_IMAGE: _Ops = {
    "read_file(str filename) -> Tensor": images.read_file,
    "write_file(str filename, Tensor data) -> ()": images.write_file,
    "decode_image(Tensor data, int mode, bool apply_exif_orientation=False) -> Tensor": images.decode_image,
    "decode_png(Tensor data, int mode, bool apply_exif_orientation=False) -> Tensor": images.decode_png,
    "decode_jpeg(Tensor data, int mode, bool apply_exif_orientation=False) -> Tensor": images.decode_jpeg,
    "decode_jpegs_cuda(Tensor[] encoded_images, int mode, Device device) -> Tensor[]": images.decode_jpegs_to,
    "decode_gif(Tensor data) -> Tensor": images.decode_gif,
    "decode_webp(Tensor data, int mode) -> Tensor": images.decode_webp,
    "encode_png(Tensor data, int compression_level) -> Tensor": images.encode_png,
    "encode_jpeg(Tensor data, int quality) -> Tensor": images.encode_jpeg,
    "encode_jpegs_cuda(Tensor[] decoded_images, int quality) -> Tensor[]": images.encode_jpegs,
}
_LIBRARIES = {"_C": ("torchvision", _DETECTION), "image": ("image", _IMAGE)}


def _refuse(name: str, *args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(f"jtensor lacks torchvision's compiled op {name}; it has nms and roi_align")


@functools.cache  # which also keeps the library alive
def _register(stem: str) -> Any:
    namespace, ops = _LIBRARIES[stem]
    library = jtensor.library.Library(namespace, "FRAGMENT")
    for schema, function in ops.items():
        name = schema.partition("(")[0]
        library.define(schema)
        library.impl(name, function or functools.partial(_refuse, name), "CompositeExplicitAutograd")
    return library


def stand_in_for(path: str | os.PathLike[str]) -> bool:
    """Register our ops if `path` is one of torchvision's libraries, and return whether it is."""
    file = Path(path)
    stem = file.name.partition(".")[0]
    is_known = file.parent.name == "torchvision" and stem in _LIBRARIES
    if is_known:
        _register(stem)
    return is_known
