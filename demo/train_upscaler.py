"""Trains the 2x upscaler of `make demo` and writes it as upscaler.onnx beside this script.

Needs PyTorch, onnx, Pillow and scikit-image, whose wheel holds the pictures. README.md in this
folder credits them. It takes about four minutes on one core.
"""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image
from torch import nn

TRAINING_PICTURES = (
    "astronaut",
    "brick",
    "camera",
    "coffee",
    "grass",
    "gravel",
    "hubble_deep_field",
    "rocket",
)
UNSEEN_PICTURE = "chelsea"
WIDTH = 32
HIDDEN_LAYERS = 4
PATCH = 24
BATCH = 16


class Upscaler(nn.Module):
    """Predicts what bilinear enlargement misses. Pixels are RGB in 0..1, NCHW."""

    def __init__(self):
        super().__init__()
        layers = [nn.Conv2d(3, WIDTH, 3, padding=1), nn.LeakyReLU(0.2)]
        for _ in range(HIDDEN_LAYERS):
            layers += [nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.LeakyReLU(0.2)]
        for conv in layers[::2]:
            nn.init.kaiming_normal_(conv.weight, a=0.2)
            nn.init.zeros_(conv.bias)
        last = nn.Conv2d(WIDTH, 12, 3, padding=1)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.detail = nn.Sequential(*layers, last, nn.PixelShuffle(2))

    def forward(self, picture):
        smooth = nn.functional.interpolate(picture, scale_factor=2, mode="bilinear")
        return smooth + self.detail(picture - 0.5)


def to_tensor(picture):
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255


def load_pair(name):
    """Returns a picture at half size and at full size."""
    large = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
    large = large.crop((0, 0, large.width // 2 * 2, large.height // 2 * 2))
    return large.resize((large.width // 2, large.height // 2), Image.BICUBIC), large


def random_patch(pairs, rng):
    small, large = pairs[rng.integers(len(pairs))]
    y, x = (rng.integers(side - PATCH + 1) for side in small.shape[1:])
    channels, turns, mirror = rng.permutation(3), int(rng.integers(4)), rng.integers(2)

    def cut(picture, scale):
        rows, columns = (slice(start * scale, (start + PATCH) * scale) for start in (y, x))
        patch = picture[:, rows, columns][channels].rot90(turns, (1, 2))
        return patch.flip(2) if mirror else patch

    return cut(small, 1), cut(large, 2)


def train(model, steps):
    rng = np.random.default_rng(0)
    pairs = [tuple(map(to_tensor, load_pair(name))) for name in TRAINING_PICTURES]
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, steps, pct_start=0.1)
    for step in range(1, steps + 1):
        patches = [random_patch(pairs, rng) for _ in range(BATCH)]
        small, large = map(torch.stack, zip(*patches, strict=True))
        loss = nn.functional.l1_loss(model(small), large)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 500 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.4f}", flush=True)


def psnr(picture, truth):
    return -10 * torch.log10(nn.functional.mse_loss(picture.clamp(0, 1), truth)).item()


@torch.no_grad()
def report(model):
    small, large = load_pair(UNSEEN_PICTURE)
    bicubic = psnr(to_tensor(small.resize(large.size, Image.BICUBIC)), to_tensor(large))
    ours = psnr(model(to_tensor(small)[None])[0], to_tensor(large))
    print(f"PSNR on '{UNSEEN_PICTURE}': {ours:.2f} dB, bicubic {bicubic:.2f} dB")


def export(model, path):
    torch.onnx.export(
        model,
        (torch.zeros(1, 3, PATCH, PATCH),),
        path,
        input_names=["picture"],
        output_names=["enlarged"],
        dynamic_axes={
            "picture": {0: "batch", 2: "height", 3: "width"},
            "enlarged": {0: "batch", 2: "twice_height", 3: "twice_width"},
        },
        opset_version=17,
        dynamo=False,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("upscaler.onnx"))
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = Upscaler().to(memory_format=torch.channels_last)
    train(model, arguments.steps)
    report(model.eval())
    export(model, arguments.output)


if __name__ == "__main__":
    main()
