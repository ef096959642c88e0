"""The floor: ask, parse and check each case with aiohttp, and store nothing.

python bare_loop.py URL AT_ONCE plain|streamed
"""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp


async def streamed_text(response):
    pieces = []
    async for line in response.content:
        if line.startswith(b"data: {"):
            pieces += [choice["delta"].get("content", "") for choice in json.loads(line[6:])["choices"]]
    return "".join(pieces)


async def main(url, at_once, kind):
    cases = map(json.loads, Path("cases.jsonl").read_text().splitlines())
    streamed = kind == "streamed"

    async def work(session):
        for case in cases:
            body = {"model": "mock", "messages": [{"role": "user", "content": case["input"]}], "stream": streamed}
            async with session.post(f"{url}/chat/completions", json=body) as response:
                if streamed:
                    text = await streamed_text(response)
                else:
                    text = (await response.json())["choices"][0]["message"]["content"]
            assert case["reference"] in text

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(work(session) for _ in range(int(at_once))))


asyncio.run(main(*sys.argv[1:]))
