"""The location of the user's cache directory."""

import os
from pathlib import Path

lazy from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    """Return the user's cache directory, which may be missing or unwritable."""
    return Path(os.environ.get("GAEXP_CACHE") or user_cache_path("gaexp"))
