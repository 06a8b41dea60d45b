"""`wildmatch explain`: pictures of what a method sees."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from wildmatch.cli import flags
from wildmatch.cli.flags import flag, passing_on
from wildmatch.errors import InputError
from wildmatch.options import OF_DESCRIBING, Options

if TYPE_CHECKING:
    from wildmatch.io.photos import Photos

app = typer.Typer(help="Draw matched points, heat maps, or a map of photos.", no_args_is_help=True)

Table = Annotated[
    Path | None,
    Option("--data", help="The table or folder that names these photos, with boxes and masks."),
]
Out = Annotated[Path, Option(help="The PNG file to write.")]


@passing_on(
    "pair",
    "tuned",
    "mask",
    "device",
    matcher=flag(str | None, "Draw the matches of aliked, disk or loma."),
)
def pair(
    query: Annotated[str, Argument(help="A photo; with --data, its id or path there.")],
    candidate: Annotated[str, Argument(help="The photo to compare it with.")],
    reading: flags.Reading,
    data: Table = None,
    out: Out = Path("pair.png"),
    force: flags.Force = False,
    **given: Any,
) -> None:
    """Draw the matched keypoints of two photos."""
    from wildmatch.evaluation.explanations import matched_points
    from wildmatch.ui.report.explain_figures import plot_pair

    _check(force, out, query, candidate)
    table = reading.load(data) if data else None
    settings = Options(backbone="vlad", **given)
    found = matched_points([_named(name, table) for name in (query, candidate)], table, settings)
    plot_pair(found, [query, candidate], out)
    print(f"{len(found.strength)} matches, of total strength {found.strength.sum():.3g}, in {out}")


@passing_on("heatmap", "mask", "device", "threads")
def heatmap(
    photos: Annotated[list[str], Argument(help="Photos; with --data, their ids or paths there.")],
    reading: flags.Reading,
    data: Table = None,
    backbone: Annotated[
        list[str] | None, Option(help="One or several, side by side. By default dinov2-small.")
    ] = None,
    against: Annotated[
        str | None, Option(help="Show what makes them like this photo, not like themselves.")
    ] = None,
    out: Out = Path("heatmap.png"),
    force: flags.Force = False,
    **given: Any,
) -> None:
    """Draw where backbones look, by Score-CAM."""
    from wildmatch.evaluation.explanations import score_cam, views_of
    from wildmatch.models.resolving import open_backbone, open_models
    from wildmatch.search.planning import choose_plan, open_store
    from wildmatch.ui.report.explain_figures import plot_heat_maps

    _check(force, out, against, *photos)
    if len(photos) > 20:
        raise InputError(f"One picture holds 20 photos at most, not {len(photos)}. Name fewer.")
    table = reading.load(data) if data else None
    named = [_named(name, table) for name in [*photos, *filter(None, [against])]]
    names = ",".join(backbone or ["dinov2-small"]).split(",")
    models = [open_backbone(name, given["device"]) for name in names]
    store = open_store(plan := choose_plan(Options(backbone="vlad", **given)))
    views, cores = (
        [view.pixels for view in views_of(store, open_models(plan), named)],
        store.backend.threads,
    )
    maps = {
        model.name: [
            score_cam(model, v, views[-1] if against else v, cores) for v in views[: len(photos)]
        ]
        for model in models
    }
    plot_heat_maps(photos, views, maps, out)
    print(f"The heat maps are in {out}")


@passing_on("umap", *OF_DESCRIBING, "tuned")
def umap(
    input: flags.Input,
    out: Out = Path("umap.png"),
    force: flags.Force = False,
    **given: Any,
) -> None:
    """Draw a map of the photos' embeddings, coloured by individual."""
    from wildmatch.evaluation.explanations import umap_layout
    from wildmatch.io.photos import with_embeddings
    from wildmatch.io.tables import write_table
    from wildmatch.storage import check_output
    from wildmatch.ui.report.explain_figures import plot_layout

    _check(force, out)
    check_output(out.with_suffix(".places.csv"), b"path,id,identity,x,y", force, [input.data])
    settings = Options(**given)
    table, source = umap_layout(with_embeddings([input.photos()], settings.backbone)[0], settings)
    plot_layout(table, source, out)
    write_table(out.with_suffix(".places.csv"), table)
    print(f"The map is in {out}, and each photo's place in {out.with_suffix('.places.csv')}")


def _check(force: bool, out: Path, *inputs: object) -> None:
    from wildmatch.io.plots import DRAWN_BY_US
    from wildmatch.storage import check_output

    if out.suffix.lower() != ".png" or out.is_dir():
        raise InputError(f"The picture is a PNG file, and {out} is not. Use --out NAME.png.")
    check_output(out, DRAWN_BY_US.encode(), force, inputs)


def _named(name: str, table: "Photos | None") -> "Photos":
    from wildmatch.io.loading import load
    from wildmatch.io.photos import select

    if table is None:
        if len(photos := load(name)) > 1:
            raise InputError(f"{name} holds {len(photos):,} photos. Name one.")
        return photos
    for key in ("id", "path"):
        if len(rows := (table.table[key] == name).to_numpy().nonzero()[0]):
            return select(table, rows[:1])
    raise InputError(
        f"{table.source} has no photo {name!r}. Give its id, or its path as spelled there, such as "
        f"{table.table['path'].iloc[0]}."
    )


flags.register(app, pair, heatmap, umap)
