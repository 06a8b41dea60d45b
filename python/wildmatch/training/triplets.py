"""`wildmatch.mine`: anchors, with their best positives and their hardest negatives."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.errors import InputError, require_whole_number
from wildmatch.io.loading import Data, source_of
from wildmatch.io.tables import write_table
from wildmatch.search.planning import choose_plan
from wildmatch.storage import check_output
from wildmatch.training.gallery import TrainingGallery, read_gallery, settings_of
from wildmatch.training.holdout import Holdout

MOST_PHOTOS, PHOTOS_PER_INDIVIDUAL, _ANCHORS_PER_INDIVIDUAL = 50_000, 20, 10
_K, _PARTNERS = 100, 5


@dataclass(frozen=True)
class Triplets:
    """Rows of a gallery. An anchor's partners come best first, and then -1."""

    anchors: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    positive_scores: np.ndarray
    negative_scores: np.ndarray


def mine(
    data: Data,
    out: str | PathLike[str] | None = None,
    *,
    k: int = _K,
    force: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """One row per anchor and partner, from the gallery alone.

    The negatives are the hardest among an anchor's `k` nearest photos. The options are those of
    `finetune_descriptor`, and `tuned`.
    """
    settings = settings_of(options, "tuned")
    require_whole_number("k", k, 1)
    if out is not None:
        check_output(Path(out), b"anchor,role,rank,", force, [source_of(data)])
    gallery = read_gallery(data, choose_plan(settings), MOST_PHOTOS, PHOTOS_PER_INDIVIDUAL)
    found = _training_triplets(gallery, k)
    table = pd.concat(
        [
            _listed(gallery, found.anchors, "positive", found.positives, found.positive_scores),
            _listed(gallery, found.anchors, "negative", found.negatives, found.negative_scores),
        ]
    )
    table = table.sort_index(kind="stable").reset_index(drop=True)
    if out is not None:
        write_table(Path(out), table)
    return table


def _listed(
    gallery: TrainingGallery, anchors: np.ndarray, role: str, rows: np.ndarray, scores: np.ndarray
) -> pd.DataFrame:
    anchor, place = np.nonzero(rows >= 0)
    here, there = (gallery.table.iloc[chosen] for chosen in (anchors[anchor], rows[anchor, place]))
    columns = {
        "anchor": here["path"],
        "role": role,
        "rank": place + 1,
        "candidate": there["path"],
        "score": scores[anchor, place],
        "anchor_identity": here["identity"],
        "candidate_identity": there["identity"],
        "anchor_id": here["id"],
        "candidate_id": there["id"],
    }
    return pd.DataFrame({name: np.asarray(values) for name, values in columns.items()}, anchor)


def split_triplets(
    gallery: TrainingGallery, holdout: Holdout, most_queries: int
) -> tuple[Triplets, Triplets]:
    """To train on, and to validate on. Both name rows of the whole gallery."""
    found = _training_triplets(gallery.take(~holdout.held), _K)
    rows = np.append(np.flatnonzero(~holdout.held), -1)
    training = replace(
        found,
        anchors=rows[found.anchors],
        positives=rows[found.positives],
        negatives=rows[found.negatives],
    )
    queries = np.random.default_rng(gallery.seed).permutation(holdout.queries)[:most_queries]
    validation = _partners_of(gallery, np.sort(queries), _K)
    if not len(validation.anchors):
        raise InputError(
            "No held-out photo has a match in another encounter, so training could not be checked. "
            "Add individuals that were seen twice from the same side."
        )
    return training, validation


def _training_triplets(gallery: TrainingGallery, k: int) -> Triplets:
    shuffled = np.random.default_rng([gallery.seed, 5]).permutation(len(gallery))
    turn = pd.Series(shuffled).groupby(gallery.individuals[shuffled]).cumcount().to_numpy()
    found = _partners_of(gallery, np.sort(shuffled[turn < _ANCHORS_PER_INDIVIDUAL]), k)
    if not len(found.anchors):
        raise InputError(
            "No individual of the gallery has matching photos from two encounters, so there are no "
            "positives. Add some, or use `wildmatch finetune descriptor`, which needs none."
        )
    return found


def _partners_of(gallery: TrainingGallery, anchors: np.ndarray, k: int) -> Triplets:
    """An anchor that lacks either kind is left out."""
    individuals, flanks = gallery.individuals, gallery.flanks
    impostors = gallery.impostors(anchors, min(k, len(gallery)), gallery.features.weights)
    own = gallery.own_photos()[anchors]
    opposite = flanks[own] * flanks[anchors, None] < 0
    own[opposite | (gallery.encounters[own] == gallery.encounters[anchors, None])] = -1
    ranking = gallery.rank(anchors, np.hstack([impostors, own]))

    rows, scores = np.full((2, len(anchors), _PARTNERS), -1), np.zeros((2, len(anchors), _PARTNERS))
    for index, (found, score) in enumerate(zip(*ranking, strict=True)):
        theirs = np.where(found >= 0, individuals[found], -1)
        is_own = theirs == individuals[anchors[index]]
        leads = ~pd.Series(theirs).duplicated().to_numpy()
        for role, chosen in enumerate((is_own & (score > 0), ~is_own & leads & (found >= 0))):
            places = np.flatnonzero(chosen)[:_PARTNERS]
            rows[role, index, : len(places)] = found[places]
            scores[role, index, : len(places)] = score[places]
    whole = (rows[:, :, 0] >= 0).all(axis=0)
    return Triplets(anchors[whole], *rows[:, whole], *scores[:, whole])
