"""Finds the edges of an image: Pillow reads it, torch prepares it, an ONNX model does the work.

Needs `pip install onnx onnxruntime`.
"""

import argparse

import onnx.parser
import onnxruntime
import torch
from PIL import Image

import interop

SOBEL = """
<ir_version: 8, opset_import: ["": 18]>
sobel (float[1, 3, H, W] image) => (float[1, 1, H, W] edges)
<
    float[1, 3, 1, 1] luma = {0.299, 0.587, 0.114},
    float[2, 1, 3, 3] filters = {-1, 0, 1, -2, 0, 2, -1, 0, 1, -1, -2, -1, 0, 0, 0, 1, 2, 1},
    int64[1] channel = {1}
>
{
    grey = Conv(image, luma)
    slopes = Conv<pads = [1, 1, 1, 1]>(grey, filters)
    edges = ReduceL2(slopes, channel)
}
"""


def find_edges(photo: Image.Image) -> Image.Image:
    session = onnxruntime.InferenceSession(onnx.parser.parse_model(SOBEL).SerializeToString())

    # Pillow's pixels are read-only. Nothing here writes to them, so torch may share them.
    pixels = interop.to(photo.convert("RGB"), "torch", readonly=True)
    batch = pixels.permute(2, 0, 1)[None] / 255

    # torch left the channels last in memory, which ONNX Runtime does not take: one copy.
    print("torch to ONNX Runtime:", interop.explain(batch, "onnxruntime"))
    (edges,) = session.run_with_ort_values(None, {"image": interop.to(batch, "onnxruntime")})

    print("ONNX Runtime to torch:", interop.explain(edges, "torch"))
    levels = (interop.to(edges, "torch")[0, 0].clamp(max=1) * 255).round().to(torch.uint8)
    return Image.fromarray(interop.to(levels, "numpy"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="any file that Pillow reads")
    parser.add_argument("output", help="such as edges.png")
    arguments = parser.parse_args()
    try:
        find_edges(Image.open(arguments.image)).save(arguments.output)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
