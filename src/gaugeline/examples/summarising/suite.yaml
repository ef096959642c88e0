# yaml-language-server: $schema=suite.schema.json
name: summarising
description: "One-sentence summaries: overlap with a reference, key facts and length"
dataset: cases.jsonl

targets:
  app: {provider: python, function: "app.py:answer"}

metrics:
  key_facts: {scorer: contains, column: key_facts, match: all, weight: 2, core: true}
  rouge1: {scorer: rouge1}
  rougeL: {scorer: rougeL, threshold: 0.4}
  short: {scorer: length}   # each case's `checks` give its limit
