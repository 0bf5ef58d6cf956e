"""The real ONNX models, with inputs prepared as their authors describe."""

import wave

import numpy as np
from PIL import Image

from oracle import FP16_TOLERANCE, FP32_TOLERANCE

FACE, CAT, CARTOON = "face_astronaut.png", "cat_chelsea.png", "kompute_vgg7_input.png"


def picture(name, width, height, mode="RGB", mean=0, std=255, dtype=np.float32):
    def prepare(folder):
        image = Image.open(folder / name).convert("L" if mode == "L" else "RGB")
        pixels = np.atleast_3d(image.resize((width, height), Image.BILINEAR))
        pixels = (pixels[..., ::-1] if mode == "BGR" else pixels).astype(np.float32)
        return [np.ascontiguousarray(((pixels - mean) / std).transpose(2, 0, 1)[None], dtype)]

    return prepare


def speech(folder):
    with wave.open(str(folder / "speech_yes_1s.wav")) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2") / np.float32(32768)
    state = np.zeros((2, 1, 128), np.float32)
    return [samples[None, 5000:5576], state, np.array(16000)]


# Each gives the inputs in the model's order.
INPUTS = {
    "fastestdet_352": picture(CAT, 352, 352, "BGR"),
    "mnist_cntk": picture("digit_7.png", 28, 28, "L"),
    "ppocr_text_direction": picture(CARTOON, 192, 48, "BGR", 127.5, 127.5),
    "silero_vad": speech,
    "sinet_portrait_320": picture(FACE, 320, 320, "BGR", (102.9, 111.3, 126.9), 64 * 255),
    "squeezenet_fp16": picture(CAT, 224, 224, "BGR", 0, 1, np.float16),
    "super_resolution_x3": picture(CAT, 224, 224, "L"),
    "ultraface_rfb_320": picture(FACE, 320, 240, "RGB", 127, 128),
    "waifu2x_upconv7_art_x2": picture(CARTOON, 156, 156),
    "waifu2x_vgg7_art_x2": picture(CARTOON, 61, 47),
    "yunet_n_dynamic": picture(FACE, 224, 160, "BGR", 0, 1),
}


def tolerance(name):
    return FP16_TOLERANCE if name.endswith("fp16") else FP32_TOLERANCE
