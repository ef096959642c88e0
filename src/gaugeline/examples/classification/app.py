"""Classifies by keywords. Replace the body of `answer` with a call to your application."""

KEYWORDS = {
    "card_arrival": ("arrive", "track", "sent", "收到", "寄"),
    "lost_or_stolen_card": ("lost", "stolen", "丢", "挂失"),
    "change_pin": ("pin", "密码"),
    "exchange_rate": ("rate", "汇率"),
    "terminate_account": ("close", "delete", "注销"),
}


def answer(case):
    text = case.input.lower()
    hits = {intent: sum(word in text for word in words) for intent, words in KEYWORDS.items()}
    return max(hits, key=hits.get) if any(hits.values()) else "unknown"
