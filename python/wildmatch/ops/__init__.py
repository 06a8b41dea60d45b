"""The kernels, on arrays. Each takes `backend=` and `threads=`."""

from wildmatch.ops.bank import Bank, pack
from wildmatch.ops.scoring import score_pairs

__all__ = ["Bank", "pack", "score_pairs"]
