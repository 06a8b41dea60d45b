"""The open-set paper's two losses for a global model. Each holds the centres of the classes."""

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional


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


HEADS = {"arcface": SubCentreArcFace, "sphereface2": SphereFace2Focal}
