"""python with_pydantic_evals.py URL AT_ONCE"""

import json
import sys
from pathlib import Path

from openai import AsyncOpenAI
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains

client = AsyncOpenAI(base_url=sys.argv[1], api_key="none")


async def answer(question):
    reply = await client.chat.completions.create(model="mock", messages=[{"role": "user", "content": question}])
    return reply.choices[0].message.content


rows = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]
cases = [Case(name=row["id"], inputs=row["input"], evaluators=[Contains(row["reference"])]) for row in rows]
report = Dataset(name="bench", cases=cases).evaluate_sync(answer, max_concurrency=int(sys.argv[2]), progress=False)
assert report.averages().assertions == 1 and not report.failures
