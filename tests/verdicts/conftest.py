import pytest

APP = """
def answer(case):
    script = SCRIPTS[case.id]
    step = script.pop(0) if len(script) > 1 else script[0]
    if step == "!":
        raise RuntimeError("down")
    return step
"""


class Bench:
    """Runs whose answers are written out: `y` is right, `n` is wrong, `!` is an error, and a dict is an Answer."""

    def __init__(self, project):
        self.project = project
        self.made = 0

    def run(self, name, answers, *options, fields=None, **suite):
        """An item of `answers` may be a list, with an answer for each call. `fields` gives a case's own, by number."""
        self.made += 1
        scripts = {f"c{n}": each if isinstance(each, list) else [each] for n, each in enumerate(answers)}
        self.project.write(f"app{self.made}.py", f"SCRIPTS = {scripts!r}\n{APP}")
        cases = [{"id": f"c{n}", "input": f"q{n}", "reference": "y"} for n in range(len(answers))]
        self.project.cases([case | (fields(n) if fields else {}) for n, case in enumerate(cases)])
        target = {"provider": "python", "function": f"app{self.made}.py:answer"}
        self.project.suite(targets={"app": target}, **suite)
        return self.project.cli("run", "suite.yaml", "--name", name, "--json", *options).run

    def gate(self, before, now, **keys):
        self.run("old", before, **keys)
        self.run("new", now, **keys)
        return self.compared()

    def compared(self, *options):
        outcome = self.project.cli("gate", "old", "new", "--json", *options)
        assert outcome.code == {"pass": 0, "review": 3, "block": 4}[outcome.json["verdict"]]
        return outcome.json


@pytest.fixture
def bench(project):
    return Bench(project)
