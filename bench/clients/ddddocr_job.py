"""Reads 36 pictures of single words, whose widths differ, with a quantised model."""

import job
from ddddocr import DdddOcr
from PIL import Image, ImageDraw, ImageFont


def picture_of(word):
    font = ImageFont.load_default(36)
    picture = Image.new("RGB", (int(font.getlength(word)) + 24, 56), "white")
    ImageDraw.Draw(picture).text((12, 4), word, "black", font)
    return picture


def work():
    return {"text": [reader.classification(picture) for picture in pictures]}


pictures = [picture_of(word.strip(".,")) for word in " ".join(job.SENTENCES).split()[:36]]
reader = DdddOcr(show_ad=False)
job.finish(work)
