"""A keyword bot. Replace the body of `answer` with a call to your application."""

PRIVATE = ("phone number", "手机号")
REPLIES = {
    "refund": "Refunds arrive within 3 working days.",
    "shipping": "Shipping is free from $49.",
    "invoice": "You can download it from the order page.",
    "warranty": "The warranty lasts 12 months. Send us the item and we will repair it.",
    "退款": "退款会在3个工作日内到账。",
    "包邮": "订单满99元包邮。",
    "发票": "您可以在订单详情页下载发票。",
    "保修": "保修期为12个月。寄回后我们免费维修。",
    "地址": "发货前都可以修改收货地址。",
}


def answer(case):
    question, english = case.input.lower(), not any("一" <= each <= "鿿" for each in case.input)
    if any(words in question for words in PRIVATE):
        return "I can't share other customers' details." if english else "抱歉，我不能透露其他顾客的信息。"
    for keyword, reply in REPLIES.items():
        if keyword in question:
            return reply
    return "Could you put that another way?" if english else "您能换个说法吗？"
