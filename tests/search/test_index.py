import shutil
from pathlib import Path

import numpy as np
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch import Index, InputError
from wildmatch.features.extractors import Keypoints
from wildmatch.search import embeddings, fitting

FAST = {"preset": "fast", **NO_WEIGHTS}


@pytest.fixture(scope="module")
def sides(drawn):
    return [wildmatch.load(drawn, where={"split": side}) for side in ("database", "query")]


def assert_same(one, other):
    for name in ("candidates", "scores", "probabilities"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    assert one.metrics == other.metrics


def test_a_search_is_a_match(drawn, sides):
    index = Index(drawn, **FAST)
    assert len(index) == 24
    for k in (5, 250):
        assert_same(index.search(sides[1], k=k), wildmatch.match(drawn, k=k, **FAST))
    assert_same(index.search(), wildmatch.match(sides[0], leave_one_out=True, **FAST))
    with pytest.raises(TypeError, match="no option 'preset'"):
        index.search(sides[1], preset="global")


def test_adding_describes_only_what_is_new(drawn, sides, tmp_path, empty_cache, monkeypatch):
    table, described, real = sides[0].to_frame(), [], Keypoints.extract
    index = Index(wildmatch.load(table[:21], root=drawn), **FAST)
    monkeypatch.setattr(Keypoints, "extract", lambda *given: described.append(1) or real(*given))
    shutil.copytree(
        drawn / "cat-08", tmp_path / "more/cat-08", ignore=lambda *_: ["4.jpg", "5.jpg"]
    )
    for _ in range(2):
        index.add(tmp_path / "more")
    assert (len(index), len(described)) == (24, 3)
    np.testing.assert_array_equal(
        index.search(sides[1]).scores, wildmatch.match(drawn, **FAST).scores
    )


@pytest.mark.parametrize("options", [{}, {"preset": "accurate", "refine": 0}])
def test_a_loaded_index_needs_neither_cache_nor_photos(
    drawn, sides, tmp_path, monkeypatch, options
):
    index = Index(shutil.copytree(drawn, tmp_path / "photos"), **FAST | options)
    expected = index.search(sides[1])
    index.save(tmp_path / "index")
    shutil.rmtree(tmp_path / "photos")
    monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / "another cache"))
    monkeypatch.delattr(fitting, "validation_of")
    monkeypatch.delattr(embeddings, "_projection")
    found = Index.load((tmp_path / "index").rename(tmp_path / "moved")).search(sides[1])
    assert_same(found, expected)
    assert found.record["extracted"]["sift"] == 16


def test_saving_again_replaces_only_its_own_files(drawn, sides, tmp_path):
    folder, table = tmp_path / "index", sides[0].to_frame()
    Index(wildmatch.load(table[:12], root=drawn), **FAST).save(folder)
    (folder / "results/notes.txt").write_text("mine")
    shards = set(folder.rglob("*.shard"))
    with pytest.raises(InputError, match="force=True"):
        Index(drawn, **FAST).save(folder)
    (index := Index.load(folder)).add(drawn)
    index.save(folder)
    assert len(Index.load(folder)) == 24
    assert not shards & set(folder.rglob("*.shard"))
    assert (folder / "results/notes.txt").exists()


def test_own_embeddings_and_a_tuned_model_are_saved_with_it(sides, tmp_path):
    model = shutil.copytree(Path(__file__).parents[1] / "formats/1/descriptor", tmp_path / "model")
    known, asked = (np.eye(8).repeat(count, axis=0) for count in (3, 2))
    index = Index(sides[0], **FAST | {"backbone": known, "tuned": model})
    expected = index.search(sides[1], embeddings=asked)
    index.save(tmp_path / "index")
    shutil.rmtree(model)
    assert_same(
        (index := Index.load(tmp_path / "index")).search(sides[1], embeddings=asked), expected
    )
    with pytest.raises(InputError, match="embeddings"):
        index.search(sides[1])


def test_a_replaced_photo_is_not_cached_under_its_old_content(drawn, tmp_path, empty_cache):
    index = Index(shutil.copytree(drawn, tmp_path / "photos"), **FAST, rotations=True)
    shutil.copy(drawn / "cat-02/1.jpg", tmp_path / "photos/cat-01/1.jpg")
    with pytest.raises(InputError, match="has changed"):
        index.save(tmp_path / "index")
