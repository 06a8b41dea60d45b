"""The commands that keep a study."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import wildmatch
from wildmatch.cli import flags, printing
from wildmatch.cli.flags import OF_SCORING, flag, passing_on
from wildmatch.errors import InputError
from wildmatch.messages import counted
from wildmatch.options import IDENTIFY, option_names

Who = Annotated[str | None, Option(help="Who signs the decisions. By default your usual name.")]
Kept = Annotated[Path, Argument(help="The study's folder.")]
Photo = Annotated[list[int] | None, Option(help="A photo's id. May be repeated.")]
Where = Annotated[
    list[str] | None,
    Option(
        help="The photos with this value; or folder=, since= or until=.", metavar="COLUMN=VALUE"
    ),
]
_DONE = {
    "decisions": ("Merged {} from that copy.", "decision"),
    "photos": ("Added {}.", "photo"),
    "confirmed": ("Confirmed {} under the names that came with them.", "photo"),
    "empty": ("Kept {} as empty, which `wildmatch restore` lists.", "frame"),
    "restored": ("Restored {} that had been called empty.", "frame"),
    "moved": ("Found {} in a new place.", "photo"),
    "completed": ("Filled in what was missing for {}.", "photo"),
    "corrected": ("Corrected {}.", "photo"),
    "described": ("Took the sex of {}.", "individual"),
    "stations": ("Set {}.", "station"),
}
# A study remembers these, so one that is not given must be told from one that has its default.
_AS_BEFORE = {
    name: flags.option_flag(name)._replace(default=None)
    for name in (*OF_SCORING, *option_names(IDENTIFY))
}


@passing_on(
    "Study.add",
    "station_columns",
    session=flag(str | None, "The season or survey that these photos are from."),
    stations=flag(list[Path] | None, "This session's stations. Repeat it for a table of failures."),
    folders=flag(str, "What the folders are named after: auto, stations or individuals."),
    station_from=flag(int | None, "The level of folders that names the station, such as 1."),
    detector=flag(str, "auto, none, motion, megadetector or detr. auto: for fixed cameras."),
    gap=flag(str, "The pause that ends an encounter."),
    by=flag(str, "Decide by photo or by encounter. auto: by encounter at stations."),
    names=flag(str, "Whose names DATA has: ours, or theirs for another project's."),
    **_AS_BEFORE,
)
def add(
    study: Annotated[Path, Argument(help="The study's folder. It is made if it is new.")],
    reading: flags.Reading,
    data: Annotated[
        Path | None,
        Argument(
            help="Named photos, new ones, frames or another study. None for --stations alone."
        ),
    ] = None,
    replace_stations: Annotated[
        bool,
        Option("--replace-stations", help="With no DATA: remove the session's other stations."),
    ] = False,
    learn: Annotated[bool, Option("--learn", help="Then learn the coat: 15 minutes.")] = False,
    who: Who = None,
    **given: Any,
) -> None:
    """Add photos or stations to a study, identify the photos, and prepare the questions."""
    from wildmatch.study.share_files import is_packed
    from wildmatch.study.store.database import is_study

    given = {name: value for name, value in given.items() if value not in (None, [])}
    kept = wildmatch.Study(study, who)
    if data is None:
        if "stations" not in given:
            raise InputError("Name the study, and then the photos to add or --stations TABLE.")
        if given.get("names") == "theirs":
            raise InputError("Give another project's station table together with its photos.")
        made = kept.set_stations(
            given["stations"],
            given.get("session"),
            replace=replace_stations,
            day_first=reading.day_first,
            year_first=reading.year_first,
            time_zone=reading.time_zone,
            station_columns=given.get("station_columns"),
        )
        return _say_decided(kept, made) if made else print("The study has these stations already.")
    if replace_stations:
        raise InputError("--replace-stations is for a station table alone. Add the photos apart.")
    # A copy of the study may have no photos to load.
    is_whole_study = (is_study(data) and not reading.where) or is_packed(data)
    reading.keep_name = [*(reading.keep_name or ()), *kept.names()]
    done = kept.add(data if is_whole_study else reading.load(data, clips=True), **given)
    said = [
        line.format(counted(done[key], noun)) for key, (line, noun) in _DONE.items() if done[key]
    ]
    print(" ".join(said) or "The study has all of these photos already.")
    if learn:
        kept.learn()
    with kept.reviewing() as review:
        waiting, pairs = len(review.group_of), len(review.strangers)
    count = kept.census()
    print(
        f"{study} has {counted(count['confirmed'], 'confirmed individual')}, and "
        f"{counted(waiting, 'photo')} to review."
        + f" {counted(pairs, 'individual')} may be in it twice, which the review asks."
        * bool(pairs)
    )
    if waiting or pairs:
        print("In all it probably holds {individuals:,} ({low:,} to {high:,}).".format(**count))
    if waiting and kept.should_learn:
        print("The app will learn the coat while you review, which often finds more matches.")
    print(f"Next: wildmatch open {printing.quoted(study)}")


@passing_on(
    "Study.correct",
    date=flag(str | None, "The right date, such as '2021-04-02 22:10'."),
    station=flag(str | None, "The right station."),
    session=flag(str | None, "The right session."),
    encounter=flag(str | None, "The encounter that they belong to."),
    species=flag(str | None, "The right species."),
)
def correct(
    study: Kept,
    photo: Photo = None,
    where: Where = None,
    clock: Annotated[
        str | None, Option(help="Move their dates: +1h, -2d12h, or 'SHOWN=TRUE' with two times.")
    ] = None,
    who: Who = None,
    **given: Any,
) -> None:
    """Correct the date, station, session, encounter, species or clock of some photos."""
    kept, wanted = wildmatch.Study(study, who), flags.values_by_name("--where", where)
    if clock is None:
        return _say_decided(kept, kept.correct(photo or None, where=wanted, **given))
    if any(value is not None for value in given.values()):
        raise InputError("--clock is a correction of its own. Make the others in a second command.")
    _say_decided(kept, kept.shift_clock(clock, photo or None, where=wanted))


def restore(study: Kept, photo: Photo = None, where: Where = None, who: Who = None) -> None:
    """List the frames that were called empty, or make photos of some."""
    kept = wildmatch.Study(study, who)
    if photo or where:
        wanted = flags.values_by_name("--where", where)
        return _say_decided(kept, kept.restore(photo or None, where=wanted))
    frames = kept.empty_frames()
    for number, path in zip(frames["id"], frames["path"], strict=True):
        print(f"{number:>6}  {path}")
    print(
        f"{counted(len(frames), 'frame')} called empty."
        + " Restore one with --photo ID." * bool(len(frames))
    )


@passing_on(
    "Study.describe",
    sex=flag(str | None, "Such as F or M."),
    age_class=flag(str | None, "Such as cub or adult."),
    mother=flag(str | None, "Her name in the catalogue."),
    born=flag(str | None, "A year, a month or a day, such as 2019-05."),
    died=flag(str | None, "The same."),
    notes=flag(str | None, "They replace the earlier ones."),
)
def describe(
    study: Kept,
    name: Annotated[str, Argument(help="The individual.")],
    who: Who = None,
    **given: Any,
) -> None:
    """Say what is known of an individual. An empty value clears one."""
    if all(value is None for value in given.values()):
        raise InputError("Give a value to set, such as --sex F.")
    kept = wildmatch.Study(study, who)
    _say_decided(kept, kept.describe(name, **given))


def history(
    study: Kept, last: Annotated[int, Option(min=1, help="How many decisions to show.")] = 50
) -> None:
    """Show who decided what, and when."""
    for one in wildmatch.Study(study).history().tail(last).itertuples():
        time, undone = one.time[:16].replace("T", " "), " (undone)" * one.undone
        print(f"{one.decision:>6}  {time}  {one.who}: {one.text}{undone}")


def undo(
    study: Kept,
    decision: Annotated[int | None, Argument(help="Its number. By default your last.")] = None,
    who: Who = None,
) -> None:
    """Take back a decision. Undoing an undo restores it."""
    kept = wildmatch.Study(study, who)
    _say_decided(kept, kept.undo(decision))


def _say_decided(study: "wildmatch.Study", decision: int) -> None:
    from wildmatch.study.history import in_words

    with study.reading() as records:
        print(f"{in_words(records, records.log.numbered[decision])}.")
    print(f"To take that back: wildmatch undo {printing.quoted(study.folder)} {decision}")


def open(
    study: Annotated[
        Path | None,
        Argument(help="A study, a share, or a run of `identify`, `match` or `check`."),
    ] = None,
    port: Annotated[int, Option(help="By default any that is free.", show_default=False)] = 0,
    browser: Annotated[bool, Option(help="Open the app in your browser.")] = True,
    who: Who = None,
    blind: Annotated[
        bool, Option("--blind", help="Be a second observer, who sees no one else's decisions.")
    ] = False,
    learn: Annotated[bool, Option(help="Learn the coat in the background when it is due.")] = True,
) -> None:
    """Keep a study in your browser. The app runs on this computer alone."""
    import threading
    import webbrowser
    from contextlib import suppress

    from wildmatch.study.open_run import study_of
    from wildmatch.ui.app.server import server_for

    if blind and not study:
        raise InputError("Name the study to review blind: wildmatch open STUDY --who NAME --blind")
    opened = study_of(study, who, blind) if study else None
    with server_for(opened, port, None if blind else who, learn) as (server, listener, address):
        print(f"The app is at {address}")
        print("Each decision is saved at once. Press Ctrl-C here to stop.", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.run([listener])
