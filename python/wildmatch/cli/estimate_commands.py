"""The commands that turn a catalogue into what a project reports."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import wildmatch
from wildmatch.cli import flags, printing
from wildmatch.cli.flags import flag, passing_on
from wildmatch.errors import InputError

_OF_THE_SURVEY = {
    "habitat": flag(Path | None, "GeoJSON polygons, or a table of a grid's x and y."),
    "occasion": flag(str, "The sampling period."),
    "detection": flag(str, "halfnormal, exponential, or auto to choose by AIC."),
    "start": flag(str | None, "By default the day of the first set-up, or first record."),
    "end": flag(str | None, "The last day. By default that of the last retrieval, or record."),
    "sessions": flag(str | None, "The column of sessions, year, or none. By default `session`."),
}


@passing_on(
    "estimate",
    "force",
    "station_columns",
    stations=flag(list[Path] | None, "Positions and working days. A study has its own."),
    **_OF_THE_SURVEY,
    draws=flag(int, "How many plausible catalogues of a study to fit."),
    seed=flag(int, "Draws other catalogues."),
)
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


@passing_on(
    "write_survey_report",
    "force",
    **_OF_THE_SURVEY,
    session=flag(str | None, "Estimate only this session."),
    species=flag(str | None, "Estimate only this species."),
    coordinates=flag(bool, "List the stations' positions, which help poachers.", "--coordinates"),
)
def report(
    folder: Annotated[Path, Argument(help="A study, or the folder of a run.")],
    out: Annotated[Path | None, Option(help="A study's page. By default ./survey.html.")] = None,
    **given: Any,
) -> None:
    """Write a study's survey as one page to print, or a run's report.html again."""
    from wildmatch.study.store.database import is_study

    if is_study(folder):
        print(f"Wrote {wildmatch.write_survey_report(folder, out or 'survey.html', **given)}")
    elif out:
        raise InputError(f"{folder} is not a study. For a run's report, leave out --out.")
    else:
        printing.write_report(folder)


def print_estimates(found: dict[str, Any]) -> None:
    from wildmatch.population.estimates import in_words

    for one in found["sessions"]:
        print(f"Session {one['session']}: " + "\n  ".join(in_words(one)))
