"""A photo stays the same photo, whatever happens to its file."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from tests.detection.scenes import frame, walk, written
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, read_csv, tag
from wildmatch.io.images import Animal, picture_hash, read_crop, read_size
from wildmatch.study.store.kept_pictures import KeptPictures

opened = []
sys.addaudithook(lambda event, given: event == "open" and opened and opened.append(str(given[0])))


def guesses(study):
    table = study.to_frame()
    return dict(zip(table["path"].str[-7:-4], table["guess"], strict=True))


@pytest.mark.parametrize("size", [(64, 48), (1600, 1200)])
def test_a_picture_is_known_by_what_it_shows(tmp_path, size):
    pixels = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    Image.fromarray(pixels).save(first := tmp_path / "a.jpg")
    before = picture_hash(first)
    tag(first)
    assert picture_hash(first) == before
    pixels[:8, :8] = 0
    Image.fromarray(pixels).save(first)
    assert picture_hash(first) != before


def test_tagged_files_are_not_added_twice(run, study):
    before = study.to_frame()
    for file in Path("photos").rglob("*.jpg"):
        tag(file)
    assert study.to_frame().equals(before)
    for table in ("known.csv", "new.csv"):
        assert "has all of these" in run("add", "study", table).out
    Path("photos").rename("moved")
    for file in Path("moved").rglob("*.jpg"):
        tag(file)
    assert study.find_photos("moved") == 34


def test_a_file_that_was_overwritten_counts_as_missing(run, study, drawn):
    for n in (1, 2, 3):
        shutil.copy(drawn / f"cat-08/{n}.jpg", f"photos/cat-01/{n}.jpg")
    assert "has taken the place of 3 files" in run("add", "study", "known.csv").err
    study.match()
    assert guesses(study)["1/4"] == "Raja" != guesses(study)["8/4"]
    run("export", "study", "--to", "folders", "--out", "out")
    assert sorted(one.name for one in Path("out").iterdir()) == [f"cat-0{n}" for n in range(2, 7)]
    assert run("export", "study", "--to", "mark", "--out", "h.inp").out.startswith("18 photos of 6")


def test_no_old_photo_is_read_again(study, drawn, empty_cache):
    opened.append("")
    try:
        study.add(drawn / "cat-07/1.jpg")
        assert not [file for file in opened if "/photos/" in file and file.endswith(".jpg")]
    finally:
        opened.clear()
    before = guesses(study), study.census()
    shutil.rmtree("photos")
    shutil.rmtree(empty_cache)
    study.match()
    assert (guesses(study), study.census()) == before
    assert study.who_is(drawn / "cat-02/4.jpg")["identity"][0] == "cat-02"


def test_animals_with_no_picture_at_all_are_not_counted_twice(run, study, drawn):
    for n in (1, 2, 3):
        for cat in range(1, 7):
            Path(f"photos/cat-0{cat}/{n}.jpg").rename(f"photos/cat-0{cat}/{n}.away")
    shutil.rmtree("study/kept-pictures")
    assert "no picture of 6 individuals" in run("add", "study", drawn / "cat-07/1.jpg").err
    count = study.census()
    assert count["low"] <= 8 <= count["high"]
    assert study.find_photos("photos") == 18
    study.match()
    assert guesses(study)["1/4"] == "Raja"


def test_a_large_frame_is_kept_small_with_its_animal_sharp(run, drawn):
    scene = np.random.default_rng(0).integers(256, size=(3000, 4000, 3), dtype=np.uint8)
    scene[900:2052, 1000:2536] = Image.open(drawn / "cat-01/1.jpg").resize((1536, 1152))
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(scene).transpose(Image.Transpose.ROTATE_90).save("big.jpg", exif=exif)
    rows = pd.DataFrame({"path": ["big.jpg"], "identity": "Ada", "bbox": "1000 900 1536 1152"})
    wildmatch.Study("s").add(rows)
    (copy,) = KeptPictures(Path("s")).folder.iterdir()
    assert copy.stat().st_size < Path("big.jpg").stat().st_size / 4
    assert read_size(copy) == (4000, 3000)
    own, kept = (
        read_crop(Animal(file, (1000, 900, 2536, 2052)), 512).pixels
        for file in (Path("big.jpg"), copy)
    )
    assert np.abs(own.astype(int) - kept).mean() < 3


def test_copies_in_the_exports_are_never_taken_for_the_photos(run, study):
    run("export", "study", "--to", "folders", "--out", "study/exports/all")
    Path("photos").rename("z")
    assert study.find_photos("study") == 0
    assert len(wildmatch.load(".")) == 40
    assert study.find_photos(".") == 34
    assert wildmatch.load(study).root == Path("z").absolute().parent
    assert all(path.startswith("z/") for path in study.to_frame()["path"])


@pytest.mark.parametrize("name", ["", "Tom"])
def test_a_half_copied_file_stops_nothing_and_is_taken_when_whole(study, drawn, name):
    whole = (drawn / "cat-07/1.jpg").read_bytes()
    Path("half.jpg").write_bytes(whole[: len(whole) // 2])
    study.discard(range(19, 35))
    rows = pd.DataFrame({"path": ["half.jpg"], "identity": name})
    assert study.add(rows)["photos"] == bool(name)
    assert study.add(drawn / "cat-07/2.jpg")["photos"] == 1
    Path("half.jpg").write_bytes(whole)
    study.add(rows)
    table = study.to_frame()
    assert len(table) == 20
    assert study.who_is("half.jpg")["identity"][0] == name or not name


def test_the_studys_own_table_adds_nothing(run, drawn):
    boxes = ["0 0 100 100", "300 0 100 100", "0 0 100 100"]
    rows = {"path": ["cat-01/1.jpg"] * 2 + ["cat-02/1.jpg"], "identity": ["a", "b", ""]}
    study = wildmatch.Study("s")
    study.add(wildmatch.load(pd.DataFrame(rows).assign(bbox=boxes), root=drawn), **NO_WEIGHTS)
    run("prepare", "table", "s", "--out", "before.csv")
    study.correct_box(1, [100, 200, 100, 100])
    study.correct_box(3, [100, 200, 100, 100])
    study.describe("a", age_class="cub", sex="F")
    run("prepare", "table", "s", "--out", "after.csv")
    table = study.to_frame()
    for name in ("after.csv", "before.csv"):
        assert "has all of these" in run("add", "s", name).out
    assert study.to_frame().equals(table)


@pytest.mark.usefixtures("without_matching")
def test_an_add_that_was_undone_repeated_and_restored_counts_once(study):
    before = wildmatch.load(study).table
    undos = [study.undo(2), study.undo(1)]
    study.add("known.csv", 2024)
    study.add("new.csv", 2025)
    for undo in undos:
        study.undo(undo)
    assert wildmatch.load(study).table.equals(before)
    assert len(study.individuals()) == 6


@pytest.fixture
def cards(run):
    table = written(Path("cards/A"), [*walk(0, 1), frame(0)], [*walk(0, 2), frame(0, light=0.99)])
    table.assign(station="A").to_csv("t.csv", index=False)
    run("add", "s", "t.csv", "--detector", "motion", "--preset", "fast", *NO_WEIGHTS_FLAGS)
    return wildmatch.Study("s")


def test_empty_frames_stay_and_can_be_restored(run, cards):
    assert list(cards.empty_frames()["path"]) == ["cards/A/1-3.jpg", "cards/A/2-3.jpg"]
    assert "2 frames called empty" in run("restore", "s").out
    cards.shift_clock("+1h", where={"station": "A"})
    run("restore", "s", "--photo", 7, "--who", cards.who)
    table = cards.to_frame()
    assert list(table.iloc[-1][["path", "date"]]) == ["cards/A/1-3.jpg", "2020-01-01 11:00:03"]
    assert table["encounter"].nunique() == 2
    cards.undo()
    assert "Restored 2 frames" in run("add", "s", "t.csv", "--detector", "none").out
    assert (len(cards.to_frame()), len(cards.empty_frames())) == (8, 0)


@pytest.mark.usefixtures("without_matching")
def test_each_card_numbers_its_encounters_anew(run, drawn):
    study = wildmatch.Study("s")
    for cat in ("cat-01", "cat-02", "cat-03"):
        rows = {"path": [f"{cat}/1.jpg", f"{cat}/2.jpg"], "encounter": "1", "station": "S"}
        study.add(wildmatch.load(pd.DataFrame(rows), root=drawn), 2026, preset="fast", **NO_WEIGHTS)
    rows["path"].append("cat-03/3.jpg")
    study.add(wildmatch.load(pd.DataFrame(rows), root=drawn), 2026)
    rows = {
        "path": [f"cat-0{n}/1.jpg" for n in (4, 5, 6)],
        "encounter": "1",
        "station": list("ABB"),
    }
    dates = ["2026-01-01", "2026-01-01", "2026-03-01"]
    study.add(wildmatch.load(pd.DataFrame(rows).assign(date=dates), root=drawn), 2026)
    assert list(study.to_frame().groupby("encounter", sort=False).size()) == [2, 2, 3, 1, 1, 1]
    study.correct(8, encounter="1 (2)")
    assert list(study.to_frame().groupby("encounter", sort=False).size()) == [2, 3, 3, 1, 1]


def test_a_named_frame_with_two_animals_confirms_neither(run):
    both = frame(0, (1, 20, 60), (2, 400, 300))
    table = written(Path("cards"), [*walk(0, 1), both])
    table.assign(identity="Ada").to_csv("t.csv", index=False)
    study = wildmatch.Study("s")
    study.add("t.csv", detector="motion", preset="fast", **NO_WEIGHTS)
    study.rename("Ada", "Eve")
    study.add("t.csv", detector="motion")
    table = study.to_frame()
    assert list(table["identity"]) == ["Eve"] * 3 + [""] * 2
    assert list(table["frame_identity"]) == [""] * 3 + ["Eve"] * 2
    run("export", "s", "--to", "folders", "--out", "out")
    assert len(list(Path("out/Eve").iterdir())) == 4


@pytest.mark.parametrize("name", ["L12+R7", "F1, M2", "cat-02 & cat-03", "A_&_B"])
@pytest.mark.usefixtures("without_matching")
def test_a_name_is_never_parsed_again(run, study, name):
    study.rename("Raja", name)
    study.name(19, name)
    run("prepare", "table", "study", "--out", "t.csv")
    for data in ("study", "t.csv"):
        said = run("export", data, "--to", "mark", "--out", f"{data}.inp")
        assert said.out.startswith("19 photos of 6 individuals")
    read_csv("new.csv")[1:2].assign(identity=name).to_csv("typed.csv", index=False)
    study.add("typed.csv")
    assert list(study.individuals().iloc[0][["identity", "photos"]]) == [name, 5]
