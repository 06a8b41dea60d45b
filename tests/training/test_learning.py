"""Each trainer, on a problem that it must solve."""

import copy

import numpy as np
import pytest
import torch

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch.datasets import synthetic
from wildmatch.models.resolving import open_backbone
from wildmatch.training import loop
from wildmatch.training.descriptor_trainer import Shards
from wildmatch.training.finetune_model import LOSSES
from wildmatch.training.holdout import holding
from wildmatch.training.matcher_trainer import MatcherTask, MatcherTrainer
from wildmatch.training.token_trainer import TokenHead


@pytest.fixture(scope="module")
def often_seen(tmp_path_factory):
    """Five cats with broad patches, each with twelve gallery photos and two queries."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            synthetic, "_coat", lambda random: np.float32(synthetic._noise(random, 70) > 0)
        )
        return synthetic.draw_collection(tmp_path_factory.mktemp("often"), 5, 14).parent


@pytest.fixture
def keeps_the_last(monkeypatch):
    monkeypatch.setattr(loop, "surest_gain", lambda ranks, *_: max(ranks))
    monkeypatch.setattr("wildmatch.training.descriptor_trainer.best_blend", lambda r, _: max(r))


@pytest.fixture
def none_held_whole(monkeypatch):
    """Two photos of each cat are held out, so that every query's cat is trained on."""
    monkeypatch.setattr(
        "wildmatch.training.gallery.hold_out",
        lambda who, encounters, *_: holding(np.arange(len(who)) % 12 < 2, who, encounters),
    )


def top1(data, **options):
    return wildmatch.match(data, preset="global", mask="centre", **options).metrics["top1"]


@pytest.mark.usefixtures("none_held_whole")
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.release
def test_a_backbone_learns_the_cats(often_seen, base, tmp_path, loss):
    card = wildmatch.finetune_backbone(
        often_seen, tmp_path, backbone=base, loss=loss, mask="centre", threads=1,
        steps=240, side=48, close_up=False, rate=5e-3,
    )  # fmt: skip
    assert card["validation"]["top1_after"] >= card["validation"]["top1_before"] + 0.3
    assert top1(often_seen, tuned=tmp_path) >= top1(often_seen, backbone=base) + 0.3


@pytest.mark.usefixtures("keeps_the_last")
def test_a_head_on_dinov2_is_used_as_it_was_trained(drawn, tmp_path):
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    small = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 3, "patch_size": 14}
    AutoModel.from_config(AutoConfig.for_model("dinov2", **small)).save_pretrained(
        tmp_path / "base"
    )
    options = {"backbone": tmp_path / "base", "mask": "centre", "steps": 8, "batch": 8}
    card = wildmatch.finetune_backbone(drawn, tmp_path / "head", **options)
    assert card["network"]["architecture"] == "token head"

    tuned = open_backbone(str(tmp_path / "head"), "cpu")
    picture = np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8)
    patches = torch.from_numpy(tuned._base.tokens([picture], 12)[0].patches)[None]
    wanted = tuned._model.load_into(TokenHead(patches)).eval()(patches).detach()
    np.testing.assert_allclose(tuned.embed([picture]), wanted, atol=1e-3)
    result = wildmatch.match(drawn, preset="fast", mask="centre", tuned=tmp_path / "head")
    assert result.record["settings"]["backbone"].startswith("tuned:")


@pytest.mark.usefixtures("keeps_the_last", "matcher_weights")
@pytest.mark.release
def test_a_matcher_learns_the_cats(drawn, tmp_path, monkeypatch):
    step, losses = MatcherTrainer.step, []
    monkeypatch.setattr(MatcherTrainer, "step", lambda *a: losses.append(step(*a)) or losses[-1])
    monkeypatch.setattr(
        MatcherTask, "initial_ranks", lambda self: np.ones(len(self.holdout.queries))
    )
    small = {"steps": 60, "layers": 1, "keypoints": 96, "batch": 2, "rate": 1e-3}
    card = wildmatch.finetune_matcher(drawn, tmp_path, **small, **NO_WEIGHTS)
    assert np.mean(losses[-10:]) < 0.7 * np.mean(losses[:5])
    assert card["validation"]["top1_after"] == 1


@pytest.mark.usefixtures("keeps_the_last", "matcher_weights")
@pytest.mark.release
def test_a_matcher_reads_a_learned_descriptor(drawn, tmp_path, monkeypatch):
    coat, glue = tmp_path / "coat", tmp_path / "glue"
    monkeypatch.setattr(
        MatcherTask, "initial_ranks", lambda self: np.ones(len(self.holdout.queries))
    )
    wildmatch.finetune_descriptor(drawn, coat, steps=[4], **NO_WEIGHTS)
    small = {"steps": 2, "layers": 1, "keypoints": 32, "batch": 1}
    wildmatch.finetune_matcher(drawn, glue, tuned=coat, **small, **NO_WEIGHTS)
    monkeypatch.setattr("wildmatch.models.keypoint_nets.Aliked", None)
    result = wildmatch.match(drawn, preset="wildmatch", k=2, tuned=[coat, glue], **NO_WEIGHTS)
    assert "tuned matcher" in result.record["models"]
    with pytest.raises(wildmatch.InputError, match="keypoints of a learned descriptor"):
        wildmatch.match(drawn, tuned=glue, **NO_WEIGHTS)


class TwoOutputs(torch.nn.Linear):
    def forward(self, batch):
        return (values := super().forward(batch)), values.sum(1)


@pytest.mark.parametrize("threads", [1, 3])
def test_shards_give_the_gradient_of_the_whole_batch(threads):
    def loss(values, sums):
        return (values @ values.T).square().mean() + sums.std()

    torch.manual_seed(0)
    batch, plain = torch.randn(8, 5), copy.deepcopy(network := TwoOutputs(5, 4))
    (wanted := loss(*plain(batch))).backward()
    assert Shards(network, threads, False).gradients(batch, loss) == pytest.approx(wanted.item())
    np.testing.assert_allclose(network.weight.grad, plain.weight.grad, atol=1e-6)
