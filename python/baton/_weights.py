"""Finds a checkpoint."""

import os
import re
from pathlib import Path

from ._errors import Error
from ._options import PathLike, to_path


def find_checkpoint(weights: PathLike) -> Path:
    """Downloads it if it is a model's name on the hub, and no path."""
    path = to_path(weights, "weights=")
    is_name = isinstance(weights, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", weights)
    if not is_name or path.parent.exists() or path.suffix in (".safetensors", ".json"):
        if not os.path.exists(path):
            raise Error(f"{path}: there is no such checkpoint; name a file, a folder or a model")
        return path.absolute()
    try:
        import huggingface_hub

        wanted = [
            "config.json",
            "quantize_config.json",
            "*.safetensors",
            "*.safetensors.index.json",
        ]
        return Path(huggingface_hub.snapshot_download(str(weights), allow_patterns=wanted))
    except Exception as error:
        raise Error(
            f"{weights}: there is no such folder, and it cannot be downloaded: {error}; check "
            "the name, and that huggingface_hub is installed"
        ) from None
