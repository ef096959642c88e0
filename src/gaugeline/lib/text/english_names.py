"""Finds people's names in English text, by the words around them and by Faker's lists of common names."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from gaugeline.lib.text.patterns import lazy_re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that are never part of a name, even after "my name is" or "Dear".
_NEVER = _words("""
    a about account address admin administrator after again agent all already also always am and anonymous any are
    as assistant at back be because been before being below bot both but buyer by called calling can change changed
    client colleague colleagues company correct could customer customers date december default department diary did
    different do does dr email empty everyone false family february first for friday friend friends from full guest
    had has have having he hello help her here hers hi him his how however i id if in incorrect invalid is it its
    january just last like listed ma'am madam manager me member missing misspelled misspelt monday mr mrs ms my n na
    name names new nil no none not november now null number october of officer ok on only optional or order our
    owner parent parents passenger payment phone please reader recipient redacted required root sales same saturday
    seller sender september service she should showing shown sir sirs so spelled spelt staff still string sunday
    support system team test text thank thanks that the their them then there these they this those thursday to
    today tomorrow too tool true tuesday unknown user valued very was we wednesday were what when where which who
    why with world would written wrong yes you your yours
    """)
# Names that are also everyday words, places or brands. They count only with a cue or beside a known family name.
_AMBIGUOUS = _words("""
    alexa alexandria allen amber angel antonio april art august austin autumn baker banks barbara bell best beverly
    bill black brandy brown calvin carol chad charlotte chase chelsea cheyenne christian claude clayton cook crystal
    daisy dakota dale dawn day dean destiny devon diamond don douglas drew earl ebony eugene faith francisco frank
    franklin gene georgia gilbert glen gold grace grant gray green guy hall hazel hill holly hope hunter jack
    jackson jade jasmine jean jesus jordan jose joy july june kent king lance lawrence long louis love madison march
    mark mason max may melody mercedes miss misty monica morgan norman page park pat patty penny price randy raven
    ray regina rich rob robin rose sandy savannah sherry sierra sue summer sydney tiffany troy victor victoria
    virginia warren white will wood young
    """)
# Words that follow "I'm" or "Hi" with a capital, and that neither Faker's common words nor an ending gives away.
_NO_PERSON = _words("""
    alexa amazon anybody anyone apple arab bronze buddy chatgpt claude copilot cortana czech diabetic dude dutch elite
    everybody filipino folks fraud french gemini german google greek guys hindu iraqi israeli korean latina latino
    microsoft muslim okay pakistani paypal platinum premium prime pro saudi siri spam swiss thai upset urgent vegan
    visa welsh
    """)
_ADJECTIVE = lazy_re(r".{3}(?:ian|can|ean|ese|[^aeiou]ish|ous|ful|[ai]ble|less|[^aeiou]ed|[dknrstvy]ing)\Z")
_SHORT_FORMS = _words("andy ben charlie doug jen josh kate ken liz matt nick pete phil ron sam steph ted vince")
# A name before one of these is that of a place or a business.
_THINGS = _words("""
    act air airlines airport apartments arena ave avenue award bakery bank bar bay beach blvd boulevard bridge
    building cafe card center centre church city clinic club co college company corp county creek dr drive field
    foundation garden gardens grill group hall hills hospital hotel house inc inn institute international island
    kitchen lake lane library llc ltd mall market memorial monument motel museum palace park pizza place plaza rd
    restaurant river road salon school square st stadium state station store street suites theater theatre tower
    university valley way
    """)

_CAPITAL, _SMALL = "A-ZÀ-ÖØ-Þ", "a-zß-öø-ÿĀ-ž"
_LETTER = _CAPITAL + _SMALL
_WORD = rf"(?:[OD]['’])?[{_LETTER}]{{1,30}}+(?:-[{_CAPITAL}][{_LETTER}]{{1,30}}+)?(?![{_LETTER}\d_@])"
_WORDS = lazy_re(rf"({_WORD})(?:(?<=\b[A-Z])\.)?( ?)")
_CAPITALISED = lazy_re(rf"(?<![{_LETTER}\d_@#/-])[{_CAPITAL}][{_SMALL}]++")
_LAST_CAPITALISED = lazy_re(rf"([a-z],? )?(?<![{_LETTER}])([{_CAPITAL}][{_SMALL}]{{2,}}) \Z")
_SMALL_WORD = lazy_re(r"(?<![\w@#/-])[a-z]{3,20}+(?=[ _.]([a-z]{2,20}+)(?![A-Za-z]))")
_PARTICLES = _words("al bin da de del der di la le van von")
_ADDRESSEES = "account[ ]?holder|applicant|attn|beneficiary|card[ ]?holder|consignee|passenger|payee|recipient"
_ROLES = f"{_ADDRESSEES}|buyer|client|contact|customer|employee|guest|patient|receiver|sender|travell?er"
_RELATIVES = "aunt|brother|colleague|cousin|daughter|father|friend|husband|mother|partner|sister|son|uncle|wife"
_FULL = "first|last|full|given|family|middle|legal|maiden|real"
# What follows a `certain` cue is a name in any letter case. After a `likely` cue it needs a capital, and after a
# `possible` cue it must also be in the lists. After a `personal` one, it is enough that it is no ordinary word.
_CUES = lazy_re(
    rf"""(?<![a-z])(?=[a-z$])(?:
    (?P<certain>
        (?:my|his|her|{_FULL}|(?:{_ROLES}|{_RELATIVES})(?:['’]s)?)\ (?:sur)?name(?:\ is|['’]s|\ was|\**:\**)
        | surname(?:\ is|:) )
    | (?P<likely>
        (?:mr|mrs|(?-i:[Mm]s)|mx|prof)\b\.? | (?:dr\.|dear|(?-i:Dr|Miss)|my\ (?:{_RELATIVES}),?(?:\ is)?)(?=\ )
        | (?:under|in|by)\ the\ name(?:\ of)? | (?:{_ADDRESSEES}|(?:ship|bill|deliver)\ to)\**:\**
        | (?:regards|sincerely|faithfully|yours\ truly|best\ wishes|signed)(?:,|\ ?\n) | (?:thanks|cheers|best),?\ ?\n )
    | (?P<possible>
        (?P<personal> (?P<introduction> i['’]?m | i\ am | this\ is | named ) | (?:hi|hello|hey)(?=\ ) )
        | (?:hi|hello|hey|thanks|thank\ you|sorry|welcome|morning|afternoon|evening)\b,?
        | call\ me | name(?:\ is|\**:\**) | (?:{_ROLES})(?:\**:\**)? | {_RELATIVES}
        | agent | doctor | ask | tell | pay | send
        | (?:spoke|speak|talk|talked|appointment|meeting)\ (?:to|with)
        | (?:\$[\d,.]{{1,9}}|dollars|bucks|money|payment)\ (?:to|from) )
    )(?:\s{{1,4}}|(?<=[.:,\n]))""",
    re.IGNORECASE | re.VERBOSE,
)
_PAYEE = lazy_re(
    r"\b(?:[Ss]end|[Pp]ay|[Ww]ire|owe) ([A-Z][a-z]{1,20}) (?:\$\d|(?:the |some )?money)"
    r"|\b(?:to|from|into) ([A-Z][a-z]{1,20}) ?'s (?:checking|savings|bank account)"
)
_SIGNATURE = lazy_re(rf"(?:[.!?] |\n)(?:--?|~|(Thanks|Cheers),) ?(?=[{_CAPITAL}][{_LETTER} '’.]{{1,40}}+\s*+\Z)")
_OPENING = lazy_re(r"(?:(?:Hi|Hello|Hey)[,!]? )?(?:[Ii]t['’]?s |(?=((?:[A-Z][a-z]++ ){1,2}here[,.!])))")
_GOES_ON = lazy_re(r" (?!(?:and|from|here|again|speaking|calling|writing|with)\b)")
_PLACE = lazy_re(r"\b(?:San|Santa|St\.?|Saint|Fort|Lake|Mount|Port|Los|Hurricane|[Tt]he|in|near) \Z")
_PUBLIC = lazy_re(
    r"\b(?:[Ww]ho was|President|Senator|King|Queen|Emperor|starring"
    r"|(?:written|directed|painted|composed|founded|invented|books?|novels?|songs?|poems?) by) \Z"
)
_SPEAKS_OF_A_THING = lazy_re(r"['’]t\b| (?:you|I|it|we|the|this|that|my|\d)\b| \d")


class _Lists(NamedTuple):
    common: frozenset[str]  # given names that are a name even on their own
    given: frozenset[str]
    foreign: frozenset[str]  # given names that count only after a cue
    family: frozenset[str]
    ordinary: frozenset[str]  # words that are no name


@cache
def _lists() -> _Lists:
    from faker.providers.lorem.en_US import Provider as Prose
    from faker.providers.person import de_DE, en, en_GB, en_IN, en_US, es_MX, fr_FR, it_IT

    def lowered(*lists: Iterable[str]) -> frozenset[str]:
        return frozenset(name.lower() for names in lists for name in names) - _NEVER

    providers = (en.Provider, en_US.Provider, en_GB.Provider, en_IN.Provider)
    abroad = (de_DE.Provider, es_MX.Provider, fr_FR.Provider, it_IT.Provider)
    return _Lists(
        common=lowered(en_US.Provider.first_names, en_GB.Provider.first_names, _SHORT_FORMS) - _AMBIGUOUS,
        given=lowered(*(each.first_names for each in providers), _SHORT_FORMS),
        foreign=lowered(*(each.first_names for each in abroad)),
        family=lowered(*(each.last_names for each in providers)),
        ordinary=lowered(Prose.word_list, *Prose.parts_of_speech.values(), _NO_PERSON, _THINGS),
    )


def find_english_names(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each name. A name may come twice, and in any order."""
    lists = _lists()
    for cue in _CUES.finditer(text):
        following = _WORDS.match(text, cue.end())
        is_common = bool(following and following[1] in lists.common)  # "hi emma"
        words = _name_at(text, cue.end(), any_case=bool(cue["certain"]), cued=not cue["possible"])
        if words and (not cue["possible"] or _is_known(words, text, introduces=bool(cue["introduction"]))):
            yield words[0].start(), words[-1].end(1)
        elif cue["personal"] and (end := _unlisted_name_end(text, cue.end())):
            yield cue.end(), end
        elif following and is_common:
            yield following.span(1)
    yield from _at_either_end(text)
    done = 0
    for found in _CAPITALISED.finditer(text):
        if found.start() >= done and found[0].lower() in lists.given and (words := _name_at(text, found.start())):
            before, done = text[max(found.start() - 30, 0) : found.start()], words[-1].end(1)
            if _stands_alone(words) and not (_PLACE.search(before) or _PUBLIC.search(before)):
                yield found.start() - _family_name_before(before, words), done
    for found in _PAYEE.finditer(text) if "$" in text or "money" in text or "'s " in text else ():
        if found[found.lastindex or 0].lower() not in _NEVER:
            yield found.span(found.lastindex or 0)
    for found in _SMALL_WORD.finditer(text):  # "john smith", and a user name such as "john_smith_42"
        if found[0] in lists.common and found[1] in lists.family and found[1] not in _AMBIGUOUS:
            yield found.start(), found.end(1)


def is_english_name(value: str, *, certain: bool) -> bool:
    """Return whether a field's whole value is a name. `certain` means that the field is one for people's names."""
    words = re.findall(rf"[{_LETTER}]+", value.lower())
    if not 1 <= len(words) <= 5 or not re.fullmatch(rf"[{_LETTER} .,'’_-]+\d{{0,6}}", value) or len(value) < 2:
        return False
    if not _NEVER.isdisjoint(word for word in words if len(word) > 1) or not _THINGS.isdisjoint(words[2:]):
        return False
    return certain or (len(words) > 1 and words[0] in _lists().given and words[-1] in _lists().family)


def is_family_name(word: str) -> bool:
    return word.lower() in _lists().family and word.lower() not in _lists().common


def means_the_person(text: str, start: int, end: int) -> bool:
    """Return whether this word, part of a name found elsewhere, is that name here too and not an ordinary word."""
    word = text[start:end]
    if word.islower():
        return word in _lists().common
    return word.lower() not in _AMBIGUOUS or not _SPEAKS_OF_A_THING.match(text, end)


def _name_at(text: str, position: int, *, any_case: bool = False, cued: bool = False) -> list[re.Match[str]]:
    """Return the words from here that could be one name, or none if they name a place or a business."""
    words: list[re.Match[str]] = []
    while len(words) < 4 + cued and (word := _WORDS.match(text, position)):
        lower, capital = word[1].lower(), word[1][0].isupper()
        if words and capital and lower in _THINGS and not (len(words) == 1 and (cued or lower in ("hall", "park"))):
            return []
        is_initial = len(lower) == 1 and word[0].startswith(word[1] + ".")
        in_small = any_case and (not words or (len(words) == 1 and words[0][1].islower()))
        if (lower in _NEVER and not is_initial) or not (capital or in_small or (words and lower in _PARTICLES)):
            break
        words.append(word)
        position = word.end()
        if not word[2]:
            break
    while words and (len(words[-1][1]) == 1 or (len(words) > 1 and words[-1][1] in _PARTICLES)):
        words.pop()
    return words


def _is_known(words: list[re.Match[str]], text: str, *, introduces: bool) -> bool:
    """Return whether the lists know these words. After "I'm" or "this is", a rare given name must end the clause."""
    first, lists = words[0][1].lower(), _lists()
    is_given = first in lists.given or first in lists.foreign
    if len(words) > 1:
        return is_given or words[-1][1].lower() in lists.family
    goes_on = introduces and bool(_GOES_ON.match(text, words[0].end(1)))
    return first in lists.common or (is_given and first not in ("alexa", "claude") and not goes_on)


def _at_either_end(text: str) -> Iterator[tuple[int, int]]:
    """Yield the name in an opening such as "It's Jamal" or "Zoltan here", and in a closing such as "- Keisha"."""
    closing = _SIGNATURE.search(text, max(len(text) - 60, 0))
    is_list = closing and "\n-" in text[: closing.start()]
    for cue in filter(None, (_OPENING.match(text), None if is_list else closing)):
        if not (words := _name_at(text, cue.end())) or words[0][1].lower() in _AMBIGUOUS:
            continue
        if _is_known(words, text, introduces=True) or (cue[1] and _unlisted_name_end(text, cue.end())):
            yield words[0].start(), words[-1].end(1)


def _unlisted_name_end(text: str, start: int) -> int:
    """Return where a name ends that is made of no ordinary word and closes its clause, or 0.

    In lower case, as in "this is rajesh kumar", a part of it must be in the lists.
    """
    lists, words = _lists(), _name_at(text, start, any_case=True)
    lower = [word[1].lower() for word in words]
    if not words or _GOES_ON.match(text, words[-1].end(1)) or not lists.ordinary.isdisjoint(lower):
        return 0
    if words[0][1].islower():
        is_listed = lower[0] in lists.given or (len(lower) > 1 and lower[1] in lists.family)
        is_name = is_listed and _AMBIGUOUS.isdisjoint(lower)
    else:
        is_name = all(word[1].istitle() for word in words) and not all(map(_ADJECTIVE.search, lower))
    return words[-1].end(1) if is_name else 0


def _stands_alone(words: list[re.Match[str]]) -> bool:
    """Return whether these words, which begin with a given name, are a person's name without any cue."""
    first, last, lists = words[0][1].lower(), words[-1][1].lower(), _lists()
    return first in lists.common or (len(words) > 1 and last in lists.family and last not in _AMBIGUOUS)


def _family_name_before(before: str, words: list[re.Match[str]]) -> int:
    """Return the length of "Garcia " in "Garcia Daniel", or 0. Mid-sentence, any capitalised word will do."""
    if sum(len(word[1]) > 1 for word in words) > 1 or not (found := _LAST_CAPITALISED.search(before)):
        return 0
    word = found[2].lower()
    is_name = word in _lists().family if not found[1] else word not in _NEVER and not _CUES.match(f"{word} ")
    return len(found[2]) + 1 if is_name else 0
