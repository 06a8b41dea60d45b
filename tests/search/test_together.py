import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.sparse.csgraph import shortest_path

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch import InputError
from wildmatch.search.together import Pairs, discount_of_links, strongest_chains


def pairs_of(strengths):
    return Pairs(*np.nonzero(np.isfinite(strengths)), strengths[np.isfinite(strengths)])


def test_the_chains_are_the_shortest_paths():
    random, queries, photos = np.random.default_rng(0), 9, 10
    direct, among = random.normal(0, 2, (queries, photos)), random.normal(-1, 2, (queries,) * 2)
    np.fill_diagonal(among, np.nan)
    found, through = strongest_chains(pairs_of(direct), pairs_of(among), np.arange(queries))

    mean, costs = (among + among.T) / 2, np.zeros((queries + photos,) * 2)
    costs[:queries] = np.hstack([np.where(mean > 0, np.exp(-4 * mean), 0), np.exp(-4 * direct)])
    best, before = shortest_path(costs.T * 1e12, "D", return_predecessors=True)
    best, first_step = -np.log(best[queries:, :queries].T / 1e12) / 4, before[queries:, :queries].T
    assert len(through) == (first_step < queries).sum() > 20
    assert found.strength == pytest.approx(best[found.query, found.other])
    assert (through == first_step[found.query, found.other]).all()


def test_a_pool_is_linked_whatever_it_scores():
    direct, nothing = np.array([[0.5, np.nan], [np.nan, 6]]), np.full((2, 2), np.nan)
    assert not len(strongest_chains(pairs_of(direct), pairs_of(nothing), np.array([0, 1]))[1])
    found, through = strongest_chains(pairs_of(direct), pairs_of(nothing), np.array([0, 0]))
    assert (found.query[0], found.other[0], through[0]) == (0, 1, 1)
    assert found.strength[0] == pytest.approx(6)


@pytest.fixture
def halves(drawn, tmp_path):
    """The gallery shows only each animal's front. One query shows its back, and one all of it."""
    table = wildmatch.load(drawn).to_frame().drop_duplicates("identity")
    rows = [("gone.jpg", "", "query")]
    for path, name in zip(table["path"], table["identity"], strict=True):
        pixels = np.array(Image.open(drawn / path))
        middle = pixels.shape[1] // 2
        for part, hidden in (("front", np.s_[middle:]), ("back", np.s_[:middle]), ("all", [])):
            shown = pixels.copy()
            shown[:, hidden] = 110
            Image.fromarray(shown).save(tmp_path / f"{name}-{part}.png")
            rows.append((f"{name}-{part}.png", name, "database" if part == "front" else "query"))
    return wildmatch.load(pd.DataFrame(rows, columns=["path", "identity", "split"]), root=tmp_path)


def test_a_query_that_shares_nothing_with_the_gallery_is_named_through_another(halves, tmp_path):
    alone, together = (wildmatch.match(halves, together=one, **NO_WEIGHTS) for one in (False, True))
    assert alone.metrics["top1"] < 0.8 and together.metrics["top1"] == 1
    assert "through" not in alone.to_frame()
    assert (np.diff(together.scores) <= 0).all()

    together.save(tmp_path / "run")
    best = wildmatch.evaluate(tmp_path / "run").to_frame(1).set_index("query")["through"]
    assert best.to_dict() == {
        path: path.replace("back", "all") if "back" in path else "" for path in best.index
    }


def test_own_pairs_cannot_be_ranked_together(drawn):
    with pytest.raises(InputError, match="--candidates"):
        wildmatch.match(drawn, together=True, candidates=np.zeros((16, 1), int), **NO_WEIGHTS)


def test_a_clear_match_is_not_turned_because_another_query_matches_too(drawn, empty_cache):
    wildmatch.match(drawn, preset="fast", **NO_WEIGHTS)
    together = wildmatch.match(drawn, preset="fast", together=True, **NO_WEIGHTS)
    assert not together.record["extracted"].get("miniature")


@pytest.mark.parametrize(("strangers", "discount"), [(-1.0, 0), (2.0, 2), (9.0, 9)])
def test_links_count_for_less_where_sure_strangers_are_linked(strangers, discount):
    who = np.arange(6) // 2
    direct = pairs_of(np.where(who[:, None] == np.arange(3), 8.0, 0))
    among = np.where(who[:, None] == who, 12, strangers)
    np.fill_diagonal(among, np.nan)
    assert discount_of_links(direct, pairs_of(among), np.arange(3), 6) == discount
    assert discount_of_links(direct, pairs_of(among), np.full(3, -1), 6) == 0


def test_what_only_the_queries_share_links_no_strangers(drawn, tmp_path):
    table = wildmatch.load(drawn).to_frame()
    random = np.random.default_rng(0)
    tray = Image.fromarray(random.integers(256, size=(16, 40), dtype=np.uint8)).resize((320, 128))
    for row in table.index[table["split"] == "query"]:
        photo = Image.open(drawn / table.loc[row, "path"])
        photo.paste(tray, (96, 200))
        photo.save(file := tmp_path / f"{row}.png")
        table.loc[row, "path"] = str(file)
    result = wildmatch.identify(wildmatch.load(table, root=drawn), preset="fast", **NO_WEIGHTS)
    assert result.matches.metrics["top1"] == 1
    assert result.is_right.mean() >= 0.9
