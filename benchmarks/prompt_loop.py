"""What does it cost to go back and forth between prompts?

Ten iterations try six distinct prompts on the same cases. The mock service counts the calls, probes included.
pydantic-evals stores no answers, so it has no setting to compare with the cache.

python benchmarks/prompt_loop.py [--peers FOLDER] [--cases N]
"""

import json
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path

from runner.harness import enter_namespace, load, measure, options_parser, serving

PROMPTS = [f"You are support agent number {number}." for number in (1, 2, 3, 1, 4, 3, 5, 6, 3, 6)]
SERVICE = (32, "queue", 0.05)  # 32 calls at once, of 50 ms each

SETUP = """
import json, sys
url, count, prompts = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
questions = [f"Where is order {number}?" for number in range(count)]
"""
GAUGELINE = """
import gaugeline
cases = [{"input": question, "reference": "shipped"} for question in questions]
target = {"provider": "openai", "base_url": url, "model": "mock", "limits": {"concurrency": 32}}
for prompt in prompts:
    run = gaugeline.evaluate(cases, target, ["contains"], prompt={"system": prompt}, cache=cache).run
    assert (run.answers, run.errors, run.overall.score) == (count, 0, 100)
"""
PYDANTIC_EVALS = """
import asyncio
from openai import AsyncOpenAI
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains

async def main():
    client = AsyncOpenAI(base_url=url, api_key="none")
    dataset = Dataset(name="loop", cases=[Case(inputs=each, evaluators=[Contains("shipped")]) for each in questions])
    for prompt in prompts:
        async def answer(question):
            messages = [{"role": "system", "content": prompt}, {"role": "user", "content": question}]
            return (await client.chat.completions.create(model="mock", messages=messages)).choices[0].message.content

        report = await dataset.evaluate(answer, max_concurrency=32, progress=False)
        assert report.averages().assertions == 1 and not report.failures

asyncio.run(main())
"""


def iterate(python, script, cases):
    """Return the number of calls that the service answered, and the seconds that the loop took."""
    with tempfile.TemporaryDirectory() as folder, serving(*SERVICE) as port:
        arguments = [f"http://127.0.0.1:{port}/v1", str(cases), json.dumps(PROMPTS)]
        measured = measure([python, "-c", SETUP + script, *arguments], Path(folder))
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/")
        return json.load(connection.getresponse())["answered"], measured.wall


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--cases", type=int, default=200)
    options = parser.parse_args()
    enter_namespace(options.peers)
    tools = {
        "Gaugeline, cache=True": (sys.executable, "cache = True" + GAUGELINE),
        "Gaugeline": (sys.executable, "cache = False" + GAUGELINE),
    }
    if options.peers:
        tools["pydantic-evals"] = (options.peers / "python/bin/python", PYDANTIC_EVALS)
    print(f"{len(PROMPTS)} iterations, {len(set(PROMPTS))} distinct prompts, {options.cases} cases; {load()}")
    print(f"{'':24}{'calls':>8}{'iterations paid':>18}{'seconds':>10}")
    for name, (python, script) in tools.items():
        calls, seconds = iterate(python, script, options.cases)
        print(f"{name:24}{calls:8,}{calls / options.cases:18.2f}{seconds:10.1f}")


if __name__ == "__main__":
    main()
