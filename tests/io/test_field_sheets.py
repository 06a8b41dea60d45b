"""Sheets and folders as they come from the field."""

import tracemalloc
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from PIL import ExifTags, Image

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch import InputError
from wildmatch.io.table_files import save_plain_table
from wildmatch.io.times import iso_dates, moments

NAMES, NEEDS = ["F1", "F2"] * 2, ("name", "date", "time", "station")
LATE = "2021-04-01T22:30:00Z"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sheet(cells, **options):
    table = pd.DataFrame(cells)
    table.assign(path=[f"a/{row}.jpg" for row in table.index]).to_csv("t.csv", index=False)
    return wildmatch.load("t.csv", **options)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save("t.xlsx")
    return book


def times(photos):
    photos.account.require("date", "time")
    return list(iso_dates(*moments(photos)))


def photo(path, taken=None, colour=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    Image.new("L", (64, 64), colour).save(path, exif=exif)


@pytest.mark.parametrize(
    ("header", "cells", "name"),
    [
        ("Fecha", ["14/04/2021", "15/04/2021"], "date"),
        ("When", ["44300", "44301"], "date"),
        ("Hora", ["10:00", "11:30"], "time"),
        ("Trap site", ["1", "2"], "station"),
        ("Tiger", ["Machli", "Noor"], "identity"),
        ("id", ["w001", "w002"], "identity"),
    ],
)
def test_a_column_under_an_unknown_header_is_asked_about(header, cells, name):
    columns = {header: cells * 2}
    with pytest.raises(InputError, match=f"--column '?{name}={header}"):
        sheet(columns).account.require(*NEEDS)
    assigned = sheet(columns, columns={name: header})
    assigned.account.require(*NEEDS)
    assert list(assigned.table[name]) == cells * 2
    sheet(columns, ignore=[header]).account.require(*NEEDS)


def test_harmless_columns_are_only_listed():
    extra = {
        "Observer": ["Ann", "Bob"],
        "Habitat": ["H1", "H2"],
        "Date entered": ["2021-06-01", "2021-06-02"],
        "Camera height": ["40", "50"],
        "Number of animals": ["2", "3"],
        "Sunrise": ["06:10", "06:12"],
        "Hour": ["6", "22"],
        "Location": ["Monterey Bay", "Big Sur"],
    }
    account = sheet({header: cells * 2 for header, cells in extra.items()}).account
    account.require(*NEEDS, faint=False)
    assert account.unused == [f"`{header}`" for header in extra]
    with pytest.raises(InputError, match="station=Location"):
        account.require("station")


def test_a_label_that_is_the_species_does_not_hide_the_names():
    with pytest.raises(InputError, match="identity=Leopard ID"):
        sheet({"label": "leopard", "Leopard ID": NAMES}).account.require("name")


@pytest.mark.parametrize(
    "cells", [["930", "2215"], ["9h30", "22.15"], ["93000", "221500"], ["0.395833", "0.927083"]]
)
def test_times_with_no_colon(cells):
    found = times(sheet({"date": "2021-04-02", "time": cells}))
    assert found == ["2021-04-02 09:30:00", "2021-04-02 22:15:00"]


def test_a_time_that_cannot_be_read_is_not_passed_over():
    with pytest.raises(InputError, match=r"\(9\.5\).* Write them as 22:10"):
        times(sheet({"date": "2021-04-02", "time": ["9.5", "22.15"]}))


def test_cells_that_are_no_names():
    nameless = ["UNK", "no ID", "new_whale", "-", "UID", "blurry", "F1?", "F1 or F2"]
    names = ["F1", "F2", "Uno", "Newt", "Nan", "Other Half"]
    table = sheet({"identity": names + nameless}).table
    assert list(table["identity"]) == names + [""] * len(nameless)
    assert sheet({"identity": ["UNK"]}, keep_names=["UNK"]).table["identity"].item() == "UNK"


@pytest.mark.parametrize("remark", ["F1 (limping)", "cub of F1", "ditto", "see notes", "x"])
def test_a_remark_is_refused_by_its_row(remark):
    with pytest.raises(InputError, match=r"row 6: .*--keep-name"):
        sheet({"identity": [*NAMES, remark]})


@pytest.mark.parametrize(
    ("cells", "names", "sides"),
    [
        (["001L", "001R"], ["001", "001"], ["left", "right"]),
        (["Luna", "Luna (R)"], ["Luna", "Luna"], ["", "right"]),
        (["L1", "R1"], ["L1", "R1"], ["left", "right"]),
        (["12A", "13L"], ["12A", "13L"], []),
    ],
)
def test_a_flank_in_a_name(cells, names, sides):
    table = sheet({"identity": cells}).table
    assert (list(table["identity"]), list(table.get("viewpoint", []))) == (names, sides)


def test_every_sheet_of_photos_is_read_and_the_others_are_listed():
    workbook(
        first=[["Photo", "Individual"], ["1.jpg", "F1"]],
        second=[["Survey of 2022"], ["Individual", "File", "Date"], ["F2", "2.jpg", "soon"]],
        notes=[["Ask Ann about the lens."]],
    )
    photos = wildmatch.load("t.xlsx")
    assert list(photos.table["identity"]) == ["F1", "F2"]
    assert photos.account.unused == ["the sheet 'notes'"]
    with pytest.raises(InputError, match="row 3 of the sheet 'second'"):
        times(photos)
    assert len(wildmatch.load("t.xlsx", ignore=["second"])) == 1


def test_a_formatted_cell_in_the_last_column_takes_no_memory():
    book = workbook(photos=[["path"], *([f"{row}.jpg"] for row in range(200))])
    for row in range(1, 202):
        book["photos"][f"XFD{row}"].number_format = "0.00"
    book.save("t.xlsx")
    tracemalloc.start()
    photos = wildmatch.load("t.xlsx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(photos) == 200
    assert peak < 10e6  # The empty cells alone would take 26 MB.


@pytest.mark.parametrize("name", ["datapackage.json", "other.json"])
def test_deeply_nested_json_is_refused(name):
    Path(name).write_text("[" * 200_000)
    with pytest.raises(InputError, match="nested too deeply"):
        wildmatch.load("." if name == "datapackage.json" else name)


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        (["StationA/F1", "StationA/F2", "StationB/F1"], ["F1", "F2", "F1"]),
        (["F1/left", "F1/right", "F2/left"], ["F1", "F1", "F2"]),
        (["Luna/Cam1", "Sol/Cam1", "Sol/Cam2"], ["Luna", "Sol", "Sol"]),
        (["Ridge/Luna", "River/Bo", "River/Sol"], None),
        (["North/F1", "North/F2", "South/F1"], None),
    ],
)
def test_levels_of_folders(folders, names):
    for folder in folders:
        photo(f"{folder}/1.jpg")
    photos = wildmatch.load(".")
    if names is None:
        with pytest.raises(InputError, match="--layout station/individual"):
            photos.account.require("name")
        photos = wildmatch.load(".", layout="station/individual")
        names = [folder.split("/")[1] for folder in folders]
    photos.account.require("name")
    assert list(photos.table["identity"]) == names


def test_a_short_year_is_asked_about():
    with pytest.raises(InputError, match="--year-first"):
        times(sheet({"date": ["21-04-01"]}))
    assert times(sheet({"date": ["21-04-01"]}, year_first=True)) == ["2021-04-01"]
    assert times(sheet({"date": ["21-04-01"]}, day_first=True)) == ["2001-04-21"]


@pytest.mark.parametrize("months", [[4], range(1, 13)])
def test_dates_that_a_spreadsheet_swapped_are_refused(months):
    cells = [
        datetime(2021, day, month) if day <= 12 else f"{day}/{month:02}/2021"
        for month in months
        for day in (3, 9, 17, 25)
    ]
    workbook(photos=[["path", "date"], *([f"{n}.jpg", cell] for n, cell in enumerate(cells))])
    with pytest.raises(InputError, match=r"row 2: .* is probably 2021-0[14]-03"):
        times(wildmatch.load("t.xlsx"))


def test_dates_that_only_look_swapped_stay_accepted_in_a_plain_table():
    cells = {"date": ["4/3/2021", "4/5/2021", "4/9/2021", "14/4/2021", "25/4/2021"]}
    with pytest.raises(InputError, match="If they are right, add --day-first"):
        times(sheet(cells))
    save_plain_table(sheet(cells, day_first=True), Path("plain.csv"), False)
    assert times(wildmatch.load("plain.csv"))[0] == "2021-03-04"


@pytest.mark.parametrize(
    ("cells", "columns"),
    [
        ({"date": [LATE]}, {}),
        ({"date": ["2021-04-01T17:30:00-05:00"]}, {}),
        ({"date": ["2021-04-01"], "time": ["22:30 UTC"]}, {}),
        ({"date": ["2021-04-01 22:30"], "utc_offset": ["UTC+00:00"]}, {}),
        ({"date": ["2021-04-01"], "Time (GMT)": ["22:30"]}, {"time": "Time (GMT)"}),
    ],
)
def test_times_are_moved_to_the_zone(cells, columns):
    photos = sheet(cells, columns=columns, time_zone="Africa/Nairobi")
    assert times(photos) == ["2021-04-02 01:30:00"]
    save_plain_table(photos, Path("plain.csv"), False)
    assert times(wildmatch.load("plain.csv")) == ["2021-04-02 01:30:00"]


def test_a_day_with_no_time_is_not_moved():
    assert times(sheet({"date": ["2021-04-01T00:00:00Z"]}, time_zone="-05:00"))[0] > "2021-04"


def test_utc_is_refused_where_local_time_differs():
    photos = sheet({"date": [LATE], "longitude": "-1.2"})
    assert times(photos) == ["2021-04-01 22:30:00"]
    assert "in UTC" in photos.account.lines()[0]
    with pytest.raises(InputError, match=r"row 2: .*longitude is 36\.8.*--time-zone"):
        times(sheet({"date": [LATE], "longitude": "36.8"}))
    photo("a/0.jpg", "2021:04:02 01:30:00")
    with pytest.raises(InputError, match=r"clock is \+3 hours"):
        times(sheet({"date": [LATE]}))
    assert times(sheet({"date": [LATE]}, time_zone="UTC")) == ["2021-04-01 22:30:00"]


def test_a_study_remembers_its_zone(monkeypatch):
    monkeypatch.setattr(wildmatch.Study, "match", lambda study: None)
    for row in range(2):
        photo(f"a/{row}.jpg", colour=100 * row)
    study, first = wildmatch.Study("study"), {"identity": ["F1"], "date": LATE, "station": "A"}
    stations = pd.DataFrame({"station": ["A"], "latitude": [-1.2], "longitude": [36.8]})
    with pytest.raises(InputError, match="--time-zone"):
        study.add(sheet(first), stations=stations, **NO_WEIGHTS)
    study.add(sheet(first), stations=stations, time_zone="Africa/Nairobi", **NO_WEIGHTS)
    study.add(sheet(first | {"identity": ["F1", "F2"]}))
    study.close()
    assert times(wildmatch.load("study")) == ["2021-04-02 01:30:00"] * 2
