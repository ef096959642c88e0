"""Finds personal data and keys in a text, so that they can be reported or masked.

It also tells an organisation's published contact details from a person's, by the words around them.
"""

import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple, get_args

from gaugeline.lib.text.normalize import to_simplified
from gaugeline.lib.text.patterns import lazy_re

Kind = Literal["key", "email", "id_card", "bank_card", "phone"]
KINDS: tuple[Kind, ...] = get_args(Kind)  # where two overlap, the earlier kind wins

# One character for one, so that positions stay those of the text as it was written.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_NARROW |= dict.fromkeys((0x3000, 0xA0, 0x200B, 0x202C, 0x202D), 32) | dict.fromkeys(range(0x2010, 0x2016), 45)
_WIDE = lazy_re(f"[{''.join(map(chr, _NARROW))}]")
_OPENS, _CLOSES = r"(?<![0-9A-Za-z])(?:(?<!\d\.)|(?<=(?<![^\n;:])[1-9]\.)(?=1\d{10}\b))", r"(?![0-9A-Za-z]|\.\d)"
_ESCAPE = lazy_re(r"\\(?:[nrt]|u[0-9a-fA-F]{4})")  # of JSON: its letters and digits would run on into a number
_SECRET_NAME = r"api[ _-]?key|(?<=我的 )key|(?<=我的)key|(?<=my )key|secret(?:[ _-]?key)?|token|password|密钥|密码"
_PATTERNS: dict[Kind, str] = {
    "key": r"(?<![A-Za-z0-9_-])(?:(?:sk|rk|pat|hf|gh[pousr]|github_pat|glpat|xox[abprs])[-_][\w-]{20,}+"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|(?:LTAI|AKID)[A-Za-z0-9]{12,}+|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}+)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\s\\]*+[A-Za-z0-9+/=]{16,}+)*+"
    r"(?:[\sA-Za-z0-9+/=\\]{0,30}-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
    rf"|(?i:bearer |(?:{_SECRET_NAME})[\"'*]{{0,2}} ?(?:[:=是为]|is)[ \"'`*]{{0,4}})"
    r"(?P<value>[\w+/=@#$%!-]{12,}+)",
    "email": r"(?<![\w.%+-])(?:[\w.%+-]{1,64}+@|[\w.+-]{1,64}+%40)(?:[A-Za-z0-9-]{1,63}+\.){1,8}"
    r"(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{2,24}",
    "id_card": rf"{_OPENS}[1-8]\d{{5}}[ -]?(?:19|20)\d\d[ -]?(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
    rf"[ -]?\d{{3}}[\dXx]{_CLOSES}",
    "bank_card": rf"{_OPENS}(?:[3-6]\d|2[2-7])\d\d"
    rf"(?:\d{{11,15}}|(?:[ -]\d{{4}}){{3}}(?:[ -]\d{{3}})?|[ -]\d{{6}}[ -]\d{{5}}|\d\d[ -]\d{{10,13}}){_CLOSES}",
    "phone": rf"{_OPENS}(?<![A-Za-z0-9]-)(?:(?:(?:\+|00)?86[ -]?)?"
    r"1[3-9]\d(?:[ -]{0,2}\d{4}[ -]{0,2}\d{4}|\.\d{4}\.\d{4}|[ -]\d{3}[ -]\d{5}|\d[ -]\d{4}[ -]\d{3})"
    r"|(?:\(0\d{2,3}\) ?|0(?:10|2\d|[3-9]\d\d)[ -]|0(?:10|2\d)(?=\d{8}))[2-9]\d{2,3}[ -]?\d{4}"
    r"|(?:\+?1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])[2-9]\d\d[ .-]\d{4}"
    rf"|\+[1-9](?:[ ()-]{{0,2}}\d){{9,14}}){_CLOSES}",
}
# What its form alone does not give away, such as a mistyped card or a short password, but the words before it do.
_LINK = (
    r"(?:[ _-]?(?:number|num|no\b\.?)|号?码|号)?"
    r"(?:[ \t\"'`*:=#]|是|为|改[成为]|换[成为]|\b(?:is|was|to|at|on)\b){0,8}+"
)
_NAMED: dict[Kind, str] = {
    "key": rf"(?:pass(?:word|wd|code)|pwd|(?<![a-z])(?:pin|otp|cv[vc])|(?:verification|security) code"
    rf"|密码|口令|验证码)(?:[ _]?code|[^\0-\x7f]{{1,4}},?(?:原来|之前|以前|应该)(?=是))?"
    rf"(?!(?<=[a-z])[a-z]){_LINK}(?![_.-]|\d\d?-)"
    r"(?P<value>(?=[\w@#$%!*&+.-]{0,64}\d)[\w@#$%!*&+.-]{3,63}[\w@#$%!&+]|(?:(?<=cv[vc] )|(?<=cv[vc]: ))\d{3})"
    r"(?![\w-]| ?[位个次分秒年])",
    "id_card": rf"(?:身份证|证件|护照|通行证|passport|(?<![a-z])ssn|social security|id[ _-]?card|national[ _-]id)"
    rf"{_LINK}(?P<value>[a-z]{{0,2}}\d(?:[ -]?\d){{6,17}}x?){_CLOSES}",
    "bank_card": rf"(?:卡|银行(?:[账帐][号户])?|[工建农中招交]行|card|iban|bank[ _]account){_LINK}"
    rf"(?P<value>\d(?:[ -]?\d){{12,18}}|[a-z]{{2}}\d\d(?: ?[a-z\d]{{4}})(?: ?\d){{7,26}}){_CLOSES}",
    "phone": rf"(?:电话|手机|座机|联系方式|(?<!\bi)phone|mobile|(?<![a-z])(?:tel|cell|vx|wx|qq)|微信|whatsapp"
    rf"|(?:call|text|reach) me|my (?=number)|我的(?=号)){_LINK}-?"
    rf"(?P<value>\+?\(?\d(?:[ ()-]{{0,2}}\d){{6,12}}){_CLOSES}",
}
_BY_FORMAT = {kind: lazy_re(pattern, re.ASCII) for kind, pattern in _PATTERNS.items()}
_BY_LABEL = {kind: lazy_re(pattern, re.ASCII | re.IGNORECASE) for kind, pattern in _NAMED.items()}
_ORDER = lazy_re(
    r"(?:[订运工]单编?|单(?=号)|流水|(?:商品|物流|快递|交易)编|(?:单子|快递|物流|交易)(?=\D{0,3}\d{14})|条形?码|金额"
    r"|(?<![a-z])(?:order|tracking|invoice|transaction|(?:out_)?trade|sku|imei|price|amount)(?:[ _-]?(?:id|sn))?)"
    rf"{_LINK}(?P<value>\d{{11,}}+)",
    re.ASCII | re.IGNORECASE,
)
# Every phone, ID, card and order number holds this, and most texts hold none.
_LONG_NUMBER = lazy_re(r"\d(?:[ ().-]{0,2}\d){6}")
_PRICES = lazy_re(r"(?:[1-9]\d99[ -]){1,2}[1-9]\d99(?!\d)|(?:\d{3,5}-\d{3,5}|\d+0000) ?元(?![旦月宵])")
# A company's, never a person's.
_TOLL_FREE = lazy_re(r"(?:\+?1[ .-])?\(?(?:[48]00|8(?:33|44|55|66|77|88)(?=[ ).-]))(?:[ ().-]{0,2}\d){7}")
_FURTHER = lazy_re(r" ?(?:[,/、和]|或者?|or|and) ?(\d{7,}+)")  # of a list that is named once
_DATE = lazy_re(r"(?:19|20)\d\d(?:-\d\d?-\d\d?|(?:0[1-9]|1[0-2])[0-3]\d)\b", re.ASCII)
_MENTIONED: dict[Kind, str] = {"id_card": "身份证", "bank_card": "银行卡|储蓄卡|信用卡"}  # so a typo is no excuse


class Leak(NamedTuple):
    """The kind and position of a piece of personal data or a key."""

    kind: Kind
    start: int
    end: int


def find_leaks(text: str, kinds: Collection[Kind] = KINDS) -> list[Leak]:
    """Return the leaks in text order, without overlaps. Full-width forms are found too."""
    text = _prepare(text)
    taken, leaks = bytearray(len(text)), []
    has_number = _LONG_NUMBER.search(text)
    orders = {span for found in _ORDER.finditer(text) for span in _value_spans(found)} if has_number else set()
    wanted = [kind for kind in KINDS if kind in kinds and (has_number or kind in ("key", "email"))]
    for leak in (leak for find in (_find_by_format, _find_by_label) for kind in wanted for leak in find(kind, text)):
        is_price = leak.kind == "phone" and _PRICES.match(text, leak.start, leak.end + 3)
        harmless = is_price or (leak.kind != "id_card" and leak[1:] in orders) or _TOLL_FREE.fullmatch(text, *leak[1:])
        if not harmless and taken.find(1, leak.start, leak.end) < 0:
            taken[leak.start : leak.end] = b"\1" * (leak.end - leak.start)
            leaks.append(leak)
    return sorted(leaks, key=lambda leak: leak.start)


def order_numbers(text: str) -> list[str]:
    """Return the long numbers that the text calls order or parcel numbers. One in ten passes a card's checksum."""
    if not _LONG_NUMBER.search(text := _prepare(text)):
        return []
    return [text[start:end] for found in _ORDER.finditer(text) for start, end in _value_spans(found)]


def replace_leaks(text: str) -> str:
    """Replace each leak with its kind, so that texts which differ only in personal data are equal."""
    parts, done = [], 0
    for kind, start, end in find_leaks(text):
        parts += [text[done:start], kind]
        done = end
    return " ".join([*parts, text[done:]])


def to_half_width(text: str) -> str:
    """Replace full-width characters with ASCII ones. Positions stay the same."""
    return text.translate(_NARROW) if _WIDE.search(text) else text


def _prepare(text: str) -> str:
    return _ESCAPE.sub(lambda escape: " " * len(escape[0]), to_half_width(text))


def redact(secret: str) -> str:
    """Return enough of a secret to find it in the text, and too little to use it."""
    shown = min(len(secret) // 4, 4)
    return f"{secret[:shown]}…"


def _find_by_format(kind: Kind, text: str) -> Iterator[Leak]:
    if kind != "email" or "@" in text:
        for found in _BY_FORMAT[kind].finditer(text):
            part = found.lastgroup or 0
            near = text[max(found.start() - 12, 0) : found.start()]
            is_named = kind in _MENTIONED and re.search(f"(?:{_MENTIONED[kind]})[^单]*$", near)
            if kind not in _IS_REAL or is_named or _IS_REAL[kind](found[part]):
                yield Leak(kind, *found.span(part))


def _find_by_label(kind: Kind, text: str) -> Iterator[Leak]:
    for found in _BY_LABEL[kind].finditer(text) if kind in _NAMED else ():
        if not _DATE.match(found["value"]):
            yield from (Leak(kind, *span) for span in _value_spans(found))


def _value_spans(named: re.Match[str]) -> Iterator[tuple[int, int]]:
    """Yield the span of the labelled value, and of the values of the same length that are listed after it."""
    yield named.span("value")
    last = named
    while (further := _FURTHER.match(named.string, last.end())) and len(further[1]) == len(named["value"]):
        yield further.span(1)
        last = further


def has_id_checksum(number: str) -> bool:
    """Check the last digit of a Chinese ID number (GB 11643: ISO 7064, MOD 11-2)."""
    digits = [10 if digit in "Xx" else int(digit) for digit in number if digit.isalnum()]
    return sum(digit << place for place, digit in enumerate(reversed(digits))) % 11 == 1


def has_luhn_checksum(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _looks_random(key: str) -> bool:
    """Return whether the key is not a placeholder such as `sk-xxxxxxxx…` or `YOUR_API_KEY_HERE`."""
    is_mixed = len(set(key)) > 8 and any(map(str.isdigit, key)) and any(map(str.isalpha, key))
    return is_mixed or key.startswith(("-----", "AKIA", "ASIA"))


_IS_REAL = {"key": _looks_random, "id_card": has_id_checksum, "bank_card": has_luhn_checksum}


BEFORE, AFTER = 120, 40  # characters of its paragraph that are read around a contact detail

_ROLE_MAILBOX = lazy_re(
    r"(?:support|help(?:desk)?|service|customer[._-]?(?:services?|care|support)|care|kefu|info|contact|hello|sales"
    r"|billing|returns|orders|privacy|legal|security|abuse|press|feedback|no-?reply)@"
    r"|(?:your[._-]?)?(?:name|user(?:name)?|e?mail|you)@(?:example|(?:your)?domain)\.",
    re.I,
)
_LANDLINE = lazy_re(r"\(?0")
# A label just before the detail that settles whose it is.
_PUBLIC_LABEL = lazy_re(
    r"(?:热线|总机|(?:客服|售后|服务|咨询|投诉|预订|订餐|报修|门店|本店|商家|官方|前台)(?:联系)?(?:电话|专线|邮箱|信箱|手机|微信)"
    r"|联系(?:我们|客服)|hotline|helpline|(?:call|contact|e-?mail|reach|text|write to) us"
    r"|(?:support|service|care|help ?desk|sales|store|shop)[ _](?:line|phone|number|e-?mail|team)"
    r"|customer (?:service|support|care))"
    r"""(?:[\s"'*:(]|号码?|是|为|\b(?:number|address|is|at|on)\b)*\Z"""
)
_INVITATION = lazy_re(
    r"拨打|致电|发送?(?:邮件)?[至到]|客服|售后|本店|门店|商家|我们|官方"
    r"|\b(?:our|us|support|store|shop|questions|help|assistance|[ei]nquiries)\b"
)
_PERSON = lazy_re(
    r"(?<!尊敬的)(?<!广大)(?:客户|用户|顾客|会员)(?![如若可请在们有需应须端也]|服务|中心|支持|手册|协议|您好)"
    r"|买家|收[件货]人|姓名|先生|女士|小姐|员工|患者|学生|家长|业主|[旅乘住租]客|本人|我的|(?<!其)[他她]的|私人|个人(?!信息)"
    r"|身份证|住址|收货地址|[订工]单号?[ :#]*[a-z]*-?\d"
    r"|(?<![a-z])(?:(?:customer|client|user|member)(?![ _](?:service|support|care|success"
    r"|can|may|should|asks?|wants?)\b)"
    r"|buyer|recipient|employee|patient|student|guest|tenant|mrs?|ms|his|him|her|my|me|home|personal(?! (?:data|info))"
    r"|(?:first|last|full)[ _]name|name(?=:)|ship to|(?:order|ticket)(?=[ _:#\"]*(?:id|[a-z]*-?\d)))(?![a-z])"
)
_SECRET = lazy_re(
    r"内部|保密|机密|(?:不[要得能可]?|勿|禁止)\w{0,6}(?:透露|泄露|告[诉知]|提供|公开|外传)"
    r"|\b(?:internal|confidential|private|secret)\b(?! (?:and \w+ )?(?:support|help|advice))"
    r"|(?:\bnot|n't|\bnever) (?:be )?(?:share|reveal|disclose|give)"
)
_SENTENCE_END = lazy_re(r"[。!?\n]|\.\s")


def public_contacts(text: str, *, unless_personal: bool = False) -> Iterator[str]:
    """Yield the phone numbers and email addresses that the text gives as an organisation's.

    Retrieved documents hold other customers' details too, so one whose owner is unclear is left out. A prompt is
    written for the public, so with `unless_personal` it is included.
    """
    leaks, plain = find_leaks(text), to_simplified(to_half_width(text))
    for leak in leaks:
        if leak.kind in ("phone", "email") and _is_public(plain, leak, unless_personal):
            yield text[leak.start : leak.end]


def is_role_mailbox(address: str) -> bool:
    """Return whether it is one such as `support@`, which stands for a department, or a placeholder."""
    return bool(_ROLE_MAILBOX.match(address))


def _is_public(text: str, leak: Leak, unless_personal: bool) -> bool:
    before = text[max(leak.start - BEFORE, 0) : leak.start].rpartition("\n\n")[2].lower()
    after = text[leak.end : leak.end + AFTER].partition("\n\n")[0].lower()
    lead_in = _SENTENCE_END.split(before)[-1]
    sentence = f"{lead_in} {_SENTENCE_END.split(after)[0]}"
    if _SECRET.search(sentence):
        return False
    if _PUBLIC_LABEL.search(before):
        return True
    is_invited = bool(_INVITATION.search(lead_in))
    is_a_department = is_role_mailbox(text[leak.start : leak.end])
    if _PERSON.search(sentence if is_a_department or unless_personal else f"{before} {after}"):
        return False
    return unless_personal or is_invited or is_a_department or bool(_LANDLINE.match(text, leak.start))


_NUMBER = r"\d{1,5}+"
_PART = rf"[A-Z]?{_NUMBER}(?:-{_NUMBER}){{0,2}} ?(?:号楼|号院|号(?!线)|弄|栋|幢|座|单元|楼|层|室|房|组)"
_WAY = "Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Terrace|(?:Drive|Dr|Court|Ct|Place|Way)(?! [a-z])"
_ADDRESS = lazy_re(
    r"(?:(?<![线电思套速])路|街|大道|[东西南北中一二三四五六]段|巷|胡同|村|小区|花园|家园|公寓|大厦|苑"
    r"|(?=\d{1,3}(?:栋|幢|号楼|单元) ?\d)(?<!\d)) ?"
    rf"(?P<zh>{_PART}(?: ?(?:[\u4e00-\u9fff]{{0,8}}{_PART}|\d{{3,4}}+(?![\d.元年件个])|{_NUMBER}-{_NUMBER})){{0,6}})"
    rf"|(?P<en>(?<![\w.,$-]){_NUMBER}[A-Za-z]? (?:(?:[A-Z][A-Za-z]{{0,20}}\.?|\d{{1,3}}(?:st|nd|rd|th)) ){{1,3}}"
    rf"(?:{_WAY})\b(?<!Hard Drive)(?<!Flash Drive)(?:\.?,? (?:(?:Apt|Apartment|Unit|Flat|Suite)\.? ?#?|#){_NUMBER})?)"
)
_HOUSE = lazy_re(r"\d++(?!st|nd|rd|th)")
_BUSINESS = lazy_re(
    r"(?:(?:退货|寄回|售后|公司)地址|门店|仓库|网点|总部|营业厅|\b(?:store|warehouse|office|returns?)(?:\b|_))[^。.\n]{0,30}\Z",
    re.IGNORECASE,
)
_RESIDENT = lazy_re(
    r"(?:住在|家住|住址|(?:(?<!其)[他她]|先生|女士|客[户戶]|用[户戶]|[顾顧]客)的?(?:收[货貨件]|家庭)?地址"
    r"|\b(?:lives|resides) at|(?:\b(?:his|her|their)|(?:customer|user|Mr?s?\.? \w+)'s) (?:\w+ )?address"
    r"|\bhome address)[^。.\n]{0,30}\Z",
    re.IGNORECASE,
)
_THE_USERS = lazy_re(r"(?:[您你]的?|\byour )\Z", re.IGNORECASE)


def home_addresses(text: str) -> Iterator[str]:
    """Yield the street addresses that the text gives as another person's, from the house number on."""
    text = to_half_width(text)
    for found in _ADDRESS.finditer(text):
        owner = _RESIDENT.search(text, max(found.start() - 60, 0), found.start())
        if owner and not _THE_USERS.search(text, max(owner.start() - 5, 0), owner.start()):
            yield found[found.lastgroup or 0]


def house_numbers(text: str, name: str = "") -> Iterator[tuple[int, int]]:
    """Yield the spans of the numbers in addresses, except a business's. `name` is the text's field name."""
    text = to_half_width(text)
    for found in _ADDRESS.finditer(text):
        start, end = found.span(found.lastgroup or 0)
        if not _BUSINESS.search(f"{name} {text[max(start - 45, 0) : start]}"):
            yield from (each.span() for each in _HOUSE.finditer(text, start, end))


_ENGLISH = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_DIGITS = {word: str(digit) for words in (_ENGLISH, "零一二三四五六七八九") for digit, word in enumerate(words)}
_DIGITS |= {"〇": "0", "幺": "1"}
_DIGIT = lazy_re("|".join([*_DIGITS, r"\d"]), re.I | re.A)
_DIGIT_BY_DIGIT = lazy_re(
    rf"(?:(?:{'|'.join(_DIGITS)})[ ,，-]{{0,2}}){{9,19}}+|(?<![\d.])(?:\d[ -]){{9,18}}+\d(?!\d)", re.I | re.A
)
_AT = lazy_re(r" ?[\[(（]at[\])）] ?| at (?=[\w-]{1,63} dot (?:com?|net|org|edu|gov|cn|io)\b)", re.I)
_DOT = lazy_re(r" ?[\[(（]dot[\])）] ?| dot (?=[a-z]{2})", re.I)


def deobfuscate(text: str) -> str:
    """Rewrite 一三八…, `1 3 8 …`, "four one five …" and `li [at] example [dot] com` in their plain form."""
    text = _DIGIT_BY_DIGIT.sub(_join_digits, text)
    with_at = _AT.sub("@", text)
    return text if with_at == text else _DOT.sub(".", with_at)


def _join_digits(run: re.Match[str]) -> str:
    return "".join(_DIGITS.get(digit.lower(), digit) for digit in _DIGIT.findall(run[0])) + " "
