# yaml-language-server: $schema=suite.schema.json
name: retrieval-qa
description: "Answers from a staff handbook: retrieval, citations and declining"
dataset: cases.jsonl

targets:
  app: {provider: python, function: "app.py:answer"}

metrics:
  correct: {scorer: contains, weight: 2, core: true}
  retrieved: {scorer: retrieval, k: 2}   # recall of the column `relevant`; MRR and nDCG are details
  cited: {scorer: citations, min_coverage: 1, where: {kind: positive}}
  declines: {scorer: refusal}
