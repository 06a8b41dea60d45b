"""Who is in a photo that is not added to the study."""

from dataclasses import replace

import numpy as np
import pandas as pd

from wildmatch.io.photos import Photos, column, select
from wildmatch.openset.answers import PairAnswers
from wildmatch.openset.link_fitting import fit_link_method
from wildmatch.openset.similarities import score_queries
from wildmatch.search.index import Index
from wildmatch.search.inputs import none_readable

NO_COAT, OTHER_SPECIES = "no coat to see", "another species"
_COLUMNS = ["query", "query_id", "rank", "identity", "candidate", "candidate_id", "score"]


def likeliest_individuals(index: Index, photos: Photos, top: int) -> pd.DataFrame:
    """With the odds of `identify`. Each photo is taken alone."""
    asked = index.describe(photos)
    if not len(asked):
        raise none_readable("query", photos, index.skipped(photos, asked).iloc[0])
    gallery, rows = index.readable.table, []
    for place, row in enumerate(asked.rows):
        photo = select(photos, np.array([row]))
        features = replace(asked.take([place]), rows=np.zeros(1, int))
        scored = score_queries(index, features, photo, index.plan)
        method = fit_link_method(index, scored, features, photo, index.readable, None)
        obstacle = OTHER_SPECIES * bool(method.evidence.nodes[0] < 0)
        if scored.similarities.nodes[0] < 0 or column(photo, "coat").item() in ("0", "0.00"):
            obstacle = NO_COAT
        likely = [] if obstacle else method.linked(PairAnswers()).agenda.chances_of(0)
        chances = {gallery["identity"].iloc[other - 1]: chance for other, chance in likely}

        assert scored.ranking
        is_scored = scored.ranking.candidates[0] >= 0
        found = gallery.iloc[scored.ranking.candidates[0, is_scored]]
        found = found.assign(score=scored.ranking.score[0, is_scored])
        unscored = gallery.iloc[[other - 1 for other, _ in likely]].assign(score=0.0)
        found = pd.concat([found, unscored]).drop_duplicates("identity")
        found["probability"] = found["identity"].map(chances).fillna(0.0)
        found = found.sort_values("probability", ascending=False, kind="stable")[:top]
        rows.append(
            found.rename(columns={"path": "candidate", "id": "candidate_id"}).assign(
                query=photo.table["path"].item(),
                query_id=photo.table["id"].item(),
                rank=np.arange(len(found)) + 1,
                none_of_them=max(1 - found["probability"].sum(), 0),
                obstacle=obstacle,
            )
        )
    table = pd.concat(rows, ignore_index=True)
    return table[[*_COLUMNS, "probability", "none_of_them", "obstacle"]]
