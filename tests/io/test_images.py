import json
from datetime import datetime

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from wildmatch.io import images
from wildmatch.io.formats.exif import exif_date
from wildmatch.io.images import Animal, Unreadable, read_crop

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
INSIDE = np.zeros((40, 60), bool)
INSIDE[10:30, 5:25] = True
WHOLE = (0, 0, 60, 40)

# What a camera stores for each orientation, given the upright picture.
STORED = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def saved(path, pixels=PIXELS, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_photo_is_turned_upright_before_its_box(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = saved(tmp_path / f"a.{suffix}", STORED[orientation](PIXELS), exif=exif)
    assert np.array_equal(read_crop(Animal(file, (30, 5, 55, 15)), 25).pixels, PIXELS[5:15, 30:55])


@pytest.mark.parametrize("mode", ["L", "P", "CMYK", "RGBA", "I;16"])
def test_colour_modes(tmp_path, mode):
    grey = np.arange(0, 256, 51, np.uint8).repeat(400).reshape(40, 60)
    picture = Image.fromarray(grey.astype(np.uint16) * 257 if mode == "I;16" else grey)
    picture.convert(mode).save(tmp_path / "a.tif")
    crop = read_crop(Animal(tmp_path / "a.tif"), 60)
    assert np.array_equal(crop.pixels, np.dstack([grey] * 3))
    assert crop.mask is None


def test_heic(tmp_path):
    heif = pytest.importorskip("pillow_heif")
    heif.from_pillow(Image.new("RGB", (64, 64), (200, 100, 50))).save(tmp_path / "a.heic")
    pixels = read_crop(Animal(tmp_path / "a.heic"), 64).pixels
    np.testing.assert_allclose(pixels[9, 9], (200, 100, 50), atol=4)


def test_a_large_jpeg_keeps_its_box_when_decoded_small(tmp_path):
    file = saved(tmp_path / "a.jpg", np.kron(INSIDE, np.full((64, 64), 255, np.uint8)))
    pixels = read_crop(Animal(file, (0, 0, 30 * 64, 40 * 64)), 40).pixels
    assert np.array_equal(pixels[..., 0] > 127, INSIDE[:, :30])


@pytest.mark.parametrize("kind", ["png", "ones", "alpha", "rle", "repr", "runs", "polygon", "flat"])
def test_every_kind_of_mask(tmp_path, kind):
    compressed = coco.encode(np.asfortranarray(INSIDE, np.uint8))["counts"].decode()
    edges = np.flatnonzero(np.diff(INSIDE.T.ravel())) + 1
    corners = [5, 10, 24, 10, 24, 29, 5, 29]
    masks = {
        "png": saved(tmp_path / "m.png", INSIDE),
        "ones": saved(tmp_path / "1.png", INSIDE.astype(np.uint8)),
        "rle": json.dumps({"size": [40, 60], "counts": compressed}),
        "repr": repr({"size": [40, 60], "counts": compressed}),
        "runs": json.dumps({"size": [40, 60], "counts": np.diff([0, *edges, 2400]).tolist()}),
        "polygon": json.dumps([corners]),
        "flat": json.dumps(corners),
    }
    pixels = np.dstack([PIXELS, INSIDE * np.uint8(255)]) if kind == "alpha" else PIXELS
    file = saved(tmp_path / "a.png", pixels)
    assert np.array_equal(read_crop(Animal(file, WHOLE, masks.get(kind)), 60).mask, INSIDE)
    assert read_crop(Animal(file, None, masks.get(kind)), 60).mask.mean() > 0.8
    assert read_crop(Animal(file, None, masks.get(kind)), 60, use_mask=False).mask is None


@pytest.mark.parametrize(
    "mask",
    [
        "{broken}",
        '{"size": [40, 60], "counts": [5]}',
        '{"size": [40, 60], "counts": "53"}',
        '{"size": [99999, 99999], "counts": "0"}',
        '{"size": [60, 40], "counts": [0, 2400]}',
        "[[1, 2, 3]]",
    ],
)
def test_a_bad_mask_is_a_reason_to_skip(tmp_path, mask):
    with pytest.raises(Unreadable, match="its mask"):
        read_crop(Animal(saved(tmp_path / "a.png"), None, mask), 60)


def test_why_a_photo_is_unreadable(tmp_path, monkeypatch):
    whole = saved(tmp_path / "a.jpg").read_bytes()
    for content, reason in ((b"", "empty"), (b"text", "not an image"), (whole[:900], "truncated")):
        (tmp_path / "b.jpg").write_bytes(content)
        with pytest.raises(Unreadable, match=reason):
            read_crop(Animal(tmp_path / "b.jpg"), 60)
    with pytest.raises(Unreadable, match="outside"):
        read_crop(Animal(tmp_path / "a.jpg", (70, 0, 90, 10)), 60)
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with pytest.raises(Unreadable, match="limit"):
        read_crop(Animal(tmp_path / "a.jpg"), 60)


def test_exif_date(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2014:07:14 10:00:00"
    assert exif_date(saved(tmp_path / "a.jpg", exif=exif)) == datetime(2014, 7, 14, 10)
    assert exif_date(saved(tmp_path / "b.jpg")) is None


@pytest.mark.parametrize("mode", ["L", "RGBA", "CMYK"])
def test_an_uncompressed_tiff_on_its_side(tmp_path, mode):
    noise = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    upright, exif = Image.fromarray(noise).convert(mode), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.tif", exif=exif)
    assert np.array_equal(read_crop(Animal(tmp_path / "a.tif"), 40).pixels, upright.convert("RGB"))
