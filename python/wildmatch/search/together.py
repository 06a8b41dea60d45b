"""Letting queries help each other: a hard photo often matches another that matches the gallery."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from wildmatch import ops
from wildmatch.features.sets import FeatureSet
from wildmatch.runs.ranking import Exclusion, Ranking
from wildmatch.search.calibration import Fit
from wildmatch.search.labels import Labels
from wildmatch.search.shortlist import Shortlists

if TYPE_CHECKING:
    from wildmatch.search.index import Index

_NEIGHBOURS = 50
# A link of standardised score z costs exp(-z times this), and a chain the sum of its links. So a
# chain is about as strong as its weakest link, and two equal links lose a sixth of a unit.
_SHARPNESS = 4
_STRONGEST = 40  # A standardised score. It keeps every cost above 0.
_PASSED_ON = 10  # Of each query's best gallery photos.
_SURE = 3  # The standardised score from which a match names a query.
_MOST_LINKS = 8  # Between queries, in one chain.


def index_of_queries(index: "Index", queries: FeatureSet) -> "Index":
    """The same method, with the queries as an unnamed gallery."""
    nameless = Labels.numbered(np.full(len(queries), -1), np.arange(len(queries)))
    return index.over(replace(queries, turned=()), nameless)


def neighbours_of(peers: "Index", queries: FeatureSet, frames: np.ndarray, k: int) -> Shortlists:
    """Each query's nearest in other frames, and those to which it is among the nearest."""
    count, k = len(queries), min(k, _NEIGHBOURS)
    lists = peers.shortlists(queries, min(k, count), Exclusion(frames[:, None], frames[:, None]))
    row, place = np.nonzero(lists.candidates >= 0)
    near = sparse.csr_array(
        (2 + lists.cosines[row, place], (row, lists.candidates[row, place])), (count, count)
    )
    both = ops.mutual_graph(
        near.maximum(near.T), 0, 2 * k, backend=peers.store.backend.name
    ).tocoo()
    place = _place_in_run(both.row)
    candidates = np.full((count, place.max(initial=0) + 1), -1, np.int32)
    cosines = np.zeros(candidates.shape, np.float32)
    candidates[both.row, place], cosines[both.row, place] = both.col, both.data - 2
    # As one group, many photos of one animal cannot raise each other's baseline.
    return Shortlists(candidates, cosines, lists.photos, np.zeros(count, int))


def with_neighbours(lists: Shortlists, neighbours: Shortlists) -> Shortlists:
    """Its photos are the gallery's and then the queries, which are thus scored on one scale."""
    shifted = np.where(neighbours.candidates >= 0, neighbours.candidates + len(lists.photos), -1)
    return Shortlists(
        np.hstack([lists.candidates, shifted]),
        np.hstack([lists.cosines, neighbours.cosines]),
        lists.photos.followed_by(neighbours.photos),
        np.concatenate([lists.groups, neighbours.groups + lists.groups.max() + 1]),
        len(neighbours.photos),
    )


def ranked_together(
    index: "Index", fit: Fit, alone: Ranking, both: Ranking, joined: Shortlists, pools: np.ndarray
) -> tuple[Ranking, float]:
    """The gallery's photos, each scored by its strongest chain of matches; and the links' discount.

    `alone` ranks the gallery, and `both` ranks `joined`, which `with_neighbours` made. Queries with
    one label in `pools` are known to show one animal.
    """
    curve = fit.calibration
    assert curve
    null, first_query = curve.null, len(joined.photos) - len(pools)

    def pairs_of(ranking: Ranking) -> Pairs:
        row, place = np.nonzero((ranking.candidates >= 0) & (ranking.score > 0))
        evidence = index.first.evidence(ranking, joined, fit)[row, place]
        return Pairs(row, ranking.candidates[row, place], (evidence - null.location) / null.scale)

    among = pairs_of(both)
    among = among._replace(other=among.other - first_query).only(among.other >= first_query)
    direct = pairs_of(alone)
    discount = discount_of_links(direct, among, index.labels.confirmed, len(pools))
    among = among._replace(strength=among.strength - discount)
    found, through = strongest_chains(direct, among, pools)
    shape = len(pools), _PASSED_ON
    candidates, strengths, steps = np.full(shape, -1), np.zeros(shape), np.full(shape, -1)
    places = found.query, _place_in_run(found.query)
    candidates[places], strengths[places], steps[places] = found.other, found.strength, through
    ranking = replace(alone, score=index.first.evidence(alone, joined, fit).astype(float))
    ranking = ranking.raised(candidates, null.location + null.scale * strengths, steps)
    score, chances = (
        np.where(ranking.candidates >= 0, values, 0).astype(np.float32)
        for values in (
            index.first.score_for(ranking.score, alone, joined, fit),
            curve(ranking.score),
        )
    )
    return replace(ranking, score=score, probability=chances), discount


class Pairs(NamedTuple):
    query: np.ndarray
    other: np.ndarray  # A gallery photo, or another query.
    strength: np.ndarray  # A standardised score: a query's best wrong candidate has about 0.

    def only(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(*(values[chosen] for values in self))


def discount_of_links(direct: Pairs, among: Pairs, individuals: np.ndarray, count: int) -> float:
    """The score from which on a link between two queries is more often right than wrong.

    Queries may share what the gallery lacks, such as a season's light or a tray's edge. It is
    measured on those that the gallery names surely.
    """
    sure, who = direct.only(direct.strength > _SURE), np.full(count, -1)
    best = pd.Series(sure.strength).groupby(sure.query).idxmax().to_numpy(int)
    who[sure.query[best]] = individuals[sure.other[best]]
    links = _both_ways(among, count)
    links = links.only((links.strength > 0) & (who[links.query] >= 0) & (who[links.other] >= 0))
    links = links.only(np.argsort(links.strength))
    errors_saved = np.cumsum(np.where(who[links.query] == who[links.other], -1, 1))
    return float(np.append(0, links.strength)[np.append(0, errors_saved).argmax()])


def strongest_chains(direct: Pairs, among: Pairs, pools: np.ndarray) -> tuple[Pairs, np.ndarray]:
    """The chains that beat a direct match, by query, and the query that each goes to first.

    It is Bellman and Ford's search for shortest paths, in which a query keeps only its best few.
    """
    links, count = _links(among, pools), len(pools)
    best = _cheapest(
        direct.query, direct.other, _cost(direct.strength), np.full(len(direct[0]), -1)
    )
    news = best
    for _ in range(_MOST_LINKS):
        query, _, cost, _ = best
        is_last, limit = _place_in_run(query) == _PASSED_ON - 1, np.full(count, np.inf)
        limit[query[is_last]] = cost[is_last]
        offers = links[news[0]].tocoo()  # A row for each piece of news, and a column per query.
        cost = offers.data + news[2][offers.row]
        is_worth = cost < limit[offers.col]
        offered = offers.col, news[1][offers.row], cost, news[0][offers.row]
        rows = [np.append(old, new[is_worth]) for old, new in zip(best, offered, strict=True)]
        *best, is_new = _cheapest(*rows, np.arange(len(rows[0])) >= len(query))
        if not is_new.any():
            break
        news = [values[is_new] for values in best]
    query, photo, cost, through = (values[best[3] >= 0] for values in best)
    return Pairs(query, photo, -np.log(cost) / _SHARPNESS), through


def _cost(strength: np.ndarray) -> np.ndarray:
    return np.exp(-_SHARPNESS * np.clip(strength, -_STRONGEST, _STRONGEST, dtype=float))


def _both_ways(among: Pairs, count: int) -> Pairs:
    """Each pair's two directions, averaged. One that scored nothing counts as the weakest."""
    weakest = min(among.strength.min(initial=0), 0)
    scored = sparse.csr_array((among.strength - weakest, among[:2]), (count, count))
    mean = ((scored + scored.T) / 2).tocoo()
    return Pairs(mean.row, mean.col, mean.data + weakest)


def _links(among: Pairs, pools: np.ndarray) -> sparse.csr_array:
    """The cost between each two queries that match better than strangers do."""
    count = len(pools)
    leaders = pd.Series(np.arange(count)).groupby(pools).transform("first").to_numpy()
    shape, led = (count, count), np.flatnonzero(leaders != np.arange(count))
    query, other, strength = _both_ways(among, count)
    known = sparse.csr_array((np.full(len(led), _STRONGEST), (led, leaders[led])), shape)
    links = sparse.csr_array((strength.clip(0), (query, other)), shape).maximum(known + known.T)
    links.eliminate_zeros()
    links.data = _cost(links.data)
    return links


def _cheapest(
    query: np.ndarray, photo: np.ndarray, cost: np.ndarray, *more: np.ndarray
) -> list[np.ndarray]:
    """Each query's best few photos in order, each once. Of equal costs, the earlier row stays."""
    order = np.lexsort((cost, query))
    pairs = query[order].astype(np.int64) * (photo.max(initial=0) + 1) + photo[order]
    order = order[~pd.Series(pairs).duplicated().to_numpy()]
    order = order[_place_in_run(query[order]) < _PASSED_ON]
    return [values[order] for values in (query, photo, cost, *more)]


def _place_in_run(ascending: np.ndarray) -> np.ndarray:
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
