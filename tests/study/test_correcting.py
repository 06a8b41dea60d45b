from pathlib import Path

import pandas as pd
import pytest

import wildmatch
from tests.helpers import read_csv
from wildmatch import InputError

pytestmark = pytest.mark.usefixtures("without_matching")


def cells(study, column):
    return list(wildmatch.load(study).table[column])


@pytest.mark.parametrize(
    ("column", "value"),
    [("date", "2023-01-02 10:30:00"), ("station", "X"), ("session", "2062"), ("encounter", "E9")],
)
def test_any_cell_is_corrected_and_undone(run, study, column, value):
    before = wildmatch.load(study).table
    said = run("correct", "study", "--photo", 1, "--photo", 20, f"--{column}", value).out
    assert f"the {column} of 2 photos from" in said
    assert f"to {value}" in said
    assert [n for n, cell in enumerate(cells(study, column), 1) if cell == value] == [1, 20]
    run("add", "study", "known.csv", "--session", 2024)
    assert cells(study, column)[0] == value
    run("undo", "study", 3, "--who", "Ann")
    assert wildmatch.load(study).table.equals(before)
    assert f"Ann: Undid: Set the {column}" in run("history", "study").out


def test_a_species_is_corrected_for_a_whole_animal(study):
    with pytest.raises(InputError, match="Raja has other photos"):
        study.correct(1, species="lynx")
    study.correct(where={"identity": "Raja"}, species="lynx")
    study.correct([1, 2, 3], species="bobcat")
    assert cells(study, "species")[:4] == ["bobcat"] * 3 + [""]


@pytest.fixture
def cameras(run, drawn):
    """Two cameras of one station see an animal pass twice. The second's clock is 2 hours ahead."""
    times = ["01 10:00", "05 23:30", "01 12:01", "06 01:31"]
    table = {
        "path": [f"cat-01/{n}.jpg" for n in range(1, 5)],
        "date": [f"2021-04-{time}" for time in times],
        "camera": list("aabb"),
    }
    table = pd.DataFrame(table).assign(identity="Ada", station="S")
    (study := wildmatch.Study("s")).add(wildmatch.load(table, root=drawn))
    return study


@pytest.mark.parametrize("offset", ["-2h", "-1h60min", "2000-01-01 02:00=2000-01-01 00:00"])
def test_a_clock_is_shifted_and_its_encounters_follow(run, cameras, offset):
    assert len(set(cells(cameras, "encounter"))) == 4
    run("correct", "s", "--where", "station=S", "--where", "camera=b", f"--clock={offset}")
    assert cells(cameras, "date")[2:] == ["2021-04-01 10:01:00", "2021-04-05 23:31:00"]
    assert cells(cameras, "encounter") == ["S 2021-04-01 10:00:00", "S 2021-04-05 23:30:00"] * 2


def test_shifts_add_up_and_each_can_be_undone(cameras):
    first = cameras.shift_clock("+1d", where={"camera": "a", "until": "2021-04-01"})
    cameras.shift_clock("+5min", where={"folder": "cat-01", "since": "2021-04-02"})
    cameras.undo(first)
    assert cells(cameras, "date")[:2] == ["2021-04-01 10:05:00", "2021-04-05 23:35:00"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--station X", "Say which photos"),
        ("--photo 1", "Give a date"),
        ("--where camera=c --station X", "They have: a, b"),
        ("--where colour=red --station X", "has no column"),
        ("--photo 1 --date 01/02/2021", "as 2021-04-02"),
        ("--photo 1 --clock soon", "SHOWN=TRUE"),
        ("--photo 1 --clock 1h --station X", "of its own"),
    ],
)
def test_a_bad_correction_is_refused(run, cameras, flags, words):
    assert words in run("correct", "s", *flags.split(), status=2).err
    assert len(cameras.history()) == 1


def test_a_corrected_sheet_is_applied_reported_and_undone(run, study):
    before, sheet = wildmatch.load(study).table, read_csv("known.csv")
    sheet.loc[0, ["station", "date"]] = "S5", "2024-03-09"
    sheet.loc[[3, 4], "identity"] = "Raja", "unknown"
    sheet.loc[sheet["identity"] == "cat-03", "sex"] = "M"
    sheet.to_csv("known.csv", index=False)
    said = run("add", "study", "known.csv", "--who", "tester")
    assert "Corrected 3 photos" in said.out
    for change in ("from S1 to S5", "from cat-02 to Raja", "cat-02 to none", "from “F” to “M”"):
        assert change in said.err
    table = wildmatch.load(study).table
    assert list(table.loc[1, ["station", "date"]]) == ["S5", "2024-03-09"]
    assert list(table["identity"][3:6]) == ["Raja", "", "cat-02"]
    assert "has all of these" in run("add", "study", "known.csv").out
    study.undo()
    assert wildmatch.load(study).table.equals(before)


def test_a_sheet_corrects_photos_whose_disk_is_away(study):
    read_csv("known.csv").assign(station="S5").to_csv("known.csv", index=False)
    Path("photos").rename("away")
    assert study.add("known.csv")["corrected"] == 18


def test_a_session_is_corrected_only_for_a_batch_that_is_all_wrong(study):
    study.add("new.csv", 2062)
    assert set(cells(study, "session")) == {"2024", "2062"}
    study.add("new.csv", 2025)
    for _ in range(2):
        study.add(wildmatch.load("photos", columns={"identity": "none"}), 2026)
    assert pd.Series(cells(study, "session")).value_counts().to_dict() == {
        "2024": 18,
        "2025": 16,
        "2026": 6,
    }


def test_an_individual_has_a_life(run, study):
    flags = "--age-class", "cub", "--mother", "cat-02", "--born", "2023-05", "--died", "14 Jul 2025"
    assert "the mother of Raja from none to cat-02" in run("describe", "study", "raja", *flags).out
    study.merge("cat-02", "cat-03")
    study.name(19, "Raja")
    row = study.individuals().iloc[0]
    assert list(row["age_class":"last_seen"]) == [
        *("cub", "2023-05", "2025-07-14", "cat-03", "2024-03-01", "2025-06-01")
    ]
    assert cells(study, "age_class")[:4] == ["cub"] * 3 + [""]
    with pytest.raises(InputError, match="descend from itself"):
        study.describe("cat-03", mother="Raja")
    with pytest.raises(InputError, match="cannot die"):
        study.describe("Raja", born=2026)
