import numpy as np
import pytest
from PIL import Image

from wildmatch.features.foreground import estimate, padding_of, read_view
from wildmatch.io.images import Animal
from wildmatch.models.dinov2 import Tokens
from wildmatch.models.sift import KEYPOINTS, Sift


@pytest.fixture
def noise(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    Image.fromarray(pixels).resize((512, 512)).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def described(animal, *arguments):
    view = read_view(animal, *arguments)
    return Sift().describe(view.pixels, view.depth)


def test_keypoints_lie_in_a_given_mask_and_weigh_more_the_deeper_they_are(noise):
    animal = Animal(noise, (0, 0, 512, 512), "[[0, 0, 200, 0, 200, 511, 0, 511]]")
    _, keypoints, weights = described(animal, "auto")
    assert keypoints[:, 0].max() <= 200
    from_middle = np.abs(keypoints[:, 0] - 100)
    assert np.corrcoef(from_middle, weights)[0, 1] < -0.5

    _, keypoints, weights = described(animal, "none")
    assert len(weights) == KEYPOINTS
    assert (weights == 1).all()
    assert keypoints[:, 0].max() > 400


def test_the_centre_leaves_out_a_camera_traps_info_bars(noise):
    depth = read_view(Animal(noise), "centre").depth
    assert depth[256, 256] > 0.99
    assert not depth[:40].any()
    assert not depth[-40:].any()


def test_an_animal_in_a_corner_is_found_and_closed_in_on(noise):
    random = np.random.default_rng(0)
    inside = np.zeros((16, 16), bool)
    inside[9:15, 1:6] = True
    patches = random.normal(size=(2, 384))[inside.ravel() * 1] + random.normal(size=(256, 384))
    attention = (1 + 8 * inside.ravel()) * random.uniform(0.5, 1, 256)
    estimated = estimate(Tokens(np.zeros(384), patches, attention))
    assert np.array_equal(estimated > 0, inside)
    depth = read_view(Animal(noise), "auto", estimated).depth
    assert depth.shape == pytest.approx((512, 512 * 5 / 6), abs=12)
    assert (depth > 0).mean() > 0.8


@pytest.mark.parametrize("is_cut_out", [False, True])
def test_padding_is_not_taken_for_the_only_background(is_cut_out):
    random, kind = np.random.default_rng(0), np.zeros((16, 16), int)
    kind[3:13, 3:13], kind[6:10, 5:11] = 1, 2  # Scenery, or a cut-out's limbs; and the body.
    looks = random.normal(size=(3, 384))
    looks[1:] += 2 * random.normal(size=384)
    patches = looks[kind.ravel()] + random.normal(0, 0.3, (256, 384))
    tokens = Tokens(np.zeros(384), patches, (1 + 4 * kind.ravel()) * random.uniform(0.8, 1, 256))
    pixels = random.integers(0, 256, (160, 160, 3), np.uint8)
    assert padding_of(pixels, 16) is None
    pixels[np.kron(kind, np.ones((10, 10))) <= is_cut_out] = 110
    assert np.array_equal(estimate(tokens, padding_of(pixels, 16)) > 0, kind >= 2 - is_cut_out)
