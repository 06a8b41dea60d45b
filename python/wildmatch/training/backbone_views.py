"""What a global model is shown, while it trains and when it is judged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from wildmatch.features.extractors import Embedding
from wildmatch.features.views import Foreground, Framing, Subject
from wildmatch.io.images import FILL, filled
from wildmatch.models.tuned import PART
from wildmatch.search.labels import Labels
from wildmatch.training.augmentation import random_linear
from wildmatch.training.gallery import TrainingGallery
from wildmatch.vectors import unit

_TRIAL_PHOTOS = 400
_REFERENCES = 3000  # The training photos that validation ranks, at most.

Square = tuple[np.ndarray, bool]  # With the animal's outline as alpha; and whether that was given.


@dataclass(frozen=True)
class Showing:
    side: int
    framing: Framing = Framing()  # noqa: RUF009 (frozen)
    foreground_mix: float | None = None  # None shows each photo as `match` does.

    @property
    def entries(self) -> dict[str, int]:
        """For the model's card."""
        framing = self.framing
        flags = {"close_up": framing.close_up, "level": framing.level, PART: bool(framing.part)}
        return {"side": self.side, **flags}

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        part = self.framing.part
        return {PART: np.vstack([part.mean, part.centres])} if part else {}

    def square(self, subject: Subject, foreground: Foreground) -> Square:
        view = self.framing.view(subject, foreground)
        layers = np.dstack([view.pixels, np.uint8(255) * (view.depth > 0)])
        square = cv2.resize(layers, (self.side, self.side), interpolation=cv2.INTER_AREA)
        return square, view.outline == "given"

    def shown(self, square: Square, random: np.random.Generator | None = None) -> np.ndarray:
        (picture, alone), mix = square, self.foreground_mix
        if random:
            picture = _varied(picture, random, self.framing.level)
            alone = alone if mix is None else random.random() < mix
        return filled(picture[..., :3], picture[..., 3] >= 128 if alone else None)


def _varied(picture: np.ndarray, random: np.random.Generator, either_way: bool) -> np.ndarray:
    """Never mirrored, since that would make one flank look like the other."""
    side = len(picture)
    linear = random_linear(random, 10, 0.2, 0.1) * (random.choice([-1, 1]) if either_way else 1)
    shift = side * (0.5 + random.uniform(-0.08, 0.08, 2)) - linear @ [side / 2, side / 2]
    matrix = np.column_stack([linear, shift])
    picture = cv2.warpAffine(picture, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
    colour, mixing = random.uniform(0.4, 1.3), np.eye(4, 5)
    gains = np.exp(random.uniform(-0.35, 0.35) + random.uniform(-0.1, 0.1, (3, 1)))
    mixing[:3, :3] = gains * (colour * np.eye(3) + (1 - colour) / 3)
    mixing[:3, 4] = random.uniform(-20, 20)
    picture = cv2.transform(picture, mixing)
    # With a part hidden, no one accident of a photo can stand for its animal.
    (top, left), (height, width) = random.integers(side, size=2), random.integers(side // 2, size=2)
    picture[top : top + height, left : left + width, :3] = FILL
    return picture


def best_framing(gallery: TrainingGallery, held: np.ndarray) -> Framing:
    """The view that tells the individuals apart best."""
    level, model = gallery.lies_at_any_angle, gallery.setup.models.estimator
    if part := gallery.telling_part():  # Without the held-out photos, too few may be left to tell.
        return Framing(False, level, part)
    rows = Labels.numbered(np.where(held, -1, gallery.individuals), gallery.encounters).trial_rows(
        gallery.encounters, _TRIAL_PHOTOS, gallery.seed
    )
    if not (model and len(rows)):
        return Framing(True, level)
    trial, every = gallery.take(rows), np.ones(len(rows), bool)

    def merit(framing: Framing) -> float:
        embed = partial(embedded, trial, Embedding(model, framing))
        return np.mean(1 / ranks_by(embed, trial, every, np.arange(len(trial))))

    return max((Framing(one, level) for one in (False, True)), key=merit)


def embedded(gallery: TrainingGallery, extractor: Embedding, rows: np.ndarray) -> np.ndarray:
    found = gallery.setup.store.get(extractor, gallery.features.take(rows))
    return np.array([one["embedding"] for one in found])


def references(gallery: TrainingGallery, held: np.ndarray) -> np.ndarray:
    """The rows of the held-out photos, their individuals' others, and a sample of the rest."""
    asked = np.isin(gallery.individuals, gallery.individuals[held])
    rest = np.random.default_rng(gallery.seed).permutation(np.flatnonzero(~asked))
    return np.union1d(np.flatnonzero(asked), rest[: max(_REFERENCES - asked.sum(), 500)])


def ranks_by(
    embed: Callable[[np.ndarray], np.ndarray],
    gallery: TrainingGallery,
    held: np.ndarray,
    queries: np.ndarray,
) -> np.ndarray:
    """As `Trainer.ranks`, by the embeddings that `embed` gives for some rows."""
    rows = references(gallery, held)
    embeddings = unit(embed(rows))
    cosines = embeddings[np.searchsorted(rows, queries)] @ embeddings.T
    cosines[gallery.encounters[queries, None] == gallery.encounters[rows]] = -np.inf
    right = gallery.individuals[queries, None] == gallery.individuals[rows]
    best = np.where(right, cosines, -np.inf).max(axis=1, keepdims=True)
    return 1.0 + (~right & ~(cosines < best)).sum(axis=1)
