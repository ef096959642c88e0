"""Converting prompts. One stays a template where that sends the same text, and is otherwise rendered into the cases."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from gaugeline.conversion.models import Omissions, Test
from gaugeline.conversion.source import CODE_SUFFIXES, Node, NotConvertibleError, read_rows, why
from gaugeline.conversion.templates import compact_json, for_suite, render, render_within, variables_in
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.files import read_text
from gaugeline.core.jsonio import Json
from gaugeline.core.template import Template
from gaugeline.targets.conversation import image_in

_SUFFIXES = (".txt", ".md", ".j2", ".json", ".jsonl", ".yaml", ".yml", ".csv", *CODE_SUFFIXES)
_FILE_NAME = re.compile(rf"[^\s{{]+({'|'.join(map(re.escape, _SUFFIXES))})(:\w+)?|[^\s{{]+/\*|[a-z]+://\S+")


@dataclass
class Prompt:
    node: Node
    source: str
    label: str | None
    templates: Json = field(default_factory=dict)  # `system` and `user`, for the suite
    texts: list[str] = field(default_factory=list)  # for each test, as promptfoo hands it to a provider

    @property
    def is_chat(self) -> bool:
        return any(isinstance(_messages(text), list) for text in self.texts[:1])


def convert_prompts(config: Node, tests: list[Test], omissions: Omissions) -> list[Prompt]:
    prompts: list[Prompt] = []
    for prompt in _read(config, omissions):
        try:
            _convert(prompt, len(prompts) + 1, tests)
            prompts.append(prompt)
        except NotConvertibleError as error:
            omissions.add(prompt.node, "prompt", prompt.label or "left out", why(error))
    return prompts


def _read(config: Node, omissions: Omissions) -> Iterator[Prompt]:
    listed = config["prompts"]
    if not listed.value:
        yield Prompt(config, "{{ prompt }}", None)
        return
    if isinstance(listed.value, dict) and not (listed.has("raw") or listed.has("id")):  # labels by file
        items = [
            Node({"id": key, "label": each.value}, each.document, each.keys) for key, each in listed.entries().items()
        ]
    else:
        items = listed.items()
    for item in items:
        text = item["raw" if item.has("raw") else "id"] if isinstance(item.value, dict) else item
        label = str(item["label"].value) if item.has("label") else None
        try:
            if not isinstance(text.value, str):
                raise NotConvertibleError("it is neither text nor a file")
            if text.is_file or _FILE_NAME.fullmatch(text.value):
                for path in text.paths():
                    yield from (Prompt(item, source, label or path.stem) for source in _sources(text, path))
            else:
                yield Prompt(item, text.value, label)
        except (NotConvertibleError, InputError) as error:
            omissions.add(item, "prompt", label or "left out", why(error))


def _sources(node: Node, path: Path) -> list[str]:
    if path.suffix in CODE_SUFFIXES:
        raise NotConvertibleError("it is computed by code, which is not run")
    if path.suffix == ".csv":
        return [str(row["prompt"].value) for row in read_rows(path, path.parent) if row["prompt"].value]
    text = read_text(path)
    if path.suffix == ".txt":
        return [part.strip() for part in re.split(r"(?m)^---\s*$", text) if part.strip()]
    if path.suffix in (".yaml", ".yml"):
        with suppress(InputError):  # it may be YAML only once it is rendered
            return [compact_json(node.open(path).value)]
    return list(filter(None, text.splitlines())) if path.suffix == ".jsonl" else [text]


def _parsed(text: str) -> Any:
    """Return the list or object that a prompt is written as, or None for plain text."""
    with suppress(ValueError, RecursionError):
        return value if isinstance(value := json.loads(text), list | dict) else None
    return None


def _convert(prompt: Prompt, number: int, tests: list[Test]) -> None:
    structure = _parsed(prompt.source)
    if "_conversation" in prompt.source:
        raise NotConvertibleError("it reads earlier tests' answers. Write those turns as a case's `followups`")
    for test in tests:
        if structure is None:
            text = render(prompt.source, test.variables)
        else:
            text = compact_json(render_within(structure, test.variables), indent=2)
        prefix, suffix = (str(test.options[key].value) if key in test.options else "" for key in ("prefix", "suffix"))
        prompt.texts.append(prefix + text + suffix)
    calls = list(map(_call, prompt.texts))
    for test, call in zip(tests, calls, strict=True):
        shared = {key: call[key] for key in ("history", "images")}
        if any(test.columns.get(key, value) != value for key, value in shared.items()):
            raise NotConvertibleError("its earlier turns or images differ from the first prompt's")
    templates = _templates(prompt.source, structure, tests)
    is_faithful = _sends_the_same(templates, tests, calls)
    roles = [role for role in ("system", "user") if any(call[role] for call in calls)]
    rendered = {role: f"{{{{ sent_{role}_{number} | default('') }}}}" for role in roles}
    prompt.templates = templates if is_faithful else rendered
    for test, call in zip(tests, calls, strict=True):
        test.columns |= {key: call[key] for key in ("history", "images")}
        test.columns |= {} if is_faithful else {f"sent_{role}_{number}": call[role] for role in roles}


def _messages(text: str) -> Any:
    if not text.lstrip().startswith("- role:"):
        return _parsed(text)
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise NotConvertibleError("its messages are not valid YAML") from None


def _call(text: str) -> Json:
    """Split a rendered prompt into `system`, `history`, `user` and `images`."""
    if not isinstance(messages := _messages(text), list):
        return {"system": "", "history": [], "user": text, "images": []}
    return _split(messages)


def _split(messages: list[Any]) -> Json:
    match messages:
        case [{"role": "system", "content": str(system)}, *history, {"role": "user", "content": content}]:
            pass
        case [*history, {"role": "user", "content": content}]:
            system = ""
        case _:
            raise NotConvertibleError("its messages do not end with the user's")
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    texts, images = [], []
    for part in parts:
        match part:
            case {"type": "text" | "input_text", "text": str(text)}:
                texts.append(text)
            case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}:
                images.append(f"data:{kind};base64,{data}")
            case _ if url := image_in(part):
                images.append(url)
            case _:
                raise NotConvertibleError("a message has a part that is neither text nor an image")
    return {"system": system, "history": history, "user": "\n".join(texts), "images": images}


def _templates(source: str, structure: Any, tests: list[Test]) -> Json:
    with suppress(NotConvertibleError):
        call = _split(structure) if isinstance(structure, list) else {"user": source}
        sources = {role: call[role] for role in ("system", "user") if call.get(role)}
        used = {name for each in sources.values() for name in variables_in(each)}
        optional = {name for name in used for test in tests if test.variables.get(name) in (None, "")}
        return {role: for_suite(each, optional) for role, each in sources.items()}
    return {}


def _sends_the_same(templates: Json, tests: list[Test], calls: list[Json]) -> bool:
    """Return whether Gaugeline's templates give every case the text that promptfoo's give it."""
    try:
        compiled = {role: Template(templates.get(role, "")) for role in ("system", "user")}
        for test, call in zip(tests, calls, strict=True):
            case = Case({name: value for name, value in test.columns.items() if value not in (None, "")})
            if any(template.render(case) != call[role] for role, template in compiled.items()):
                return False
    except InputError:
        return False
    return True
