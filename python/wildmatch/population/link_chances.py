"""How likely each link of a plausible catalogue is to be right, judged by all the others.

A catalogue that is drawn from the coat alone makes up for missed matches by joining some photos at
random. It then has the right number of animals, but their ranges would seem to span the survey.
"""

import numpy as np
import pandas as pd
from scipy import sparse


def link_chances(catalogues: np.ndarray) -> np.ndarray:
    """For each catalogue and photo, the share of them all that put it with its animal's anchor.

    The anchor is the photo that is most surely with the animal's others.
    """
    # Photos that always go together, such as those with one confirmed name, are taken as one.
    bundles, of_photo, sizes = np.unique(
        catalogues, axis=1, return_inverse=True, return_counts=True
    )
    draw, bundle = np.nonzero(bundles >= 0)
    if not len(draw):
        return np.ones(catalogues.shape)
    animal = pd.factorize(bundles[draw, bundle] * len(bundles) + draw)[0]
    members = sparse.csr_array((np.ones(len(draw)), (bundle, animal)))
    pairs = (members @ members.T).tocoo()
    one, other = pairs.row, pairs.col
    share = pairs.data / np.bincount(bundle)[one]

    chances = np.ones(bundles.shape)
    for animals, own in zip(bundles, chances, strict=True):
        is_linked = (animals[one] == animals[other]) & (animals[one] >= 0)
        support = np.bincount(one, is_linked * share * sizes[other], len(sizes))
        is_anchor = np.zeros(len(sizes), bool)
        is_anchor[pd.Series(support).groupby(animals).idxmax()] = True
        to_anchor = is_linked & is_anchor[other]
        own[one[to_anchor]] = share[to_anchor]
    return chances[:, of_photo.ravel()]
