"""Which flank an animal shows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wildmatch.detection.verdicts import Verdict

_A_STEP = 0.1  # Of the frame's width. An animal that moves less across it has no direction.


def flanks_shown(frames: pd.DataFrame, verdicts: Sequence[Verdict]) -> np.ndarray:
    """An animal that crosses to the right shows its right flank."""
    flanks = np.full(len(frames), "", object)
    for one in range(len(verdicts) - 1):
        pair = verdicts[one : one + 2]
        if pair[0].burst == pair[1].burst is not None and all(len(v.animals) == 1 for v in pair):
            before, after = (np.array(v.animals[0].box) for v in pair)
            across, down = (after[:2] + after[2:] - before[:2] - before[2:]) / 2
            if abs(across) > max(_A_STEP, 2 * abs(down)):
                flanks[one : one + 2] = "right" if across > 0 else "left"
    return flanks
