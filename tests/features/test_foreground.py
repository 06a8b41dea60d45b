import numpy as np
import pytest
from PIL import Image

from wildmatch.data.images import Animal
from wildmatch.features.foreground import estimate, read_view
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
