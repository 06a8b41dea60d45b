"""The commands that learn from a gallery."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

import wildmatch
from wildmatch.cli import flags
from wildmatch.cli.flags import flag, passing_on
from wildmatch.cli.printing import print_table, quoted
from wildmatch.errors import InputError
from wildmatch.messages import counted
from wildmatch.options import OF_DESCRIBING


class _Kinds(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        names_a_kind = not args or args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if names_a_kind else ["auto", *args])


app = typer.Typer(
    cls=_Kinds,
    help="Learn from the gallery's own labels. With no kind named, `finetune DATA` is `auto`.",
    no_args_is_help=True,
)

Out = Annotated[Path, Option(help="The model's folder.")]
_MINUTES = "For training and validating, once photos are described."
_TUNING = {
    "minutes": flag(float, _MINUTES),
    "steps": flag(int | None, "In place of --minutes."),
    "rate": flag(float | None, "The peak learning rate."),
}


@passing_on("finetune", *OF_DESCRIBING, "force", minutes=flag(float, _MINUTES))
def auto(input: flags.Input, out: Out, **given: Any) -> None:
    """Try each kind that could pay on this gallery, and keep those that do."""
    found = wildmatch.finetune(input.photos(), out, **given)
    for kind, reason in found["reasons"].items():
        print(f"{'Kept' if kind in found['kept'] else 'Left out'} the {kind}. {reason}")
    if found["kept"]:
        print(f"Use it with: wildmatch match --tuned {quoted(out)}")
    else:
        print(f"Learning did not help here, so {out} behaves as untuned.")


@passing_on("finetune_descriptor", *OF_DESCRIBING, "force", minutes=flag(float, _MINUTES))
def descriptor(
    input: flags.Input,
    out: Out,
    steps: Annotated[
        str | None, Option(help="Repeat a run: its card's steps per round, as in 400,800,1000.")
    ] = None,
    **given: Any,
) -> None:
    """Learn a coat descriptor, to use as `match --tuned MODEL`."""
    try:
        counts = None if steps is None else [int(count) for count in steps.split(",")]
    except ValueError:
        raise InputError(f"--steps takes whole numbers, as in 400,800, not {steps!r}.") from None
    card = wildmatch.finetune_descriptor(input.photos(), out, steps=counts, **given)
    validation, learned = card["validation"], card["weights"]["learned"]
    _print_effort(card, sum(card["settings"]["steps"]))
    if not validation["warped"]:
        print(f"Top-1 on {validation['queries']} gallery photos from held-out encounters:")
    else:
        print(
            "Too few individuals were seen twice to hold out encounters. Top-1 on "
            f"{validation['queries']} warped photos of {validation['individuals']} held-out "
            "individuals, which is no forecast for real ones:"
        )
    rows = {
        "before (SIFT)": "top1_before",
        f"after (learned {learned:g}, SIFT {1 - learned:g})": "top1_after",
    }
    print_table([[f"  {label}", f"{validation[key]:.1%}"] for label, key in rows.items()])
    if learned:
        print(f"Use it with: wildmatch match --tuned {quoted(out)}")
    else:
        print(f"Learning did not help here, so {out} behaves as untuned.")


@passing_on(
    "finetune_matcher",
    *OF_DESCRIBING,
    *("tuned", "force"),
    **_TUNING,
    matcher=flag(str | None, "aliked (the default) or disk, for their LightGlue; or loma."),
    layers=flag(int | None, "With --steps; the paper has 9."),
    keypoints=flag(int | None, "With --steps; the paper has 512."),
    batch=flag(int | None, "With --steps; the paper has 32."),
)
def matcher(input: flags.Input, out: Out, **given: Any) -> None:
    """Tune LightGlue or LoMa with the paper's triplet loss."""
    card = wildmatch.finetune_matcher(input.photos(), out, **given)
    _print_validation(card, out, "Top-1 among a positive and four hard negatives", "wildmatch")


@passing_on(
    "finetune_backbone",
    *OF_DESCRIBING,
    *("tuned", "force"),
    **_TUNING,
    loss=flag(str, "arcface or sphereface2."),
    foreground_mix=flag(float | None, "The share of views with the background filled in."),
    side=flag(int | None, "Of the pictures. By default, what fits."),
    close_up=flag(
        bool | None,
        "Show it only the body. By default the gallery decides, if few pixels fit.",
        "--close-up/--whole",
    ),
    batch=flag(int | None, "Photos a step: 16, or 32 on a GPU."),
)
def backbone(input: flags.Input, out: Out, **given: Any) -> None:
    """Tune a global model: MiewID, any of timm's, or a head on DINOv2."""
    card = wildmatch.finetune_backbone(input.photos(), out, **given)
    _print_validation(card, out, "Top-1 by the backbone alone", "global")


@passing_on(
    "mine",
    *OF_DESCRIBING,
    "tuned",
    "force",
    k=flag(int, "Nearest photos to look for negatives in.", "--k"),
)
def mine(
    input: flags.Input,
    out: Annotated[Path, Option(help="The table to write.")] = Path("triplets.csv"),
    **given: Any,
) -> None:
    """List anchors from the gallery, with their best positives and hardest negatives."""
    table = wildmatch.mine(input.photos(), out, **given)
    roles = table["role"].value_counts()
    print(
        f"{counted(table['anchor_id'].nunique(), 'anchor')}, with "
        f"{counted(roles['positive'], 'positive')} and {counted(roles['negative'], 'negative')}, "
        f"are in {out}"
    )


def _print_effort(card: dict[str, Any], steps: int) -> None:
    photos = card["data"]["photos"] - card["data"]["held_out_photos"]
    print(
        f"Trained for {counted(steps, 'step')} on {counted(photos, 'gallery photo')}, "
        f"in {card['seconds'] / 60:.1f} minutes."
    )


def _print_validation(card: dict[str, Any], out: Path, measure: str, preset: str) -> None:
    validation = card["validation"]
    _print_effort(card, card["settings"]["steps"])
    print(f"{measure}, on held-out gallery photos:")
    parts = {
        "all": validation,
        "individuals that it trained on": validation["known"],
        "individuals that it never saw": validation["unseen"],
    }
    rows = [
        [
            f"  {name}",
            f"{one['queries']:,}",
            f"{one['top1_before']:.1%}",
            f"{one['top1_after']:.1%}",
        ]
        for name, one in parts.items()
        if one["queries"]
    ]
    print_table([["", "photos", "before", "after"], *rows])
    if card["improved"]:
        print(f"Kept step {validation['kept_step']:,}. Use it with --tuned {quoted(out)}")
        print(f"To see it alone, add --preset {preset}")
    else:
        best = max(one["top1"] for one in validation["tried"][1:])
        print(
            f"No checkpoint was surely better than the start (the best had {best:.1%}), so {out} "
            "keeps the start."
        )


flags.register(app, auto, descriptor, matcher, backbone)
