"""Questions, answers and stations, as users give them."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, read_csv
from wildmatch import InputError

A, B, C = "cat-01/4.jpg", "cat-01/5.jpg", "cat-03/4.jpg"
STATIONS = pd.DataFrame({"station": ["near", "far"], "x": [0, 50_000], "y": [0, 0]})


@pytest.fixture(scope="module")
def photos(drawn):
    """Two known cats. The first is in two queries, and a stranger is in a third."""
    table = wildmatch.load(drawn).to_frame().iloc[[0, 5, 3, 4, 13]]
    return wildmatch.load(table.drop(columns="id"), root=drawn)


def identify(photos, **options):
    return wildmatch.identify(photos, preset="fast", **NO_WEIGHTS, **options)


@pytest.fixture(scope="module")
def result(photos):
    return identify(photos)


def said(*rows):
    return pd.DataFrame(rows, columns=["query", "other", "same"])


def test_a_round_on_the_command_line(run, photos, result):
    photos.table.to_csv("t.csv", index=False)
    command = "identify", "t.csv", "--root", photos.root, "--preset", "fast", *NO_WEIGHTS_FLAGS
    lines = run(*command, "--out", "r").out.splitlines()
    assert lines[0].split()[:3] == [A, "known", "cat-01"]
    assert "likeliest known: cat-0" in lines[2]
    census = json.loads(Path("r/census.json").read_bytes())
    assert census["low"] <= census["individuals"] == 2 <= census["high"]
    assert list(read_csv("r/questions.csv"))[:3] == ["query", "other", "probability"]
    assert read_csv("r/identities.csv")["candidate"].isin(["cat-01", "cat-02"]).all()

    said((C, "cat-02/1.jpg", "Yes"), (A, C, "")).to_csv("one.csv", index=False)
    said((A, B, "no")).to_csv("two.csv", index=False)
    run(*command, "--out", "s", "--answers", "one.csv", "--answers", "two.csv")
    names = read_csv("s/identities.csv")["identity"]
    assert (names[2], names.nunique()) == ("cat-02", 3)

    saved = wildmatch.evaluate("r")
    assert (saved.census, len(saved.questions)) == (result.census, len(result.questions))
    assert list(saved.answered(["one.csv", "two.csv"]).to_frame()["identity"]) == list(names)
    assert wildmatch.evaluate("s").answered(None).to_frame().equals(result.to_frame())


def test_contradictions_are_named(result, caplog):
    found = result.answered(said((A, B, "yes"), (A, C, "no"), (B, C, "yes")))
    assert list(found.contradictions["where"]) == ["The answers, row 2"]
    assert f"{B} and {C} contradicts The answers, row 0; The answers, row 1" in caplog.text
    assert found.to_frame()["identity"].nunique() == 2


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (said((A, B, "maybe")), "row 0: 'maybe' is no answer"),
        (said((A, "gone.jpg", "no")), "'gone.jpg' is no photo of this run"),
        (said((A, A, "no")), "cannot differ from itself"),
        (said((A, B, "no")).drop(columns="same"), "no column `same`"),
        ("missing.csv", "missing.csv cannot be read"),
    ],
)
def test_bad_answers(result, answers, message):
    with pytest.raises(InputError, match=message):
        result.answered(answers)


def test_a_name_that_a_query_and_a_gallery_photo_share(drawn, tmp_path):
    for name, source in {"old/a": "cat-01/1", "new/a": "cat-02/4", "new/b": "cat-03/4"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(drawn / f"{source}.jpg", tmp_path / f"{name}.jpg")
    known = wildmatch.load(
        pd.DataFrame({"path": ["a.jpg"], "identity": "Ada"}), root=tmp_path / "old"
    )
    found, answer = identify(known, query=tmp_path / "new"), said(("b.jpg", "a.jpg", "yes"))
    with pytest.raises(InputError, match="both called"):
        found.answered(answer)
    assert found.answered(answer.assign(other_identity="Ada")).to_frame()["identity"][1] == "Ada"
    assert found.answered(answer.assign(other_identity="")).counts["new"]["individuals"] == 1


@pytest.mark.parametrize(
    ("date", "is_reached"), [("2024-05-01 13:00", False), ("2024-05-05 13:00", True)]
)
def test_no_animal_is_in_two_distant_places_at_once(photos, date, is_reached):
    table = photos.to_frame().drop(3).assign(station="near", date="2024-05-01 12:00")
    table.loc[2, ["station", "date"]] = "far", date
    found = identify(wildmatch.load(table, root=photos.root), stations=STATIONS, max_speed="15km/d")
    answer = found.to_frame().iloc[0]
    assert (answer["status"], answer["candidate"]) == (
        "known" if is_reached else "uncertain",
        "cat-01",
    )
    assert is_reached or found.questions["query"][0] == A


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_speed": "15km/d"}, "Add --stations"),
        ({"max_speed": "15", "stations": STATIONS}, "takes a speed"),
        ({"stations": STATIONS}, "names no stations"),
    ],
)
def test_bad_stations(photos, options, message):
    with pytest.raises(InputError, match=message):
        identify(photos, **options)
