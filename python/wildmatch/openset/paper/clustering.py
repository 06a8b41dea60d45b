"""From similarities to answers: the graph, its clusters, and their attachment to the gallery."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wildmatch import ops
from wildmatch.openset.paper.thresholds import Thresholds
from wildmatch.ops.backends import Backend

KNOWN, NEW, UNCERTAIN, UNIDENTIFIABLE = "known", "new", "uncertain", "unidentifiable"
_RERANKED_PER_ROW = 100
_JOINING_ROUNDS = 3


@dataclass(frozen=True)
class Similarities:
    """Between nodes, each of which is a burst of query photos or a single one."""

    nodes: np.ndarray  # Per photo; -1 if it is unidentifiable.
    queries: sparse.csr_array  # S_QQ
    gallery: sparse.csr_array  # S_QG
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
class Answers:
    """Per photo."""

    status: np.ndarray
    label: np.ndarray  # The individual if it is known, else the cluster; -1 if unidentifiable.
    score: np.ndarray  # For that individual if it is known, else for the best of the gallery.

    @property
    def clusters(self) -> np.ndarray:
        """Equal for photos of one animal."""
        alone = np.where(self.status == UNIDENTIFIABLE, np.arange(len(self.label)), self.label)
        return 3 * alone + (self.status == KNOWN) + 2 * (self.status == UNIDENTIFIABLE)


def decide(found: Similarities, thresholds: Thresholds, backend: Backend, seed: int) -> Answers:
    graph, clusters = cluster(found.queries, thresholds, backend, seed)
    if thresholds.join:
        clusters = joined(clusters, found.queries, thresholds.join, backend)
    return attach(found, separated(clusters, graph, found.shared_frames()), thresholds)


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


def joined(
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


def separated(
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


def attach(found: Similarities, clusters: np.ndarray, thresholds: Thresholds) -> Answers:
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
    return Answers(*(np.append(values, last)[found.nodes] for values, last in per_node))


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
