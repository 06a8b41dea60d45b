"""Masks, the audit, counterfactual retrieval and the report, on real photos."""

import time

import numpy as np
import pandas as pd
import pytest

import wildmatch
from benchmarks.measuring import accuracy, forget_scores
from tests.browsing import browser, open_page  # noqa: F401
from tests.faults import FAULTS, as_infrared, without_the_animal
from wildmatch.ui.report.photo_reports import cfr_table


def test_what_a_mask_does_for_nyala(report, real_data):
    top1 = {}
    for mask in ("none", "centre", "auto", "sam2"):
        result = wildmatch.match(real_data / "nyala", preset="fast", mask=mask)
        report(f"{mask}: {accuracy(result.metrics)}; {result.record['seconds']}")
        top1[mask] = result.metrics["top1"]
    assert top1["none"] < top1["centre"] < min(top1["auto"], top1["sam2"])


@pytest.mark.parametrize("name", ["nyala", "zebra"])
def test_planted_faults(report, real_data, tmp_path, name):
    """Each kind is planted in 20 photos. Only a duplicate keeps its original."""
    photos = wildmatch.load(real_data / name).to_frame()["path"].sample(frac=1, random_state=1)
    kinds = FAULTS | {"empty": ("no_animal", without_the_animal), "night": ("", as_infrared)}
    rows = [(path, "clean") for path in photos[20 * len(kinds) :]]
    for number, (kind, (_, plant)) in enumerate(kinds.items()):
        for place, path in enumerate(photos[20 * number :][:20]):
            plant(real_data / name / path, target := tmp_path / f"{kind} {place}.jpg")
            rows += [(target, kind)] + [(path, "original")] * (kind == "copied")
    table = pd.DataFrame(rows, columns=["path", "kind"])
    flags = wildmatch.audit(wildmatch.load(table, root=real_data / name))["flags"]
    recall = {
        k: flags[table["kind"] == k].str.contains(f).mean() for k, (f, _) in kinds.items() if f
    }
    clean, night = (flags[table["kind"] == kind] for kind in ("clean", "night"))
    report(f"recall { ({kind: float(share) for kind, share in recall.items()}) }")
    for label, found in (("clean", clean), ("night", night)):
        counts = found.str.split(";").explode().value_counts().to_dict()
        report(f"{(found != '').mean():.1%} of {len(found)} {label} photos flagged: {counts}")
    assert min(recall[kind] for kind in FAULTS) >= 0.9
    assert (clean != "").mean() <= 0.1


@pytest.mark.parametrize("preset", ["global", "fast"])
def test_cfr_of_zebras(report, real_data, preset):
    found = wildmatch.cfr(real_data / "zebra", preset=preset)
    report(f"{found['queries']} queries, {found['no_accepted_mask']} without a mask")
    report("\n".join(map("  ".join, cfr_table(found))))
    assert found["full"] > found["chance"]


def test_a_report_takes_less_than_its_run(report, real_data, tmp_path):
    for attempt in ("first", "again"):
        forget_scores()
        started = time.perf_counter()
        wildmatch.match(real_data / "nyala", preset="fast").save(tmp_path / attempt)
        run = time.perf_counter() - started
        wildmatch.write_report(tmp_path / attempt)
        writing = time.perf_counter() - started - run
        report(f"{attempt}: the run {run:.1f} s, its report {writing:.1f} s")
    assert writing < run


def test_a_page_of_10000_queries(report, real_data, tmp_path, open_page):  # noqa: F811
    table = wildmatch.load(real_data / "zebra").to_frame()
    asked = table.iloc[np.resize(np.flatnonzero(table["split"] == "query"), 10_000)]
    table = pd.concat([table[table["split"] != "query"], asked.assign(id=range(10_000))])
    photos = wildmatch.load(table, root=real_data / "zebra")
    wildmatch.match(photos, preset="fast", k=20).save(tmp_path)
    megabytes = wildmatch.write_report(tmp_path).stat().st_size / 1e6
    started = time.perf_counter()
    page = open_page(tmp_path)
    opening = time.perf_counter() - started
    page.keyboard.press("End")
    page.fill("#search", "1")
    moving = time.perf_counter() - started - opening
    report(
        f"{megabytes:.0f} MB opens in {opening:.1f} s; the end, then a search, in {moving:.2f} s"
    )
    assert opening < 3
    assert moving < 1
