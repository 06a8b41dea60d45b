"""The commands that learn from a gallery."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from wildmatch.cli import options
from wildmatch.cli.printing import print_table, quoted
from wildmatch.errors import InputError
from wildmatch.messages import counted

app = typer.Typer(help="Learn from the gallery's own labels.", no_args_is_help=True)


@app.command()
@options.with_option_groups
def descriptor(
    reading: options.Reading,
    computing: options.Computing,
    out: Annotated[Path, Option(help="The model's folder.")],
    data: options.Data = None,
    minutes: Annotated[float, Option(help="For mining, training and validating.")] = 15,
    steps: Annotated[
        str | None, Option(help="Repeat a run: its card's steps per round, as in 400,800,1000.")
    ] = None,
    force: options.Force = False,
) -> None:
    """Learn a coat descriptor, to use as `match --tuned MODEL`."""
    from wildmatch.training.descriptor import finetune_descriptor

    try:
        counts = None if steps is None else [int(count) for count in steps.split(",")]
    except ValueError:
        raise InputError(f"--steps takes whole numbers, as in 400,800, not {steps!r}.") from None
    card = finetune_descriptor(
        reading.load(data), out, minutes=minutes, steps=counts, force=force, **computing.keywords()
    )
    validation, learned = card["validation"], card["weights"]["learned"]
    print(
        f"Trained for {counted(sum(card['settings']['steps']), 'step')} on "
        f"{counted(card['data']['photos'] - card['data']['held_out_photos'], 'gallery photo')}, "
        f"in {card['seconds'] / 60:.1f} minutes."
    )
    if validation["held_out"] == "encounters":
        print(f"Top-1 on {validation['queries']} gallery photos from held-out encounters:")
    else:
        print(
            "Too few individuals were seen twice to hold out encounters. Top-1 on "
            f"{validation['queries']} warped photos of {validation['individuals']} held-out "
            "individuals, which is no forecast for real ones:"
        )
    print_table(
        [
            ["  before (SIFT)", f"{validation['top1_before']:.1%}"],
            [
                f"  after (learned {learned:g}, SIFT {1 - learned:g})",
                f"{validation['top1_after']:.1%}",
            ],
        ]
    )
    if learned:
        print(f"Use it with: wildmatch match --tuned {quoted(out)}")
    else:
        print(f"Learning did not help here, so {out} behaves as untuned.")
