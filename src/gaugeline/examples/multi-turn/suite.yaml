# yaml-language-server: $schema=suite.schema.json
name: multi-turn
description: "Conversations about a parcel: memory, corrections and every turn's length"
dataset: cases.jsonl

targets:
  app: {provider: python, function: "app.py:answer"}

metrics:
  remembers: {scorer: contains, weight: 2, core: true}   # the last turn, against `reference`
  first_turn: {scorer: contains, turn: 1}                # against `reference_1`
  brief: {scorer: length, max: 30, turn: all}
