"""Later sheets, folders and tables, which must not spoil what earlier ones gave."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import ExifTags, Image

import wildmatch
from tests.helpers import NO_WEIGHTS, read_csv
from wildmatch import InputError


@pytest.fixture
def season(drawn, tmp_path, monkeypatch):
    """Makes a sheet's rows, with their files: one photo each of three cats."""
    monkeypatch.chdir(tmp_path)

    def rows(year, cats=(1, 2, 3), names="ABC", **cells):
        Path("disk/card1").mkdir(parents=True, exist_ok=True)
        files = (drawn / f"cat-0{cat}/{year - 2020}.jpg" for cat in cats)
        paths = [shutil.copy(f, f"disk/card1/{f.parent.name}-{f.name}") for f in files]
        table = pd.DataFrame({"path": paths, "identity": list(names), "date": f"{year}-03-01"})
        return table.assign(**{"station": "S1"} | cells)

    return rows


@pytest.fixture
def study(season):
    yield (opened := wildmatch.Study("study"))
    opened.close()


def add(study, *parts, to="a.csv", **options):
    pd.concat(parts).to_csv(to, index=False)
    return +study.add(to, preset="fast", **NO_WEIGHTS, **options)


def at(x, **dates):
    return pd.DataFrame({"station": ["S1"], "x": [x], "y": [0], **dates})


def positions(study):
    return list(study.stations()[["session", "station", "x"]].itertuples(index=False, name=None))


def cells(study, column):
    return list(study.to_frame()[column])


def test_a_corrected_station_table_beside_the_same_sheet_is_reported(study, season, caplog):
    for x in 1000, 1500:
        add(study, season(2021), stations=at(x))
    assert "S1 from x 1000" in caplog.text
    assert "undo decision 2" in caplog.text


def test_the_table_that_comes_with_a_grown_sheet_is_for_its_new_season(study, season):
    years = [season(year, session=str(year)) for year in (2021, 2022, 2023)]
    for count in (1, 2, 3, 3):
        add(study, *years[:count], stations=at(1000 * count))
    assert positions(study) == [("2021", "S1", 1000), ("2022", "S1", 2000), ("2023", "S1", 3000)]


@pytest.mark.parametrize("later", [at(2000), at(1000, start="2022-01-01", end="2022-04-01")])
def test_a_season_under_the_wrong_session_takes_nothing_from_it(study, season, later):
    add(study, season(2021), session=2021, stations=at(1000, start="2021-01-01", end="2021-04-01"))
    before = study.stations()
    with pytest.raises(InputError, match="a --session of their own"):
        add(study, season(2022), session=2021, stations=later)
    assert study.stations().equals(before)


@pytest.mark.parametrize("session", [2021, None])
@pytest.mark.parametrize("start", ["2021-03-10", "2021-03-11"])
def test_the_next_cards_table_adds_to_the_effort(study, season, session, start):
    first, later = at(1000, start="2021-02-01", end="2021-03-10"), at(1000, start=start)
    add(study, season(2021), session=session, stations=first)
    add(study, season(2022, date="2021-03-20"), to="b.csv", session=session, stations=later)
    add(study, season(2023, date="2021-03-21"), to="c.csv", session=session, stations=at(1000))
    assert list(study.stations()["start"]) == ["2021-02-01", start]


def test_a_table_that_grows_with_its_sheet_is_divided_among_the_sessions(study, season):
    years = [season(year, session=str(year)) for year in (2021, 2022)]
    tables = [at(1000, start=f"{year}-02-01", end=f"{year}-04-01") for year in (2021, 2022)]
    for count in (1, 2, 2):
        add(study, *years[:count], stations=pd.concat(tables[:count]))
    assert list(study.stations()["session"]) == list(study.stations()["start"].str[:4])
    assert len(study.stations()) == 2
    with pytest.raises(InputError, match="a column `session`"):
        add(study, *years, stations=at(5))


def test_a_session_with_no_table_keeps_that_of_the_one_before(study, season):
    for year, table in ((2021, at(1000)), (2022, None), (2023, at(3000))):
        add(study, season(year), to=f"{year}.csv", session=year, stations=table)
    wildmatch.export(study, "c.txt", to="secr")
    assert "S1 1000 " in Path("c-traps-2022.txt").read_text()


def test_a_neighbours_further_photos_are_of_its_own_animals_and_stations(study, season):
    add(study, season(2021))
    theirs = season(2021, cats=(4, 5), names="AX", station=["S1", "N1"])
    add(study, theirs, to="north.csv", names="theirs")
    add(study, season(2022, cats=(4, 5), names="AX", station="N1"), to="north.csv", names="theirs")
    add(study, theirs, season(2023, cats=[6], names="B"), to="north.csv")
    assert cells(study, "identity")[3:] == [*["A (north.csv)", "X"] * 2, "B (north.csv)"]
    assert cells(study, "station")[3:] == ["S1 (north.csv)", *["N1"] * 3, "S1 (north.csv)"]


def test_sessions_whose_stations_differ_do_not_become_one(study, season):
    add(study, season(2021), session=2021, stations=at(1000))
    add(study, season(2022), session=2062, stations=at(2000))
    with pytest.raises(InputError, match="different places"):
        study.correct(where={"session": 2062}, session=2021)
    study.correct(where={"session": 2062}, session=2022)
    assert positions(study) == [("2021", "S1", 1000), ("2022", "S1", 2000)]


def periods(study):
    return sorted(study.stations()[["session", "start", "end"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("how", ["in steps", "by a sheet"])
@pytest.mark.parametrize("is_dated", [True, False])
def test_a_session_that_is_split_divides_its_stations(study, season, how, is_dated):
    years = {"a": season(2021), "b": season(2023)}
    # Nothing was caught in the second period, which lies nearer to the first year.
    days = [
        ("2021-02-01", "2021-04-01"),
        ("2021-05-01", "2021-06-01"),
        ("2023-02-01", "2023-04-01"),
    ]
    table = pd.concat(at(1000, start=start, end=end) for start, end in days)
    add(study, *years.values(), session="all", stations=table if is_dated else at(1000))
    if how == "in steps":
        study.correct(where={"until": "2021-12-31"}, session="a")
        study.correct(where={"session": "all"}, session="b")
    else:
        add(study, *(rows.assign(session=name) for name, rows in years.items()))
    divided = [(session, *period) for session, period in zip("aab", days, strict=True)]
    assert periods(study) == (divided if is_dated else [("a", "", ""), ("b", "", "")])


def test_a_misfiled_photo_takes_no_stations_to_its_session(study, season):
    add(study, season(2021), session=2021, stations=at(1000))
    add(study, season(2022), session=2022, stations=at(2000))
    study.correct(1, session=2022)
    assert positions(study) == [("2021", "S1", 1000), ("2022", "S1", 2000)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_set_up_of_one_day_overlaps_a_longer_one_around_it(study, season, order):
    first, second = [("2021-02-01", "2021-04-01"), ("2021-03-01", "2021-03-01")][::order]
    add(study, season(2021), stations=at(1000, start=first[0], end=first[1]))
    study.set_stations(at(1000, start=second[0], end=second[1]))
    assert periods(study) == [("", *second)]


def test_a_neighbours_sheet_keeps_its_stations_and_animals_apart(study, season):
    ours, theirs = season(2021), season(2021, cats=(4, 5, 6))
    add(study, ours, session=2021, stations=at(1000))
    add(study, theirs, to="north.csv", session=2021, stations=at(9000), names="theirs")
    assert positions(study) == [("2021", "S1", 1000), ("2021", "S1 (north.csv)", 9000)]
    assert not add(study, theirs, to="north.csv", session=2021, stations=at(9000))
    with pytest.raises(InputError, match=r"keeps apart: A, A \(north.csv\)"):
        add(study, ours, theirs, to="both.csv")
    assert cells(study, "station") == ["S1"] * 3 + ["S1 (north.csv)"] * 3


@pytest.mark.parametrize("folders", ["auto", "individuals", "stations"])
def test_a_folders_name_does_not_correct_a_sheet(study, season, folders):
    add(study, season(2021))
    assert +study.add(shutil.move("disk", "moved"), folders=folders) == {"moved": 3}
    assert (cells(study, "identity"), cells(study, "station")) == (list("ABC"), ["S1"] * 3)


def test_a_file_that_is_overwritten_with_a_known_picture_is_missing(study, season):
    add(study, rows := season(2021))
    shutil.copy(rows["path"][1], rows["path"][0])
    assert not add(study, rows)
    assert [path.endswith("(replaced)") for path in cells(study, "path")] == [True, False, False]


def test_a_reused_card_of_another_session_has_new_photos(study, season):
    add(study, first := season(2021, date=""), session=2021)
    shutil.copy(season(2022)["path"][0], first["path"][0])
    assert add(study, first[:1], session=2022) == {"photos": 1, "confirmed": 1}


@pytest.mark.parametrize("fault", ["mistyped", "half copied"])
def test_a_capture_without_a_picture_gets_one_later(study, season, fault):
    rows = season(2021)
    if fault == "half copied":
        Path("cut.jpg").write_bytes(Path(rows["path"][0]).read_bytes()[:5000])
    add(study, rows.replace(rows["path"][0], "cut.jpg"))
    assert add(study, rows) == {"moved": 1}
    assert cells(study, "path") == list(rows["path"])


def test_a_capture_without_a_picture_takes_no_others(study, season):
    add(study, season(2021).replace("disk/card1/cat-01-1.jpg", "lost.jpg"))
    later = season(2022, cats=(1, 4), names="AD", date=["2021-03-01", "2022-03-01"])
    shutil.move(later["path"][1], "lost.jpg")
    later = later.replace(later["path"][1], "lost.jpg")
    assert add(study, later, to="b.csv") == {"photos": 2, "confirmed": 2}


def test_a_photo_that_was_moved_aside_is_not_replaced(study, season):
    add(study, rows := season(2021))
    shutil.move(rows["path"][0], "aside.jpg")
    shutil.move(season(2022)["path"][0], rows["path"][0])
    done = add(study, rows, rows[:1].assign(path="aside.jpg"))
    assert done == {"photos": 1, "confirmed": 1, "moved": 1}


def write_exif(path, name, value):
    exif = Image.Exif()
    exif[ExifTags.Base[name]] = value
    content, tags = Path(path).read_bytes(), exif.tobytes()
    segment = b"\xff\xe1" + (len(tags) + 2).to_bytes(2) + tags
    Path(path).write_bytes(content[:2] + segment + content[2:])


@pytest.mark.parametrize(("year", "is_reused"), [(2022, True), (2021, False)])
def test_a_reused_card_is_told_by_the_dates_in_its_files(study, season, year, is_reused):
    path = (rows := season(2021, cats=[1], names="A", date=""))["path"][0]
    write_exif(path, "DateTime", "2021:03:01 10:00:00")
    add(study, rows)
    shutil.copy(season(2022)["path"][0], path)
    write_exif(path, "DateTime", f"{year}:03:01 10:00:00")
    assert add(study, rows) == ({"photos": 1, "confirmed": 1} if is_reused else {})
    assert not add(study, rows)
    assert cells(study, "date") == sorted({"2021-03-01 10:00:00", f"{year}-03-01 10:00:00"})


def test_a_turned_file_is_the_same_photo_but_its_boxes_no_longer_fit(study, season):
    add(study, rows := season(2021, bbox=["", "[0, 0, 300, 200]", ""]))
    for path in rows["path"][:2]:
        write_exif(path, "Orientation", 6)
    assert not add(study, rows)
    assert [path.endswith("(replaced)") for path in cells(study, "path")] == [False, True, False]
    kept = {file.read_bytes() for file in Path("study/kept-pictures").iterdir()}
    assert [Path(path).read_bytes() in kept for path in rows["path"]] == [True, False, True]
    with pytest.raises(InputError, match="Turn it back"):
        add(study, rows.assign(bbox="[0, 0, 200, 300]"))


def test_a_species_that_a_sheet_fills_in_is_the_animals(study, season):
    add(study, rows := season(2021))
    add(study, rows.assign(species="lynx"))
    add(study, season(2021, cats=[4], names="A", species="zebra"), to="b.csv")
    assert sorted(study.individuals()["identity"]) == ["B", "C", "lynx/A", "zebra/A"]
    study.correct(where={"species": "lynx"}, species="bobcat")
    assert not add(study, rows.assign(species="lynx"))
    assert cells(study, "species") == ["bobcat"] * 3 + ["zebra"]


def test_an_animal_of_no_species_does_not_join_two(study, season):
    add(study, season(2021))
    add(study, season(2022, cats=(1, 4), names="AA", species=["lynx", "zebra"]), to="b.csv")
    photos = study.individuals().set_index("identity")["photos"]
    assert (photos["lynx/A"], photos["zebra/A"]) == (2, 1)


@pytest.mark.parametrize("kind", ["species", "dataset"])
@pytest.mark.parametrize("names", ["auto", "theirs"])
def test_a_name_that_fits_two_animals_is_refused(study, season, kind, names):
    both = season(2021, cats=(1, 2), names="11", **{kind: ["lynx", "cat"]})
    bare = season(2022, cats=[1], names="1")
    with pytest.raises(InputError, match="1 could be cat/1 or lynx/1"):
        add(study, both, bare, names=names)
    add(study, both, names=names)
    with pytest.raises(InputError, match="1 could be cat/1 or lynx/1"):
        add(study, bare, names=names)
    add(study, bare.assign(**{kind: "lynx"}), names=names)
    assert list(study.individuals()["photos"]) == [2, 1]


def test_a_name_that_is_all_of_one_animals_name_means_that_one(study, season):
    add(study, season(2021, cats=(1, 2), names="12"))
    study.correct(2, species="lynx")
    study.record("rename", individual=2, name="1", was="2")  # As the merge of a copy may leave it.
    add(study, season(2022, cats=[1], names="1"), to="b.csv")
    add(study, season(2022, cats=[2], names="1", species="lynx"), to="c.csv")
    assert list(study.individuals()["photos"]) == [2, 2]


def test_an_animal_that_its_sheet_renames_keeps_the_photos_from_review(study, season):
    add(study, rows := season(2021))
    add(study, season(2022, cats=[1], names=[""]), to="b.csv")
    study.name(4, "A")
    add(study, rows.replace("A", "Luna").assign(alias=["", "Bee", ""]))
    assert cells(study, "identity") == ["Luna", "B", "C", "Luna"]
    assert cells(study, "alias")[:2] == ["A", "Bee"]


def test_a_species_that_a_sheet_spells_otherwise_splits_no_animal(study, season):
    add(study, rows := season(2021, species="lynx"))
    add(study, season(2022, cats=[1], names=[""]), to="b.csv")
    study.name(4, "A")
    add(study, rows.assign(species="Lynx lynx"))
    assert (len(study.individuals()), cells(study, "species")) == (3, ["Lynx lynx"] * 4)


def test_photos_that_a_corrected_sheet_leaves_under_a_name_are_asked_about(study, season):
    add(study, rows := season(2021))
    add(study, season(2022, cats=[1], names=[""]), to="b.csv")
    study.name(4, "A")
    add(study, rows.replace("A", "B"))
    assert study.questions()[["photos", "other_identity"]].to_numpy().tolist() == [[["4"], "B"]]


def test_only_the_sheet_that_gave_a_name_can_take_it_back(study, season):
    add(study, season(2021))
    blanked = read_csv("a.csv").assign(identity=["", "B", "C"])
    add(study, blanked.assign(path=blanked["path"].str.removeprefix("disk/")), to="disk/a.csv")
    assert cells(study, "identity") == ["A", "B", "C"]
    add(study, blanked)
    assert cells(study, "identity") == ["", "B", "C"]


def test_a_merge_makes_no_animal_its_own_mother(study, season):
    add(study, season(2021))
    study.describe("A", mother="B")
    study.merge("A", "B")
    assert not study.individuals()["mother"].any()


@pytest.mark.parametrize("ours", [["+1h"], ["+2h", "-1h"], ["+30min", "+30min"], ["=11:00"]])
@pytest.mark.parametrize("theirs", [["+1h"], ["+30min", "+30min"]])
def test_copies_that_corrected_a_clock_alike_agree(study, season, ours, theirs):
    add(study, season(2021, date="2021-03-01 10:00"))
    copy = wildmatch.Study(shutil.copytree("study", "copy"), who="colleague")
    for one, steps in ((study, ours), (copy, theirs)):
        for step in steps:
            if step[0] == "=":
                one.correct(1, date=f"2021-03-01 {step[1:]}")
            else:
                one.shift_clock(step, 1)
    study.add("copy")
    assert cells(study, "date")[0] == "2021-03-01 11:00:00"
    assert study.disagreements().empty
