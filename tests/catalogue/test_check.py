from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wildmatch
from tests.browsing import saved_decisions
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, read_csv
from wildmatch.study.checks import mixed_names


def test_planted_faults_are_found_shown_and_merged(run, drawn, open_page):
    assert wildmatch.check(drawn, **NO_WEIGHTS).empty
    table = read_csv(drawn / "metadata.csv").drop(columns="split")
    table.loc[[3, 4, 7], "identity"] = ["a=b", "a=b", "cat-05"]
    table.assign(viewpoint="left").to_csv("t.csv", index=False)
    before = Path("t.csv").read_bytes()
    printed = run("check", "t.csv", "--root", drawn, "--out", "r", *NO_WEIGHTS_FLAGS).out
    assert "left only: 9" in printed
    double, misnamed = read_csv("r/check.csv").itertuples()
    assert (double.kind, double.identity, double.other_identity) == ("same_animal", "cat-01", "a=b")
    assert (misnamed.kind, misnamed.path, misnamed.other_identity) == (
        "wrong_name",
        "cat-02/3.jpg",
        "cat-02",
    )
    page = open_page(Path("r"))
    assert page.locator("section h2").first.inner_text() == "Are cat-01 and a=b one animal?"
    assert page.locator("section .example img").count() == 4

    for place in (0, 1):
        page.locator(".example").nth(place).click()
        shown = page.wait_for_selector("#closer[open] #captions").inner_text()
        assert shown.index("cat-01\n") < shown.index("a=b")
        page.keyboard.press("Escape")
    for _ in range(2):
        page.keyboard.press("a")
    saved_decisions(page, "d.csv")
    run("enrol", "r", "--decisions", "d.csv", "--out", "right.csv")
    assert list(read_csv("right.csv")["identity"]) == list(table["path"].str[:6])

    assert "OLD=NEW" in run("enrol", "r", "--merge", "nobody=cat-01", status=2).err
    run("enrol", "r", "--merge", "a=b=cat-01", "--out", "one.csv")
    run("enrol", "one.csv", "--merge", "cat-01=Tom", "--merge", "a=b=Tom", "--out", "two.csv")
    merged = read_csv("two.csv")[:6]
    assert list(merged["identity"]) == ["Tom"] * 5 + ["cat-02"]
    assert list(merged["alias"]) == ["cat-01"] * 3 + ["a=b | cat-01"] * 2 + [""]
    assert Path("t.csv").read_bytes() == before


def test_two_animals_of_one_frame_are_never_one(run, drawn):
    table = read_csv(drawn / "metadata.csv").assign(bbox="")
    table.loc[[3, 4], "identity"] = "twin"
    table.loc[[0, 3], ["path", "bbox"]] = [["cat-01/1.jpg", f"[{x}, 0, 500, 380]"] for x in (0, 9)]
    table.assign(path=f"{drawn}/" + table["path"]).to_csv("t.csv", index=False)
    assert "same_animal" not in set(wildmatch.check("t.csv", **NO_WEIGHTS)["kind"])
    assert "two animals" in run("enrol", "t.csv", "--merge", "twin=cat-01", status=2).err


def test_two_animals_under_one_name_are_found_and_split(run, drawn, open_page):
    table = read_csv(drawn / "metadata.csv").drop(columns="split").drop([8, 9])
    table = table.replace({"identity": {"cat-02": "cat-01"}})
    table.to_csv("t.csv", index=False)
    run("check", "t.csv", "--root", drawn, "--out", "r", *NO_WEIGHTS_FLAGS)
    assert list(read_csv("r/check.csv")["kind"]) == ["two_animals"]
    page = open_page(Path("r"))
    page.keyboard.press("a")
    saved_decisions(page, "r/decisions.csv")
    run("enrol", "r")
    assert list(read_csv("gallery.csv")["identity"][:8]) == ["cat-01"] * 5 + ["cat-01-2"] * 3

    sides = table["path"].str.startswith("cat-02").map({True: "left", False: "right"})
    as_flanks = wildmatch.load(table.assign(viewpoint=sides), root=drawn)
    assert wildmatch.check(as_flanks, **NO_WEIGHTS).empty


@pytest.mark.parametrize(("slips", "found"), [(0, 1), (3, 1), (36, 0)])
def test_a_few_chance_matches_do_not_hide_a_second_animal(slips, found):
    """Five animals have six photos each, and the first two share a name."""
    animals = np.arange(30) // 6
    photo = pd.DataFrame({"individual": animals.clip(1), "encounter": range(30), "flank": ""})
    scores = np.where(animals[:, None] == animals, 5, 0.4)
    across = np.arange(slips) % 6, 6 + np.arange(slips) // 6
    scores[across] = 3.2
    scores[across[::-1]] = 3.2 if slips > 3 else 1.5
    own, other = np.nonzero(~np.eye(30, dtype=bool))
    names = photo["individual"].to_numpy()
    pairs = pd.DataFrame({"photo": own, "other": other, "own": names[own], "theirs": names[other]})
    pairs = pairs.assign(together=False, score=scores[own, other])
    mixed = mixed_names(pairs.sort_values("score", ascending=False), photo)
    assert (mixed["score"] >= 4).sum() == found
    assert all(len(set(animals[rows])) == 1 and len(rows) == 6 for rows in mixed["apart"])
