"""Adding 20 photos to a small study and to a large one, with the earlier photos taken away.

Each has been matched before. Before every other batch, the last two are confirmed.
"""

import shutil
import statistics

import pandas as pd
import pytest

import wildmatch
from benchmarks.measuring import timed

SMALL, LARGE, BATCH, ROUNDS = 200, 2000, 20, 3


def photos_of(real_data):
    """Nyala are too few, so tigers make up the large study's number."""
    nyala, tigers = (wildmatch.load(real_data / name).to_frame() for name in ("nyala", "zoo-tiger"))
    nyala = nyala.assign(file=[real_data / "nyala" / path for path in nyala["path"]])
    tigers = tigers.assign(file=[real_data / "zoo-tiger" / path for path in tigers["path"]])
    nyala = nyala.sample(frac=1, random_state=0)
    # The small study has whole individuals too, and each batch shows some of those.
    nyala = nyala.iloc[pd.factorize(nyala["identity"])[0].argsort(kind="stable")]
    is_new = nyala.groupby("identity").cumcount().isin([2, 4, 6, 8, 10])
    new = nyala[is_new][: 2 * BATCH * (ROUNDS + 1)].sample(frac=1, random_state=0)
    old = pd.concat([nyala.drop(new.index), tigers.assign(identity="t" + tigers["identity"])])
    return old[["file", "identity", "viewpoint"]].fillna(""), new[["file", "identity", "viewpoint"]]


def add(folder, rows, card, **options):
    """From a card that is then taken away."""
    card.mkdir()
    paths = [shutil.copy(file, card / f"{n}.jpg").name for n, file in enumerate(rows["file"])]
    photos = wildmatch.load(rows.drop(columns="file").assign(path=paths), root=card)
    seconds = timed(lambda: wildmatch.Study(folder).add(photos, **options))[1]
    shutil.rmtree(card)
    return seconds


@pytest.mark.parametrize("preset", ["fast", "auto"])
def test_a_large_study_takes_a_batch_as_quickly(report, real_data, tmp_path, monkeypatch, preset):
    old, new = photos_of(real_data)
    seconds = {(size, state): [] for size in (SMALL, LARGE) for state in ("same", "grown")}
    right = {SMALL: [], LARGE: []}
    for number, size in ((n, size) for n in range(2 * ROUNDS + 1) for size in (SMALL, LARGE)):
        monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / f"cache-{size}"))
        study, batch = wildmatch.Study(tmp_path / str(size)), new[BATCH * number :][:BATCH]
        if not number:
            add(study.folder, old[:size], tmp_path / "card", preset=preset)
        taken = add(study.folder, batch.assign(identity=""), tmp_path / "card")
        seconds[size, "same" if number % 2 else "grown"] += [taken] * bool(number)
        table = study.to_frame()
        waiting = table[table["identity"] == ""]
        truth = new["identity"][: BATCH * (number + 1)][-len(waiting) :]
        if number % 2:
            known = truth.isin(table["identity"]).to_numpy()
            right[size] += list((waiting["guess"].to_numpy() == truth.to_numpy())[known])
            for photo, name in zip(waiting["id"], truth, strict=True):
                study.name(photo, name)
    for size in (SMALL, LARGE):
        (run,) = (tmp_path / f"{size}/matching").iterdir()
        (species,) = wildmatch.evaluate(run).record["species"].values()
        report(f"{size} photos are matched with {species['preset']}")
    medians = {key: statistics.median(times) for key, times in seconds.items()}
    for state, words in (
        ("same", "nothing confirmed since"),
        ("grown", "40 photos confirmed since"),
    ):
        small, large = medians[SMALL, state], medians[LARGE, state]
        report(f"{words}: {small:.1f} s and {large:.1f} s, {large / small:.2f} times (target: 1.5)")
    report(
        "named rightly: "
        + ", ".join(
            f"{statistics.mean(map(int, own)):.0%} with {size}" for size, own in right.items()
        )
    )
    assert all(medians[LARGE, state] < 1.5 * medians[SMALL, state] for state in ("same", "grown"))
