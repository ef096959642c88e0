"""A real LangChain pipeline as a target, against the local model server."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

import gaugeline
from gaugeline.core.fingerprint import fingerprint

pytestmark = pytest.mark.usefixtures("project")

APPLICATION = """
from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_openai import ChatOpenAI

FACTS = {"refund": "A refund takes three days.", "shipping": "Shipping is free."}


class Keywords(BaseRetriever):
    facts: dict[str, str]

    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(text, id=word) for word, text in self.facts.items() if word in query]


def build(url, system="Answer from this text: {context}", temperature=0, facts=FACTS):
    retriever = Keywords(facts=facts)
    prompt = ChatPromptTemplate.from_messages([("system", system), ("user", "{question}")])
    model = ChatOpenAI(model="local", base_url=url, api_key="none", temperature=temperature, max_tokens=8)
    context = retriever | (lambda documents: " ".join(each.page_content for each in documents))
    chain = {"context": context, "question": RunnablePassthrough()} | prompt | model | StrOutputParser()

    def ask(case):
        documents = [{"id": each.id, "text": each.page_content} for each in retriever.invoke(case.input)]
        return {"output": chain.invoke(case.input), "documents": documents}

    async def ask_async(case):
        return await chain.ainvoke(case.input)

    return ask, ask_async
"""
CASES = [{"input": "How long does a refund take?"}, {"input": "What does shipping cost?"}]
UNUSED_URL = "http://127.0.0.1:9/v1"


@pytest.fixture
def build(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    names = {"__name__": "__main__"}
    exec(APPLICATION, names)
    return names["build"]


def answered(case, answer):
    return bool(answer.output.strip())


def test_a_chain_is_evaluated_and_using_it_makes_no_new_version(build, model_url):
    ask, ask_async = build(model_url)
    before = fingerprint(ask), fingerprint(ask_async)
    first = gaugeline.evaluate(CASES, ask, answered)
    second = asyncio.run(gaugeline.aevaluate(CASES, ask_async, answered, against=first))
    assert [row["documents"][0]["id"] for row in first.rows()] == ["refund", "shipping"]
    assert (first.run.overall.score, second.run.overall.score, second.run.errors) == (100, 100, 0)
    assert second.run.comparison.compared == 2
    assert (fingerprint(ask), fingerprint(ask_async)) == before == tuple(map(fingerprint, build(model_url)))

    warmer = gaugeline.evaluate(CASES, build(model_url, temperature=0.1)[0], answered, against=first)
    assert "state" in [setting.name for setting in warmer.run.comparison.explanation.settings]


def test_a_chain_is_known_by_its_prompt_its_settings_and_its_documents(build):
    changes = [{}, {"system": "Be brief: {context}"}, {"temperature": 0.7}, {"facts": {"refund": "Never."}}]
    versions = [fingerprint(build(UNUSED_URL, **change)[0]) for change in changes]
    assert len(set(versions)) == len(changes)

    script = f"{APPLICATION}\nfrom gaugeline.core.fingerprint import *\nprint(*fingerprint(build({UNUSED_URL!r})[0]))"
    Path("script.py").write_text(script)
    other = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert tuple(other.stdout.split()) == versions[0]
