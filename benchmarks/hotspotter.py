"""HotSpotter's top-1 on a table with `path`, `identity` and `split`, from a cold start.

It runs in an environment of its own, which has `ibeis[headless]==2.6.0` and not wildmatch.
"""

import csv
import sys
import tempfile
from pathlib import Path

import ibeis


def top1(table, folder):
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    database = ibeis.opendb(dbdir=folder, allow_newdir=True, make_backups=False)
    images = database.add_images([str(table.parent / r["path"]) for r in rows], auto_localize=False)
    # It keeps one of each set of identical files.
    rows = dict(zip(images[::-1], rows[::-1], strict=True))
    is_query = [row["split"] in ("query", "test") for row in rows.values()]
    names = [
        "____" if asked else f"n{row['identity']}"
        for row, asked in zip(rows.values(), is_query, strict=True)
    ]
    boxes = [(0, 0, *size) for size in database.get_image_sizes(list(rows))]
    photos = database.add_annots(list(rows), boxes, name_list=names)
    who = {photo: row["identity"] for photo, row in zip(photos, rows.values(), strict=True)}
    queries = [photo for photo, asked in zip(photos, is_query, strict=True) if asked]
    found = database.query_chips(queries, sorted(set(photos) - set(queries)))
    return sum(who[one.qaid] in map(who.get, one.get_top_aids(1)) for one in found) / len(found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(f"top1={top1(Path(sys.argv[1]), str(Path(scratch, 'database')))}")
