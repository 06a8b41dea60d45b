import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import wildmatch
from tests.detection.scenes import frame, is_around, walk, written
from tests.helpers import NO_WEIGHTS_FLAGS, contents_of, read_csv
from wildmatch import InputError

FORMATS = Path(__file__).parents[1] / "formats"


def test_adding_again_changes_nothing(run, study):
    study.name(1, "cat-02")
    before = contents_of("study")
    for table in ("known.csv", "new.csv"):
        assert "has all of these" in run("add", "study", table).out
    assert contents_of("study") == before


@pytest.mark.usefixtures("without_matching")
def test_names_and_blanks_are_filled_in_later(study, drawn):
    table = (
        read_csv(drawn / "metadata.csv").drop(columns=["split", "date"])[8:10].assign(viewpoint="L")
    )
    done = study.add(wildmatch.load(table, root=drawn))
    assert done == {"photos": 0, "confirmed": 2, "moved": 0, "completed": 2}
    assert list(study.individuals()["photos"][:2]) == [3, 5]


def test_photos_are_found_again_by_their_content(run, drawn):
    shutil.copytree(drawn, "known", ignore=shutil.ignore_patterns("*.csv"))
    with closing(wildmatch.Study("s")) as study:  # Windows moves no file that is open.
        study.add("known")
    study = wildmatch.Study(shutil.move("s", Path("deeper/down")))
    assert wildmatch.load(study).root == Path("known").absolute()
    Path("known").rename("moved")
    Path("moved/cat-01/1.jpg").rename("moved/another name")
    assert study.find_photos(".") == 40
    Path("moved/cat-02").rename("Tom")
    assert study.add("Tom")["moved"] == 5
    photos = wildmatch.load(study)
    assert all((photos.root / path).is_file() for path in photos.table["path"])
    assert photos.table["identity"].nunique() == 8


def test_an_add_can_be_undone(study):
    study.name(20, "Raja")
    study.undo(2)
    assert list(wildmatch.load(study).table["session"].unique()) == ["2024"]
    assert study.individuals()["photos"][0] == 3
    assert study.census()["high"] == 6
    assert study.add("new.csv", "spring")["photos"] == 16


def test_a_released_gallery_is_added_whole(run, drawn):
    for name in ("gallery.csv", "gallery.json"):
        shutil.copy(FORMATS / "1" / name, name)
    assert "no photo can be found" in run("add", "s", "gallery.csv", status=2).err
    shutil.copytree(drawn, "photos")
    Path("photos/cat-03/1.jpg").unlink()
    run("add", "s", "gallery.csv", "--preset", "fast", *NO_WEIGHTS_FLAGS)
    given, study = read_csv("gallery.csv"), wildmatch.Study("s")
    table = study.to_frame()
    assert list(table["identity"] + table["guess"]) == list(given["identity"])
    assert list(table["identity"] != "") == list(given["confirmed"] == "yes")
    assert (
        table[["path", "date"]].to_numpy().tolist() == given[["path", "date"]].to_numpy().tolist()
    )
    assert study.individuals().set_index("identity")["alias"]["Zoë"] == "cat-05"
    study.add("photos/cat-02/4.jpg")
    assert study.to_frame()["guess"].iloc[-1] != "cat-02"


def test_frames_become_animals_in_encounters(run):
    table = pd.concat(
        [
            written(Path("cards/A"), [*walk(0, 1), frame(0)], walk(0, 2)),
            written(Path("cards/B"), walk(1, 1)),
        ]
    )
    table.assign(station=table["path"].str[6]).to_csv("t.csv", index=False)
    command = "add", "s", "t.csv", "--detector", "motion", "--preset", "fast", *NO_WEIGHTS_FLAGS
    assert "Added 9 photos" in run(*command).out
    assert "has all of these" in run(*command).out
    study = wildmatch.Study("s")
    table = study.to_frame()
    assert is_around(table["bbox"][0], 20, 200)
    assert list(table.groupby("encounter").size()) == [3, 3, 3]
    assert {len(one) % 3 for one in study.questions()["photos"]} == {0}

    study.answer([1, 2], 4, "no")
    assert not any({"1", "3"} <= {*one} for one in study.questions()["photos"])


@pytest.mark.usefixtures("without_matching")
def test_folders_that_could_be_either_are_asked_about(run, study, drawn):
    for folder, cat in (("season/north", 1), ("more/north", 2), ("cubs/Tom", 3)):
        Path(folder).mkdir(parents=True)
        shutil.copy(drawn / f"cat-07/{cat}.jpg", folder)
    Path("season/north/empty.jpg").touch()
    for folder in ("season", "cubs"):
        assert "--folders individuals or" in run("add", "study", folder, status=2).err
    assert study.add("season", folders="stations")["photos"] == 1
    study.add("more")
    study.add("cubs", folders="individuals")
    rows = study.to_frame()[["identity", "station"]].to_numpy().tolist()
    assert rows[-3:] == [["", "north"], ["", "north"], ["Tom", ""]]
    shutil.copytree(drawn / "cat-08", "cards/Cam_07", ignore=shutil.ignore_patterns("[2-5]*"))
    study.add("cards")
    assert study.to_frame()["station"].iloc[-1] == "Cam_07"


def test_two_animals_of_one_frame_stay_two(run, drawn):
    rows = {
        "path": "cat-01/1.jpg",
        "identity": ["a", "b"],
        "bbox": ["0 0 200 300", "250 0 200 300"],
    }
    study = wildmatch.Study("s")
    study.add(wildmatch.load(pd.DataFrame(rows), root=drawn))
    for decide in (lambda: study.merge("a", "b"), lambda: study.name(1, "b")):
        with pytest.raises(InputError, match="two animals"):
            decide()


def test_an_option_that_fails_is_not_remembered(run, study):
    assert "next `add`" in run("add", "study", "new.csv", "--max-speed", "fast", status=2).err
    run("add", "study", "new.csv")


def test_what_is_not_a_study_is_left_alone(run, study):
    assert "Name the study first" in run("add", "photos", "known.csv", status=2).err
    assert "neither a study nor a run" in run("open", "photos", status=2).err
    with closing(sqlite3.connect("study/study.sqlite")) as database:
        database.execute("PRAGMA user_version = 3")
    assert "Update wildmatch" in run("stats", "study", status=2).err
    Path("study/study.sqlite").write_text("Not a database, but long enough to look like one." * 9)
    assert "is damaged" in run("add", "study", "new.csv", status=2).err
