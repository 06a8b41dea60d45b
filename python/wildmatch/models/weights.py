"""Finding or fetching a model's files, and the packages that come with some of them."""

import hashlib
import io
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.storage import cache_folder, content_hash

CONFIG = ("config.json",)
_SECONDS_FOR_AN_ANSWER = 5


class WeightsUnavailable(InputError):
    pass


@dataclass(frozen=True)
class Source:
    """A Hugging Face repository, one of whose `weights` files is needed, and all `beside`.

    `revision` is the commit that is fetched. `sha256` is that of the makers' own file, and a
    download that differs from it brings a warning.
    """

    repository: str
    weights: tuple[str, ...] = ("model.safetensors",)
    beside: tuple[str, ...] = ()
    revision: str = "main"
    sha256: str | None = None

    @property
    def name(self) -> str:
        return self.repository.rpartition("/")[2]

    def in_folder(self, folder: Path) -> Path | None:
        if not all((folder / file).is_file() for file in self.beside):
            return None
        return next((folder / file for file in self.weights if (folder / file).is_file()), None)

    def on_disk(self) -> Path | None:
        if local := os.environ.get("WILDMATCH_WEIGHTS"):
            folders = [Path(local, self.repository), Path(local, self.name)]
            if self.weights[0].endswith(".pth"):  # These have names of their own.
                folders.append(Path(local))
            if found := next(filter(None, map(self.in_folder, folders)), None):
                return found
        from huggingface_hub import try_to_load_from_cache

        for file in self.weights:
            cached = try_to_load_from_cache(self.repository, file, revision=self.revision)
            if isinstance(cached, str):
                return self.in_folder(Path(cached).parent)
        return None

    def find(self) -> Path:
        """The file of weights, which is fetched if it is not on disk."""
        if found := self.on_disk():
            return found
        from huggingface_hub.errors import GatedRepoError

        try:
            return self._fetch()
        except Exception as error:  # The hub lets the errors of its HTTP library through.
            cure = "Go online"
            if isinstance(error, GatedRepoError):
                cure = "Accept its terms on huggingface.co and set HF_TOKEN"
            files = " and ".join([self.weights[0], *self.beside])
            raise WeightsUnavailable(
                f"{self.repository} is not on disk and cannot be downloaded ({_cause(error)}). "
                f"{cure}, or put its {files} in $WILDMATCH_WEIGHTS/{self.name}/."
            ) from None

    def _fetch(self) -> Path:
        from huggingface_hub import hf_hub_download, model_info

        # The list of files and hashes. With no network it fails at once, where a download retries.
        info = model_info(
            self.repository,
            revision=self.revision,
            files_metadata=True,
            timeout=_SECONDS_FOR_AN_ANSWER,
        )
        listed = {file.rfilename: file.lfs for file in info.siblings or ()}
        if not (weights := next((file for file in self.weights if file in listed), None)):
            raise FileNotFoundError(f"it has no {self.weights[0]}")
        log.info(f"Fetching {self.repository} from huggingface.co. This happens once.")
        for file in (*self.beside, weights):
            fetched = Path(hf_hub_download(self.repository, file, revision=self.revision))
            if (published := listed[file]) and published.sha256 != content_hash(fetched):
                fetched.resolve().unlink()
                raise ValueError(f"{file} does not have the published hash")
        if self.sha256 not in (None, content_hash(fetched)):
            log.warning(
                f"{fetched} is not the file that its makers published, so results may differ. "
                "To use theirs, put it in $WILDMATCH_WEIGHTS/."
            )
        return fetched


@dataclass(frozen=True)
class Download:
    """A file that its makers do not publish on the hub."""

    url: str
    digest: str  # Such as "sha256:..." or "md5:...".

    @property
    def _cached(self) -> Path:
        return cache_folder() / "weights" / self.url.rpartition("/")[2]

    def on_disk(self) -> Path | None:
        local = os.environ.get("WILDMATCH_WEIGHTS")
        files = [Path(local, self._cached.name), self._cached] if local else [self._cached]
        return next((file for file in files if file.is_file()), None)

    def find(self) -> Path:
        """A cached file that lacks the published hash is fetched again."""
        if (found := self.on_disk()) and found != self._cached:
            return found
        import pooch

        if not found:
            log.info(f"Fetching {self.url}. This happens once.")
        pooch.get_logger().setLevel(logging.WARNING)
        try:
            pooch.retrieve(self.url, self.digest, self._cached.name, self._cached.parent)
        except (OSError, ValueError) as error:  # The second is for a wrong hash.
            raise WeightsUnavailable(
                f"{self.url} cannot be downloaded ({_cause(error)}). Go online, or put that file "
                "in $WILDMATCH_WEIGHTS/."
            ) from None
        return self._cached


@dataclass(frozen=True)
class Wheel(Download):
    """A pure-Python package, which is kept with the weights, and imported only if its hash fits."""

    def on_disk(self) -> Path | None:
        """The wheel, or the folder in which the user has installed the package."""
        with suppress(metadata.PackageNotFoundError):
            installed = metadata.distribution(self._cached.name.partition("-")[0])
            if (folder := Path(str(installed.locate_file("")))).is_dir():
                return folder
        return super().on_disk()

    def make_importable(self) -> None:
        if (found := self.find().absolute()).is_dir() or str(found) in sys.path:
            return
        if f"sha256:{content_hash(found)}" != self.digest:
            raise WeightsUnavailable(
                f"{found} is not the file that its makers published. Delete it to fetch it again."
            )
        sys.path.append(str(found))


def _cause(error: Exception) -> str:
    # Each HTTP library has classes of its own for this, whose messages are long and technical.
    if any(kind.__name__.startswith("Connect") for kind in type(error).__mro__):
        return "no connection"
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


@contextmanager
def loading(path: Path, name: str) -> Iterator[None]:
    """A damaged or foreign file fails in many ways, in several libraries."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise WeightsUnavailable(
            f"{path} does not hold {name} ({_cause(error)}). Replace it, or delete it to fetch it "
            "again."
        ) from None


def read_tensors(path: Path, vetted: str | None = None) -> dict[str, Any]:
    """A pickle may hold tensors and plain containers only.

    torch 2.16 refuses to check that in files from before 1.6. So `vetted` may give the SHA-256 of
    one such file, which is known to hold nothing else.
    """
    import torch
    from safetensors.torch import load_file

    if path.suffix == ".safetensors":
        return load_file(path)
    # Not by `content_hash`, since the very bytes that were hashed must be those that are loaded.
    if vetted and hashlib.sha256(whole := path.read_bytes()).hexdigest() == vetted:
        content = torch.load(io.BytesIO(whole), "cpu", weights_only=False)
    else:
        content = torch.load(path, "cpu", weights_only=True)
    nested = (content.get(key) for key in ("extractor", "model", "state_dict"))
    return dict(next((inner for inner in nested if isinstance(inner, Mapping)), content))
