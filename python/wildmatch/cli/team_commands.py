"""The commands for several people on one study."""

from pathlib import Path
from typing import Annotated

from typer import Option

import wildmatch
from wildmatch.cli import printing
from wildmatch.cli.study_commands import Kept, Who
from wildmatch.errors import InputError
from wildmatch.messages import counted


def share(
    study: Kept,
    to: Annotated[str | None, Option(help="The colleague who is to review it.")] = None,
    encounters: Annotated[
        int | None, Option(min=1, help="How many to give. By default all that wait.")
    ] = None,
    session: Annotated[str | None, Option(help="Only this session's encounters.")] = None,
    blind: Annotated[
        bool, Option("--blind", help="A second opinion, also on encounters that are decided.")
    ] = False,
    back: Annotated[
        bool, Option("--back", help="STUDY is your share: write your answers, to send back.")
    ] = False,
    out: Annotated[Path, Option(help="The file to write, or a folder for it.")] = Path(),
    who: Who = None,
) -> None:
    """Give a colleague part of the review as one file, or send your answers back."""
    kept = wildmatch.Study(study, who)
    if back:
        if to or encounters or session or blind:
            raise InputError("--back sends all of your answers, and takes only --out.")
        file = kept.save_answers(out)
        print(f"Send {file} back. The whole study takes it with `wildmatch add`, or under Team.")
        return
    if to is None:
        raise InputError("Name the colleague with --to NAME, or send your answers with --back.")
    made = kept.give_share(to, out, encounters=encounters, session=session, blind=blind)
    print(
        f"{made['file']} has {counted(made['encounters'], 'encounter')} for {to} to review, and "
        f"{counted(made['pictures'], 'picture')}, in {made['file'].stat().st_size / 1e6:,.1f} MB."
    )
    print(f"They open it with: wildmatch open {printing.quoted(made['file'].name)}")


def agreement(study: Kept) -> None:
    """Show how far the observers agree on who is who, and where they differ."""
    kept = wildmatch.Study(study)
    pairs = kept.agreement().query("encounters > 0")
    if pairs.empty:
        print("No two observers have decided an encounter without sight of each other's answer.")
        print(f"For a second opinion: wildmatch open {printing.quoted(study)} --who NAME --blind")
        return
    rows = [
        (
            f"{one.observer} and {one.other}",
            f"{one.encounters:,}",
            printing.with_interval(one.agreement, one.low, one.high),
            f"{one.individuals:,} and {one.other_individuals:,}",
        )
        for one in pairs.itertuples()
    ]
    printing.print_table([("Observers", "encounters", "agreement (95%)", "individuals"), *rows])
    sides = kept.disagreements().query("field == 'identity'")
    for _, each in sides.groupby(sides["photos"].map(tuple), sort=False):
        said = ", and ".join(f"{one.who} said {one.value}" for one in each.itertuples())
        print(f"{each['subject'].iloc[0]}: {said}.")
    if len(sides):
        print(f"Settle these under Team: wildmatch open {printing.quoted(study)}")
