import numpy as np
import pytest
from scipy import ndimage

from wildmatch.ops.keypoints import find_peaks, orientation_histograms


def slowly(grey, places, blur):
    dy, dx = (np.pad(2 * one[1:-1, 1:-1], 1) for one in np.gradient(grey.astype(float)))
    apart = (np.arctan2(dy, dx)[..., None] * 4 / np.pi - np.arange(8) + 4) % 8 - 4
    votes = (1 - np.abs(apart)).clip(0) * (dx**2 + dy**2)[..., None]
    blocks = votes.reshape(len(grey) // 2, 2, -1, 2, 8).sum(axis=(1, 3))
    blurred = ndimage.gaussian_filter(blocks, (blur, blur, 0), mode="constant", truncate=3)
    return np.column_stack(
        [
            ndimage.map_coordinates(layer, places.T[::-1], order=1, mode="grid-constant")
            for layer in np.moveaxis(blurred, 2, 0)
        ]
    )


@pytest.mark.parametrize("shape", [(2, 2), (4, 30), (38, 6), (64, 90)])
def test_against_the_reference(shape):
    random = np.random.default_rng(0)
    grey = random.integers(0, 4, shape).astype(np.float32) ** 3  # With flat and upright gradients.
    places = random.uniform(-3, np.divide(shape[::-1], 2) + 3, (200, 2))
    native, fallback = (orientation_histograms(grey, places, 1.32, on) for on in ("cpu", "numba"))
    wanted = slowly(grey, places, 1.32)
    np.testing.assert_array_equal(native, fallback)
    np.testing.assert_allclose(native, wanted, atol=0.01 * wanted.max())


@pytest.mark.parametrize("backend", ["cpu", "numba"])
def test_places_and_pixels_that_are_no_numbers(backend):
    grey = np.arange(64.0).reshape(8, 8)
    places = np.array([[np.nan, 1], [1e30, 1], [1, -np.inf], [1, 1]])
    grey[3, 3], grey[5, 5] = np.nan, np.inf
    found = orientation_histograms(grey, places, 1, backend)
    assert not found[:3].any()
    assert 0 < found[3].sum() < np.inf


def test_an_odd_side_is_refused():
    with pytest.raises(ValueError, match="even"):
        orientation_histograms(np.ones((3, 4)), np.ones((1, 2)), 1, "cpu")


@pytest.mark.parametrize("radius", [1, 2, 9])
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (2, 30), (41, 57)])
def test_peaks_against_the_reference(shape, radius):
    contrast = np.random.default_rng(1).integers(0, 9, shape).astype(np.float32)  # With ties.
    untied = contrast - np.arange(contrast.size).reshape(shape) / (2 * contrast.size)
    is_peak = (untied == ndimage.maximum_filter(untied, 2 * radius + 1)) & (contrast > 6)
    y, x = 1 + np.array(np.nonzero(is_peak[1:-1, 1:-1]))
    native, fallback = (find_peaks(contrast, radius, 6, on) for on in ("cpu", "numba"))
    np.testing.assert_array_equal(native, fallback)
    np.testing.assert_allclose(native, np.column_stack([x, y, contrast[y, x]]), atol=0.5)


@pytest.mark.parametrize("backend", ["cpu", "numba"])
def test_a_peak_lies_between_pixels(backend):
    y, x = np.indices((9, 12))
    contrast = 100 - (x - 6.3) ** 2 - (y - 3.8) ** 2
    contrast[7, 1], contrast[1, 10] = np.inf, np.nan
    found = find_peaks(contrast, 1, 0, backend)
    np.testing.assert_allclose(found[:, :2], [[6.3, 3.8], [1, 7]], atol=1e-4)
