import shutil
from pathlib import Path

import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, read_csv


@pytest.fixture
def seasons(run, drawn):
    """A gallery of 00 to 06, and two seasons that each show all eight animals."""
    for number in range(1, 9):
        places = {1: f"known/00{number}", 2: f"known/00{number}"} if number < 8 else {}
        for sighting, folder in (places | {3: "first", 4: "first", 5: "second"}).items():
            Path(folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(
                drawn / f"cat-0{number}/{sighting}.jpg", f"{folder}/{number}-{sighting}.jpg"
            )
    run("identify", "known", "--query", "first", "--out", "r", *NO_WEIGHTS_FLAGS)
    return read_csv("r/identities.csv")


def test_names_stay_stable_and_enrolling_twice_adds_nothing(run, seasons):
    assert "16 photos" in run("enrol", "r", "--out", "one/gallery.csv").out
    before = Path("one/gallery.csv").read_bytes()
    run("enrol", "r", "--out", "one/gallery.csv")
    assert " 0 photos" in run("enrol", "r", "--gallery", "one/gallery.csv", "--out", "b.csv").out
    run("identify", "one/gallery.csv", "--query", "second", "--out", "s", *NO_WEIGHTS_FLAGS)
    second = read_csv("s/identities.csv")
    assert list(second["identity"]) == list(seasons["identity"][::2])
    assert set(second["status"]) == {"known"}
    assert "never changed" in run("enrol", "s", "--out", "one/gallery.csv", "--force", status=2).err
    run("enrol", "s")
    assert len(wildmatch.load("gallery.csv")) == 14 + 16 + 8
    assert Path("one/gallery.csv").read_bytes() == before


def test_corrections_from_a_spreadsheet(run, seasons):
    seasons["identity"] = seasons["identity"].str.lstrip("0")
    seasons.loc[[0, 1, 15], "identity"] = ["=Zoë", "?", "003"]
    seasons.drop(2)[::-1].to_csv("r/identities.csv", sep=";", index=False, encoding="cp1252")
    assert "restored" in run("enrol", "r").err
    added = wildmatch.load("gallery.csv").to_frame()[14:]
    assert list(added["identity"][:3]) == ["=Zoë", "002", "003"]
    assert list(added["path"][added["confirmed"] == "yes"]) == [
        "../first/1-3.jpg",
        "../first/8-4.jpg",
    ]
    seasons.assign(query_id="other.jpg").to_csv("r/identities.csv", index=False)
    assert "row 2" in run("enrol", "r", "--force", status=2).err


def test_a_decision_replaces_a_guess_and_nothing_replaces_a_decision(run, seasons):
    def enrol(gallery, out, *rows, status=0):
        Path("d.csv").write_text("\n".join(["query,decision,identity", *rows]))
        printed = run("enrol", "r", "--decisions", "d.csv", *gallery, "--out", out, status=status)
        return printed.err if status else wildmatch.load(out).to_frame()[14:18]

    enrol([], "a.csv")
    table = enrol(
        ["--gallery", "a.csv"], "b.csv", "1-3.jpg,pick,2", "1-4.jpg,reject,", "2-3.jpg,Accept,"
    )
    assert list(table["identity"]) == ["002", "002", "002", "003"]
    assert list(table["confirmed"]) == ["yes", "yes", "no", "no"]
    assert enrol(["--gallery", "b.csv"], "c.csv").equals(table)
    assert enrol(["--gallery", "c.csv"], "e.csv", "1-3.jpg,new,", "2-3.jpg,reject,").equals(table)
    for row, message in {
        "1-3.jpg,pick,": "which animal",
        "1-3.jpg,yes,": "no decision",
        "x,new,": "row 2",
    }.items():
        assert message in enrol([], "f.csv", row, status=2)

    run("enrol", "c.csv", "--merge", "002=003", "--out", "m.csv")
    assert "002" not in set(enrol(["--gallery", "m.csv"], "n.csv", "1-4.jpg,pick,002")["identity"])
    assert wildmatch.load("n.csv").table["identity"].iloc[-1] == "003"
    matches = wildmatch.match("a.csv", "second", **NO_WEIGHTS).to_frame()
    assert list(matches["confirmed"] == "no") == list(matches["candidate"].str.contains("first"))
