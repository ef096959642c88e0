"""A case and its variants are one family: they are sampled, tagged and counted together."""

from collections.abc import Mapping


def founders(parents: Mapping[str, str | None]) -> dict[str, str]:
    """From each id's parent to its earliest ancestor among these cases. In a circle, that is the lowest id."""
    found = {case_id: case_id for case_id, parent in parents.items() if parent not in parents}
    for case_id in [case_id for case_id in parents if case_id not in found]:
        trail: dict[str, None] = {}
        while case_id not in found and case_id not in trail:
            trail[case_id] = None
            case_id = parents[case_id] or case_id
        walked = list(trail)
        founder = found[case_id] if case_id in found else min(walked[walked.index(case_id) :])
        found.update(dict.fromkeys(walked, founder))
    return {case_id: found[case_id] for case_id in parents}
