from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from tests.search.stand_ins import ByColour
from wildmatch.models import resolving
from wildmatch.models.backbones import Backbone
from wildmatch.models.weights import Source, WeightsUnavailable


class ByBrightness(Backbone):
    name, network, sha256, on_gpu = "miewid", "none", "by brightness", False

    def __init__(self, is_useful):
        self.is_useful, self.seen = is_useful, 0

    def _cache_key(self):
        return self.sha256, self.is_useful

    def embed(self, pictures):
        self.seen += len(pictures)
        levels = np.array([np.median(one) if self.is_useful else 100 for one in pictures])
        return np.exp(-(((levels[:, None] - np.arange(256)) / 4) ** 2)).astype(np.float32)


@pytest.fixture
def table(tmp_path):
    rows = []
    for who, when in np.ndindex(12, 4):  # Only its brightness tells an individual.
        pixels = 40 + 15 * who + np.random.default_rng([who, when]).integers(-9, 10, (12, 64))
        Image.fromarray(pixels.astype(np.uint8)).save(file := tmp_path / f"{who}-{when}.png")
        rows.append([str(file), who, "query" if when == 3 else "database", f"{who}-{when}"])
    table = pd.DataFrame(rows, columns=["path", "identity", "split", "encounter"])
    return table.assign(mask="[[0,0,64,0,64,12,0,12]]")


@pytest.fixture
def hub(monkeypatch, empty_cache, on_a_laptop):
    """It counts the `requests` for MiewID, and gives its `miewid` if it has one."""
    hub = SimpleNamespace(miewid=None, requests=0, has_fetched=False)

    def open_backbone(name, _):
        if name != "miewid":
            return ByColour()
        hub.requests += 1
        if not hub.miewid:
            raise WeightsUnavailable("No network.")
        return hub.miewid

    monkeypatch.setattr(resolving, "open_backbone", open_backbone)
    monkeypatch.setattr(Source, "on_disk", lambda _: hub.has_fetched)
    return hub


def record_of(table, **options):
    return wildmatch.match(table, preset="fast", upright=True, threads=1, **options).record


@pytest.mark.parametrize(
    ("is_useful", "backbone", "seen"), [(True, "miewid", 48), (False, "dinov2-small", 36)]
)
def test_the_dear_backbone_is_used_only_where_it_pays(table, hub, is_useful, backbone, seen):
    hub.miewid = ByBrightness(is_useful)
    assert (record_of(table, k=4)["settings"]["backbone"], hub.miewid.seen) == (backbone, seen)


@pytest.mark.parametrize("k", [35, 36])
def test_it_is_not_fetched_if_the_shortlist_loses_nothing(table, hub, caplog, k):
    caplog.set_level("INFO", "wildmatch")
    if k < 36:  # It is not the whole gallery, so each animal needs a coat that gets it listed.
        for path, who in table[["path", "identity"]].to_numpy():
            coat = np.random.default_rng(who).integers(256, size=(12, 64, 3), dtype=np.uint8)
            Image.fromarray(coat // 2 + int(path[-5]) * 8).save(path)
    assert record_of(table, k=k)["settings"]["backbone"] == "dinov2-small"
    assert hub.requests == 0
    assert "miewid" not in caplog.text


@pytest.mark.parametrize("mask", ["auto", "centre"])
def test_a_failed_fetch_is_not_repeated_that_day(table, hub, empty_cache, caplog, mask):
    for _ in range(2):
        record = record_of(table, k=4, mask=mask)
        assert (record["settings"]["backbone"], record["plan"]["contender"]) == (
            "dinov2-small",
            None,
        )
    assert hub.requests == caplog.text.count("No network.") == 1

    (empty_cache / "miewid-not-fetched").write_text("2020-01-01")
    record_of(table, k=4, mask=mask)
    assert hub.requests == 2

    hub.miewid, hub.has_fetched = ByBrightness(True), True
    assert record_of(table, k=4, mask=mask)["settings"]["backbone"] == "miewid"
