"""A simulated camera-trap survey, whose true density is known."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from wildmatch.datasets.synthetic import draw_sightings
from wildmatch.io.tables import write_table

_START, _WEEK = pd.Timestamp("2024-03-01"), pd.Timedelta(days=7)
_BUFFER = 6  # In sigmas. No animal from further away is ever seen.


@dataclass(frozen=True)
class SimulatedSurvey:
    """A square grid of stations, weekly occasions and half-normal detection. Lengths are metres."""

    density: float = 20  # Animals per 100 km².
    g0: float = 0.3
    sigma: float = 1000
    rows: int = 5
    spacing: float = 1600
    weeks: int = 8

    def stations(self) -> pd.DataFrame:
        north, east = np.indices((self.rows, self.rows)).reshape(2, -1)
        return pd.DataFrame(
            {
                "station": [f"S{number + 1:02}" for number in range(self.rows**2)],
                "x": 500_000 + self.spacing * east,
                "y": 4_000_000 + self.spacing * north,
                "start": _START.isoformat(),
                "end": (_START + self.weeks * _WEEK).isoformat(),
            }
        )

    def captures(self, seed: int) -> pd.DataFrame:
        """`identity`, `station`, `occasion` and `date`, in order of time."""
        random, stations = np.random.default_rng(seed), self.stations()
        places, margin = stations[["x", "y"]].to_numpy(), _BUFFER * self.sigma
        low, high = places.min(axis=0) - margin, places.max(axis=0) + margin
        count = random.poisson(self.density * np.prod(high - low) / 1e8)
        apart = cdist(random.uniform(low, high, (count, 2)), places)
        chance = self.g0 * np.exp(-((apart / self.sigma) ** 2) / 2)
        week, animal, station = np.nonzero(random.random((self.weeks, *chance.shape)) < chance)
        taken = (_START + pd.Series(week + random.random(len(week))) * _WEEK).dt.floor("s")
        table = pd.DataFrame({"identity": animal, "station": station, "occasion": week + 1})
        table = table.assign(date=taken).sort_values("date", ignore_index=True)
        return table.assign(
            identity=[f"cat-{number + 1:02}" for number in pd.factorize(table["identity"])[0]],
            station=stations["station"].to_numpy()[table["station"]],
        )

    def draw(self, folder: Path, seed: int = 0) -> Path:
        """Write a photo of each capture, and return their table, which names the first half.

        Beside it are stations.csv, and truth.csv with all the names.
        """
        table = self.captures(seed)
        paths = [f"{one.station}/{one.date:%Y%m%d-%H%M%S}.jpg" for one in table.itertuples()]
        animals = pd.factorize(table["identity"])[0]
        draw_sightings(folder, dict(zip(paths, animals.tolist(), strict=True)), seed)
        is_named = table.pop("occasion") <= self.weeks / 2
        table.insert(0, "path", paths)
        write_table(folder / "truth.csv", table)
        write_table(folder / "stations.csv", self.stations())
        known = pd.DataFrame(
            {"identity": table["identity"], "sex": np.where(animals % 2, "M", "F")}
        )
        table = table.assign(**known.where(is_named, "", axis=0), viewpoint="left")
        write_table(folder / "metadata.csv", table)
        return folder / "metadata.csv"
