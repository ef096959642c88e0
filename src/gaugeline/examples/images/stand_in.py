"""Stands in for a judge, so that the example needs no key. It is no model, and does not read the rubric."""

import json
import re

from shapes import named_in, see


def judge(case):
    """Passes a caption that names the picture's colour or shape, and no other. `case.input` is the judge's prompt."""
    said = named_in(re.search(r"<(answer-\w+)>\n(.*)\n</\1>", case.input, re.S)[2])
    seen = see(case.images[0])
    reason = f"Stand-in, no model: it shows a {' '.join(seen)}; the caption names {sorted(said)}."
    return json.dumps({"reason": reason, "label": "pass" if said and said <= set(seen) else "fail"})
