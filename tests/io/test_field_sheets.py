"""Sheets and folders as they come from the field."""

import tracemalloc
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from PIL import ExifTags, Image

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS
from wildmatch import InputError
from wildmatch.cli.app import main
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
        ("Gün", ["44300.4", "44311.9"], "date"),
        ("ts", ["1617358500", "1617621300"], "date"),
        ("Q", ["02042021", "15042021"], "date"),
        ("Kuupäev", ["2 Apr", "15 Apr"], "date"),
        ("날짜", ["2021년 4월 2일", "2021년 4월 5일"], "date"),
        ("Seen", ["Fri Apr  2 10:15:00 2021", "Mon Apr  5 11:15:00 2021"], "date"),
        ("Päivä", ["2.4.2021 klo 10.30", "15.4.2021 klo 9.05"], "date"),
        ("Sighted", ["2.IV.2021", "15.IV.2021"], "date"),
        ("Seen", ["02Apr21", "15Apr21"], "date"),
        ("Seen", ["10:30 02/04/2021", "09:05 15/04/2021"], "date"),
        ("Tarih", ["02.04.2021 Cuma", "15.04.2021 Perşembe"], "date"),
        ("eventDate", ["2021-04-02/2021-04-03", "2021-04-15/2021-04-16"], "date"),
        ("Date seen", ["early April 2021", "mid April 2021"], "date"),
        ("Q", ["1899-12-30 10:00:00", "1899-12-30 11:30:00"], "time"),
        ("Hora", ["10:00", "11:30"], "time"),
        ("Trap site", ["1", "2"], "station"),
        ("Tiger", ["Machli", "Noor"], "identity"),
        ("id", ["w001", "w002"], "identity"),
    ],
)
def test_a_column_under_an_unknown_header_is_asked_about(header, cells, name):
    columns = {header: cells * 2}
    with pytest.raises(InputError, match=f"--column ['\"]?{name}={header}"):
        sheet(columns).account.require(*NEEDS)
    assigned = sheet(columns, columns={name: header})
    assigned.account.require(*NEEDS)
    assert list(assigned.table[name]) == cells * 2
    sheet(columns, ignore=[header]).account.require(*NEEDS)


@pytest.mark.parametrize("name", ["session", "camera", "sex"])
def test_further_columns_can_be_assigned(name):
    photos = sheet({"Otro": ["1", "2"]}, columns={name: "Otro"})
    assert (list(photos.table[name]), photos.account.unused) == (["1", "2"], [])


def test_harmless_columns_are_only_listed():
    extra = {
        "Observer": ["Ann", "Bob"],
        "Habitat": ["H1", "H2"],
        "Date entered": ["2021-06-01", "2021-06-02"],
        "Camera height": ["40", "50"],
        "Number of animals": ["2", "3"],
        "Sunrise": ["06:10", "06:12"],
        "Record": ["44300", "44301"],
        "Weight": ["40", "52"],
        "Hour": ["6", "22"],
        "Location": ["Monterey Bay", "Big Sur"],
    }
    account = sheet({header: cells * 2 for header, cells in extra.items()}).account
    account.require(*NEEDS, faint=False)
    assert account.unused == [f"`{header}`" for header in extra]
    with pytest.raises(InputError, match="station=Location"):
        account.require("station")


def test_dates_in_parts_or_for_some_rows_are_asked_about():
    parts = {"Yıl": "2021", "Ay": "4", "Gün": ["2", "15"]}  # noqa: RUF001
    with pytest.raises(InputError, match=r"date=Y.l\+Ay\+Gün"):
        times(sheet(parts))
    assert times(sheet(parts, columns={"date": "+".join(parts)})) == ["2021-04-02", "2021-04-15"]
    with pytest.raises(InputError, match="date=Fecha"):
        times(sheet({"date": ["2021-04-02"] * 3 + [""], "Fecha": "2021-04-02"}))


def test_a_study_knows_its_names_and_stations_under_any_header(monkeypatch):
    monkeypatch.setattr(wildmatch.Study, "match", lambda study: None)
    for row in range(2):
        photo(f"a/{row}.jpg", colour=100 * row)
    study, names, places = wildmatch.Study("study"), ["Kara", "Boz"], ["Dere", "Tepe"]
    stations = pd.DataFrame({"station": places, "x": [0, 900], "y": [0, 0]})
    with pytest.raises(InputError, match="--column station=Nokta"):
        study.add(sheet({"identity": names, "Nokta": places}), stations=stations, **NO_WEIGHTS)
    study.add(sheet({"identity": names}), **NO_WEIGHTS)
    with pytest.raises(InputError, match="--column identity=Birey"):
        study.add(sheet({"Birey": names}))
    study.add(sheet({"mother": names}))
    study.close()


def test_the_command_line_assigns_a_station_table_and_its_failures(monkeypatch, capsys):
    monkeypatch.setattr(wildmatch.Study, "match", lambda study: None)
    photo("a/0.jpg")
    sheet({"identity": ["F1"], "date": LATE, "station": "A", "Observer": "Ann"})
    Path("s.csv").write_text("station,x,y,Desde,Hasta\nA,0,0,21-04-01,21-04-22")
    Path("failures.csv").write_text("station,from,to\nA,2021-04-10T21:00Z,2021-04-12")
    stations = ["--stations", "s.csv", "--stations", "failures.csv", "--year-first"]
    stations += ["--station-column", "start=Desde"]

    def add(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["add", "study", *arguments])
        return stopped.value.code, capsys.readouterr().err

    status, said = add("t.csv", "--time-zone", "+03:00", *NO_WEIGHTS_FLAGS)
    assert (status, "Not used: `Observer`" in said) == (0, True)
    status, said = add(*stations)
    assert (status, "end=Hasta" in said) == (2, True)
    assert add(*stations, "--station-column", "end=Hasta")[0] == 0
    study = wildmatch.Study("study")
    dates = study.stations()[["end", "Problem1_from"]].to_numpy().tolist()
    study.close()
    assert dates == [["2021-04-22", "2021-04-11T00:00:00"]]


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
    nameless = ["UNK", "no ID", "new_whale", "-", "UID", "blurry", "F1?", "F1 or F2", "left"]
    names = ["F1", "F2", "Uno", "Newt", "Nan", "Other Half"]
    table = sheet({"identity": names + nameless}).table
    assert list(table["identity"]) == names + [""] * len(nameless)
    assert sheet({"identity": ["UNK"]}, keep_names=["UNK"]).table["identity"].item() == "UNK"


@pytest.mark.parametrize(
    "remark",
    [
        "F1 (limping)",
        "cub of F1",
        "ditto",
        "See notes",
        "x",
        "R",
        "tail",
        "999",
        "Adult female",
        "Needs ID",
        "ask Anna",
        "2 cubs",
        "F1 and cub",
        "F1, limping",
        "F7=F1",
        "Human",
    ],
)
def test_a_remark_is_refused_by_its_row(remark):
    with pytest.raises(InputError, match=r"row 6: .*--keep-name"):
        sheet({"identity": ["F1", "F2", "M1", "M2", remark]})


@pytest.mark.parametrize("remark", ["L", "x", "0", "Cub", "see comments", "needs review"])
def test_a_remark_among_nicknames_is_refused(remark):
    with pytest.raises(InputError, match=r"row 5: .*--keep-name"):
        sheet({"identity": ["Luna", "Max", "Bella", remark]})


def test_unseen_characters_make_no_second_animal():
    assert set(sheet({"identity": ["F1", "F1\u200b", "\u200eF1"]}).table["identity"]) == {"F1"}


def test_a_second_column_of_names_is_asked_about():
    with pytest.raises(InputError, match="`Individual 2` seems to hold the names"):
        sheet({"Individual": ["F1", "F2"], "Individual 2": ["", "M1"]}).account.require("name")


@pytest.mark.parametrize(
    "names",
    [
        ["F1", "F2", "M1", "Luna"],
        ["cat-01", "cat-02", "cat-03", "twin"],
        ["Luna", "Max", "Bella", "TJ", "Bear", "sol", "Old Tom"],
        ["F1", "F2", "M1", "McKay"],
        ["luna", "sol", "tail", "F1"],
        ["0", "1", "2", "99"],
        ["K", "L", "M", "R"],
        ["12D", "12E", "12F"],
        ["Lefty", "Left Eye", "MaryL", "Rita"],
    ],
    ids="-".join,
)
def test_ordinary_names_stand(names):
    assert list(sheet({"identity": names}).table["identity"]) == names


@pytest.mark.parametrize("names", [["L1", "R1"], ["J1I", "J1D"], ["F2(L+R)", "F1(L)", "F1(R)"]])
def test_what_may_be_a_flank_is_asked_about(names):
    with pytest.raises(InputError, match=r"row 2: .* flank"):
        sheet({"identity": names})
    assert list(sheet({"identity": names}, keep_names=names).table["identity"]) == names


def test_flanks_may_have_their_own_numbers():
    cells = {"identity": ["L1", "R1"], "viewpoint": ["left", "right"]}
    assert list(sheet(cells).table["identity"]) == ["L1", "R1"]


@pytest.mark.parametrize(
    ("cells", "names", "sides"),
    [
        (["001L", "001R"], ["001", "001"], ["left", "right"]),
        (["Luna", "Luna (R)"], ["Luna", "Luna"], ["", "right"]),
        (["L1", "R2"], ["L1", "R2"], ["left", "right"]),
        (["L-F1", "R-F1"], ["F1", "F1"], ["left", "right"]),
        (["BoL", "BoR", "SolL"], ["Bo", "Bo", "Sol"], ["left", "right", "left"]),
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


@pytest.mark.parametrize(("one", "other"), [("a/1.jpg", "b/1.jpg"), ("1.jpg", "1.jpg")])
def test_a_sheet_is_read_though_its_file_names_came_before(one, other):
    workbook(
        first=[["Photo", "Individual", "Date"], [one, "F1", "2021-04-02"]],
        second=[["File", "Individual", "Date"], [other, "F2", f"202{1 + (one == other)}-04-09"]],
        best=[["Individual", "Photo"], ["F1", "1.jpg"]],
    )
    assert wildmatch.load("t.xlsx").account.sheets == ["first", "second"]


def test_a_merged_cell_is_in_each_of_its_rows():
    rows = [["a.jpg", "F1", "A"], ["b.jpg"], ["c.jpg", "F2"], ["d.jpg"]]
    book = workbook(Photos=[["Photo", "Individual", "Station"], [], *rows])
    for cells in "B1:B2", "B3:B4", "C3:C5":
        book["Photos"].merge_cells(cells)
    book.save("t.xlsx")
    table = wildmatch.load("t.xlsx").table
    assert list(table["identity"] + table["station"]) == ["F1A", "F1A", "F2A", ""]


def test_an_older_copy_of_a_sheet_is_refused():
    rows = [["Photo", "Individual"], ["a.jpg", "F1"], ["b.jpg", "F2"]]
    workbook(Now=[*rows, ["c.jpg", "F1"]], Old=[*rows, ["c.jpg", "F3"]])
    with pytest.raises(InputError, match=r"disagree on c\.jpg.*--ignore Old"):
        wildmatch.load("t.xlsx")
    assert set(wildmatch.load("t.xlsx", ignore="Old").table["identity"]) == {"F1", "F2"}


@pytest.mark.parametrize(("name", "titles"), [("identity", "F1 M2"), ("station", "CT1 CT2")])
def test_sheets_may_be_named_after_individuals_or_stations(name, titles):
    workbook(**{title: [["Photo"], [f"{title}.jpg"]] for title in titles.split()})
    with pytest.raises(InputError, match=f"{name}=sheet"):
        wildmatch.load("t.xlsx").account.require(*NEEDS)
    photos = wildmatch.load("t.xlsx", columns={name: "sheet"})
    photos.account.require(*NEEDS)
    assert list(photos.table[name]) == titles.split()
    wildmatch.load("t.xlsx", columns={name: "none"}).account.require(*NEEDS)


def test_a_clock_that_the_sheet_shows_to_be_wrong_fills_no_empty_date(monkeypatch):
    monkeypatch.setattr(wildmatch.Study, "match", lambda study: None)
    for row in range(3):
        photo(f"a/{row}.jpg", f"2019:01:0{row + 1} 10:00:00", 40 * row)
    right = sheet({"identity": "F1", "date": ["2019-01-01", "2019-01-02", ""]})
    assert wildmatch.export(right, "h.inp", to="mark")["photos"] == 3
    wrong = sheet({"identity": "F1", "date": ["2019-03-01", "2019-03-02", ""]})
    with pytest.raises(InputError, match=r"row 4: a/2\.jpg has no date .* 58 days off"):
        wildmatch.export(wrong, "h.inp", to="mark")
    assert save_plain_table(wrong, Path("plain.csv"), False)["date"].iloc[2] == ""
    study = wildmatch.Study("study")
    study.add(wrong, detector="none", **NO_WEIGHTS)
    assert list(wildmatch.load("study").table["date"].str[:7]) == ["2019-03", "2019-03", ""]
    study.close()


def test_flanks_come_off_the_names_of_a_shared_frame():
    table = sheet({"identity": ["F1L", "F1R", "F2L", "F1L & F2L & UNK"]}).table
    assert list(table["frame_identity"]) == ["", "", "", "F1_&_F2"]


def test_dates_in_a_second_list_of_the_photos_are_not_passed_over():
    workbook(
        names=[["Photo", "Individual"], ["1.jpg", "F1"]],
        days=[["Photo", "Date"], ["1.jpg", "2021-04-02"]],
    )
    with pytest.raises(InputError, match="`Date` of the sheet 'days'"):
        times(wildmatch.load("t.xlsx"))
    wildmatch.load("t.xlsx", ignore=["days"]).account.require("date")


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


def test_folders_that_are_doubtful_names_may_still_be_stations(monkeypatch):
    monkeypatch.setattr(wildmatch.Study, "match", lambda study: None)
    for colour, folder in enumerate(["L1", "R1"]):
        photo(f"season/{folder}/1.jpg", colour=100 * colour)
    study = wildmatch.Study("study")
    for folders in "auto", "individuals":
        with pytest.raises(InputError, match="the folder 'L1' may be the left flank"):
            study.add("season", folders=folders, **NO_WEIGHTS)
    study.add("season", folders="stations", **NO_WEIGHTS)
    study.close()
    assert list(wildmatch.load("study").table["station"]) == ["L1", "R1"]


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
