"""The open-set paper's method: a graph of the queries, its clusters, and their names."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wildmatch import ops
from wildmatch.openset.answers import PairAnswers
from wildmatch.openset.method import (
    KNOWN,
    NEW,
    UNCERTAIN,
    UNIDENTIFIABLE,
    Assignments,
    Count,
    Identification,
)
from wildmatch.openset.paper.thresholds import Thresholds
from wildmatch.openset.similarities import ScoredBatch, Similarities
from wildmatch.ops.backends import Backend

_RERANKED_PER_ROW = 100
_JOINING_ROUNDS = 3


def cluster_and_attach(
    found: Similarities, thresholds: Thresholds, backend: Backend, seed: int
) -> Assignments:
    graph, clusters = cluster(found.queries, thresholds, backend, seed)
    if thresholds.join:
        clusters = _join_weakly_linked(clusters, found.queries, thresholds.join, backend)
    return _attach(found, _split_shared_frames(clusters, graph, found.shared_frames()), thresholds)


def cluster(
    similarity: sparse.csr_array, thresholds: Thresholds, backend: Backend, seed: int
) -> tuple[sparse.csr_array, np.ndarray]:
    """The graph, and a cluster per node."""
    t, name, threads = thresholds, backend.name, backend.threads
    if t.k1:
        keep = max(_RERANKED_PER_ROW, t.knn + 1)
        similarity = ops.rerank(similarity, t.k1, t.k2, t.lam, keep, backend=name, threads=threads)
    graph = ops.mutual_graph(similarity, t.tau, t.knn, backend=name, threads=threads)
    core = ops.k_core(graph, t.k_core, backend=name, threads=threads)
    if core.any():
        graph.data *= core[graph.indices] & core.repeat(np.diff(graph.indptr))
    return graph, ops.chinese_whispers(graph, t.iterations, seed, backend=name, threads=threads)


def _join_weakly_linked(
    clusters: np.ndarray, similarity: sparse.csr_array, least: float, backend: Backend
) -> np.ndarray:
    """Many weak links may join two clusters: their sum, over the root of the pairs there are."""
    for _ in range(_JOINING_ROUNDS if len(clusters) else 0):
        shares = np.bincount(clusters)[clusters] ** -0.5
        members = sparse.csr_array((shares, (clusters, np.arange(len(clusters)))))
        between = members @ similarity @ members.T
        best = ops.mutual_graph(between.maximum(between.T), least, 1, backend=backend.name)
        clusters = connected_components(best)[1][clusters]
    return clusters


def _split_shared_frames(
    clusters: np.ndarray, graph: sparse.csr_array, frames: dict[int, set[int]]
) -> np.ndarray:
    """A cluster with two animals of one frame is built again from its strongest edges down."""
    seen = pd.DataFrame([(clusters[n], f) for n in frames for f in frames[n]], columns=[0, 1])
    clusters = clusters.copy()
    for number in seen[0][seen.duplicated()].unique():
        members = np.flatnonzero(clusters == number)
        parts, held = np.arange(len(members)), [set(frames.get(int(n), ())) for n in members]
        edges = sparse.triu(graph[members][:, members])
        for edge in np.argsort(-edges.data, kind="stable")[: np.count_nonzero(edges.data)]:
            a, b = parts[edges.row[edge]], parts[edges.col[edge]]
            if a != b and held[a].isdisjoint(held[b]):
                parts[parts == b] = a
                held[a] |= held[b]
        clusters[members] = clusters.max() + 1 + parts
    return pd.factorize(clusters)[0]


def _attach(found: Similarities, clusters: np.ndarray, thresholds: Thresholds) -> Assignments:
    scores = _individual_scores(found, thresholds.r)
    best, second = np.zeros((2, len(clusters)))
    choice = np.full(len(clusters), -1)
    place = scores.groupby("node").cumcount()
    first, runners_up = scores[place == 0], scores[place == 1]
    best[first["node"]], choice[first["node"]] = first["score"], first["individual"]
    second[runners_up["node"]] = runners_up["score"]
    fits = (best >= thresholds.attach) & (choice >= 0)
    confident = fits & (best - second >= thresholds.margin)

    votes = pd.Series(best[confident]).groupby([clusters[confident], choice[confident]]).sum()
    # One false match must not name a large cluster, so its other members have to agree.
    support = scores["score"].groupby([clusters[scores["node"]], scores["individual"]]).sum()
    sizes = np.bincount(clusters)[votes.index.get_level_values(0)]
    needed = thresholds.quorum * thresholds.attach * np.sqrt(sizes)
    votes = votes[support.reindex(votes.index).to_numpy() >= needed]
    winners = votes.sort_values(ascending=False, kind="stable").groupby(level=0).head(1)
    frames: dict[int, set[int]] = {}
    for node, shared in found.shared_frames().items():
        frames.setdefault(clusters[node], set()).update(shared)
    taken = np.full(clusters.max(initial=-1) + 1, -1)
    present: dict[int, set[int]] = {}
    for number, individual in winners.index:
        if present.setdefault(individual, set()).isdisjoint(frames.get(number, ())):
            present[individual] |= frames.get(number, set())
            taken[number] = individual

    individual = taken[clusters]
    status = np.where(np.isin(clusters, clusters[fits]), UNCERTAIN, NEW)
    status = np.where(individual >= 0, KNOWN, status)
    own = scores[scores["individual"] == individual[scores["node"]]]
    best[individual >= 0] = 0
    best[own["node"]] = own["score"]
    label = np.where(individual >= 0, individual, clusters)
    per_node = ((status, UNIDENTIFIABLE), (label, -1), (best, 0))
    return Assignments(*(np.append(values, last)[found.nodes] for values, last in per_node))


def _individual_scores(found: Similarities, r: int) -> pd.DataFrame:
    """The mean of each node's best r entries for each individual, best first."""
    entries = found.gallery.tocoo()
    table = pd.DataFrame(
        {"node": entries.row, "individual": found.individuals[entries.col], "score": entries.data}
    )
    table = table[table["individual"] >= 0].sort_values("score", ascending=False, kind="stable")
    keys = ["node", "individual"]
    table = table.groupby(keys).head(r).groupby(keys, as_index=False).sum()
    photos = np.bincount(found.individuals[found.individuals >= 0])
    table["score"] /= np.minimum(photos[table["individual"]], r)
    return table.sort_values("score", ascending=False, kind="stable")


@dataclass(frozen=True, eq=False)
class PaperMethod:
    scored: ScoredBatch
    thresholds: Thresholds
    backend: Backend
    seed: int

    def identify(self, answers: PairAnswers) -> Identification:
        assert not len(answers), "A run that has answers uses the other method."
        who = pd.Series(self.scored.similarities.individuals)
        individuals = pd.factorize(who.where(who >= 0))[0]
        similarities = replace(self.scored.similarities, individuals=individuals)
        found = cluster_and_attach(similarities, self.thresholds, self.backend, self.seed)
        candidates = np.where(found.status == KNOWN, found.label, self._best_matches(individuals))
        return Identification(found, candidates, _count(found), scores=found.probability)

    def details(self) -> dict[str, Any]:
        return {"method": "paper", "thresholds": asdict(self.thresholds), "chosen_by": "config"}

    def _best_matches(self, individuals: np.ndarray) -> np.ndarray | int:
        """Per query, the individual of its best candidate that has a name, or -1."""
        if self.scored.ranking is None:
            return -1
        ranked = np.append(individuals, -1)[self.scored.ranking.candidates]
        return ranked[np.arange(len(ranked)), (ranked >= 0).argmax(axis=1)]


def _count(found: Assignments) -> Count:
    """One animal for each name."""
    known, new, uncertain = (
        len(np.unique(found.label[found.status == status])) for status in (KNOWN, NEW, UNCERTAIN)
    )
    return Count(np.array([known + new + uncertain]), np.array([new + uncertain]), uncertain)
