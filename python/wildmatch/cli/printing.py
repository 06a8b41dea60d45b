"""What the commands print on standard output."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wildmatch.messages import counted

if TYPE_CHECKING:
    from wildmatch.matching.result import MatchResult

METRIC_LABELS = {
    "top1": "top-1",
    "top5": "top-5",
    "top10": "top-10",
    "balanced_top1": "balanced top-1",
    "map": "mAP",
    "candidate_recall": "candidate recall",
}


def print_table(rows: Sequence[Sequence[object]], align_right: bool = True) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pad = str.rjust if align_right else str.ljust
    for first, *rest in cells:
        print("  ".join([first.ljust(widths[0]), *map(pad, rest, widths[1:])]).rstrip())


def with_interval(share: float, low: float, high: float) -> str:
    return f"{share:.1%} ({100 * low:.1f}-{100 * high:.1f})"


def print_metrics(metrics: Mapping[str, Any]) -> None:
    print(f"Accuracy on {counted(metrics['queries'], 'labelled query', 'labelled queries')}:")
    print_table(
        [
            [f"  {label}", with_interval(metrics[name], *metrics["intervals"][name])]
            for name, label in METRIC_LABELS.items()
        ]
    )
    print("  In brackets: 95% intervals, resampled over individuals.")
    for row in metrics["by_gallery_photos"]:
        if row["gallery_photos"] == "0":
            print(
                f"  {row['queries']:,} of them show no individual of the gallery, and are misses."
            )


def print_breakdown(metrics: Mapping[str, Any]) -> None:
    header = ["Gallery photos of the individual", "queries", *METRIC_LABELS.values()]
    rows = [
        [row["gallery_photos"], row["queries"], *(f"{row[name]:.1%}" for name in METRIC_LABELS)]
        for row in metrics["by_gallery_photos"]
    ]
    print_table([header, *rows])


def print_summary(result: "MatchResult") -> None:
    settings, identities = result.record["settings"], result.gallery["identity"]
    print(
        f"Matched {counted(len(result.queries), 'query', 'queries')} against "
        f"{counted(len(identities), 'gallery photo')} of "
        f"{counted(identities[identities != ''].nunique(), 'individual')} "
        f"(preset {settings['preset']}, k = {settings['k']}, backbone {settings['backbone']})."
    )
    asides = {
        "Unlabelled gallery photos": (identities == "").sum(),
        "Unlabelled queries": (result.queries["identity"] == "").sum(),
        "Skipped photos, listed in skipped.csv": len(result.skipped),
        "Unidentifiable queries, which score 0 against every candidate": (
            ~result.scores.any(axis=1) & (result.candidates[:, 0] >= 0)
        ).sum(),
    }
    for label, count in asides.items():
        if count:
            print(f"{label}: {count:,}")
    if result.metrics:
        print_metrics(result.metrics)
    elif (result.queries["identity"] != "").any():
        print("No query's identity is among its possible candidates, so accuracy is not measured.")
    stages = (f"{stage} {seconds:.1f}" for stage, seconds in result.record["seconds"].items())
    print(f"Seconds: {', '.join(stages)}")
