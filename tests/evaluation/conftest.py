import pytest


class Team:
    """Runs of recorded answers, in homes that stand for machines."""

    def __init__(self, project, monkeypatch):
        self.project, self.monkeypatch, self.cli = project, monkeypatch, project.cli

    def move_to(self, home):
        self.monkeypatch.delenv("GAUGELINE_DB", raising=False)
        self.monkeypatch.setenv("GAUGELINE_HOME", str(self.project.folder / home))

    def ok(self, *arguments):
        outcome = self.cli(*arguments, "--json")
        assert outcome.code == 0, outcome.err + outcome.out
        return outcome.json

    def run(self, name, wrong=0, *options, cases=20, **suite):
        """The first `wrong` cases fail."""
        rows = [{"id": f"c{n}", "input": f"q{n}", "reference": "y", "answer": "ny"[n >= wrong]} for n in range(cases)]
        self.project.cases(rows)
        self.project.suite(**suite)
        return self.cli("run", "suite.yaml", "--name", name, "--json", *options).run

    def sign(self, base, candidate, *options):
        return self.ok(
            "signoff", base, candidate, "--by", "王芳", "--reason", "known", "--rollback", "revert", *options
        )

    def export(self, run, file=None):
        self.ok("runs", "export", run, "--out", file or f"{run}.zip")
        return self.project.folder / (file or f"{run}.zip")


@pytest.fixture
def team(project, monkeypatch):
    return Team(project, monkeypatch)
