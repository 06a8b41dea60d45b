"""The one reader of photos: upright, in 8-bit colour, cropped to the animal and scaled."""

import hashlib
import importlib.util
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from wildmatch.io.regions import Box, decode_mask
from wildmatch.io.spool import Spool
from wildmatch.shell import command_for_extra
from wildmatch.storage import content_hash

_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 16)
MAX_PIXELS = 160_000_000  # Under the size at which Pillow refuses a file by itself.
_TOO_LARGE = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels"
FILL = (123, 116, 103)
_MASK_MARGIN = 0.04
_FEW_PIXELS = 128  # Along a side of a crop, for half a pixel to matter.
# A reduced copy says in its EXIF which size it stands for, so that boxes and masks still fit.
STANDS_FOR = "wildmatch: reduced from {} x {}"
_REDUCED = re.compile(STANDS_FOR.format(*[r"([1-9]\d{0,5})"] * 2))
_LARGE_SIDE = 1024
GLANCE_SIDE = 320
# Most of the time for a large JPEG goes on unpacking it, however small a picture is wanted. While
# this is open, `picture_hash` leaves in it what `read_glance` would unpack the file again for.
GLANCES = Spool()


class Unreadable(Exception):
    """A photo that must be skipped. The message says why."""


@dataclass(frozen=True)
class Animal:
    """Where to find one row's pixels. The mask is a file, or COCO text."""

    file: Path
    box: Box | None = None
    mask: Path | str | None = None
    # Show only the "foreground", "background" or "silhouette", or the "full" box; and no mask.
    shown: str | None = None
    theta: float = 0  # Radians by which the box is turned clockwise about its centre.


@dataclass(frozen=True)
class Crop:
    pixels: np.ndarray  # (height, width, 3) uint8
    mask: np.ndarray | None  # (height, width) bool, where one was given
    extent: Box  # In pixels of the upright photo,
    photo_size: tuple[int, int]  # whose width and height these are.


def read_crop(
    animal: Animal, side: int, use_mask: bool = True, within: Box | None = None, whole: bool = False
) -> Crop:
    """The animal's box, else its mask's extent, else the photo, with its longer side at `side`.

    `within` narrows that further, and is in fractions of it. With `whole`, a mask crops nothing.
    """
    with _reading(animal.file) as image:
        return _crop(image, animal, side, use_mask, within, whole)


def read_glance(file: Path) -> np.ndarray:
    """The whole upright photo in grey, with its longer side at `GLANCE_SIDE`."""
    with _reading(file) as image:
        if GLANCES.is_open and (left := GLANCES.get(content_hash(file))) is not None:
            return left
        upright = _upright_size(image)
        image.draft("L", _glance_size(image.size))
        return _glance(image, upright)


def _glance_size(size: tuple[int, int]) -> tuple[int, int]:
    width, height = (max(1, round(side * GLANCE_SIDE / max(size))) for side in size)
    return width, height


def _glance(image: Image.Image, upright_size: tuple[int, int]) -> np.ndarray:
    grey = np.asarray(_eight_bit(ImageOps.exif_transpose(image)).convert("L"))
    return cv2.resize(grey, _glance_size(upright_size), interpolation=cv2.INTER_AREA)


def read_size(file: Path) -> tuple[int, int]:
    """The upright photo's width and height, from its header."""
    with _reading(file) as image:
        return _upright_size(image)


def read_mask(animal: Animal) -> Image.Image | None:
    """Of the whole upright photo, at whatever size it was given."""
    with _reading(animal.file) as image:
        return _read_mask(image, animal.mask, _upright_size(image))


def picture_hash(file: Path) -> str:
    """Of its pixels, whatever is written in its tags. Studies store it, so it cannot change.

    After the 64 digits comes EXIF's orientation, if that turns them.
    """
    with _reading(file) as image:
        size, orientation = image.size, image.getexif().get(ExifTags.Base.Orientation)
        if min(size) >= _LARGE_SIDE:  # The mean of each block of a JPEG is quick to get.
            upright = _upright_size(image)
            is_reduced = image.draft("L", (image.width // 8, image.height // 8))
            if is_reduced and GLANCES.is_open and max(size) >= 8 * (GLANCE_SIDE + 2):
                GLANCES.put(content_hash(file), _glance(image, upright))
        pixels = (image.convert("RGBA") if image.mode == "P" else image).tobytes()
    turn = str(orientation) if orientation in range(2, 9) else ""
    return hashlib.sha256(repr(size).encode() + pixels).hexdigest() + turn


@contextmanager
def _reading(file: Path) -> Iterator[Image.Image]:
    try:
        with open_photo(file) as image:
            yield image
    except UnidentifiedImageError:
        raise Unreadable(_why_unidentified(file)) from None
    except Image.DecompressionBombError:
        raise Unreadable(_TOO_LARGE) from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from None


@contextmanager
def open_photo(file: Path) -> Iterator[Image.Image]:
    _prepare_pillow()
    # Given a path, Pillow maps an uncompressed TIFF, and scrambles one that is stored on its side.
    with file.open("rb") as stream, Image.open(stream) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


@cache
def _prepare_pillow() -> bool:
    """Returns whether HEIC can be read."""
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    if importlib.util.find_spec("pillow_heif") is None:
        return False
    importlib.import_module("pillow_heif").register_heif_opener()
    return True


def _why_unidentified(file: Path) -> str:
    if file.stat().st_size == 0:
        return "the file is empty"
    if file.suffix.lower() in (".heic", ".heif") and not _prepare_pillow():
        return f"HEIC needs an extra. Run: {command_for_extra('heic')}"
    return "it is not an image"


def _upright_size(image: Image.Image) -> tuple[int, int]:
    if image.format == "TIFF":  # Pillow gives its size upright, and any other's as stored.
        return image.size
    exif = image.getexif()
    if reduced := _REDUCED.fullmatch(str(exif.get(ExifTags.Base.Software))):
        return int(reduced[1]), int(reduced[2])
    orientation = exif.get(ExifTags.Base.Orientation)
    return image.size[::-1] if orientation in (5, 6, 7, 8) else image.size


def _crop(
    image: Image.Image, animal: Animal, side: int, use_mask: bool, within: Box | None, whole: bool
) -> Crop:
    width, height = _upright_size(image)
    mask = _read_mask(image, animal.mask, (width, height)) if use_mask or animal.shown else None
    hiding, mask = (mask, None) if animal.shown else (None, mask)
    left, top, right, bottom = _extent(upright_box(animal), None if whole else mask, width, height)
    turned = animal.box if animal.theta else None
    if turned:  # It may reach past the photo's edge until it is turned.
        left, top, right, bottom = turned
    if within:
        left, right = np.interp(within[::2], (0, 1), (left, right))
        top, bottom = np.interp(within[1::2], (0, 1), (top, bottom))

    scale = side / max(right - left, bottom - top)
    size = max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale))
    if not hiding:  # A reduced decoding would blend the animal into its background.
        needed = scale * (max(width, height) / max(image.size))
        image.draft(None, (math.ceil(image.width * needed), math.ceil(image.height * needed)))

    def cut(layer: Image.Image) -> np.ndarray:
        if turned:
            to_photo = _turning(turned, animal.theta) @ [[1, 0, left], [0, 1, top], [0, 0, 1]]
            return _cut_aslant(layer, to_photo / [[width], [height]], scale, size)
        corners = np.array([left, top, right, bottom]) / [width, height, width, height]
        return _resized(layer, corners.clip(0, 1) * [*layer.size, *layer.size], size)

    ImageOps.exif_transpose(image, in_place=True)
    photo = image if image.mode == "RGB" else _eight_bit(image).convert("RGB")
    if hiding and animal.shown != "full":
        photo = _partly_filled(photo, hiding, animal.shown)
    inside = None if mask is None else cut(mask) > 127
    return Crop(cut(photo), inside, (left, top, right, bottom), (width, height))


def _resized(layer: Image.Image, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """OpenCV is several times faster than Pillow, but it cuts only between pixels."""
    edges = np.rint(box).astype(int)
    if (edges[2:] - edges[:2]).min() < _FEW_PIXELS:
        return np.asarray(layer.resize(size, Image.Resampling.BICUBIC, tuple(box), reducing_gap=3))
    is_whole = tuple(edges) == (0, 0, *layer.size)
    pixels = np.asarray(layer if is_whole else layer.crop(tuple(edges)))
    is_smaller = size[0] < 0.8 * pixels.shape[1]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if is_smaller else cv2.INTER_CUBIC)


def _turning(box: Box, theta: float) -> np.ndarray:
    """The 2 x 3 matrix that takes a point of the box to its place in the photo."""
    centre = np.reshape(box, (2, 2)).mean(axis=0)
    rotation = np.array([[math.cos(theta), -math.sin(theta)], [math.sin(theta), math.cos(theta)]])
    return np.column_stack([rotation, centre - rotation @ centre])


def upright_box(animal: Animal) -> Box | None:
    """The smallest box along the photo's edges that holds the animal's."""
    if not (animal.box and animal.theta):
        return animal.box
    corners = [[x, y, 1] for x in animal.box[::2] for y in animal.box[1::2]]
    places = corners @ _turning(animal.box, animal.theta).T
    return tuple(np.r_[places.min(axis=0), places.max(axis=0)].tolist())


def _cut_aslant(
    layer: Image.Image, to_fractions: np.ndarray, scale: float, size: tuple[int, int]
) -> np.ndarray:
    matrix = to_fractions * np.reshape(layer.size, (2, 1)) / [scale, scale, 1]
    step = max(1, int(np.hypot(*matrix[:, 0])))  # A transform alone would skip pixels.
    fill = FILL if layer.mode == "RGB" else 0
    affine, bicubic = Image.Transform.AFFINE, Image.Resampling.BICUBIC
    terms = (matrix / step).ravel().tolist()
    return np.asarray(layer.reduce(step).transform(size, affine, terms, bicubic, fillcolor=fill))


def _partly_filled(photo: Image.Image, mask: Image.Image, shown: str | None) -> Image.Image:
    fill = Image.new("RGB", photo.size, FILL)
    animal = Image.new("RGB", photo.size) if shown == "silhouette" else photo
    inside, outside = (fill, photo) if shown == "background" else (animal, fill)
    return Image.composite(inside, outside, mask.resize(photo.size, Image.Resampling.NEAREST))


def _extent(box: Box | None, mask: Image.Image | None, width: int, height: int) -> Box:
    if box is None and mask is not None and (bounds := mask.getbbox()):
        corners = np.array(bounds) / [*mask.size, *mask.size] * [width, height, width, height]
        margin = _MASK_MARGIN * max(corners[2:] - corners[:2])
        box = tuple(corners + np.array([-margin, -margin, margin, margin]))
    left, top, right, bottom = box or (0, 0, width, height)
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
    if right <= left or bottom <= top:
        raise ValueError(f"its box lies outside the photo, which is {width} x {height}")
    return left, top, right, bottom


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode != "F" and not image.mode.startswith("I"):
        return image.convert("RGBA") if image.has_transparency_data else image
    values = np.nan_to_num(np.asarray(image, np.float32)).clip(0)
    # Sensors often fill only 10, 12 or 14 of the 16 bits.
    white = next((2**n - 1 for n in (1, 8, 10, 12, 14, 16) if values.max() < 2**n), values.max())
    return Image.fromarray(np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8))


def _read_mask(
    image: Image.Image, given: Path | str | None, size: tuple[int, int]
) -> Image.Image | None:
    if given is None:
        return _alpha(image)
    if isinstance(given, str):
        mask = decode_mask(given, size)
    else:
        try:
            with open_photo(given) as file:
                mask = _alpha(file) or _binary(ImageOps.exif_transpose(file))
        except OSError:
            raise ValueError(f"its mask {given} cannot be read") from None
    if abs(mask.width * size[1] - mask.height * size[0]) > 0.02 * mask.width * size[1] + max(size):
        raise ValueError(
            f"its mask is {mask.width} x {mask.height}, another shape than the upright photo's "
            f"{size[0]} x {size[1]}"
        )
    return mask


def _alpha(image: Image.Image) -> Image.Image | None:
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(ImageOps.exif_transpose(image).convert("RGBA").getchannel("A")) > 127
    return None if alpha.all() else Image.fromarray(alpha).convert("L")


def _binary(mask: Image.Image) -> Image.Image:
    values = np.atleast_3d(np.asarray(mask.convert("RGB") if mask.mode in ("P", "RGBA") else mask))
    values = values[..., :1].max(axis=2) if mask.mode == "LA" else values.max(axis=2)
    return Image.fromarray(values > values.max() / 2).convert("L")


def filled(pixels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """With `FILL` outside the mask, if there is one."""
    return pixels if mask is None else np.where(mask[..., None], pixels, np.array(FILL, np.uint8))


def logarithm(pixels: np.ndarray) -> np.ndarray:
    """Of 8-bit brightness, in which a change of light is a shift."""
    return cv2.LUT(pixels, _LOGARITHM)
