"""The rules of secr, MARK and camtrapR, restated from their source."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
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
    lines = Path(path).read_text("utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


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


def dated(*dates, session=""):
    """Eight photos from April 2021, and these."""
    rows = [f"{n}.jpg,A,2021-04-1{n},{session}" for n in range(8)]
    rows += [f"x{n}.jpg,B,{date}" for n, date in enumerate(dates)]
    return "\n".join(["path,identity,date,session", *rows])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (dated("2020-04-12,"), {}, "x0.jpg is from 2020, but"),
        (dated("2000-01-01,", "2000-01-09,"), {}, "x0.jpg is from 2000, like 1 other"),
        (dated("2012-04-12,"), {"sessions": "year"}, "x0.jpg is from 2012"),
        (dated("2022-04-12,a", "2022-04-11,b", "2022-04-19,b", session="a"), {}, "x0.jpg is from"),
        (dated("2121-04-12,b", session="a"), {}, "x0.jpg is dated 2121-04-12, which is in the fut"),
    ],
)
def test_a_wrong_year_in_a_few_rows(export, table, options, message):
    with pytest.raises(InputError, match=f"row 10: {message}"):
        export(table, "mark", "h.inp", **options)


def test_few_photos_from_another_year_can_be_right(export):
    assert len(export(dated("2020-04-12,", "2020-04-20,"), "mark", "h.inp")) == 2
    assert len(export(dated("2020-04-12,a", session="b"), "mark", "h.inp")) == 2
    assert (
        len(export(dated("2020-04-12,"), "mark", "h.inp", start="2020-04-01", end="2021-05-01"))
        == 2
    )


def test_encounters_report_that_clock_too():
    table = pd.DataFrame({"path": list("abc"), "station": list("123")})
    table["date"] = ["2021-04-05 06:00", "2012-04-06 06:00", "2021-04-07 06:00"]
    assert list(wildmatch.group_encounters(table).table["clock"] != "") == [False, True, False]


def test_a_survey_that_returns_has_no_wrong_clock(export):
    table = pd.DataFrame({"path": list("abcd"), "identity": "A", "station": list("1212")})
    table["date"] = ["2019-04-01", "2019-04-02", "2021-04-01", "2021-04-02"]
    assert len(export(table.to_csv(index=False), "secr", "c.txt")) == 4


TWO_SURVEYS = f"""{STATIONS}01,604000,526000,01/04/2022,21/04/2022,,
02,607050,525000,02/04/2022,09/04/2022,,"""


def effort_in(traps):
    return np.array([line.split()[3:] for line in lines_of(traps)], float)


@pytest.mark.parametrize(
    ("options", "sessions"),
    [
        ({"end": "2021-04-20"}, [""]),
        ({"start": "2021-03-10", "end": "2021-06-01"}, [""]),
        ({"start": "2021-04-04", "sessions": "none"}, [""]),
        ({"occasion": "5d"}, ["-wet", "-dry"]),
    ],
)
def test_every_format_has_the_same_occasions(export, options, sessions):
    export(TWO_SEASONS, "secr", "c.txt", TWO_SURVEYS, **options)
    counts = export.done["sessions"]
    histories = export(TWO_SEASONS, "mark", "h.inp", TWO_SURVEYS, **options)
    assert len(histories[0].split()[3]) == sum(counts.values())
    export(TWO_SEASONS, "camtrapr", "r.csv", TWO_SURVEYS, **options)
    for number, name in enumerate(sessions, 1):
        effort, days = effort_in(f"c-traps{name}.txt"), int(options.get("occasion", "7")[0])
        assert effort.any(axis=0).all()  # Or secr's `verify` fails.
        # camtrapR adds up the days from the first column on, and drops occasions with none.
        daily = pd.read_csv(f"r-operation{f'-{number}' * bool(name)}.csv", index_col=0)
        summed = daily.to_numpy().reshape(len(daily), -1, days).sum(axis=2)
        assert summed[:, summed.any(axis=0)].tolist() == effort.tolist()
        assert f'"{daily.columns[0]}", {days})' in Path("r-load.R").read_text()
    if options == {"end": "2021-04-20"}:
        assert read_csv("r-stations.csv")["Retrieval_date"].max() == "2021-04-21 00:00:00"


def test_what_camtrapr_cannot_take(export, caplog):
    with pytest.raises(InputError, match="whole days"):
        export(one_season(), "camtrapr", "r.csv", STATIONS, occasion="12h")
    table = one_season().replace(",M,", ",F,").replace(",01,", ",a__b,")
    export(table, "camtrapr", "r.csv", STATIONS.replace("01,", "a__b,"))
    assert set(read_csv("r.csv")["sex"]) == {"female"}
    for file in "r.csv", "r-stations.csv", "r-operation.csv":
        assert set(read_csv(file)["Station"]) == {"a_b", "02"}
    export(one_season().replace(",02,", ",01,"), "camtrapr", "r.csv", STATIONS.split("\n02")[0])
    assert "spatialDetectionHistory" not in Path("r-load.R").read_text()
    assert "two stations" in caplog.text


def test_survival_has_one_occasion_in_each_session(export):
    expected = ["/* A */ 11 1;", "/* B */ 10 1;", "/* C */ 01 1;"]
    assert export(TWO_SEASONS, "mark", "h.inp", TWO_SURVEYS, occasion="session") == expected
    assert export.done["time_intervals"] == [pytest.approx(1, abs=0.01)]
    assert 'model = "CJS"' in Path("h-load.R").read_text()
    table = TWO_SEASONS.replace("session", "note")
    assert export(table, "mark", "h.inp", occasion="session", sessions="year") == expected
    export(TWO_SEASONS, "secr", "c.txt", TWO_SURVEYS, occasion="session")
    assert effort_in("c-traps-wet.txt").tolist() == [[21], [15.5]]
    for occasion in "1y", "session":
        with pytest.raises(InputError, match="--sessions year"):
            export(table, "mark", "h.inp", occasion=occasion)


@pytest.mark.parametrize("to", ["secr", "mark", "camtrapr"])
def test_a_capture_while_its_camera_was_off(export, to):
    stations = STATIONS.replace("08/04/2021,09/04/2021", "03/04/2021,07/04/2021")
    with pytest.raises(InputError, match=r"(?=.*row 2)(?=.*1\.jpg).*01 was not working"):
        export(one_season(), to, "out.txt", stations)
    assert not list(Path().glob("out*"))


def test_occasions_of_hours_need_times(export):
    with pytest.raises(InputError, match=r"row 5: 4\.jpg has a date but no time"):
        export(one_season().replace("13 09:00", "13"), "mark", "h.inp", occasion="12h")


PLACES = "station,x,y,{}\n01,526000,604000,{}\n02,525000,607050,{}"


def test_days_worked_set_the_length_of_a_survey(export):
    export(one_season(), "secr", "c.txt", stations := PLACES.format("Effort", 28, 14))
    assert effort_in("c-traps.txt").tolist() == [[7] * 4, [3.5] * 4]
    export(one_season(), "camtrapr", "r.csv", stations)
    assert pd.read_csv("r-operation.csv", index_col=0).sum(axis=1).tolist() == [28, 14]
    with pytest.raises(InputError, match="is from 2019"):  # Such days bound nothing.
        export(one_season() + "x0.jpg,A,01,2019-04-05,wet,,,", "secr", "c.txt", stations)


def test_days_worked_belong_to_one_session(export):
    stations = PLACES.format("effort,session", "28,wet", "14,wet")
    stations += "\n01,526000,604000,21,dry\n02,525000,607050,7,dry"
    export(TWO_SEASONS, "secr", "c.txt", stations)
    assert effort_in("c-traps-dry.txt").sum(axis=1).round(3).tolist() == [21, 7]
    for table, sessions in (stations, "none"), (PLACES.format("effort", 28, 14), None):
        with pytest.raises(InputError, match="nothing says when 01 worked"):
            export(TWO_SEASONS, "secr", "c.txt", table, sessions=sessions)


def test_cameras_that_stay_out_work_the_whole_of_each_year(export):
    stations = PLACES.format("start,end", *["2021-02-01,2022-06-30"] * 2)
    for occasion in "30d", "session":
        export(TWO_SEASONS, "secr", "c.txt", stations, sessions="year", occasion=occasion)
        days = [effort_in(f"c-traps-{year}.txt")[0].sum() for year in (2021, 2022)]
        assert days == [333.5, 180.5]


def test_the_account_has_every_column_of_both_tables(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(
        "path,identity,station,Fecha,Temporada,kg,note\n"
        "1.jpg,A,01,2021-04-05,wet,30,x\n2.jpg,B,02,2021-04-13,wet,31,y"
    )
    dates = "2021-04-01,2021-04-14,oak", "2021-04-01,2021-04-28,oak"
    Path("s.csv").write_text(PLACES.format("Puesta,Quitada,tree", *dates))
    Path("f.csv").write_text("station,failure_start,failure_end\n02,2021-04-15,2021-04-21")
    flags = ["export", "t.csv", "--to", "secr", "--out", "c.txt"]
    assert "date=Fecha" in run(*flags, status=2).err
    flags += ["--column", "date=Fecha", "--stations", "s.csv"]
    assert "Puesta" in run(*flags, status=2).err
    assert not list(Path().glob("c*"))
    flags += ["--station-column", "start=Puesta", "--station-column", "end=Quitada"]
    said = run(*flags, "--stations", "f.csv", "--sessions", "Temporada", "--covariates", "kg").out
    assert effort_in("c-traps.txt").tolist() == [[6.5, 6.5, 0], [6.5, 7, 6.5]]
    unused = [line for line in said.splitlines() if line.startswith("Not used")]
    assert unused == ["Not used: `note`.", "Not used: `tree`."]
    assert "session from Temporada" in said
    run(*flags, "--stations", "f.csv", "--out", "f.csv", "--force", status=2)


def test_times_in_utc_need_the_zone_where_the_stations_are_far_east(export):
    table = "path,identity,station,date\n1.jpg,A,01,2021-04-07T22:30:00Z"
    stations = "station,latitude,longitude,start,end\n01,-1,37,2021-04-01,2021-04-14"
    with pytest.raises(InputError, match="--time-zone"):
        export(table, "mark", "h.inp", stations)
    photos = wildmatch.load("t.csv", time_zone="Europe/Kyiv")
    wildmatch.export(photos, "h.inp", to="mark", stations="s.csv")
    assert lines_of("h.inp") == ["/* A */ 01 1;"]
    Path("s.csv").write_text(stations.replace("04-01", "03-01"))
    wildmatch.export(photos, "dp", to="camtrap-dp", stations="s.csv")
    assert list(read_csv("dp/media.csv")["timestamp"]) == ["2021-04-08T01:30:00+03:00"]
    assert list(read_csv("dp/deployments.csv")["deploymentStart"]) == ["2021-03-01T12:00:00+02:00"]


def test_camtrap_dp_takes_the_offsets_that_the_times_state(export):
    table = "path,identity,station,date\n1.jpg,A,01,2021-04-07 22:30 UTC+3\n2.jpg,A,01,2021-04-02"
    Path("t.csv").write_text(table)
    Path("s.csv").write_text("station,lat,lon,start,end\n01,-1,37,2021-04-01,2021-04-14")
    wildmatch.export("t.csv", "dp", to="camtrap-dp", stations="s.csv")
    stamps = list(read_csv("dp/media.csv")["timestamp"])
    assert stamps == ["2021-04-07T22:30:00+03:00", "2021-04-02T12:00:00+03:00"]
    Path("t.csv").write_text(table + " 10:00")
    with pytest.raises(InputError, match=r"row 3: 2\.jpg has no time zone"):
        wildmatch.export("t.csv", "other", to="camtrap-dp", stations="s.csv")


@pytest.fixture
def in_r():
    """Runs a script with these stand-ins for its package, and then the checks."""
    if not shutil.which("Rscript"):
        pytest.skip("Rscript is not installed")

    def run(stand_ins, script, checks):
        code = (
            f'library <- function(...) NULL\n{stand_ins}\nsource("{script}")\nstopifnot({checks})'
        )
        Path("check.R").write_text(code)
        done = subprocess.run(["Rscript", "check.R"], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    return run


def test_rmarks_script_reads_any_file(export, in_r):
    stand_in = "process.data <- function(data, ...) list(...)"
    export(TWO_SEASONS, "mark", "c.txt", groups="sex", covariates="weight")
    checks = """histories$ch == c("10100", "01000", "00001"), histories["B", "weight"] == 41.5,
        histories$sex == c("F", "M", "unknown"), is.factor(histories$sex), nrow(histories) == 3"""
    in_r(stand_in, "c-load.R", checks)
    export("path,identity,date\n1.jpg,7,2021-04-05", "mark", "h.inp", start="2021-03-29")
    in_r(stand_in, "h-load.R", 'identical(histories$ch, "01"), rownames(histories) == "7"')


def test_camtraprs_script_gives_each_session_its_own_days(export, in_r):
    export(TWO_SEASONS, "camtrapr", "r.csv", TWO_SURVEYS)
    stand_ins = """`::` <- function(...) list
    spatialDetectionHistory <- function(records, species, operation, stations, day1, ...) {
      stopifnot(identical(rownames(operation), stations$Station), is.numeric(operation),
        colnames(operation)[1] == day1, records$Station %in% c("01", "02"))
      c(nrow(records), sum(operation))
    }"""
    in_r(stand_ins, "r-load.R", "identical(captures, list(wet = c(4, 36.5), dry = c(2, 27)))")


SECR = """stations <- structure(data.frame(x = c(0, 9000), y = 0), usage = 3.5)
seen <- function(animals) structure(array(1, c(animals, 4, 2)), traps = stations)
read.capthist <- function(...) list(dry = seen(4), wet = seen(5))
ms <- is.list; session <- names; RPSV <- function(...) 300; make.mask <- function(...) list(...)
traps <- function(x) attr(x, "traps"); `traps<-` <- function(x, value) `attr<-`(x, "traps", value)
usage <- function(x) attr(x, "usage"); `usage<-` <- function(x, value) `attr<-`(x, "usage", value)
secr.fit <- function(one, ...) list(usage = usage(traps(one)), ...)
predict <- function(fit) data.frame(estimate = c(g0 = 0.1, sigma = sigmas[[fit$detectfn]]))
AIC <- function(fit) data.frame(AIC = c(HN = 9, EX = 5)[[fit$detectfn]])
derived <- function(fit) data.frame(estimate = c(esa = 1, D = 0.5), lcl = 0, ucl = 1)"""


def test_secrs_script_goes_on_to_a_density(export, in_r):
    export(TWO_SEASONS.replace("right", "left"), "secr", "c.txt", TWO_SURVEYS)
    checks = """is.null(estimates$dry), identical(estimates$wet$detection, "exponential"),
        with(estimates$wet, c(fit$usage == 0.5, fit$CL, abs(fit$mask$buffer - 4600) < 1,
          per_100_km2$estimate == 5000))"""
    in_r(f"sigmas <- c(HN = 900, EX = 500)\n{SECR}", "c-load.R", checks)
    checks = 'identical(estimates$wet$detection, "halfnormal")'
    in_r(f"sigmas <- c(HN = 900, EX = 8000)\n{SECR}", "c-load.R", checks)
    export(TWO_SEASONS, "secr", "c.txt", TWO_SURVEYS)  # B and C may be one animal's two sides.
    in_r(SECR, "c-load.R", '!exists("estimates")')


def test_secrs_script_keeps_to_the_habitat(export, in_r):
    cells = [(x, y) for x in range(524, 529) for y in range(603, 609) if (x, y) != (527, 606)]
    habitat = 1000 * pd.DataFrame([*cells, (531, 603)], columns=["x", "y"])
    export(TWO_SEASONS.replace("right", "left"), "secr", "c.txt", TWO_SURVEYS, habitat=habitat)
    mask = "make.mask <- function(...) expand.grid(x = 520:533 * 1e3 + 400, y = 600:610 * 1e3)"
    checks = """with(estimates$wet$fit$mask, c(length(x) == 30, any(x == 531400),
        !any(x == 527400 & y == 606000)))"""
    in_r(f"sigmas <- c(HN = 900, EX = 500)\n{SECR}\n{mask}", "c-load.R", checks)
    with pytest.raises(InputError, match="--habitat is for --to secr"):
        export(TWO_SEASONS, "mark", "h.inp", habitat=habitat)
