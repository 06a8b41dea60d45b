import numpy as np
import pandas as pd
import pytest

from wildmatch import InputError
from wildmatch.io.stations import read_stations


@pytest.fixture
def positions(tmp_path):
    def read(text):
        (tmp_path / "s.csv").write_text(text)
        return read_stations(tmp_path / "s.csv").positions()

    return read


def test_metres_are_kept_and_a_total_is_no_station(positions):
    found = positions("Station;utm_x;utm_y\n01;10,5;20\n02;30;40\n02;30;40\nTotal;70,5;100")
    assert found.T.to_dict("list") == {"01": [10.5, 20], "02": [30, 40]}


def test_a_dataframe():
    found = read_stations(pd.DataFrame({"Station": [1], "x": [500.5], "y": [7]})).positions()
    assert found.loc["1"].tolist() == [500.5, 7]


def test_degrees_are_projected(positions):
    # The middle of a zone is at 500 km, and the equator at 10,000 km for the south.
    found = positions("station,lat,long\nA,0,39\nB,-0.01,39")
    assert found.to_numpy().tolist() == [[500_000, 10_000_000], [500_000, 9_998_894.7]]


@pytest.mark.parametrize("longitudes", [(35.995, 36.005), (179.995, -179.995)])
def test_distances_hold_across_the_edge_of_a_zone(positions, longitudes):
    found = positions("station,latitude,longitude\nA,0,{}\nB,0,{}".format(*longitudes))
    assert np.linalg.norm(found.loc["A"] - found.loc["B"]) == pytest.approx(1113, abs=2)


@pytest.mark.parametrize("zones", [("17N", "18N"), ("EPSG:32617", "EPSG:32618")])
def test_each_row_has_its_own_zone(positions, zones):
    found = positions("station,Zone,x,y\nA,{},757900,4330500\nB,{},244170,4330580".format(*zones))
    assert np.linalg.norm(found.loc["A"] - found.loc["B"]) == pytest.approx(5200, abs=100)


def test_a_far_station_may_be_a_study_area_of_its_own(positions):
    rows = "A,-19.2,23.8,south\nB,-19.3,23.8,south\nC,-17.1,23.8,north"
    with pytest.raises(InputError, match=r"row 4: C is 233 km .* `area`"):
        positions(f"station,lat,lon,note\n{rows}")
    assert len(positions(f"station,lat,lon,area\n{rows}")) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("station,x,y\nA,36.81,-1.25\nB,36.82,-1.26", "seem to be degrees"),
        ("station,x,y\nA,632.7,4778.9\nB,636,4780.1", "seem to be kilometres"),
        ("station,lat,lon\nA,604000,526000", "row 2.*decimal degrees"),
        ("station,lat,lon\nA,1,36\nB,1,-36", "row 3: B is .* minus sign"),
        ("station,lat,lon\nA,-19.2,23.8\nB,19.2,23.8\nC,-19.3,23.8", "row 3: B .* minus sign"),
        ("station,lat,lon\nA,11.2,1.5\nB,0,0\nC,11.3,1.5", "row 3: B is at latitude 0"),
        ("station,lat,lon\nA,11.2,14\nB,14,11.2\nC,11.3,14", "row 3: B .* swapped"),
        ("station,x,y\nA,632700,4778900\nB,4780100,636000", "row 3: B .* swapped"),
        ("station,x,y\nA,632700,4778900\nB,63600,4780100", "row 3: B .* digit"),
        ("station,x,y\nA,757900,4330500\nB,244170,4330580", "row 3: B .* UTM zone"),
        ("station,zone,x,y\nA,17,757900,4330500\nB,18,244170,4330580", "hemisphere=north"),
        ("station,lat,lon\nA,1,36\nA,1.01,36", "row 3: A is in two places"),
        ("station;x;y\nA;526.000;604.000", "thousands"),
        ("station,x,y\nA,1,?", "row 2"),
        ("station,height\nA,1", "no positions"),
        ("station,x,y\n", "no stations"),
    ],
)
def test_refusals(positions, text, message):
    with pytest.raises(InputError, match=message):
        positions(text)
