"""Animals at any angle, in any light, and known by one part."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch.features.miniatures import Miniature, in_poses
from wildmatch.features.parts import Part
from wildmatch.features.patches import compact_patches
from wildmatch.features.views import Foreground, Subject
from wildmatch.io.images import Animal
from wildmatch.models import sift
from wildmatch.search import fitting
from wildmatch.search.stages.poses import BestPart
from wildmatch.vectors import unit

WHOLE = 0, 0, 1, 1


@pytest.fixture(autouse=True)
def small_trials(monkeypatch):
    monkeypatch.setattr("wildmatch.search.fitting._TRIAL_PHOTOS", (8, 128))


@pytest.fixture
def coat(drawn):
    return np.array(Image.open(drawn / "cat-01/1.jpg"))[100:260, 180:340]


def test_features_at_an_angle_are_those_of_the_turned_picture(coat):
    grey, depth = sift.evened(coat, 10), np.ones(coat.shape[:2], np.float32)
    upright, sampled = sift.at_angles(grey, depth, 64, [0, 90])
    (turned,) = sift.at_angles(np.rot90(grey).copy(), depth, 64, [0])
    np.testing.assert_allclose(sampled.keypoints + np.array([0, 159]), turned.keypoints, atol=1e-3)
    same, other = (
        (unit(one.descriptors) * unit(turned.descriptors)).sum(1).mean()
        for one in (sampled, upright)
    )
    assert same > 0.95 > 0.3 > other


def test_shade_is_evened_out(coat):
    light = np.where(np.arange(160) < 80, 0.25, 1)[:, None]
    grey = sift.evened((coat * light).astype(np.uint8), 10)
    assert grey[:, :40].std() == pytest.approx(grey[:, -40:].std(), rel=0.2)


def test_the_gallery_shows_that_animals_lie_at_any_angle(drawn, tmp_path, monkeypatch):
    assert wildmatch.Index(drawn, **NO_WEIGHTS).turning == "if unclear"
    folder = shutil.copytree(drawn, tmp_path / "photos")
    for file in folder.glob("*/*.jpg"):
        Image.open(file).rotate(70 * int(file.stem), Image.BICUBIC).save(file)
    table = wildmatch.load(folder).to_frame()
    index = wildmatch.Index(folder, preset="fast", k=6, **NO_WEIGHTS)
    assert index.turning == "always"
    index.save(tmp_path / "index")
    for path in table["path"][table["split"] == "database"]:
        (folder / path).unlink()
    monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / "cache"))
    queries = wildmatch.load(table[table["split"] == "query"][::2], root=folder)
    assert wildmatch.Index.load(tmp_path / "index").search(queries).metrics["top1"] == 1


def turned_copy(drawn, folder, pattern):
    folder = shutil.copytree(drawn, folder)
    for number, file in enumerate(sorted(folder.glob(pattern))):
        Image.open(file).rotate(70 * (number % 4 + 1), Image.BICUBIC, True).save(file)
    return wildmatch.load(folder).to_frame(), folder


def test_angles_are_found_without_names(drawn, tmp_path):
    table, folder = turned_copy(drawn, tmp_path / "photos", "*/*.jpg")
    unnamed = wildmatch.load(table[["path"]], root=folder)
    assert wildmatch.Index(unnamed, preset="fast", **NO_WEIGHTS).turning == "always"


def test_a_turned_query_reaches_the_shortlist_of_a_large_upright_gallery(
    drawn, tmp_path, monkeypatch
):
    monkeypatch.setattr("wildmatch.search.index._SMALL_GALLERY", 5)
    table, folder = turned_copy(drawn, tmp_path / "photos", "*/4.jpg")
    photos = wildmatch.load(table[~table["path"].str.endswith("5.jpg")], root=folder)
    turning, upright = (
        wildmatch.match(photos, preset="fast", k=5, upright=one, **NO_WEIGHTS).metrics["top1"]
        for one in (False, True)
    )
    assert turning == 1
    assert upright < 0.7


def test_the_part_that_tells_individuals_apart_is_found(tmp_path):
    """Each photo has six tiles in a new order. Only one is the individual's; the rest are noise."""
    random, rows, patches = np.random.default_rng(0), [], []
    kinds = random.normal(size=(6, 384))
    for who, marks in enumerate(random.integers(0, 256, (6, 16, 16, 3), np.uint8)):
        for sighting in range(2):
            tiles = np.array([marks, *random.integers(0, 256, (5, 16, 16, 3), np.uint8)])
            order = random.permutation(6).reshape(2, 3)
            picture = cv2.resize(np.hstack(np.hstack(tiles[order])), (384, 256))
            Image.fromarray(picture).save(tmp_path / f"{who}-{sighting}.png")
            rows.append(f"{who}-{sighting}.png,{who}")
            cells = cv2.resize(
                order.astype(np.uint8), (16, 16), None, 0, 0, cv2.INTER_NEAREST_EXACT
            )
            tokens = kinds[cells.ravel()] + random.normal(0, 0.5, (256, 384))
            patches.append(compact_patches(tokens, np.ones((16, 16)), WHOLE, picture.shape[:2]))
    (tmp_path / "metadata.csv").write_text("\n".join(["path,identity", *rows]))
    index = wildmatch.Index(tmp_path, upright=True, **NO_WEIGHTS)
    assert BestPart(12).choose(index.store, fitting.trial_of(index)) is None

    pairs = zip(index.features.subjects, patches, strict=True)
    subjects = np.array([replace(one, patches=own) for one, own in pairs])
    index = index.over(replace(index.features, subjects=subjects), index.labels)
    trial = fitting.trial_of(index)
    stage = BestPart(12).given(BestPart(12).choose(index.store, trial))
    assert (kinds @ stage.part.centres[0]).argmax() == 0
    assert stage.part.is_rough  # With no network, a closer look gains nothing.
    released = [stage.part.mean.tolist(), stage.part.centres.tolist()]
    assert not BestPart(12).given(released).part.is_rough
    lists = trial.lists
    ranking = lists.ranked(np.ones(lists.candidates.shape), {})
    scores = stage.score(index.store, trial.queries, lists, ranking)
    assert trial.truth(ranking.candidates)[0][np.arange(12), scores.argmax(axis=1)].all()


@pytest.mark.parametrize("size", [(1, 1), (900, 2), (60, 40)])
@pytest.mark.parametrize("has_patches", [False, True])
def test_a_blank_photo_of_any_shape_has_miniatures_without_keypoints(tmp_path, size, has_patches):
    Image.new("RGB", size).save(tmp_path / "a.png")
    tokens = np.random.default_rng(0).normal(size=(256, 384))
    whole, none = (
        compact_patches(tokens, np.full((16, 16), on), WHOLE, size[::-1]) for on in (True, False)
    )
    subject = Subject(
        Animal(tmp_path / "a.png"), ("", None), patches=whole if has_patches else none
    )
    for part in (None, *Part.all_in([whole])[:2]):
        poses = in_poses(Miniature(part).read(subject, Foreground()), [0, 30], [0.72, 1.4])
        assert poses.counts.tolist() == [0] * 4


@pytest.mark.parametrize(("is_turned", "turning"), [(False, "if unclear"), (True, "always")])
def test_recaptures_show_how_animals_lie_whose_spots_do_not(tmp_path, is_turned, turning):
    random, rows = np.random.default_rng(0), []
    for who in range(20):
        spots = Image.fromarray(random.integers(256, size=(36, 36), dtype=np.uint8))
        for when in range(2):
            coat = spots.resize((360, 360), Image.BICUBIC).rotate(90 * is_turned * when)
            dapples = np.kron(random.uniform(0, 80, (36, 36)), np.ones((10, 10)))
            noisy = np.array(coat) / 2 + dapples
            Image.fromarray(noisy.astype(np.uint8)).save(file := tmp_path / f"{who}-{when}.png")
            rows.append((str(file), f"cat {who}", f"{who}-{when}"))
    table = pd.DataFrame(rows, columns=["path", "identity", "encounter"])
    assert wildmatch.Index(table, preset="fast", **NO_WEIGHTS).turning == turning
