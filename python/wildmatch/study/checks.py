"""`wildmatch.check`: a catalogue against itself, for double, wrong and shared names."""

import json
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.loading import Data, as_photos, source_of
from wildmatch.io.names import full_names
from wildmatch.io.photos import codes, flanks, individuals, select, skipped_table, with_embeddings
from wildmatch.io.tables import write_table
from wildmatch.messages import log
from wildmatch.openset.evidence import Evidence, flank_codes
from wildmatch.openset.linking import link_unaided
from wildmatch.openset.odds import LinkModel
from wildmatch.runs.folders import check_run_folder, files_of, writing_run
from wildmatch.runs.ranking import Exclusion, Ranking
from wildmatch.search.calibration import Fit
from wildmatch.search.index import Index
from wildmatch.search.inputs import capped, require_bearable
from wildmatch.search.planning import choose_plan, read_options
from wildmatch.search.presets import scores_keypoints
from wildmatch.search.stages.support import FLOOR_FOR_FEW_GROUPS, Support, usual_wrong_score
from wildmatch.study.store.catalogue import Catalogue

_FEW = 3
_MATCH = 2.0  # In the scores of `check`.

SAME_ANIMAL, WRONG_NAME, TWO_ANIMALS = KINDS = "same_animal", "wrong_name", "two_animals"
# In the logarithm of a score over its photo's usual wrong one. A best wrong one is about 1.3.
_LEAST = {SAME_ANIMAL: 2.5, WRONG_NAME: 2}
_LEAST[TWO_ANIMALS] = 4  # In the logarithm of a chance.
_ENOUGH_INDIVIDUALS = 10


def mixed_names(pairs: pd.DataFrame, photo: pd.DataFrame) -> pd.DataFrame:
    """`photo` and `other` stand for the smaller set and the larger. `apart` is all of the smaller.

    The sets are those into which `identify` would link a name's photos. Two flanks never match, so
    each is judged alone. The score is the surprise that so many sightings of the smaller set fail
    to match the larger, given how often a photo of this catalogue matches its name at all.
    """
    own = pairs[pairs["own"] == pairs["theirs"]]
    photo = photo.assign(cluster=_linked(own, photo))
    matched, clusters = own[own["score"] >= _MATCH], photo["cluster"].to_numpy()
    sightings = photo.groupby(["individual", "flank"])["encounter"].transform("nunique")
    could, did = sightings > 1, photo.index.isin(matched["photo"][~matched["together"]])
    rate = (did & could).sum() / (could.sum() + 2)
    strength = matched.groupby("photo")["score"].sum().reindex(photo.index).fillna(0)
    ends = matched[["photo", "other"]].to_numpy().T
    reached = set(zip(ends.ravel(), clusters[ends[::-1]].ravel(), strict=True))
    found, names = [], photo[sightings >= 4].groupby(["individual", "flank"])
    for _, rows in names:
        sizes = rows.groupby("cluster")["encounter"].nunique().nlargest(2)
        if len(sizes) == 2 and sizes.min() > 1:
            larger, smaller = (rows[rows["cluster"] == one] for one in sizes.index)
            does = pd.Series([(one, sizes.index[0]) in reached for one in smaller.index])
            failed = (~does.groupby(smaller["encounter"].to_numpy()).any()).sum()
            shown = (strength[one.index].idxmax() for one in (smaller, larger))
            found.append([*shown, -failed * np.log1p(-rate), smaller.index.tolist()])
    if len(found) > max(_FEW, len(names) / 2) and not photo["flank"].any():
        log.warning(
            "Most names have two sets of photos that do not match, which are probably their two "
            "flanks. To find two animals under one name, add a column `viewpoint`."
        )
        found = []
    return pd.DataFrame(found, columns=["photo", "other", "score", "apart"]).astype(
        {"score": float}
    )


def _linked(pairs: pd.DataFrame, photo: pd.DataFrame) -> np.ndarray:
    """Each photo's cluster, by these pairs alone. An encounter holds together."""
    places = pairs["photo"].to_numpy(), pairs.groupby("photo").cumcount().to_numpy(int)
    candidates = np.full((len(photo), places[1].max(initial=0) + 1), -1)
    strengths, null = np.zeros(candidates.shape), Support().shipped_null(Fit())
    candidates[places] = pairs["other"]
    strengths[places] = (pairs["score"] - null.location) / null.scale
    evidence = Evidence.of(
        photo.groupby(["individual", "encounter"]).ngroup().to_numpy(),
        np.zeros(0, int),
        np.arange(len(photo)),
        flank_codes(photo["flank"]),
        candidates,
        strengths,
    )
    return link_unaided(evidence, LinkModel()).labels


def check(
    data: Data,
    out: str | PathLike[str] | None = None,
    *,
    k: int | Literal["all"] = 100,
    preset: str = "fast",
    force: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The rows of check.csv, which is written if `out` names a run folder. Nothing is changed.

    The other options are those of `match`.
    """
    settings = read_options({"k": k, "preset": preset, **options})
    if not scores_keypoints(settings.preset) or settings.candidates is not None:
        raise InputError("check takes no candidates, and only --preset fast, accurate or auto.")
    if out is not None:
        check_run_folder(Path(out), force, files_of("check"), [source_of(data)])
    photos = with_embeddings([as_photos(data)], settings.backbone)[0]
    photos = select(photos, photos.table["identity"] != "")
    if individuals(photos).max(initial=0) < 1:
        raise InputError(
            f"{photos.source} has fewer than two named individuals, so there is nothing to check. "
            "If identities were not found, add --column identity=NAME."
        )
    require_bearable(len(photos), capped([settings.k], len(photos))[0])
    index = Index.of(photos, choose_plan(settings))
    table, k = photos.table.iloc[index.features.rows], capped([settings.k], len(index.features))[0]
    table = table.assign(identity=full_names(photos.table))
    frames, asked = codes(table["path"]), index.as_queries(index.features)
    lists = index.shortlists(asked, k, Exclusion(frames[:, None], frames[:, None]))
    fit = index.fit(k) if index.needs_a_fit else None
    ranking = index.rank(asked, lists, {k: fit})[0]

    photo = pd.DataFrame(
        {
            "individual": index.labels.individuals,
            "encounter": index.labels.encounters,
            "frame": frames,
            "flank": flanks(photos).to_numpy()[index.features.rows],
        }
    )
    pairs = _pairs(ranking, lists.groups, photo)
    found = pd.concat(
        rows[rows["score"] >= _LEAST[kind]]
        .sort_values("score", ascending=False, kind="stable")
        .assign(kind=kind)
        for kind, rows in zip(
            KINDS,
            (find(pairs, photo) for find in (_duplicate_names, _wrong_names, mixed_names)),
            strict=True,
        )
    )
    # A second animal that has a name of its own is listed photo by photo.
    misnamed = found["photo"].isin(found["photo"][found["kind"] == WRONG_NAME])
    found = found[~(misnamed & (found["kind"] == TWO_ANIMALS))]
    here, there = (table.iloc[found[end].to_numpy(int)] for end in ("photo", "other"))
    columns = {"kind": found["kind"]}
    for name in ("identity", "path"):
        columns |= {name: here[name], f"other_{name}": there[name]}
    columns |= {"score": found["score"], "id": here["id"], "other_id": there["id"]}
    columns["apart_ids"] = found["apart"].map(
        lambda rows: json.dumps(list(table["id"].iloc[rows])) if isinstance(rows, list) else ""
    )
    findings = pd.DataFrame({name: values.to_numpy() for name, values in columns.items()})
    if out is not None:
        record = index.record("check", photos, fit, k=k)
        with writing_run(Path(out), record, force, {"gallery": photos}):
            write_table(Path(out, "check.csv"), findings)
            write_table(
                Path(out, "skipped.csv"), skipped_table(photos.table, index.features.skipped)
            )
    return findings


def _pairs(ranking: Ranking, groups: np.ndarray, photo: pd.DataFrame) -> pd.DataFrame:
    """Strongest first. No calibration is used, since the labels that it needs are in doubt."""
    usual = usual_wrong_score(ranking, groups)
    few = photo["individual"].nunique() < _ENOUGH_INDIVIDUALS or not usual.any()
    floor = FLOOR_FOR_FEW_GROUPS if few else np.median(usual[usual > 0]) / 2
    rows, places = np.nonzero(ranking.candidates >= 0)
    others, individual = ranking.candidates[rows, places], photo["individual"].to_numpy()
    encounter = photo["encounter"].to_numpy()
    pairs = {
        "photo": rows,
        "other": others,
        "own": individual[rows],
        "theirs": individual[others],
        "together": encounter[rows] == encounter[others],
        "score": np.log1p(ranking.score[rows, places] / (usual[rows] + floor)),
    }
    return pd.DataFrame(pairs).sort_values("score", ascending=False, kind="stable")


def _best_of_other_names(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs[pairs["own"] != pairs["theirs"]].drop_duplicates(["photo", "theirs"])


def _duplicate_names(pairs: pd.DataFrame, photo: pd.DataFrame) -> pd.DataFrame:
    """Each name's photos must fit the other on average, so one misnamed photo is not enough."""
    best, sizes = _best_of_other_names(pairs), photo["individual"].value_counts()
    means = best.groupby(["own", "theirs"])["score"].transform("sum") / best["own"].map(sizes)
    best = best.assign(score=means).drop_duplicates(["own", "theirs"])
    back = best[["own", "theirs", "score"]].set_axis(["theirs", "own", "back"], axis=1)
    both = best.merge(back)
    both = both[both["own"] < both["theirs"]].assign(score=both[["score", "back"]].min(axis=1))
    beside = photo.merge(photo, on="frame")[["individual_x", "individual_y"]]
    is_two = pd.MultiIndex.from_frame(both[["own", "theirs"]]).isin(
        pd.MultiIndex.from_frame(beside)
    )
    return both[~is_two].dropna()


def _wrong_names(pairs: pd.DataFrame, photo: pd.DataFrame) -> pd.DataFrame:
    """How much better a photo fits another name than its own, and than its namesakes fit that one.

    A whole encounter is often misnamed, so photos from the same encounter are ignored, unless that
    is the individual's only encounter.
    """
    encounters = photo.groupby("individual")["encounter"].nunique()
    own = pairs[pairs["own"] == pairs["theirs"]]
    own = own[~own["together"] | (own["own"].map(encounters) == 1)].groupby("photo")["score"].max()
    best = _best_of_other_names(pairs)
    namesakes = best["own"].map(photo["individual"].value_counts()) - 1
    theirs = (best.groupby(["own", "theirs"])["score"].transform("sum") - best["score"]) / namesakes
    doubt = best["score"] - np.maximum(best["photo"].map(own).fillna(0), theirs)
    return best.assign(score=doubt).drop_duplicates("photo")[lambda rows: namesakes[rows.index] > 0]


class Finding(NamedTuple):
    kind: str
    score: float
    photo: int
    other: int
    individual: int  # Those of the two photos, at the time.
    other_individual: int
    apart: list[int]  # For two animals under one name, the photos of one.

    @property
    def about(self) -> dict[str, Any]:
        """As a decision to dismiss it has it."""
        if self.kind == SAME_ANIMAL:
            return {
                "kind": self.kind,
                "photos": [],
                "individuals": [self.individual, self.other_individual],
            }
        # A later check may find either of two sets to be the smaller.
        photos = [self.photo, self.other] if self.apart else [self.photo]
        return {"kind": self.kind, "photos": photos, "individuals": [self.individual]}


def findings_in(table: pd.DataFrame) -> list[Finding]:
    """From the rows of `check`, in whose table an individual's name was its number."""
    numbers = table[["id", "other_id", "identity", "other_identity"]].to_numpy(int).tolist()
    return [
        Finding(kind, round(float(score), 2), *four, list(map(int, json.loads(apart or "[]"))))  # type: ignore[call-arg]
        for kind, score, four, apart in zip(
            table["kind"], table["score"], numbers, table["apart_ids"], strict=True
        )
    ]


def standing(findings: Iterable[Finding], catalogue: Catalogue) -> Iterator[Finding]:
    """A dismissal lasts through merges, and through later checks."""

    def keys(kind: str, photos: list[int], individuals: list[int]) -> set[object]:
        animals = frozenset(map(catalogue.now, individuals))
        return {(kind, photo, animals) for photo in photos or [0]}

    dismissed = {key for details in catalogue.dismissed for key in keys(**details)}
    for one in findings:
        own, other = catalogue.now(one.individual), catalogue.now(one.other_individual)
        is_unmoved = one.photo in own.photos and one.other in other.photos
        is_uncured = (own is other) == (one.kind == TWO_ANIMALS)
        about: dict[str, Any] = one.about | ({"photos": one.apart} if one.apart else {})
        if is_unmoved and is_uncured and dismissed.isdisjoint(keys(**about)):
            yield one._replace(apart=[photo for photo in one.apart if photo in own.photos])
