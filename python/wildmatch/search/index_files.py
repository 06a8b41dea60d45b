"""A saved index: index.json with its plan, and the cached results that its gallery rests on.

The results keep their cache keys. So whatever a later version would compute differently is simply
not found, and is worked out again from the photos.
"""

import json
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.cache import Entry, Shard
from wildmatch.errors import InputError
from wildmatch.features.store import FeatureStore
from wildmatch.features.views import Hashes
from wildmatch.io.paths import relative_path
from wildmatch.io.photos import Photos
from wildmatch.models.tuned import CARD, WEIGHTS, TunedModel
from wildmatch.options import OWN, Plan
from wildmatch.search.fitting import key_of_code
from wildmatch.search.planning import OF_MATCH, choose_plan, open_store, read_options, with_stages
from wildmatch.search.presets import PRESETS, scores_keypoints
from wildmatch.search.stages.glue import Glue
from wildmatch.storage import parse_json, read_json, require_writable, writing

_KIND, _FORMAT = "index", 2
_MANIFEST, _RESULTS = "index.json", "results"
_BYTES_PER_SHARD = 2**26  # Large enough for the cache to map it, and not to read it whole.
_OUR_FILE = re.compile(r"(results/[\w-]+/[0-9a-f]{32}\.shard|tuned/[0-9a-f]{16}/model\.\w+)")
_FITS_OF_FORMAT_1 = "results/fits-2b80c1c5a25aaf51/"  # Any others are of other scores.


def check_folder(folder: Path, force: bool) -> None:
    require_writable(folder)
    if (folder / _MANIFEST).exists():
        read_json(folder / _MANIFEST, _KIND, _FORMAT)  # Another program's is never replaced.
        if not force:
            raise InputError(
                f"{folder} holds an index already. Choose another, or give force=True."
            )


def write(
    folder: Path,
    photos: Photos,
    plan: Plan,
    models: Mapping[str, TunedModel],
    hashes: Mapping[int, Hashes],
    results: Mapping[str, Mapping[int, Entry]],
) -> None:
    """index.json is replaced last, so a kill leaves the earlier index or the new one."""
    manifest, files = folder / _MANIFEST, []
    before = read_json(manifest, _KIND, _FORMAT).get("files", []) if manifest.exists() else []
    for label, entries in results.items():
        items = list(entries.items())
        sample = [entry for _, entry in items[:: len(items) // 64 + 1]]
        each = np.mean([sum(array.nbytes for array in entry.values()) for entry in sample])
        count = int(_BYTES_PER_SHARD // (each + 1)) + 1
        for start in range(0, len(items), count):
            shard = Shard.of(dict(items[start : start + count]))
            files.append(shard.write(folder / _RESULTS / label))
    tuned = {f"tuned/{model.sha256[:16]}": model.folder for model in models.values()}
    for copy, name in ((copy, name) for copy in tuned for name in (WEIGHTS, CARD)):
        files.append(folder / copy / name)
        with writing(files[-1]) as temporary:
            shutil.copyfile(tuned[copy] / name, temporary)

    own = None
    if photos.embeddings is not None:
        values = photos.embeddings.loc[photos.table.index].to_numpy()
        plan = replace(plan, backbone=OWN)
        files.append(own := Shard.of({0: {"embeddings": values}}).write(folder / _RESULTS / "own"))
    content: dict[str, Any] = {
        "kind": _KIND,
        "format": _FORMAT,
        "plan": replace(plan, tuned=list(tuned)).to_json(),
        "root": relative_path(photos.root, folder),
        "source": photos.source,
        "day_first": photos.day_first,
        "table": photos.table.to_dict("split"),
        "hashes": hashes,
        "embeddings": own and own.relative_to(folder).as_posix(),
        "files": [file.relative_to(folder).as_posix() for file in files],
    }
    with writing(manifest) as temporary:
        temporary.write_text(json.dumps(content), "ascii")
    for name in filter(_OUR_FILE.fullmatch, set(before) - set(content["files"])):
        with suppress(OSError):  # Windows keeps a file that is mapped.
            (folder / name).unlink()
            (folder / name).parent.rmdir()


def read(
    folder: Path, root: str | PathLike[str] | None, changes: dict[str, Any]
) -> tuple[Photos, Plan, FeatureStore, dict[int, Hashes]]:
    content = read_json(folder / _MANIFEST, _KIND, _FORMAT)
    for name in changes.keys() - set(OF_MATCH):
        raise TypeError(f"There is no option {name!r}. The options are: {', '.join(OF_MATCH)}.")
    try:
        table, own = pd.DataFrame(**content["table"], dtype=object), None
        if content["embeddings"]:
            values = Shard.read(folder / content["embeddings"]).entries()[0]["embeddings"]
            own = pd.DataFrame(values := np.array(values), table.index)
            changes = {"backbone": values} | changes
        home = Path(root).absolute() if root else (folder / content["root"]).resolve()
        photos = Photos(table, home, str(content["source"]), content["day_first"], own)
        hashes = {int(row): (file, mask) for row, (file, mask) in content["hashes"].items()}
        if not (
            table[["path", "id", "identity"]].size
            and all(type(c) is str for c in table.to_numpy().flat)
        ):
            raise ValueError("its table is not text")
        if not all(0 <= row < len(table) for row in hashes):
            raise ValueError("its hashes are of another table")
        stored = content["plan"] if content["format"] > 1 else _plan_of_format_1(content, folder)
        stored["tuned"] = [str(folder / name) for name in stored["tuned"]]
        options = read_options(changes | {"plan": stored})
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{folder / _MANIFEST} is damaged ({error}). Build the index again."
        ) from None
    plan = choose_plan(options)
    if content["format"] == 1 and plan.k != stored["k"]:
        plan = replace(plan, fit=None)
    return photos, plan, open_store(plan, folder / _RESULTS), hashes


def _plan_of_format_1(content: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Format 1 held the options. What was fitted lay among the results, as JSON."""
    plan = Plan(**{name: value for name, value in content["options"].items() if name in OF_MATCH})
    if content["embeddings"]:
        plan = replace(plan, backbone=OWN)
    plan = with_stages(plan)
    found = [
        parse_json(entry["bytes"].tobytes().replace(b'"rarities"', b'"knots"'))
        for name in content["files"]
        if name.startswith(_FITS_OF_FORMAT_1) and (folder / name).exists()
        for entry in Shard.read(folder / name).entries().values()
    ]
    # The first stage's own fit may lie beside that of all stages, which has more units.
    fits = sorted((one for one in found if isinstance(one, dict)), key=lambda f: len(f["units"]))
    fit = fits[-1] if fits else None
    if fit and Glue.name in fit["weights"]:  # On a GPU, `auto` weighs the matcher too.
        plan = replace(plan, stages=tuple(stage.name for stage in PRESETS[plan.preset][1:]))
    if scores_keypoints(plan.preset) and not (plan.rotations or plan.upright):
        # It turned every query if a tenth of the gallery's sure matches were turned.
        share = next((one for one in found if isinstance(one, float)), 0)
        plan = replace(plan, turning="always" if share >= 0.1 else "if unclear")
    # It stored no key with its fit, and another could not be made without the photos.
    return replace(plan, fit=fit, fitted_on=key_of_code()).to_json()
