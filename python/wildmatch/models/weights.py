"""Finding or fetching a model's files, and the packages that come with some of them."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.storage import cache_folder, content_hash, writing

CONFIG = ("config.json",)
_SECONDS_FOR_AN_ANSWER = 5


class WeightsUnavailable(InputError):
    pass


@dataclass(frozen=True)
class Source:
    """A Hugging Face repository, one of whose `weights` files is needed, and all `beside`.

    `revision` is the commit that is fetched. Where none is known, `sha256` may give the hash of
    the makers' own file, and a download that differs from it brings a warning.
    """

    repository: str
    weights: tuple[str, ...] = ("model.safetensors",)
    beside: tuple[str, ...] = ()
    gated: bool = False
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
        return next(filter(None, map(self.in_folder, self._folders())), None)

    def _folders(self) -> Iterator[Path]:
        if local := os.environ.get("WILDMATCH_WEIGHTS"):
            yield from (Path(local, self.repository), Path(local, self.name))
            if self.weights[0].endswith(".pth"):  # These have names of their own.
                yield Path(local)
        from huggingface_hub import try_to_load_from_cache

        for file in self.weights:
            cached = try_to_load_from_cache(self.repository, file, None, self.revision)
            if isinstance(cached, str):
                yield Path(cached).parent

    def find(self) -> Path:
        """The file of weights, which is fetched if it is not on disk."""
        if found := self.on_disk():
            return found
        fetched = self._fetch()
        if self.sha256 not in (None, content_hash(fetched)):
            log.warning(
                f"{fetched} is not the file that its makers published, so results may differ. "
                "To use theirs, put it in $WILDMATCH_WEIGHTS/."
            )
        return fetched

    def _fetch(self) -> Path:
        import huggingface_hub as hub

        for file in self.weights:
            try:
                # Asked once, since a download retries for a long time where there is no network.
                url = hub.hf_hub_url(self.repository, file, revision=self.revision)
                hub.get_hf_file_metadata(url, timeout=_SECONDS_FOR_AN_ANSWER)
                log.info(f"Fetching {self.repository} from huggingface.co. This happens once.")
                for other in self.beside:
                    hub.hf_hub_download(self.repository, other, revision=self.revision)
                return Path(hub.hf_hub_download(self.repository, file, revision=self.revision))
            except Exception as error:  # The hub lets the errors of its HTTP library through.
                failure = type(error).__name__
        raise WeightsUnavailable(
            f"{self.repository} is not on disk and cannot be downloaded ({failure}). Go online, or "
            f"put its {' and '.join([self.weights[0], *self.beside])} in "
            f"$WILDMATCH_WEIGHTS/{self.name}/."
            + " It is gated: accept its terms on huggingface.co, and set HF_TOKEN."
            * self.gated
        )


@dataclass(frozen=True)
class Download:
    """A file that its makers do not publish on the hub."""

    url: str
    digest: str | None = None  # As its makers publish it, such as "md5:...".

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
                f"{self.url} cannot be downloaded ({error}). Go online, or put that file in "
                "$WILDMATCH_WEIGHTS/."
            ) from None
        return self._cached


@contextmanager
def loading(path: Path, name: str) -> Iterator[None]:
    """A damaged or foreign file fails in many ways, in several libraries."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise WeightsUnavailable(
            f"{path} does not hold {name} ({cause}). Replace it, or delete it to fetch it again."
        ) from None


def read_tensors(path: Path) -> dict[str, Any]:
    """A pickle may hold tensors and plain containers only."""
    import torch
    from safetensors.torch import load_file

    if path.suffix == ".safetensors":
        return load_file(path)
    content = torch.load(path, "cpu", weights_only=True)
    nested = (content.get(key) for key in ("extractor", "model", "state_dict"))
    return dict(next((inner for inner in nested if isinstance(inner, Mapping)), content))


@dataclass(frozen=True)
class Wheel:
    """A pure-Python wheel, which is kept with the weights, and imported only if its hash fits."""

    project: str
    version: str
    sha256: str

    @property
    def _cached(self) -> Path:
        return cache_folder() / "weights" / f"{self.project}-{self.version}-py3-none-any.whl"

    def on_disk(self) -> Path | None:
        """The wheel, or the folder in which the user has installed the package."""
        with suppress(metadata.PackageNotFoundError):
            if (folder := Path(str(metadata.distribution(self.project).locate_file("")))).is_dir():
                return folder
        local = os.environ.get("WILDMATCH_WEIGHTS")
        files = [Path(local, self._cached.name), self._cached] if local else [self._cached]
        return next((file for file in files if file.is_file()), None)

    def find(self) -> Path:
        found = self.on_disk() or self._fetch()
        if found.is_file() and content_hash(found) != self.sha256:
            raise WeightsUnavailable(
                f"{found} is not the file that its makers published. Delete it to fetch it again."
            )
        return found

    def make_importable(self) -> None:
        if (found := self.find()).is_file() and str(found.absolute()) not in sys.path:
            sys.path.append(str(found.absolute()))

    def _fetch(self) -> Path:
        log.info(f"Fetching {self.project} {self.version} with pip. This happens once.")
        arguments = ["download", "--no-deps", f"{self.project}=={self.version}"]
        with TemporaryDirectory() as folder:
            options = ["--only-binary=:all:", "--retries=1", "--no-input", "--dest", folder]
            subprocess.run([sys.executable, "-m", "pip", *arguments, *options], capture_output=True)
            if not (fetched := Path(folder, self._cached.name)).is_file():
                raise WeightsUnavailable(
                    f"{fetched.name} is not on disk and cannot be downloaded. Go online, or put "
                    f"what `pip {' '.join(arguments)}` fetches in $WILDMATCH_WEIGHTS/."
                )
            with writing(self._cached) as temporary:
                temporary.write_bytes(fetched.read_bytes())
        return self._cached
