"""The published layouts, with random weights."""

import json

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision import transforms

import wildmatch
from wildmatch import InputError
from wildmatch.io.images import Animal, read_crop
from wildmatch.keys import key_of
from wildmatch.models.backbones import as_batch
from wildmatch.models.dinov2 import Dinov2
from wildmatch.models.registry import IMAGENET
from wildmatch.models.resolving import open_backbone
from wildmatch.vectors import unit

PICTURES = list(np.random.default_rng(0).integers(256, size=(2, 60, 80, 3), dtype=np.uint8))


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDMATCH_WEIGHTS", str(tmp_path))
    torch.manual_seed(0)

    def folder(name, **config):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(config))
        return tmp_path / name

    return folder


def test_miewid(weights):
    trunk = timm.create_model("efficientnetv2_rw_m", num_classes=0).eval()
    for module in trunk.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.running_var.fill_(3)  # Or so deep a random net turns rounding into chaos.
            torch.nn.init.normal_(module.bias, std=0.1)
    norm = torch.nn.BatchNorm1d(2152).eval()
    norm.running_var.uniform_(0.5, 2)
    tensors = {f"backbone.{name}": t for name, t in trunk.state_dict().items()}
    tensors |= {f"bn.{name}": t for name, t in norm.state_dict().items()}
    tensors |= {"backbone.global_pool.p": torch.tensor([2.0]), "final.weight": torch.zeros(3, 2152)}
    file = weights("miewid-msv3") / "model.safetensors"
    save_file(tensors, file)
    steps = transforms.Resize((440, 440)), transforms.ToTensor(), transforms.Normalize(*IMAGENET)
    as_its_makers_do = transforms.Compose(steps)(Image.fromarray(PICTURES[0]))[None]
    with torch.inference_mode():
        maps = trunk.forward_features(as_its_makers_do).clamp(min=1e-6)
        expected = norm(maps.square().mean((2, 3)).sqrt())
    np.testing.assert_allclose(
        open_backbone("miewid", "cpu").embed(PICTURES[:1]), expected, 1e-3, 1e-6
    )
    del tensors["bn.bias"]
    save_file(tensors, file)
    with pytest.raises(InputError, match="does not hold miewid"):
        open_backbone("miewid", "cpu").embed(PICTURES)


def test_megadescriptor_as_an_older_timm_saved_it(weights):
    architecture = "swin_tiny_patch4_window7_224"
    network = timm.create_model(architecture, num_classes=0).eval()
    tensors = network.state_dict()
    for name in [name for name in tensors if "downsample" in name]:
        tensors[f"layers.{int(name[7]) - 1}{name[8:]}"] = tensors.pop(name)
    folder = weights("MegaDescriptor-T-224", architecture=architecture, num_classes=0)
    torch.save({"model": tensors}, folder / "pytorch_model.bin")
    with torch.inference_mode():
        expected = network(as_batch(PICTURES, 224))
    found = open_backbone("megadescriptor-t-224", "cpu").embed(PICTURES)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_timm_model_by_name_and_by_folder(weights, drawn):
    folder = weights("resnet18.a1_in1k", architecture="resnet18", input_size=[3, 64, 64])
    save_file(timm.create_model("resnet18").state_dict(), folder / "model.safetensors")
    named, by_folder = (
        wildmatch.match(drawn, backbone=backbone, preset="global", mask="none")
        for backbone in ("timm:resnet18.a1_in1k", folder)
    )
    assert named.record["settings"]["backbone"] == "timm:resnet18.a1_in1k"
    assert named.to_frame().equals(by_folder.to_frame())
    assert np.ptp(named.scores) > 0


@pytest.mark.parametrize("name", ["nonesuch", "timm:nonesuch", "aliked"])
def test_an_unknown_backbone(name):
    with pytest.raises(InputError, match="timm:"):
        open_backbone(name, "cpu")


def test_a_backbones_key_has_its_configuration_and_precision(weights, monkeypatch):
    folder = weights("own", architecture="resnet18", input_size=[3, 64, 64])
    (folder / "model.safetensors").write_bytes(b"weights")
    keys = [key_of(open_backbone(str(folder), device)) for device in ("cpu", "cpu")]
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet18"}))
    keys.append(key_of(open_backbone(str(folder), "cpu")))
    monkeypatch.setattr("wildmatch.models.backbones.precision", lambda _: "float16")
    keys.append(key_of(open_backbone(str(folder), "cpu")))
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_a_damaged_first_choice_is_passed_over(weights, drawn, caplog):
    (weights("miewid-msv3") / "model.safetensors").write_bytes(b"damaged")
    assert wildmatch.match(drawn, mask="centre").record["settings"]["backbone"] != "miewid"
    assert "does not hold miewid" in caplog.text


@pytest.mark.parametrize(
    ("precision", "tolerance", "registers"),
    [("float32", 1e-4, 0), ("bfloat16", 0.1, 0), ("float32", 1e-4, 4)],
)
def test_dinov2_agrees_with_the_plain_model(tmp_path, monkeypatch, precision, tolerance, registers):
    from transformers import AutoConfig, AutoModel

    monkeypatch.setattr("wildmatch.models.backbones.precision", lambda _: precision)
    torch.manual_seed(0)
    small = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3}
    kind = "dinov2_with_registers" if registers else "dinov2"
    config = AutoConfig.for_model(kind, **small, patch_size=14, initializer_range=0.3)
    plain = AutoModel.from_config(config, attn_implementation="eager")
    plain.eval().requires_grad_(False).save_pretrained(tmp_path)
    picture = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
    tokens = open_backbone(str(tmp_path), "cpu").tokens([picture])[0]
    wanted = plain(as_batch([picture], 224), output_attentions=True)
    attention = wanted.attentions[-1][0, :, 0, 1 + registers :].mean(0).numpy()
    patches = wanted.last_hidden_state[0, 1 + registers :].numpy()
    for got, plain in ((tokens.patches, patches), (tokens.attention, attention)):
        assert np.linalg.norm(got - plain) < tolerance * np.linalg.norm(plain)


@pytest.mark.parametrize("grid", [10, 16])
def test_dinov2_in_8_bits_agrees_with_the_plain_model(real_data, grid):
    quick = open_backbone("dinov2-small", "cpu")
    plain = Dinov2(quick.name, quick.weights, "cpu")
    plain.precision = "float32"
    picture = read_crop(Animal(next(real_data.glob("zebra/images/*"))), 512).pixels
    ((got,), (wanted,)) = (one.tokens([picture], grid) for one in (quick, plain))
    assert (unit(got.patches) * unit(wanted.patches)).sum(axis=1).mean() > 0.985
    assert unit(got.embedding) @ unit(wanted.embedding) > 0.985
    assert np.corrcoef(got.attention, wanted.attention)[0, 1] > 0.97
