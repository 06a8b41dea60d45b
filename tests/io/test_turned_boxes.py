import numpy as np
import pandas as pd
from PIL import Image

import wildmatch
from wildmatch.io.images import read_crop
from wildmatch.io.photos import animals


def test_theta_turns_the_crop_upright(drawn, tmp_path):
    upright = Image.open(drawn / "cat-01/1.jpg").convert("RGB").resize((300, 100))
    # Clockwise by a quarter and by 30 degrees. The first box is wider than its photo.
    turned = {"a.png": (np.pi / 2, upright.rotate(-90, expand=True))}
    turned["b.png"] = (np.pi / 6, upright.rotate(-30, Image.Resampling.BICUBIC, expand=True))
    rows = []
    for name, (theta, photo) in turned.items():
        photo.save(tmp_path / name)
        rows.append([name, [photo.width / 2 - 150, photo.height / 2 - 50, 300, 100], theta])
    photos = wildmatch.load(pd.DataFrame(rows, columns=["path", "bbox", "theta"]), root=tmp_path)
    for animal in animals(photos):
        for side in (300, 150):
            expected = np.asarray(upright.reduce(300 // side), float)
            assert np.abs(read_crop(animal, side).pixels - expected).mean() < 8
        corner = read_crop(animal, 150, within=(0.5, 0.5, 1, 1)).pixels
        assert np.abs(corner - np.asarray(upright, float)[50:, 150:]).mean() < 8
