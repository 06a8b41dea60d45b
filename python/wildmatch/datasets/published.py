"""The published data sets: where each comes from, on what terms, and what it holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import simplified
from wildmatch.io.photos import Photos, individuals, sides


class Statistics(NamedTuple):
    gallery_images: int
    query_images: int
    gallery_ids: int
    query_ids: int
    median: float  # This and the rest are of gallery photos per individual.
    max: int
    top10_share: float
    single_share: float


def statistics(photos: Photos) -> Statistics:
    gallery, queries = sides(photos)
    codes = pd.Series(individuals(gallery, queries))
    per_individual, per_query_individual = (
        side[side >= 0].value_counts() for side in (codes[: len(gallery)], codes[len(gallery) :])
    )
    sizes = len(gallery), len(queries), len(per_individual), len(per_query_individual)
    if per_individual.empty:
        return Statistics(*sizes, 0, 0, 0, 0)
    most_photographed = per_individual.nlargest(round(len(per_individual) / 10))
    return Statistics(
        *sizes,
        median=float(per_individual.median()),
        max=int(per_individual.max()),
        top10_share=float(most_photographed.sum() / per_individual.sum()),
        single_share=float((per_individual == 1).mean()),
    )


@dataclass(frozen=True)
class Source:
    handle: str  # On Kaggle. A competition's has no owner in front.
    megabytes: int  # As the WildlifeDatasets toolkit lists it.
    terms: str = ""

    @property
    def is_competition(self) -> bool:
        return "/" not in self.handle

    @property
    def url(self) -> str:
        kind = "competitions" if self.is_competition else "datasets"
        return f"https://www.kaggle.com/{kind}/{self.handle}"


@dataclass(frozen=True)
class Dataset:
    name: str
    source: Source
    licence: str
    citation: str
    protocol: str  # A `prepare` command, or "published" for a column of the table.
    published: Mapping[str, float]
    subset: str | None = None  # A value of the `dataset` column.
    split_column: str | None = None
    day_first: bool | None = None


_REID_10K = Source(
    "wildlifedatasets/wildlifereid-10k",
    24_760,
    "WildlifeReID-10k forbids commercial use and re-uploading. Cite: arxiv.org/abs/2406.09211",
)
_CZECHLYNX = Source(
    "picekl/czechlynx", 11_000, "Kaggle's copy has also been listed as CC BY-NC-SA 4.0."
)
_CZECHLYNX_CITATION = "Picek et al. 2025, arxiv.org/abs/2506.04931"
_CDLA = "CDLA-Permissive-1.0"
_RULES = "the competition's rules, which you accept on Kaggle"


def _closed(name: str, subset: str, licence: str, citation: str, row: Statistics) -> Dataset:
    return Dataset(name, _REID_10K, licence, citation, "closed-split", row._asdict(), subset)


DATASETS = (
    _closed(
        "nyala",
        "NyalaData",
        "none is stated by the source",
        "Dlamini and van Zyl 2020, ieeexplore.ieee.org/abstract/document/9311574",
        Statistics(1514, 428, 237, 236, 5, 25, 0.30, 0.24),
    ),
    _closed(
        "hyena",
        "HyenaID2022",
        _CDLA,
        "Hyena ID 2022, lila.science/datasets/hyena-id-2022",
        Statistics(2499, 630, 256, 256, 6, 72, 0.35, 0.02),
    ),
    _closed(
        "leopard",
        "LeopardID2022",
        _CDLA,
        "Leopard ID 2022, lila.science/datasets/leopard-id-2022",
        Statistics(5373, 1433, 430, 380, 3, 329, 0.70, 0.31),
    ),
    _closed(
        "sea-star",
        "SeaStarReID2023",
        _CDLA,
        "Wahltinez and Wahltinez 2024, doi.org/10.1111/2041-210X.14278",
        Statistics(1759, 428, 95, 95, 14, 30, 0.15, 0.00),
    ),
    _closed(
        "whale-shark",
        "WhaleSharkID",
        _CDLA,
        "Holmberg et al. 2009, int-res.com/abstracts/esr/v7/n1/p39-53",
        Statistics(6108, 1585, 543, 512, 6, 123, 0.42, 0.14),
    ),
    _closed(
        "turtle",
        "ZindiTurtleRecall",
        "CC BY-SA 4.0",
        "Zindi Turtle Recall, zindi.africa/competitions/turtle-recall-conservation-challenge",
        Statistics(9721, 3082, 2265, 2251, 2, 92, 0.39, 0.03),
    ),
    Dataset(
        "salamander",
        Source("animal-clef-2025", 1_930),
        _RULES,
        "Adam et al. 2025, ceur-ws.org/Vol-4038/paper_231.pdf",
        "time-split",
        Statistics(1138, 246, 584, 221, 1, 11, 0.31, 0.64)._asdict(),
        subset="SalamanderID2025",
    ),
    Dataset(
        "czechlynx",
        _CZECHLYNX,
        "CC BY 4.0",
        _CZECHLYNX_CITATION,
        "published",
        Statistics(27836, 11924, 319, 319, 26, 2465, 0.61, 0.00)._asdict(),
        split_column="split-time_closed",
        day_first=True,
    ),
    Dataset(
        "czechlynx-unseen",
        _CZECHLYNX,
        "CC BY 4.0",
        _CZECHLYNX_CITATION,
        "unseen-split",
        {"gallery_images": 160, "query_images": 2081, "gallery_ids": 44, "query_ids": 44},
        split_column="split-time_open",
        day_first=True,
    ),
    Dataset(
        "animalclef2026",
        Source("animal-clef-2026", 2_080),
        _RULES,
        "AnimalCLEF 2026, kaggle.com/competitions/animal-clef-2026",
        "published",
        {"gallery_images": 13074, "gallery_ids": 1102},
    ),
)


def find_dataset(name: str) -> Dataset:
    for dataset in DATASETS:
        if simplified(name) in (simplified(dataset.name), simplified(dataset.subset or " ")):
            return dataset
    names = ", ".join(dataset.name for dataset in DATASETS)
    raise InputError(f"There is no data set {name!r}. Use one of: {names}.")
