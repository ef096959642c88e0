"""What holds for every command, found by walking the command line."""

import ast
import dataclasses
import inspect
from textwrap import dedent
from typing import get_args

import pytest

import gaugeline
from gaugeline.cli.commands import SECTIONS, application
from gaugeline.traces.options import Backflow

ENDLESS = {"serve", "worker"}  # they log, and report nothing
OF_THE_TERMINAL = {"json", "full", "list", "wait", "server", "allow_http"}
SPELT = {"person": "people", "to": "connector", "trace_name": "name"}


def walk(app, path=()):
    for name in (name for name in app if not name.startswith("-")):
        if app[name].default_command:
            yield " ".join((*path, name)), app[name].default_command
        else:
            yield from walk(app[name], (*path, name))


COMMANDS = dict(walk(application()))


def verbs_of(command):
    calls = (
        node.func for node in ast.walk(ast.parse(dedent(inspect.getsource(command)))) if isinstance(node, ast.Call)
    )
    names = {getattr(call, "attr", None) or getattr(call, "id", None) for call in calls}
    return [verb for name in names.intersection(dir(gaugeline)) if inspect.isfunction(verb := getattr(gaugeline, name))]


def options_of(command):
    for name, parameter in inspect.signature(command).parameters.items():
        if models := list(filter(dataclasses.is_dataclass, (parameter.annotation, *get_args(parameter.annotation)))):
            yield from inspect.signature(models[0]).parameters
        elif parameter.kind is parameter.KEYWORD_ONLY:
            yield name


def keywords_of(verb):
    """With the fields of the objects that it takes."""
    signature = inspect.signature(verb)
    yield from signature.parameters
    taken = str(signature)
    taken += " Sampling Backflow" * ("Order" in taken)
    for kind in (gaugeline.Order, gaugeline.TraceFilter, gaugeline.Sampling, gaugeline.Feedback, Backflow):
        yield from inspect.signature(kind).parameters if kind.__name__ in taken else ()
    yield from inspect.signature(gaugeline.EventFilter).parameters if "EventFilter" in taken else ()


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_json_and_has_a_verb_with_its_options(name):
    options, verbs = set(options_of(COMMANDS[name])), verbs_of(COMMANDS[name])
    assert ("json" in options) is (name not in ENDLESS)
    assert verbs
    keywords = {keyword for verb in verbs for keyword in keywords_of(verb)}
    unmatched = [
        option
        for option in options - OF_THE_TERMINAL
        if keywords.isdisjoint({option, f"{option}s", option.removeprefix("no_"), SPELT.get(option)})
    ]
    assert unmatched == []


def test_help_shows_each_command_under_its_purpose_and_the_first_steps_first(project):
    shown = project.cli("--help").out
    places = [shown.index(text) for title, names in SECTIONS.items() for text in (title, *(f"│ {n} " for n in names))]
    assert places == sorted(places)
    assert len(COMMANDS) > 90 and len(SECTIONS["Start here"]) <= 6


def test_a_path_that_the_system_refuses_is_named_without_a_traceback(project):
    name = "a" * 300
    for command in (("init", name), ("rubric", "copy", "grounding", "--out", f"{name}.yaml")):
        outcome = project.cli(*command)
        assert outcome.code == 2 and name in outcome.err and "too long" in outcome.err
