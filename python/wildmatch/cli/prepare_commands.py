"""The commands that work on tables: splits, published data sets and statistics."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from wildmatch.cli import flags
from wildmatch.cli.printing import print_flanks, print_table, quoted
from wildmatch.errors import InputError
from wildmatch.messages import counted, examples, log

if TYPE_CHECKING:
    from wildmatch.datasets.protocols import Split

app = typer.Typer(
    help="Convert a table, make a split, group encounters, or fetch a published data set.",
    no_args_is_help=True,
)

Out = Annotated[Path, Option(help="The table to write. Its manifest goes beside it.")]
_SPLIT_FILE = Path("split.csv")
_STATISTIC_LABELS = {
    "gallery_images": "Gallery photos",
    "query_images": "Query photos",
    "gallery_ids": "Gallery individuals",
    "query_ids": "Query individuals",
    "median": "Median photos per individual",
    "max": "Most photos of one individual",
    "top10_share": "Photos held by the top 10%",
    "single_share": "Individuals with one photo",
}


@dataclass
class Splitting(flags.Reading):
    data: flags.SourceData = None
    out: Out = _SPLIT_FILE
    force: flags.Force = False

    def run(self, protocol: str, *settings: object) -> None:
        from wildmatch.datasets import protocols

        split = getattr(protocols, protocol)(self.load(self.data, False), *settings)
        _save(split, self.out, self.force)


def table(
    reading: flags.Reading,
    data: flags.SourceData = None,
    out: Out = Path("table.csv"),
    force: flags.Force = False,
) -> None:
    """Write any input as a plain table, and say how it was read."""
    from wildmatch.io.names import full_names
    from wildmatch.io.photos import column, locate
    from wildmatch.io.table_files import save_plain_table

    photos = reading.load(data, False)
    written = save_plain_table(photos, out, force)
    is_stamped = (
        "date" in written and (written["date"] != "").sum() > (column(photos, "date") != "").sum()
    )
    print("\n".join((photos.account.with_exif_dates() if is_stamped else photos.account).lines()))
    individuals = len(set(full_names(photos.table)) - {""})
    print(f"Wrote {out}: {counted(len(written), 'photo')} of {counted(individuals, 'individual')}.")
    if lost := list(photos.table["path"][[file is None for file in locate(photos)]].unique()):
        log.warning(
            f"{counted(len(lost), 'file')} cannot be found ({examples(lost)}). Paths start from "
            f"{photos.root}; --root changes that."
        )


def unseen_split(job: Splitting) -> None:
    """For individuals not trained on: the first encounter is the gallery, later ones queries."""
    job.run("unseen_split", job.split_column)


def closed_split(job: Splitting) -> None:
    """The published split: 80% of each individual's photos are the gallery."""
    job.run("closed_split")


def time_split(job: Splitting) -> None:
    """The photos of each individual's last day are the queries."""
    job.run("time_split")


def open_split(
    job: Splitting,
    held_out: Annotated[
        float, Option(help="The share of individuals that the gallery lacks.", show_default="1/3")
    ] = 1 / 3,
    seed: Annotated[int, Option(help="Chooses the individuals and encounters.")] = 0,
) -> None:
    """Some individuals of each species are only in the queries. No encounter is cut."""
    job.run("open_split", held_out, seed)


def encounters(
    reading: flags.Reading,
    data: flags.SourceData = None,
    gap: Annotated[str, Option(help="The longest pause within an encounter.")] = "30min",
    station_from: Annotated[
        int | None,
        Option(help="The level of folders that names the station: 1 is the first, -1 the last."),
    ] = None,
    out: Out = Path("encounters.csv"),
    force: flags.Force = False,
) -> None:
    """Group camera-trap photos by station and time, and report clocks that are wrong."""
    from wildmatch.io.encounters import group_encounters

    photos = reading.load(data, False)
    rows = group_encounters(photos, out, gap=gap, station_from=station_from, force=force).table
    print(
        f"Wrote {out}: {counted(len(rows), 'photo')} in "
        f"{counted(rows['encounter'].nunique(), 'encounter')}, at "
        f"{counted(len(set(rows['station']) - {''}), 'station')}."
    )
    print(f"Next: wildmatch identify GALLERY --query {quoted(out)} --by encounter")


def _save(split: "Split", out: Path, force: bool) -> None:
    from wildmatch.datasets.published import statistics
    from wildmatch.datasets.splits import save_split

    save_split(split, out, force)
    found = statistics(split.photos)
    print(
        f"Wrote {out}: {counted(found.gallery_images, 'gallery photo')} of "
        f"{counted(found.gallery_ids, 'individual')}, and "
        f"{counted(found.query_images, 'query', 'queries')} of {found.query_ids:,}."
    )
    for reason, rows in split.left_out.items():
        names = sorted(set(rows["identity"]) - {""})
        print(f"Left out {counted(len(rows), 'row')}: {reason}", end="")
        print(f" ({examples(names)})." if names else ".")


def download(
    name: Annotated[str, Argument(help="One of those that `wildmatch prepare status` lists.")],
    folder: Annotated[Path | None, Option("--from", help="Use this copy on disk.")] = None,
    out: Out = _SPLIT_FILE,
    force: flags.Force = False,
) -> None:
    """Fetch a published data set, build the paper's split, and compare it with the paper."""
    from wildmatch.datasets import downloads
    from wildmatch.datasets.published import find_dataset, statistics

    dataset = find_dataset(name)
    if folder and not folder.exists():
        raise InputError(f"{folder} does not exist. Name the folder that holds the data set.")
    print(f"Source: {dataset.source.url}\nLicence: {dataset.licence}\nCite: {dataset.citation}")
    if dataset.source.terms:
        print(dataset.source.terms)
    split = downloads.build_split(dataset, folder or downloads.download(dataset.source))
    _save(split, out, force)
    downloads.remember(dataset, out)

    found = statistics(split.photos)
    different = downloads.differences(dataset, found)
    rows = [
        [
            _STATISTIC_LABELS[key],
            _shown(key, getattr(found, key)),
            _shown(key, published),
            "differs" if key in different else "",
        ]
        for key, published in dataset.published.items()
    ]
    print_table([["", "here", "published", ""], *rows])
    if different:
        log.warning(
            "This is not the published split, so results will not compare with the paper's."
        )
    else:
        print("The statistics are the published ones.")


def status() -> None:
    """List the published data sets, and which are ready."""
    from wildmatch.datasets import downloads
    from wildmatch.datasets.published import DATASETS

    rows = [["Data set", "Protocol", "Status", "Split"]]
    for dataset in DATASETS:
        state, split_file = downloads.status(dataset)
        rows.append([dataset.name, dataset.protocol, state, str(split_file or "")])
    print_table(rows, align_right=False)


def stats(reading: flags.Reading, data: flags.Data = None, as_json: flags.AsJson = False) -> None:
    """Count a table's photos and individuals, as the paper does."""
    from wildmatch.datasets.published import statistics
    from wildmatch.io.names import full_names
    from wildmatch.io.photos import flanks
    from wildmatch.population.flanks import count_flanks

    photos = reading.load(data)
    photos.account.warn("name")
    found = statistics(photos)
    if as_json:
        sides = count_flanks(full_names(photos.table), flanks(photos))
        print(json.dumps(found._asdict() | ({"flanks": sides} if sides else {}), indent=2))
        return
    rows = [[_STATISTIC_LABELS[key], _shown(key, value)] for key, value in found._asdict().items()]
    asides = {
        "Unlabelled photos": (photos.table["identity"] == "").sum(),
        "In neither gallery nor queries": len(photos) - found.gallery_images - found.query_images,
    }
    print_table([*rows, *([label, f"{count:,}"] for label, count in asides.items() if count)])
    print_flanks(photos)


def _shown(key: str, value: float) -> str:
    return f"{value:.0%}" if key.endswith("share") else f"{value:,.1f}".removesuffix(".0")


flags.register(
    app, table, unseen_split, closed_split, time_split, open_split, encounters, download, status
)
