"""The kernels, on arrays. Each takes `backend=` and `threads=`."""

from wildmatch.ops.bank import Bank, pack
from wildmatch.ops.graph import chinese_whispers, k_core, mutual_graph, rerank
from wildmatch.ops.scoring import score_pairs

__all__ = ["Bank", "chinese_whispers", "k_core", "mutual_graph", "pack", "rerank", "score_pairs"]
