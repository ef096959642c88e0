"""Separates a model's reasoning from the text that is scored."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import PlainValidator

from gaugeline.core.answer import Answer
from gaugeline.core.messages import msg

MAX_TAG_PAIRS = 10
Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class TagStyle:
    """Regular expressions for the tags around a model's reasoning."""

    opening: str
    closing: str
    opened_in_prompt: bool = False  # the chat template may write the opening tag, so a reply has only the closing one
    around_answer: str = ""  # control tokens before and after the answer that follows

    @cached_property
    def tags(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return re.compile(rf"\s*(?:{self.opening})", re.DOTALL), re.compile(self.closing)


_THINK = r"(?:\w{1,8}[:|])?think(?:_fast|_faster|:\w{1,32})?"  # also <seed:think>, <mm:think> and the like
STYLES = (
    TagStyle(f"<{_THINK}>", f"</{_THINK}>", opened_in_prompt=True),  # DeepSeek, Qwen, GLM, Kimi, MiniMax, Seed, Hunyuan
    TagStyle("<thought>", "</thought>", opened_in_prompt=True),  # Gemini, EXAONE
    TagStyle("<thinking>", "</thinking>"),
    TagStyle("<reasoning>", "</reasoning>"),
    TagStyle(r"\[THINK\]", r"\[/THINK\]", opened_in_prompt=True),  # Mistral
    TagStyle("◁think▷", "◁/think▷"),  # Kimi-VL
    TagStyle(r"<\|channel>(?:thought\n)?", r"<channel\|>", True, r"<turn\|>\Z"),  # Gemma
    TagStyle(r"<\|plamo:begin_think:plamo\|>", r"<\|plamo:end_think:plamo\|>", opened_in_prompt=True),
    TagStyle(r"<\|START_THINKING\|>", r"<\|END_THINKING\|>", True, r"<\|(?:START|END)_(?:RESPONSE|TEXT)\|>"),  # Cohere
    TagStyle(r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>", False, r"<\|(?:begin|end)_of_solution\|>"),
    TagStyle(  # Kimi K3
        r"<\|open\|>think<\|sep\|>",
        r"<\|close\|>think<\|sep\|>",
        True,
        r"<\|(?:open|close)\|>(?:response|message)<\|sep\|>",
    ),
    TagStyle(  # gpt-oss
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",
        r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final ?(?:<\|constrain\|>\w+)?<\|message\|>",
        around_answer=r"<\|(?:return|end)\|>\Z",
    ),
    TagStyle("analysis(?=.*?assistantfinal)", "assistantfinal"),  # gpt-oss, from a server that drops its control tokens
    TagStyle(
        "Here(?: is|'s) my thought process:(?=.*?Here(?: is|'s) my response:)", "Here(?: is|'s) my response:"
    ),  # Granite
    TagStyle(r"<details[^>]{0,200}>\s*<summary>\s*Thinking\.\.\.\s*</summary>", "</details>"),  # older versions of Dify
)

# What follows a tag in a sentence about that tag.
_ABOUT_A_TAG = re.compile(
    r" (?:and|or|is|are|tags?|tokens?|opens|starts|begins|closes|ends|marks)\b"
    r"| ?(?:标签|标记|標籤|標記|和|与|與|是|用于|用来|表示|作为|结尾|结束|之[前后]|[前后]面|来|的)"
)
_SENTENCE_GOES_ON = re.compile(r"[,.;:)，。、；：）]")
_QUOTES = "`'\"“”‘’「」"


def _tag_pairs(value: Any) -> Pairs | bool:
    if isinstance(value, bool):
        return value
    pairs = [value] if isinstance(value, list | tuple) and value and isinstance(value[0], str) else value
    if not (isinstance(pairs, list | tuple) and len(pairs) <= MAX_TAG_PAIRS and all(map(_is_pair, pairs))):
        pattern = 'should be an opening and a closing tag, as in ["<plan>", "</plan>"]; up to {limit} pairs; or false'
        raise ValueError(msg(pattern, limit=MAX_TAG_PAIRS))
    return tuple((opening, closing) for opening, closing in pairs) or True


def _is_pair(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and all(type(tag) is str and tag.strip() for tag in pair)


ReasoningTags = Annotated[
    Pairs | bool, PlainValidator(_tag_pairs, json_schema_input_type=list[str] | list[list[str]] | bool)
]


def tags_setting(tags: ReasoningTags) -> dict[str, str]:
    """Return what to add to a target's requests and identity, so that `--reuse` notices a change of tags."""
    return {} if tags is True else {"reasoning_tags": " ".join(map("…".join, tags)) if tags else "false"}


def separate_reasoning(answer: Answer, tags: ReasoningTags = True) -> Answer:
    """Move the reasoning that leads the text to `answer.reasoning`. Tags further on are part of the answer."""
    if tags is False:
        return answer
    styles, any_opening, any_closing = _styles(() if tags is True else tags)
    text = answer.output
    if not (any_opening.match(text) or any_closing.search(text)):
        return answer
    for style in styles:
        thoughts, rest = _leading_blocks(text, style, answer)
        if thoughts:
            answer.output = (re.sub(style.around_answer, "", rest).strip() if style.around_answer else rest).lstrip()
            answer.reasoning = "\n\n".join(filter(None, [answer.reasoning, *map(str.strip, thoughts)]))
            break
    return answer


@cache
def _styles(pairs: Pairs) -> tuple[list[TagStyle], re.Pattern[str], re.Pattern[str]]:
    """Return the styles, with two patterns that quickly rule out an answer that has none of their tags."""
    styles = [*(TagStyle(re.escape(opening.strip()), re.escape(closing), True) for opening, closing in pairs), *STYLES]
    openings = "|".join(style.opening for style in styles)
    closings = "|".join(style.closing for style in styles if style.opened_in_prompt)
    return styles, re.compile(rf"\s*(?:{openings})", re.DOTALL), re.compile(closings)


def _leading_blocks(text: str, style: TagStyle, answer: Answer) -> tuple[list[str], str]:
    """Return the blocks of reasoning in this style at the start of the text, and the text after them."""
    opening, closing = style.tags
    thoughts, position = [], 0
    if style.opened_in_prompt and not opening.match(text) and (end := _closing_tag(closing, text, 0)):
        before = text[: end.start()]
        already_apart = answer.reasoning and before.strip()
        if not (already_apart or re.search(style.opening, before) or _is_mentioned(text, end)):
            thoughts, position = [before], end.end()
    while start := opening.match(text, position):
        end = _closing_tag(closing, text, start.end())
        named = len(thoughts) < 2 and _ABOUT_A_TAG.match(text, start.end()) and answer.finish_reason != "length"
        if named and (end is None or _is_mentioned(text, end)):
            break
        thoughts.append(text[start.end() : end.start() if end else None])
        position = end.end() if end else len(text)
    return thoughts, text[position:]


def _closing_tag(closing: re.Pattern[str], text: str, start: int) -> re.Match[str] | None:
    """Find the first closing tag that is not in quotation marks."""
    for tag in closing.finditer(text, start):
        around = text[tag.start() - 1 : tag.start()] + text[tag.end() : tag.end() + 1]
        if len(around) < 2 or around.strip(_QUOTES) or text.startswith("```", tag.end()):
            return tag
    return None


def _is_mentioned(text: str, tag: re.Match[str]) -> bool:
    """Return whether a closing tag is part of a sentence, JSON or a code block, and so ends no reasoning."""
    before, after = text[: tag.start()], text[tag.end() :]
    if re.match(r'[\s\[]*\{\s*"', before) or (before.count("```") % 2 and after.count("```") % 2):
        return True
    if before.rstrip(" ").endswith(tuple("\n.!?。！？…")):
        return False
    spaced = before.endswith((" ", ":", "：")) and re.match(r" +[a-z]|\s*\Z", after)
    return bool(spaced or _SENTENCE_GOES_ON.match(after) or _ABOUT_A_TAG.match(after))
