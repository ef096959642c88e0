"""A stand-in for your application. Replace the body of `answer` with a call to yours; it may be async."""

FAQ = {
    "return": "You can return an item within 30 days.",
    "shipping": "Shipping is free from $49.",
    "support": "Support opens at 9:00.",
    "退货": "签收后30天内可以退货。",
    "包邮": "满49美元包邮。",
    "客服": "客服每天9:00上线。",
}


def answer(case):
    """Takes a case, and returns text or a `gaugeline.Answer`."""
    for keyword, reply in FAQ.items():
        if keyword in case.input.lower():
            return reply
    return "Sorry, I can't help with that." if case.input.isascii() else "抱歉，我无法回答这个问题。"
