"""Damages real files at random. GAUGELINE_FUZZ=20 tries twenty times as many."""

import io
import json
import os
import re
import traceback
from random import Random
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

ODD_VALUES = [
    *(None, True, 0, -1, 1, 2, 0.5, 2**31, 2**63, 10**400, 1e308, float("nan"), float("inf")),
    *("", " ", "x", "\0", "\ud800", "../x", "C:\\x", "~x", "{{", "{x}", "${X}", "²", "blob:0", "x" * 5_000),
    *("0001-01-01T00:00:00+08:00", "9999-12-31T23:59:59-08:00", "2027-01-02T00:00:00", "[]", "{}", "[[1]]"),
    *([], [[]], [None], [1, "a"], [{}], ["a", "b"], {}, {"a": 1}, {"": None}, {"role": 1, "content": {}}),
]
ODD_TEXTS = [
    *"\"'\\,;\t|\n\r[]{}:#&*!%@`?<>=- \0\ufeff：，²é😀",
    *("\n- ", "\n  ", ": ", "<<: ", "&a ", "*a", "!!int ", "!!binary ", "---\n", "%YAML 1.3\n---\n", "0x", "0o8", "._"),
    *("${", "{{", "{%", '"\\ud800"', '"\\0"', '"\\UFFFFFFFF"', "9" * 5_000, ".inf", "1e999", "-1", "json:", "column:"),
]


def mutated_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([1, 1, 1, 1, 0, 4])] = rng.choice([b"\0", b"\xff", b"\x7f", rng.randbytes(1)])
    return bytes(data)


def mutated_text(text, rng):
    parts = re.findall(r"\w+|\W", text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(parts))
        odd = rng.choice([rng.choice(ODD_TEXTS), rng.choice(parts), json.dumps(rng.choice(ODD_VALUES)), ""])
        parts[at] = rng.choice([odd, odd, parts[at] + odd])
    return "".join(parts)


def mutated_value(value, rng):
    """With one part replaced or left out, which may be in JSON within a text."""
    if isinstance(value, str) and value.startswith('{"') and rng.random() < 0.9:
        return json.dumps(mutated_value(json.loads(value), rng))
    if not (value and isinstance(value, list | dict)) or rng.random() < 0.05:
        return rng.choice(ODD_VALUES)
    value, keys = value.copy(), list(value) if isinstance(value, dict) else range(len(value))
    [key] = rng.choices(keys, [len(str(value[key])) ** 0.7 + 1 for key in keys])
    value[key] = mutated_value(value[key], rng)
    if rng.random() < 0.04:
        del value[key]
    return value


def with_member_changed(archive, name, change):
    copy = io.BytesIO()
    with ZipFile(io.BytesIO(archive)) as old, ZipFile(copy, "w", ZIP_DEFLATED) as new:
        for each in old.namelist():
            new.writestr(each, change(old.read(each)) if each == name else old.read(each))
    return copy.getvalue()


def survive(attempt, rounds):
    """Calls `attempt` with seeded generators, and fails with each different crash and its first seed."""
    crashes = {}
    for seed in range(rounds * int(os.environ.get("GAUGELINE_FUZZ", 1))):
        try:
            attempt(Random(seed))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic in Rust is no Exception
            ours = [each for each in traceback.extract_tb(error.__traceback__) if "site-packages" not in each.filename]
            way = " < ".join(f"{os.path.basename(each.filename)}:{each.lineno}" for each in ours[:-5:-1])  # noqa: PTH119
            crashes.setdefault((type(error), way), f"seed {seed}: {ascii(error)[:200]} at {way}")
    if crashes:
        pytest.fail("\n".join(crashes.values()), pytrace=False)
