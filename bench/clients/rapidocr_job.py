"""Reads three pages of different sizes."""

import job
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR


def page(width, height, size):
    picture = Image.new("RGB", (width, height), "white")
    text, font = "\n".join(job.SENTENCES), ImageFont.load_default(size)
    ImageDraw.Draw(picture).text((20, 20), text, "black", font, spacing=size)
    return np.asarray(picture)


def work():
    found = [reader(picture) for picture in pages]
    return {
        "text": [line for each in found for line in each.txts],
        "boxes": np.concatenate([each.boxes for each in found]),
        "scores": [score for each in found for score in each.scores],
    }


pages = [page(800, 600, 22), page(1000, 740, 28), page(760, 900, 20)]
reader = RapidOCR()
job.finish(work)
