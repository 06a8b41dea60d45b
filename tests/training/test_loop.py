"""The loop and the descriptor's schedule, on a clock that only the work moves."""

import time

import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch.training import descriptor_trainer
from wildmatch.training.descriptor_pairs import NO_PAIRS
from wildmatch.training.descriptor_trainer import DescriptorTrainer
from wildmatch.training.gallery import TrainingGallery


@pytest.fixture
def timed(drawn, tmp_path, monkeypatch):
    """Trains for ten minutes, in which a step takes 5 s and gives what `loss` does."""
    now = [0.0]

    def taking(seconds, result):
        def work(*arguments):
            now[0] += seconds
            return result(*arguments)

        return work

    def train(mining_seconds, loss=lambda *_: 1.0, seed=0):
        monkeypatch.setattr(DescriptorTrainer, "step", taking(5, loss))
        mine = taking(mining_seconds, lambda *_: NO_PAIRS)
        monkeypatch.setattr(descriptor_trainer, "mine_pairs", mine)
        return wildmatch.finetune_descriptor(drawn, tmp_path, minutes=10, seed=seed, **NO_WEIGHTS)

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(DescriptorTrainer, "draw", lambda *_: None)
    monkeypatch.setattr(TrainingGallery, "described_by", lambda self, *_: self)
    monkeypatch.setattr(descriptor_trainer.DescriptorTask, "_shares_to_try", lambda _: ())
    return train


def killed_halfway(_trainer, _batch, done):
    if 0.5 < done < 1:
        raise KeyboardInterrupt
    return 1.0


@pytest.mark.parametrize(("mining_seconds", "rounds"), [(10, 3), (50, 2), (100, 1)])
def test_the_rounds_fill_the_minutes(timed, mining_seconds, rounds):
    card = timed(mining_seconds)
    assert len(card["settings"]["steps"]) == rounds
    assert 0.85 * 600 < card["seconds"] + mining_seconds <= 600  # Validating takes as long.


@pytest.mark.parametrize(("seed", "starts_over"), [(0, False), (1, True)])
def test_a_resumed_run_has_only_the_time_that_is_left(timed, seed, starts_over):
    with pytest.raises(KeyboardInterrupt):
        timed(10, killed_halfway)
    started = time.monotonic()
    assert 500 < timed(10, seed=seed)["seconds"] <= 600
    assert (time.monotonic() - started > 500) == starts_over


def test_a_model_that_diverges_is_not_written(timed, tmp_path):
    with pytest.raises(wildmatch.InputError, match="diverged at step 0"):
        timed(10, lambda *_: float("nan"))
    assert not (tmp_path / "model.json").exists()
