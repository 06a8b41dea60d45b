"""The reports of `match` and `identify`."""

import base64
from pathlib import Path

import numpy as np
import pandas as pd

from wildmatch.features.sets import DEGREES, FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.features.views import Pose
from wildmatch.io.names import full_names
from wildmatch.io.photos import codes, flanks, select
from wildmatch.messages import counted
from wildmatch.models.resolving import Models
from wildmatch.openset.identify_result import IdentifyResult
from wildmatch.openset.method import KNOWN, NEW, UNCERTAIN, UNIDENTIFIABLE
from wildmatch.ops.scoring import find_correspondences
from wildmatch.population.flanks import about_flanks, count_flanks
from wildmatch.runs.match_result import MatchResult
from wildmatch.search.fitting import focused
from wildmatch.search.labels import Labels
from wildmatch.search.presets import scores_keypoints
from wildmatch.ui.report.content import (
    Content,
    Record,
    chance,
    known_names,
    labels_of,
    mark_those_alone,
    photo,
)
from wildmatch.ui.report.pictures import Pictures, marks_to_draw, reopened, usual_term

_INDIVIDUALS, _EXAMPLES = 4, 3
_BASELINE_CANDIDATES = 20  # Candidates that show which matches are distinctive.
_RELIABILITY = "reliability.png", "How often a first suggestion is right, against its percentage."
_QUERIES_PER_CALL = 512
_NOTES = {
    UNCERTAIN: "Fits more than one known animal. Please look closely.",
    NEW: "Not in the catalogue. It may also be a known animal seen from its other side.",
    KNOWN: "Already in the catalogue.",
    UNIDENTIFIABLE: "These cannot be read, or show too little pattern.",
}


def match_content(
    result: MatchResult, pictures: Pictures, marks: list[Record], folder: Path
) -> Content:
    store, models, photos = _reopened(result, result.record["settings"]["enhance"])
    places = _best_individuals(result)
    shown = np.take_along_axis(result.candidates, places.clip(0), axis=1)
    shown[places < 0] = -1
    upright = range(len(result.gallery), len(result.gallery) + len(shown))
    files = pictures.of_views(store, photos, [*upright, *shown[shown >= 0].tolist()])
    marked: dict[tuple[int, int], Record] = {}
    if scores_keypoints(result.record["settings"]["preset"]):
        photos = store.with_keypoints(photos, models.main_descriptor)
        gallery = photos.take(np.flatnonzero(photos.rows < len(result.gallery)))
        who = Labels.of(select(result.photos["gallery"], gallery.rows))
        seed = result.record["settings"].get("seed", 0)
        photos = store.focused(photos, focused(store, gallery, who, seed).focus)
        marked = _matched_points(result, store, photos, pictures, files, places, shown)

    names, paths = (
        full_names(result.photos["gallery"].table).tolist(),
        result.gallery["path"].tolist(),
    )
    asked, known = result.individuals
    labels = labels_of(result.photos["gallery"])
    is_right, probabilities, queries = result.is_right.to_dict(), result.probabilities, []
    certainty = np.where(np.isnan(probabilities[:, 0]), result.scores[:, 0], probabilities[:, 0])
    own_paths, truths = (result.queries[key].tolist() for key in ("path", "identity"))
    for row in np.argsort(certainty, kind="stable").tolist():
        candidates = [
            photo(
                files.get(one),
                paths[one],
                labels[one],
                name=names[one],
                chance=chance(probabilities[row, place])
                or f"score {result.scores[row, place]:.3g}",
                share=round(float(np.nan_to_num(probabilities[row, place])), 2),
                right=bool(known[one] == asked[row]) if row in is_right else None,
                **marked.get((row, rank), {}),
            )
            for rank, (place, one) in enumerate(zip(places[row], shown[row].tolist(), strict=True))
            if one >= 0 and result.scores[row].any()
        ]
        kind = {True: "right", False: "wrong"}.get(is_right.get(row), "")
        label = truths[row] and f"Labelled {truths[row]}"
        picture = files.get(upright[row])
        about = {
            "kind": kind,
            "candidates": candidates,
            "guess": truths[row] or (candidates[0]["name"] if candidates else None),
        }
        queries.append(photo(picture, own_paths[row], label, **about, **marks[row]))

    individuals = counted(len(set(names) - {""}), "known animal")
    paragraphs = [
        f"{counted(len(queries), 'photo')} compared with a catalogue of {individuals}. Each row "
        "has one on the left, and then the known animals that look most like it. A percentage "
        "is the chance that both photos show the same animal. The weakest matches come first.",
    ]
    if metrics := result.metrics:
        paragraphs.append(
            f"Of the {counted(metrics['queries'], 'photo')} whose animal was labelled beforehand, "
            f"the first suggestion is right for {metrics['top1']:.0%}."
        )
    filters = ["right", "wrong"] if metrics else []
    return Content(
        "Who is this?",
        paragraphs,
        asides=[_RELIABILITY] * (folder / _RELIABILITY[0]).is_file(),
        queries=queries,
        filters=filters,
        choices=_choices(_INDIVIDUALS),
        known=known_names(result.photos["gallery"]),
    )


def identify_content(result: IdentifyResult, pictures: Pictures, marks: list[Record]) -> Content:
    matches, answers = result.matches, result.to_frame()
    gallery, (store, _, described) = matches.gallery, _reopened(matches, None)
    names, paths = full_names(result.gallery.table).to_numpy(), gallery["path"].tolist()
    labels, photos_of = labels_of(result.gallery), gallery.groupby("identity").indices
    sheets: list[tuple[str, str, list[int], pd.DataFrame]] = []
    for status in _NOTES:
        of_status = answers[answers["status"] == status].sort_values("score", kind="stable")
        for (name, _), rows in of_status.groupby(
            ["identity", result.assignments["species"]], sort=False
        ):
            own = None
            if status == KNOWN:
                # Another species may have this name too, but not among these photos' candidates.
                fits = np.isin(photos_of[name], matches.candidates[rows.index])
                name = names[own := int(photos_of[name][fits.argmax()])]
            sheets.append((status, name, _examples(matches, names, rows, own), rows))
    wanted = [int(one) for _, _, examples, _ in sheets for one in examples]
    files = pictures.of_views(store, described, [*wanted, *(len(gallery) + answers.index)])

    def sheet(status: str, name: str, examples: list[int], rows: pd.DataFrame) -> Record:
        photos = [
            photo(
                files.get(one),
                paths[one],
                f"{number}. {labels[one]}",
                example=True,
                name=names[one],
            )
            for number, one in enumerate(examples, 1)
        ] + [
            photo(
                files.get(len(gallery) + row), path, chance(score) * (status == KNOWN), **marks[row]
            )
            for row, path, score in zip(rows.index, rows["query"], rows["score"], strict=True)
        ]
        mark_those_alone(photos[len(examples) :], name)
        note = f"{counted(len(rows), 'photo')}. {_NOTES[status]}"
        about = {"title": name or "No name", "kind": status, "note": note, "photos": photos}
        return about | {"guess": name if status in (KNOWN, NEW) else None}

    counts = result.counts
    table = [["", "Photos", "Animals"]] + [
        [status.capitalize(), f"{n['photos']:,}", f"{n['individuals']:,}"]
        for status, n in counts.items()
    ]
    paragraph = (
        f"{counted(len(answers), 'photo')}, sorted into one row per animal. The photos in blue "
        "frames are the catalogue's likeliest animals. A percentage is the chance that the photo "
        "by itself shows the row's animal; a low one was placed by its likeness to the others."
    )
    named = result.queries.table.assign(identity=list(answers["identity"]))
    sides = count_flanks(full_names(named), flanks(result.queries))
    paragraphs = [paragraph, about_flanks(sides)] if sides else [paragraph]
    filters = [status for status in _NOTES if counts[status]["photos"]]
    rows = [sheet(*parts) for parts in sheets]
    return Content(
        "Who was seen?",
        paragraphs,
        table,
        sheets=rows,
        filters=filters,
        choices=_choices(_EXAMPLES),
        known=known_names(result.gallery),
    )


def _choices(candidates: int) -> dict[str, str]:
    numbers = dict.fromkeys(map(str, range(1, candidates + 1)), "")
    return {"r": "Reject", "n": "New", "t": "Type a name", **numbers}


def _examples(
    matches: MatchResult, names: np.ndarray, rows: pd.DataFrame, own: int | None
) -> list[int]:
    """A photo of each of a cluster's likeliest individuals, led by that of the photo `own`."""
    chances = matches.ranking.probability
    strength = (matches.scores if chances is None else chances)[rows.index, :_BASELINE_CANDIDATES]
    order = np.argsort(-strength.ravel(), kind="stable")
    ranked = matches.candidates[rows.index, :_BASELINE_CANDIDATES].ravel()[order]
    likeliest = [one for one in ranked.tolist() if one >= 0 and names[one] and strength.any()]
    if own is not None:
        likeliest = sorted([*likeliest, own], key=lambda one: names[one] != names[own])
    leaders = pd.Series(likeliest, dtype=int)[~pd.Index(names[likeliest]).duplicated()]
    return leaders[:_EXAMPLES].tolist()


def _reopened(result: MatchResult, enhance: str | None) -> tuple[FeatureStore, Models, FeatureSet]:
    """Gallery rows come first."""
    return reopened(result.record, [result.photos[side] for side in ("gallery", "query")], enhance)


def _best_individuals(result: MatchResult) -> np.ndarray:
    """(queries, n): the place of each individual's best photo in the ranking, then -1."""
    individuals = codes(full_names(result.photos["gallery"].table))
    places = np.full((len(result.queries), _INDIVIDUALS), -1)
    for row, candidates in zip(places, result.candidates, strict=True):
        first = np.unique(individuals[candidates[candidates >= 0]], return_index=True)[1]
        row[: len(first)] = np.sort(first)[:_INDIVIDUALS]
    return places


def _matched_points(
    result: MatchResult,
    store: FeatureStore,
    photos: FeatureSet,
    pictures: Pictures,
    files: dict[int, str],
    places: np.ndarray,
    shown: np.ndarray,
) -> dict[tuple[int, int], Record]:
    """By query and rank: the `points`, and the picture of the query if it was `turned` to fit."""
    first_query = len(result.gallery)
    place_of = np.full(first_query + len(shown) + 1, -1)
    place_of[photos.rows] = np.arange(len(photos))
    ((name, bank),), groups = (
        photos.banks.items(),
        codes(Labels.of(result.photos["gallery"]).groups),
    )
    groups = np.append(groups, np.zeros(len(shown), int))[photos.rows]
    lists = place_of[np.hstack([shown, result.candidates[:, :_BASELINE_CANDIDATES]])]
    asked, angles = place_of[first_query:-1], np.zeros(shown.shape, int)
    if result.ranking.angles is not None:
        angles = np.take_along_axis(result.ranking.angles, places.clip(0), axis=1)

    marked = {}
    for angle in np.unique(angles).tolist():
        wanted = (angles == angle) & (shown >= 0) & (asked[:, None] >= 0)
        every = np.flatnonzero(wanted.any(axis=1))
        queries, turned = photos.take(asked[every]), {}
        if angle:
            queries = store.posed(queries, Pose(DEGREES[angle]))
            turned = pictures.of_views(store, queries, queries.rows)
        for start in range(0, len(every), _QUERIES_PER_CALL):
            rows = every[start : start + _QUERIES_PER_CALL]
            own = queries.banks[name].take(start + np.arange(len(rows)))
            terms = find_correspondences(
                own, bank, lists[rows], groups, threads=store.backend.threads
            )
            starts = np.searchsorted(terms["pair"], np.arange(lists[rows].size + 1))
            for index, row in enumerate(rows.tolist()):
                bounds = starts[index * lists.shape[1] :][: _INDIVIDUALS + 1]
                its = terms[bounds[0] : starts[(index + 1) * lists.shape[1]]].copy()
                its["pair"] -= index * lists.shape[1]
                scale = its["score"].max(initial=0), usual_term(its, groups[lists[row]])
                for rank in np.flatnonzero(wanted[row] & (lists[row, :_INDIVIDUALS] >= 0)).tolist():
                    ends = own[index].keypoints, bank[lists[row, rank]].keypoints
                    found = marks_to_draw(terms[bounds[rank] : bounds[rank + 1]], *ends, *scale)
                    pair = (turned or files).get(first_query + row), files.get(shown[row, rank])
                    if pair[0] and pair[1]:
                        sizes = [*pictures.size_of(pair[0]), *pictures.size_of(pair[1]), 1]
                        points = _packed(found / sizes)
                        marked[row, rank] = {"points": points, "turned": pair[0] if angle else None}
    return marked


def _packed(fractions: np.ndarray) -> str:
    """A byte each."""
    values = np.rint(255 * fractions).clip(0, 255).astype(np.uint8)
    return base64.b64encode(values.tobytes()).decode()
