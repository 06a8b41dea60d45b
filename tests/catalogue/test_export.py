from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wildmatch
from tests.helpers import read_csv
from wildmatch.exports import safe_names

TABLE = """path,identity,station,date,confirmed
a/1.jpg,Zoë */ 1,North ridge,2024-03-01 22:00:00,yes
a/2.jpg,Zoë */ 1,North ridge,2024-03-01 23:30:00,yes
b/1.jpg,Zoë */ 1,S2,2024-03-22 00:00:00,no
b/2.jpg,007,S2,2024-03-07 23:59:59,yes
b/3.jpg,7,S2,2024-03-08 00:00:00,yes
b/4.jpg,,S2,2024-01-01 00:00:00,
"""


@pytest.fixture
def export(run):
    Path("t.csv").write_text(TABLE, "utf-8")

    def text(to, out, *flags, status=0):
        printed = run(
            "export", "t.csv", "--to", to, "--out", out, "--with-guesses", *flags, status=status
        )
        return printed.err if status or to == "folders" else Path(out).read_text("utf-8")

    return text


def test_no_guess_is_exported_unless_it_is_asked_for(run, export):
    said = run("export", "t.csv", "--to", "mark", "--out", "h.inp").err
    assert "--with-guesses" in said
    assert "/* Zoe_1 */ 10 1;" in Path("h.inp").read_text()
    assert wildmatch.export("t.csv", "r.csv", to="camtrapr")["guesses"] == 0


def test_mark(export):
    assert export("mark", "h.inp") == "/* 7 */ 0100 1;\n/* Zoe_1 */ 1001 1;\n/* id_007 */ 1000 1;\n"
    assert read_csv("h-names.csv").set_index("exported")["name"]["Zoe_1"] == "Zoë */ 1"
    period = "--start", "2024-02-23", "--end", "2024-04-04", "--confirmed-only"
    assert "--force" in export("mark", "h.inp", *period, status=2)
    assert "/* Zoe_1 */ 010000 1;" in export("mark", "h.inp", *period, "--force")
    assert export("mark", "late.inp", "--start", "2024-03-09") == "/* Zoe_1 */ 01 1;\n"
    assert "input" in export("mark", "t.csv", "--force", status=2)
    assert "limit" in export("mark", "x.inp", "--occasion", "1s", status=2)
    assert "--start" in export("mark", "x.inp", "--start", "2030-01-01", status=2)


def test_secr(export):
    rows = [
        "North ridge;10,5;5400;1.3.2024;7.3.2024",
        "S2;20;40;1.3.2024;28.3.2024",
        "idle;0;0;15.3.2024;28.3.2024",
    ]
    header = "Station;utm_x;utm_y;Setup_date;Retrieval_date"
    Path("s.csv").write_text("\n".join([header, *rows]))
    assert export("secr", "c.txt", "--stations", "s.csv", "--day-first").splitlines()[2:] == [
        "1 7 2 S2",
        "1 Zoe_1 1 North_ridge",
        "1 Zoe_1 4 S2",
        "1 id_007 1 S2",
    ]
    traps = ["North_ridge 10.5 5400 6 0 0 0", "S2 20 40 6.5 7 7 6.5", "idle 0 0 0 0 6.5 6.5"]
    assert Path("c-traps.txt").read_text().splitlines()[1:] == traps
    for text, message in {
        "station,x,y\nS2,1,2": "lacks the stations North ridge",
        "station,x,y\nS2,36.81,-1.25\nNorth ridge,36.82,-1.26": "degrees",
        "station,x,y\nS2,1,?": "row 2",
        "station,x,y,end\nS2,1,2,2024-03-09\nNorth ridge,3,4,2024-03-09": "not working",
    }.items():
        Path("s.csv").write_text(text)
        assert message in export("secr", "d.txt", "--stations", "s.csv", status=2)
    assert not list(Path().glob("d*"))
    Path("s.csv").write_text("station,x,y\nS2,1,2\nNorth ridge,3,4\nTotal,4,6")
    assert "1,7,2,S2" in export("secr", "c.csv", "--stations", "s.csv")
    assert Path("c-csv-traps.txt").read_text().split("\n")[1:] == [
        "S2 1 2 1111",
        "North_ridge 3 4 1111",
        "",
    ]


def test_two_exports_keep_their_own_lists_of_names(export):
    for _ in range(2):
        export("mark", "a.inp", "--force")
        export("camtrapr", "a.csv", "--force")
    assert "Zoe_1" in set(read_csv("a-names.csv")["exported"])
    assert "Zoë */ 1" in set(read_csv("a-csv-names.csv")["exported"])
    assert len(list(Path().glob("*names.csv"))) == 2


def test_camtrapr(export):
    assert export("camtrapr", "r.csv").startswith("Station,Species,Individual,DateTimeOriginal,")
    records = pd.read_csv("r.csv")
    assert list(records["Individual"]) == ["Zoë */ 1"] * 2 + ["7", "Zoë */ 1", "id_007"]
    second = records.iloc[1]
    assert list(second[["Date", "Time", "delta.time.mins"]]) == ["2024-03-01", "23:30:00", 90]
    assert Path(second["Directory"], second["FileName"]) == Path("a/2.jpg").absolute()


def test_folders_read_back_as_the_same_groups(export):
    for path in read_csv("t.csv")["path"]:
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(path)
    export("folders", "out")
    table = wildmatch.load("out").table
    groups = table.groupby("identity")["path"].agg(
        lambda p: {Path("out", f).read_text() for f in p}
    )
    assert groups.to_dict() == {
        "007": {"b/2.jpg"},
        "7": {"b/3.jpg"},
        "Zoe_1": {"a/1.jpg", "a/2.jpg", "b/1.jpg"},
    }
    assert "not an empty" in export("folders", "a", "--force", status=2)


AWKWARD = st.sampled_from(["..", "CON", "a b", "a_b", "A_B", "NA", "1E5", "../x", "猫", "犬", "=1"])


@pytest.mark.parametrize("kind", ["a_folder", "a_text_file", "a_table_in_r"])
@given(st.lists(AWKWARD | st.text(min_size=1)))
def test_names_never_collide(kind, names):
    fits = getattr(safe_names, f"fits_{kind}")
    mapped = safe_names.safe_names([*names, "plain"], fits)
    assert len({name.casefold() for name in mapped.values()}) == len({*names, "plain"})
    assert all(map(fits, mapped.values()))
    assert mapped["plain"] == "plain"
