"""The commands that turn a catalogue into what a project reports."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import wildmatch
from wildmatch.cli import flags
from wildmatch.cli.flags import flag, passing_on

_OF_THE_SURVEY = {
    "stations": flag(Path | None, "A table of the stations. A study has its own."),
    "habitat": flag(Path | None, "GeoJSON polygons, or a table of a grid's x and y."),
    "occasion": flag(str, "The sampling period."),
    "detection": flag(str, "halfnormal, exponential, or auto to choose by AIC."),
    "start": flag(str | None, "By default the day of the first set-up, or first record."),
    "end": flag(str | None, "The last day. By default that of the last retrieval, or record."),
    "sessions": flag(str | None, "The column of sessions, year, or none. By default `session`."),
    "draws": flag(int, "How many plausible catalogues of a study to fit."),
    "seed": flag(int, "Draws other catalogues."),
}


@passing_on("estimate", "force", **_OF_THE_SURVEY)
def estimate(
    reading: flags.Reading,
    data: Annotated[Path, Argument(help="A study, or a table of named photos or of captures.")],
    out: Annotated[Path | None, Option(help="The folder for estimate.json.")] = None,
    **given: Any,
) -> None:
    """Estimate each session's density, allowing for doubt about who is who."""
    from wildmatch.population.capture_tables import load_captures
    from wildmatch.study.estimate_survey import FILE

    print_estimates(wildmatch.estimate(load_captures(data, reading.load), out, **given))
    if out:
        print(f"Wrote {out / FILE}")


def print_estimates(found: dict[str, Any]) -> None:
    from wildmatch.population.estimates import in_words

    for one in found["sessions"]:
        print(f"Session {one['session']}: " + "\n  ".join(in_words(one)))
