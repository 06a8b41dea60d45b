"""Faults to plant in a photo. Each writes `source`, spoiled, to `target`."""

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter


def _changed(change):
    return lambda source, target: change(Image.open(source).convert("RGB")).save(target, quality=85)


def _cut(source, target):
    target.write_bytes(source.read_bytes()[: source.stat().st_size * 2 // 3])


def _cut_and_saved_again(source, target):
    _cut(source, target)
    target.write_bytes(target.read_bytes() + b"\xff\xd9")
    Image.open(target).convert("RGB").save(target, quality=85)


def _infrared(image):
    grey = np.asarray(image.convert("L"), float)
    y, x = np.ogrid[-1 : 1 : grey.shape[0] * 1j, -1 : 1 : grey.shape[1] * 1j]
    noise = np.random.default_rng(0).normal(0, 4, grey.shape)
    return Image.fromarray((grey * np.exp(-x * x - y * y) + noise).clip(0, 255).astype(np.uint8))


# By name: the flag that each should get, and how to plant it.
FAULTS = {
    "overexposed": ("overexposed", _changed(lambda i: ImageEnhance.Brightness(i).enhance(4))),
    "dark": ("dark", _changed(lambda i: ImageEnhance.Brightness(i).enhance(0.12))),
    "hazy": ("low_contrast", _changed(lambda i: ImageEnhance.Contrast(i).enhance(0.1))),
    "blurred": (
        "blurred",
        _changed(lambda i: i.filter(ImageFilter.GaussianBlur(max(i.size) / 170))),
    ),
    "truncated": ("corrupted", _cut),
    "half grey": ("corrupted", _cut_and_saved_again),
    "copied": ("duplicate", _changed(lambda i: i.resize((i.width * 3 // 4, i.height * 3 // 4)))),
}
as_infrared = _changed(_infrared)
without_the_animal = _changed(lambda i: i.resize(i.size, box=(0, 0, i.width / 7, i.height / 7)))
