"""The gallery shows where on the body the marks are."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from tests.search.stand_ins import ByColour
from wildmatch.datasets import synthetic
from wildmatch.features import foreground
from wildmatch.features.extractors import SpareKeypoints
from wildmatch.io.images import Animal
from wildmatch.models import resolving, sift
from wildmatch.search import fitting, run_search
from wildmatch.vectors import unit


@pytest.fixture
def red_marks(tmp_path, monkeypatch):
    """Only a red strip at one side is the same in each photo. The thick of the body is not."""
    monkeypatch.setattr(resolving, "open_backbone", lambda *_: ByColour())
    rows = []
    for who, when in np.ndindex(12, 3):
        own, passing = (np.random.default_rng(seed) for seed in ([who], [who, when, 1]))
        red, green = (
            128 + 40 * synthetic._noise(one, 7)[..., None].clip(-3, 3) for one in (own, passing)
        )
        pixels = np.hstack([(red * [1, 0.4, 0.4])[:, :128], (green * [0.4, 1, 0.4])[:, 128:]])
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{who}-{when}.jpg")
        rows.append([f"{who}-{when}.jpg", who, f"{who}-{when}", "[[0,0,512,0,512,384,0,384]]"])
    table = pd.DataFrame(rows, columns=["path", "identity", "encounter", "mask"])
    return wildmatch.load(table, root=tmp_path)


def test_keypoints_go_where_the_gallery_matches(red_marks, empty_cache, tmp_path):
    table = red_marks.to_frame()
    known, later = (wildmatch.load(part, root=tmp_path) for part in (table[:33], table[33:]))
    index = wildmatch.Index(known, preset="fast", backbone="dinov2-small", k=8)

    def share_on_red(photo):
        return photo.weights[photo.keypoints[:, 0] < 128].sum() / photo.weights.sum()

    plain = index.store.focused(index.features, None)
    assert share_on_red(plain.banks["sift"][0]) < 0.15
    # Every red keypoint is kept. They are only two fifths of those needed, which limits the share.
    for photos in (index.features, index.as_queries(index.describe(later))):
        spare, chosen = index.store.get(SpareKeypoints(), photos)[0], photos.banks["sift"][0]
        assert (chosen.keypoints[:, 0] < 128).sum() == (spare["keypoints"][:, 0] < 128).sum()
        assert share_on_red(chosen) > 0.5

    before = index.features.focus.offset
    index.store.restart()
    index.add(later)  # The focus changes, and yet no photo is described again.
    assert index.features.focus.offset != before
    assert index.store.cache.computed["sift"] == 0


def test_with_one_left_out_no_focus_has_seen_the_name_of_its_queries(red_marks, monkeypatch):
    index = wildmatch.Index(red_marks, preset="fast", backbone="dinov2-small", k=8)
    seen = []

    def watched(store, gallery, labels, seed):
        seen.append(labels.confirmed >= 0)
        return fitting.focused(store, gallery, labels, seed)

    monkeypatch.setattr(run_search, "focused", watched)
    found = list(run_search.folds_of(index))
    assert sorted(row for rows, *_ in found for row in rows) == list(range(36))
    for (rows, own, queries), named in zip(found, seen, strict=True):
        assert (named.sum(), named[rows].sum()) == (27, 0)
        assert queries.focus is own.features.focus
    assert len({own.features.focus.offset for _, own, _ in found}) == 4


@pytest.mark.parametrize(("degrees", "is_mirrored"), [(0, False), (0, True), (120, True)])
def test_a_view_knows_its_place_in_the_box(tmp_path, degrees, is_mirrored):
    pixels = np.zeros((400, 800, 3), np.uint8)
    pixels[148:152, 498:502] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    estimate = -np.ones((16, 16), np.float32)
    estimate[3:10, 8:14] = 1
    view = foreground.read_view(Animal(tmp_path / "a.png"), "auto", estimate)
    view = foreground.turned(foreground.mirrored(view) if is_mirrored else view, degrees)
    y, x = np.mean(np.nonzero(view.pixels[..., 0] > 128), axis=1)
    assert (view.to_box @ [x, y, 1])[:2] == pytest.approx([500 / 800, 150 / 400], abs=0.005)


def test_spare_keypoints_do_not_change_the_first(drawn):
    pixels = np.array(Image.open(drawn / "cat-01/1.jpg"))
    depth = foreground.depth_in(np.ones(pixels.shape[:2], bool))
    few, many = (sift.Sift().describe(pixels, depth, spare) for spare in (0, 100))
    assert len(many.weights) == len(few.weights) + 100
    np.testing.assert_allclose(unit(many.descriptors[:-100]), unit(few.descriptors), atol=1e-4)
