"""How many animals a catalogue holds, given that a left and a right flank cannot be matched."""

import pandas as pd


def count_flanks(identities: pd.Series, sides: pd.Series) -> dict[str, int]:
    """Individuals by the sides that they were seen from. Empty if no side is known."""
    seen = pd.DataFrame({side: sides.to_numpy() == side for side in ("left", "right")})
    seen = seen.groupby(identities.to_numpy()).any().drop("", errors="ignore")
    both = int(seen.all(axis=1).sum())
    left, right = (int(seen[side].sum()) - both for side in ("left", "right"))
    if not both + left + right:
        return {}
    # Only a left and a right that are known can be the two sides of one animal.
    fewest = len(seen) - min(left, right)
    return {
        "left_only": left,
        "right_only": right,
        "both": both,
        "unknown": len(seen) - both - left - right,
        "fewest": fewest,
        "most": len(seen),
    }


def may_count_twice(rows: pd.DataFrame) -> bool:
    """Whether an animal of these records can have one name for each side."""
    counts = count_flanks(rows["identity"], rows["flank"])
    return bool(counts) and counts["fewest"] < counts["most"]


def about_flanks(counts: dict[str, int]) -> str:
    unknown = f", and {counts['unknown']:,} from no known side" * bool(counts["unknown"])
    span = f" That is at least {counts['fewest']:,} and at most {counts['most']:,} animals."
    return (
        f"Individuals seen from the left only: {counts['left_only']:,}; the right only: "
        f"{counts['right_only']:,}; both sides: {counts['both']:,}{unknown}."
        + span
        * (counts["fewest"] < counts["most"])
    )
