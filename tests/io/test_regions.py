import json

import numpy as np
import pandas as pd
import pytest
from pycocotools import mask as coco

import wildmatch
from wildmatch.io.photos import animals
from wildmatch.io.regions import decode_mask


@pytest.mark.parametrize(
    "spelled",
    [
        str,
        lambda rle: rle,
        lambda rle: str([rle]),
        lambda rle: json.dumps(rle, default=str),
        lambda rle: str(rle | {"counts": str(rle["counts"])}),
        lambda rle: str(rle).replace("'", '"'),
        lambda rle: f'{{ "size": {rle["size"]}, "counts": {rle["counts"]} }}',
        lambda rle: json.dumps(rle, default=lambda counts: f"b'{counts.decode()}'"),
        lambda rle: str(json.dumps(rle, default=bytes.decode).encode()),
    ],
)
def test_runs_that_were_saved_as_bytes(spelled):
    inside = np.zeros((400, 3), np.uint8, "F")
    inside[44:300, 0] = inside[5:9, 2] = 1
    rle = coco.encode(inside)
    assert b"\\" in rle["counts"]
    (animal,) = animals(wildmatch.load(pd.DataFrame({"path": ["a.jpg"], "mask": [spelled(rle)]})))
    assert np.array_equal(np.asarray(decode_mask(animal.mask, (3, 400))), inside * 255)
