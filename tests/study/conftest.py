import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, read_csv


@pytest.fixture(scope="session")
def project(tmp_path_factory, drawn):
    """Six cats are named in 2024. In 2025 they and two more are seen twice each, with no names."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(drawn, folder / "photos", ignore=shutil.ignore_patterns("*.csv"))
    table = read_csv(drawn / "metadata.csv")
    table["station"] = "S" + table["path"].str[7]
    table["path"] = "photos/" + table["path"]
    is_new = table.pop("split") == "query"
    known = table[~is_new & (table["identity"] < "cat-07")].replace("cat-01", "Raja")
    known.assign(sex="F").to_csv(folder / "known.csv", index=False)
    new = table[is_new].drop(columns="identity")
    new["date"] = "2025-06-" + new["station"].map({"S4": "01", "S5": "08"})
    new.to_csv(folder / "new.csv", index=False)
    stations = [(f"S{n}", 1000 * n, 500 * n * n) for n in range(1, 6)]
    pd.DataFrame(stations, columns=["station", "x", "y"]).to_csv(folder / "xy.csv", index=False)

    study = wildmatch.Study(folder / "study", who="first")
    study.add(folder / "known.csv", 2024, stations=folder / "xy.csv", preset="fast", **NO_WEIGHTS)
    study.add(folder / "new.csv", 2025)
    study.close()
    return folder


@pytest.fixture
def study(project, tmp_path, monkeypatch):
    """A copy of the project, in the current folder."""
    shutil.copytree(project, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    # Otherwise it would fall back on the project's photos when its own are taken away.
    with closing(sqlite3.connect("study/study.sqlite")) as database, database:
        database.execute("UPDATE folders SET absolute = ?", [str(tmp_path)])
    yield (opened := wildmatch.Study("study", who="tester"))
    opened.close()


@pytest.fixture
def ids(study):
    """Such as `ids["2/4"]`, for the fourth photo of the second cat."""
    table = wildmatch.load(study).table
    return dict(zip(table["path"].str[-7:-4], table["id"], strict=True))


@pytest.fixture
def copy(study):
    """A colleague's copy of the study."""
    yield (opened := wildmatch.Study(shutil.copytree("study", "copy"), who="colleague"))
    opened.close()


@pytest.fixture
def without_matching(monkeypatch):
    """For tests that look at no guess or candidate, since matching takes most of an `add`."""
    monkeypatch.setattr(wildmatch.Study, "match", lambda study: None)
