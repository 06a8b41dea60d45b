import json
import shutil
from pathlib import Path

import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, contents_of, read_csv
from wildmatch.io.names import full_names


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
        columns = ["path", "identity", "confirmed"]
        return printed.err if status else wildmatch.load(out).to_frame()[columns][14:18]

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


def decide(path, *rows):
    Path(path).write_text("\n".join(["query,decision,identity", *rows]), "utf-8")
    return path


def enrolled(table="gallery.csv"):
    rows = read_csv(table)[14:]
    return rows.set_index(rows["path"].str[-7:-4])


def test_all_decisions_count_and_conflicts_are_named(run, seasons):
    seasons.loc[6, "identity"] = "Tom"
    seasons.to_csv("r/identities.csv", index=False)
    decide("r/decisions.csv", "3-3.jpg,reject,", "4-3.jpg,pick,Ann")
    decide("a.csv", "1-3.jpg,pick,Ann", "2-3.jpg,accept,", "3-3.jpg,accept,", "5-3.jpg,accept,")
    decide("b.csv", "1-4.jpg,pick,ann", "2-3.jpg,pick,001", "5-3.jpg,pick,005")
    said = run("enrol", "r", "--decisions", "a.csv", "--decisions", "b.csv").err
    names = enrolled()["identity"]
    assert list(names[["1-3", "1-4", "2-3", "3-3", "4-3"]]) == ["Ann", "ann", "001", "003", "Ann"]
    assert "3 places" in said
    assert "2-3.jpg: '002' in a.csv, but '001' in b.csv" in said
    decisions, identities = Path("r/decisions.csv"), Path("r/identities.csv")
    assert f"3-3.jpg: rejected in {decisions}, but '003' in a.csv" in said
    assert f"4-3.jpg: 'Tom' in {identities}, but 'Ann' in {decisions}" in said
    assert "Ann and ann" in said
    wildmatch.enrol("r", "again.csv", decisions=["a.csv", Path("b.csv")])
    assert Path("again.csv").read_bytes() == Path("gallery.csv").read_bytes()
    assert "Ann and ann" not in run("enrol", "r", "--merge", "001=ANN", "--out", "m.csv").err
    assert "ANN and Ann" in run("enrol", "r", "--merge", "001=ANN", "--out", "m.csv").err
    assert "it has Ann" in run("enrol", "r", "--merge", "ann=001", "--out", "n.csv", status=2).err


def test_a_status_that_was_edited(run, seasons):
    def enrol(edits, status=0):
        table = seasons.set_index(seasons["query"].str[:3])
        for photo, (word, name) in edits.items():
            table.loc[photo, "status"] = word
            if name is not None:
                table.loc[photo, "identity"] = name
        table.to_csv("r/identities.csv", index=False)
        return run("enrol", "r", "--force", status=status).err

    left_out = {"3-3": ("uncertain", None), "3-4": ("unidentifiable", ""), "4-3": ("reject", None)}
    named = {"1-3": ("New", None), "1-4": ("new", ""), "2-3": ("new", "Tom"), "2-4": ("new", "Tom")}
    enrol(left_out | named | {"5-3": ("confirmed", None), "8-3": ("known", "007")})
    table = enrolled()
    assert not set(left_out) & set(table.index)
    first, second, *rest = table["identity"][table["confirmed"] == "yes"]
    assert rest == ["Tom", "Tom", "005", "007"]
    assert first != second
    assert first[:4] == second[:4] == "new-"
    for photo, edit, cause in [
        ("1-3", ("new", "002"), "row 2: it is `new`, but 002 is in the gallery"),
        ("8-3", ("known", None), "row 16: `known` does not say which"),
        ("1-3", ("maybe", None), "'maybe' is no status"),
    ]:
        assert cause in enrol({photo: edit}, status=2)


def test_photos_that_changed_since_the_run(run, seasons):
    shutil.copy("first/2-3.jpg", "first/1-3.jpg")
    Path("first/3-3.jpg").rename("elsewhere.jpg")
    shutil.copy("first/2-3.jpg", "known/001/1-1.jpg")
    assert "1-3.jpg was replaced, 3-3.jpg is missing" in run("enrol", "r", status=2).err
    assert not list(Path().glob("gallery*"))
    decide("r/decisions.csv", "1-3.jpg,reject,", "3-3.jpg,reject,")
    assert "001/1-1.jpg was replaced" in run("enrol", "r").err
    assert len(enrolled()) == 14


def test_no_input_is_written_over(run, seasons):
    run("enrol", "r", "--out", "r/gallery.csv")
    run("enrol", "r", "--out", "r/gallery.csv", "--force")
    Path("link.csv").hardlink_to(decide("d.csv", "1-3.jpg,accept,"))
    Path("s.csv").write_text("station,x,y\nS,1,2")
    read_csv("r/gallery.csv").assign(station="S", date="2024-03-01").to_csv(
        "r/gallery.csv", index=False
    )
    before = contents_of(".")
    own = ["identities", "decisions", "matches", "gallery-photos", "query-photos"]
    for out in ["d.csv", "link.csv", *(f"r/{name}.csv" for name in own)]:
        flags = "--decisions", "d.csv", "--out", out, "--force"
        assert "is an input" in run("enrol", "r", *flags, status=2).err
    for out in ["r/gallery.csv", "r/gallery.json", "s.csv", "first/1-3.jpg"]:
        flags = "--to", "secr", "--stations", "s.csv", "--out", out, "--force"
        assert "is an input" in run("export", "r/gallery.csv", *flags, status=2).err
    assert contents_of(".") == before


def test_a_gallery_saved_under_another_name_keeps_its_rejections(run, seasons):
    run("enrol", "r", "--out", "earlier.csv")
    run("enrol", "r", "--decisions", decide("d.csv", "1-3.jpg,reject,"))
    as_released = read_csv("gallery.csv").drop(columns="rejected_matches")
    as_released.to_excel("Catalogue 2025.xlsx", index=False)
    assert (
        " 0 photos" in run("enrol", "r", "--gallery", "Catalogue 2025.xlsx", "--out", "b.csv").out
    )
    assert Path("b.csv").read_bytes() == Path("gallery.csv").read_bytes()
    assert Path("b.json").read_bytes() == Path("gallery.json").read_bytes()

    Path("away").mkdir()
    shutil.copy("gallery.csv", "away")
    flags = "--gallery", "away/gallery.csv", "--out", "c.csv"
    assert f"to {Path('away/gallery.json')}" in run("enrol", "r", *flags, status=2).err
    shutil.copy("gallery.json", "away")
    said = run("enrol", "r", *flags, status=2).err
    assert f"correct `root` in {Path('away/gallery.json')}" in said


def test_rejections_travel_in_the_table(run, seasons):
    """Two of them are of a name that the table does not have."""
    rows = "1-3.jpg,reject,", "8-3.jpg,reject,", "8-4.jpg,reject,"
    run("enrol", "r", "--decisions", decide("d.csv", *rows))
    run("identify", "gallery.csv", "--query", "first", "--out", "s", *NO_WEIGHTS_FLAGS)
    rejected = json.loads(Path("gallery.json").read_bytes())["rejected"]
    assert len(rejected) == 3

    def carried_on(run, gallery=None):
        wildmatch.enrol(run, "next/g.csv", gallery=gallery, force=True)
        return json.loads(Path("next/g.json").read_bytes())["rejected"]

    table = read_csv("gallery.csv")
    Path("gallery.json").unlink()
    Path("gallery.csv").rename("known/moved.csv")
    table[::-1].to_excel("Saved again.xlsx", index=False)
    assert carried_on("s") == rejected
    for gallery in ("known/moved.csv", "Saved again.xlsx", table):
        assert carried_on("r", wildmatch.load(gallery, root="known")) == rejected
    assert not read_csv("next/g.csv")["path"].str.contains("1-3|8-3|8-4").any()

    study = wildmatch.Study("study")
    study.add("known/moved.csv", preset="fast", **NO_WEIGHTS)
    assert "rejected_matches" not in study.to_frame()

    table.assign(rejected_matches="[[1]]").to_csv("known/moved.csv", index=False)
    flags = "--gallery", "known/moved.csv", "--out", "c.csv"
    assert "row 2: `rejected_matches`" in run("enrol", "r", *flags, status=2).err
    table.drop(columns="rejected_matches").to_csv("known/moved.csv", index=False)
    assert "rejections made for it are not carried on" in run("enrol", "r", *flags).err


def test_rejections_hold_for_a_copy_of_the_photos(run, seasons):
    run("enrol", "r", "--decisions", decide("d.csv", "1-3.jpg,reject,"))
    for folder in ("known", "first", "r"):
        shutil.copytree(folder, f"copy/{folder}")
    gallery = wildmatch.load("gallery.csv", root="copy/known")
    assert wildmatch.enrol("copy/r", "next.csv", gallery=gallery).empty


@pytest.mark.parametrize("kind", ["species", "dataset"])
def test_namesakes_stay_apart(run, drawn, kind):
    table = read_csv(drawn / "metadata.csv")
    number = table["identity"].str[-1].astype(int) - 1
    table = table.assign(identity=(number % 4 + 1).astype(str), **{kind: number // 4})
    table[kind] = table[kind].map({0: "lynx", 1: "owl"})
    table.loc[table["path"].isin(["cat-05/4.jpg", "cat-06/4.jpg"]), kind] = ""
    table.to_csv("t.csv", index=False)
    run("match", "t.csv", "--root", drawn, "--out", "r", "--preset", "fast", *NO_WEIGHTS_FLAGS)

    def enrol(*rows, flags=(), status=0):
        decisions = "--decisions", decide("d.csv", *rows)
        printed = run("enrol", "r", *decisions, "--force", *flags, status=status)
        return printed.err if status else list(full_names(read_csv("gallery.csv"))[24:])

    rows = "cat-01/4.jpg,accept,", "cat-05/4.jpg,accept,", "cat-06/4.jpg,pick,owl/2"
    assert enrol(*rows) == ["lynx/1", "owl/1", "owl/2"]
    assert "Write lynx/2 or owl/2" in enrol("cat-06/4.jpg,pick,2", status=2)
    assert "Write lynx/1 or owl/1" in enrol(flags=["--merge", "1=2"], status=2)
    assert "different data sets or species" in enrol(flags=["--merge", "owl/1=lynx/2"], status=2)
    enrol(flags=["--merge", "owl/1=2", "--out", "m.csv"])
    assert full_names(read_csv("m.csv")).value_counts()[["1", "owl/2", "lynx/2"]].tolist() == [
        3,
        6,
        3,
    ]
    rows = "cat-01/5.jpg,pick,1", "cat-05/5.jpg,pick,1"
    assert enrol(*rows, flags=["--gallery", "m.csv"]) == ["1", "owl/2"]

    run("identify", "t.csv", "--root", drawn, "--out", "i", "--preset", "fast", *NO_WEIGHTS_FLAGS)
    assert "of 8 individuals" in run("enrol", "i", "--out", "i.csv").out
    table = read_csv("i.csv")
    assert set(full_names(table).groupby(table["path"].str[:6]).nunique()) == {1}


def test_answers_are_decisions(run, seasons):
    rows = "1-3.jpg,001/1-1.jpg,yes", "2-3.jpg,2-4.jpg,yes", "2-4.jpg,002/2-1.jpg,yes"
    Path("a.csv").write_text("\n".join(["query,other,same", *rows, "3-3.jpg,003/3-1.jpg,no"]))
    flags = "--answers", "a.csv", "--out", "r", "--force", *NO_WEIGHTS_FLAGS
    run("identify", "known", "--query", "first", *flags)
    decide("r/decisions.csv", "1-3.jpg,reject,")
    run("enrol", "r")
    table = enrolled()
    assert table["identity"][table["confirmed"] == "yes"].to_dict() == {"2-3": "002", "2-4": "002"}
    assert "1-3" not in table.index
    assert ["../first/3-3.jpg", "003"] in json.loads(Path("gallery.json").read_bytes())["rejected"]
