"""A check of the shop's own, which the suite uses through the `python` scorer."""

import json


def ticket_matches(case, answer):
    return json.loads(answer.output) == json.loads(case.reference)
