"""The GPU's batches and half precision. Without a GPU, the processor is made to act as one."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import wildmatch
from wildmatch.features.foreground import read_view
from wildmatch.io.photos import animals
from wildmatch.models import batching, coat_net
from wildmatch.models.published_matchers import GlueMatcher, Recipe
from wildmatch.parallel import map_in_threads
from wildmatch.vectors import unit

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.fixture
def as_a_gpu(monkeypatch):
    return lambda: DEVICE.type == "cuda" or monkeypatch.setattr(batching, "is_gpu", lambda _: True)


def test_out_of_memory_halves_the_batch():
    batches, sizes = batching.Batches(torch.device("cuda")), []

    def run(batch):
        sizes.append(len(batch))
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return [-item for item in batch]

    room = 5
    assert batches.map(run, range(18)) == [-item for item in range(18)]
    assert sizes == [18, 9, 4, 4, 4, 4, 2]
    room = 0
    with pytest.raises(MemoryError):
        batches.map(run, range(3))


def test_pictures_of_one_size_that_wait_run_together(as_a_gpu):
    as_a_gpu()
    sizes, started = [], threading.Event()

    def network(pictures):
        while not started.is_set() and len(pooled._waiting) < 7:
            started.wait(0.01)
        started.set()
        sizes.append(len(pictures))
        return [2 * pictures]

    pooled = batching.Pooled(network, DEVICE)
    pictures = [torch.full((1, 2 + n % 2), float(n)) for n in range(7)]
    with ThreadPoolExecutor(7) as pool:
        for picture, (found,) in zip(pictures, pool.map(pooled, pictures), strict=True):
            assert torch.equal(found, 2 * picture)
    assert sum(sizes) == 7
    assert len(sizes) <= 3


def test_threads_keep_order_and_errors():
    assert map_in_threads(lambda n: -n, range(99), 2) == [-n for n in range(99)]
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda n: 1 / n, (1, 0), 2)


@pytest.mark.parametrize("name", ["learned", "aliked", "disk"])
def test_half_precision_finds_the_same_features(as_a_gpu, drawn, request, name):
    if name == "disk" and DEVICE.type == "cpu":
        pytest.skip("takes too long without a real GPU")
    views = [read_view(one, "centre") for one in animals(wildmatch.load(drawn))[:2]]
    net = coat_net.CoatNet()

    def described(device):
        if name == "learned":
            learned = coat_net.describer(net.to(device))
            describe = lambda *layers: learned(*layers)._asdict()  # noqa: E731
        else:
            request.getfixturevalue("matcher_weights")
            describe = GlueMatcher(name, Recipe(), device).describe
        part = np.s_[120:184, 200:296]
        return map_in_threads(lambda v: describe(v.pixels[part], v.depth[part]), views, 2)

    exact = described("cpu")
    as_a_gpu()
    for one, half in zip(exact, described(DEVICE.type), strict=True):
        apart = np.linalg.norm(one["keypoints"][:, None] - half["keypoints"], axis=2)
        own, theirs = (unit(photo["descriptors"].astype(np.float32)) for photo in (one, half))
        cosines = (own * theirs[apart.argmin(axis=1)]).sum(axis=1)
        assert np.mean((apart.min(axis=1) < 0.5) & (cosines > 0.99)) > 0.85
