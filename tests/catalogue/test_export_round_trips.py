import json
import re
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from tests.helpers import read_csv
from wildmatch.io.photos import locate

TABLE = """path,identity,date,station,encounter,species,viewpoint,bbox,confirmed,sex
a/1.jpg,=A1,2021-04-05 06:30:07,01,e1,Equus quagga,left,"[3, 4, 50, 30]",,female
a/1.jpg,,2021-04-05 06:30:07,01,e1,Equus quagga,,"[60, 4, 30, 30]",,
a/2.jpg,=A1,2021-04-05 06:31:59,01,e1,Equus quagga,a|b:c,,,female
b/1.jpg,Zoë,2021-04-09,02,,Equus grevyi,right,,no,male
../é.jpg,007,2021-04-12 00:00:00,02,,Equus quagga,,,,
"""
STATIONS = """station,latitude,longitude,start,end,Problem1_from,Problem1_to
01,-1.2,36.8,2021-04-05,2021-05-01,2021-04-10,2021-04-11
02,-1.3,36.9,2021-04-06,2021-04-20,,"""
PLACED = "--stations", "s.csv", "--time-zone", "Africa/Nairobi"


@pytest.fixture
def plain(run):
    """As `prepare table` gives it, with each path replaced by its photo's shade."""
    for shade, name in enumerate(["in/a/1.jpg", "in/a/2.jpg", "in/b/1.jpg", "é.jpg"]):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (97, 41), 50 * shade).save(name)
    Path("in/metadata.csv").write_text(TABLE, "utf-8")
    Path("s.csv").write_text(STATIONS)

    def read(data):
        run("prepare", "table", data, "--force")
        photos = wildmatch.load("table.csv")
        shades = [Image.open(file).getpixel((0, 0)) for file in locate(photos)]
        rows = photos.table.assign(path=shades)[TABLE.split()[0].split(",")]
        return sorted(rows.to_numpy().tolist())

    return read


@pytest.mark.parametrize(
    ("to", "out"),
    [("camtrap-dp", "o"), ("wildbook", "o"), ("wildbook", "o.xlsx")],
)
def test_reads_back_to_the_same_table(run, plain, to, out):
    run("export", "in", "--to", to, "--out", out, *PLACED, "--with-guesses")
    assert plain(out) == plain("in")


@pytest.mark.parametrize("to", ["camtrap-dp", "wildbook"])
def test_a_guess_is_exported_as_a_photo_with_no_name(run, plain, to):
    run("export", "in", "--to", to, "--out", "o", *PLACED)
    given, found = (wildmatch.load(one).table for one in ("in", "o"))
    assert (given["confirmed"] == "no").any()
    sure = given["identity"].mask(given["confirmed"] == "no", "")
    assert sorted(found["identity"]) == sorted(sure)


def test_camtrap_dp_keeps_to_the_standard(run, plain):
    flags = "export", "in", "--to", "camtrap-dp", "--out", "o"
    assert "Add --stations" in run(*flags, status=2).err
    for table, message in {
        "station,latitude,longitude\n01,1,36\n02,1,36.1": "set-up and retrieval of 01",
        "station,x,y\n01,500,600\n02,700,800": "latitude and longitude of 01",
        STATIONS.replace("04-06", "04-11"): "row 5: b/1.jpg was taken on 2021-04-09",
    }.items():
        Path("bad.csv").write_text(table)
        assert message in run(*flags, "--stations", "bad.csv", status=2).err
    assert "row 2: a/1.jpg has no time zone" in run(*flags, "--stations", "s.csv", status=2).err
    run(*flags[:-1], "early", *PLACED, "--end", "2021-04-09")
    assert (
        list(read_csv("early/deployments.csv")["deploymentEnd"])
        == ["2021-04-09T23:59:59+03:00"] * 2
    )
    run(*flags, "--stations", "s.csv", "--utc-offset", "+03:00")
    package = json.loads(Path("o/datapackage.json").read_bytes())
    assert package["temporal"] == {"start": "2021-04-05", "end": "2021-05-01"}
    deployments, media, observed = (
        read_csv(Path("o", one["path"])) for one in package["resources"]
    )
    assert [table.shape for table in (deployments, media, observed)] == [(3, 24), (4, 11), (5, 28)]
    assert list(deployments["deploymentStart"][:2]) == [
        "2021-04-05T06:30:07+03:00",
        "2021-04-12T00:00:00+03:00",
    ]
    assert all(re.fullmatch(r"[^./~]((?!\.\.).)*", path) for path in media["filePath"])
    assert set(media["deploymentID"]) <= set(deployments["deploymentID"])
    assert set(observed["mediaID"]) == set(media["mediaID"])
    assert float(observed["bboxWidth"][0]) == pytest.approx(50 / 97)


def test_wildbook_gets_a_row_per_animal_and_visit(run, plain):
    for _ in range(2):
        run("export", "in", "--to", "wildbook", "--out", "o.xlsx", "--force")
    header, *rows = openpyxl.load_workbook("o.xlsx").active.iter_rows()
    first = {name.value: cell for name, cell in zip(header, rows[0], strict=True)}
    assert len(rows) == 4
    assert first["MarkedIndividual.individualID"].data_type == "s"
    fields = "mediaAsset1", "genus", "year", "minutes"
    assert [first[f"Encounter.{name}"].value for name in fields] == ["2.jpg", "Equus", 2021, 30]
    assert sorted(file.name for file in Path("o-photos").iterdir()) == [
        "1-2.jpg",
        "1.jpg",
        "2.jpg",
        "e.jpg",
    ]


def wildbook_rows(sheet):
    header, *rows = openpyxl.load_workbook(sheet).active.values
    return pd.DataFrame(rows, columns=header)


def test_wildbook_gets_only_what_it_accepts(run):
    names = ["A", "A\uffff", "007", "7"]
    paths = [f"{n}.{'jpg' if n else 'tif'}" for n in range(230)]
    for path in paths:
        Image.new("L", (12, 8)).save(path)
    table = pd.DataFrame({"path": paths, "identity": (names * 58)[:230], "date": "2021-04-05"})
    table.assign(encounter=table["identity"]).to_csv("t.csv", index=False)
    flags = "export", "t.csv", "--to", "wildbook", "--out"
    assert "--location" in run(*flags, "o.xlsx", status=2).err
    assert "o.xlsx" in run(*flags, "o.csv", "--location", "Kenya", status=2).err
    assert not list(Path().glob("o*"))
    for _ in range(2):
        run(*flags, "o.xlsx", "--location", "Kenya", "--force")
    sheets = [wildbook_rows(f"o-{number}.xlsx") for number in (1, 2)]
    for number, sheet in enumerate(sheets, 1):
        listed = set(sheet.filter(like="mediaAsset").stack().dropna())
        assert listed == {file.name for file in Path(f"o-{number}-photos").iterdir()}
        assert len(listed) <= 200
    assert len(list(Path().glob("o-*-photos/*.jpg"))) == 230
    with Image.open("o-1-photos/0.jpg") as converted:
        assert (converted.format, converted.size) == ("JPEG", (12, 8))
    both = pd.concat(sheets)
    assert set(both["Encounter.locationID"]) == {"Kenya"}
    assert set(both["MarkedIndividual.individualID"]) == {"A", "A_2", "007", "7"}


@pytest.mark.parametrize("to", ["wildbook", "camtrap-dp", "folders"])
def test_no_picture_of_a_person_is_copied(run, to):
    for name in "abcd":
        Image.new("L", (12, 8)).save(f"{name}.jpg")
    rows = ["a.jpg,A,no", "b.jpg,B,", "b.jpg,,yes", "c.jpg,C,unchecked", "d.jpg,D,"]
    lines = [f"{row},S,2021-04-05 10:0{n}" for n, row in enumerate(rows)]
    Path("t.csv").write_text("\n".join(["path,identity,may_show_people,station,date", *lines]))
    Path("s.csv").write_text("station,latitude,longitude,start,end\nS,1,2,2021-04-01,2021-04-09")
    stations = PLACED * (to != "folders")
    said = run("export", "t.csv", "--to", to, "--out", "o", *stations)
    assert sorted(file.name for file in Path("o").rglob("*.jpg")) == ["a.jpg", "d.jpg"]
    assert "may show people" in said.err
    assert "Not used" not in said.out
    if to == "wildbook":
        sheet = wildbook_rows("o/wildbook.xlsx")
        assert set(sheet["MarkedIndividual.individualID"].dropna()) == set("ABCD")
        assert set(sheet["Encounter.mediaAsset0"].dropna()) == {"a.jpg", "d.jpg"}
    elif to == "camtrap-dp":
        assert len(pd.read_csv("o/observations.csv")) == 5
