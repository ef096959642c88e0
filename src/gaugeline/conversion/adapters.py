"""Writing `adapters.py`, which holds a config's inline Python and calls its Python files."""

import ast
import os
from pathlib import Path
from textwrap import dedent, indent

from gaugeline.conversion.source import FILE, NotConvertibleError
from gaugeline.core.jsonio import Json

FILE_NAME, RULES_FILE = "adapters.py", "promptfoo_rules.py"
_START = '''\
"""The Python assertions and providers of the promptfoo config, as the suite calls them."""

import json
import math

import promptfoo_rules as rules
'''
_END = """
def assertions(case, answer, metric):
    return rules.score(case, answer, metric, FUNCTIONS)


def unconverted(case, answer):
    return {"value": None, "reason": "not_converted", "comment": "; ".join(case.unconverted)}
"""


def is_function(provider: str) -> bool:
    return provider == "echo" or provider.startswith("python:") or (provider.startswith(FILE) and ".py" in provider)


class Adapters:
    def __init__(self, home: Path, folder: Path) -> None:
        self._home, self._folder = home, folder
        self._checks: dict[str, str] = {}  # the name of each function, by its body
        self._providers: list[str] = []
        self._modules: dict[str, str] = {}  # the name of each module, by its path

    def assertion(self, code: str) -> str:
        """Add a function for a `python` assertion, and return its name."""
        if code.startswith(FILE):
            body = f"return {self._load(code, 'get_assert')}(output, context)"
        elif "\n" in code.strip() or code.startswith("return "):
            body = dedent(code).strip("\n")
        else:
            body = f"return {code.strip()}"
        try:
            ast.parse(f"def check():\n{indent(body, '    ')}")
        except (SyntaxError, ValueError, RecursionError):
            raise NotConvertibleError("it is not valid Python") from None
        return self._checks.setdefault(body, f"check_{len(self._checks) + 1}")

    def provider(self, identity: str, config: Json, column: str) -> str:
        """Add a function for a provider, and return the suite's reference to it."""
        name, body = f"provider_{len(self._providers) + 1}", f"case.get({column!r}, '')"
        if identity != "echo":
            body = f"rules.ask({self._load(identity, 'call_api')}, {body}, {config!r}, case)"
        self._providers.append(f"def {name}(case):\n    return {body}\n")
        return f"{FILE_NAME}:{name}"

    def _load(self, reference: str, usual_name: str) -> str:
        stem, _, name = reference.removeprefix(FILE).removeprefix("python:").partition(".py")
        if not (path := self._home / f"{stem}.py").is_file():
            raise NotConvertibleError(f"there is no file {stem}.py")
        if not (name := name.removeprefix(":") or usual_name).replace(".", "_").isidentifier():
            raise NotConvertibleError("it does not name a function")
        relative = Path(os.path.relpath(path.resolve(), self._folder.resolve())).as_posix()
        return self._modules.setdefault(relative, f"module_{len(self._modules) + 1}") + f".{name}"

    def files(self) -> dict[str, str]:
        loads = "".join(f"{name} = rules.load({path!r})\n" for path, name in self._modules.items())
        watched = loads and f"\n# Loaded here, so that signatures cover these files.\n{loads}"
        checks = [f"def {name}(output, context):\n{indent(body, '    ')}\n" for body, name in self._checks.items()]
        table = "FUNCTIONS = {" + ", ".join(f'"{name}": {name}' for name in self._checks.values()) + "}\n"
        text = "\n\n".join([_START + watched, *self._providers, *checks, f"{table}\n{_END}"])
        return {FILE_NAME: text, RULES_FILE: Path(__file__).with_name(RULES_FILE).read_text(encoding="utf-8")}
