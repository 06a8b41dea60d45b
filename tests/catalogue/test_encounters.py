from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

import wildmatch
from tests.helpers import read_csv
from wildmatch import InputError
from wildmatch.population.flanks import about_flanks, count_flanks


def grouped(rows, **options):
    table = pd.DataFrame(rows, columns=["station", "camera", "date"])
    table["path"] = [f"{n}.jpg" for n in table.index]
    return wildmatch.group_encounters(table, **options).to_frame()


def test_folders_and_exif_across_midnight_and_two_cameras(run):
    for path, taken in {
        "ridge/a/1.jpg": "2024:03:01 23:50:00",
        "ridge/a/2.jpg": "2024:03:02 00:50:00",
        "ridge/a/3.jpg": "2024:03:02 01:20:01",
        "ridge/a/4.jpg": None,
        "ridge/b/1.jpg": "2024:03:02 00:20:00",
        "river/a/1.jpg": "2024:03:01 23:55:00",
    }.items():
        exif = Image.Exif()
        if taken:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        Path("traps", path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(f"traps/{path}", exif=exif)
    assert "--station-from" in run("prepare", "encounters", "traps", status=2).err
    assert "Lower" in run("prepare", "encounters", "traps", "--station-from", 3, status=2).err
    assert "ridge/a/4.jpg" in run("prepare", "encounters", "traps", "--station-from", 1).err
    table = read_csv("encounters.csv")
    assert list(pd.factorize(table["encounter"])[0]) == [0, 0, 1, 2, 0, 3]
    assert not table["identity"].any()
    photos = wildmatch.load("encounters.csv")
    assert (photos.root / table["path"][0]).is_file()
    again = wildmatch.group_encounters("traps", station_from=-2, gap="2 hours")
    assert again.table["encounter"].nunique() == 3


def test_a_separate_column_of_times():
    table = pd.DataFrame({"path": list("abc"), "station": "s", "date": "14.07.2014"})
    with pytest.raises(InputError, match="time of day"):
        wildmatch.group_encounters(table)
    found = wildmatch.group_encounters(table.assign(Time=["9:05", "09:20:00", "9:25 PM"])).table
    assert list(found["encounter"].str[-8:]) == ["09:05:00", "09:05:00", "21:25:00"]


@pytest.mark.parametrize("gap", ["30", "5m", "-1h", "0s", "9" * 30 + "d", ""])
def test_a_gap_must_be_plain(gap):
    with pytest.raises(InputError, match="--gap"):
        grouped([("s", "a", "2024-03-01 10:00")], gap=gap)


def test_wrong_clocks_are_reported_and_right_ones_are_not(caplog):
    hours = np.random.default_rng(0).uniform(0, 2000, 30)
    visits = [datetime(2024, 3, 1) + timedelta(hours=round(h, 2)) for h in hours]
    rows = [(s, "a", time) for s in ("good", "late") for time in visits]
    rows += [("good", "b", time + timedelta(seconds=4)) for time in visits[:20]]
    rows += [("late", "b", time - timedelta(hours=12)) for time in visits[5:]]
    rows += [("stuck", "a", visits[0])] * 25
    rows += [("reset", "a", "2015-01-01 00:03"), ("old", "a", "1970-01-02 03:00")]
    rows += [("soon", "a", "2124-03-01 10:00")]
    table = grouped(rows)
    assert table[table["clock"] != ""].groupby("station")["clock"].agg(set).to_dict() == {
        "late": {"(b) is 12:00:00 behind the other camera's"},
        "stuck": {"stands still"},
        "reset": {"is over a year away from most photos"},
        "old": {"is set before 1995"},
        "soon": {"is in the future"},
    }
    assert caplog.text.count("A clock at") == 5
    assert table["encounter"][table["station"] == "stuck"].is_unique


def test_the_fewest_and_most_animals():
    names = pd.Series([*"aabcde", ""])
    sides = pd.Series(["left", "right", "left", "left", "right", "", "right"])
    expected = {"left_only": 2, "right_only": 1, "both": 1, "unknown": 1, "fewest": 4, "most": 5}
    assert count_flanks(names, sides) == expected
    assert "at least" not in about_flanks(count_flanks(names, sides.where(names == "b", "")))
    assert not count_flanks(names, sides.str[:0])
