"""What the coat net, the matchers and the global models minimise."""

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from wildmatch.models.coat_net import STRIDE
from wildmatch.training.descriptor_pairs import Batch

_SCALE = 14
_SAME_PLACE = 14  # Pixels.
_PLACE_WEIGHT = 0.5
_TRIPLET_MARGIN = 0.5


def contrastive_loss(first: Tensor, second: Tensor, ignored: Tensor) -> Tensor:
    """Symmetric InfoNCE between unit rows: each must pick its own twin among the others."""
    logits = (_SCALE * first) @ second.T
    # Unit rows bound the logits, so one exponential serves both directions without overflow.
    odds = logits.exp().masked_fill(ignored, 0)
    return ((odds.sum(0).log() + odds.sum(1).log()) / 2 - logits.diagonal()).mean()


def coat_loss(maps: Tensor, logits: Tensor, batch: Batch) -> Tensor:
    """`maps` and `logits` are the net's output for both crops of every pair."""
    points, valid, individuals, matched, across = (
        torch.from_numpy(array).to(maps.device) for array in batch[1:]
    )
    grid = points.flatten(0, 1)[:, None] / (STRIDE * (maps.shape[-1] - 1)) * 2 - 1
    sampled = functional.grid_sample(maps, grid, align_corners=True)[:, :, 0].transpose(1, 2)
    first, second = (functional.normalize(side[valid], dim=1) for side in sampled.chunk(2))

    # Other points of the same individual are negatives only where they are known to lie apart.
    pair, places = valid.nonzero()[:, 0], points[0][valid]
    apart = (pair[:, None] == pair) & (torch.cdist(places, places) > _SAME_PLACE)
    ignored = (individuals[pair][:, None] == individuals[pair]) & ~apart
    loss = contrastive_loss(first, second, ignored.fill_diagonal_(False))

    if across.any():
        # A place is identifying if it is matched from one encounter to another.
        predicted = logits.view_as(matched)[:, across]
        loss += _PLACE_WEIGHT * functional.binary_cross_entropy_with_logits(
            predicted, matched[:, across]
        )
    return loss


def triplet_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """Per triplet, from the anchor's (triplets, n, m) soft assignments to its two partners."""

    def score(assignment: Tensor) -> Tensor:
        return (assignment.amax(2).mean(1) + assignment.amax(1).mean(1)) / 2

    return functional.relu(_TRIPLET_MARGIN - score(positive) + score(negative))


def _centres(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.01 * torch.randn(shape))


def _cosines(embeddings: Tensor, centres: Tensor) -> Tensor:
    first, second = (functional.normalize(part, dim=-1) for part in (embeddings, centres))
    return torch.tensordot(first, second, dims=([1], [second.ndim - 1]))


class SubCentreArcFace(nn.Module):
    """Deng et al. 2020, with margins that are wider for rarer individuals."""

    scale, sub_centres, margin_range = 64, 3, (0.2, 0.6)
    margins: Tensor

    def __init__(self, dimensions: int, photos_per_class: np.ndarray) -> None:
        super().__init__()
        self.centres = _centres(len(photos_per_class), self.sub_centres, dimensions)
        rarity = photos_per_class**-0.25
        share = (rarity - rarity.min()) / np.ptp(rarity) if np.ptp(rarity) else 0 * rarity + 0.5
        margins = np.interp(share, (0, 1), self.margin_range)
        self.register_buffer("margins", torch.tensor(margins, dtype=torch.float32))

    def forward(self, embeddings: Tensor, classes: Tensor) -> Tensor:
        cosines = _cosines(embeddings, self.centres).amax(2)
        own, margins = cosines.gather(1, classes[:, None]), self.margins[classes, None]
        angles = own.clamp(-1 + 1e-6, 1 - 1e-6).acos() + margins
        # Past half a turn the cosine would rise again.
        own = angles.cos().where(angles < torch.pi, own - margins * margins.sin())
        logits = self.scale * cosines.scatter(1, classes[:, None], own)
        return functional.cross_entropy(logits, classes)


class SphereFace2Focal(nn.Module):
    """Wen et al. 2022: a binary classifier per individual, here with focal weights."""

    positive_weight, scale, margin, power, loss_weight, focus = 0.99, 55, 0.3, 3, 20, 1
    most_odds = 0.01  # As with 10,000 classes.

    def __init__(self, dimensions: int, photos_per_class: np.ndarray) -> None:
        super().__init__()
        self.centres = _centres(len(photos_per_class), dimensions)
        self.bias = nn.Parameter(torch.tensor(self._balanced_bias(len(photos_per_class))))

    def _balanced_bias(self, classes: int) -> float:
        """At which the pull of a photo's own class equals the push of all others, at cosine 0."""
        middle = 2 * 0.5**self.power - 1
        own, other = (self.scale * (middle + sign * self.margin) for sign in (-1, 1))
        odds = self.positive_weight / (1 - self.positive_weight) / (classes - 1)
        # With few classes that balance lies where a photo needs no likeness to its own class.
        odds = min(odds, self.most_odds)
        return brentq(lambda b: odds * expit(-own - b) - expit(other + b), -200, 200)

    def forward(self, embeddings: Tensor, classes: Tensor) -> Tensor:
        similarity = 2 * ((_cosines(embeddings, self.centres) + 1) / 2) ** self.power - 1
        is_own = functional.one_hot(classes, len(self.centres)).to(similarity.dtype)
        signs = 2 * is_own - 1
        right = signs * (self.scale * (similarity - signs * self.margin) + self.bias)
        weights = self.positive_weight * is_own + (1 - self.positive_weight) * (1 - is_own)
        terms = weights * torch.sigmoid(-right) ** self.focus * functional.softplus(-right)
        return self.loss_weight / self.scale * terms.sum(1).mean()


# The open-set paper's two losses. Each holds the centres of the classes.
HEADS = {"arcface": SubCentreArcFace, "sphereface2": SphereFace2Focal}
