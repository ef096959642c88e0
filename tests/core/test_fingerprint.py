"""A function object's fingerprint changes with whatever decides its results, and with nothing else."""

import logging
import os
import subprocess
import sys
import threading
from textwrap import dedent

import pytest
from pydantic import BaseModel, Field

from gaugeline.core.fingerprint import MAX_VALUES, fingerprint, names_read

CLASS = """
class Bot:
    def __init__(self, prompt): self.prompt = prompt
    def ask(self, case): return self.prompt + self.end()
    def end(self): return %r
"""


def defined(source):
    notebook = {"__name__": "__main__"}
    exec(dedent(source), notebook)
    return fingerprint(notebook["f"])


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("f = lambda c: c %s 1", "+", "-"),
        ("f = lambda c: %s", "1", "1.0"),
        ("def f(c, limit=%s): return limit", "1", "2"),
        ("def f(c, *, limit=%s): return limit", "1", "2"),
        ("f = (lambda p: lambda c: p)(%r)", "简洁", "详细"),
        ("P = %r\nf = lambda c: P", "a", "b"),
        ("P = {'a': [%r]}\nf = lambda c: P", "a", "b"),
        ("def g(): return %r\nf = lambda c: [g() for _ in c]", "a", "b"),
        ("import functools\nf = functools.partial(lambda c, p: p, p=%r)", "a", "b"),
        ("import functools\n@functools.lru_cache\ndef f(c): return %r", "a", "b"),
        ("import re\nP = re.compile(%r)\nf = lambda c: P.match(c)", "a", "b"),
        ("import string\nP = string.Template(%r)\nf = lambda c: P.substitute(c)", "a", "b"),
        ("import numpy\nP = numpy.array([1, %s])\nf = lambda c: P", "2", "3"),
        ("import pandas\nP = pandas.DataFrame({'a': [%r]})\nf = lambda c: P", "a", "b"),
        ("import pydantic\nclass M(pydantic.BaseModel):\n p: str\nP = M(p=%r)\nf = lambda c: P", "a", "b"),
        ("a, b = [1], [2]\nP = [a, b, %s]\nf = lambda c: P", "a", "b"),
        ("P = [[0.5, %s]]\nf = lambda c: P", "1.0", "1"),
        ("P = [[0.5, %s]]\nf = lambda c: P", "1.0", "2.0"),
        ("import httpx2\nP = httpx2.Client(base_url='http://127.0.0.1/%s')\nf = lambda c: P", "a", "b"),
        (CLASS % "." + "f = Bot(%r).ask", "a", "b"),
        (CLASS + "f = Bot('a').ask", ".", "!"),
    ],
)
def test_a_change_is_seen_and_the_same_definition_is_not(template, first, second):
    assert defined(template % first) == defined("\n\n# moved down\n" + template % first)
    assert defined(template % first) != defined(template % second)


def test_it_is_the_same_in_every_process():
    script = """
        from gaugeline.core.fingerprint import fingerprint
        import logging, json
        WORDS, log = {"a", "b", "c", "d"}, logging.getLogger("bot")
        print(fingerprint(lambda c: log.info(json.dumps(c)) or c in WORDS or c in {"x", "y", "z"}))
        """
    printed = {
        subprocess.check_output([sys.executable, "-c", dedent(script)], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1


def test_cycles_locks_and_generators_are_left_intact():
    ring, lock, numbers = [], threading.Lock(), (number for number in range(3))
    ring.append(ring)
    assert fingerprint(lambda: (ring, lock, numbers)) == fingerprint(lambda: (ring, lock, numbers))
    assert list(numbers) == [0, 1, 2]


def test_a_function_past_the_limit_is_never_taken_for_unchanged():
    index = list(range(2 * MAX_VALUES))
    first, second = fingerprint(lambda: index), fingerprint(lambda: index)
    assert first.source == second.source and first.state != second.state


def test_a_librarys_private_prompt_counts_and_its_machinery_does_not():
    class Part:
        __module__ = "pydantic"  # any installed library

        def __init__(self, **attributes):
            vars(self).update(attributes)

    def version(prompt, log):
        engine = Part(_synthesizer=Part(_template=prompt), _log=logging.getLogger(log))
        return fingerprint(lambda case: engine)

    assert version("简洁", "a") == version("简洁", "b") != version("详细", "a")


def test_an_index_of_embeddings_is_within_the_limit():
    index = [[float(number)] * 1536 for number in range(MAX_VALUES // 1000)]
    assert fingerprint(lambda: index) == fingerprint(lambda: index)


def test_names_read_from_a_case():
    def helper(case):
        return case.get("tier")

    def bot(case):
        reply = {"answer": case["city"]}
        return reply["answer"] + case.fields["day"] + case.input + helper(case)

    assert names_read(bot) == {"tier", "city", "day", "input"}


def test_the_schema_of_a_structured_output_is_part_of_the_function():
    def version(description="The city", kind=str, least=1):
        class Place(BaseModel):
            name: list[kind] | None = Field(description=description, min_length=least)

        return fingerprint(lambda case: Place)

    assert version() == version()
    assert len({version(), version(description="The town"), version(kind=int), version(least=2)}) == 4
