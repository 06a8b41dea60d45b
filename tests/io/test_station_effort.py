"""Effort in the forms that field sheets have it. Camera D fails, and the others work throughout."""

from pathlib import Path

import pandas as pd
import pytest

from wildmatch import InputError
from wildmatch.io.stations import read_stations
from wildmatch.population import effort

XY = {
    "A": (632700, 4778900),
    "B": (636000, 4780100),
    "C": (627400, 4777600),
    "D": (630400, 4777000),
}
WEEKS = pd.date_range("2021-04-01", periods=5, freq="7D")
DAYS = pd.date_range("2021-04-01", periods=28)
APRIL = "2021-04-01,2021-04-28"
FULL, FROM_NOON_TO_NOON, WITHOUT_A_WEEK = [7, 7, 7, 7], [6.5, 7, 7, 6.5], [6.5, 0, 7, 6.5]


def table(header="", others="", d=None, name="s.csv", placed=True):
    lines = [["Station", *["X", "Y"] * placed, header]]
    for station, xy in XY.items():
        own = d if station == "D" and d is not None else others
        lines.append([station, *map(str, xy * placed), own])
    Path(name).write_text("\n".join(",".join(line[: None if header else -1]) for line in lines))
    return name


def written(name, text):
    Path(name).write_text(text)
    return name


def workbook(**sheets):
    with pd.ExcelWriter("s.xlsx") as book:
        for title, file in sheets.items():
            cells = pd.read_csv(file, dtype=str, header=None)
            cells.to_excel(book, sheet_name=title, index=False, header=False)
    return "s.xlsx"


def daily(form, worked="1", failed="0"):
    header = ",".join(DAYS.strftime(form))
    return header, ",".join([worked] * 28), ",".join([worked] * 3 + [failed] * 25)


def weekly(given, *columns, **options):
    periods = effort.working_periods(read_stations(given, list(columns), **options), None)
    worked = effort.days_worked(periods, WEEKS).round(2)
    return worked.loc["A"].tolist(), worked.loc["D"].tolist()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "columns",
    [
        daily("%Y-%m-%d"),
        daily("%d/%m/%Y"),
        daily("%m/%d/%y"),
        daily("X%Y.%m.%d", failed="NA"),
        daily("%d-%b-%y", failed=""),
        daily("%Y-%m-%d 00:00:00", worked="24"),
        daily("%Y%m%d"),
        daily("%Y-%m-%d", "TRUE", "FALSE"),
        (",".join(WEEKS[:4].strftime("%Y-%m-%d")), "7,7,7,7", "3,0,0,0"),
    ],
    ids=lambda columns: columns[0][:12] + columns[1][:4],
)
def test_a_column_for_each_day_or_week(columns):
    assert weekly(table(*columns)) == (FULL, [3, 0, 0, 0])


@pytest.mark.parametrize(
    "columns",
    [("o1,o2,o3,o4", "1,1,1,1", "1,0,0,1"), ("Usage", "1111", "1001")],
)
def test_numbered_occasions_need_their_dates(columns):
    with pytest.raises(InputError, match="occasions=2021-04-01/7d"):
        weekly(table(*columns))
    assert weekly("s.csv", "occasions=2021-04-01/7d") == (FULL, [7, 0, 0, 7])


def test_camtraprs_matrix_beside_the_positions():
    matrix = Path(table(*daily("%Y-%m-%d"), "matrix.csv", placed=False))
    matrix.write_text(matrix.read_text().removeprefix("Station"))
    assert weekly([table(), matrix]) == (FULL, [3, 0, 0, 0])


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (("Effort", "28", "14"), (FULL, [3.5] * 4)),
        (("Trap nights", "28", "0"), (FULL, [0] * 4)),
        (("start,Days active", "2021-04-01,27", "2021-04-01,3"), (FROM_NOON_TO_NOON, [3, 0, 0, 0])),
        (
            ("start,end,days", f"{APRIL},28", f"{APRIL},13.5"),
            (FROM_NOON_TO_NOON, [3.25, 3.5, 3.5, 3.25]),
        ),
    ],
)
def test_days_worked(columns, expected):
    assert weekly(table(*columns)) == expected


def test_a_count_of_days_is_never_passed_off_as_dates():
    periods = effort.working_periods(read_stations(table("Effort", "28", "3")), None)
    assert effort.least_length(periods).days == 28
    with pytest.raises(InputError, match="which days"):
        effort.joined(periods)
    with pytest.raises(InputError, match="the occasions cover 14"):
        effort.days_worked(periods, WEEKS[:3])


@pytest.mark.parametrize(
    ("name", "header"),
    [("more.csv", "station,From,To"), ("failures.csv", "Station,Start date,End date")],
)
def test_a_table_of_failures(name, header):
    stations = table("start,end", APRIL)
    failures = written(name, f"{header},Cause\nD,08/04/2021,14/04/2021,battery")
    book = workbook(Cameras=stations, **{Path(name).stem: failures}, Notes=written("n", "Rain"))
    for given in [stations, failures], book:
        assert weekly(given) == (FROM_NOON_TO_NOON, WITHOUT_A_WEEK)
    assert "sheet `Notes`" in read_stations(book).account.unused


def test_failures_under_other_headers_are_asked_about():
    log = written("log.csv", "station,Desde,Hasta\nD,2021-04-08,2021-04-14")
    book = workbook(Camaras=table("start,end", APRIL), Hoja2=log)
    with pytest.raises(InputError, match="`Desde` of sheet `Hoja2`"):
        weekly(book)
    assert weekly(book, "failure_start=Desde", "failure_end=Hasta")[1] == WITHOUT_A_WEEK
    assert weekly(book, "ignore=Hoja2")[1] == FROM_NOON_TO_NOON


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (("Fecha_colocacion,Fecha_retiro", APRIL), "`Fecha_colocacion`.*start=Fecha_colocacion"),
        (("Set,Pulled", "44287,44314"), "`Set`"),
        (("In,Out", "1-Apr,28-Apr"), "`In`"),
        (("start,Abbau", APRIL), "`Abbau`"),
        (("Set,Pulled", "01042021,28042021"), "`Set`"),
        (("Periodo", "01/04/2021 - 28/04/2021"), "`Periodo`"),
        (("Added,Last checked", APRIL), "`Last checked`"),
        (("Length", "4 weeks", "3 days"), "`Length`"),
        (("Effort", "1", "0.1"), "row 5: .* a share"),
        (("start,end,Status", f"{APRIL},OK", f"{APRIL},Lost"), "row 5, D"),
        (("start,end,Notes", f"{APRIL},", f"{APRIL},SD card full"), "row 5, D"),
        (("start,end", APRIL, "2012-04-01,2012-04-28"), "row 5: D is out from 2012"),
        (("Noches", "28", "3"), "`Noches`.*effort=Noches"),
        (("TN", "28", "3"), "`TN`"),
        (("Uptime", "100%", "10%"), "`Uptime`"),
        (("Hours", "672", "72"), "`Hours`"),
        (("start,end,Days lost", f"{APRIL},0", f"{APRIL},12"), "`Days lost`"),
        (("start,end,Stopped", f"{APRIL},", f"{APRIL},2021-04-04"), "`Stopped`"),
        (("start,end,Last photo", f"{APRIL},2021-04-28", f"{APRIL},2021-04-04"), "`Last photo`"),
        (("start,end,Notes", f"{APRIL},ridge", f"{APRIL},camera stolen"), "row 5, D"),
        (("Working", "yes", "no"), "`Working`"),
        (("Period", "01/04/2021-28/04/2021", "01/04/2021-04/04/2021"), "`Period`"),
        (("Weeks", "4", "1"), "`Weeks`"),
        (("occ1,occ2", "1,1", "1,0"), "`occ2`"),
        (("start,end,Gap", f"{APRIL},", f"{APRIL},5-15 Apr"), "`Gap`"),
        (("start,end,Notes", f"{APRIL},", f"{APRIL},chewed by a hyena"), "row 5, D"),
        (daily("d%d"), "`d01` to `d28`"),
        (daily("%d-%b"), "`01-Apr` to `28-Apr`"),
        (daily("%Y-%m-%d", failed="broken"), "row 5: 'broken'"),
        (("start,end", APRIL, "2021-04-01,stolen"), "row 5: the date 'stolen'"),
        (daily("%Y-%m-%d", "", "x"), "row 5: 'x'"),
        (("start,end", APRIL, "2021-04-01,2031-04-28"), "row 5: D is out for"),
        (("start,end", APRIL, "2021-04-01,NA"), "row 5: D has no `end`"),
        (("start,end", APRIL, ",2021-04-28"), "row 5: D has no `start`"),
        (("Effort", "28", "280"), "row 5: D worked 280 days"),
        (("Effort", "28", ""), "row 5: D has no `effort`"),
        (("start,end,Effort", f"{APRIL},27", f"{APRIL},72"), "row 5: D has an effort of 72"),
        (("start,end", "21-04-01,21-04-22"), "the year comes first"),
        (("start,end", "2021-01-04,28/04/2021"), "probably 2021-04-01"),
    ],
    ids=lambda given: given[0][:24] if isinstance(given, tuple) else "",
)
def test_what_may_be_lost_effort_stops_the_reading(columns, message):
    with pytest.raises(InputError, match=message):
        weekly(table(*columns))


@pytest.mark.parametrize(
    ("header", "others", "d"),
    [
        ("Elevation,Height_cm,Canopy,Bearing", "320,40,80,270", "120,45,20,90"),
        ("Camera,Model,Serial,SD card", "12,HC500,40211,32", "7,HC600,40388,16"),
        ("Habitat,Notes,Zone", "forest,by a dead tree,core", "grass,broken bridge,buffer"),
        ("Checked,Bought", "2021-04-15,2019-01-20", "2021-04-16,2020-03-01"),
        ("Baited,Trail,Water,Paired", "1,0,1,1", "0,1,0,0"),
        ("Cam1,Cam2,Failure", "11,12,none", "13,14,no"),
        ("Setup time,Year,Status", "09:30,2021,ok", "14:10,2021,ok"),
        ("Nights,Photos,Human activity", "27,412,0", "27,38,1"),
        ("cov1,cov2,cov3", "0.2,1,5", "0.7,0,3"),
    ],
)
def test_ordinary_columns_are_listed_and_no_more(header, others, d):
    given = table(f"start,end,{header}", f"{APRIL},{others}", f"{APRIL},{d}")
    assert weekly(given) == (FROM_NOON_TO_NOON, FROM_NOON_TO_NOON)
    assert read_stations(given).account.unused == [f"`{one}`" for one in header.split(",")]


def test_columns_are_assigned_or_ignored():
    given = table("Set,Pulled", APRIL, "2021-04-01,2021-04-04")
    assert weekly(given, "start=Set", "end=Pulled")[1] == [3, 0, 0, 0]
    assert weekly(given, "ignore=Set", "ignore=Pulled")[1] == FULL
    assert len(read_stations(given, needs_effort=False).rows) == 4
    with pytest.raises(InputError, match="no column 'Sett'"):
        weekly(given, "start=Sett")


def test_dates_follow_the_rules_for_photos():
    assert weekly(table("start,end", "21-04-01,21-04-28"), year_first=True)[0] == FROM_NOON_TO_NOON
    utc = table("start,end", "2021-03-31T21:00:00Z,2021-04-28T21:00:00Z")
    assert weekly(utc, time_zone="Africa/Nairobi")[0] == FULL
