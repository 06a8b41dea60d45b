"""The rules of secr, MARK and camtrapR, restated from their source."""

from pathlib import Path

import pandas as pd
import pytest

import wildmatch
from tests.helpers import read_csv
from wildmatch import InputError

HEADER = "path,identity,station,date,session,sex,weight,viewpoint"
TWO_SEASONS = f"""{HEADER}
1.jpg,A,01,2021-04-05 06:00,wet,F,30,left
2.jpg,A,01,2021-04-05 06:20,wet,female,,left
3.jpg,A,01,2021-04-05 09:00,wet,,,left
4.jpg,B,02,2021-04-13 09:00,wet,M,41.5,right
5.jpg,A,02,2022-04-05 09:00,dry,,30,right
6.jpg,C,01,2022-04-20 09:00,dry,?,12,left
"""
STATIONS = """Station,utm_y,utm_x,Setup_date,Retrieval_date,Problem1_from,Problem1_to
01,604000,526000,02/04/2021,25/04/2021,08/04/2021,09/04/2021
02,607050,525000,04/04/2021,27/04/2021,20/04/2021,27/04/2021
"""


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def lines(table, to, out, stations=None, **options):
        Path("t.csv").write_text(table)
        Path("s.csv").write_text(stations or "")
        lines.done = wildmatch.export(
            "t.csv", out, to=to, stations=stations and "s.csv", force=True, **options
        )
        return lines_of(lines.done["files"][0])

    return lines


def lines_of(path):
    return [line for line in Path(path).read_text().splitlines() if not line.startswith("#")]


def one_season(table=TWO_SEASONS):
    return "".join(line for line in table.splitlines(True) if "2022" not in line)


def test_effort_is_camtraprs(export):
    export(one_season(), "secr", "c.txt", STATIONS)
    # Set-up and retrieval are at noon. A problem takes its first and last day whole.
    assert lines_of("c-traps.txt") == ["01 526000 604000 5.5 6 7 2.5", "02 525000 607050 4.5 7 4 0"]
    assert "binary.usage = FALSE" in Path("c-load.R").read_text()
    export(one_season(), "secr", "c.txt", STATIONS, start="2021-04-05", end="2021-04-13")
    assert lines_of("c-traps.txt") == ["01 526000 604000 5 2", "02 525000 607050 7 2"]


def test_cameras_of_one_station_share_its_effort(export):
    stations = """locationName,latitude,longitude,deploymentStart,deploymentEnd
    01,0,39,2021-04-05T00:00:00+02:00,2021-04-08T06:00:00+02:00
    01,0,39.0001,2021-04-07T00:00:00+02:00,2021-04-10T18:00:00+02:00
    02,-0.01,39,2021-04-12T00:00:00+02:00,2021-04-19T00:00:00+02:00"""
    export(one_season(), "secr", "c.txt", stations)
    assert lines_of("c-traps.txt") == ["01 500000 10000000 5.75 0", "02 500000 9998894.7 0 7"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [("25/04/2021,02/04/2021,,", "ends before"), ("02/04/2021,25/04/2021,,20/04/2021", "no start")],
)
def test_impossible_periods(export, cells, message):
    with pytest.raises(InputError, match=f"row 4.*{message}"):
        export(one_season(), "secr", "c.txt", f"{STATIONS}03,605000,527000,{cells}")


def test_secr_sessions_counts_and_covariates(export):
    stations = STATIONS + "01,604000,526000,01/04/2022,21/04/2022,,\n"
    stations += "02,605000,527000,01/04/2022,09/04/2022,,"
    options = {"detector": "count", "covariates": ["sex", "weight"]}
    assert export(TWO_SEASONS, "secr", "c.txt", stations, **options) == [
        *["wet A 1 01 F 30"] * 2,
        "wet B 2 02 M 41.5",
        "dry A 1 02 F 30",
        "dry C 3 01 NA 12",
    ]
    assert export.done["sessions"] == {"wet": 4, "dry": 3}
    assert lines_of("c-traps-dry.txt") == [
        "01 526000 604000 6.5 7 6.5",
        "02 527000 605000 6.5 1.5 0",
    ]
    script = Path("c-load.R").read_text()
    assert 'order(c("wet", "dry"))' in script
    assert 'covnames = c("sex", "weight")' in script
    assert len(export(TWO_SEASONS, "secr", "c.txt", independence="10min", **options)) == 6
    assert export(one_season(), "secr", "c.txt") == ["wet A 1 01 F", "wet B 2 02 M"]
    assert export(one_season().replace(",M,", ",,"), "secr", "c.txt")[0].endswith(" female")


def test_sessions_may_come_from_the_stations(export):
    stations = """station,x,y,start,end,session
    01,1,2,2021-04-01,2021-04-14,2021\n02,3,4,2021-04-01,2021-04-14,2021
    01,1,2,2022-04-01,2022-04-28,2022\n02,3,4,2022-04-01,2022-04-28,2022"""
    export(TWO_SEASONS.replace("session", "note"), "mark", "h.inp", stations)
    assert export.done["sessions"] == {"2021": 2, "2022": 4}


def test_marks_robust_design_with_groups(export):
    assert export(TWO_SEASONS, "mark", "h.inp", groups="sex", covariates="weight") == [
        "/* A */ 10100 1 0 0 30;",
        "/* B */ 01000 0 1 0 41.5;",
        "/* C */ 00001 0 0 1 12;",
    ]
    assert export.done["time_intervals"] == [0, pytest.approx(1, abs=0.01), 0, 0]
    assert 'factor(c("F", "M", "unknown"))' in Path("h-load.R").read_text()
    assert len(export(TWO_SEASONS, "mark", "h.inp", sessions="none")[0].split()[3]) == 55
    with pytest.raises(InputError, match="`weight` for every individual, and C"):
        export(TWO_SEASONS.replace(",12,", ",,"), "mark", "h.inp", covariates="weight")


def test_a_disputed_covariate_is_unknown(export, caplog):
    assert export(one_season().replace("female", "male"), "secr", "c.txt")[0] == "wet A 1 01 NA"
    assert "A disagree on `sex`" in caplog.text


def test_flanks_apart(export, caplog):
    export(TWO_SEASONS, "mark", "h.inp")
    assert "counted twice" in caplog.text
    assert export(TWO_SEASONS, "mark", "h.inp", flank="apart") == [
        "/* A */ 10000 1;",
        "/* C */ 00001 1;",
    ]
    assert lines_of("h-right.inp") == ["/* A */ 00100 1;", "/* B */ 01000 1;"]
    assert export(one_season(), "secr", "c.txt", flank="apart", covariates=()) == ["wet A 1 01"]


def test_a_session_with_no_captures_of_one_flank(export):
    export(TWO_SEASONS.replace("30,right", "30,left"), "secr", "c.txt", flank="apart")
    assert lines_of("c-right.txt") == ["wet B 2 02 M", "dry NONE 3 0 NA"]


def test_camtrapr_gets_no_midnight_and_its_own_stations(export):
    table = "path,identity,station,date\n1.jpg,A,01,2021-04-05\n2.jpg,A,02,2021-04-06 00:00:00\n"
    export(table + "3.jpg,A,02,2021-04-07 08:00:00", "camtrapr", "r.csv", STATIONS)
    assert read_csv("r.csv")[["Station", "Time"]].to_numpy().tolist() == [
        ["01", "12:00:00"],
        ["02", "00:00:01"],
        ["02", "08:00:00"],
    ]
    assert read_csv("r-stations.csv").iloc[0, 3:].tolist() == [
        *("2021-04-02 12:00:00", "2021-04-25 12:00:00"),
        *("2021-04-08 00:00:00", "2021-04-10 00:00:00"),
    ]


@pytest.mark.parametrize("cell", ['"F1, M2"', "F1_&_M2", "F1 & M2", "M2; F1; unknown"])
def test_two_names_are_a_capture_of_each(export, cell):
    table = f"path,identity,date\n1.jpg,F1,2021-04-05\n2.jpg,{cell},2021-04-13\n"
    assert export(table, "mark", "h.inp") == ["/* F1 */ 11 1;", "/* M2 */ 01 1;"]
    assert list(wildmatch.load("t.csv").table["identity"]) == ["F1", ""]


@pytest.mark.parametrize("to", ["secr", "mark", "camtrapr"])
@pytest.mark.parametrize("year", [2012, 2020])
def test_a_wrong_clock_stops_an_export(export, to, year):
    rows = [f"{n}.jpg,A,St{n % 3},{year if n % 3 == 1 else 2021}-04-{n + 10}" for n in range(12)]
    with pytest.raises(InputError, match=f"St1 has 4 photos from {year}"):
        export("\n".join(["path,identity,station,date", *rows]), to, "out")


def test_encounters_report_that_clock_too():
    table = pd.DataFrame({"path": list("abc"), "station": list("123")})
    table["date"] = ["2021-04-05 06:00", "2012-04-06 06:00", "2021-04-07 06:00"]
    assert list(wildmatch.group_encounters(table).table["clock"] != "") == [False, True, False]


def test_a_survey_that_returns_has_no_wrong_clock(export):
    table = pd.DataFrame({"path": list("abcd"), "identity": "A", "station": list("1212")})
    table["date"] = ["2019-04-01", "2019-04-02", "2021-04-01", "2021-04-02"]
    assert len(export(table.to_csv(index=False), "secr", "c.txt")) == 4
