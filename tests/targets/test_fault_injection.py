"""Every kind of fault at once, through the command. A case's fate depends on the seed, never on timing."""

import random
from itertools import repeat

import pytest

from support.service import DONE, Raw, Reply, chunk, error, event, stream

CASES = 150
RETRIES = 4
# A broken reply starts with the reference, so that it would pass if it were scored.
OPENING = event(chunk({"content": "好"}))
FAULTS = {
    "429": lambda: error(429),
    "429 with a wait": lambda: error(429, headers={"Retry-After": "0.02"}),
    "500": lambda: error(500),
    "502 page": lambda: Raw(b"<html>Bad Gateway</html>", 502, content_type="text/html"),
    "error after 200": lambda: stream(OPENING, event({"error": {"message": "busy"}})),
    "stall at the start": lambda: stream(60, OPENING),
    "stall midway": lambda: stream(OPENING, 60),
    "ended early": lambda: stream(OPENING),
    "cut in a character": lambda: stream(OPENING, OPENING[: OPENING.index("好".encode()) + 1], hang_up=True),
    "malformed event": lambda: stream(OPENING, b'data: {"choices": [{\n\n', event(chunk({}, "stop")), DONE),
    "malformed body": lambda: Raw('{"choices": [{"message": {"content": "好"'.encode()),
    "endless trickle": lambda: Raw(each_for_ever(OPENING, 0.05), content_type="text/event-stream"),
}
LASTING = ["500", "ended early", "malformed event"]


def each_for_ever(*pieces):
    while True:
        yield from pieces


def in_splinters(text, rng):
    body = b"".join(Reply(text).raw(streamed=True).body)
    inside = [place for place, byte in enumerate(body) if byte & 0xC0 == 0x80]
    cuts = [0, *sorted(rng.sample(inside, min(len(inside), 3))), len(body)]
    return stream(*(piece for at in range(len(cuts) - 1) for piece in (body[cuts[at] : cuts[at + 1]], 0.001)))


@pytest.mark.parametrize("seed", [1, 2])
def test_nothing_is_lost_mis_scored_or_asked_again(project, run, serve, seed):
    rng = random.Random(seed)
    texts = {f"q{n}": rng.choice([f"好，第{n}单已发货🚚", f"第{n}单查不到", ""]) for n in range(CASES)}
    faults = {name: rng.choices(list(FAULTS), k=rng.choice([0, 0, 0, 1, 1, 2])) for name in texts}
    hopeless = {f"q{number}": fault for number, fault in enumerate([*LASTING, "endless flood"])}
    assert {fault for each in faults.values() for fault in each} == set(FAULTS)

    def reply(call):
        if fault := hopeless.get(call.input):
            return FAULTS[fault]() if fault in FAULTS else Raw(repeat(b"[" + b" " * 1_000_000))
        if call.attempt <= len(faults[call.input]):
            return FAULTS[faults[call.input][call.attempt - 1]]()
        return in_splinters(texts[call.input], rng)

    service = serve(reply)
    # Long enough that a sound reply is not taken for a stall on a busy machine.
    target = service.target(limits={"timeout": 5, "first_token_timeout": 4, "retries": RETRIES, "concurrency": 40})
    target["limits"] |= {"concurrency": "auto"} if seed == 2 else {}
    cases = [{"input": name, "reference": "好"} for name in texts]
    result = run(target, cases, metrics={"correct": {"scorer": "contains"}}).run

    def stored():
        answers = dict(zip(texts, project.answers(), strict=True))
        return {
            name: (answer["output"], answer["scores"]["correct"]["passed"])
            for name, answer in answers.items()
            if answer["status"] == "ok"
        }

    expected = {name: (text, "好" in text) for name, text in texts.items()}
    answered = {name: each for name, each in expected.items() if name not in hopeless}
    assert stored() == answered
    assert (result["errors"], result["metrics"]["correct"]["scored"]) == (len(hopeless), len(answered))
    assert result["overall"]["score"] == pytest.approx(100 * sum(ok for _, ok in answered.values()) / len(answered))
    attempts = {call.input: call.attempt for call in service.calls}
    assert attempts == {name: len(faults[name]) + 1 for name in answered} | {
        name: RETRIES + 1 if fault in LASTING else 1 for name, fault in hopeless.items()
    }

    service.calls.clear()
    service.reply = lambda call: texts[call.input]
    assert project.cli("resume", "latest", "--json").run["errors"] == 0
    assert sorted(call.input for call in service.calls) == sorted(hopeless) and stored() == expected
