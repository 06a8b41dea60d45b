import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import wildmatch
from tests.training.galleries import gallery_of
from wildmatch.features.foreground import View
from wildmatch.models import coat_net
from wildmatch.training import descriptor_pairs, descriptor_trainer
from wildmatch.training.descriptor_pairs import Pairs, Sampler, mine_pairs
from wildmatch.training.descriptor_trainer import DescriptorTrainer
from wildmatch.training.losses import contrastive_loss


def test_the_loss_is_its_hand_worked_value_and_has_the_right_gradient():
    first = torch.eye(2, dtype=torch.float64)
    second = torch.tensor([[0.8, 0.6], [0.6, 0.8]], dtype=torch.float64, requires_grad=True)
    nothing = torch.zeros(2, 2, dtype=torch.bool)
    assert contrastive_loss(first, second, nothing).item() == pytest.approx(
        math.log1p(math.exp(-14 * 0.2))
    )
    assert contrastive_loss(first, second, ~torch.eye(2).bool()).item() == pytest.approx(0)
    assert torch.autograd.gradcheck(lambda rows: contrastive_loss(first, rows, nothing), second)


def test_points_are_carried_across_a_bend():
    def bent(points):
        return 1.1 * points + 30 + 6 * np.sin(points[:, ::-1] / 50)

    random = np.random.default_rng(0)
    here, points = random.uniform(0, 200, (150, 2)), random.uniform(20, 180, (50, 2))
    carried = descriptor_pairs.carry_across(points, np.hstack([here, bent(here)]))
    assert np.abs(carried - bent(points)).max() < 1.5


@pytest.mark.parametrize("is_upside_down", [False, True])
def test_a_batchs_points_show_the_same_place_in_both_crops(monkeypatch, is_upside_down):
    def moved(x, y):
        return (400 - x, 400 - y) if is_upside_down else (x, y)

    # Each pixel holds its coordinates in the first photo.
    y, x = np.indices((400, 400), np.float32)
    views = [View(np.dstack([*at, x * 0]), np.ones_like(x)) for at in ((x, y), moved(x - 30, y))]
    here = np.random.default_rng(0).uniform(130, 270, (40, 2))
    there = np.column_stack(moved(*here.T)) + np.array([30, 0])
    pairs = Pairs(np.array([[0, 1]]), np.array([40]), np.hstack([here, there]))
    monkeypatch.setattr(descriptor_pairs, "relit", lambda pixels, _: pixels)
    monkeypatch.setattr(descriptor_pairs, "local_contrast", lambda pixels: pixels)
    sampler = Sampler(views, np.zeros(2, int), np.arange(2))
    sampler.use(pairs)
    batch = sampler.batch(np.random.default_rng(0))
    pair, point = np.nonzero(batch.valid & batch.across_encounters[:, None])
    first, second = (
        crops[pair, *points[pair, point].round().astype(int).T[::-1]]
        for crops, points in zip(batch.crops, batch.points, strict=True)
    )
    assert len(pair) > 200
    assert np.abs(first - second).max() < 2


def test_a_step_in_bfloat16_is_close_to_one_in_float32(monkeypatch):
    monkeypatch.setattr(descriptor_pairs, "PAIRS", 1)
    pixels, alone = (
        np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8),
        np.zeros(1, int),
    )
    sampler = Sampler([View(pixels, np.ones((200, 200)))], alone, alone)
    batch, losses = sampler.batch(np.random.default_rng(0)), []
    for bfloat16 in (False, True):
        monkeypatch.setattr(descriptor_trainer, "has_bfloat16", lambda _, has=bfloat16: has)
        trainer = DescriptorTrainer(sampler, torch.device("cpu"), 0, 1)
        losses.append([trainer.step(batch, 0.5) for _ in range(2)])
    assert losses[1][0] != losses[0][0]
    assert losses[1][0] == pytest.approx(losses[0][0], rel=0.02)
    assert losses[1][1] < losses[1][0]


def test_mining_finds_true_pairs_and_passes_over_a_wrong_label(drawn):
    table = wildmatch.load(drawn).to_frame().query("split == 'database'").copy()
    truth = table["identity"].to_numpy().copy()
    table.loc[0, "identity"] = "cat-02"
    pairs = mine_pairs(gallery_of(table, drawn).with_views(), "sift")
    assert len(pairs) >= 20
    # The wrong label offers three false pairs. With so few impostors, one may win by chance.
    assert (truth[pairs.photos[:, 0]] != truth[pairs.photos[:, 1]]).sum() <= 1


def test_mining_finds_a_turned_photo(drawn, tmp_path):
    table = wildmatch.load(drawn).to_frame().query("split == 'database'").copy()
    Image.open(drawn / table["path"][1]).rotate(180).save(tmp_path / "turned.png")
    table.loc[0, "path"] = str(tmp_path / "turned.png")
    pairs = mine_pairs(gallery_of(table, drawn).with_views(), "sift")
    found = pairs.matches[np.repeat(pairs.photos.sum(axis=1) == 1, pairs.counts)]
    assert len(found) > 50
    assert np.median(found[:, :2] + found[:, 2:], axis=0) == pytest.approx([511, 383], abs=2)


def test_synthetic_queries_need_no_embedding(drawn):
    gallery = gallery_of(wildmatch.load(drawn).to_frame(), drawn)
    embeddings = np.random.default_rng(0).standard_normal((len(gallery), 16), np.float32)
    embedded = replace(gallery, features=replace(gallery.features, embeddings=embeddings))
    found = embedded.search(gallery, 5, {"sift": 1}, None)
    assert list(found.candidates[:, 0]) == list(range(len(gallery)))


def test_a_blank_photo_has_no_learned_keypoints():
    net, depth = coat_net.CoatNet(), np.ones((90, 512), np.float32)
    assert not len(coat_net.describer(net)(np.full((90, 512, 3), 77, np.uint8), depth).weights)
    noise = np.random.default_rng(0).integers(0, 256, (90, 512, 3), np.uint8)
    assert len(coat_net.describer(net)(noise, depth).weights) == coat_net.KEYPOINTS
