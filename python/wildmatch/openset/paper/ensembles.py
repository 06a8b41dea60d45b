"""`wildmatch.ensemble`: a vote of several runs on whether each two photos show one animal."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

import numpy as np
import pandas as pd
from scipy import sparse

from wildmatch.errors import InputError
from wildmatch.io.photos import codes
from wildmatch.openset.identify_result import (
    IdentifyResult,
    assigned_individuals,
    name_new_clusters,
    open_identified,
    with_candidates,
)
from wildmatch.openset.method import KNOWN, NEW, UNCERTAIN, UNIDENTIFIABLE
from wildmatch.openset.paper.paper_method import cluster_and_attach
from wildmatch.openset.paper.thresholds import Thresholds
from wildmatch.openset.similarities import Similarities
from wildmatch.openset.species import species_of_queries
from wildmatch.ops.backends import choose_backend

_MAJORITY = Thresholds(tau=0.501, attach=0.501, margin=0)


def ensemble(runs: Sequence[str | PathLike[str] | IdentifyResult], seed: int = 0) -> IdentifyResult:
    """Combine runs of `identify` on the same queries. The candidates shown are the first run's."""
    if isinstance(runs, str | PathLike) or len(runs) < 2:
        raise InputError("An ensemble needs two runs or more. Name them all.")
    first, *_ = results = list(map(open_identified, runs))
    ids, tables = first.matches.queries["id"], []
    everyone = np.split(
        assigned_individuals(*results), np.cumsum([len(r.queries) for r in results])
    )
    for run, result, animals in zip(runs, results, everyone, strict=False):
        table = result.assignments.assign(cluster=result.clusters, animal=animals)
        table.index = pd.Index(result.matches.queries["id"])
        if set(table.index) != set(ids):
            raise InputError(f"{run} has other queries than {runs[0]}. Identify the same photos.")
        tables.append(table.loc[ids])
    status, animals, clusters = (
        np.stack([table[key].to_numpy() for table in tables], axis=1)
        for key in ("status", "animal", "cluster")
    )

    # Photos that every run puts together are one node, so a large cluster costs no more than one.
    usable = np.flatnonzero((status != UNIDENTIFIABLE).mean(axis=1) >= 0.5)
    nodes = np.full(len(ids), -1)
    _, members, nodes[usable] = np.unique(clusters[usable], True, True, axis=0)
    members = usable[members]
    ballots = _shares(clusters[members] + len(ids) * np.arange(len(runs)), len(ids) * len(runs))
    votes = _shares(np.where(status == KNOWN, animals, -1)[members], animals.max() + 1)
    frames = codes(first.matches.queries["path"])
    together = (len(runs) * ballots @ ballots.T).tocsr()
    found = Similarities(nodes, together, votes, np.arange(votes.shape[1]), frames)
    decided = cluster_and_attach(found, _MAJORITY, choose_backend(), seed)

    doubt = pd.Series(np.isin(status, [KNOWN, UNCERTAIN]).mean(axis=1)).groupby(decided.clusters)
    disputed = (decided.status == NEW) & (doubt.transform("mean") >= 0.5)
    # A blank species sorts first, so each animal keeps its fullest one.
    names = pd.concat(tables).sort_values("species").groupby("animal").last()
    known = names.reindex(decided.label).reset_index().where(pd.Series(decided.status == KNOWN))
    answers = first.assignments.assign(
        status=np.where(disputed, UNCERTAIN, decided.status),
        identity=known["identity"].fillna(""),
        species=known["species"].fillna(
            pd.Series(species_of_queries(first.gallery, first.queries))
        ),
        cluster=decided.label,
        score=decided.probability,
    )
    record = {key: value for key, value in first.record.items() if key != "species"}
    record |= {"command": "ensemble", "runs": [one.record["settings"] for one in results]}
    matches = replace(first.matches, record=record | {"seconds": {}, "extracted": {}})
    answers = name_new_clusters(with_candidates(answers, matches), first.gallery, first.queries)
    return IdentifyResult(answers, matches, _middle_census(results))


def _middle_census(results: Sequence[IdentifyResult]) -> dict[str, int]:
    """The median of each figure, over the runs that have a census."""
    table = pd.DataFrame([one.census for one in results if one.census])
    return table.drop(columns="by_species", errors="ignore").median().round().astype(int).to_dict()


def _shares(choices: np.ndarray, options: int) -> sparse.csr_array:
    """From (nodes, runs) choices, with -1 for none, to each option's share of a node's runs."""
    ends = np.nonzero(choices >= 0)[0], choices[choices >= 0]
    return sparse.csr_array(
        (np.full(len(ends[0]), 1 / choices.shape[1]), ends), (len(choices), options)
    )
