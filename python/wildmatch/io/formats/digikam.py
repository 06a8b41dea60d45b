"""Tags such as `individual|2`, which digiKam, Lightroom and Bridge write as XMP."""

from contextlib import suppress
from pathlib import Path

import pandas as pd
from defusedxml import ElementTree

from wildmatch.io.columns import simplified
from wildmatch.io.formats.translation import Translation
from wildmatch.io.images import open_photo
from wildmatch.io.names import AND
from wildmatch.messages import progress

# Each list of tags, and what parts the levels of a tag in it.
_LISTS = {
    "{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject": "|",
    "{http://www.digikam.org/ns/1.0/}TagsList": "/",
}
_GROUPS = {
    "identity": ["individual", "individuals", "individualid", "identity", "id"],
    "species": ["species"],
    "station": ["station"],
    "sex": ["sex"],
    "viewpoint": ["viewpoint", "flank", "side"],
}
_SAMPLE = 200


def read_tags(found: Translation) -> None:
    """For a folder's list of photos. Only if some of a sample have tags are all of them opened."""
    files = [found.root / path for path in found.table["path"]]
    if not any(map(_tags, files[:: len(files) // _SAMPLE + 1])):
        return
    each = []
    with progress("Reading tags", len(files)) as advance:
        for file in files:
            each.append(_tags(file))
            advance(1)
    cells = {
        name: pd.Series([_values(tags, groups) for tags in each], found.table.index, object)
        for name, groups in _GROUPS.items()
    }
    if not (is_tagged := cells["identity"] != "").any():
        return
    folders = found.table["identity"]
    found.format = "a folder with digiKam's tags"
    found.put("folder", folders, found.account.used.get("identity", ""))
    found.account.doubts.clear()  # They were about the folders.
    # Where the folders bear the same names, they also name the photos that have no tag.
    if (cells["identity"] == folders)[is_tagged].mean() > 0.5:
        cells["identity"] = cells["identity"].where(is_tagged, folders)
    for name, values in cells.items():
        if values.any():
            # Of two species or sides, it is not known which goes with the animal.
            own = values if name == "identity" else values.mask(values.str.contains(AND), "")
            found.put(name, own, f"the tag {_GROUPS[name][0]}")


def _values(tags: list[list[str]], groups: list[str]) -> str:
    named = (tag[-1] for tag in tags if any(simplified(level) in groups for level in tag[:-1]))
    return AND.join(dict.fromkeys(named))


def _tags(file: Path) -> list[list[str]]:
    """Each by its levels. A sidecar file wins over the photo's own."""
    sidecars = file.with_name(f"{file.name}.xmp"), file.with_suffix(".xmp")
    with suppress(Exception):  # A damaged photo is reported when its pixels are read.
        if sidecar := next(filter(Path.is_file, sidecars), None):
            packet = sidecar.read_bytes()
        else:
            with open_photo(file) as image:
                packet = image.info["xmp"]
        tree = ElementTree.fromstring(packet.strip(b"\0 \n"))
        for name, separator in _LISTS.items():
            if tags := [text for one in tree.iter(name) for text in one.itertext() if text.strip()]:
                return [[level.strip() for level in tag.split(separator)] for tag in tags]
    return []
