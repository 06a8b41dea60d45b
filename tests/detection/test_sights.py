import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import wildmatch
from tests.detection.scenes import frame, written
from tests.detection.stand_ins import ByBrightness
from tests.helpers import read_csv
from wildmatch.detection import networks
from wildmatch.detection.best_frames import are_best
from wildmatch.detection.finds import Find, Pose
from wildmatch.detection.sights import sights
from wildmatch.detection.verdicts import Verdict

SIZE, MIDDLE = (1280, 720), (0.3, 0.3, 0.7, 0.7)


def seen(*verdicts):
    return [own[0] for own in sights(verdicts, np.array([SIZE] * len(verdicts)))]


def test_a_standing_zebra_shows_its_flank(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "DETECTORS", {"detr": lambda _: ByBrightness()})
    file = real_data / "zebra" / read_csv(real_data / "zebra/metadata.csv")["path"][0]
    zebra, bursts = Image.open(file).convert("RGB").resize((330, 220)), [[frame(0)]]
    for picture, left in ((zebra, 20), (ImageOps.mirror(zebra), 290)):
        bursts.append([frame(0)])
        bursts[-1][0][left // 2 + 50 :][:220, left : left + 330] = np.array(picture)
    found = wildmatch.detect(written(tmp_path, *bursts)).to_frame()
    assert list(found["flank"]) == ["left", "right"]


def test_travel_teaches_which_end_of_another_species_is_its_head():
    lean = np.random.default_rng(0).normal(size=384) / 384**0.5
    standing = Verdict([Find(MIDDLE, 1, pose=Pose(-lean, 1))], burst=9)
    walks = [
        Verdict([Find((left, 0.3, left + 0.3, 0.7), 1, pose=Pose(lean, 1))], burst=burst)
        for burst in range(3)
        for left in (0.1, 0.5)
    ]
    assert seen(standing)[0].flank == ""
    assert seen(standing, *walks)[0].flank == "left"


@pytest.mark.parametrize("box", [(0, 0.3, 0.4, 0.7), (0.3, 0.3, 0.35, 0.35)], ids=["cut", "small"])
def test_less_coat_shows(box):
    whole, partial = seen(Verdict([Find(MIDDLE, 1)]), Verdict([Find(box, 1)]))
    assert partial.coat < 0.8 < whole.coat


def test_a_long_encounter_keeps_its_best_frames_and_both_flanks():
    coats = np.random.default_rng(0).uniform(0.3, 0.9, 310).round(2)
    coats[[7, 150]] = 0.1, 1
    table = pd.DataFrame(
        {"coat": coats.astype(str), "flank": "left"}, range(400, 710), dtype=object
    )
    table.loc[407, "flank"], table.loc[408, "coat"] = "right", ""
    is_best = are_best(table, [0] * 300 + [1] * 10)
    assert is_best[:300].sum() == 12 + 1
    assert is_best[[7, 8, 150, *range(300, 310)]].all()
    assert are_best(table[[]], [0] * 310).all()
