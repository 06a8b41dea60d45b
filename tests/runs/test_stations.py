import numpy as np
import pandas as pd
import pytest

import wildmatch
from wildmatch.runs.place_bias import check_stations

ANIMALS = np.repeat(np.arange(40), 2)
STATIONS = ANIMALS % 4  # Each animal keeps to one.


def checked(score, named=True, **columns):
    table = pd.DataFrame({"path": range(80), "identity": ANIMALS, "station": STATIONS} | columns)
    asked = wildmatch.load(table if named else table.assign(identity=""))
    luck = np.random.default_rng(0).random((80, 80))
    return check_stations(np.argsort(-score - luck), asked, wildmatch.load(table))


@pytest.mark.parametrize("named", [True, False])
def test_matching_the_animal_is_fine_and_matching_the_place_is_not(caplog, named):
    found = checked(1.0 * (ANIMALS[:, None] == ANIMALS), named)
    assert found["chance"] == pytest.approx(18 / 78)
    assert not found["suspect"], found
    assert not caplog.text
    found = checked(1.0 * (STATIONS[:, None] == STATIONS), named)
    assert (found["own_station"], found["suspect"]) == (1, True)
    assert "Backgrounds" in caplog.text


def test_one_burst_is_one_piece_of_evidence():
    assert not checked(1.0 * (STATIONS[:, None] == STATIONS), False, encounter="a")["suspect"]


def test_with_no_stations_there_is_no_check():
    assert checked(0, station="") is None
