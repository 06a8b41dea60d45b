"""Fetching a published data set, and building the paper's split of it."""

import json
import shutil
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

from wildmatch.datasets.protocols import Split, closed_split, time_split, unseen_split
from wildmatch.datasets.published import Dataset, Source, Statistics, statistics
from wildmatch.errors import InputError
from wildmatch.io.columns import GALLERY, QUERY
from wildmatch.io.loading import load, table_in
from wildmatch.io.photos import column, locate
from wildmatch.messages import log
from wildmatch.shell import command_for_extra
from wildmatch.storage import cache_folder, write_json

_CREDENTIALS = (
    "Create an API token at https://www.kaggle.com/settings and set KAGGLE_API_TOKEN to it"
)
_BY_HAND = "or download it in a browser and add --from FOLDER"


def download(source: Source) -> Path:
    try:
        import kagglehub
        from kagglehub import config, exceptions
    except ImportError:
        raise InputError(
            f"Downloads need an extra. Install it, {_BY_HAND}. To install it, run: "
            f"{command_for_extra('download')}"
        ) from None
    _require_room(source, Path(config.get_cache_folder()))
    fetch = kagglehub.competition_download if source.is_competition else kagglehub.dataset_download
    try:
        with redirect_stdout(sys.stderr):
            return Path(fetch(source.handle))
    except (exceptions.UnauthenticatedError, exceptions.CredentialError):
        problem = f"Kaggle needs your credentials. {_CREDENTIALS}"
    except (exceptions.BackendError, exceptions.DataCorruptionError, OSError, ValueError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status == 403 and source.is_competition:
            problem = f"Kaggle refused. Sign in and accept the rules at {source.url}/rules"
        elif status in (401, 403):
            problem = f"Kaggle refused your credentials. {_CREDENTIALS}"
        else:
            problem = f"The download failed ({error}). Check the network and free disk space, retry"
    raise InputError(f"{source.url} was not fetched. {problem}, {_BY_HAND}.")


def _require_room(source: Source, cache: Path) -> None:
    """kagglehub keeps the archive until it has unpacked it, and photos hardly compress."""
    if source.is_competition:
        folder, pattern = cache / "competitions", source.handle
    else:
        folder, pattern = cache / "datasets" / source.handle, "*"
    if any(folder.glob(f"{pattern}.complete")):
        return
    begun = sum(file.stat().st_size for file in folder.glob(f"{pattern}.archive"))
    size, needed = source.megabytes / 1e3, 2 * source.megabytes / 1e3 - begun / 1e9
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free / 1e9
    plan = (
        f"The download is about {size:.1f} GB. With its unpacked copy it needs {needed:.1f} GB in "
        f"{cache}, where {free:.1f} GB are free."
    )
    if free < needed:
        raise InputError(
            f"{plan} Make room, set KAGGLEHUB_CACHE to a folder on a larger disk, {_BY_HAND}."
        )
    log.info(plan)


def build_split(dataset: Dataset, folder: Path) -> Split:
    # An archive may unpack into a folder of its own.
    places = [folder, *sorted(folder.glob("*/"))]
    table = folder if folder.is_file() else next(filter(None, map(table_in, places)), None)
    if table is None:
        raise InputError(
            f"{folder} holds no metadata table. Name the unpacked {dataset.source.url}"
        )
    where = {"dataset": dataset.subset} if dataset.subset else {}
    photos = load(
        table, where=where, split_column=dataset.split_column, day_first=dataset.day_first
    )
    if dataset.protocol == "closed-split":
        return closed_split(photos)
    if dataset.protocol == "time-split":
        return time_split(photos, use_exif=False)  # The paper leaves out the table's undated rows.
    if dataset.protocol == "unseen-split":
        return unseen_split(photos, dataset.split_column)
    split = Split("published", photos, {"split_column": dataset.split_column or "split"})
    split.leave_out(~column(photos, "split").isin([GALLERY, QUERY]), "in neither part")
    return split.assign(column(split.photos, "split") == QUERY, "Check that the table is whole.")


def differences(dataset: Dataset, found: Statistics) -> list[str]:
    """The published statistics that these are not. The paper rounds shares and medians."""
    slack = {"top10_share": 0.005, "single_share": 0.005, "median": 0.5}
    return [
        name
        for name, published in dataset.published.items()
        if abs(getattr(found, name) - published) > slack.get(name, 0) + 1e-9
    ]


def _record(dataset: Dataset) -> Path:
    return cache_folder() / "datasets" / f"{dataset.name}.json"


def remember(dataset: Dataset, split_file: Path) -> None:
    write_json(_record(dataset), {"format": 1, "split": str(split_file.resolve())})


def status(dataset: Dataset) -> tuple[str, Path | None]:
    """How the data set stands, and where its split is."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        split_file = Path(json.loads(_record(dataset).read_bytes())["split"])
        photos = load(split_file)
        if None in locate(photos):
            return "photos missing", split_file
        if differences(dataset, statistics(photos)):
            return "ready, but not as published", split_file
        return "ready", split_file
    return "not prepared", None
