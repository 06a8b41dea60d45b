import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from tests.search.stand_ins import ByColour
from wildmatch.models import resolving
from wildmatch.models.backbones import Backbone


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


@pytest.mark.parametrize(
    ("is_useful", "k", "backbone", "seen"),
    [(True, 4, "miewid", 48), (False, 4, "dinov2-small", 36), (True, 36, "dinov2-small", 0)],
)
def test_the_dear_backbone_is_used_only_where_it_pays(
    tmp_path, monkeypatch, is_useful, k, backbone, seen
):
    dear, rows = ByBrightness(is_useful), []
    monkeypatch.setattr(
        resolving, "open_backbone", lambda name, _: dear if name == dear.name else ByColour()
    )
    for who, when in np.ndindex(12, 4):  # Only its brightness tells an individual.
        pixels = 40 + 15 * who + np.random.default_rng([who, when]).integers(-9, 10, (12, 64))
        Image.fromarray(pixels.astype(np.uint8)).save(file := tmp_path / f"{who}-{when}.png")
        rows.append([str(file), who, "query" if when == 3 else "database", f"{who}-{when}"])
    table = pd.DataFrame(rows, columns=["path", "identity", "split", "encounter"])
    table["mask"] = "[[0,0,64,0,64,12,0,12]]"
    result = wildmatch.match(table, preset="fast", upright=True, k=k, threads=1)
    assert (result.record["settings"]["backbone"], dear.seen) == (backbone, seen)
