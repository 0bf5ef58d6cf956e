"""Blurs all of a picture but the person, with MediaPipe's selfie segmenter.

The model is mediapipe/modules/selfie_segmentation/selfie_segmentation.tflite in
https://github.com/google-ai-edge/mediapipe, at commit e6c19885c6. It needs the Pillow package.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps

import redpoll


def find_person(session, picture):
    """Returns a grey picture of the same size, which is white where the person is."""
    (port,) = session.get_inputs()
    _, height, width, _ = port.shape
    pixels = np.asarray(picture.resize((width, height), Image.BILINEAR), np.float32) / 255
    (chances,) = session.run(None, {port.name: pixels[None]})
    mask = Image.fromarray(np.uint8(np.rint(chances[0, ..., 0] * 255)))
    return mask.resize(picture.size, Image.BILINEAR)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--background", help="a colour in place of the blur, such as green")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    session = redpoll.InferenceSession(arguments.model, arguments.device)
    picture = ImageOps.exif_transpose(Image.open(arguments.picture)).convert("RGB")
    if arguments.background:
        background = Image.new("RGB", picture.size, arguments.background)
    else:
        background = picture.filter(ImageFilter.GaussianBlur(max(picture.size) / 50))
    Image.composite(picture, background, find_person(session, picture)).save(arguments.output)


if __name__ == "__main__":
    main()
