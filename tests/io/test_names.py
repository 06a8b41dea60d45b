import json
from pathlib import Path

import pandas as pd
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, read_csv
from wildmatch.datasets import protocols
from wildmatch.io.names import full_names
from wildmatch.io.photos import encounter_codes, individuals, is_guess


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (["1,,lynx", "1,,Zebra", "1,,zebra", "2,,lynx"], ["lynx/1", "Zebra/1", "Zebra/1", "2"]),
        (["1,a,lynx", "1,,", "1,a,NA", ",a,lynx"], ["1", "1", "1", ""]),
        (["1,a,lynx", "1,b,lynx", "1,,"], ["a/1", "b/1", "1"]),
        (["1,a,lynx", "1,b,owl", "1,,owl"], ["a/lynx/1", "b/owl/1", "b/owl/1"]),
        (["1,a,", "1,b,", "a/1,c,"], ["a/1", "b/1", "a/1+"]),
    ],
)
def test_who_is_who(rows, names):
    cells = [row.split(",") for row in rows]
    table = pd.DataFrame(cells, columns=["identity", "dataset", "species"])
    photos = wildmatch.load(table.assign(path=range(len(rows))))
    assert list(full_names(photos.table)) == names
    assert list(individuals(photos)) == list(pd.Series(names).replace("", None).factorize()[0])


@pytest.fixture(params=["dataset", "species"])
def namesakes(request, run):
    """The `1` of a is seen on days 1 and 2 from the left, and that of b on 2 and 3."""
    rows = [("a", 1, "left"), ("a", 2, "left"), ("b", 2, "right"), ("b", 3, "right")]
    lines = [f"{kind}{day}.jpg,1,{kind},2024-03-0{day},{side},S" for kind, day, side in rows]
    Path("t.csv").write_text(
        "\n".join([f"path,identity,{request.param},date,side,station", *lines])
    )
    for kind, day, _ in rows:
        Path(f"{kind}{day}.jpg").write_text(f"{kind}{day}")
    return request.param


def test_namesakes_are_counted_and_split_apart(run, namesakes):
    found, photos = json.loads(run("stats", "t.csv", "--json").out), wildmatch.load("t.csv")
    assert (found["gallery_ids"], found["max"], found["flanks"]["both"]) == (2, 2, 0)
    assert "both sides: 0" in run("stats", "t.csv").out
    assert len(set(encounter_codes(photos))) == 4
    for protocol in (protocols.closed_split, protocols.time_split, protocols.unseen_split):
        table = protocol(photos).photos.table
        assert list(table[namesakes][table["split"] == "query"]) == ["a", "b"]
    assert "Leak" not in run("prepare", "time-split", "t.csv").err


def test_namesakes_are_exported_apart(run, namesakes):
    def export(to, out, status=0):
        return run("export", "t.csv", "--to", to, "--out", out, "--occasion", "1d", status=status)

    assert "2 individuals" in export("camtrapr", "r.csv").out
    assert list(read_csv("r.csv")["Individual"]) == ["a/1", "a/1", "b/1", "b/1"]
    export("folders", "f")
    assert list(wildmatch.load("f").table["identity"]) == ["a_1", "a_1", "b_1", "b_1"]
    if namesakes == "species":
        assert "several species" in export("mark", "h.inp", status=2).err
        return
    export("mark", "h.inp")
    assert Path("h.inp").read_text() == "/* a_1 */ 110 1;\n/* b_1 */ 011 1;\n"
    export("secr", "c.txt")
    assert Path("c.txt").read_text().splitlines()[3:5] == ["1 a_1 2 S", "1 b_1 2 S"]


def test_names_that_differ_only_in_case(drawn, caplog):
    def photos(*names):
        paths = [f"cat-0{n}/1.jpg" for n, _ in enumerate(names, 1)]
        return wildmatch.load(pd.DataFrame({"path": paths, "identity": names}), root=drawn)

    gallery, queries = photos("Raja", "Tom"), photos("raja", "Tom")
    assert "letter case" not in caplog.text
    photos("Zoë", "ZOË")
    assert "ZOË and Zoë" in caplog.text
    wildmatch.match(gallery, queries, preset="fast", **NO_WEIGHTS)
    assert "Raja and raja" in caplog.text


def test_a_guess_stays_one_however_a_spreadsheet_spells_it():
    cells = ["No", "FALSE", "0", "n", "yes", "TRUE", ""]
    photos = wildmatch.load(pd.DataFrame({"Path": list("abcdefg"), "Confirmed": cells}))
    assert list(is_guess(photos)) == [True] * 4 + [False] * 3
