"""Studies of real photos, and a simulated reviewer who follows `questions()` to the end."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import wildmatch

SEASONS = "first season", "against a catalogue"
REVIEWERS = {"right": {}, "2% wrong": {"errors": 0.02}, "unsure of flanks": {"needs_flank": True}}
MOST_PHOTOS = 700  # Of a catalogue.


def make_study(folder, data, season, seed=0):
    """The data set's queries are to be reviewed, or the later half if it has no split.

    The catalogue lacks a third of the gallery's individuals. Also gives each file's true name.
    """
    table = wildmatch.load(data).to_frame()
    if "split" in table:
        is_asked = table["split"] == "query"
        names = np.random.default_rng(seed).permutation(np.unique(table["identity"]))
        known = table[~is_asked & ~table["identity"].isin(names[::3])]
        known = known[known["identity"].rank(method="max") <= MOST_PHOTOS]
    else:
        start = table.groupby("encounter")["date"].transform("min")
        is_asked = (start.rank(pct=True) > 0.5) | (season == SEASONS[0])
        known = table[~is_asked]
    study = wildmatch.Study(folder)
    parts = [known] * (season == SEASONS[1]) + [table[is_asked].assign(identity="")]
    for part in parts:
        study.add(wildmatch.load(part.drop(columns=["split", "id"], errors="ignore"), root=data))
    return study


def true_names(study, data):
    """By the study's `id`."""
    table, photos = wildmatch.load(data).to_frame(), study.to_frame()
    names = dict(
        zip(table["path"].map(lambda one: (data / one).resolve()), table["identity"], strict=True)
    )
    root = wildmatch.load(study).root
    return pd.Series([names[(root / one).resolve()] for one in photos["path"]], photos["id"])


def flanks_in(study):
    """As the data set gives them, or else as they were detected."""
    photos = study.to_frame().set_index("id")
    given, seen = (photos.get(name, pd.Series("", photos.index)) for name in ("viewpoint", "flank"))
    return given.mask(given == "", seen)


def _groups(study):
    with study.reading() as records:
        return {str(photo): own[0] for photo, own in records.groups.items()}


def review(study, truth, errors=0.0, needs_flank=False, seed=0):
    """The count before each answer and after the last, and each question with its true answer."""
    random, sides = np.random.default_rng(seed), flanks_in(study)
    counts, asked, encounters = [study.census()], [], len(set(_groups(study).values()))
    while len(questions := study.questions(1)):
        own, other, _, chance = questions.iloc[0]
        group = _groups(study)
        # An encounter is judged by most of its photos.
        animals = set(
            truth[own].groupby([group.get(one, 0) for one in own]).agg(lambda one: one.mode()[0])
        )
        is_right = animals == {truth[other]} if other else len(animals) == 1
        can_deny = other or len(set(map(group.get, own))) > 1
        same = "no" if can_deny and is_right == (random.random() < errors) else "yes"
        if (
            needs_flank
            and other
            and {*sides[own], sides[other]} == {"left", "right"}
            and sides[other] not in {*sides[own]}
        ):
            same = "unsure"
        try:
            study.answer(own, other, same)
        except wildmatch.InputError:  # The study has caught a slip.
            study.answer(own, other, "no")
        asked.append((len(own), bool(other), chance, is_right, same))
        counts.append(study.census())
    columns = ["photos", "is_pair", "probability", "is_right", "same"]
    return pd.DataFrame(counts), pd.DataFrame(asked, columns=columns), encounters


def figures(study, truth, **reviewer):
    is_asked = (study.to_frame()["identity"] == "").to_numpy()
    counts, asked, encounters = review(study, truth, **reviewer)
    animals, (first, last) = truth.nunique(), counts.iloc[[0, -1]].itertuples()
    checks = counts.iloc[np.linspace(0, len(counts) - 1, 11).astype(int)]
    is_off = (counts["individuals"] - animals).abs() > max(0.1 * animals, 1)
    sure = asked[asked["is_pair"] & (asked["probability"] >= 0.9)]
    photos = study.to_frame().set_index("id").reindex(truth.index)
    found = photos["identity"].mask(photos["identity"] == "", photos["guess"]).fillna("")
    return {
        "truth": animals,
        "before": f"{first.individuals} ({first.low} to {first.high})",
        "after": f"{last.individuals} ({last.low} to {last.high})",
        "holds": ((checks["low"] <= animals) & (animals <= checks["high"])).mean(),
        "off": last.individuals - animals,
        "width": (last.high - last.low) / last.individuals,
        "answers": len(asked) / encounters,
        "to 10%": (np.flatnonzero(is_off).max(initial=-1) + 1) / encounters,
        "sure": len(sure),
        "sure right": sure["is_right"].sum(),
        "ari": adjusted_rand_score(truth[is_asked], found[is_asked]),
    }
