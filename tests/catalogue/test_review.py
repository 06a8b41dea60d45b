"""Deciding in the browser."""

import shutil
from pathlib import Path

import pandas as pd

from tests.browsing import saved_decisions, type_name
from tests.helpers import NO_WEIGHTS_FLAGS, read_csv


def test_three_seasons_give_the_true_histories(run, drawn, open_page):
    truth = {1: "111", 2: "101", 3: "110", 4: "100", 5: "111", 6: "111", 7: "011", 8: "001"}
    shutil.copytree(drawn, "photos")
    gallery, names = [], []
    for season, sightings in enumerate([(1, 2), (3, 4), (5,)]):
        cats = [cat for cat, history in truth.items() if history[season] == "1"]
        rows = [
            (f"photos/cat-0{c}/{n}.jpg", f"{2021 + season}-06-0{n}")
            for c in cats
            for n in sightings
        ]
        pd.DataFrame(rows, columns=["path", "date"]).to_csv(f"s{season}.csv", index=False)
        data = [*gallery, "--query"] * bool(gallery)
        flags = "--false-match-rate", 0.2, *NO_WEIGHTS_FLAGS  # The default would split one cat.
        run("identify", *data, f"s{season}.csv", "--out", f"r{season}", *flags)
        page = open_page(Path(f"r{season}"))
        for _ in cats:
            page.keyboard.press("a")
        page.close()
        assert len(saved_decisions(open_page(Path(f"r{season}")), "d.csv")) == len(rows)
        gallery = [f"g{season}.csv"]
        run("enrol", f"r{season}", "--decisions", "d.csv", "--out", *gallery)
        table = read_csv(*gallery)
        assert set(table["confirmed"]) == {"yes"}
        names.append(
            table.groupby(table["path"].str[12].astype(int))["identity"].agg(set).to_dict()
        )
    assert names[0].items() <= names[2].items()
    run("export", *gallery, "--to", "mark", "--occasion", "365d", "--out", "h.inp")
    histories = dict(line.split()[1:4:2] for line in Path("h.inp").read_text().splitlines())
    assert histories == {name: truth[cat] for cat, (name,) in names[2].items()}


def test_every_key_and_a_later_run(run, drawn, open_page):
    table = read_csv(drawn / "metadata.csv").replace({"identity": {"cat-02": '=Zoë, "2"'}})
    table.assign(confirmed=["no"] * 5 + [""] * 35).to_csv("t.csv", index=False)
    command = "identify", "t.csv", "--root", drawn, "--out", "r", "--force", *NO_WEIGHTS_FLAGS
    run(*command)
    page = open_page(Path("r"))
    assert "1. cat-01 (a guess)" in page.inner_text("main")

    def decide(cat, *keys):
        page.fill("#search", f"{cat}/4.jpg")
        page.press("#search", "ArrowDown")
        for key in keys:
            page.keyboard.press(key)

    decide("cat-01", "2")
    second = page.locator(".example strong").nth(1).inner_text().removeprefix("2. ")
    decide("cat-02", "a")
    decide("cat-03", *["ArrowRight"] * 3, "Shift+R", "a")
    decide("cat-04", "n")
    decide("cat-05", "t")
    type_name(page, "Tom")
    decide("cat-06", "r", "u")
    saved = saved_decisions(page, "r/decisions.csv")
    assert page.inner_text("#progress").startswith("10 of 16")
    page.close()

    Path("r/identities.csv").write_text(Path("r/identities.csv").read_text("utf-8") + "\n", "utf-8")
    assert "kept as" in run(*command, "--k", 12).err
    assert "kept as" not in run(*command).err
    page = open_page(Path("r"))
    page.evaluate("localStorage.clear()")
    assert (
        saved_decisions(page, "again.csv")
        .sort_values("query", ignore_index=True)
        .equals(saved.sort_values("query", ignore_index=True))
    )
    run("enrol", "r")
    added = read_csv("gallery.csv")[24:]
    by_cat = added.groupby(added["path"].str[:6])
    assert list(by_cat.size()) == [2, 2, 1, 2, 2, 2, 2, 2]
    assert list(by_cat["confirmed"].first()) == ["yes"] * 5 + ["no"] * 3
    names = list(by_cat["identity"].first().str.removeprefix("'"))
    assert names[:3] + names[4:6] == [second, '=Zoë, "2"', "cat-03", "Tom", "cat-06"]
    assert names[3].startswith("new-")


def test_the_report_of_match_takes_decisions_too(run, drawn, open_page):
    run("match", drawn, "--out", "r", *NO_WEIGHTS_FLAGS)
    assert "--decisions" in run("enrol", "r", status=2).err
    page = open_page(Path("r"))
    for key in "1ra":
        page.keyboard.press(key)
    assert list(saved_decisions(page, "d.csv")["decision"]) == ["accept", "reject", "accept"]
    assert "2 photos" in run("enrol", "r", "--decisions", "d.csv").out
