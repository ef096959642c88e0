"""Turns a text into a vector, by a model on this machine."""

import os
import warnings
from array import array
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from gaugeline.core.errors import InputError, suggest


@lru_cache(maxsize=4096)
def embedded(model: str, folder: Path | None, text: str) -> Sequence[float]:
    [vector] = local_model(model, folder).embed([text])
    return array("f", vector)


@cache
def local_model(name: str, folder: Path | None) -> Any:
    """One of fastembed's. Without a `folder`, it is downloaded on first use."""
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        from fastembed import TextEmbedding
    except ImportError:
        hint = "Install the extra gaugeline[embeddings]: `pip install fastembed`. Or give `base_url` or `judge`."
        raise InputError("a local embedding model needs the package fastembed", hint=hint) from None
    names = [each["model"] for each in TextEmbedding.list_supported_models()]
    if name.lower() not in map(str.lower, names):
        hint = f"{suggest(name, names)} For a model at an endpoint, add `base_url`."
        raise InputError(f"fastembed has no model {name!r}", hint=hint)
    # Its own default is a temporary folder, which a restart empties.
    kept = os.environ.get("FASTEMBED_CACHE_PATH") or Path.home() / ".cache" / "fastembed"
    try:
        with warnings.catch_warnings(action="ignore"):
            return TextEmbedding(name, cache_dir=str(kept), specific_model_path=folder and str(folder))
    except Exception as error:  # the hub's client, the tokenizer and the runtime each have their own
        hint = "Where Hugging Face is out of reach, set HF_ENDPOINT to a mirror, or give the model's files as `folder`."
        raise InputError(f"cannot load the model {name!r}: {error}", hint=hint) from None
