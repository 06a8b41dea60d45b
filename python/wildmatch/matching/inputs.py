"""Deciding which photos are the gallery and which are the queries."""

from pathlib import Path

from wildmatch.data.columns import GALLERY, QUERY
from wildmatch.data.loading import Data, as_photos
from wildmatch.data.photos import Photos, column, select, sides
from wildmatch.errors import InputError
from wildmatch.messages import counted, examples, log


def gallery_and_queries(
    data: Data, query: Data | None, leave_one_out: bool
) -> tuple[Photos, Photos]:
    photos = as_photos(data)
    if leave_one_out:
        if query is not None:
            raise InputError("--leave-one-out makes every photo a query. Leave out --query.")
        return photos, photos
    if query is not None:
        queries = as_photos(query)
        return _without_folder_of(queries, photos), queries

    gallery, queries = sides(photos)
    if not len(gallery) or not len(queries):
        raise InputError(
            f"{photos.source} has no {'queries' if len(gallery) else 'gallery'}. "
            "Name both with `wildmatch match GALLERY --query FOLDER`; or mark rows `database` and "
            "`query` in a `split` column; or make a split with `wildmatch prepare`; or add "
            "--leave-one-out."
        )
    if others := len(photos) - len(gallery) - len(queries):
        values = sorted(set(column(photos, "split")) - {GALLERY, QUERY})
        log.warning(
            f"Left out {counted(others, 'row')} whose split is neither gallery nor query "
            f"({examples(map(repr, values))})."
        )
    return gallery, queries


def _without_folder_of(queries: Photos, photos: Photos) -> Photos:
    """A folder of new photos inside the gallery's folder is not one more individual."""
    outer, inner = Path(photos.source).resolve(), Path(queries.source).resolve()
    if not (outer.is_dir() and outer in inner.parents):
        return photos
    inside = (photos.table["path"] + "/").str.startswith(f"{inner.relative_to(outer).as_posix()}/")
    return photos if inside.all() else select(photos, ~inside)


def note_unmatched_sides(gallery: Photos, queries: Photos) -> None:
    known = column(gallery, "viewpoint").str.casefold()
    asked = column(queries, "viewpoint").str.casefold()
    for side, other in (("left", "right"), ("right", "left")):
        if (known == other).all() and (count := (asked == side).sum()):
            log.warning(
                f"The gallery has no photo of a {side} side, and an animal's two sides share no "
                f"pattern, so {counted(count, 'query', 'queries')} of that side cannot be matched."
            )
