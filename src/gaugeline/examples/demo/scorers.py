"""A check of the shop's own, which the suite uses through the `python` scorer."""

import json


def ticket_matches(case, answer):
    ticket = json.loads(answer.output)
    for field, expected in json.loads(case.reference).items():
        if ticket[field] != expected:
            return {"passed": False, "reason": f"wrong_{field}", "comment": f"expected {json.dumps(expected)}"}
    return True
