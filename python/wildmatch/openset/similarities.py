"""Scoring a batch of queries against the gallery and against each other, as `match` would."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wildmatch import ops
from wildmatch.errors import InputError
from wildmatch.features.sets import FeatureSet
from wildmatch.io.photos import Photos, codes
from wildmatch.options import Options
from wildmatch.runs.ranking import Ranking, query_encounters
from wildmatch.search.calibration import Calibration, Fit
from wildmatch.search.index import Index
from wildmatch.search.inputs import capped
from wildmatch.search.labels import Labels
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.together import (
    index_of_queries,
    neighbours_of,
    ranked_together,
    with_neighbours,
)

LEAST_INDIVIDUALS = 9  # For a gallery to show by itself how strangers score.
_LEAST_CLUSTERS = 7  # The kernel's baseline needs five besides the query's own.
_LEAST_KEYPOINTS = 8
_NEGLIGIBLE = 0.005
_SURE = 0.8  # That two frames which look alike are a burst.
# A support score at the kernel's fixed baseline is unmistakable at this many times a low one,
# within these limits. Different zebras, whose coats are the most alike, stay below the upper.
_UNMISTAKABLE_RATIO, _UNMISTAKABLE = 100, (100, 400)
_USUAL_DISCOUNT = 3  # Of links between queries. The link model's weights allow for this much.
_ROUGH_NEIGHBOURS = (8, 4, 2, 1, 0)
# A small cohort seldom holds a lookalike, so it understates how high a stranger can score.
_CAUTION = {15: 2.2, 30: 0}  # By the number of individuals.


@dataclass(frozen=True)
class Batch:
    """Query photos of one species."""

    features: FeatureSet
    frames: np.ndarray
    pools: np.ndarray  # Photos that are known to show one animal.


@dataclass(frozen=True)
class Similarities:
    """Between nodes, each of which is a burst of query photos or a single one."""

    nodes: np.ndarray  # Per photo; -1 if it is unidentifiable.
    queries: sparse.csr_array  # Calibrated, between nodes: the paper's S_QQ.
    gallery: sparse.csr_array  # From nodes to gallery photos: the paper's S_QG.
    individuals: np.ndarray  # Per gallery photo; -1 if it is unlabelled.
    frames: np.ndarray  # Per photo. Two nodes in one frame are two animals.

    def of_photos(self, chosen: np.ndarray) -> "Similarities":
        kept, nodes = np.unique(np.append(self.nodes[chosen], -1), return_inverse=True)
        return replace(
            self,
            nodes=nodes[:-1] - 1,
            queries=self.queries[kept[1:]][:, kept[1:]],
            gallery=self.gallery[kept[1:]],
            frames=self.frames[chosen],
        )

    def shared_frames(self) -> dict[int, set[int]]:
        """For the nodes that have any, their frames that hold another node too."""
        pairs = np.unique(np.stack([self.frames, self.nodes])[:, self.nodes >= 0], axis=1)
        shared: dict[int, set[int]] = {}
        for frame, node in pairs[:, np.bincount(pairs[0])[pairs[0]] > 1].T.tolist():
            shared.setdefault(node, set()).add(frame)
        return shared


@dataclass(frozen=True)
class ScoredBatch:
    similarities: Similarities
    ranking: Ranking | None  # Of the gallery.
    k: int
    fit: Fit
    is_gallery_fit: bool  # Otherwise it was made on the gallery and the queries together.
    cohort: int  # The individuals, or rough clusters, that the fit rests on.
    # (queries, n) photos, through the gallery and then the queries, and their standardised scores.
    candidates: np.ndarray
    strengths: np.ndarray
    bursts: np.ndarray  # Per query.

    @property
    def calibration(self) -> Calibration:
        return _calibration(self.fit)

    @property
    def caution(self) -> float:
        """How much higher a standardised score a name needs, since the cohort is small."""
        return float(np.interp(self.cohort, list(_CAUTION), list(_CAUTION.values())))


def score_queries(
    index: Index, asked: FeatureSet, queries: Photos, settings: Options
) -> ScoredBatch:
    k = capped([settings.k], max(len(index), len(queries)))[0]
    is_large = len(set(index.labels.confirmed) - {-1}) >= LEAST_INDIVIDUALS
    fit = index.fit(min(k, len(index.features))) if is_large else None
    pools = np.arange(len(asked))
    if settings.by == "encounter":
        pools = codes(query_encounters(queries, strict=False).iloc[asked.rows])
    frames = codes(queries.table["path"].iloc[asked.rows])
    return score_batch(index, fit, Batch(index.as_queries(asked), frames, pools), k)


def score_batch(index: Index, fit: Fit | None, batch: Batch, k: int) -> ScoredBatch:
    """`fit` is the gallery's. With None, one is made on the gallery and the queries together."""
    queries, gallery, count = batch.features, index.features, len(batch.features)
    peers = index_of_queries(index, queries)
    if fit is None:  # The gallery is too small to show whether photos must be turned.
        peers.find_angles()
        if peers.turning == "always":
            batch = replace(batch, features=(queries := replace(queries, turning="always")))
    neighbours = neighbours_of(peers, batch.features, batch.frames, k)
    lists = index.shortlists(queries, min(k, len(gallery))) if len(gallery) else None
    joined = with_neighbours(lists, neighbours) if lists else neighbours

    ranking: Ranking | None
    is_gallery_fit = fit is not None
    if fit and lists:
        cohort = len(set(index.labels.confirmed) - {-1})
        widths = (one.width for one in (lists, joined))
        first, both = index.rank(queries, joined, dict.fromkeys(widths, fit))
        both = index.with_probability(both, joined, fit)
        ranking = index.with_probability(first, joined, fit)
        among_queries = np.where(both.candidates >= len(gallery), both.candidates, -1)
        candidates = np.hstack([first.candidates, among_queries])
        strengths = np.hstack(
            [standardised_scores(index, one, joined, fit) for one in (first, both)]
        )
    else:
        joined = replace(joined, groups=_rough_clusters(peers, queries, joined))
        cohort, (both, fit) = joined.groups.max() + 1, _rank_among_clusters(peers, queries, joined)
        ranking = _only_gallery(both, len(gallery), lists.width) if lists else None
        candidates, strengths = both.candidates, standardised_scores(index, both, joined, fit)

    among = _probability_matrix(both, len(joined.photos))[:, len(gallery) :]
    among = (among + among.T) / 2
    known = _probability_matrix(ranking, len(gallery)) if ranking else sparse.csr_array((count, 0))
    leaders = peers.embedder.groups.burst
    nodes, bursts = (
        _group_into_nodes(one, leaders, among)
        for one in (batch, replace(batch, pools=np.arange(count)))
    )
    found = Similarities(
        nodes,
        _strongest(among, nodes, nodes),
        _strongest(known, nodes, np.arange(len(gallery))),
        index.labels.individuals,
        batch.frames,
    )
    if ranking:  # The strengths stay direct, or the links would count a chain of matches twice.
        ranking, discount = ranked_together(index, fit, ranking, both, joined, batch.pools)
        strengths = strengths - max(discount - _USUAL_DISCOUNT, 0) * (candidates >= len(gallery))
    return ScoredBatch(
        found, ranking, k, fit, is_gallery_fit, cohort, candidates, strengths, bursts
    )


def standardised_scores(index: Index, ranking: Ranking, lists: Shortlists, fit: Fit) -> np.ndarray:
    """The scores, on the scale of the best that a wrong candidate usually gets."""
    null, evidence = _calibration(fit).null, index.first.evidence(ranking, lists, fit)
    return np.where(ranking.score > 0, (evidence - null.location) / null.scale, -np.inf)


def _calibration(fit: Fit) -> Calibration:
    if fit.calibration is None:
        raise InputError(
            "There are too few photos to calibrate a paper's preset on. Add more, or leave out "
            "--preset, since the default has a shipped calibration."
        )
    return fit.calibration


def _rough_clusters(peers: Index, queries: FeatureSet, lists: Shortlists) -> np.ndarray:
    """A label per photo of `lists`, which ends with the queries, to stand in for its individual.

    They would rather join too much, as long as enough are left to compare a score with.
    """
    rough, known = (
        Ranking(lists.candidates, 1 + lists.cosines, {}),
        len(lists.photos) - len(queries),
    )
    if peers.features.weights:
        as_one = replace(lists, groups=np.zeros_like(lists.groups))
        rough = peers.rank(queries, as_one, {lists.width: None})[0]
    nodes = pd.factorize(np.append(lists.groups[:known], -1 - np.arange(len(queries))))[0]
    scores = _probability_matrix(replace(rough, probability=np.sqrt(rough.score)), len(nodes), 0)
    scores = _strongest(scores, nodes[known:], nodes)
    scores, backend = scores.maximum(scores.T), peers.store.backend.name
    low = np.quantile(scores.data, 0.25) ** 2 if scores.nnz else 0
    sure = scores * (scores > np.clip(_UNMISTAKABLE_RATIO * low, *_UNMISTAKABLE) ** 0.5)
    for knn in _ROUGH_NEIGHBOURS:
        near = ops.mutual_graph(scores, 0, knn, backend=backend) if knn else sure
        labels = ops.chinese_whispers(near.maximum(sure), 20, peers.plan.seed, backend=backend)
        if labels.max() + 1 >= _LEAST_CLUSTERS:
            break
    return labels[nodes]


def _rank_among_clusters(
    peers: Index, queries: FeatureSet, lists: Shortlists
) -> tuple[Ranking, Fit]:
    """Ranks and calibrates as if the groups of `lists` were the individuals of a gallery."""
    labels, width = lists.groups, lists.width
    index = peers.over(lists.photos, Labels.numbered(labels, labels))
    fit = index.fit(width)
    calibration, ranking = _calibration(fit), index.rank(queries, lists, {width: fit})[0]
    if usual := index.first.shipped_null(fit):
        # Clusters hide the tail of wrong scores where they join animals, and fake one where they
        # split them, so only the middle is theirs.
        shipped = Calibration.shipped("defaults", replace(calibration.null, scale=usual.scale))
        fit = replace(fit, calibration=shipped.with_best(np.zeros(0), np.zeros(0)))
    return index.with_probability(ranking, lists, fit), fit


def _only_gallery(ranking: Ranking, size: int, width: int) -> Ranking:
    """Without the candidates that follow the gallery's photos."""
    assert ranking.probability is not None
    kept = (ranking.candidates >= 0) & (ranking.candidates < size)
    order = np.argsort(~kept, axis=1, kind="stable")[:, :width]
    candidates, score, chances = (
        np.take_along_axis(np.where(kept, values, blank), order, axis=1)
        for values, blank in (
            (ranking.candidates, -1),
            (ranking.score, 0),
            (ranking.probability, 0),
        )
    )
    return Ranking(candidates, score, {}, chances)


def _probability_matrix(
    ranking: Ranking, columns: int, least: float = _NEGLIGIBLE
) -> sparse.csr_array:
    chances = np.zeros(ranking.score.shape) if ranking.probability is None else ranking.probability
    kept = (ranking.candidates >= 0) & (chances > least) & (ranking.score > 0)
    ends = np.nonzero(kept)[0], ranking.candidates[kept]
    return sparse.csr_array((chances[kept], ends), (len(kept), columns))


def _group_into_nodes(batch: Batch, leaders: np.ndarray, among: sparse.csr_array) -> np.ndarray:
    """A node per photo, shared by a burst, by copies of a file and by a pool. -1 if it is blank."""
    count, photos = len(leaders), np.arange(len(leaders))
    usable = np.ones(count, bool)
    if batch.features.banks:
        usable = np.max([b.counts for b in batch.features.banks.values()], 0) >= _LEAST_KEYPOINTS
    # A frame with several animals must keep them apart, so it joins no burst.
    animals = pd.Series(batch.features.content).groupby(batch.frames).transform("nunique")
    alone = (animals == 1).to_numpy()
    in_burst = (among[photos, leaders] >= _SURE) & alone & alone[leaders]
    keys = [
        np.where(in_burst, leaders, photos),
        pd.factorize(batch.features.content)[0],
        batch.pools,
    ]
    ends = np.tile(photos, 3), np.concatenate([(1 + i) * count + key for i, key in enumerate(keys)])
    links = sparse.coo_array(
        (np.ones(4 * count), (np.append(ends[0], photos), np.append(ends[1], count + photos))),
        (4 * count, 4 * count),
    )
    joined = connected_components(links, directed=False)[1][:count]
    usable = np.isin(joined, joined[usable])
    nodes = np.full(count, -1)
    nodes[usable] = pd.factorize(joined[usable])[0]
    return nodes


def _strongest(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
    """The largest entry between each two labels of the rows and columns. Label -1 is left out."""
    entries = matrix.tocoo()
    ends = np.stack([rows[entries.row], columns[entries.col]])
    kept = (ends >= 0).all(axis=0)
    best = pd.Series(entries.data[kept]).groupby(list(ends[:, kept])).max()
    places = tuple(best.index.get_level_values(level).to_numpy(int) for level in (0, 1))
    shape = rows.max(initial=-1) + 1, columns.max(initial=-1) + 1
    return sparse.csr_array((best.to_numpy(np.float32), places), shape)
