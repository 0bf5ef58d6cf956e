"""Doubles the size of any picture with waifu2x's VGG7, in tiles, so that memory stays bounded.

It needs the Pillow package.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from PIL import Image

import redpoll

MARGIN = 7  # Each of the seven unpadded convolutions takes a pixel from each side.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--tile", type=int, default=256, help="the side of a tile of the output")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    tile = arguments.tile

    # The model sharpens a picture that has been doubled by repeating its pixels.
    small = np.asarray(Image.open(arguments.picture).convert("RGB"), np.float32) / 255
    planes = small.repeat(2, 0).repeat(2, 1).transpose(2, 0, 1)
    height, width = planes.shape[1:]

    # Whole tiles all have one shape, and so one plan.
    margins = [(0, 0)] + [(MARGIN, MARGIN + -size % tile) for size in (height, width)]
    planes = np.pad(planes, margins, "edge")
    large = np.empty_like(planes)
    session = redpoll.InferenceSession(arguments.model, arguments.device)
    name, reach = session.get_inputs()[0].name, tile + 2 * MARGIN
    for y, x in itertools.product(range(0, height, tile), range(0, width, tile)):
        (result,) = session.run(None, {name: planes[None, :, y : y + reach, x : x + reach]})
        large[:, y : y + tile, x : x + tile] = result[0]

    pixels = np.rint(large[:, :height, :width].clip(0, 1) * 255).astype(np.uint8)
    Image.fromarray(pixels.transpose(1, 2, 0)).save(arguments.output)


if __name__ == "__main__":
    main()
