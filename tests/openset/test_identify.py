import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, read_csv
from wildmatch import InputError
from wildmatch.datasets.synthetic import draw_collection
from wildmatch.openset.paper.thresholds import read_config


@pytest.fixture(scope="module")
def herd(tmp_path_factory):
    """16 individuals, of which the last 3 are not in the gallery."""
    photos = wildmatch.load(draw_collection(tmp_path_factory.mktemp("herd"), individuals=16))
    table = photos.to_frame().drop(columns="id")
    table.loc[table["identity"] > "cat-13", "split"] = "query"
    table.to_csv(photos.root / "metadata.csv", index=False)
    return photos.root


@pytest.fixture
def table(herd):
    return read_csv(herd / "metadata.csv")


def identify(table, root, **options):
    return wildmatch.identify(wildmatch.load(table, root=root), **NO_WEIGHTS | options)


def test_known_and_new_and_the_run_folder(run, herd):
    printed = run(
        "identify", herd, "--out", "r", "--submission", "animalclef2025", *NO_WEIGHTS_FLAGS
    )
    assert "held out" in printed.out
    answers, metrics = read_csv("r/identities.csv"), json.loads(Path("r/metrics.json").read_bytes())
    assert list(answers)[:4] == ["query", "identity", "status", "score"]
    assert answers.groupby("status")["identity"].nunique().to_dict() == {"known": 13, "new": 3}
    assert [metrics[name] for name in ("ari", "v_measure", "baks", "baus")] == pytest.approx(
        [1] * 4
    )
    assert json.loads(run("evaluate", "r", "--json").out) == metrics
    assert (
        list(read_csv("r/submission.csv")["identity"][-16:]) == ["cat-13"] + ["new_individual"] * 15
    )


def test_answers_ignore_the_queries_identities(herd, table):
    labelled = identify(table, herd)
    table.loc[table["split"] == "query", "identity"] = ""
    assert identify(table, herd).to_frame().equals(labelled.to_frame())


@pytest.mark.parametrize("gallery_photos", [0, 1])
def test_with_no_gallery_or_one_photo_each(herd, table, gallery_photos):
    table.loc[table.groupby("identity").cumcount() >= gallery_photos, "split"] = "query"
    result = identify(table, herd)
    assert result.record["species"][""]["chosen_by"] == "false-match rate"
    assert result.metrics["ari"] > 0.9


@pytest.mark.parametrize("rows", [[3], [3, 4], [3, 8], [0, 3], [0, 5, 3, 4, 13]])
def test_a_handful_of_photos(herd, table, rows):
    result = identify(table.iloc[rows], herd)
    assert (result.metrics["ari"], result.metrics["baks"] or 1, result.metrics["baus"] or 1) == (
        1,
        1,
        1,
    )


def test_blank_and_missing_photos_and_an_animal_catalogued_twice(herd, table, tmp_path):
    for name in ("a.png", "b.png"):
        Image.new("RGB", (99, 99)).save(tmp_path / name)
    extra = pd.DataFrame({"path": [str(tmp_path / f"{n}.png") for n in "abc"], "split": "query"})
    shutil.copy(herd / table["path"][0], tmp_path / "twin.jpg")
    twin = table[:1].assign(path=str(tmp_path / "twin.jpg"), identity="double")
    answers = identify(pd.concat([extra, twin, table.drop([1, 2])]), herd).to_frame()
    assert list(answers["status"][:6]) == ["unidentifiable"] * 3 + ["uncertain"] * 2 + ["known"]
    assert answers["identity"][3] == answers["identity"][4] != "cat-01"


def test_a_burst_is_one_node_and_is_warned_of(run, herd, table, tmp_path):
    for frame in range(30):
        picture = Image.open(herd / "cat-16/1.jpg").crop((frame % 6, frame // 6, 506, 378))
        picture.save(tmp_path / f"{frame}.jpg")
    burst = table.iloc[[-1] * 30].assign(path=[f"{tmp_path}/{n}.jpg" for n in range(30)])
    pd.concat([table[:45], table[-10:], burst]).to_csv("t.csv", index=False)
    assert (
        "One cluster"
        in run("identify", "t.csv", "--root", herd, "--out", "r", *NO_WEIGHTS_FLAGS).err
    )
    assert read_csv("r/identities.csv")["identity"][-35:].nunique() == 1


def test_species_are_kept_apart_each_with_its_settings(herd, table, caplog):
    lizards = table[:10].assign(dataset="TexasHornedLizards", split="test", identity="")
    both = pd.concat([table[:20].assign(dataset="LynxID2025"), lizards])
    result = identify(both.assign(image_id=range(30)), herd, config="animalclef2026", preset="fast")
    assert [one["thresholds"]["tau"] for one in result.record["species"].values()] == [0.27, 0.49]
    assert "presume --preset wildfusion" in caplog.text
    assert set(result.to_frame()["status"][8:]) == {"new"}
    submission = result.submission("animalclef2026")
    assert list(submission.iloc[-1]) == ["29", "cluster_TexasHornedLizards_1"]


def test_by_encounter_names_a_blank_frame(herd, table, tmp_path):
    Image.new("RGB", (99, 99)).save(tmp_path / "dark.png")
    table["encounter"] = table["identity"] + table["split"]
    table.loc[4, "path"] = str(tmp_path / "dark.png")
    assert identify(table, herd, by="encounter").to_frame()["identity"][1] == "cat-01"


def test_the_papers_method_counts_its_own_names_and_asks_nothing(herd):
    result = wildmatch.identify(herd, config="lynx", preset="fast", **NO_WEIGHTS)
    names = {status: one["individuals"] for status, one in result.counts.items()}
    assert result.census["individuals"] == result.census["high"] == sum(names.values()) > 0
    assert result.census["low"] == names["known"] + names["new"]
    assert result.census["new"] == names["new"] + names["uncertain"]
    assert result.questions.empty


def methods(result):
    return {name: details["method"] for name, details in result.record["species"].items()}


def test_the_papers_method_runs_alone(herd, tmp_path, monkeypatch):
    monkeypatch.delattr("wildmatch.openset.identify_photos.fit_link_method")
    result = wildmatch.identify(herd, config="lynx", preset="fast", **NO_WEIGHTS)
    result.save(tmp_path)
    saved = wildmatch.evaluate(tmp_path)
    assert methods(saved) == {"": "paper"}
    assert saved.census == result.census
    with pytest.raises(InputError, match="paper's method"):
        saved.answered(None)


def test_a_species_that_the_config_lacks_gets_the_other_method(drawn):
    table = two_species(drawn, "species").replace({"species": {"a": "lynx", "b": "serval"}})
    both = identify(table, drawn, config="animalclef2026", preset="fast")
    assert methods(both) == {"lynx": "paper", "serval": "links"}
    lynx, serval = both.census["by_species"].values()
    assert serval == identify(table, drawn, preset="fast").census["by_species"]["serval"]
    assert [both.census[key] for key in lynx] == [lynx[key] + serval[key] for key in lynx]


@pytest.mark.parametrize(
    "given",
    [
        {
            "answers": pd.DataFrame(
                [{"query": "cat-01/4.jpg", "other": "cat-02/1.jpg", "same": "y"}]
            )
        },
        {"stations": pd.DataFrame({"station": ["a", "b"], "x": [0, 5000], "y": [0, 0]})},
    ],
)
def test_answers_or_stations_overrule_a_config_and_say_so(herd, table, caplog, given):
    table = table[:20].assign(station="a")
    result = identify(table, herd, config="horned-lizard", preset="fast", **given)
    assert "this run uses wildmatch's own" in caplog.text
    assert methods(result) == {"": "links"}
    assert result.to_frame().equals(identify(table, herd, preset="fast", **given).to_frame())


def test_tune_writes_what_config_reads(run, herd):
    assert "not tuned on" in run("tune", herd, "--trials", "12", *NO_WEIGHTS_FLAGS).out
    assert "--force" in run("tune", herd, status=2).err
    printed = run("identify", herd, "--config", "config.json", "--mask", "centre", "--out", "r")
    assert "presume" not in printed.err
    used = json.loads(Path("r/run.json").read_bytes())["species"][""]
    assert used["backbone"] == "vlad"
    assert (
        used["thresholds"]
        == json.loads(Path("config.json").read_bytes())["species"]["*"]["thresholds"]
    )


@pytest.mark.parametrize("thresholds", [{"tau": 2}, {"k1": 1.5}, {"r": 0}, {"tua": 0.5}, []])
def test_a_bad_config(tmp_path, thresholds):
    species = {"*": {"preset": "fast", "backbone": "vlad", "thresholds": thresholds}}
    content = {"kind": "identify settings", "format": 1, "species": species}
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"bad\.json cannot be used"):
        read_config(tmp_path / "bad.json")


def test_an_ensemble_outvotes_a_bad_run_whatever_the_order(herd, table, tmp_path):
    good, shuffled = identify(table, herd), identify(table[::-1], herd)
    noise = np.random.default_rng(0).standard_normal((len(table), 8))
    bad = identify(table, herd, backbone=noise, preset="global")
    assert bad.metrics["ari"] < 0.3
    wildmatch.ensemble([bad, good, shuffled]).save(tmp_path)
    assert wildmatch.evaluate(tmp_path).metrics == good.metrics
    with pytest.raises(InputError, match="other queries"):
        wildmatch.ensemble([good, identify(table[:5], herd)])


@pytest.mark.parametrize(("known", "seen"), [(0, 4), (0, 8), (2, 4), (5, 5), (4, 8)])
def test_a_few_animals_seen_once_each_stay_apart(drawn, known, seen):
    table = wildmatch.load(drawn).to_frame()
    cat, sighting = divmod(table.index, 5)
    table = table[((sighting < 3) & (cat < known)) | ((sighting == 3) & (cat < seen))]
    found = wildmatch.identify(wildmatch.load(table, root=drawn), preset="fast", **NO_WEIGHTS)
    assert found.to_frame()["identity"].is_unique
    assert found.counts["known"]["photos"] == known


def two_species(drawn, column):
    """Four cats and four others, who are both numbered from 0. The second `3` has no gallery."""
    table = wildmatch.load(drawn).to_frame()
    table["identity"], table[column] = np.repeat(list("01230123"), 5), np.repeat(["a", "b"], 20)
    return table.drop([35, 36, 37])


@pytest.mark.parametrize("column", ["dataset", "species"])
@pytest.mark.parametrize("blank", [[], [3, 23]])
def test_one_name_in_two_species_is_two_animals(drawn, tmp_path, column, blank):
    table = two_species(drawn, column)
    table.loc[blank, [column, "identity"]] = ""
    found = identify(table, drawn)
    wildmatch.ensemble([found, identify(table[::-1], drawn)]).save(tmp_path)
    for result in (found, wildmatch.evaluate(tmp_path)):
        assert result.counts["known"] == {"photos": 14, "individuals": 7}
        assert list(result.to_frame()["species"]) == ["a"] * 8 + ["b"] * 8
        assert [result.metrics[name] for name in ("ari", "baks", "baus")] == [1, 1, 1]


@pytest.mark.parametrize(("lost", "status"), [(23, "unidentifiable"), (20, "new")])
def test_a_species_whose_only_query_or_gallery_photo_is_unreadable(drawn, caplog, lost, status):
    table = two_species(drawn, "species").loc[[23, 20, *range(10)]]
    table.loc[lost, "path"] = "metadata.csv"
    result = identify(table, drawn)
    assert list(result.to_frame()["status"]) == [status] + ["known"] * 4
    assert list(result.matches.skipped["reason"]) == ["it is not an image"]
    assert "Skipped 1 photo" in caplog.text
    with pytest.raises(InputError, match="--strict"):
        identify(table, drawn, strict=True)
    table.loc[table["split"] == table["split"][lost], "path"] = "gone.jpg"
    with pytest.raises(InputError, match="can be read"):
        identify(table, drawn)


@pytest.mark.parametrize("known", [1, 2])
def test_a_small_gallery_gives_no_stranger_its_names(real_data, known):
    table = wildmatch.load(real_data / "zebra").to_frame().groupby("identity").head(2)
    place = pd.factorize(table["identity"])[0]
    table["split"] = np.where((place < known) & ~table["identity"].duplicated(), "train", "query")
    result = identify(
        table[place < known + 8], real_data / "zebra", mask="auto", backbone="dinov2-small"
    )
    names = result.to_frame()["identity"]
    assert result.queries.to_frame()["identity"].groupby(names).nunique().max() == 1
    assert result.metrics["baus"] == 1
    assert result.metrics["ari"] > 0.6
