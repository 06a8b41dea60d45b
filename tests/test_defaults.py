"""Whole jobs on real photos with no option at all, and so with DINOv2 and the automatic preset."""

from pathlib import Path

import pandas as pd
import pytest

import wildmatch
from tests.helpers import read_csv


@pytest.fixture
def zebras(run, real_data):
    """Writes known.csv, with ten animals, and new.csv, with those and two strangers."""
    table = read_csv(real_data / "zebra/metadata.csv")
    table["path"] = f"{real_data}/zebra/" + table["path"]
    sizes = table.groupby(["identity", "split"]).size().unstack()
    names = sizes.index[(sizes["database"] >= 3) & (sizes["query"] >= 2)][:12]
    known = table[table["identity"].isin(names[:10]) & (table["split"] == "database")]
    new = table[table["identity"].isin(names) & (table["split"] == "query")]
    known, new = known.groupby("identity").head(3), new.groupby("identity").head(2)
    known[["path", "identity"]].to_csv("known.csv", index=False)
    new[["path"]].to_csv("new.csv", index=False)
    return pd.Series(new["identity"].to_numpy(), new["path"].map(lambda path: Path(path).name))


def by_file(table, column):
    return pd.Series(table[column].to_numpy(), table["path"].map(lambda path: Path(path).name))


def test_identify_names_the_known_and_counts_the_strangers(run, zebras):
    run("identify", "known.csv", "--query", "new.csv", "--out", "r")
    result = wildmatch.evaluate("r")
    assert result.record["settings"]["foreground"] == "dinov2-small"
    named = by_file(result.to_frame().rename(columns={"query": "path"}), "identity")[zebras.index]
    is_known = zebras.isin(read_csv("known.csv")["identity"])
    assert (named[is_known] == zebras[is_known]).all()
    assert not named[~is_known].isin(zebras[is_known]).any()
    assert result.census["low"] <= 12 <= result.census["high"]
    assert Path("r/report.html").is_file()


def test_a_study_from_its_first_sheet_to_its_export(run, zebras):
    run("add", "study", "known.csv")
    run("add", "study", "new.csv")
    study = wildmatch.Study("study")
    table = study.to_frame()
    waiting = table[table["identity"] == ""]
    is_known = zebras.isin(read_csv("known.csv")["identity"])
    assert (by_file(waiting, "guess")[zebras.index] == zebras)[is_known].all()

    for photo, file in zip(waiting["id"], by_file(waiting, "id").index, strict=True):
        study.name(photo, zebras[file])
    run("export", "study", "--to", "folders", "--out", "animals")
    exported = {folder.name: len(list(folder.iterdir())) for folder in Path("animals").glob("*/")}
    assert exported == {name: 2 + 3 * known for name, known in zip(zebras, is_known, strict=True)}
