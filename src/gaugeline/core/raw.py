"""Raw metrics, whose scores are plain numbers such as step counts. They neither pass nor fail."""

from typing import Literal

from gaugeline.core.errors import InputError
from gaugeline.core.options import Options, keys_at
from gaugeline.core.plugins import SCORERS

Direction = Literal["lower", "higher"]
MAX_RAW = 1e100  # in magnitude, so that sums and squares stay finite


class RawSettings(Options):
    """The keys that make a metric raw."""

    scale: Literal["raw"]
    """The scorer returns a plain number, such as a step count. It has no pass or fail, and stays out of `overall`."""
    better: Direction
    """Whether a raw number is better when it is `lower` or `higher`."""


def raw_keys(scorer: str) -> set[str]:
    """Return the keys of `RawSettings` that are not options of the scorer's own, as they may be in a plug-in."""
    keys = set(RawSettings.model_fields)
    try:
        plugin = SCORERS.get(scorer)
    except InputError:  # a stored run can be read where its plug-in is not installed
        return keys
    return set() if plugin.model_config.get("extra") == "allow" else keys.difference(keys_at(plugin, ()))
