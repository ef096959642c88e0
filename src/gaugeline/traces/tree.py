"""A trace's spans in the order of their tree, whatever their parents claim."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gaugeline.traces.models import Span


class Branch(NamedTuple):
    span: Span
    depth: int
    start_ms: float  # since the first span began
    detached: bool  # its parent never came, or is its own descendant


def branches(spans: Sequence[Span]) -> list[Branch]:
    """Each span once, below its parent. `spans` are ordered by their start."""
    by_id = {span.id: span for span in spans}
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in spans:
        children[span.parent if span.parent in by_id else None].append(span)
    listed: dict[str, Branch] = {}
    for top in (*children[None], *spans):
        climbed = set()
        while top.id not in listed and top.id not in climbed and top.parent in by_id:  # to the cycle that it hangs on
            climbed.add(top.id)
            top = by_id[top.parent]
        waiting = [(top, 0)]
        while waiting:
            span, depth = waiting.pop()
            if span.id not in listed:
                start_ms = (span.started_at - spans[0].started_at).total_seconds() * 1000
                listed[span.id] = Branch(span, depth, start_ms, bool(span.parent) and not depth)
                waiting += ((child, depth + 1) for child in reversed(children[span.id]))
    return list(listed.values())
