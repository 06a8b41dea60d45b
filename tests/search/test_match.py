import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch import InputError
from wildmatch.models.weights import Source, WeightsUnavailable
from wildmatch.runs.metrics import METRICS


@pytest.fixture
def table(drawn):
    return wildmatch.load(drawn).to_frame().drop(columns="id")


def match(table, root, **options):
    return wildmatch.match(wildmatch.load(table, root=root), **NO_WEIGHTS | options)


def test_drawn_animals_are_told_apart_alike_on_every_back_end(drawn):
    result = wildmatch.match(drawn, **NO_WEIGHTS)
    assert result.metrics["top1"] == 1
    assert (np.diff(result.scores) <= 0).all()
    other = wildmatch.match(drawn, backend="numba", threads=1, **NO_WEIGHTS)
    assert other.to_frame().equals(result.to_frame())


def test_the_ranking_ignores_the_queries_identities_and_encounters(drawn, table):
    table["encounter"] = table["identity"]
    labelled = match(table, drawn, k=8)
    table.loc[table["split"] == "query", ["identity", "encounter"]] = ""
    unlabelled = match(table, drawn, k=8)
    assert unlabelled.to_frame().equals(labelled.to_frame())
    assert unlabelled.metrics == {}


def test_unreadable_and_blank_photos(drawn, table, tmp_path):
    (tmp_path / "empty.jpg").touch()
    Image.new("RGB", (1, 1), "grey").save(tmp_path / "blank.png")
    extra = pd.DataFrame(
        {
            "path": ["gone.jpg", str(tmp_path / "empty.jpg"), str(tmp_path / "blank.png")],
            "identity": ["cat-01", "cat-01", ""],
            "split": ["database", "query", "query"],
        }
    )
    table = pd.concat([extra, table])
    result = match(table, drawn)
    assert list(result.skipped["reason"]) == ["the file is missing", "the file is empty"]
    assert result.metrics["top1"] == pytest.approx(16 / 17)
    assert (result.candidates[0] == -1).all()
    assert not result.scores[1].any()
    with pytest.raises(InputError, match=r"gone\.jpg.*missing"):
        match(table, drawn, strict=True)
    with pytest.raises(InputError, match="--root"):
        match(table.iloc[3:], tmp_path)


def test_a_gallery_of_one_photo_even_a_blank_one(drawn, table, tmp_path):
    assert match(table.iloc[[0, 3, 8]], drawn).scores.ravel().argmax() == 0
    Image.new("RGB", (99, 99)).save(tmp_path / "blank.png")
    table.loc[0, "path"] = str(tmp_path / "blank.png")
    assert not match(table.iloc[[0, 3]], drawn).scores.any()


def test_a_burst_of_one_animal_hides_no_other(drawn, table):
    burst = table.iloc[[0] * 300].assign(bbox=[[0, n / 100, 512, 380] for n in range(300)])
    assert match(pd.concat([burst, table]), drawn, k=20).metrics["top1"] == 1


def test_two_boxes_in_one_photo_are_two_animals(drawn, table, tmp_path):
    pair = [np.asarray(Image.open(drawn / f"cat-0{n}/5.jpg")) for n in (2, 7)]
    Image.fromarray(np.hstack(pair)).save(tmp_path / "two.png")
    boxes = pd.DataFrame({"path": "two.png", "bbox": [[0, 0, 512, 384], [512, 0, 512, 384]]})
    gallery = wildmatch.load(table, root=drawn, where={"split": "database"})
    best = wildmatch.match(gallery, wildmatch.load(boxes, root=tmp_path), **NO_WEIGHTS).to_frame(1)
    assert list(best["identity"]) == ["cat-02", "cat-07"]
    assert list(best["query_id"]) == ["two.png", "two.png#2"]


def test_leave_one_out_bars_a_photos_encounter_and_its_copies(drawn, table, tmp_path):
    table["encounter"] = table["identity"] + list("aabbc") * 8
    shutil.copy(drawn / table["path"][0], tmp_path / "copy.jpg")
    copy = table.iloc[[0]].assign(path=str(tmp_path / "copy.jpg"), encounter="other")
    table = pd.concat([table.iloc[:37], copy], ignore_index=True)
    result = match(table, drawn, leave_one_out=True)
    found, encounter = result.to_frame(99), table.set_index("path")["encounter"]
    assert (found["query"].map(encounter) != found["candidate"].map(encounter)).all()
    assert 37 not in result.candidates[0]
    assert result.metrics["queries"] == 36  # The last individual has one encounter.
    result.save(tmp_path / "run")
    assert wildmatch.evaluate(tmp_path / "run").metrics == result.metrics


def test_each_row_of_a_sweep_is_what_match_gives(drawn):
    rows = wildmatch.sweep(drawn, k=[6, 2, 100, 1000], preset=["fast", "global"], **NO_WEIGHTS)
    assert list(rows["k"]) == [2, 6, 24] * 2
    for row in rows.to_dict("records"):
        metrics = wildmatch.match(drawn, k=row["k"], preset=row["preset"], **NO_WEIGHTS).metrics
        assert [row[name] for name in METRICS] == [metrics[name] for name in METRICS]
        assert [row["map_low"], row["map_high"]] == metrics["intervals"]["map"]


def test_a_sweep_names_a_matcher_of_ones_own(drawn):
    class Flat(wildmatch.Matcher):
        def score(self, query, candidates):
            return np.ones(len(candidates))

    rows = wildmatch.sweep(drawn, k=[2], matcher=Flat(), **NO_WEIGHTS)
    assert list(rows["preset"]) == ["Flat"]


def test_a_function_is_a_backbone(drawn, tmp_path):
    def colours(pictures):
        return [picture.mean(axis=(0, 1)) for picture in pictures]

    def darkness(pictures):
        return [[1, picture.std() / 50] for picture in pictures]

    options = {"preset": "global", "mask": "centre"}
    first, second = (wildmatch.match(drawn, backbone=f, **options) for f in (colours, darkness))
    assert not np.allclose(first.scores, second.scores)  # The first one's were not cached.
    known, asked = (wildmatch.load(drawn, where={"split": one}) for one in ("database", "query"))
    index = wildmatch.Index(known, backbone=colours, **options)
    index.save(tmp_path / "index")
    with pytest.raises(InputError, match="Give it as `backbone`"):
        wildmatch.Index.load(tmp_path / "index")
    again = wildmatch.Index.load(tmp_path / "index", backbone=colours).search(asked)
    assert np.array_equal(again.candidates, first.candidates)
    with pytest.raises(InputError, match="a row of finite numbers for each picture"):
        wildmatch.match(drawn, backbone=lambda pictures: [1.0], **options)


def test_without_weights_auto_goes_on_and_a_named_backbone_stops(drawn, monkeypatch, caplog):
    def unavailable(source):
        raise WeightsUnavailable(f"No weights of {source.name}.")

    monkeypatch.setattr(Source, "find", unavailable)
    settings = wildmatch.match(drawn).record["settings"]
    assert (settings["backbone"], settings["foreground"]) == ("vlad", "centre")
    assert sum("No weights of dinov2" in message for message in caplog.messages) == 1
    with pytest.raises(InputError, match="No weights"):
        wildmatch.match(drawn, backbone="dinov2-small")


def test_the_other_flank_and_other_species_come_last(drawn, table):
    odd = table["identity"].str[-1].astype(int) % 2 == 1
    for name, values in (("viewpoint", ["Left", "right"]), ("species", ["lynx", "cat"])):
        found = match(table.assign(**{name: np.where(odd, *values)}), drawn, k=12).to_frame()
        assert (
            found["query"].str[5].astype(int) % 2 == found["identity"].str[-1].astype(int) % 2
        ).all()


def test_turned_photos(drawn, table, tmp_path):
    table = table[table["identity"] < "cat-07"]
    queries = table[table["split"] == "query"][::2]
    for degrees, (row, path) in zip(range(50, 360, 55), queries["path"].items(), strict=True):
        Image.open(drawn / path).rotate(degrees, Image.BICUBIC).save(tmp_path / f"{row}.png")
    queries = queries.assign(path=[str(tmp_path / f"{row}.png") for row in queries.index])
    table = pd.concat([table[table["split"] == "database"][::3], queries])
    assert match(table, drawn, upright=True).metrics["top1"] < 0.7
    assert match(table, drawn, preset="accurate", refine=0).metrics["top1"] == 1
    assert match(table, drawn).metrics["top1"] == 1
    assert match(table, drawn, rotations=True).metrics["top1"] == 1
    assert match(table, drawn, rotations=True, preset="accurate", refine=0).metrics["top1"] == 1
    with pytest.raises(InputError, match="contradict"):
        match(table, drawn, rotations=True, upright=True)


def test_own_candidates(drawn, table, tmp_path):
    pairs = [("cat-01/4.jpg", f"cat-0{n}/1.jpg") for n in (3, 1, 2)] + [
        ("cat-02/5.jpg", "cat-05/1.jpg")
    ]
    pd.DataFrame(pairs, columns=["query", "candidate"]).to_csv(tmp_path / "pairs.csv", index=False)
    rows = np.full((16, 3), -1)
    rows[0], rows[3, 2] = [6, 0, 3], 12
    for given in (pairs, tmp_path / "pairs.csv", rows):
        found = match(table, drawn, candidates=given).to_frame()
        assert sorted(zip(found["query"], found["candidate"], strict=True)) == sorted(pairs)
        assert found["identity"][0] == "cat-01"
    with pytest.raises(InputError, match=r"'nobody\.jpg' is no candidate"):
        match(table, drawn, candidates=[("cat-01/4.jpg", "nobody.jpg")])
    with pytest.raises(InputError, match="gallery rows"):
        match(table, drawn, candidates=rows + 30)


def test_own_embeddings_follow_their_rows(drawn, table, tmp_path):
    table = table.sample(frac=1, random_state=0)
    embeddings = pd.get_dummies(table["identity"]).to_numpy(float)
    np.save(tmp_path / "own.npy", embeddings)
    assert match(table, drawn, backbone=tmp_path / "own.npy", preset="global").metrics["map"] == 1
    with pytest.raises(InputError, match=r"shape \(40, "):
        match(table, drawn, backbone=embeddings[1:])


def test_one_good_frame_names_its_encounter(drawn, table, tmp_path):
    Image.new("RGB", (99, 99)).save(tmp_path / "dark.png")
    table["encounter"] = "e" + table["identity"]
    table.loc[8, "path"] = str(tmp_path / "dark.png")
    result = match(table, drawn, by="encounter")
    assert result.metrics["top1"] == 15 / 16
    assert result.metrics["by_encounter"] == {"top1": 1, "top5": 1, "encounters": 8}
    result.save(tmp_path / "run")
    assert wildmatch.evaluate(tmp_path / "run").metrics == result.metrics
    with pytest.raises(InputError, match="column `encounter`"):
        match(table.drop(columns="encounter"), drawn, by="encounter")


@pytest.mark.parametrize("species", ["lynx", "salamander", "turtle"])
def test_enhancing_changes_the_features_and_keeps_the_animal(drawn, table, species):
    plain, enhanced = (match(table[:15], drawn, enhance=name) for name in (None, species))
    assert enhanced.metrics["top1"] == 1
    assert not np.allclose(enhanced.scores, plain.scores)


def test_real_zebras_with_the_defaults(real_data):
    table = wildmatch.load(real_data / "zebra").to_frame()
    table = table.groupby(["identity", "split"]).head(2).sort_values("identity").head(70)
    result = wildmatch.match(
        wildmatch.load(table, root=real_data / "zebra"), backbone="dinov2-small"
    )
    assert result.metrics["queries"] > 25
    assert result.metrics["top1"] >= 0.9
