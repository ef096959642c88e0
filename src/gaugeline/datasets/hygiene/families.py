"""A case and its variants are one family: they are sampled, tagged and counted together."""

from collections.abc import Mapping


def founders(parents: Mapping[str, str | None]) -> dict[str, str]:
    """From each id's parent to its earliest ancestor among these cases. In a circle, that is the lowest id."""
    found: dict[str, str] = {}
    for case_id in parents:
        trail: dict[str, None] = {}
        while case_id not in found and case_id not in trail:
            trail[case_id] = None
            if (parent := parents[case_id]) is not None and parent in parents:
                case_id = parent
        walked = list(trail)
        founder = found[case_id] if case_id in found else min(walked[walked.index(case_id) :])
        found.update(dict.fromkeys(walked, founder))
    return found
