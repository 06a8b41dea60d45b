"""HotSpotter's flat_table.csv, which lies beside the database's folder `images`."""

from wildmatch.data.formats.places import found_under
from wildmatch.data.formats.translation import Translation
from wildmatch.data.formats.wbia import without_placeholders

TABLE = "flat_table.csv"
_BOX = "roi[tl_x  tl_y  w  h]"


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
