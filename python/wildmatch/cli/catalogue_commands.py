"""The commands that keep a catalogue, and hand it on."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import wildmatch
from wildmatch.cli import flags, printing
from wildmatch.cli.flags import OF_SCORING, flag, passing_on
from wildmatch.messages import counted

_SHOWN = 5


@passing_on(
    "enrol",
    "force",
    decisions=flag(
        list[Path] | None, "What report.html saved, besides the run's own. May be repeated."
    ),
    gallery=flag(Path | None, "Add to this table, not the run's gallery."),
)
def enrol(
    run: Annotated[
        Path,
        Argument(help="A run of `identify`, `match` or `check`. For --merge alone, a table."),
    ],
    merge: Annotated[
        list[str] | None, Option(help="Two names of one animal.", metavar="OLD=NEW")
    ] = None,
    out: Annotated[Path, Option(help="The table to write.")] = Path("gallery.csv"),
    **given: Any,
) -> None:
    """Write next season's gallery: the old one, and a run's photos under their names."""
    from wildmatch.io.names import full_names

    added = wildmatch.enrol(run, out, merge=merge or (), **given)
    print(
        f"Wrote {out}: the old gallery, and {counted(len(added), 'photo')} of "
        f"{counted(full_names(added).nunique(), 'individual')}."
    )
    if guesses := (added["confirmed"] == "no").sum():
        print(f"Guesses that nobody has confirmed: {guesses:,}")
    printing.print_flanks(wildmatch.load(out))


@passing_on(
    "check",
    *OF_SCORING,
    k=flag(str, "Candidates to score per photo, or all.", "--k"),
    preset=flag(str, "fast, accurate or auto."),
)
def check(input: flags.Input, output: flags.Output, **given: Any) -> None:
    """Find animals with two names, names with two animals, and misnamed photos."""
    from wildmatch.study.checks import SAME_ANIMAL, TWO_ANIMALS, WRONG_NAME

    findings = {
        SAME_ANIMAL: ("Names that seem to be one animal", "{identity} and {other_identity}"),
        WRONG_NAME: ("Photos that fit another name", "{path}: {other_identity}, not {identity}"),
        TWO_ANIMALS: ("Names that seem to be two animals", "{identity}: {path} and {other_path}"),
    }
    with output.folder("check") as folder:
        found = wildmatch.check(photos := input.photos(), folder, force=output.force, **given)
        for kind, (title, line) in findings.items():
            rows = found[found["kind"] == kind]
            print(f"{title}: {len(rows):,}")
            for row in rows[:_SHOWN].to_dict("records"):
                print(f"  {line.format(**row)}")
        printing.print_flanks(photos)
        print(f"All are in {folder / 'check.csv'}, best first.")
        printing.write_report(folder)
    print(f"Decide there, then: wildmatch enrol {printing.quoted(folder)} --decisions FILE")


@passing_on(
    "export",
    "force",
    "station_columns",
    occasion=flag(str, "The sampling period, such as 7d, or session for one in each session."),
    start=flag(str | None, "By default the day of the first set-up, or first record."),
    end=flag(str | None, "The last day. By default that of the last retrieval, or record."),
    stations=flag(
        list[Path] | None, "Positions and working days. Repeat it for a table of failures."
    ),
    sessions=flag(str | None, "The column of sessions, year or none. By default `session`."),
    covariates=flag(
        list[str] | None, "A column that describes individuals, or none. May be repeated."
    ),
    groups=flag(list[str] | None, "A column that forms MARK's groups, such as sex."),
    independence=flag(
        str | None, "Photos this close in time are one record. For count, 30min by default."
    ),
    flank=flag(str | None, "left or right for one side's photos, or apart for a file each."),
    habitat=flag(Path | None, "For secr's fit: GeoJSON polygons, or a table of a grid's x and y."),
    utc_offset=flag(str | None, "The cameras' time zone, for Camtrap DP: +02:00."),
    location=flag(str | None, "The locationID for Wildbook. By default each photo's station."),
    confirmed_only=flag(
        bool, "Whether a table's guesses count as names.", "--confirmed-only/--with-guesses"
    ),
)
def export(
    input: flags.Input,
    to: Annotated[str, Option(help="camtrapr, secr, mark, camtrap-dp, wildbook or folders.")],
    out: Annotated[Path, Option(help="The file or folder to write.")],
    detector_type: Annotated[
        str, Option("--detector", help="proximity, or count for every independent record.")
    ] = "proximity",
    **given: Any,
) -> None:
    """Write a labelled table as capture histories, for another program, or as folders."""
    from wildmatch.population import flanks

    done = wildmatch.export(input.load(input.data), out, to=to, detector=detector_type, **given)
    period = f", in {counted(done['occasions'], 'occasion')}" if done["occasions"] else ""
    individuals = counted(done["individuals"], "individual")
    print(f"{counted(done['photos'], 'photo')} of {individuals}{period}.")
    if len(done["sessions"]) > 1:
        counts = (f"{name}: {count:,}" for name, count in done["sessions"].items())
        print(f"Occasions of each session: {', '.join(counts)}")
    if done["time_intervals"]:
        print(f"Time intervals, in years: {' '.join(map(str, done['time_intervals']))}")
    if done["guesses"]:
        print(f"The names of {done['guesses']:,} are guesses that nobody has confirmed.")
    if done["flanks"]:
        print(flanks.about_flanks(done["flanks"]))
    for line in done["account"]:
        print(line)
    print(f"Wrote {', '.join(map(str, done['files']))}")
    for script in (file for file in done["files"] if file.suffix == ".R"):
        print(f"To load it in R: source({json.dumps(str(script))}, chdir = TRUE)")
