"""Fills in a booking by patterns, and books once it is complete. Replace `answer` with a call to your application."""

import json
import re


def time_in(text):
    if found := re.search(r"\d\d:\d\d", text):
        return found[0]
    if found := re.search(r"(\d+) pm|晚上(\d+)点(半)?", text):
        return f"{int(found[1] or found[2]) + 12}:{'30' if found[3] else '00'}"
    return None


def answer(case):
    name = re.search(r"(?:name is |This is |我叫)(\w+)", case.input)
    people = re.search(r"(?<=table for )\d+|\d+(?= people|个人|位)", case.input)
    form = {"name": name and name[1], "time": time_in(case.input), "people": people and int(people[0])}
    calls = [{"name": "book_table", "arguments": form, "result": "booked"}] if all(form.values()) else []
    return {"output": json.dumps(form, ensure_ascii=False), "tool_calls": calls}
