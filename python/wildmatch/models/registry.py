"""The published models that wildmatch knows by name."""

from typing import Any, NamedTuple

from wildmatch.models.weights import CONFIG, Download, Source, Wheel

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # The mean and deviation of its colours.
MIEWID = "miewid"
MATCHERS = "aliked", "disk", "loma"
TIMM_FILES = ("model.safetensors", "pytorch_model.bin")


# A repository that is not here is fetched from its main branch.
_REVISIONS = {
    "BVRA/MegaDescriptor-L-384": "33b3c6f4ee0c386a4126cc3dcd23843920613fa1",
    "conservationxlabs/miewid-msv3": "4f1d7f2b521149e5fe34bb85f377248ce9971a7d",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-giant": "611a9d42f2335e0f921f1e313ad3c1b7178d206d",
    "facebook/dinov2-large": "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
    "facebook/dinov2-with-registers-base": "a1d738ccfa7ae170945f210395d99dde8adb1805",
    "facebook/dinov2-with-registers-large": "e4c89a4e05589de9b3e188688a303d0f3c04d0f3",
    "facebook/dinov2-with-registers-small": "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "facebook/sam3": "3c879f39826c281e95690f02c7821c4de09afae7",
}
DISK_SHA256 = "9c2ee4ded238892dfa51569941372601e35e4a74aa6f84ea80053d2ab1c07abe"
_SHA256 = {  # By the file's name, or by the repository where that name is a common one.
    "conservationxlabs/miewid-msv3": (
        "adff92b39678f37eb74861c6399a741639a8907ec2382738e903d6120727b348"
    ),
    "aliked-n16.pth": "5be8704840ed662d9d8c561bf7279c222092674e7eb05fd0feab94899e9d82f2",
    "aliked_lightglue.pth": "d975e965b105311a6143194852297dff4f02aea5cc2e10cecfed966ca0e22503",
    "depth-save.pth": DISK_SHA256,
    "disk_lightglue.pth": "b5b21d47ea24f2c5e501aec9c91b9716e4c8c3429a4dc1e615c133c4c9378335",
}
# It requires dataclasses 0.8, which is for Python 3.6 alone, and a second build of OpenCV.
LOMA_CODE = Wheel(
    "https://files.pythonhosted.org/packages/21/c5/"
    "a75d9e7ec9dc7bf1cce713c8486ea7d9a60716a599ea3bb5a9e440267e1c/lomatch-1.0.0-py3-none-any.whl",
    "sha256:b1278d7809d5439d6183cced459fedd12c20aa5313dbcb2cfded9c92e25db5c8",
)
LOMA_WEIGHTS = (
    Download(
        "https://github.com/davnords/storage/releases/download/loma/loma_B.pt",
        "sha256:3a38824391e22b33bb3e10377c7736243fd8a2fbf1561446e7e133e497c35758",
    ),
    Download(
        "https://github.com/Parskatt/dad/releases/download/v0.1.0/dad.pth",
        "sha256:7d827844649faf5213ba97e7adb43e16b936dd3d11ab2d0fc0d602c67fae781f",
    ),
    Download(
        "https://dl.fbaipublicfiles.com/dinov2/dinov2_vitl14/dinov2_vitl14_pretrain.pth",
        "sha256:d5383ea8f4877b2472eb973e0fd72d557c7da5d3611bd527ceeb1d7162cbf428",
    ),
)


class Model(NamedTuple):
    role: str
    licence: str
    sources: tuple[Source | Download, ...]


def _pinned(repository: str, weights: tuple[str, ...] = Source.weights, **more: Any) -> Source:
    revision = _REVISIONS.get(repository, "main")
    sha256 = _SHA256.get(weights[0]) or _SHA256.get(repository)
    return Source(repository, weights, revision=revision, sha256=sha256, **more)


def _megadescriptor(size: str) -> Model:
    source = _pinned(f"BVRA/MegaDescriptor-{size}", TIMM_FILES, beside=CONFIG)
    return Model("backbone", "CC BY-NC 4.0", (source,))


def _with_lightglue(name: str, file: str, licence: str) -> Model:
    glue = _pinned("kornia/lightglue", (f"{name}_lightglue.pth",))
    licences = f"{licence}; LightGlue Apache 2.0"
    return Model("matcher", licences, (_pinned(f"kornia/{name}", (file,)), glue))


MODELS = {
    "dinov2-small": Model(
        "backbone, foreground", "Apache 2.0", (_pinned("facebook/dinov2-small", beside=CONFIG),)
    ),
    **{
        name: Model("backbone", "Apache 2.0", (_pinned(f"facebook/{name}", beside=CONFIG),))
        for kind in ("", "with-registers-")
        for size in ("small", "base", "large", "giant")
        if (name := f"dinov2-{kind}{size}") != "dinov2-small"
    },
    "miewid": Model("backbone", "None declared", (_pinned("conservationxlabs/miewid-msv3"),)),
    **{
        f"megadescriptor-{size.lower()}": _megadescriptor(size)
        for size in ("T-224", "S-224", "B-224", "L-224", "L-384")
    },
    "sam2": Model("masks", "Apache 2.0", (_pinned("facebook/sam2.1-hiera-tiny", beside=CONFIG),)),
    "sam3": Model(
        "masks",
        "SAM License",
        (_pinned("facebook/sam3", beside=(*CONFIG, "tokenizer.json")),),
    ),
    "megadetector": Model(
        "detector",
        "MIT",
        (
            Download(
                "https://github.com/agentmorris/MegaDetector/releases/download/v5.0/md_v5a.0.0.pt",
                "md5:ec1d7603ec8cf642d6e0cd008ba2be8c",
            ),
        ),
    ),
    "detr": Model("detector", "Apache 2.0", (_pinned("facebook/detr-resnet-50", beside=CONFIG),)),
    "aliked": _with_lightglue("aliked", "aliked-n16.pth", "BSD 3-Clause"),
    "disk": _with_lightglue("disk", "depth-save.pth", "Apache 2.0"),
    "loma": Model("matcher", "MIT; its matcher Apache 2.0", (*LOMA_WEIGHTS, LOMA_CODE)),
}
DEFAULTS = ("dinov2-small", "miewid", "aliked", "megadetector")
