"""Makes variants of a case's input as a careless or casual user would type it, without calling a model.

The substitution tables are model-written. No entry adds or removes a number or a negation.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from random import Random
from typing import Any

from gaugeline.core.case import FIELDS, Case
from gaugeline.core.errors import InputError, suggest
from gaugeline.lib.tables.cells import parse_structure
from gaugeline.lib.text.tokens import is_chinese
from gaugeline.scorers.scoring import PERTURBED
from gaugeline.targets.builtin.recorded import COPIED


def _table(entries: str) -> dict[str, list[str]]:
    """Parse entries of the form `word:replacement/alternative`. An underscore stands for a space."""
    pairs = (entry.replace("_", " ").split(":") for entry in entries.split())
    return {written: replacement.split("/") for written, replacement in pairs}


KEYBOARD = _table("""
    q:w/a w:q/e/s e:w/r/d r:e/t/f t:r/y/g y:t/u/h u:y/i/j i:u/o/k o:i/p/l p:o/l a:q/s/z s:a/d/w d:s/f/e f:d/g/r
    g:f/h/t h:g/j/y j:h/k/u k:j/l/i l:k/o z:x/a x:z/c c:x/v v:c/b b:v/n n:b/m m:n
""")

# Wrong choices on a pinyin keyboard. None could make sense in place of the right word, as 卖 could for 买.
HOMOPHONES = _table("""
    账号:帐号/账好 账户:帐户 登录:登路 密码:密玛/蜜码 订单:定单/订丹 退款:退宽 退货:退获 发货:发获 发票:发漂
    快递:快第/块递 物流:物留 地址:地止/地只 支付:支附 付款:附款 优惠:优会/忧惠 会员:会圆/汇员 积分:机分 客服:克服
    商品:商频 价格:价各 手机:手几 电话:电化 验证:验正 修改:休改 取消:取销 申请:伸请 查询:查寻 设置:设制 问题:问提
    时间:时见 时候:时后 已经:以经 可以:可已 怎么:怎末 什么:神么/什末 需要:须要 应该:因该 知道:知到 觉得:觉的
    现在:现再 因为:因位 所以:所已 如果:如过 但是:但事 或者:或着 还是:还事 即使:既使 其他:其它 部分:部份 安装:按装
    联系:连系 反馈:反溃 工作:工做 公司:公私 学习:学系 学校:学笑 老师:老诗 朋友:朋有 生活:生火 中国:中过 世界:世届
    介绍:介少 解释:解是 翻译:翻议 总结:总节 内容:内荣 文章:文张 方法:方发 重要:重药 喜欢:喜换 希望:希忘 帮助:帮住
    的:得/地 得:的 在:再 再:在 做:作 作:做 吗:嘛/码 吧:把 把:吧 是:事 有:又/友 到:道 道:到 和:合 就:旧 都:兜 要:药
    会:汇 想:相 像:象 象:像 已:以 以:已 哪:那 那:哪 坐:座 座:坐 带:代 查:察 换:唤 名:明 年:粘 里:理 谁:水 为:位
    请:清 写:些 用:佣 能:嫩 我:窝 你:妮 这:着 个:各 们:门 很:狠 还:孩 来:莱 人:仁 收:搜 件:见 卡:咔 钱:前 被:备
""")

COLLOQUIAL = _table("""
    如何:咋/怎么 怎么办:咋办/咋整 怎么样:咋样 怎么:咋 怎样:咋 为什么:为啥 为何:为啥 什么:啥 哪里:哪儿 这里:这儿
    那里:那儿 何时:啥时候 请问:问下/想问下 您:你 谢谢:谢啦/谢了 购买:买 使用:用 如果:要是 但是:可是 立即:马上
    尽快:赶紧 已经:都 需要:要 告知:告诉 查询:查 修改:改 更换:换 忘记:忘 能够:能 可以:能 今天:今儿 明天:明儿
    因此:所以 希望:想 支付:付 协助:帮 以及:还有
    please:pls/plz thank_you:thx thanks:thx you:u your:ur want_to:wanna would_like_to:wanna have_to:gotta
    because:cuz/bc what_is:what's how_is:how's where_is:where's i_am:im it_is_a:it's_a hello:hey information:info
    purchase:buy receive:get received:got assist:help require:need approximately:about regarding:about people:ppl
    as_soon_as_possible:asap tomorrow:tmrw something:smth though:tho message:msg photo:pic okay:ok
""")

_BILINGUAL = _table("""
    订单:order 退款:refund 发票:invoice 密码:password 账号:account 账户:account 地址:address 价格:price 折扣:discount
    优惠券:coupon 积分:points 会员:member 快递:delivery 包裹:package 商品:item 产品:product 取消:cancel 修改:change
    支付:pay 付款:payment 登录:login 注册:register 邮箱:email 手机:phone 电脑:computer 验证码:verification_code
    客服:customer_service 问题:problem 时间:time 今天:today 明天:tomorrow 昨天:yesterday 谢谢:thanks 帮助:help
    检查:check 确认:confirm 更新:update 下载:download 上传:upload 删除:delete 文件:file 报告:report 会议:meeting
    项目:project 计划:plan 数据:data 系统:system 服务:service 信息:information 公司:company 团队:team 用户:user
    银行:bank 银行卡:card 余额:balance 转账:transfer 费用:fee 运费:shipping_fee 酒店:hotel 餐厅:restaurant
    航班:flight 天气:weather 总结:summary 翻译:translate 解释:explain 例子:example 文章:article 故事:story
    朋友:friend 学校:school 老师:teacher 学生:student 城市:city 电影:movie 音乐:music 游戏:game 礼物:gift
""")
OTHER_LANGUAGE = _BILINGUAL | {english: [chinese] for chinese, [english] in reversed(_BILINGUAL.items())}

# By whether the text is Chinese.
CASUAL_OPENINGS = {True: ["那个，", "哎，", "嗨，", "对了，", "话说，"], False: ["hey, ", "ok so ", "um, ", "btw, "]}
FOREIGN_OPENINGS = {True: ["Hi, ", "Hello, ", "By the way, "], False: ["你好，", "您好，", "打扰了，"]}
STRAY_ENDINGS = {True: ["。。。", "～～", "！！", " 😊", " [微笑]"], False: ["...", "!!", " :)", " 😊", " ~~"]}
SIGNATURES = {True: ["\n\n发自我的手机"], False: ["\n\nSent from my phone"]}


PROTECTED = "\0"

_PAIRS = ("“”", "‘’", "「」", "『』", "《》", "【】", "«»", "[]", "<>")
_CHINESE_STOPS = "，。！？；、（）"
_WORD_EDGE = "A-Za-z"
_NEGATIONS = "no|not|never|none|nor|neither|nothing|nobody|nowhere|cannot|without|unless|except|hardly|[a-z]+n['’]t"
_NEGATIONS += "|(?:do|does|did|ca|wo|is|are|was|were|has|have|could|would|should)nt"
_NUMBERS = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]+teen(?:th)?|half|once|twice|dozen"
    "|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:hundred|thousand|million|billion)s?"
    "|first|second|third|(?:four|fif|six|seven|eigh|nin|ten)th"
)
PROTECTED_WORD = re.compile(rf"(?<![{_WORD_EDGE}])(?:{_NEGATIONS}|{_NUMBERS})(?![{_WORD_EDGE}])", re.I)

_PROTECTED_PATTERNS = [
    PROTECTED_WORD,
    *map(
        re.compile,
        (
            r"(?s)(`{3,}+|~{3,}+).*?(?:\1|\Z)",
            r"`[^`]*+`",
            r"(?m)^(?:(?: {4}|\t| *+(?:def|class|import|return|SELECT|INSERT|UPDATE|\$) ).*|.*(?:[=!<>]=|=>| = ).*)",
            rf"(?:https?://|www\.)[^\s{_CHINESE_STOPS}]++",
            r'"[^"]*+"',
            r"(?<![A-Za-z0-9])'(?:[^'\n]|(?<=[A-Za-z])'(?=[A-Za-z]))*+'",
            r"‘(?:[^‘’]|(?<=[A-Za-z])’(?=[A-Za-z]))*+’",
            *(f"{re.escape(pair[0])}[^{re.escape(pair)}]*+{re.escape(pair[1])}" for pair in _PAIRS),
            # The character after a number is its unit, and the one after a negation is what it negates.
            r"[\d０-９Ａ-Ｚａ-ｚ〇零一二两三四五六七八九十百千万亿半壹贰叁肆伍陆柒捌玖拾佰仟]++ ?[\u4e00-\u9fff]?",
            r"[不没沒无無未别別非勿莫否禁]++[\u4e00-\u9fff]?",
            r"(?<=[a-z,] )[A-Z][a-z]++",  # a name
        ),
    ),
]
_ASCII_RUN = re.compile(r"[!-~]+")
_PLAIN_WORD = re.compile(r"\(?(?:[A-Za-z][a-z]*+(?:'[a-z]++)?)?[,.!?;:)]*+")


def mask_protected(text: str, keep: Iterable[str] = ()) -> str:
    """Return the text with PROTECTED in place of each character that must not change, including any of `keep`."""
    characters = list(text)
    for start, end in _protected_spans(text, keep):
        characters[start:end] = PROTECTED * (end - start)
    return "".join(characters)


def _protected_spans(text: str, keep: Iterable[str]) -> Iterator[tuple[int, int]]:
    for pattern in _PROTECTED_PATTERNS:
        yield from (match.span() for match in pattern.finditer(text))
    yield from (run.span() for run in _ASCII_RUN.finditer(text) if not _PLAIN_WORD.fullmatch(run[0]))
    if 0 <= (start := text.find("{")) < (end := text.rfind("}")):
        yield start, end + 1
    lowered = text.lower()
    for each in keep:
        if each and each.lower() in lowered:
            yield from (match.span() for match in re.finditer(re.escape(each), text, re.I))


CHARACTERS_PER_EDIT = {True: 15, False: 40}  # by whether the text is Chinese
MAX_EDITS = 20

_LETTER = "A-Za-z\u00c0-\u024f'’"
_LONG_WORD = re.compile(rf"(?<![{_LETTER}{PROTECTED}])[A-Za-z][a-z]{{3,}}+(?![{_LETTER}{PROTECTED}])")
_NEGATING_PREFIX = re.compile(r"(?i)(?:un|in|im|il|ir|de|dis|non|mis)?")
_GAP = re.compile(r"(?<=[a-z]) (?=[a-z])|(?<=[\u4e00-\u9fff])(?=[\u4e00-\u9fff])")
_PAUSE = re.compile(r"(?<=[a-z\u4e00-\u9fff])(?:[，？！]|[,?!](?=\s|\Z))")

Edit = tuple[int, int, str]


@dataclass(frozen=True, slots=True)
class Original:
    """A text to perturb. Methods search only its mask, so they cannot change what is protected."""

    text: str
    mask: str
    chinese: bool

    def edited(self, edits: Sequence[Edit], random: Random) -> str:
        """Apply a few of the edits: more in a longer text."""
        wanted = min(1 + len(self.text) // CHARACTERS_PER_EDIT[self.chinese], MAX_EDITS, len(edits))
        pieces, done = [], 0
        for start, end, replacement in sorted(random.sample(edits, wanted)):
            if start >= done:
                pieces += [self.text[done:start], replacement]
                done = end
        return "".join(pieces) + self.text[done:]

    def with_opening(self, opening: str) -> str:
        """Put an opening before the text, unless it starts with code or data that must keep its own line."""
        is_prose = self.text[:1].isalnum() and (self.mask[0] != PROTECTED or "\n" not in self.text)
        return opening + self.text if is_prose else self.text


class _Substitutions:
    def __init__(self, table: dict[str, list[str]]) -> None:
        self._table = table
        entries = sorted(table, key=len, reverse=True)
        english = "|".join(each for each in entries if each.isascii()) or "(?!)"
        chinese = "|".join(each for each in entries if not each.isascii())
        self._pattern = re.compile(rf"(?<![{_LETTER}{PROTECTED}])(?ai:{english})(?![{_LETTER}{PROTECTED}])|{chinese}")

    def edits(self, original: Original, random: Random) -> Iterable[Edit]:
        for match in self._pattern.finditer(original.mask):
            start, end = match.span()
            replacement = random.choice(self._table[match[0].lower()])
            if replacement.isascii() and not match[0].isascii():  # else it could join an identifier beside it
                replacement = f"{' ' if start else ''}{replacement} "
            yield start, end, replacement


_HOMOPHONES, _COLLOQUIAL, _FOREIGN = map(_Substitutions, (HOMOPHONES, COLLOQUIAL, OTHER_LANGUAGE))


def typo(original: Original, random: Random) -> str:
    typos = [(word, _mistype(word[0], random)) for word in _LONG_WORD.finditer(original.mask)]
    harmless = [(*word.span(), typed) for word, typed in typos if typed != word[0] and not PROTECTED_WORD.match(typed)]
    return original.edited([*harmless, *_HOMOPHONES.edits(original, random)], random)


def _mistype(word: str, random: Random) -> str:
    """Make one typing error. The first letter stays, and so does a negating prefix such as un-."""
    prefix = _NEGATING_PREFIX.match(word)
    at = random.randrange(min(max(prefix.end() if prefix else 0, 1), len(word) - 2), len(word) - 1)
    letter, following = word[at], word[at + 1]
    neighbour = random.choice(KEYBOARD[letter])
    typos = [following + letter, letter * 2 + following]
    if len(word) > 4:  # in a shorter word these mostly make another word
        typos += [following, neighbour + following]
    return word[:at] + random.choice(typos) + word[at + 2 :]


def colloquial(original: Original, random: Random) -> str:
    if edits := list(_COLLOQUIAL.edits(original, random)):
        return original.edited(edits, random)
    return original.with_opening(random.choice(CASUAL_OPENINGS[original.chinese]))


def noise(original: Original, random: Random) -> str:
    edits = [(*gap.span(), gap[0] + " ") for gap in _GAP.finditer(original.mask)]
    edits += [(*pause.span(), pause[0] * random.randint(2, 3)) for pause in _PAUSE.finditer(original.mask)]
    text = original.edited(edits, random)
    if original.mask.rstrip().endswith(PROTECTED):
        return text if edits else text + SIGNATURES[original.chinese][0]
    return text + random.choice(STRAY_ENDINGS[original.chinese] + SIGNATURES[original.chinese])


def mixed(original: Original, random: Random) -> str:
    edits = [edit for edit in _FOREIGN.edits(original, random) if edit[2].isascii() == original.chinese]
    if edits:
        return original.edited(edits, random)
    return original.with_opening(random.choice(FOREIGN_OPENINGS[original.chinese]))


METHODS = {"typo": typo, "colloquial": colloquial, "noise": noise, "mixed": mixed}


MAX_PER_CASE = 100
MAX_ATTEMPTS = 4  # for each variant, before giving up on a kind

_KIND_ALIASES = {"typos": "typo", "homophone": "typo", "homophones": "typo", "mixed_language": "mixed"}


class Perturbation:
    """Adds variants to cases, depending only on the settings and each case. Counts are from the last `apply`."""

    def __init__(self, seed: int, kinds: Sequence[str], per_case: int | None) -> None:
        self.seed = seed
        self.kinds = _resolve_kinds(kinds)
        self.per_case = len(self.kinds) if per_case is None else per_case
        if not 1 <= self.per_case <= MAX_PER_CASE:
            message = "{option.per_case} must be from 1 to {limit}"
            raise InputError(message, code="per_case_out_of_range", limit=MAX_PER_CASE)
        self.made: Counter[str] = Counter()
        self.parents = self.replaced = 0
        self.short: list[str] = []

    def apply(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Yield each case, then its variants. Earlier perturbed variants are left out."""
        self.made, self.parents, self.replaced, self.short = Counter(), 0, 0, []
        for case in cases:
            if case.parent and PERTURBED in case.tags:
                self.replaced += 1
                continue
            self.parents += 1
            variants = list(islice(self._variants(case), self.per_case))
            if len(variants) < self.per_case:
                self.short.append(case.id)
            yield case
            yield from variants

    def check(self, cases: Iterable[Case]) -> None:
        """Raise InputError if no case can be perturbed."""
        if not any(case.parent and PERTURBED in case.tags for case in self.apply(cases)):
            message = "no case has an input that can be changed in these ways"
            raise InputError(message, code="nothing_to_perturb", hint="Try other {option.kinds}.")

    def _variants(self, case: Case) -> Iterator[Case]:
        text = case.input
        if not text.strip():
            return
        expected = _texts_in([case.references, case.expected_calls, case.checks])
        original = Original(text, mask_protected(text, expected), is_chinese(text))
        random = Random(f"{self.seed}:{case.id}")
        seen, numbers = {text}, Counter[str]()
        for kind in islice(cycle(random.sample(self.kinds, len(self.kinds))), self.per_case * len(self.kinds)):
            attempts = (METHODS[kind](original, random) for _ in range(MAX_ATTEMPTS))
            if changed := next((each for each in attempts if each not in seen), None):
                seen.add(changed)
                numbers[kind] += 1
                self.made[kind] += 1
                yield _variant(case, changed, kind, numbers[kind])


def _variant(parent: Case, text: str, kind: str, number: int) -> Case:
    own = {"id": f"{parent.id}~{kind}{number}", "input": text, "parent": parent.id, "source": "synthetic"}
    origin = {"parent_source": parent.source} if parent.source else {}
    if copied := [name for name in parent.fields if name not in FIELDS and name != COPIED]:
        origin[COPIED] = ", ".join(copied)
    return Case(parent.fields | own | origin | {"tags": list(dict.fromkeys([*parent.tags, PERTURBED, kind]))})


def _texts_in(value: Any) -> Iterator[str]:
    """Yield the texts in an expectation. An answer may have to copy them from the input, so they must not change."""
    if isinstance(value, str):
        yield value.strip()
        value = parse_structure(value)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


def _resolve_kinds(kinds: Sequence[str]) -> list[str]:
    typed = " ".join(kinds).lower().replace("-", "_").replace("，", " ").replace(",", " ").split()
    names = [_KIND_ALIASES.get(name, name) for name in typed]
    for name in names:
        if name not in METHODS:
            message = "{option.kinds}: there is no kind {name!r}"
            raise InputError(message, code="unknown_perturbation_kind", name=name, hint=suggest(name, METHODS))
    return [name for name in METHODS if name in names or not names]
