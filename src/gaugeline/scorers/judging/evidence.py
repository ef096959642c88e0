"""Reading what a function's `judge` left in a score's evidence."""

from gaugeline.core.answer import Score
from gaugeline.core.jsonio import as_text

_CALL_FIELDS = ("judge", "system", "prompt", "reply")


def judge_calls(score: Score) -> list[dict[str, str]]:
    """Return each call's judge, prompts and reply, over all turns. A function may put anything under the same keys."""
    evidence = score.evidence or {}
    turns = evidence.get("turns")
    of_turns = [call for turn in turns.values() for call in _calls(turn)] if isinstance(turns, dict) else []
    return of_turns or _calls(evidence)


def _calls(evidence: object) -> list[dict[str, str]]:
    match evidence:
        case {"judge_calls": list(calls)}:
            return [{key: as_text(call.get(key)) for key in _CALL_FIELDS} for call in calls if isinstance(call, dict)]
    return []
