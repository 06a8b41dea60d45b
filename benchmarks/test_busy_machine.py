"""Training beside another program that keeps a core busy."""

import subprocess
import sys
from functools import partial

import numpy as np
import torch

from benchmarks.measuring import median_seconds
from wildmatch.features.foreground import View
from wildmatch.ops.backends import choose_backend
from wildmatch.training.descriptor_pairs import Sampler
from wildmatch.training.descriptor_trainer import DescriptorTrainer


def test_training_slows_by_half_at_most(report):
    random, photos = np.random.default_rng(0), np.arange(8)
    pictures = random.integers(0, 256, (8, 400, 512, 3), np.uint8)
    views = [View(one, np.ones((400, 512), np.float32)) for one in pictures]
    sampler = Sampler(views, photos, photos)
    trainer = DescriptorTrainer(sampler, torch.device("cpu"), 0, choose_backend().threads)
    steps = {"step": partial(trainer.step, trainer.draw(random), 0.5)}
    alone = 1 / median_seconds(steps, 20)["step"]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            beside = 1 / median_seconds(steps, 20)["step"]
        finally:
            other.kill()
    report(f"{alone:.1f} steps a second alone, and {beside:.1f} beside it")
    assert beside >= alone / 2
