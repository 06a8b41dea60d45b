import shutil
from itertools import islice

import kornia.feature
import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers import kornia_lightglue
from wildmatch import InputError
from wildmatch.models import lightglue
from wildmatch.models.published_matchers import GlueMatcher, LomaMatcher, Recipe
from wildmatch.models.registry import LOMA_CODE, MODELS
from wildmatch.models.weights import WeightsUnavailable, read_tensors
from wildmatch.training.loop import arrays_of

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def pictures(drawn):
    names = ("cat-01/1.jpg", "cat-01/2.jpg", "cat-02/1.jpg", "cat-01/3.jpg")
    return [np.array(Image.open(drawn / name))[90:278, 130:400] for name in names]


def describe(matcher, pixels):
    return matcher.describe(pixels, np.ones(pixels.shape[:2], np.float32))


@pytest.fixture(scope="module")
def uneven(pictures, matcher_weights):
    photos = [describe(GlueMatcher("aliked", Recipe(), "cpu"), pixels) for pixels in pictures]
    counts = zip([*photos, photos[0], photos[0]], (150, 200, 90, 120, 1, 0), strict=True)
    return [{k: a if k == "size" else a[:n] for k, a in photo.items()} for photo, n in counts]


def module():
    return lightglue.load_lightglue(MODELS["aliked"].sources[1].find())


def run_engine(photos, effort, batch_size):
    engine = lightglue.Engine(module(), CPU, effort)
    engine.batches.size = batch_size
    tokens = [engine.prepare(p["keypoints"], p["descriptors"], p["size"]) for p in photos]
    dense = np.zeros((len(photos) - 1, 150, 200))
    for pair, (here, there, confidence) in enumerate(engine.match(tokens[0], tokens[1:])):
        dense[pair, here, there] = confidence
    return dense


def test_aliked_is_kornias(pictures, matcher_weights):
    ours = describe(GlueMatcher("aliked", Recipe(keypoints=100), "cpu"), pictures[0])
    network = kornia.feature.ALIKED(max_num_keypoints=200).eval()
    network.load_state_dict(read_tensors(MODELS["aliked"].sources[0].find()))
    with torch.inference_mode():
        theirs = network(torch.from_numpy(pictures[0]).permute(2, 0, 1)[None] / 255)[0]
    distances = np.linalg.norm(ours["keypoints"][:, None] - theirs.keypoints.numpy(), axis=2)
    assert distances.min(axis=1).max() < 0.01
    cosines = (ours["descriptors"] * theirs.descriptors.numpy()[distances.argmin(axis=1)]).sum(1)
    assert cosines.min() > 0.99


@pytest.mark.parametrize("early_exit", [False, True])
@pytest.mark.parametrize("batch_size", [1, 8])
def test_the_engine_is_kornias_on_uneven_and_empty_sets(uneven, early_exit, batch_size):
    found = run_engine(uneven, lightglue.Effort(early_exit), batch_size)
    reference = module()
    if not early_exit:
        reference.conf.depth_confidence = reference.conf.width_confidence = -1
    for pair, candidate in islice(enumerate(uneven[1:]), 4):
        expected, (here, there, confidence) = (
            0 * found[0],
            kornia_lightglue(reference, uneven[0], candidate),
        )
        expected[here, there] = confidence
        np.testing.assert_allclose(found[pair], expected, atol=0.011)
    assert found[0].sum() > 20
    assert not found[4].any()


def test_the_thrifty_engine_finds_nearly_the_same(uneven):
    exact, thrifty = (run_engine(uneven, e, 1) for e in (lightglue.Effort(), lightglue.THRIFTY))
    assert (thrifty[exact > 0.5] > 0.1).mean() > 0.85
    assert thrifty[1].sum() < thrifty[0].sum() / 3


@pytest.mark.parametrize("name", ["aliked", "disk"])
def test_the_right_animal_scores_most_and_a_blank_nothing(pictures, matcher_weights, name):
    matcher = GlueMatcher(name, Recipe(keypoints=200), "cpu")
    photos = [matcher.prepare(describe(matcher, p)) for p in [*pictures[:3], 0 * pictures[0][:1]]]
    right, wrong, blank = matcher.score(photos[0], photos[1:])
    assert right > 2 * wrong
    assert blank == 0


def test_another_models_file_is_refused(pictures, matcher_weights, tmp_path, monkeypatch):
    for name in ("aliked-n16.pth", "aliked_lightglue.pth"):
        shutil.copy(MODELS["aliked"].sources[0].find(), tmp_path / name)
    monkeypatch.setenv("WILDMATCH_WEIGHTS", str(tmp_path))
    with pytest.raises(InputError, match="does not hold LightGlue"):
        describe(GlueMatcher("aliked", Recipe(), "cpu"), pictures[0])


@pytest.mark.release
def test_loma_with_random_weights(pictures, tmp_path, monkeypatch):
    """Its smallest variant stands in for LoMa-B, whose descriptor has 300 million weights."""
    pytest.importorskip("tyro", reason="needs the loma extra")
    try:
        LOMA_CODE.make_importable()
    except WeightsUnavailable:
        pytest.skip("needs the network")
    import loma
    from loma.detector import dad

    monkeypatch.setenv("WILDMATCH_WEIGHTS", str(tmp_path))
    url, small = loma.LoMaB().weights_url, loma.LoMaB128
    with monkeypatch.context() as patch:
        patch.setattr(torch.hub, "load_state_dict_from_url", lambda *_, **__: None)
        torch.save(loma.LoMa(small(weights_url=None)).state_dict(), tmp_path / "loma_B.pt")
        torch.save(dad.DaD(dad.DaD.Cfg(compile=False)).state_dict(), tmp_path / "dad.pth")
    monkeypatch.setattr(loma, "LoMaB", lambda: small(weights_url=url))
    matcher = LomaMatcher()
    photos = [describe(matcher, p[:56, :56]) for p in (pictures[0], 0 * pictures[0])]
    assert ((photos[0]["keypoints"] >= 0) & (photos[0]["keypoints"] < 56)).all()
    own, blank = matcher.match(photos[0], photos)
    assert len(own.confidence) > 0
    assert own.confidence.max() <= 1
    assert not len(blank.confidence)

    assigner = matcher.assigner(2)
    side = [torch.tensor(photos[0][n]).float()[None] for n in ("keypoints", "descriptors", "size")]
    assigner(side, side).amax(2).mean().backward()
    torch.optim.SGD(assigner.parameters(), 1).step()
    matcher.adopt(arrays_of(assigner), 2)
    tuned = matcher.match(photos[0], photos)[0].confidence.max()
    assert tuned == pytest.approx(assigner(side, side).max().item(), rel=0.1)
