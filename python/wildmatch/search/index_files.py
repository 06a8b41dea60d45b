"""A saved index: index.json, and the cached results that its gallery rests on.

The results keep their cache keys. So whatever a later version would compute differently is simply
not found, and is worked out again from the photos.
"""

import json
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.cache import Entry, Shard
from wildmatch.errors import InputError
from wildmatch.features.views import Hashes
from wildmatch.io.manifests import relative_path
from wildmatch.io.photos import Photos
from wildmatch.models.backbones import OWN_FUNCTION
from wildmatch.models.matcher import Matcher
from wildmatch.models.registry import MODELS
from wildmatch.models.tuned import BACKBONE, CARD, WEIGHTS
from wildmatch.search.options import Options
from wildmatch.search.setup import Setup
from wildmatch.storage import read_json, require_writable, writing

_KIND, _FORMAT = "index", 1
_MANIFEST, _RESULTS, _OWN_MATCHER = "index.json", "results", "own"
_BYTES_PER_SHARD = 2**26  # Large enough for the cache to map it, and not to read it whole.
_OUR_FILE = re.compile(r"(results/[\w-]+/[0-9a-f]{32}\.shard|tuned/[0-9a-f]{16}/model\.\w+)")
_OF_THIS_MACHINE = "backend", "device", "threads", "candidates", "leave_one_out"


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
    setup: Setup,
    hashes: Mapping[int, Hashes],
    results: Mapping[str, Mapping[int, Entry]],
) -> None:
    """index.json is replaced last, so a kill leaves the earlier index or the new one."""
    manifest, models, files = folder / _MANIFEST, setup.models, []
    before = read_json(manifest, _KIND, _FORMAT).get("files", []) if manifest.exists() else []
    for label, entries in results.items():
        items = list(entries.items())
        sample = [entry for _, entry in items[:: len(items) // 64 + 1]]
        each = np.mean([sum(array.nbytes for array in entry.values()) for entry in sample])
        count = int(_BYTES_PER_SHARD // (each + 1)) + 1
        for start in range(0, len(items), count):
            shard = Shard.of(dict(items[start : start + count]))
            files.append(shard.write(folder / _RESULTS / label))
    tuned = {f"tuned/{model.sha256[:16]}": model.folder for model in models.tuned.values()}
    for copy, name in ((copy, name) for copy in tuned for name in (WEIGHTS, CARD)):
        files.append(folder / copy / name)
        with writing(files[-1]) as temporary:
            shutil.copyfile(tuned[copy] / name, temporary)

    options = {n: v for n, v in setup.options.recorded().items() if n not in _OF_THIS_MACHINE}
    options["tuned"] = list(tuned)
    if isinstance(setup.options.matcher, Matcher):
        options["matcher"] = _OWN_MATCHER
    # What `auto` chose stays chosen, even where better weights turn up later.
    if options["backbone"] == "auto" and BACKBONE not in models.tuned:
        options["backbone"] = models.backbone_name
    elif (
        models.backbone and options["backbone"] not in MODELS and Path(options["backbone"]).is_dir()
    ):
        options["backbone"] = str(Path(options["backbone"]).absolute())
    if options["mask"] == "auto" and not models.estimator:
        options["mask"] = "centre"
    own = None
    if photos._embeddings is not None:
        values = photos._embeddings.loc[photos.table.index].to_numpy()
        files.append(own := Shard.of({0: {"embeddings": values}}).write(folder / _RESULTS / "own"))
    content: dict[str, Any] = {
        "kind": _KIND,
        "format": _FORMAT,
        "options": options,
        "root": relative_path(photos.root, folder),
        "source": photos.source,
        "day_first": photos._day_first,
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
) -> tuple[Photos, Setup, dict[int, Hashes]]:
    content = read_json(folder / _MANIFEST, _KIND, _FORMAT)
    Options.of(changes)
    try:
        table, own = pd.DataFrame(**content["table"], dtype=object), None
        names = {one.name for one in fields(Options)}
        options = {name: value for name, value in content["options"].items() if name in names}
        options["tuned"] = [folder / name for name in options["tuned"]]
        if content["embeddings"]:
            options["backbone"] = np.array(
                Shard.read(folder / content["embeddings"]).entries()[0]["embeddings"]
            )
            own = pd.DataFrame(options["backbone"], table.index)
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
        if (options | changes)["matcher"] == _OWN_MATCHER:
            raise InputError(
                f"{folder} was built with a matcher of your own. Give it as `matcher`."
            )
        if str((options | changes)["backbone"]) == OWN_FUNCTION:
            raise InputError(f"{folder} was built with a function of yours. Give it as `backbone`.")
        chosen = Options(**options | changes)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{folder / _MANIFEST} is damaged ({error}). Build the index again."
        ) from None
    return photos, Setup.of(chosen, folder / _RESULTS), hashes
