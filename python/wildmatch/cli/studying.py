"""The commands that keep a study."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import wildmatch
from wildmatch.cli import options, printing
from wildmatch.cli.options import SCORING, flag, passing_on
from wildmatch.messages import counted

Who = Annotated[str | None, Option(help="Who signs the decisions. By default your login.")]
# A study remembers these, so one that is not given must be told from one that has its default.
_AS_BEFORE = {name: (kind, None) for name, (kind, _) in SCORING.items()} | {
    "k": flag(str | None, None, "Candidates to score per query, or all.", "--k"),
    "false_match_rate": flag(float | None, None, "As for `identify`."),
    "max_speed": flag(str | None, None, "How fast an animal can travel, such as 15km/d."),
}


@passing_on(
    session=flag(str | None, None, "The season or survey that these photos are from."),
    stations=flag(Path | None, None, "A table of the stations and their positions, to keep."),
    folders=flag(str, "auto", "What the folders are named after: auto, stations or individuals."),
    station_from=flag(int | None, None, "The level of folders that names the station, such as 1."),
    detector=flag(
        str, "auto", "auto, none, motion, megadetector or detr. auto: for fixed cameras."
    ),
    gap=flag(str, "30min", "The pause that ends an encounter."),
    by=flag(str, "auto", "Decide by photo or by encounter. auto: by encounter at stations."),
    **_AS_BEFORE,
)
def add(
    study: Annotated[Path, Argument(help="The study's folder. It is made if it is new.")],
    data: Annotated[Path, Argument(help="A catalogue with names, new photos, or whole frames.")],
    reading: options.Reading,
    learn: Annotated[bool, Option("--learn", help="Then learn the coat: 15 minutes.")] = False,
    who: Who = None,
    **given: Any,
) -> None:
    """Add photos to a study, identify them, and prepare the questions about them."""
    given = {name: value for name, value in given.items() if value is not None}
    if "k" in given:
        given["k"] = options.parse_k(given["k"])
    kept = wildmatch.Study(study, who)
    done = kept.add(reading.load(data, clips=True), **given)
    lines = {
        "photos": "Added {}.",
        "confirmed": "Confirmed {} under the names that came with them.",
        "moved": "Found {} in a new place.",
        "completed": "Filled in what was missing for {}.",
    }
    said = [line.format(counted(done[key], "photo")) for key, line in lines.items() if done[key]]
    print(" ".join(said) or "The study has all of these photos already.")
    if learn:
        kept.learn()
    with kept._reviewing() as review:
        count, waiting = review.census(), len(review.group_of)
    print(
        f"{study} has {counted(count['confirmed'], 'confirmed individual')}, and "
        f"{counted(waiting, 'photo')} to review."
    )
    if waiting:
        print("In all it probably holds {individuals:,} ({low:,} to {high:,}).".format(**count))
    if waiting and kept.should_learn:
        print("Enough is confirmed to learn the coat, which is often more accurate: add --learn.")
    print(f"Next: wildmatch open {printing.quoted(study)}")


def open(
    study: Annotated[Path, Argument(help="A study, or a run of `identify`, `match` or `check`.")],
    port: Annotated[int, Option(help="By default any that is free.", show_default=False)] = 0,
    browser: Annotated[bool, Option(help="Open the app in your browser.")] = True,
    who: Who = None,
) -> None:
    """Review and browse a study in your browser. The app runs on this computer alone."""
    import threading
    import webbrowser
    from contextlib import suppress

    from wildmatch.app.serving import server_for
    from wildmatch.study.of_runs import study_of

    with server_for(study_of(study, who), port) as (server, listener, address):
        print(f"The app is at {address}")
        print("Each decision is saved at once. Press Ctrl-C here to stop.", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.run([listener])
