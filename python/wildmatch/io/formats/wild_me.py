"""The annotations of Wild Me's programs: WBIA, MiewID and HotSpotter."""

from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.io.columns import SPELLINGS
from wildmatch.io.formats.detector_json import NO_ANIMALS, species_in
from wildmatch.io.formats.translation import Translation
from wildmatch.io.paths import found_under
from wildmatch.io.tables import as_text

_IMAGE_KEYS = "file_name", "datetime", "date_captured", "location", "seq_id"

TABLE = "flat_table.csv"
_BOX = "roi[tl_x  tl_y  w  h]"


def without_placeholders(names: pd.Series) -> pd.Series:
    """HotSpotter and its heirs call an unknown animal ____, at times with a number."""
    return names.mask(names.str.fullmatch(r"____\d*"), "")


def read_miewid(found: Translation) -> bool:
    has_box = found.has("x", "y", "w", "h") or found.has("bbox", "theta")
    if not (has_box and found.has("name")) or any(map(found.has, SPELLINGS["identity"])):
        return False
    listed = found.cells("file_path", "path", "file_name")
    if not listed.any():
        return False
    found.format = "MiewID's table"
    paths = found_under(found.root, listed, found.source)
    found.put("path", paths, str(listed.name))
    found.put("identity", without_placeholders(found.cells("name")), "name")
    return True


def read_coco(content: dict[str, Any], path: Path, root: Path | None) -> Translation:
    images = {image["id"]: image for image in content["images"]}
    categories = {one["id"]: one["name"] for one in content.get("categories", [])}
    rows = [
        {key: value for key, value in one.items() if key not in ("id", "image_id")}
        | {key: value for key, value in images[one["image_id"]].items() if key in _IMAGE_KEYS}
        | {"category": categories.get(one.get("category_id"), "")}
        for one in content["annotations"]
    ]
    table = pd.DataFrame(rows, range(1, len(rows) + 1), dtype=object).map(as_text).astype(object)
    home = path.absolute().parent
    root = root or (home.parent if home.name == "annotations" else home)
    found = Translation(table, str(path), root, "a COCO file")
    others = {key for image in images.values() for key in image} - {"id", *_IMAGE_KEYS}
    found.account.unused += [f"the images' `{key}`" for key in sorted(others)]
    found.read.add("category_id")
    if found.has("theta") or found.has("segmentation_bbox"):  # Its outline is only the box again.
        found.format = "WBIA's COCO file"
        found.table = table.drop(columns=["segmentation", "segmentation_bbox"], errors="ignore")
    kinds = found.cells("category").str.casefold()
    found.leave_out(kinds.where(kinds.isin(NO_ANIMALS), ""))

    listed = found.cells("file_name")
    # As in annotations/instances_train2022.json and images/train2022.
    if (root / (folder := f"images/{path.stem.removeprefix('instances_')}")).is_dir():
        listed = f"{folder}/" + listed
    found.put("path", found_under(root, listed, found.source), "file_name")
    if found.has("name"):
        found.put("identity", without_placeholders(found.cells("name")), "name")
    if not found.has("species"):
        found.put("species", found.cells("category").map(species_in), "category")
    found.take("date", "datetime", "date_captured")
    found.take("station", "location")
    found.take("encounter", "seq_id")
    return found


def read_hotspotter(found: Translation) -> bool:
    if not found.has("Image", "Name", _BOX):
        return False
    found.format = "HotSpotter's flat table"
    listed = found.cells("Image").str.replace("\\", "/")
    is_relative = ~listed.str.match(r"/|\w:|images/|$")
    listed = listed.mask(is_relative, "images/" + listed)
    found.put("path", found_under(found.root, listed, found.source), "Image")
    found.put("identity", without_placeholders(found.cells("Name")), "Name")
    corner_and_size = found.cells(_BOX).map(lambda cell: ", ".join(cell.strip("[] ").split()))
    found.put("bbox", "[" + corner_and_size + "]", _BOX)
    return True
