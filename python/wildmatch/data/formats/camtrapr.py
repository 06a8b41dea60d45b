"""The tables of camtrapR's `recordTable` and `recordTableIndividual`."""

from wildmatch.data.formats.places import found_under, in_folders
from wildmatch.data.formats.translation import Translation


def read_camtrapr(found: Translation) -> bool:
    if not (found.has("Directory", "FileName") and (found.has("Station") or found.has("Species"))):
        return False
    found.format = "camtrapR's record table"
    listed = in_folders(found.cells("Directory"), found.cells("FileName"))
    found.put("path", found_under(found.root, listed, found.source), "Directory + FileName")
    found.take("identity", "Individual", "metadata_Individual")
    found.take("date", "DateTimeOriginal")
    found.take("sex", "sex", "metadata_Sex")
    return True
