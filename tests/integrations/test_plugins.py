import json
import os
import re
import shlex
import tomllib
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def installed(project):
    """Installs the project's modules under these entry points, and gives a way to run commands that see them."""

    def install(groups):
        lines = (f"[{group}]\n" + "".join(f"{n} = {m}\n" for n, m in named.items()) for group, named in groups.items())
        project.write("shop-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: shop\nVersion: 1\n")
        project.write("shop-1.dist-info/entry_points.txt", "".join(lines))
        environment = os.environ | {"PYTHONPATH": str(project.folder)}
        return lambda *arguments: project.spawn(*arguments, env=environment).communicate()

    return install


def test_the_three_plug_ins_on_the_page_work_together(project, installed):
    page = (DOCS / "extending.md").read_text("utf-8")
    for file, text in re.findall(r"file=(\S+)\n(.*?)```", page, re.S):
        project.write(file, text)
    run = installed(tomllib.loads((project.folder / "pyproject.toml").read_text())["project"]["entry-points"])
    said = [run(*shlex.split(command), "--json") for command in re.findall(r"^gaugeline (.*)", page, re.M)]
    assert json.loads(said[-1][0])["runs"][0]["metrics"]["polite"]["score"] == 100, said
    assert [(each["case_id"], each["output"]) for each in project.answers()] == [("1001", "WHERE IS MY PARCEL? Li")]


def test_the_retrying_provider_on_the_page_is_retried(project, installed):
    [source] = re.findall(r"file=helpdesk.py\n(.*?)```", (DOCS / "extending.md").read_text("utf-8"), re.S)
    flaky = """
working, dropped = send, []

async def send(desk, text):
    if text != "ping" and not dropped:
        dropped.append(text)
        raise ConnectionError
    return await working(desk, text)
"""
    project.write("helpdesk.py", source + flaky)
    project.cases([{"id": "a", "input": "Hello?", "reference": "Sales has your question: Hello?"}])
    project.suite(targets={"sales": {"provider": "helpdesk", "desk": "Sales", "limits": {"retries": 2}}})
    out, error = installed({"gaugeline.providers": {"helpdesk": "helpdesk"}})("run", "suite.yaml")
    answers = [(each["output"], each["attempts"]) for each in project.answers()]
    assert answers == [("Sales has your question: Hello?", 2)], (out, error)


def test_a_careless_plug_in_leaks_no_key_and_stores_no_half(project, installed, kept):
    source = """
        from pydantic import SecretStr
        from gaugeline import Connector, connector

        @connector("crm")
        class Crm(Connector):
            token: str
            pin: SecretStr
            mirror: str = ""

            def read(self):
                yield {"input": "q"}
                if not self.mirror:
                    raise KeyError(f"{self.address} {self.token} {self.pin.get_secret_value()}")
    """
    project.write("crm.py", source)
    run = installed({"gaugeline.connectors": {"crm": "crm"}})
    command = shlex.split("dataset import crm://me:leak-1@crm/x?s=leak-2 --from crm --name s")
    command += shlex.split("--with token=leak-3 --with pin=leak-4")
    _, error = run(*command)
    assert "the connector 'crm' failed: KeyError" in error and "leak" not in error
    assert project.cli("dataset", "list", "--json").json["datasets"] == []
    assert run(*command, "--with", "mirror=crm://me:leak-5@mirror/x")[0].startswith("Stored s@1: 1 case\n")
    assert "crm://mirror/x" in kept() and "leak-" not in kept()


def test_the_page_names_every_connector_and_option(project):
    page = (DOCS / "connectors.md").read_text("utf-8")
    listed = project.cli("connectors", "--json").json["connectors"]
    abilities = {each["name"]: each["abilities"] for each in listed}
    assert abilities == {"alldata": ["read"], "coze-loop": ["read", "export"], "sql": ["read", "write"]}
    assert [name for each in listed for name in each["options"] if not re.search(rf"[` ]{name}[`.=]", page)] == []
