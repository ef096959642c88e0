"""The README's example, and the rest of a notebook's work, in a real Jupyter kernel."""

import os
import re
from collections import defaultdict
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager

README = Path(__file__).parents[2] / "README.md"

AWAITED = """
import asyncio

loop = asyncio.get_running_loop()
questions = [{"input": f"问题{number}", "reference": "好"} for number in range(30)]

async def worse(case):
    assert asyncio.get_running_loop() is loop
    return "<b>不知道</b>"

base = gaugeline.evaluate(questions, lambda case: "好", "contains", progress=False)
await gaugeline.aevaluate(questions, worse, "contains", against=base)
"""

SLOW = """
import time

def slow(case):
    time.sleep(0.05)
    return "好"

many = [{"input": f"问题{number}", "reference": "好"} for number in range(2_000)]
"""


class Notebook:
    def __init__(self, kernel, client):
        self.kernel, self.client = kernel, client

    def run(self, code, *, interrupt=False):
        """Run a cell, and return its outputs by type. With `interrupt`, press stop once the bar shows an answer."""
        outputs, waiting = defaultdict(list), [True] * interrupt

        def receive(message):
            outputs[message["msg_type"]].append(content := message["content"])
            if waiting and re.search(r'<progress value="[1-9]', content.get("data", {}).get("text/html", "")):
                waiting.clear()
                self.kernel.interrupt_kernel()

        reply = self.client.execute_interactive(code, output_hook=receive, timeout=120, stop_on_error=False)
        assert interrupt or reply["content"]["status"] == "ok", "\n".join(reply["content"]["traceback"])
        return outputs


@pytest.fixture
def notebook(project, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))  # or a kernel that the user has installed would be started
    kernel = KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "kernel.json"))
    kernel.start_kernel(cwd=tmp_path, env=os.environ | {"IPYTHONDIR": str(tmp_path / "ipython")})
    client = kernel.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        yield Notebook(kernel, client)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


def printed(outputs):
    return "".join(each["text"] for each in outputs["stream"])


def test_a_session_in_a_notebook(notebook):
    example = re.search(r"^```python\n(.*?)^```$", README.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    outputs = notebook.run(example[1])
    assert "Verdict: BLOCK" in printed(outputs)
    assert re.search(r'<progress value="([1-9]\d*)" max="\1">', outputs["update_display_data"][-1]["data"]["text/html"])
    assert not [each for each in outputs["stream"] if each["name"] == "stderr"]

    outputs = notebook.run(AWAITED)
    [bar], [result] = outputs["display_data"], outputs["execute_result"]
    assert {each["transient"]["display_id"] for each in outputs["update_display_data"]} == {
        bar["transient"]["display_id"]
    }
    assert outputs["update_display_data"][-1]["data"]["text/plain"].startswith("worse: 30/30 done, 0 errors")
    assert result["data"]["text/plain"].startswith("Verdict: BLOCK")
    assert "Verdict: BLOCK" in (html := result["data"]["text/html"])
    assert "<table" in html
    assert "&lt;b&gt;不知道&lt;/b&gt;" in html

    notebook.run(SLOW)
    outputs = notebook.run("gaugeline.evaluate(many, slow, 'contains')", interrupt=True)
    assert "To go on: `gaugeline.resume(" in outputs["error"][0]["traceback"][-1]
    outputs = notebook.run("await gaugeline.aevaluate(many, slow, 'contains')", interrupt=True)
    assert "To go on: `gaugeline.resume(" in printed(outputs)
    outputs = notebook.run("0 < len(gaugeline.show_run('latest').to_pandas()) < len(many)")
    assert outputs["execute_result"][0]["data"]["text/plain"] == "True"
