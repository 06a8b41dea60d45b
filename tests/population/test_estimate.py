import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer

import wildmatch
from wildmatch.datasets.synthetic_survey import SimulatedSurvey
from wildmatch.population.estimates import estimate_session
from wildmatch.population.likelihood import NoEstimate
from wildmatch.population.pooling import Estimate, pool
from wildmatch.study.estimate_survey import Estimation

DESIGN = SimulatedSurvey(density=60, rows=6)
STATIONS, CAPTURES = DESIGN.stations(), DESIGN.captures(seed=1)


def fitted(captures=CAPTURES, stations=STATIONS, **options):
    options = {"detection": "halfnormal"} | options
    (found,) = wildmatch.estimate(captures, stations=stations, **options)["sessions"]
    return found


@pytest.fixture(scope="module")
def plain():
    return fitted(detection="auto")


def test_it_reproduces_secr_on_the_bears(run, real_data):
    bears = real_data / "bears"
    if not bears.is_dir():
        pytest.skip("needs secr's blackbearCH in WILDMATCH_TEST_DATA/bears")
    files = ["--stations", bears / "stations.csv", "--habitat", bears / "habitat.csv"]
    assert "93.8 animals" in run("estimate", bears / "captures.csv", *files, "--out", "fit").out
    (found,) = json.loads(Path("fit/estimate.json").read_bytes())["sessions"]
    secr = {"density": 93.82, "low": 77.4, "high": 113.7, "g0": 0.1557, "sigma": 700.7}
    assert {key: found[key] for key in secr} == pytest.approx(secr, rel=1e-3)
    assert (found["detection"], found["individuals"]) == ("exponential", 139)


def test_it_finds_what_was_simulated(plain):
    assert plain["low"] < DESIGN.density < plain["high"] < 1.7 * plain["low"]
    assert plain["detection"] == "halfnormal"
    assert (plain["g0"], plain["sigma"]) == pytest.approx((DESIGN.g0, DESIGN.sigma), rel=0.12)


def test_occasions_may_be_numbered(plain):
    assert fitted(CAPTURES.drop(columns="date"))["density"] == pytest.approx(plain["density"])


def test_cameras_that_stopped_are_allowed_for(plain):
    failed = STATIONS["station"][STATIONS["x"] > STATIONS["x"].median()]
    is_lost = CAPTURES["station"].isin(failed) & (CAPTURES["date"] > "2024-03-11")
    ends = STATIONS["end"].mask(STATIONS["station"].isin(failed), "2024-03-11T00:00:00")
    knowing, unaware = (
        fitted(CAPTURES[~is_lost], s) for s in (STATIONS.assign(end=ends), STATIONS)
    )
    assert knowing["g0"] == pytest.approx(plain["g0"], rel=0.1)
    assert unaware["g0"] < 0.9 * plain["g0"]


def test_two_cameras_of_a_station_see_one_passing(plain):
    def doubled(table, **changes):
        return pd.concat([table, table.assign(station=table["station"] + "b", **changes)])

    found = fitted(doubled(CAPTURES), doubled(STATIONS, x=STATIONS["x"] + 6))
    assert found["density"] == pytest.approx(plain["density"])


def test_a_habitat_is_the_same_as_polygons_in_degrees_and_as_a_grid(plain, tmp_path):
    (west, south), (east, north) = (
        STATIONS[["x", "y"]].min() - 500,
        STATIONS[["x", "y"]].max() + 500,
    )
    in_degrees = Transformer.from_crs("EPSG:32633", "EPSG:4326", always_xy=True).transform
    corners = [west, east, east, west, west], [south, south, north, north, south]
    ring = np.column_stack(in_degrees(*corners)).tolist()
    (tmp_path / "island.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    longitude, latitude = in_degrees(STATIONS["x"].tolist(), STATIONS["y"].tolist())
    stations = STATIONS.drop(columns=["x", "y"]).assign(longitude=longitude, latitude=latitude)
    x, y = np.mgrid[west + 125 : east : 250, south + 125 : north : 250].reshape(2, -1)

    of_polygons = fitted(stations=stations, habitat=tmp_path / "island.geojson")
    of_grid = fitted(habitat=pd.DataFrame({"x": x, "y": y}))
    assert of_polygons["density"] == pytest.approx(of_grid["density"], rel=0.03)
    # On so small an island, all the animals are caught.
    assert of_grid["density"] == pytest.approx(plain["individuals"] / 0.81, rel=0.03)
    with pytest.raises(wildmatch.InputError, match="outside this habitat"):
        fitted(habitat=pd.DataFrame({"x": x + 50_000, "y": y}))


def test_unlinked_flanks_are_not_counted_twice():
    sides = np.random.default_rng(0).choice(["left", "right"], len(CAPTURES), p=[0.45, 0.55])
    named = CAPTURES.assign(
        identity=pd.factorize(CAPTURES["identity"] + sides)[0] + 1, viewpoint=sides
    )
    found = fitted(named)
    assert found["flank"] == "right" and found["low"] < DESIGN.density < found["high"]
    assert fitted(named.drop(columns="viewpoint"))["low"] > DESIGN.density
    assert fitted(named.rename(columns={"viewpoint": "flank"})) == found


def test_a_few_marked_flanks_cost_no_animals(plain):
    found = fitted(CAPTURES.assign(viewpoint=["left", "right"] * 3 + [""] * (len(CAPTURES) - 6)))
    assert found["density"] == pytest.approx(plain["density"]) and "flank" in found["notes"][0]


def test_each_session_has_its_own_fit(plain):
    sparse = SimulatedSurvey(density=20, rows=6).captures(seed=2)
    later = sparse.assign(date=sparse["date"] + pd.Timedelta(weeks=52), session="2025")
    both = pd.concat([CAPTURES.assign(session="2024"), later])
    stations = STATIONS[["station", "x", "y"]]
    first, second = wildmatch.estimate(both, stations=stations, detection="halfnormal")["sessions"]
    assert (first["session"], second["session"]) == ("2024", "2025")
    assert first["density"] == pytest.approx(plain["density"], rel=0.01)
    assert second["low"] < 20 < second["high"] < first["low"]


def test_without_positions_it_gives_an_abundance():
    animal, week = np.nonzero(np.random.default_rng(0).random((200, 6)) < 0.2)
    found = fitted(pd.DataFrame({"identity": animal + 1, "occasion": week + 1}), None)
    assert found["density"] is None and "assumes" in found["notes"][0]
    assert found["individuals"] < found["abundance_low"] < 200 < found["abundance_high"] < 260


@pytest.mark.parametrize(
    ("captures", "reason"),
    [
        (CAPTURES.assign(identity=CAPTURES["identity"] + CAPTURES["station"]), "another station"),
        (CAPTURES.assign(identity=CAPTURES.index % 4 + 1), "further apart"),
        (CAPTURES[:1], "another station"),
    ],
)
def test_it_gives_no_figure_that_the_captures_cannot_carry(captures, reason):
    found = fitted(captures)
    assert reason in found["refusal"] and found["density"] is found["high"] is None


def test_doubt_widens_the_interval_and_links_by_chance_do_not_widen_the_ranges(plain):
    _, survey = Estimation(CAPTURES, stations=STATIONS, detection="halfnormal").run()
    random, truth = np.random.default_rng(0), pd.factorize(survey.rows["identity"])[0]
    is_missed = pd.Series(truth).duplicated().to_numpy() & (random.random(len(truth)) < 0.2)
    split = np.where(is_missed, 1000 + np.arange(len(truth)), truth)
    lone = np.flatnonzero(np.bincount(split)[split] == 1)
    draws = np.tile(split, (10, 1))
    for draw, count in zip(draws, is_missed.sum() + np.arange(-13, 15, 3), strict=True):
        moved = random.choice(lone, count, replace=False)
        draw[moved] = random.choice(np.delete(split, moved), count)

    certain, pooled = (
        estimate_session(survey, survey.sessions[0], catalogues, detection="halfnormal")
        for catalogues in (split[None], draws)
    )
    assert certain["low"] > DESIGN.density and certain["from_identities"] == 0
    assert pooled["sigma"] == pytest.approx(plain["sigma"], rel=0.06)
    assert pooled["density"] == pytest.approx(plain["density"], rel=0.1)
    assert pooled["high"] / pooled["low"] > 1.15 * plain["high"] / plain["low"]
    assert pooled["from_identities"] > 0.2


@pytest.mark.parametrize(("variance", "cure"), [(0.05, "review more"), (5, "more recaptures")])
def test_too_wide_an_interval_names_what_would_narrow_it(variance, cure):
    with pytest.raises(NoEstimate, match=cure):
        pool([Estimate(0, density, variance, None) for density in (2, 60)])


def test_an_earlier_estimate_is_replaced_only_by_force(run):
    CAPTURES[:20].to_csv("captures.csv", index=False)
    run("estimate", "captures.csv", "--out", "fit")
    assert "--force" in run("estimate", "captures.csv", "--out", "fit", status=2).err
    run("estimate", "captures.csv", "--out", "fit", "--force")
