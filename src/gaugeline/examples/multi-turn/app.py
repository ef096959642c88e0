"""Tracks the order that the user named last. Replace the body of `answer` with a call to your application."""

import re

ORDERS = {
    "SO-1001": ("Leeds", "Friday"),
    "SO-1002": ("Bristol", "Monday"),
    "SO-2001": ("杭州", "周三"),
    "SO-2002": ("成都", "周六"),
}


def answer(case):
    """Called once for each turn, with the earlier ones in `case.history`."""
    said = " ".join([*(turn["content"] for turn in case.history if turn["role"] == "user"), case.input])
    named = [order for order in re.findall(r"SO-\d+", said) if order in ORDERS]
    if not named:
        return "What is your order number?" if said.isascii() else "请问您的订单号是多少？"
    place, day = ORDERS[named[-1]]
    if re.search("when|什么时候|哪天", case.input.lower()):
        return f"It will arrive on {day}." if said.isascii() else f"预计{day}送达。"
    return f"{named[-1]} is in {place}." if said.isascii() else f"{named[-1]} 目前在{place}。"
