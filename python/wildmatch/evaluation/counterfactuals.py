"""`wildmatch.cfr`: does retrieval rest on the animal, or on what is around it?"""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from PIL import Image

from wildmatch.cache import Arrays
from wildmatch.errors import InputError
from wildmatch.features.describe import find_animals
from wildmatch.features.extractors import Extractor
from wildmatch.features.views import Foreground, Subject
from wildmatch.io.images import read_crop
from wildmatch.io.loading import Data, as_photos, source_of
from wildmatch.io.photos import Photos, animals, is_own, select, skipped_table
from wildmatch.io.tables import write_table
from wildmatch.messages import counted, log
from wildmatch.models.resolving import open_models
from wildmatch.models.segmenters import SEGMENTERS
from wildmatch.options import MACHINE, Options, option_names
from wildmatch.runs.folders import check_run_folder, files_of, writing_run
from wildmatch.runs.match_result import MatchResult
from wildmatch.runs.metrics import resampled
from wildmatch.search.index import Index
from wildmatch.search.inputs import capped, require_bearable
from wildmatch.search.planning import choose_plan, open_store, read_options
from wildmatch.search.run_search import Search
from wildmatch.storage import write_json, writing

VIEWS = ("full", "foreground", "background", "silhouette")
_LEAST_SHARE = 0.005  # Of the box or photo, that the animal and its background must each cover.
_EXAMPLES, _TILE = 4, 224
_OF_MASKING = "prompt", "strict", *option_names(MACHINE)


def cfr(
    data: Data,
    out: str | PathLike[str] | None = None,
    *,
    k: int | Literal["all"] = "all",
    outline_is_biometric: bool = False,
    other_encounters: bool = False,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """What cfr.json holds, which is written if `out` names a run folder.

    The options are those of `match`, but `k` is the whole gallery by default, and `mask` says where
    the views' masks come from. With `other_encounters`, a query's own encounter is barred.
    """
    settings = read_options({"k": k, **options})
    if is_own(settings.backbone) or settings.candidates is not None:
        raise InputError("cfr must see each view's pixels. Name a backbone, and no candidates.")
    if settings.mask not in ("auto", *SEGMENTERS):
        raise InputError("cfr needs an outline of each animal. Use --mask auto, sam2 or sam3.")
    if out is not None:
        check_run_folder(Path(out), force, files_of("cfr"), [source_of(data)])
    given = as_photos(data)
    labelled = select(given, given.table["identity"] != "")
    _require_pairs(labelled, "labelled photos")
    k = 1 if settings.preset == "global" else settings.k
    require_bearable(len(labelled), capped([k], len(labelled))[0])
    photos, skipped, masks = _with_accepted_masks(labelled, settings)
    _require_pairs(photos, "photos with an accepted mask")

    # Only pixels may tell the photos apart.
    table = photos.table.drop(columns=["viewpoint", "species"], errors="ignore")
    photos = replace(
        photos, table=table if other_encounters else table.assign(encounter=table["id"])
    )
    plan, outcomes = choose_plan(replace(settings, mask="none", leave_one_out=True)), {}
    for view in VIEWS:
        log.info(f"The {view} view.")
        shown = replace(photos, shown=view)
        result = Search(shown, shown, plan, [k]).run(Index.of(shown, plan), calibrate=False)[0]
        if view == "full":  # The other views are ranked by the stages that this one used.
            record, outcomes = result.record, _chances(result)
            plan = replace(plan, stages=tuple(record["settings"]["stages"]), is_automatic=False)
        outcomes[view] = result.is_right

    found = _summarised(pd.DataFrame(outcomes), outline_is_biometric)
    found |= {"other_encounters": other_encounters, "masks": masks, "photos": len(photos)}
    found |= {"no_accepted_mask": len(skipped), "unlabelled": len(given) - len(labelled)}
    if out is not None:
        with writing_run(Path(out), record | {"command": "cfr", "seconds": {}}, force):
            write_json(Path(out, "cfr.json"), found)
            write_table(Path(out, "skipped.csv"), skipped)
            _draw_views(photos, Path(out, "views.png"))
    return found


def profile(rates: Any, outline_is_biometric: bool) -> tuple[np.ndarray, np.ndarray]:
    """CFR and SSI, from `chance` and each view's Retrieval@1. NaN where one is undefined."""
    chance = np.asarray(rates["chance"], float)
    full, animal, scene, outline = (np.maximum(np.asarray(rates[v]) - chance, 0) for v in VIEWS)
    shortcut = scene if outline_is_biometric else np.maximum(scene, outline)
    with np.errstate(divide="ignore", invalid="ignore"):
        ssi = np.where(full > 0, np.minimum(shortcut / full, 1), np.nan)
        return np.minimum(full, animal) / (1 - chance), ssi


def reading_of(found: dict[str, Any]) -> str:
    """Two plain sentences."""
    shortcut = "surroundings" + ("" if found["outline_is_biometric"] else " or outline")
    first = "The full photos are matched no better than by chance, so there is nothing to explain."
    if found["ssi"] is not None:
        first = (
            f"The animal alone finds the right individual for {found['foreground']:.0%} of the "
            f"photos, against {found['full']:.0%} with the whole picture, and its {shortcut} alone "
            f"recover {found['ssi']:.0%} of the whole picture's lead over chance."
        )
    return (
        f"{first} This shows which views are enough to identify these animals with this method, "
        "not what the method relied on in any one match."
    )


def _require_pairs(photos: Photos, kind: str) -> None:
    names = photos.table["identity"]
    if names.nunique() < 2 or not names.duplicated().any():
        raise InputError(
            f"cfr needs two individuals or more, one of them in two photos, and {photos.source} "
            f"has {len(photos):,} {kind} of {counted(names.nunique(), 'individual')}. Add more."
        )


def _with_accepted_masks(photos: Photos, settings: Options) -> tuple[Photos, pd.DataFrame, str]:
    """Also those left out, and where the masks came from."""
    source = "given" if settings.mask == "auto" else settings.mask
    mask = "centre" if source == "given" else source
    viewing = Options(backbone="vlad", mask=mask, **settings.values(_OF_MASKING))
    store, models = open_store(plan := choose_plan(viewing)), open_models(plan)
    found, entries = store.get_readable(_MaskShare(), find_animals(store, models, photos))
    shares = {
        row: one["share"].item() for row, one in zip(found.rows.tolist(), entries, strict=True)
    }
    if source == "given" and shares and np.isnan(list(shares.values())).all():
        log.info(f"{photos.source} has no masks, so SAM 2.1 makes them.")
        return _with_accepted_masks(photos, replace(settings, mask="sam2"))
    if source != "given":
        masks = np.full(len(photos), "", object)
        masks[found.rows] = [one.animal.mask for one in found.subjects]
        photos = replace(photos, table=photos.table.assign(mask=masks))
    reasons = dict(found.skipped) | {
        row: "it has no mask" if np.isnan(share) else f"its mask covers {share:.1%} of it"
        for row, share in shares.items()
        if not _LEAST_SHARE <= share <= 1 - _LEAST_SHARE
    }
    kept = np.setdiff1d(np.arange(len(photos)), list(reasons))
    return select(photos, kept), skipped_table(photos.table, reasons), source


@dataclass(frozen=True)
class _MaskShare(Extractor):
    name, activity = "mask share", "Checking masks"

    def read(self, subject: Subject, foreground: Foreground) -> Arrays:
        inside = read_crop(subject.animal, 256, whole=True).mask
        return {"share": np.array([np.nan if inside is None else inside.mean()], np.float32)}


def _chances(result: MatchResult) -> dict[str, pd.Series]:
    table, exclusion = result.outcomes.table, result.exclusion
    assert exclusion
    if table.empty:
        raise InputError(
            "No individual has two different photos in different encounters. Add some, or leave "
            "out --other-encounters."
        )
    allowed = [(~exclusion.barred(row)).sum() for row in table.index]
    return {"identity": table["identity"], "chance": table["relevant"] / allowed}


def _summarised(outcomes: pd.DataFrame, outline_is_biometric: bool) -> dict[str, Any]:
    """The intervals resample individuals, the same ones in all four views."""
    individuals = outcomes.groupby("identity")
    sums, sizes = individuals.sum().astype(float), individuals.size().to_numpy()
    counts = np.vstack([np.ones(len(sizes)), resampled(len(sizes))])
    values = {name: counts @ sums[name].to_numpy() / (counts @ sizes) for name in sums}
    values["cfr"], values["ssi"] = profile(values, outline_is_biometric)
    values["ssi_outline_is_shortcut"] = profile(values, False)[1]
    values["ssi_outline_is_biometric"] = profile(values, True)[1]
    defined = {name: draws for name, draws in values.items() if not np.isnan(draws[0])}
    return {
        **{name: float(defined[name][0]) if name in defined else None for name in values},
        "intervals": {n: np.nanquantile(d, [0.025, 0.975]).tolist() for n, d in defined.items()},
        "outline_is_biometric": outline_is_biometric,
        "queries": len(outcomes),
    }


def _draw_views(photos: Photos, path: Path) -> None:
    """A row per example, and a column per view."""
    rows = np.unique(np.linspace(0, len(photos) - 1, _EXAMPLES).astype(int))
    step = _TILE + 6
    sheet = Image.new("RGB", (len(VIEWS) * step, len(rows) * step), "white")
    for row, animal in enumerate(animals(select(photos, rows))):
        for place, view in enumerate(VIEWS):
            tile = Image.fromarray(read_crop(replace(animal, shown=view), _TILE).pixels)
            corner = np.array([place, row]) * step + (step - np.array(tile.size)) // 2
            sheet.paste(tile, tuple(corner.tolist()))
    with writing(path) as temporary:
        sheet.save(temporary, "PNG")
