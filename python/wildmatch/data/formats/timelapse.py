"""The table that Timelapse exports."""

from wildmatch.data.formats.places import found_under, in_folders
from wildmatch.data.formats.translation import Translation


def read_timelapse(found: Translation) -> bool:
    if not found.has("File", "RelativePath"):
        return False
    found.format = "Timelapse's table"
    listed = in_folders(found.cells("RelativePath"), found.cells("File"))
    # Its folders are memory cards, whose files all have the same names.
    paths = found_under(found.root, listed, found.source, moved=False)
    found.put("path", paths, "RelativePath + File")
    return True
