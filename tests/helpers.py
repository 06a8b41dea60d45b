import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

NO_WEIGHTS = {"backbone": "vlad", "mask": "centre"}
NO_WEIGHTS_FLAGS = ("--backbone", "vlad", "--mask", "centre")


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def kill_when(condition, *arguments):
    """Start a command, and kill it as soon as `condition()` holds."""
    command = [sys.executable, "-m", "wildmatch", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while not condition():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        process.kill()


def kornia_lightglue(module, query, candidate):
    """The keypoints and confidences of its matches above 0.01."""
    import torch

    module.conf.filter_threshold = 0.01
    names = {"keypoints": "keypoints", "descriptors": "descriptors", "image_size": "size"}
    data = {
        f"image{side}": {
            key: torch.tensor(photo[name]).float()[None] for key, name in names.items()
        }
        for side, photo in enumerate((query, candidate))
    }
    with torch.inference_mode():
        found = module(data)
    return *found["matches"][0].numpy().T, found["scores"][0].numpy()


def contents_of(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def tag(file):
    """Write XMP into a JPEG as a photo manager does, and leave its picture alone."""
    packet = b"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta xmlns:x='adobe:ns:meta/'/>"
    content = Path(file).read_bytes()
    segment = b"\xff\xe1" + (len(packet) + 2).to_bytes(2) + packet
    Path(file).write_bytes(content[:2] + segment + content[2:])
