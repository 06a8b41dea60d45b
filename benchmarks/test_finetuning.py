"""The papers' fine-tuning on real photos. Each model trains for 25 minutes, unless stated."""

import json
import os

import cv2
import numpy as np
import pytest

import wildmatch
from benchmarks.species import with_interval
from benchmarks.test_identifying import without_a_third
from wildmatch.features.describe import find_animals
from wildmatch.features.foreground import estimated_mask
from wildmatch.io.photos import codes, select
from wildmatch.models.resolving import open_models
from wildmatch.options import Options
from wildmatch.search.planning import choose_plan, open_store
from wildmatch.training import loop
from wildmatch.ui.report.photo_reports import cfr_table

RESNET = "timm:resnet18.a1_in1k"
BACKBONE = os.environ.get("WILDMATCH_BACKBONE", "dinov2-small")


def summary(card):
    validation = {key: card["validation"][key] for key in ("known", "unseen", "kept_step", "tried")}
    return f"{card['seconds'] / 60:.1f} minutes, {card['settings']}, {json.dumps(validation)}"


def compared(before, after):
    """Top-1 of two results, and the gain with its paired interval."""
    who = before.queries["identity"].to_numpy()
    old, new = (
        one.queries["identity"] == one.gallery["identity"].to_numpy()[one.candidates[:, 0]]
        for one in (before, after)
    )
    return old.mean(), new.mean(), with_interval(1 * new - old, who)


@pytest.mark.parametrize("loss", ["arcface", "sphereface2"])
def test_backbone(report, real_data, tmp_path, loss):
    found = {}
    for species in ("cattle", "newt", "turtle", "nyala"):
        photos, model = real_data / species, tmp_path / species
        card = wildmatch.finetune_backbone(photos, model, backbone=BACKBONE, loss=loss)
        choices = {"backbone": BACKBONE}, {"tuned": model}
        results = (wildmatch.match(photos, preset="global", **one) for one in choices)
        before, after, gain = found[species] = compared(*results)
        report(f"{species}: {before:.1%} to {after:.1%}, a gain of {gain}; {summary(card)}")
    before, after, _ = found.pop("nyala")
    assert after >= 2 * before
    assert sum(1 - after <= (1 - before) * 2 / 3 for before, after, _ in found.values()) >= 2


def never_seen(photos):
    """The animals that the gallery lacks. One encounter of each becomes a new gallery."""
    table = photos.to_frame()
    table = table[~table["identity"].isin(table["identity"][table["split"] != "query"])]
    is_first = table["encounter"] == table.groupby("identity")["encounter"].transform("first")
    table = table.assign(split=np.where(is_first, "database", "query"))
    return wildmatch.load(table, root=photos.root)


def matcher_on(unseen, models):
    """The published matcher, and then the tuned one, on the 5 best candidates of untuned `fast`."""
    pairs = wildmatch.match(unseen, preset="fast").candidates[:, :5]
    options = {"preset": "wildmatch", "candidates": pairs}
    return compared(*(wildmatch.match(unseen, tuned=one, **options) for one in (None, models)))


def test_matcher_on_individuals_that_it_never_saw(report, real_data, tmp_path):
    photos, models = without_a_third(real_data / "nyala"), [tmp_path / "coat", tmp_path / "glue"]
    wildmatch.finetune_descriptor(photos, models[0], minutes=12)
    report(summary(wildmatch.finetune_matcher(photos, models[1], minutes=13, tuned=models[0])))
    before, after, gain = matcher_on(never_seen(photos), models)
    report(f"{before:.1%} to {after:.1%}, a gain of {gain}")
    assert after >= before + 0.03


def on_planted_backgrounds(photos, folder):
    """Each individual is always seen on ground of its own colour and grain."""
    plan = choose_plan(Options())
    found, table = find_animals(open_store(plan), open_models(plan), photos), photos.to_frame()
    for row, who in enumerate(codes(table["identity"])):
        pixels = cv2.imread(str(photos.root / table["path"][row]))
        inside = estimated_mask(found.subjects[row].estimate, pixels.shape[:2])
        own, grain = np.random.default_rng(who), np.random.default_rng([1, row])
        noise = cv2.resize(grain.normal(0, 25, own.integers(4, 60, 2)), inside.shape[::-1])
        pixels[~inside] = (own.uniform(20, 235, 3) + noise[~inside, None]).clip(0, 255)
        for name, layer in {"path": pixels, "mask": np.uint8(255) * inside}.items():
            table.loc[row, name] = str(folder / f"{name}-{row}.png")
            cv2.imwrite(table.loc[row, name], layer)
    return wildmatch.load(table.assign(encounter=table["id"]), root=photos.root)


def test_foreground_mixing(report, real_data, tmp_path, monkeypatch):
    """Both models get 300 steps and keep the last, and are judged on zebras that neither saw."""
    monkeypatch.setattr(loop, "surest_gain", lambda ranks, *_: max(ranks))
    photos = on_planted_backgrounds(
        wildmatch.load(real_data / "zebra", split_column="none"), tmp_path
    )
    is_seen, found = codes(photos.table["identity"]) % 3 > 0, []
    for mix in (0, 0.75):
        model, settings = tmp_path / f"mix {mix}", {"foreground_mix": mix, "steps": 300, "side": 96}
        wildmatch.finetune_backbone(select(photos, is_seen), model, backbone=RESNET, **settings)
        found.append(wildmatch.cfr(select(photos, ~is_seen), preset="global", tuned=model))
        report(f"{mix}:\n" + "\n".join(map("  ".join, cfr_table(found[-1]))))
    assert found[1]["ssi"] <= found[0]["ssi"] * 2 / 3
    assert found[1]["cfr"] >= found[0]["cfr"]


def test_everything_together(report, real_data, tmp_path):
    report(wildmatch.finetune(real_data / "nyala", tmp_path))
    results = (wildmatch.match(real_data / "nyala", tuned=one) for one in (None, tmp_path))
    before, after, gain = compared(*results)
    report(f"{before:.1%} to {after:.1%}, a gain of {gain}")
    assert after >= 0.82
