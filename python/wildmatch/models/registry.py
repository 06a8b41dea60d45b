"""The published models that wildmatch knows by name."""

from typing import NamedTuple

from wildmatch.models.weights import CONFIG, Download, Source

TIMM_FILES = ("model.safetensors", "pytorch_model.bin")


class Model(NamedTuple):
    role: str
    licence: str
    sources: tuple[Source | Download, ...]


def _megadescriptor(size: str) -> Model:
    source = Source(f"BVRA/MegaDescriptor-{size}", TIMM_FILES, beside=CONFIG)
    return Model("backbone", "CC BY-NC 4.0", (source,))


def _with_lightglue(name: str, file: str, licence: str) -> Model:
    glue = Source("kornia/lightglue", (f"{name}_lightglue.pth",))
    licences = f"{licence}; LightGlue Apache 2.0"
    return Model("matcher", licences, (Source(f"kornia/{name}", (file,)), glue))


MODELS = {
    "dinov2-small": Model(
        "backbone, foreground", "Apache 2.0", (Source("facebook/dinov2-small", beside=CONFIG),)
    ),
    "miewid": Model("backbone", "None declared", (Source("conservationxlabs/miewid-msv3"),)),
    **{
        f"megadescriptor-{size.lower()}": _megadescriptor(size)
        for size in ("T-224", "S-224", "B-224", "L-224", "L-384")
    },
    "sam2": Model("masks", "Apache 2.0", (Source("facebook/sam2.1-hiera-tiny", beside=CONFIG),)),
    "sam3": Model(
        "masks",
        "SAM License",
        (Source("facebook/sam3", beside=(*CONFIG, "tokenizer.json"), gated=True),),
    ),
    "aliked": _with_lightglue("aliked", "aliked-n16.pth", "BSD 3-Clause"),
    "disk": _with_lightglue("disk", "depth-save.pth", "Apache 2.0"),
    "loma": Model(
        "matcher",
        "MIT; its matcher Apache 2.0",
        (
            Download("https://github.com/davnords/storage/releases/download/loma/loma_B.pt"),
            Download("https://github.com/Parskatt/dad/releases/download/v0.1.0/dad.pth"),
            Download(
                "https://dl.fbaipublicfiles.com/dinov2/dinov2_vitl14/dinov2_vitl14_pretrain.pth"
            ),
        ),
    ),
}
DEFAULTS = ("dinov2-small", "miewid", "aliked")
