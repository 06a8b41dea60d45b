"""The papers' losses, against values worked by hand and against pytorch-metric-learning."""

from math import cos, exp, log, pi, sin

import numpy as np
import pytest
import torch
from pytorch_metric_learning import distances, losses
from torch.func import functional_call

from wildmatch.training.losses import (
    HEADS,
    SphereFace2Focal,
    SubCentreArcFace,
    contrastive_loss,
    triplet_loss,
)


def at(*angles):
    return torch.tensor([[cos(angle), sin(angle)] for angle in angles], dtype=torch.float64)


def test_the_triplet_loss():
    positive = torch.tensor([[[0.8, 0.0, 0.1], [0.0, 0.4, 0.0]]])  # (0.6 + 1.3 / 3) / 2
    negative = torch.tensor([[[0.1], [0.3]]])  # (0.2 + 0.3) / 2
    assert triplet_loss(positive, negative).item() == pytest.approx(0.5 - 31 / 60 + 0.25)
    assert triplet_loss(torch.eye(2)[None], negative).item() == 0


def test_arcface_margins_fall_with_the_photos():
    margins = SubCentreArcFace(2, np.array([1, 16, 256])).margins  # Rarities 1, 1/2 and 1/4.
    np.testing.assert_allclose(margins, [0.6, 0.2 + 0.4 / 3, 0.2], 1e-6)
    np.testing.assert_allclose(SubCentreArcFace(2, np.array([4, 4])).margins, 0.4)


@pytest.mark.parametrize(
    ("nearest", "own"), [(0.5, cos(0.5 + 0.6)), (2.9, cos(2.9) - 0.6 * sin(0.6))]
)
def test_arcface_takes_the_nearest_centre(nearest, own):
    head = SubCentreArcFace(2, np.array([1, 16])).double()
    head.centres.data = 3 * torch.stack([at(pi, nearest, 3), at(2, -1, 1.5)])
    expected = log(1 + exp(64 * (cos(1) - own)))
    assert head(2 * at(0), torch.tensor([0])).item() == pytest.approx(expected, 1e-5)


def test_sphereface2():
    head = SphereFace2Focal(2, np.array([1, 1])).double()
    head.centres.data, head.bias.data = at(pi / 3, pi / 2), torch.tensor(24.0).double()
    # g(1/2) = -5/32 and g(0) = -3/4, so the logits are 55 (-0.45625) + 24 and 55 (-0.45) + 24.
    own, other = 1 / (1 + exp(1.09375)), 1 - 1 / (1 + exp(0.75))
    expected = -20 / 55 * (0.99 * (1 - own) * log(own) + 0.01 * (1 - other) * log(other))
    assert head(at(0), torch.tensor([0])).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", HEADS)
def test_a_heads_gradient(name):
    torch.manual_seed(0)
    head = HEADS[name](4, np.array([1, 5, 9])).double()
    names, classes = [key for key, _ in head.named_parameters()], torch.tensor([0, 2, 1, 2])

    def loss(embeddings, *weights):
        return functional_call(head, dict(zip(names, weights, strict=True)), (embeddings, classes))

    head.centres.data *= 100
    embeddings = torch.randn(4, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(loss, (embeddings, *head.parameters()))


def test_the_gradient_of_the_triplet_loss():
    torch.manual_seed(0)
    both = [torch.rand(2, 3, m, dtype=torch.float64, requires_grad=True) for m in (4, 5)]
    assert triplet_loss(*both).all()
    assert torch.autograd.gradcheck(triplet_loss, both)


def assert_alike(ours, theirs, inputs):
    assert ours.item() == pytest.approx(theirs.item(), 1e-5)
    slopes = (torch.autograd.grad(loss, inputs, retain_graph=True)[0] for loss in (ours, theirs))
    np.testing.assert_allclose(*slopes, rtol=1e-4, atol=1e-6)


def test_arcface_beside_another_implementation():
    torch.manual_seed(0)
    ours = SubCentreArcFace(3, np.full(5, 4)).double()  # Every margin is then 0.4.
    theirs = losses.SubCenterArcFaceLoss(
        num_classes=5, embedding_size=3, margin=np.degrees(0.4)
    ).double()
    theirs.W.data = ours.centres.data.flatten(0, 1).T
    embeddings = torch.randn(60, 3, dtype=torch.float64, requires_grad=True)
    classes = torch.arange(60) % 5
    assert_alike(ours(embeddings, classes), theirs(embeddings, classes), embeddings)


def test_the_contrastive_loss_beside_another_implementation():
    torch.manual_seed(0)
    values = torch.randn(2, 9, 4, dtype=torch.float64, requires_grad=True)
    (first, second), names = torch.nn.functional.normalize(values, dim=2), torch.arange(9)
    one_way = losses.NTXentLoss(1 / 14)
    theirs = sum(
        one_way(here, names, ref_emb=there, ref_labels=names.clone())
        for here, there in ((first, second), (second, first))
    )
    assert_alike(contrastive_loss(first, second, torch.zeros(9, 9, dtype=bool)), theirs / 2, values)


def test_the_triplet_margin_beside_another_implementation():
    """An assignment of one point to one point is a plain similarity."""
    torch.manual_seed(0)
    values = torch.rand(3, 8, 4, dtype=torch.float64, requires_grad=True)
    anchors, *others = torch.nn.functional.normalize(values, dim=2)
    ours = triplet_loss(*((anchors * one).sum(1)[:, None, None] for one in others))
    theirs = losses.TripletMarginLoss(0.5, distance=distances.CosineSimilarity())
    triplets = tuple(torch.arange(24).view(3, 8))
    assert_alike(ours[ours > 0].mean(), theirs(values.flatten(0, 1), None, triplets), values)


@pytest.mark.parametrize("classes", [3, 40, 200])
@pytest.mark.parametrize("name", HEADS)
def test_a_head_draws_each_individual_together(name, classes):
    torch.manual_seed(0)
    who, head = torch.arange(3 * classes) % classes, HEADS[name](64, np.full(classes, 3))
    embeddings = (0.01 * torch.randn(len(who), 64)).requires_grad_()
    optimiser = torch.optim.Adam([embeddings, *head.parameters()], 2e-3)
    for _ in range(60):
        optimiser.zero_grad()
        head(embeddings, who).backward()
        optimiser.step()
    rows = torch.nn.functional.normalize(embeddings.detach())
    own = rows @ torch.nn.functional.normalize(head.centres.detach(), dim=-1).view(-1, 64).T
    own = own.view(len(who), classes, -1).amax(2)
    assert (own.argmax(1) == who).all()
    assert own.amax(1).mean() > 0.5
