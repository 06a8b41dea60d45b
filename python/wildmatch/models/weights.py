"""Finding a model's files: in WILDMATCH_WEIGHTS, then in the hub's cache, then on the hub."""

import os
from collections.abc import Sequence
from pathlib import Path

from wildmatch.errors import InputError
from wildmatch.messages import log


class WeightsUnavailable(InputError):
    pass


def find_model(repository: str, files: Sequence[str]) -> Path:
    """The folder that holds these files of a Hugging Face repository."""
    name = repository.rpartition("/")[2]
    if local := os.environ.get("WILDMATCH_WEIGHTS"):
        for folder in (Path(local, repository), Path(local, name)):
            if all((folder / file).is_file() for file in files):
                return folder

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = [try_to_load_from_cache(repository, file) for file in files]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    log.info(f"Fetching {repository} from huggingface.co. This happens once.")
    try:
        downloaded = [hf_hub_download(repository, file) for file in files]
    except Exception as error:  # The hub lets the errors of its HTTP library through.
        raise WeightsUnavailable(
            f"{repository} is not on disk and cannot be downloaded ({type(error).__name__}). "
            f"Go online, or put its {' and '.join(files)} in $WILDMATCH_WEIGHTS/{name}/."
        ) from None
    return Path(downloaded[0]).parent
