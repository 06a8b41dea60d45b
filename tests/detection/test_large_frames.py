"""Large frames and long encounters cost no more work than they need."""

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile

import wildmatch
from tests.detection import scenes
from wildmatch.io.images import GLANCES, picture_hash, read_glance


def enlarged(pixels):
    return cv2.resize(pixels, (2880, 2160))


@pytest.fixture
def unpacked(monkeypatch):
    """The file of each JPEG that is decoded."""
    files, read = [], JpegImageFile.load_read

    def noting(image, count):
        if image.fp.tell() == 0:
            files.append(image.fp.name)
        return read(image, count)

    monkeypatch.setattr(JpegImageFile, "load_read", noting)
    return files


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_glance_is_the_same_when_hashing_has_left_it(tmp_path, unpacked, orientation):
    exif, file = Image.Exif(), tmp_path / "a.jpg"
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(enlarged(scenes.frame(0))).save(file, exif=exif)
    hashed, glance = picture_hash(file), read_glance(file)
    assert glance.shape == ((240, 320) if orientation == 1 else (320, 240))
    with GLANCES.opened():
        assert picture_hash(file) == hashed
        assert np.array_equal(read_glance(file), glance)
        assert len(unpacked) == 3
        Image.fromarray(enlarged(scenes.frame(1))).save(file, exif=exif)
        assert not np.array_equal(read_glance(file), glance)


def test_adding_unpacks_an_empty_frame_once(tmp_path, unpacked, empty_cache):
    bursts = scenes.walk(0, 1), [scenes.frame(0, light=light) for light in (0.9, 1, 1.1)]
    frames = scenes.written(tmp_path / "card", *(map(enlarged, burst) for burst in bursts))
    study = wildmatch.Study(tmp_path / "study")
    counts = study.add(frames, detector="motion", preset="fast", backbone="vlad")
    assert (counts["photos"], counts["empty"]) == (3, 3)
    assert [unpacked.count(path) for path in frames["path"][3:]] == [1, 1, 1]


def test_a_study_matches_a_long_encounter_by_its_best_frames(tmp_path, drawn):
    """All of its frames get the guess."""
    rows = []
    for number in range(40):
        with Image.open(drawn / "cat-01/4.jpg") as picture:
            picture.rotate(number / 2 - 10).save(path := tmp_path / f"{number}.jpg")
        rows.append((str(path), f"2020-01-01 10:00:{number:02}", "A", 0.5 + 0.4 * (number % 2)))
    study = wildmatch.Study(tmp_path / "study")
    known = wildmatch.load(drawn).to_frame().query("split == 'database'")
    study.add(wildmatch.load(known, root=drawn), preset="fast", backbone="vlad")
    study.add(pd.DataFrame(rows, columns=["path", "date", "station", "coat"]), by="encounter")
    assert list(study.to_frame()["guess"][-40:]) == ["cat-01"] * 40
    with study.reviewing() as review:
        asked = review.guesses.matching.queries
        assert [review.records.cell(one, "coat") for one in asked] == ["0.9"] * 12
        assert not review.unmatched
